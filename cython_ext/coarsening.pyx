# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Set-up of the multilevel solver.

A level is the system (I - damping * P) x = b with row-normalised P, where `mass` makes it
symmetric. `leak` is what each row of P lacks of summing to 1. That is carried apart and only ever
added to, so that a cluster which hangs on an edge of weight 1e-20 is not lost in a subtraction.
"""
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

from checks cimport require, require_csr, within


cdef extern from "submatrix.h" nogil:
    struct Submatrix:
        int64_t n
        const int64_t* indptr
        const int32_t* indices
        const double* values
        const double* leak
        const int32_t* order

    const int64_t CACHED_ROWS
    double row_sum(double, double)
    void fetch_ahead(Submatrix, int64_t)
    void fetch_at_columns(Submatrix, int64_t, const int32_t*)
    void prefetch "__builtin_prefetch"(const void*)

cdef enum:
    LEFT_OUT = -1
    PENDING = -2
    # How many entries ahead the data of their columns is asked for.
    AHEAD = 48

# An edge is strong for a row if it has this share of the row's largest weight. A quarter is the
# usual threshold of algebraic multigrid.
cdef double STRONG = 0.25
# Smoothing alone solves a row that loses this much at each step, since its error then halves.
cdef double LEAKY = 0.5


cdef class Level:
    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] indices
    cdef const double[::1] values, leak, mass
    cdef double damping
    cdef readonly int64_t n

    def __cinit__(
        self, const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
        const double[::1] values not None, const double[::1] leak not None,
        const double[::1] mass not None, double damping,
    ):
        self.n = indptr.shape[0] - 1
        require_csr(indptr, indices, values.shape[0], self.n)
        require(leak.shape[0] == mass.shape[0] == self.n, "one leak and mass per row")
        self.indptr, self.indices, self.values = indptr, indices, values
        self.leak, self.mass, self.damping = leak, mass, damping

    def aggregate(self, const uint8_t[::1] free not None):
        """The aggregate of each row, or -1, and their number.

        A row joins only along an edge that is strong for itself, so that a light row never ties
        two heavy clusters together.
        """
        cdef int64_t n = self.n, i, j, e, best, count = 0, taken, joining
        cdef int64_t last = self.indices.shape[0] - 1
        cdef double top, total, weight
        require(free.shape[0] == n, "one flag per row")
        result = np.empty(n, np.int32)
        cdef int32_t[::1] group = result
        cdef int32_t[::1] favorite = np.empty(n, np.int32)
        cdef double[::1] bar = np.empty(n)
        with nogil:
            for i in range(n):
                top, total, best = 0, 0, i
                for e in range(self.indptr[i], self.indptr[i + 1]):
                    prefetch(&free[self.indices[min(e + AHEAD, last)]])
                    weight = self.values[e] * free[self.indices[e]]
                    total += weight
                    best = self.indices[e] if weight > top else best
                    top = max(top, weight)
                group[i] = PENDING if free[i] and self.damping * total > 1 - LEAKY else LEFT_OUT
                favorite[i], bar[i] = best, STRONG * top * self.mass[i]
            for i in range(n):
                if n >= CACHED_ROWS and i + 6 < n and group[i + 6] == PENDING:
                    for e in range(self.indptr[i + 6], self.indptr[i + 7]):
                        prefetch(&bar[self.indices[e]])
                        prefetch(&group[self.indices[e]])
                if group[i] != PENDING:
                    continue
                taken = joining = 0
                for e in range(self.indptr[i], self.indptr[i + 1]):
                    j = self.indices[e]
                    if self.mass[i] * self.values[e] >= bar[j]:
                        taken += group[j] >= 0
                        joining += group[j] == PENDING
                if joining == 0 or taken > joining:
                    continue
                group[i] = count
                for e in range(self.indptr[i], self.indptr[i + 1]):
                    j = self.indices[e]
                    if group[j] == PENDING and self.mass[i] * self.values[e] >= bar[j]:
                        group[j] = count
                count += 1
            # The rest join their strongest neighbour in an aggregate; -3 - g marks a late joiner.
            for i in range(n):
                if group[i] != PENDING:
                    continue
                top, best = 0, -1
                for e in range(self.indptr[i], self.indptr[i + 1]):
                    if group[self.indices[e]] >= 0 and self.values[e] > top:
                        top, best = self.values[e], self.indices[e]
                if best >= 0 and top * self.mass[i] >= bar[i]:
                    group[i] = -3 - group[best]
            for i in range(n):
                if group[i] < PENDING:
                    group[i] = -3 - group[i]
            for i in range(n):
                if group[i] == PENDING:
                    if group[favorite[i]] == PENDING:
                        group[favorite[i]] = count
                        count += 1
                    group[i] = group[favorite[i]]
        return result, count

    def coarsen(self, const int32_t[::1] group not None, int64_t count):
        """The Galerkin level on the aggregates: its indptr, indices, values, leak and mass."""
        cdef int64_t g, k, i, e, used = 0, first, target
        cdef double lost, total, factor
        require(group.shape[0] == self.n, "one aggregate per row")
        member_array, start_array = sort_by_group(group, count)
        cdef const int32_t[::1] members = member_array
        cdef const int64_t[::1] starts = start_array
        indptr_array, leak_array = np.zeros(count + 1, np.int64), np.empty(count)
        # Pages of these two that are never written are never allocated.
        index_array = np.empty(self.values.shape[0] + 1, np.int32)
        value_array, mass_array = np.empty(self.values.shape[0] + 1), np.empty(count)
        cdef int64_t[::1] indptr = indptr_array
        cdef int32_t[::1] indices = index_array, seen = np.full(count + 1, -2, np.int32)
        cdef double[::1] values = value_array, leak = leak_array, mass = mass_array
        # Slot 0 gathers the weight into rows that are left out.
        cdef double[::1] sums = np.zeros(count + 1)
        cdef Submatrix rows = Submatrix(
            members.shape[0], &self.indptr[0], &self.indices[0], &self.values[0], &self.leak[0],
            &members[0],
        )
        with nogil:
            for g in range(count):
                first, lost = used, 0
                seen[0] = seen[g + 1] = g
                for k in range(starts[g], starts[g + 1]):
                    fetch_ahead(rows, k)
                    fetch_at_columns(rows, k, &group[0])
                    prefetch(&self.mass[members[min(k + 12, rows.n - 1)]])
                    i = members[k]
                    factor = self.mass[i] * self.damping
                    lost += self.mass[i] * row_sum(self.damping, self.leak[i])
                    for e in range(self.indptr[i], self.indptr[i + 1]):
                        target = group[self.indices[e]] + 1
                        indices[used] = target - 1
                        used += seen[target] != g
                        seen[target] = g
                        sums[target] += factor * self.values[e]
                total = lost = lost + sums[0]
                sums[0] = sums[g + 1] = 0
                for e in range(first, used):
                    values[e] = sums[indices[e] + 1]
                    sums[indices[e] + 1] = 0
                    total += values[e]
                if total == 0:
                    total = lost = self.mass[members[starts[g]]] if starts[g] < starts[g + 1] else 1
                for e in range(first, used):
                    values[e] /= total
                indptr[g + 1], leak[g], mass[g] = used, lost / total, total
        matrix = indptr_array, index_array[:used].copy(), value_array[:used].copy()
        return *matrix, leak_array, mass_array


def arrange(
    const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
    const double[::1] values not None, const double[::1] leak not None, double damping,
    const int32_t[::1] order not None,
):
    """The rows `order` of a level as a level of their own: its indptr, indices, values and leak."""
    cdef int64_t n = indptr.shape[0] - 1, size = order.shape[0], row, i, e, j, used = 0
    cdef double lost
    require_csr(indptr, indices, values.shape[0], n)
    require(leak.shape[0] == n, "one leak per row")
    require(within(&order[0], size, 0, n) and size <= n, "row out of range")
    cdef int32_t[::1] position = np.full(n, -1, np.int32)
    for row in range(size):
        if position[order[row]] >= 0:
            require(False, "a repeated row")
        position[order[row]] = row
    indptr_array, leak_array = np.zeros(size + 1, np.int64), np.empty(size)
    index_array, value_array = np.empty(values.shape[0], np.int32), np.empty(values.shape[0])
    cdef int64_t[::1] new_indptr = indptr_array
    cdef int32_t[::1] new_indices = index_array
    cdef double[::1] new_values = value_array, new_leak = leak_array
    cdef Submatrix rows = Submatrix(size, &indptr[0], &indices[0], &values[0], &leak[0], &order[0])
    with nogil:
        for row in range(size):
            fetch_ahead(rows, row)
            fetch_at_columns(rows, row, &position[0])
            i = order[row]
            lost = row_sum(damping, leak[i])
            for e in range(indptr[i], indptr[i + 1]):
                j = position[indices[e]]
                if j < 0:
                    lost += damping * values[e]
                else:
                    new_indices[used], new_values[used] = j, damping * values[e]
                    used += 1
            new_indptr[row + 1], new_leak[row] = used, lost
    return indptr_array, index_array[:used], value_array[:used], leak_array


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
