# Guards for whatever reaches an unchecked loop.
from libc.stdint cimport int32_t, int64_t

ctypedef fused integer:
    int32_t
    int64_t


cdef extern from "parts.h" nogil:
    bint all_within[T](const T*, int64_t, int64_t, int64_t, int)


cdef inline int require(bint condition, str what) except -1:
    if not condition:
        raise ValueError(f"Malformed input to a kernel: {what}.")
    return 0


cdef inline bint within(
    const integer* values, int64_t count, int64_t low, int64_t high
) noexcept nogil:
    """Whether all values are in [low, high)."""
    return all_within(values, count, low, high, 1)


cdef inline int require_offsets(const int64_t[::1] offsets, int64_t total) except -1:
    cdef int64_t k
    cdef bint rising = True
    require(offsets.shape[0] > 0 and offsets[0] == 0, "offsets must start at 0")
    for k in range(1, offsets.shape[0]):
        rising &= offsets[k] >= offsets[k - 1]
    return require(rising and offsets[offsets.shape[0] - 1] == total, "offsets out of order")


cdef inline int require_csr(
    const int64_t[::1] indptr, const int32_t[::1] indices, int64_t n_values, int64_t n_columns,
    int n_threads=1,
) except -1:
    require(indices.shape[0] == n_values, "indices and values differ in length")
    require_offsets(indptr, n_values)
    in_range = n_values == 0 or all_within(&indices[0], n_values, 0, n_columns, n_threads)
    return require(in_range, "column index out of range")
