# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Distances between the rows of a table: scanning, ranking, and sums over edges."""
import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uintptr_t

from checks cimport require, require_csr, require_offsets, within
from table cimport Table, add_gaps_to_held, distance_to_held, hold_row, narrow_row, prefetch_row


cdef extern from "scan.h" nogil:
    const int panel_rows
    const bint can_quantize

    struct Batch:
        const int32_t* panels
        const int32_t* queries
        const int32_t* point_ids
        const int32_t* asking
        int64_t n_panels, n_asking, words
        float* scores
        int32_t* ids
        int keep

    int64_t words_in_row(int64_t m, bint quantized)
    void encode_row(const float* row, int64_t m, bint quantized, int32_t* out)
    void pack_panel(const int32_t* rows, int count, int64_t words, int32_t* panel)
    void scan_panels(Batch batch, bint quantized)

# In the order of table.h's enum.
DTYPES = tuple(np.dtype(code) for code in "f4 f8 u1 i1 u2 i2 u4 i4 u8 i8".split())
# Distances this close are a tie, which the lower index wins whatever the scale of the data.
cdef double TIE = 1e-12


cdef aligned_zeros(int64_t n_rows, int64_t n_columns):
    """Rows of at least this length that start on a cache line, so that no vector spans two."""
    cdef int64_t width = (n_columns + 7) // 8 * 8
    room = np.zeros(n_rows * width + 8)
    return room[-room.ctypes.data % 64 // 8:][:n_rows * width].reshape(n_rows, width)


cdef class Rows:
    """A checked view of a dense array, or of CSR values with `indptr` and sorted `indices`.

    Row i is `data[take[i]] * row_scale[take[i]] * scale`. Only `scale` is copied.
    """

    cdef Table table
    cdef tuple owners

    def __cinit__(
        self, data, const double[::1] scale not None, const double[::1] row_scale=None,
        const int64_t[::1] take=None, const int64_t[::1] indptr=None,
        const int32_t[::1] indices=None,
    ):
        cdef int64_t n_stored, m = scale.shape[0]
        require(isinstance(data, np.ndarray) and data.dtype in DTYPES, "unsupported values")
        require(data.flags.aligned and m > 0, "unaligned values, or no column")
        if indptr is None:
            require(data.ndim == 2 and data.shape[1] == m, "one scale per column is needed")
            n_stored = data.shape[0]
            self.table.row_stride, self.table.column_stride = data.strides
        else:
            require(data.ndim == 1 and data.flags.c_contiguous and indices is not None, "not CSR")
            require_csr(indptr, indices, data.shape[0], m)
            n_stored = indptr.shape[0] - 1
            self.table.indptr, self.table.indices = &indptr[0], &indices[0]
        self.table.n_rows = n_stored
        if take is not None:
            require(within(&take[0], take.shape[0], 0, n_stored), "row out of range")
            self.table.take, self.table.n_rows = &take[0], take.shape[0]
        if row_scale is not None:
            require(row_scale.shape[0] == n_stored, "one scale per row is needed")
            self.table.row_scale = &row_scale[0]
        self.table.data = <const char*><uintptr_t>data.ctypes.data
        self.table.dtype = DTYPES.index(data.dtype)
        cdef double[::1] own_scale = aligned_zeros(1, m)[0]
        own_scale[:m] = scale
        self.table.n_columns, self.table.scale = m, &own_scale[0]
        self.table.uniform = np.ptp(scale) == 0
        self.owners = (data, own_scale, row_scale, take, indptr, indices)

    cdef int require_ids(self, const int32_t* ids, int64_t count) except -1:
        return require(within(ids, count, 0, self.table.n_rows), "row out of range")

    cdef int require_frame(self, const double[::1] center, const double[::1] gain) except -1:
        return require(center.shape[0] == gain.shape[0] == self.table.n_columns, "frame's width")


def narrow(
    Rows rows not None, const int32_t[::1] ids, const double[::1] center, const double[::1] gain
):
    """Some rows as float32: (row - center) * gain, where `gain` replaces the columns' scale."""
    cdef int64_t k
    rows.require_ids(&ids[0], ids.shape[0])
    rows.require_frame(center, gain)
    result = np.empty((ids.shape[0], rows.table.n_columns), np.float32)
    cdef float[:, ::1] out = result
    cdef double[::1] scratch = np.empty(rows.table.n_columns)
    with nogil:
        for k in range(ids.shape[0]):
            narrow_row(&rows.table, ids[k], &center[0], &gain[0], &scratch[0], &out[k, 0])
    return result


cdef tuple askers_by_cell(const int32_t[:, :] probes, int64_t n_cells):
    """The queries that probe cell c are `asking[starts[c] : starts[c + 1]]`."""
    cdef int64_t q, k, cell
    cdef int64_t[::1] starts = np.zeros(n_cells + 3, np.int64)
    cdef int32_t[::1] asking = np.empty(probes.shape[0] * probes.shape[1] + 1, np.int32)
    for q in range(probes.shape[0]):
        for k in range(probes.shape[1]):
            if not -1 <= probes[q, k] < n_cells:
                require(False, "cell out of range")
            starts[probes[q, k] + 3] += 1
    with nogil:
        for cell in range(n_cells + 1):
            starts[cell + 2] += starts[cell + 1]
        for q in range(probes.shape[0]):
            for k in range(probes.shape[1]):
                asking[starts[probes[q, k] + 2]] = q
                starts[probes[q, k] + 2] += 1
    return starts[1:], asking


def scan(
    Rows points not None, const double[::1] center, const double[::1] gain,
    const int32_t[::1] members, const int64_t[::1] cell_starts,
    const float[:, ::1] queries, const int32_t[:, :] probes,
    float[:, ::1] scores, int32_t[:, ::1] ids, bint quantized,
):
    """Offer the members of the cells `probes[q]` to query q's ascending list of best points.

    A list has a multiple of 8 slots. A probe of -1 is skipped. `quantized` allows products in
    int16, whose error is about 1e-5 of the product of the two lengths.
    """
    cdef int64_t m = points.table.n_columns, n_queries = queries.shape[0]
    cdef int64_t n_cells = cell_starts.shape[0] - 1, q, cell, start, stop, at, k, count
    cdef int keep = scores.shape[1]
    points.require_frame(center, gain)
    require_offsets(cell_starts, members.shape[0])
    points.require_ids(&members[0], members.shape[0])
    require(queries.shape[1] == m and keep > 0 and keep % 8 == 0, "width of queries or lists")
    require(
        probes.shape[0] == scores.shape[0] == ids.shape[0] == n_queries
        and ids.shape[1] == keep, "one list per query is needed"
    )
    quantized = quantized and can_quantize
    cdef int64_t words = words_in_row(m, quantized), panel_size = panel_rows * (words + 2)
    # As many points at a time as stay in the second-level cache.
    cdef int64_t most = panel_rows * max(1, min(1024 // panel_rows, 51200 // panel_size))
    cdef int32_t[::1] room = np.empty(most * (words + 2) + 16, np.int32)
    cdef int32_t* panels = <int32_t*>((<uintptr_t>&room[0] + 63) // 64 * 64)
    cdef int32_t[:, ::1] encoded = np.empty((n_queries, words + 2), np.int32)
    cdef int32_t[:, ::1] staged = np.zeros((panel_rows, words + 2), np.int32)
    cdef int32_t[::1] point_ids = np.zeros(most, np.int32), asking
    cdef int64_t[::1] starts
    cdef double[::1] scratch = np.empty(m)
    cdef float[::1] row = np.empty(m, np.float32)
    starts, asking = askers_by_cell(probes, n_cells)
    cdef Batch batch
    batch.panels, batch.queries, batch.point_ids = panels, &encoded[0, 0], &point_ids[0]
    batch.words, batch.scores, batch.ids, batch.keep = words, &scores[0, 0], &ids[0, 0], keep
    with nogil:
        for q in range(n_queries):
            encode_row(&queries[q, 0], m, quantized, &encoded[q, 0])
        for cell in range(n_cells):
            start, stop = cell_starts[cell], cell_starts[cell + 1]
            batch.asking, batch.n_asking = &asking[starts[cell]], starts[cell + 1] - starts[cell]
            while start < stop and batch.n_asking:
                batch.n_panels = (min(most, stop - start) + panel_rows - 1) // panel_rows
                for at in range(batch.n_panels):
                    count = min(<int64_t>panel_rows, stop - start)
                    for k in range(count):
                        prefetch_row(&points.table, members[min(start + k + 12, stop - 1)])
                        point_ids[at * panel_rows + k] = members[start + k]
                        narrow_row(
                            &points.table, members[start + k], &center[0], &gain[0], &scratch[0],
                            &row[0],
                        )
                        encode_row(&row[0], m, quantized, &staged[k, 0])
                    pack_panel(&staged[0, 0], count, words, panels + at * panel_size)
                    start += count
                scan_panels(batch, quantized)


def rank(
    Rows queries not None, const int32_t[::1] query_ids, Rows points not None,
    const int32_t[:, :] candidates, int k, bint skip_self,
):
    """The k nearest of each query's candidates, and their squared distances, in float64.

    Candidates of -1 are skipped. Lists that stay short end in -1 and inf.
    """
    cdef int64_t n_queries = query_ids.shape[0], n_candidates = candidates.shape[1], q, c
    cdef int at
    cdef int32_t j, soon
    # Rows are fetched so many candidates ahead, and those of the next query towards the end.
    cdef int64_t lead = 2 + min(3, 256 // points.table.n_columns), n_early
    cdef double squared
    cdef bint in_range = True
    queries.require_ids(&query_ids[0], n_queries)
    require(queries.table.n_columns == points.table.n_columns, "tables differ in width")
    require(candidates.shape[0] == n_queries and k > 0, "one list per query is needed")
    id_array = np.full((n_queries, k), -1, np.int32)
    squared_array = np.full((n_queries, k), INFINITY)
    cdef int32_t[:, ::1] ids = id_array
    cdef double[:, ::1] best = squared_array
    cdef double[:, ::1] room = aligned_zeros(1, 2 * points.table.n_columns)
    cdef double* scratch = &room[0, 0]
    with nogil:
        for q in range(n_queries):
            hold_row(&queries.table, query_ids[q], &points.table, scratch)
            prefetch_row(&queries.table, query_ids[min(q + 1, n_queries - 1)])
            n_early = 0
            for c in range(n_candidates):
                j = candidates[q, c]
                in_range &= -1 <= j < points.table.n_rows
                if j < 0 or not in_range or (skip_self and j == query_ids[q]):
                    continue
                if c + lead < n_candidates and candidates[q, c + lead] >= 0:
                    soon = candidates[q, c + lead]
                else:
                    soon = candidates[min(q + 1, n_queries - 1), min(n_early, n_candidates - 1)]
                    n_early += 1
                if not 0 <= soon < points.table.n_rows:
                    soon = j
                squared = distance_to_held(
                    &queries.table, query_ids[q], &points.table, j, soon, scratch
                )
                at = k
                while at > 0 and squared * (1 - TIE) <= best[q, at - 1]:
                    if squared * (1 + TIE) >= best[q, at - 1]:
                        squared = best[q, at - 1]
                        if j > ids[q, at - 1]:
                            break
                    at -= 1
                    if at + 1 < k:
                        best[q, at + 1], ids[q, at + 1] = best[q, at], ids[q, at]
                if at < k:
                    best[q, at], ids[q, at] = squared, j
    require(in_range, "candidate out of range")
    return id_array, squared_array


cdef int require_edges(Rows rows, const int32_t[::1] first, const int32_t[::1] second) except -1:
    require(first.shape[0] == second.shape[0], "edges need two ends")
    rows.require_ids(&first[0], first.shape[0])
    return rows.require_ids(&second[0], second.shape[0])


def edge_lengths(
    Rows rows not None, const int32_t[::1] first, const int32_t[::1] second, int n_threads
):
    """The squared length of each edge. Edges that share their first end should be adjacent."""
    cdef int64_t n_edges = first.shape[0], chunk, e, size = 1024
    cdef int thread
    require_edges(rows, first, second)
    require(n_threads > 0, "no thread")
    result = np.empty(n_edges)
    cdef double[::1] out = result
    cdef double[:, ::1] scratch = aligned_zeros(n_threads, 2 * rows.table.n_columns)
    for chunk in prange(0, n_edges, 1024, nogil=True, num_threads=n_threads, schedule="dynamic"):
        thread = threadid()
        for e in range(chunk, min(chunk + size, n_edges)):
            if e == chunk or first[e] != first[e - 1]:
                hold_row(&rows.table, first[e], &rows.table, &scratch[thread, 0])
            out[e] = distance_to_held(
                &rows.table, first[e], &rows.table, second[e], second[min(e + 2, n_edges - 1)],
                &scratch[thread, 0],
            )
    return result


def feature_sums(
    Rows rows not None, const int32_t[::1] first, const int32_t[::1] second,
    const double[::1] coefficients, int n_threads,
):
    """For each feature d, the sum over edges of coefficient * (x_id - x_jd)², unscaled.

    This is the per-feature loop of Algorithm 1. Its parts do not depend on the thread count.
    """
    cdef int64_t n_edges = first.shape[0], m = rows.table.n_columns, part, start, e
    cdef int64_t n_parts = max(1, min(64, n_edges // 1024, 4_000_000 // m))
    cdef int thread
    require_edges(rows, first, second)
    require(coefficients.shape[0] == n_edges and n_threads > 0, "one coefficient per edge")
    result = aligned_zeros(n_parts, m)
    cdef double[:, ::1] sums = result
    cdef double[:, ::1] scratch = aligned_zeros(n_threads, 2 * m)
    for part in prange(n_parts, nogil=True, num_threads=n_threads, schedule="dynamic"):
        thread = threadid()
        start = n_edges * part // n_parts
        for e in range(start, n_edges * (part + 1) // n_parts):
            if e == start or first[e] != first[e - 1]:
                hold_row(&rows.table, first[e], &rows.table, &scratch[thread, 0])
            add_gaps_to_held(
                &rows.table, first[e], second[e], second[min(e + 2, n_edges - 1)], coefficients[e],
                &scratch[thread, 0], &sums[part, 0],
            )
    return result[:, :m].sum(axis=0)
