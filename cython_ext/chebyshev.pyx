# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Chebyshev polynomials of a sparse matrix, applied to panels of columns in float32."""
from libc.stdint cimport int32_t, int64_t

from checks cimport require, require_csr


cdef extern from "chebyshev.h" nogil:
    const int panel_width
    void recur_rows(
        const int64_t*, const int32_t*, const float*, int64_t, const float*, float*, float, float*,
        float,
    )

WIDTH = panel_width


cdef class Recurrence:
    """A square CSR matrix S, checked once."""

    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] indices
    cdef const float[::1] values

    def __cinit__(
        self, const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
        const float[::1] values not None,
    ):
        require_csr(indptr, indices, values.shape[0], indptr.shape[0] - 1)
        self.indptr, self.indices, self.values = indptr, indices, values

    def step(
        self, const float[:, ::1] latest not None, float[:, ::1] earlier not None, float gain,
        float[:, ::1] total not None, float coefficient,
    ):
        """Replace `earlier` by gain·S·latest - earlier, and add a multiple of that to `total`."""
        cdef int64_t n = self.indptr.shape[0] - 1
        require(latest.shape[0] == earlier.shape[0] == total.shape[0] == n, "panels' rows")
        require(latest.shape[1] == earlier.shape[1] == total.shape[1] == panel_width, "width")
        with nogil:
            recur_rows(
                &self.indptr[0], &self.indices[0], &self.values[0], n, &latest[0, 0],
                &earlier[0, 0], gain, &total[0, 0], coefficient,
            )
