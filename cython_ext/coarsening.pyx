# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Set-up of the multilevel solver.

A level is the system (I - damping * P) x = b with row-normalised P, where `mass` makes it
symmetric. `leak` is what each row of P lacks of summing to 1. That is carried apart and only ever
added to, so that a cluster which hangs on an edge of weight 1e-20 is not lost in a subtraction.
"""
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

from checks cimport require, require_csr, within
from submatrix cimport Submatrix, invert_order


cdef extern from "coarsening.h" nogil:
    struct NewMatrix:
        int64_t* indptr
        int32_t* indices
        double* values
        double* leak

    const int64_t AHEAD "ENTRIES_AHEAD"
    int32_t aggregate_rows(
        Submatrix, const double*, const uint8_t*, int, int32_t*, int32_t*, int32_t*, double*
    ) except +
    void copy_rows(Submatrix, NewMatrix, int) except +
    void coarsen_rows(
        Submatrix, const double*, const int32_t*, const int64_t*, int64_t, NewMatrix, double*, int
    ) except +
    void prefetch "__builtin_prefetch"(const void*)


cdef class Room:
    """Arrays for a new matrix. Their pages that are never written are never allocated."""

    cdef NewMatrix matrix
    cdef tuple arrays

    def __cinit__(self, int64_t n, int64_t most_entries):
        cdef int64_t[::1] indptr = np.empty(n + 1, np.int64)
        cdef int32_t[::1] indices = np.empty(most_entries, np.int32)
        cdef double[::1] values = np.empty(most_entries), leak = np.empty(n)
        self.matrix = NewMatrix(&indptr[0], &indices[0], &values[0], &leak[0])
        self.arrays = indptr.base, indices.base, values.base, leak.base

    cdef tuple trimmed(self):
        indptr, indices, values, _ = self.arrays
        for entries in indices, values:
            entries.resize(indptr[len(indptr) - 1], refcheck=False)
        return self.arrays


cdef class Level:
    """A level's matrix, checked once. The threads change no bit of any result."""

    cdef Submatrix matrix
    cdef tuple owners
    cdef int n_threads
    cdef readonly int64_t n

    def __cinit__(
        self, const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
        const double[::1] values not None, const double[::1] leak not None, double damping,
        int n_threads,
    ):
        self.n, self.n_threads = indptr.shape[0] - 1, n_threads
        require_csr(indptr, indices, values.shape[0], self.n, n_threads)
        require(leak.shape[0] == self.n, "one leak per row")
        self.owners = indptr, indices, values, leak
        self.matrix = Submatrix(
            self.n, &indptr[0], &indices[0], &values[0], &leak[0], damping, NULL, NULL
        )

    def aggregate(self, const double[::1] mass not None, const uint8_t[::1] free not None):
        """The aggregate of each row, or -1, and their number.

        A row joins only along an edge that is strong for itself, so that a light row never ties
        two heavy clusters together.
        """
        cdef int64_t count
        require(mass.shape[0] == free.shape[0] == self.n, "one mass and flag per row")
        cdef int32_t[::1] group = np.empty(self.n, np.int32)
        cdef int32_t[:, ::1] spare = np.empty((2, self.n), np.int32)
        cdef double[::1] bar = np.empty(self.n)
        with nogil:
            count = aggregate_rows(
                self.matrix, &mass[0], &free[0], self.n_threads, &group[0], &spare[0, 0],
                &spare[1, 0], &bar[0],
            )
        return group.base, count

    def coarsen(self, const double[::1] mass not None, const int32_t[::1] group not None, count):
        """The Galerkin level on the aggregates: its indptr, indices, values, leak and mass."""
        require(mass.shape[0] == group.shape[0] == self.n, "one mass and aggregate per row")
        cdef const int32_t[::1] members
        cdef const int64_t[::1] starts
        members, starts = sort_by_group(group, count)
        cdef Room room = Room(count, self.matrix.indptr[self.n])
        cdef double[::1] coarse_mass = np.empty(count)
        cdef Submatrix rows = self.matrix
        rows.n, rows.order = members.shape[0], &members[0]
        with nogil:
            coarsen_rows(
                rows, &mass[0], &group[0], &starts[0], coarse_mass.shape[0], room.matrix,
                &coarse_mass[0], self.n_threads,
            )
        return *room.trimmed(), coarse_mass.base

    def arrange(self, const int32_t[::1] order not None):
        """The rows `order` as a level of their own: its indptr, indices, values and leak."""
        cdef int32_t[::1] position = np.empty(self.n, np.int32)
        cdef Submatrix rows = self.matrix
        rows.n, rows.order, rows.position = order.shape[0], &order[0], &position[0]
        require(invert_order(rows.order, rows.n, self.n, &position[0], self.n_threads), "order")
        cdef Room room = Room(rows.n, self.matrix.indptr[self.n])
        with nogil:
            copy_rows(rows, room.matrix, self.n_threads)
        return room.trimmed()


def sort_by_group(const int32_t[::1] group not None, int64_t count):
    """Rows in the order of their groups, those of group -1 left out, and each group's start."""
    cdef int64_t i, g, last = group.shape[0] - 1
    require(count >= 0 and within(&group[0], group.shape[0], -1, count), "group out of range")
    start_array = np.zeros(count + 2, np.int64)
    cdef int64_t[::1] starts = start_array
    for i in range(group.shape[0]):
        starts[group[i] + 2] += group[i] >= 0
    for g in range(count):
        starts[g + 2] += starts[g + 1]
    member_array = np.empty(starts[count + 1], np.int32)
    cdef int32_t[::1] members = member_array
    for i in range(group.shape[0]):
        prefetch(&starts[group[min(i + AHEAD, last)] + 1])
        prefetch(&members[0] + starts[group[min(i + AHEAD // 2, last)] + 1])
        if group[i] >= 0:
            members[starts[group[i] + 1]] = i
            starts[group[i] + 1] += 1
    return member_array, start_array[:count + 1]


def eliminate(const double[:, :] transitions not None, const double[:] leak not None):
    """(I - P)⁻¹ for a small P whose rows sum to 1 - leak, with no subtraction. P_ii is ignored."""
    cdef int64_t n = leak.shape[0], i, j, k
    cdef double pivot, factor
    require(transitions.shape[0] == transitions.shape[1] == n, "one leak per row")
    result = np.array(transitions, order="C")
    cdef double[:, ::1] table = result
    cdef double[::1] lost = np.array(leak)
    cdef double* row
    cdef double* pivot_row
    with nogil:
        # Gauss-Jordan in place: columns up to k hold the inverse, later ones what is left of P.
        for k in range(n):
            pivot_row, pivot = &table[k, 0], lost[k]
            for j in range(k + 1, n):
                pivot += pivot_row[j]
            pivot, pivot_row[k] = 1 / max(pivot, 1e-300), 1
            lost[k] *= pivot
            for j in range(n):
                pivot_row[j] *= pivot
            for i in range(n):
                row = &table[i, 0]
                factor = row[k]
                if i != k and factor != 0:
                    row[k] = 0
                    lost[i] += factor * lost[k]
                    for j in range(n):
                        row[j] += factor * pivot_row[j]
    return result
