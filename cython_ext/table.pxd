from libc.stdint cimport int32_t, int64_t


cdef extern from "table.h" nogil:
    struct Table:
        const char* data
        int dtype
        int64_t n_rows, n_columns, row_stride, column_stride
        const int64_t* indptr
        const int32_t* indices
        const int64_t* take
        const double* row_scale
        const double* scale
        bint uniform

    void narrow_row(const Table*, int64_t i, const double*, const double*, double* scratch, float*)
    void hold_row(const Table* a, int64_t i, const Table* b, double* scratch)
    double distance_to_held(
        const Table* a, int64_t i, const Table* b, int64_t j, int64_t soon, double* scratch
    )
    void add_gaps_to_held(
        const Table*, int64_t i, int64_t j, int64_t soon, double, double* scratch, double* sums
    )
    void prefetch_row(const Table*, int64_t j)
