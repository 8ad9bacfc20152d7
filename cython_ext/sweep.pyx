# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Passes over a sparse matrix in float64: products, Neumann sweeps and edge sensitivities."""
import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t

from checks cimport require, require_csr


cdef extern from "sweep.h" nogil:
    struct Csr:
        const int64_t* indptr
        const int32_t* indices
        const double* values

    void multiply_rows(Csr, const double*, int64_t, double*, int64_t, int64_t)
    double neumann_rows(
        Csr, const double*, const double*, int64_t, double*, double*, int64_t, int64_t
    )
    void sensitivity_rows(
        Csr, const double*, const double*, const double*, const double*, int64_t, double*, double*,
        int64_t, int64_t
    )

# Rows in one thread's share of a pass: enough to outweigh the cost of handing them out.
cdef enum:
    BLOCK = 4096


cdef class Matrix:
    """A square CSR matrix, checked once."""

    cdef Csr csr
    cdef tuple owners
    cdef int64_t n, n_blocks
    cdef int n_threads

    def __cinit__(
        self, const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
        const double[::1] values not None, int n_threads,
    ):
        self.n = indptr.shape[0] - 1
        require_csr(indptr, indices, values.shape[0], self.n, n_threads)
        self.csr = Csr(&indptr[0], &indices[0], &values[0])
        self.owners = (indptr, indices, values)
        self.n_blocks = (self.n + BLOCK - 1) // BLOCK
        self.n_threads = max(1, min(n_threads, self.n_blocks))

    cdef inline int64_t stop(self, int64_t block) noexcept nogil:
        return min(self.n, (block + 1) * BLOCK)

    cdef int require_rows(self, const double[:, ::1] array, int64_t width) except -1:
        return require(array.shape[0] == self.n and array.shape[1] == width, "operand's shape")

    def multiply(self, const double[:, ::1] x not None):
        """A @ x."""
        cdef int64_t block, width = x.shape[1]
        self.require_rows(x, width)
        result = np.empty((self.n, width))
        cdef double[:, ::1] out = result
        for block in prange(self.n_blocks, nogil=True, num_threads=self.n_threads):
            multiply_rows(self.csr, &x[0, 0], width, &out[0, 0], block * BLOCK, self.stop(block))
        return result

    def neumann(self, const double[:, ::1] rhs not None, double[:, ::1] x not None, int count):
        """Repeat x ← rhs + A x in place, `count` times.

        Returns the last change, which is the residual before it: its length in each column, and
        its largest size relative to a row.
        """
        cdef int64_t block, k, width = x.shape[1]
        cdef int _sweep
        self.require_rows(x, width)
        self.require_rows(rhs, width)
        cdef double[:, ::1] spare = np.empty((self.n, width))
        square_array, worst_array = np.zeros((self.n_blocks, width + 8)), np.zeros(self.n_blocks)
        cdef double[:, ::1] squares = square_array
        cdef double[::1] worst = worst_array
        cdef double* current = &x[0, 0]
        cdef double* following = &spare[0, 0]
        with nogil:
            for _sweep in range(count):
                for block in prange(self.n_blocks, num_threads=self.n_threads):
                    for k in range(width):
                        squares[block, k] = 0
                    worst[block] = neumann_rows(
                        self.csr, &rhs[0, 0], current, width, following, &squares[block, 0],
                        block * BLOCK, self.stop(block),
                    )
                current, following = following, current
        if count > 0 and count % 2:
            x[:] = spare
        return np.sqrt(square_array[:, :width].sum(axis=0)), worst_array.max(initial=0)

    def add_sensitivity(
        self, const double[:, ::1] left not None, const double[:, ::1] right not None,
        double[::1] out not None, const double[::1] row_scale=None,
        const double[::1] column_scale=None,
    ):
        """out_ij += p_ij left_i · (right_j - (P right)_i): the per-edge loop of Algorithm 1.

        The scales multiply the rows and the columns of `left`, which saves a copy of it.
        """
        cdef int64_t block, i, longest = 0, width = left.shape[1]
        self.require_rows(left, width)
        self.require_rows(right, width)
        require(out.shape[0] == self.csr.indptr[self.n], "one output per entry")
        if row_scale is None:
            row_scale = np.ones(self.n)
        if column_scale is None:
            column_scale = np.ones(width)
        require(row_scale.shape[0] == self.n and column_scale.shape[0] == width, "scales")
        for i in range(self.n):
            longest = max(longest, self.csr.indptr[i + 1] - self.csr.indptr[i])
        cdef double[:, ::1] scratch = np.empty((self.n_threads, width + longest + 12))
        for block in prange(self.n_blocks, nogil=True, num_threads=self.n_threads):
            sensitivity_rows(
                self.csr, &left[0, 0], &row_scale[0], &column_scale[0], &right[0, 0], width,
                &out[0], &scratch[threadid(), 0], block * BLOCK, self.stop(block),
            )
