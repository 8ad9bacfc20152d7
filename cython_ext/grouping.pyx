# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The two steps that merge a graph's rows into groups along its heavy edges."""
import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from checks cimport require, require_csr, require_offsets, within


cdef extern from "grouping.h" nogil:
    struct Transitions:
        const int64_t* indptr
        const int32_t* indices
        const double* chances

    cppclass CoarseRows:
        bint is_out_of_memory

    void choose_partners(Transitions, const double*, int32_t*, double*, int64_t, int64_t)
    void merge_rows(
        Transitions, const int32_t*, const double*, const int32_t*, const int64_t*, int64_t,
        int64_t, CoarseRows&, int64_t*
    )
    void move_rows(CoarseRows&, int32_t*, double*)

# Rows or groups in one thread's share of a pass: enough to outweigh the cost of handing them out.
cdef enum:
    BLOCK = 2048


cdef class Level:
    """A square CSR matrix of the chances of a step, checked once."""

    cdef Transitions walk
    cdef tuple owners
    cdef int64_t n
    cdef int n_threads

    def __cinit__(
        self, const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
        const double[::1] chances not None, int n_threads,
    ):
        self.n = indptr.shape[0] - 1
        require_csr(indptr, indices, chances.shape[0], self.n, n_threads)
        self.walk = Transitions(&indptr[0], &indices[0], &chances[0])
        self.owners = (indptr, indices, chances)
        self.n_threads = max(1, min(n_threads, (self.n + BLOCK - 1) // BLOCK))

    def partners(self, const double[::1] appeal not None):
        """Each row's neighbour of the greatest chance × appeal, or -1, and that chance."""
        cdef int64_t block
        require(appeal.shape[0] == self.n, "one appeal per row")
        partner_array, chance_array = np.empty(self.n, np.int32), np.empty(self.n)
        cdef int32_t[::1] partner = partner_array
        cdef double[::1] chance = chance_array
        for block in prange((self.n + BLOCK - 1) // BLOCK, nogil=True, num_threads=self.n_threads):
            choose_partners(
                self.walk, &appeal[0], &partner[0], &chance[0], block * BLOCK,
                min(self.n, (block + 1) * BLOCK),
            )
        return partner_array, chance_array

    def merged(
        self, const int32_t[::1] group not None, const double[::1] share not None,
        const int32_t[::1] members not None, const int64_t[::1] starts not None,
    ):
        """The indptr, indices and chances of the walk between groups.

        Row i is in `group[i]`, and has `share[i]` of it. `members` lists the rows group by group.
        """
        cdef int64_t block, count = starts.shape[0] - 1, n_blocks = (count + BLOCK - 1) // BLOCK
        require(group.shape[0] == share.shape[0] == self.n, "one group and share per row")
        require_offsets(starts, members.shape[0])
        require(within(&group[0], self.n, 0, count), "group out of range")
        require(within(&members[0], members.shape[0], 0, self.n), "row out of range")
        indptr_array = np.zeros(count + 1, np.int64)
        cdef int64_t[::1] indptr = indptr_array
        cdef vector[CoarseRows] parts = vector[CoarseRows](n_blocks)
        for block in prange(n_blocks, nogil=True, num_threads=self.n_threads, schedule="dynamic"):
            merge_rows(
                self.walk, &group[0], &share[0], &members[0], &starts[0], block * BLOCK,
                min(count, (block + 1) * BLOCK), parts[block], &indptr[1],
            )
        for block in range(n_blocks):
            if parts[block].is_out_of_memory:
                raise MemoryError
        np.cumsum(indptr_array, out=indptr_array)
        index_array, chance_array = np.empty(indptr[count], np.int32), np.empty(indptr[count])
        cdef int32_t[::1] indices = index_array
        cdef double[::1] chances = chance_array
        for block in prange(n_blocks, nogil=True, num_threads=self.n_threads):
            move_rows(
                parts[block], &indices[indptr[block * BLOCK]], &chances[indptr[block * BLOCK]]
            )
        return indptr_array, index_array, chance_array
