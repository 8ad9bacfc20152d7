# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Proposes the nearest rows of a sparse table, from each column's list of rows."""
import numpy as np

from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from checks cimport require, require_csr, require_offsets, within


cdef extern from "inverted.h" nogil:
    struct Lists:
        int64_t n_rows
        const int64_t* first_tier
        const int32_t* top_level
        const int64_t* tier_starts
        const int32_t* rows
        const double* weights
        const int64_t* indptr
        const int32_t* indices
        const double* values
        const double* half_lengths
        const int32_t* by_length

    struct Query:
        int64_t size
        const int32_t* columns
        const double* values
        const int32_t* levels

    struct Scored:
        pass

    void shortlist_one(
        Lists, Query, int64_t budget, int64_t n_candidates, int64_t keep, double* products,
        double* spread, Scored* room, int32_t* out,
    )


cdef class Postings:
    """A checked view of one sparse table, both by rows and by columns. Nothing is copied.

    `indptr`, `indices` and `values` are its CSR form. Column c has the tiers `first_tier[c]` up to
    `first_tier[c + 1]`, of levels that fall by one from `top_level[c]`. Tier t has the entries
    `tier_starts[t]` up to `tier_starts[t + 1]` of `rows` and `weights`.
    """

    cdef Lists lists
    cdef int64_t n_columns
    cdef tuple owners

    def __cinit__(
        self, const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
        const double[::1] values not None, const int64_t[::1] tier_starts not None,
        const int32_t[::1] rows not None, const double[::1] weights not None,
        const int64_t[::1] first_tier not None, const int32_t[::1] top_level not None,
        const double[::1] half_lengths not None, const int32_t[::1] by_length not None,
    ):
        cdef int64_t n = half_lengths.shape[0]
        self.n_columns = top_level.shape[0]
        require(0 < n == by_length.shape[0] == indptr.shape[0] - 1, "one length per row is needed")
        require(first_tier.shape[0] == self.n_columns + 1, "one level per column is needed")
        require(within(&by_length[0], n, 0, n), "row out of range")
        require_csr(indptr, indices, values.shape[0], self.n_columns)
        require_csr(tier_starts, rows, weights.shape[0], n)
        require_offsets(first_tier, tier_starts.shape[0] - 1)
        self.lists = Lists(
            n, &first_tier[0], &top_level[0], &tier_starts[0], &rows[0], &weights[0], &indptr[0],
            &indices[0], &values[0], &half_lengths[0], &by_length[0],
        )
        self.owners = (
            indptr, indices, values, tier_starts, rows, weights, first_tier, top_level,
            half_lengths, by_length,
        )

    def __reduce__(self):
        return Postings, tuple([np.asarray(array) for array in self.owners])

    def shortlist(
        self, const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
        const double[::1] values not None, const int32_t[::1] levels not None,
        int64_t budget, int n_candidates, int keep,
    ):
        """The best `keep` rows for each CSR query, in no order, and padded with -1.

        A query reads at most `budget` entries: those whose level, added to that of its own value,
        is highest. If that leaves some out, the best `n_candidates` rows are scored in full.
        """
        cdef int64_t q, start
        cdef Query query
        require_csr(indptr, indices, values.shape[0], self.n_columns)
        require(levels.shape[0] == values.shape[0], "one level per value is needed")
        require(budget >= 0 and 0 < keep <= n_candidates, "budget or length of lists")
        result = np.full((indptr.shape[0] - 1, keep), -1, np.int32)
        cdef int32_t[:, ::1] out = result
        cdef double[::1] products = np.zeros(self.lists.n_rows)
        cdef double[::1] spread = np.zeros(self.n_columns)
        cdef vector[Scored] room
        room.resize(2 * <int64_t>n_candidates)
        with nogil:
            for q in range(out.shape[0]):
                start = indptr[q]
                query.size, query.columns = indptr[q + 1] - start, &indices[start]
                query.values, query.levels = &values[start], &levels[start]
                shortlist_one(
                    self.lists, query, budget, n_candidates, keep, &products[0], &spread[0],
                    room.data(), &out[q, 0],
                )
        return result
