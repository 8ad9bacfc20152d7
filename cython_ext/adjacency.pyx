# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""From neighbour lists to the edges of a symmetric graph, and its rows."""
import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libcpp.algorithm cimport binary_search, sort

from checks cimport require, require_csr, require_offsets, within


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*)

# How many edges ahead a counting sort asks for the place that it will write to.
cdef enum:
    AHEAD = 16


cdef int64_t require_edges(
    int64_t n, const int32_t[::1] first, const int32_t[::1] second, const double[::1] values
) except -1:
    """The number of edges, which must have two ends among n rows, and a value."""
    cdef int64_t count = first.shape[0]
    require(second.shape[0] == values.shape[0] == count, "edges differ in length")
    require(within(&first[0], count, 0, n) and within(&second[0], count, 0, n), "row out of range")
    return count


def undirected(
    int64_t n, const int32_t[::1] source, const int32_t[::1] target, const double[::1] values
):
    """Each pair once, as (lower end, higher end, its first value), sorted. Loops are dropped."""
    cdef int64_t count = require_edges(n, source, target, values), e, at, i, size, kept = 0
    cdef int32_t low, high
    start_array = np.zeros(n + 2, np.int64)
    cdef int64_t[::1] starts = start_array
    first_array, second_array = np.empty(count, np.int32), np.empty(count, np.int32)
    value_array = np.empty(count)
    cdef int32_t[::1] first = first_array, second = second_array
    cdef double[::1] out = value_array
    with nogil:
        for e in range(count):
            at = min(e + 2 * AHEAD, count - 1)
            prefetch(&starts[min(source[at], target[at]) + 2])
            starts[min(source[e], target[e]) + 2] += 1
    size = start_array.max()
    require(size < 2**32, "too many pairs at one row")
    cdef uint64_t[::1] keys = np.empty(size, np.uint64)
    cdef double[::1] carried = np.empty(size)
    with nogil:
        # A counting sort by the lower end, and then a sort of each row's few pairs.
        for i in range(n):
            starts[i + 2] += starts[i + 1]
        for e in range(count):
            if e + 2 * AHEAD < count:
                prefetch(&starts[min(source[e + 2 * AHEAD], target[e + 2 * AHEAD]) + 1])
                at = starts[min(source[e + AHEAD], target[e + AHEAD]) + 1]
                prefetch(&second[at])
                prefetch(&out[at])
            low, high = min(source[e], target[e]), max(source[e], target[e])
            at = starts[low + 1]
            starts[low + 1] += 1
            second[at], out[at] = high, values[e]
        for i in range(n):
            size = starts[i + 1] - starts[i]
            for e in range(size):
                keys[e] = (<uint64_t>second[starts[i] + e] << 32) + e
                carried[e] = out[starts[i] + e]
            sort(&keys[0], &keys[0] + size)
            high = i
            for e in range(size):
                first[kept], second[kept], out[kept] = i, keys[e] >> 32, carried[<uint32_t>keys[e]]
                kept += second[kept] != high
                high = keys[e] >> 32
    return first_array[:kept], second_array[:kept], value_array[:kept]


def symmetric_rows(
    int64_t n, const int32_t[::1] first, const int32_t[::1] second, const double[::1] values
):
    """The CSR `indptr`, `indices` and values of sorted undirected edges."""
    cdef int64_t count = require_edges(n, first, second, values), e, at, i
    starts_array = np.zeros(n + 2, np.int64)
    index_array, entry_array = np.empty(2 * count, np.int32), np.empty(2 * count)
    cdef int64_t[::1] starts = starts_array
    cdef int32_t[::1] indices = index_array
    cdef double[::1] entries = entry_array
    with nogil:
        for e in range(count):
            prefetch(&starts[second[min(e + 2 * AHEAD, count - 1)] + 2])
            starts[first[e] + 2] += 1
            starts[second[e] + 2] += 1
        for i in range(n):
            starts[i + 2] += starts[i + 1]
        for e in range(count):
            if e + 2 * AHEAD < count:
                prefetch(&starts[second[e + 2 * AHEAD] + 1])
                at = starts[second[e + AHEAD] + 1]
                prefetch(&indices[at])
                prefetch(&entries[at])
            at = starts[first[e] + 1]
            starts[first[e] + 1] += 1
            indices[at], entries[at] = second[e], values[e]
            at = starts[second[e] + 1]
            starts[second[e] + 1] += 1
            indices[at], entries[at] = first[e], values[e]
    return starts_array[:n + 1], index_array, entry_array


def end_sums(
    int64_t n, const int32_t[::1] first, const int32_t[::1] second, const double[::1] values
):
    """For each row, the sum of its edges' values, and how many of those are positive."""
    cdef int64_t count = require_edges(n, first, second, values), e
    result = np.zeros((n, 2))
    cdef double[:, ::1] sums = result
    with nogil:
        for e in range(count):
            prefetch(&sums[second[min(e + 2 * AHEAD, count - 1)], 0])
            sums[first[e], 0] += values[e]
            sums[first[e], 1] += values[e] > 0
            sums[second[e], 0] += values[e]
            sums[second[e], 1] += values[e] > 0
    return result[:, 0], result[:, 1]


def over_ends(
    const int32_t[::1] first, const int32_t[::1] second, const double[::1] values,
    const double[::1] by_row,
):
    """Each edge's value over the sum of `by_row` at its ends, or 0 where that is not positive."""
    cdef int64_t count = require_edges(by_row.shape[0], first, second, values), e
    cdef double total
    result = np.empty(count)
    cdef double[::1] ratios = result
    with nogil:
        for e in range(count):
            prefetch(&by_row[second[min(e + 2 * AHEAD, count - 1)]])
            total = by_row[first[e]] + by_row[second[e]]
            ratios[e] = values[e] / total if total > 0 else 0
    return result


def is_clean(const int64_t[::1] indptr, const int32_t[::1] indices, const double[::1] weights):
    """Whether a matrix is symmetric, sorted, finite and positive, with no loop or repeat."""
    cdef int64_t n = indptr.shape[0] - 1, i, j, e, mirror, previous
    require_csr(indptr, indices, weights.shape[0], n)
    cdef int64_t[::1] cursor = np.array(indptr)
    for i in range(n):
        previous = i
        if i + 4 < n:
            for e in range(cursor[i + 4], indptr[i + 5]):
                prefetch(&indices[cursor[indices[e]]])
                prefetch(&weights[cursor[indices[e]]])
        for e in range(cursor[i], indptr[i + 1]):
            j = indices[e]
            mirror = cursor[j]
            if j <= previous or mirror == indptr[j + 1] or indices[mirror] != i:
                return False
            if weights[mirror] != weights[e] or not 0 < weights[e] < INFINITY:
                return False
            cursor[j] += 1
            previous = j
    return True


def components(const int64_t[::1] indptr, const int32_t[::1] indices):
    """The component of each row of a symmetric pattern, numbered in order of appearance.

    Union-find reads the matrix once, in order; scipy's search took a sixteenth of a whole fit.
    """
    cdef int64_t n = indptr.shape[0] - 1, i, e
    cdef int32_t own, other, count = 0
    require_csr(indptr, indices, indices.shape[0], n)
    result = np.arange(n, dtype=np.int32)
    cdef int32_t[::1] parent = result
    with nogil:
        for i in range(n):
            own = i
            for e in range(indptr[i], indptr[i + 1]):
                prefetch(&parent[indices[min(e + 4 * AHEAD, indices.shape[0] - 1)]])
                other = indices[e]
                if other > i:
                    continue
                while parent[other] != other:
                    parent[other] = parent[parent[other]]
                    other = parent[other]
                parent[max(own, other)] = min(own, other)
                own = min(own, other)
        # A parent precedes its children, so it has its number by the time they ask.
        for i in range(n):
            if parent[i] == i:
                parent[i] = count
                count += 1
            else:
                parent[i] = parent[parent[i]]
    return result


def normalize_rows(const int64_t[::1] indptr, const double[::1] values):
    """Non-negative values divided by their row's sum, and the sums."""
    cdef int64_t n = indptr.shape[0] - 1, i, e
    cdef double total
    require_offsets(indptr, values.shape[0])
    share_array, sum_array = np.empty(values.shape[0]), np.empty(n)
    cdef double[::1] shares = share_array, sums = sum_array
    with nogil:
        for i in range(n):
            total = 0
            for e in range(indptr[i], indptr[i + 1]):
                total += values[e]
            sums[i] = total
            for e in range(indptr[i], indptr[i + 1]):
                shares[e] = values[e] / total if total > 0 else 0
    return share_array, sum_array


# A row with more neighbours has its triangles estimated from this many, which bounds the work.
cdef enum:
    SAMPLED_NEIGHBORS = 32


cdef double triangles_at(const int64_t* indptr, const int32_t* indices, int64_t i) noexcept nogil:
    cdef int64_t degree = indptr[i + 1] - indptr[i], count = min(degree, SAMPLED_NEIGHBORS)
    cdef int64_t a, b, j, closed = 0
    for a in range(count):
        j = indices[indptr[i] + a * degree // count]
        for b in range(a):
            closed += binary_search(
                indices + indptr[j], indices + indptr[j + 1],
                indices[indptr[i] + b * degree // count],
            )
    return closed * (degree / <double>count) * (degree - 1) / (count - 1) if closed else 0


def triangles(const int64_t[::1] indptr not None, const int32_t[::1] indices not None, int threads):
    """How many pairs of each row's neighbours are joined. Each row's indices must ascend."""
    cdef int64_t n = indptr.shape[0] - 1, i
    require_csr(indptr, indices, indices.shape[0], n)
    result = np.empty(n)
    cdef double[::1] counts = result
    for i in prange(n, nogil=True, num_threads=max(1, threads), schedule="dynamic", chunksize=1024):
        counts[i] = triangles_at(&indptr[0], &indices[0], i)
    return result
