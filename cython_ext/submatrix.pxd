from libc.stdint cimport int32_t, int64_t


cdef extern from "submatrix.h" nogil:
    struct Submatrix:
        int64_t n
        const int64_t* indptr
        const int32_t* indices
        const double* values
        const double* leak
        double damping
        const int32_t* order
        const int32_t* position

    bint invert_order(const int32_t*, int64_t, int64_t, int32_t*, int)
