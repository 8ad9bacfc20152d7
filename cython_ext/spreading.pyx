# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Passes over the float32 scores of all rows."""
from cython cimport floating
from libc.stdint cimport int32_t, int64_t

from checks cimport require, require_csr, within


cdef extern from "spreading.h" nogil:
    struct Steps:
        const int64_t* indptr
        const int32_t* indices
        const double* chances

    void step_rows(Steps, const float*, int64_t, float, float*, int64_t, int64_t)
    void lower_rows(float*, int64_t, float, int64_t)
    void exp_values(float*, int64_t, float)


def lazy_step(
    const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
    const double[::1] chances not None, const float[:, ::1] x not None, float rest,
    float[:, ::1] out not None, int64_t start, int64_t stop,
):
    """Write these rows of rest × x + (1 - rest) × P @ x."""
    cdef int64_t n = x.shape[0], row
    require(0 <= start <= stop <= n == indptr.shape[0] - 1, "operand's shape")
    require(out.shape[0] == n and out.shape[1] == x.shape[1], "result's shape")
    require(indices.shape[0] == chances.shape[0], "indices and values differ in length")
    cdef Steps steps = Steps(&indptr[0], &indices[0], &chances[0])
    cdef int64_t first = indptr[start], last = indptr[stop]
    cdef bint is_sound = 0 <= first and last <= indices.shape[0]
    with nogil:
        for row in range(start, stop):
            is_sound &= indptr[row] <= indptr[row + 1]
        is_sound = is_sound and within(&indices[first], last - first, 0, n)
        if is_sound:
            step_rows(steps, &x[0, 0], x.shape[1], rest, &out[0, 0], start, stop)
    require(is_sound, "offsets or column index out of range")


def add_product(
    const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
    const floating[::1] values not None, const int64_t[::1] right_indptr not None,
    const int32_t[::1] right_indices not None, const floating[::1] right_values not None,
    floating[:, ::1] out not None,
):
    """Add the product of two CSR matrices to a dense one."""
    cdef int64_t row, entry, other
    cdef floating value
    require_csr(indptr, indices, values.shape[0], right_indptr.shape[0] - 1)
    require_csr(right_indptr, right_indices, right_values.shape[0], out.shape[1])
    require(out.shape[0] == indptr.shape[0] - 1, "result's shape")
    with nogil:
        for row in range(out.shape[0]):
            for entry in range(indptr[row], indptr[row + 1]):
                value = values[entry]
                for other in range(right_indptr[indices[entry]], right_indptr[indices[entry] + 1]):
                    out[row, right_indices[other]] += value * right_values[other]


def lower(float[:, ::1] scores not None, float floor):
    """Take each row's largest score from its others, in place. None ends below `floor`."""
    with nogil:
        lower_rows(&scores[0, 0], scores.shape[1], floor, scores.shape[0])


def exponentiate(float[:, ::1] values not None, float floor):
    """exp(clip(values, floor, 0)), in place."""
    require(floor > -87, "a floor whose exp is subnormal")
    with nogil:
        exp_values(&values[0, 0], values.shape[0] * values.shape[1], floor)
