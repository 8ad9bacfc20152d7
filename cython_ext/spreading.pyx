# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Passes over the float32 scores of all rows."""
import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t

from checks cimport require, require_csr


cdef extern from "spreading.h" nogil:
    struct Steps:
        const int64_t* indptr
        const int32_t* indices
        const double* chances

    void step_rows(Steps, const float*, int64_t, float, float*, int64_t, int64_t)
    void lower_rows(float*, int64_t, float, int64_t)
    void exp_values(float*, int64_t, float)

# Rows in one thread's share of a pass: enough to outweigh the cost of handing them out.
cdef enum:
    BLOCK = 2048


def lazy_step(
    const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
    const double[::1] chances not None, const float[:, ::1] x not None, float rest, int n_threads,
):
    """rest × x + (1 - rest) × P @ x."""
    cdef int64_t n = indptr.shape[0] - 1, width = x.shape[1], block
    require_csr(indptr, indices, chances.shape[0], n, n_threads)
    require(x.shape[0] == n, "operand's shape")
    cdef Steps steps = Steps(&indptr[0], &indices[0], &chances[0])
    cdef int64_t n_blocks = (n + BLOCK - 1) // BLOCK
    result = np.empty((n, width), np.float32)
    cdef float[:, ::1] out = result
    for block in prange(n_blocks, nogil=True, num_threads=max(1, min(n_threads, n_blocks))):
        step_rows(
            steps, &x[0, 0], width, rest, &out[0, 0], block * BLOCK, min(n, (block + 1) * BLOCK)
        )
    return result


def lower(float[:, ::1] scores not None, float floor):
    """Take each row's largest score from its others, in place. None ends below `floor`."""
    with nogil:
        lower_rows(&scores[0, 0], scores.shape[1], floor, scores.shape[0])


def exponentiate(float[:, ::1] values not None, float floor):
    """exp(clip(values, floor, 0)), in place."""
    require(floor > -87, "a floor whose exp is subnormal")
    with nogil:
        exp_values(&values[0, 0], values.shape[0] * values.shape[1], floor)
