# Columns on their way into a panel and out of it. This file is a part of krylov.pyx.


cdef extern from "columns.h" nogil:
    struct Columns:
        char* data
        int64_t row_stride, column_stride
        int count

    void gather_columns(Columns, const int32_t*, int64_t, const double*, double*, int, int)
    void scatter_columns(Columns, const int32_t*, int64_t, const double*, const double*, int, int)
    void normalize_columns(double*, int64_t, int, const int64_t*, double*, int) except +


cdef Columns columns_of(
    const double[:, :] array, const int32_t[::1] rows, int width, int n_threads
) except *:
    require(array.shape[1] <= width, "too many columns")
    require(all_within(&rows[0], rows.shape[0], 0, array.shape[0], n_threads), "row out of range")
    return Columns(<char*>&array[0, 0], array.strides[0], array.strides[1], array.shape[1])


def store(
    const double[:, ::1] solution not None, const double[::1] scale not None,
    double[:, :] out not None, const int32_t[::1] rows not None, int n_threads,
):
    """Write the leading columns of `solution * scale` to `out[rows]`."""
    cdef int width = solution.shape[1]
    cdef Columns to = columns_of(out, rows, min(width, scale.shape[0]), n_threads)
    require(solution.shape[0] == rows.shape[0], "one place per row")
    with nogil:
        scatter_columns(to, &rows[0], rows.shape[0], &scale[0], &solution[0, 0], width, n_threads)
