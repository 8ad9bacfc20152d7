# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Label propagation with vertex importance, recomputed inside every sweep."""
import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

from checks cimport require, require_csr


cdef extern from "importance.h" nogil:
    struct Csr:
        const int64_t* indptr
        const int32_t* indices
        const double* values

    struct Sweep:
        Csr matrix
        int criterion
        int64_t c
        const uint8_t* active
        const double* source
        double damping, inverse_top
        const double* scores
        const double* sure
        double* next

    const int KLD
    double sureness_rows(int, const double*, int64_t, const uint8_t*, double*, int64_t, int64_t)
    void harmonic_rows(Sweep, double*, double*, int64_t, int64_t)
    void spreading_rows(Sweep, double*, int64_t, int64_t)

# In the order of importance.h's enum.
CRITERIA = ("minmax", "ambiguity", "kld", "variance")

cdef enum:
    BLOCK = 4096


cdef inline double inverse_top(int criterion, double top) noexcept nogil:
    return 1 / top if criterion >= KLD and top > 0 else 1


def importance(str criterion, const double[:, ::1] scores not None, const uint8_t[::1] active):
    """ω of each row of non-negative scores. It is 1 on zero rows and on rows not `active`."""
    cdef int code = CRITERIA.index(criterion)
    cdef int64_t n = scores.shape[0]
    require(active.shape[0] == n and scores.shape[1] > 0, "one flag per row")
    result = np.empty(n)
    cdef double[::1] sure = result
    top = sureness_rows(code, &scores[0, 0], scores.shape[1], &active[0], &sure[0], 0, n)
    return np.where(result < 0, 1, np.minimum(1, result * inverse_top(code, top)))


def iterate(
    const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
    const double[::1] values not None, str criterion, const uint8_t[::1] active not None,
    const double[:, ::1] source, double damping, int64_t n_reached, double[:, ::1] scores not None,
    int count, double tol, int n_threads,
):
    """Sweep `scores` in place until its relative change is under `tol`, at most `count` times.

    With a `source` this is LS on the matrix S. Without, it is GRF on P, where 1 - damping of each
    walk restarts on the `n_reached` rows. Returns the sweeps made and the last relative change.
    """
    cdef int64_t n = scores.shape[0], c = scores.shape[1], block, stop, i, k, longest = 0
    cdef int64_t n_blocks = (n + BLOCK - 1) // BLOCK
    cdef int done = 0
    cdef bint spreads = source is not None
    cdef double top, change = 1, size
    require(indptr.shape[0] == n + 1 and active.shape[0] == n and n * c > 0, "operand's shape")
    require(not spreads or (source.shape[0] == n and source.shape[1] == c), "source's shape")
    require_csr(indptr, indices, values.shape[0], n)
    n_threads = max(1, min(n_threads, n_blocks))
    for i in range(n):
        longest = max(longest, indptr[i + 1] - indptr[i])
    cdef double[:, ::1] spare = np.empty((n, c)), scratch = np.empty((n_threads, longest + 8))
    cdef double[:, ::1] sums = np.zeros((n_blocks, c + 11))
    cdef double[::1] sure = np.empty(n), restart = np.zeros(c)
    cdef double* current = &scores[0, 0]
    cdef Sweep sweep
    sweep.matrix = Csr(&indptr[0], &indices[0], &values[0])
    sweep.criterion, sweep.c, sweep.damping = CRITERIA.index(criterion), c, damping
    sweep.active, sweep.sure, sweep.next = &active[0], &sure[0], &spare[0, 0]
    sweep.source = &source[0, 0] if spreads else &restart[0]
    with nogil:
        for block in prange(n_blocks, num_threads=n_threads):
            stop = min(n, (block + 1) * BLOCK)
            sums[block, 2] = sureness_rows(
                sweep.criterion, current, c, sweep.active, &sure[0], block * BLOCK, stop
            )
            for i in range(block * BLOCK, stop):
                for k in range(c):
                    sums[block, 3 + k] += scores[i, k]
        while done < count and not (done > 0 and change < tol):
            top = 0
            restart[:] = 0
            for block in range(n_blocks):
                top = max(top, sums[block, 2])
                for k in range(c):
                    restart[k] += (1 - damping) * sums[block, 3 + k] / n_reached
            sums[:, :] = 0
            sweep.scores, sweep.inverse_top = current, inverse_top(sweep.criterion, top)
            for block in prange(n_blocks, num_threads=n_threads):
                stop = min(n, (block + 1) * BLOCK)
                if spreads:
                    spreading_rows(sweep, &sums[block, 0], block * BLOCK, stop)
                else:
                    harmonic_rows(
                        sweep, &scratch[threadid(), 0], &sums[block, 0], block * BLOCK, stop
                    )
            current, sweep.next = sweep.next, current
            for block in prange(n_blocks, num_threads=n_threads):
                sums[block, 2] = sureness_rows(
                    sweep.criterion, current, c, sweep.active, &sure[0], block * BLOCK,
                    min(n, (block + 1) * BLOCK),
                )
            change = size = 0
            for block in range(n_blocks):
                change += sums[block, 0]
                size += sums[block, 1]
            change = sqrt(change / size) if size > 0 else 0
            done += 1
    if done % 2:
        scores[:] = spare
    return done, change
