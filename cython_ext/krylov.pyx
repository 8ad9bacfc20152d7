# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Flexible block conjugate gradient, plain or preconditioned by a K-cycle."""
import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memset
from libcpp.vector cimport vector

from checks cimport all_within, require, require_csr, within
from submatrix cimport Submatrix, invert_order


cdef extern from "krylov.h" nogil:
    const int64_t TILE, AHEAD, MOST_BLOCK_ROWS

    struct Quads:
        void* list[3]
        int64_t* starts

    struct Grid:
        int64_t n, block_rows, n_blocks
        Submatrix matrix
        const void* mass
        Quads quads
        const int32_t* group
        const void* restriction
        const void* inverse
        void* solution
        void* residual
        void* guess
        void* image
        void* direction
        void* direction_image
        double* sums

    struct Exact:
        const double* rhs
        const int32_t* rhs_rows
        double* solution

    void fill_quads[T](Quads, Submatrix, int64_t, int) except +
    void presmooth_rows(int, const Grid*, int64_t)
    void restrict_remainder_rows(int, const Grid*, const Grid*, int64_t)
    void postsmooth_rows(int, const Grid*, const Grid*, int64_t)
    void invert_rows(int, const Grid*, void*)
    void measure_rows(int, const Grid*, bint, bint, int64_t)
    void advance_rows(int, const Grid*, bint, double*, double*, double*, double, int64_t)
    void refresh_rows(int, const Grid*, Exact, bint, double, int64_t)


cdef enum:
    PAGE = 4096


cdef void* address(array) except? NULL:
    return <void*><uintptr_t>array.ctypes.data


cdef inline double column_sum(const Grid* grid, int at) noexcept nogil:
    cdef int64_t block
    cdef double total = 0
    for block in range(grid.n_blocks):
        total += grid.sums[48 * block + at]
    return total


include "columns.pxi"
include "grids.pxi"


cdef class Panel:
    """The work space that solves up to `width` columns at once: 8 or 16, or in float32 also 4."""

    cdef Grids source
    cdef vector[Grid] grids
    cdef Exact exact
    cdef list owners
    cdef object rhs, rhs_rows, room, solution
    cdef int64_t rhs_room
    cdef int layout, n_threads
    cdef bint preconditioned, fresh, loaded
    cdef double gain
    cdef double[16] curvature
    cdef double[16] scale
    cdef double[16] progress, last_gain, gain_ratio
    cdef readonly int width
    cdef readonly object residual

    def __cinit__(self, Grids source not None, int width, int n_threads):
        cdef Grid* grid
        cdef size_t level
        self.layout = width if source.dtype == np.float32 else -width
        require(width > 0 and self.layout in (4, 8, 16, -8, -16), "width")
        require(n_threads > 0, "no thread")
        self.source, self.grids, self.owners = source, source.grids, []
        self.width, self.preconditioned = width, source.preconditioned
        self.n_threads = n_threads if self.grids[0].n_blocks > 1 else 1
        self.gain, self.fresh = 1, True
        # One allocation for all vectors is large enough to get huge pages, which random reads need.
        size = 0
        for level in range(self.grids.size()):
            n_vectors = 4 + self.preconditioned + (level > 0)
            size += n_vectors * (width * source.dtype.itemsize * (self.grids[level].n + 1) + PAGE)
        self.room = np.empty(size, np.uint8)
        for level in range(self.grids.size()):
            grid = &self.grids[level]
            grid.residual = self.allocate(grid.n, source.dtype)
            if level == 0:
                self.residual = self.owners[0]
            grid.solution = self.allocate(grid.n, source.dtype) if level else NULL
            if level and 3 * (grid.n + 1) <= self.grids[level - 1].n:
                # The finer grid's guess is not in use while this one takes its steps.
                size = width * source.dtype.itemsize * (grid.n + 1)
                grid.direction = self.grids[level - 1].guess
                grid.direction_image = <char*>grid.direction + <int64_t>size
                grid.image = <char*>grid.direction_image + <int64_t>size
            else:
                grid.direction = self.allocate(grid.n, source.dtype)
                grid.direction_image = self.allocate(grid.n, source.dtype)
                grid.image = self.allocate(grid.n, source.dtype)
            grid.guess = grid.residual
            if self.preconditioned:
                grid.guess = self.allocate(grid.n, source.dtype)
            self.owners.append(np.empty(48 * grid.n_blocks))
            grid.sums = <double*>address(self.owners[len(self.owners) - 1])
        # The solution has room of its own, so that it can outlive the rest.
        self.room = np.empty(width * 8 * (self.grids[0].n + 1) + PAGE, np.uint8)
        self.exact.solution = <double*>self.allocate(self.grids[0].n, np.dtype(float))
        self.solution = self.owners[len(self.owners) - 1]

    cdef void* allocate(self, int64_t n, dtype) except? NULL:
        # A row never straddles two cache lines, and vectors start in different cache sets.
        # A last row of zeros stands for the rows that a grid or its aggregates leave out.
        size = (n + 1) * self.width * dtype.itemsize
        skip = (448 * len(self.owners) - self.room.ctypes.data) % PAGE
        padded = self.room[skip:skip + size].view(dtype).reshape(n + 1, self.width)
        self.room = self.room[skip + size:]
        padded[n] = 0
        array = padded[:n]
        self.owners.append(array)
        return address(array)

    cdef Columns checked(self, const double[:, :] array, const int32_t[::1] rows) except *:
        require(rows.shape[0] == self.grids[0].n, "one place per row")
        return columns_of(array, rows, self.width, self.n_threads)

    cdef double* room_for_rhs(self, int64_t n_rows) except NULL:
        if n_rows > self.rhs_room:
            self.rhs = np.empty((n_rows, self.width))
            self.exact.rhs, self.rhs_room = <double*>address(self.rhs), n_rows
        return <double*>self.exact.rhs

    def load(self, const double[:, :] rhs not None, const int32_t[::1] rows not None):
        """Take `rhs[rows]` as the right-hand side, each column scaled to length 1."""
        cdef Columns source = self.checked(rhs, rows)
        cdef int64_t n = self.grids[0].n
        cdef double* target = self.room_for_rhs(n)
        with nogil:
            gather_columns(source, &rows[0], n, NULL, target, self.width, self.n_threads)
            normalize_columns(target, n, self.width, NULL, self.scale, self.n_threads)
        self.exact.rhs_rows = NULL
        self.loaded = True

    def load_repeated(self, const double[:, :] rhs not None, const int32_t[::1] rows not None):
        """`load`, for an `rhs` of few rows that `rows` repeats. They are held only once."""
        cdef int64_t i, n_rows = rhs.shape[0]
        cdef int k, width = self.width, used = self.checked(rhs, rows).count
        cdef double* target = self.room_for_rhs(n_rows)
        cdef int64_t[::1] repeats = np.zeros(n_rows, np.int64)
        with nogil:
            for i in range(rows.shape[0]):
                repeats[rows[i]] += 1
            for i in range(n_rows):
                for k in range(width):
                    target[i * width + k] = rhs[i, k] if k < used and repeats[i] else 0
            normalize_columns(target, n_rows, width, &repeats[0], self.scale, self.n_threads)
        self.rhs_rows, self.exact.rhs_rows, self.loaded = rows, &rows[0], True

    def start_from_zero(self):
        """After `load`, start from zero, and return its residual."""
        require(self.loaded, "nothing is loaded")
        with nogil:
            self.refresh(True, 1)
        return 1.0

    def start_from(self, const double[:, :] start not None, const int32_t[::1] rows not None):
        """After `load`, start from `start[rows]`, and return its residual."""
        cdef Columns source = self.checked(start, rows)
        require(self.loaded, "nothing is loaded")
        with nogil:
            gather_columns(
                source, &rows[0], rows.shape[0], self.scale, self.exact.solution, self.width,
                self.n_threads,
            )
            self.refresh(False, 1)
        return self.worst_column()

    def scaled_solution(self):
        """The arguments of `store`: the solution for columns of length 1, and their lengths."""
        return self.solution, np.array(self.scale)

    def restart_on(
        self, const int32_t[::1] rows, const int32_t[::1] columns, const float[::1] values
    ):
        """Start float32 work from zero on these entries, for `quadratic_forms` alone."""
        cdef int64_t e, count = values.shape[0]
        cdef float* residual = <float*>self.grids[0].residual
        require(self.layout > 0 and rows.shape[0] == columns.shape[0] == count, "entries")
        require(within(&rows[0], count, 0, self.grids[0].n), "row out of range")
        require(within(&columns[0], count, 0, self.width), "column out of range")
        memset(residual, 0, self.grids[0].n * self.width * sizeof(float))
        for e in range(count):
            residual[<int64_t>rows[e] * self.width + columns[e]] = values[e]
        self.gain, self.fresh, self.loaded = 1, True, False
        memset(self.progress, 0, sizeof(self.progress))
        memset(self.last_gain, 0, sizeof(self.last_gain))

    def quadratic_forms(self):
        """bᵀMA⁻¹b for each column b of `restart_on`: what each step gained, and what more would.

        The gains fall about geometrically. A step seldom gains over a tenth of the one before, and
        the cap on that ratio keeps one that did from promising much.
        """
        ratio = np.minimum(self.gain_ratio, 0.2)
        return np.array(self.progress) + np.array(self.last_gain) * ratio / (1 - ratio)

    def iterate(self, int max_steps, double goal):
        """Step until the running residual is at most `goal`; return the steps and that residual."""
        cdef int steps = 0
        cdef double residual = INFINITY
        with nogil:
            while steps < max_steps and residual > goal:
                self.step(0, self.fresh, self.curvature)
                self.fresh = False
                residual = self.worst_column() / self.gain
                steps += 1
        return steps, residual

    def restart(self, double expected):
        """Return the true residual, in float64, which is the next one to solve."""
        require(self.loaded, "nothing is loaded")
        with nogil:
            self.refresh(False, 1 / expected)
        return self.worst_column()

    cdef inline int threads(self, const Grid* grid) noexcept nogil:
        """All or one, for the reason that parts.h gives."""
        return self.n_threads if grid.n_blocks > 1 else 1

    cdef double worst_column(self) noexcept nogil:
        cdef int k
        cdef double squares, worst = 0
        for k in range(self.width):
            squares = column_sum(&self.grids[0], k)
            if squares != squares:
                return squares
            worst = max(worst, squares)
        return sqrt(worst)

    cdef void refresh(self, bint at_zero, double gain) noexcept nogil:
        cdef Grid* grid = &self.grids[0]
        cdef int64_t block
        self.gain, self.fresh = gain, True
        for block in prange(grid.n_blocks, num_threads=self.threads(grid)):
            refresh_rows(self.layout, grid, self.exact, at_zero, gain, block)

    cdef void step(self, size_t level, bint fresh, double* curvature) noexcept nogil:
        """One step on a level; `curvature` holds pᵀAp of the last direction."""
        cdef Grid* grid = &self.grids[level]
        cdef int64_t block
        cdef int k
        cdef double overlap, gained
        cdef double[16] turn, length
        cdef double* exact = self.exact.solution if level == 0 and self.loaded else NULL
        # Half a product will do in float32; float64 is for graphs that need the whole one.
        cdef bint swept = self.preconditioned and self.layout > 0 and grid.inverse == NULL
        if self.preconditioned:
            self.cycle(level)
        for block in prange(grid.n_blocks, num_threads=self.threads(grid)):
            measure_rows(self.layout, grid, swept, fresh, block)
        for k in range(self.width):
            overlap = column_sum(grid, 32 + k)
            turn[k] = -overlap / curvature[k] if not fresh and curvature[k] > 0 else 0
            curvature[k] = column_sum(grid, k) + turn[k] * overlap
            length[k] = column_sum(grid, 16 + k) / curvature[k] if curvature[k] > 0 else 0
            if level == 0:
                gained = length[k] * length[k] * curvature[k]
                self.gain_ratio[k] = gained / self.last_gain[k] if self.last_gain[k] > 0 else 0
                self.last_gain[k] = gained
                self.progress[k] += gained
        for block in prange(grid.n_blocks, num_threads=self.threads(grid)):
            advance_rows(
                self.layout, grid, fresh, &turn[0], &length[0], exact, 1 / self.gain, block
            )

    cdef void cycle(self, size_t level) noexcept nogil:
        """guess ≈ A⁻¹ residual: smooth, take two steps on the next level, smooth again."""
        cdef Grid* grid = &self.grids[level]
        cdef Grid* coarse = grid + 1 if grid.group != NULL else NULL
        cdef int64_t block, parts = grid.n_blocks
        cdef double[16] curvature
        if grid.inverse != NULL:
            invert_rows(self.layout, grid, grid.guess)
            return
        for block in prange(parts, num_threads=self.threads(grid)):
            presmooth_rows(self.layout, grid, block)
        for block in prange(parts, num_threads=self.threads(grid)):
            restrict_remainder_rows(self.layout, grid, coarse, block)
        if coarse != NULL:
            if coarse.inverse != NULL:
                invert_rows(self.layout, coarse, coarse.solution)
            else:
                self.step(level + 1, True, curvature)
                # A second step on a level that hardly shrank would make the cycle exponential.
                if 2 * coarse.n < grid.n:
                    self.step(level + 1, False, curvature)
        # This sweep runs backward, so a thread takes its own blocks backward too.
        for block in prange(parts, num_threads=self.threads(grid)):
            postsmooth_rows(self.layout, grid, coarse, parts - 1 - block)
