# The levels on which the solver works. This file is a part of krylov.pyx.


cdef class Grids:
    """The levels of `labelgraph.linalg.hierarchy`, checked once and held in one precision."""

    cdef vector[Grid] grids
    cdef list owners
    cdef bint preconditioned
    cdef int n_threads
    cdef readonly object dtype

    def __cinit__(self, levels, dtype, bint preconditioned, int n_threads):
        cdef Grid grid
        self.n_threads = n_threads
        self.owners, self.dtype, self.preconditioned = [], np.dtype(dtype), preconditioned
        require(len(levels) > 0 and self.dtype in (np.float32, np.float64), "levels or dtype")
        for level, coarser in zip(levels, [*levels[1:], None]):
            n = len(level.order)
            require(0 < level.block_rows <= min(n, MOST_BLOCK_ROWS), "a level's rows or blocks")
            grid.n, grid.block_rows = n, (level.block_rows + TILE - 1) // TILE * TILE
            grid.n_blocks = (grid.n + grid.block_rows - 1) // grid.block_rows
            held_before = len(self.owners)
            grid.matrix = self.submatrix(level)
            held_matrix = len(self.owners)
            grid.mass = self.hold(level.mass, dtype, (n,))
            grid.group = NULL
            grid.restriction = NULL
            grid.inverse = NULL
            if not preconditioned:
                self.grids.push_back(grid)
                break
            if coarser is not None:
                grid.group = <const int32_t*>self.hold(level.group, np.int32, (n,))
                group = level.group
                require(0 <= group[0] and group[n - 1] <= len(coarser.order), "aggregates")
                require((group[1:] >= group[:n - 1]).all(), "aggregates out of order")
                grid.restriction = self.hold(level.restriction, dtype, (n,))
            elif level.inverse is not None:
                grid.inverse = self.hold(level.inverse, dtype, (n, n))
            self.add_quads(&grid, len(level.values))
            if self.grids.size() and self.dtype == np.float32 and grid.inverse == NULL:
                # Steps on this level read only its quads.
                del self.owners[held_before:held_matrix]
            self.grids.push_back(grid)

    cdef Submatrix submatrix(self, level) except *:
        cdef Submatrix matrix
        cdef int64_t n = len(level.order), n_stored = len(level.indptr) - 1
        require_csr(level.indptr, level.indices, len(level.values), n_stored, self.n_threads)
        matrix.n, matrix.damping = n, level.damping
        matrix.indptr = <const int64_t*>self.hold(level.indptr, np.int64, (n_stored + 1,))
        matrix.indices = <const int32_t*>self.hold(level.indices, np.int32, level.values.shape)
        matrix.values = <const double*>self.hold(level.values, float, level.indices.shape)
        matrix.leak = <const double*>self.hold(level.leak, float, (n_stored,))
        matrix.order = <const int32_t*>self.hold(level.order, np.int32, (n,))
        cdef int32_t* position = <int32_t*>self.hold(np.empty(n_stored, "i4"), "i4", (n_stored,))
        require(invert_order(matrix.order, n, n_stored, position, self.n_threads), "order")
        matrix.position = position
        return matrix

    cdef int add_quads(self, Grid* grid, int64_t n_entries) except -1:
        cdef bint single = self.dtype == np.float32
        # Pages that are never written are never allocated.
        for part, column_bytes in enumerate((2, 2, 4)):
            quad_bytes = 4 * (self.dtype.itemsize + column_bytes) + 1
            size = quad_bytes * (n_entries // 4 + grid.n + AHEAD + 1)
            grid.quads.list[part] = self.hold(np.empty(size, np.uint8), np.uint8, (size,))
        size = 3 * (grid.n // TILE + 2)
        grid.quads.starts = <int64_t*>self.hold(np.empty(size, np.int64), np.int64, (size,))
        with nogil:
            if single:
                fill_quads[float](grid.quads, grid.matrix, grid.block_rows, self.n_threads)
            else:
                fill_quads[double](grid.quads, grid.matrix, grid.block_rows, self.n_threads)
        return 0

    cdef void* hold(self, array, dtype, shape) except? NULL:
        array = np.ascontiguousarray(array, dtype)
        require(array.shape == shape, "a level's arrays differ in length")
        self.owners.append(array)
        return address(array)
