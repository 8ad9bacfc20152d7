# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""From neighbour lists to the edges of a symmetric graph, and its rows."""
import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport binary_search, lower_bound, sort

from checks cimport require, require_csr, require_offsets


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*)
    enum:
        RELAXED "__ATOMIC_RELAXED"
    int32_t load "__atomic_load_n"(int32_t*, int)
    void store "__atomic_store_n"(int32_t*, int32_t, int)
    bint swap_if "__sync_bool_compare_and_swap"(int32_t*, int32_t, int32_t)

cdef enum:
    # How many entries ahead a loop asks for the place that it will read.
    AHEAD = 32
    # Entries that are worth waking a thread for.
    GRAIN = 8192
    # A thread writes to the ends of all buckets at once, and so many stay in its first cache.
    MOST_BUCKETS = 512
    # Up to so many keys, comparing all pairs is quicker than a sort's unpredictable branches.
    FEW_KEYS = 24


cdef int team_for(int64_t n_entries, int threads) noexcept nogil:
    return max(1, min(threads, n_entries // GRAIN))


cdef inline void sort_keys(uint64_t* keys, int64_t count) noexcept nogil:
    """The keys must be distinct."""
    cdef uint64_t given[FEW_KEYS]
    cdef int64_t k, other, below
    if count > FEW_KEYS:
        sort(keys, keys + count)
        return
    memcpy(given, keys, count * sizeof(uint64_t))
    for k in range(count):
        below = 0
        for other in range(count):
            below += given[other] < given[k]
        keys[below] = given[k]


cdef struct Pair:
    int32_t row, other
    double value


cdef class Buckets:
    """Pairs, dealt by their lower or their higher end into buckets of `1 << shift` adjacent rows.

    Bucket b has `pairs[starts[b] : starts[b + 1]]`, in the order in which they were given. A thread
    that takes a bucket owns its rows, so that no result depends on the number of threads.
    """

    cdef Pair[::1] pairs
    cdef int64_t[::1] starts
    cdef int64_t n, count
    cdef int shift, team

    def __cinit__(
        self, int64_t n, const int32_t[::1] first not None, const int32_t[::1] second not None,
        const double[::1] values not None, bint by_higher, int threads,
    ):
        cdef int64_t size = first.shape[0], part, e, at, n_stray = 0
        cdef int32_t low, high
        cdef int shift = max(0, (n - 1) // MOST_BUCKETS).bit_length()
        cdef int team = team_for(size, threads)
        require(n >= 0 and second.shape[0] == values.shape[0] == size, "edges differ in length")
        self.n, self.count, self.shift, self.team = n, (n + (1 << shift) - 1) >> shift, shift, team
        counts = np.zeros((team, self.count + 1), np.int64)
        cdef int64_t[:, ::1] places = counts
        for part in prange(team, nogil=True, num_threads=team):
            for e in range(size * part // team, size * (part + 1) // team):
                low, high = min(first[e], second[e]), max(first[e], second[e])
                if low < 0 or high >= n:
                    n_stray += 1
                else:
                    places[part, (high if by_higher else low) >> shift] += 1
        require(n_stray == 0, "row out of range")
        counts[:] = counts.T.cumsum().reshape(-1, team).T - counts
        self.starts = counts[0].copy()
        cdef Pair[::1] pairs = np.empty(size, [("row", "i4"), ("other", "i4"), ("value", "f8")])
        for part in prange(team, nogil=True, num_threads=team):
            for e in range(size * part // team, size * (part + 1) // team):
                low, high = min(first[e], second[e]), max(first[e], second[e])
                if by_higher:
                    low, high = high, low
                at = places[part, low >> shift]
                places[part, low >> shift] = at + 1
                pairs[at].row, pairs[at].other, pairs[at].value = low, high, values[e]
        self.pairs = pairs

    cdef int64_t top(self, int64_t bucket) noexcept nogil:
        """The first row of a bucket."""
        return min(self.n, bucket << self.shift)

    cdef int64_t sort_distinct(self, int64_t bucket, int64_t* ends, uint64_t* keys) noexcept nogil:
        """Count a bucket's distinct pairs, less loops, and put their places in order in `keys`."""
        cdef Pair* pairs = &self.pairs[self.starts[bucket]]
        cdef int64_t size = self.starts[bucket + 1] - self.starts[bucket]
        cdef int64_t e, row, start = 0, kept = 0, other, last
        for e in range(size):
            ends[pairs[e].row] += 1
        for row in range(self.top(bucket), self.top(bucket + 1)):
            ends[row], start = start, start + ends[row]
        for e in range(size):
            keys[ends[pairs[e].row]] = (<uint64_t>pairs[e].other << 32) + e
            ends[pairs[e].row] += 1
        start = 0
        for row in range(self.top(bucket), self.top(bucket + 1)):
            sort_keys(keys + start, ends[row] - start)
            last = row
            for e in range(start, ends[row]):
                other, keys[kept] = keys[e] >> 32, <uint32_t>keys[e]
                kept, last = kept + (other != last), other
            start = ends[row]
        return kept

    cdef int64_t[::1] starts_in(self, const int32_t[::1] rows):
        """Where each bucket's rows start among some, which are in range and must ascend."""
        cdef int64_t size = rows.shape[0], bucket, e, n_falls = 0
        cdef int32_t* begin = <int32_t*>&rows[0]
        for e in prange(1, size, nogil=True, num_threads=self.team):
            n_falls += begin[e] < begin[e - 1]
        require(n_falls == 0, "edges out of order")
        cdef int64_t[::1] starts = np.empty(self.count + 1, np.int64)
        for bucket in range(self.count + 1):
            starts[bucket] = lower_bound(begin, begin + size, self.top(bucket)) - begin
        return starts


def undirected(
    int64_t n, const int32_t[::1] source, const int32_t[::1] target, const double[::1] values,
    int threads,
):
    """Each pair once, as (lower end, higher end, its first value), sorted. Loops are dropped."""
    cdef Buckets dealt = Buckets(n, source, target, values, False, threads)
    cdef int team = dealt.team
    cdef int64_t b, e
    cdef Pair* pair
    require(np.diff(dealt.starts).max(initial=0) < 2**32, "too many pairs at one row")
    cdef uint64_t[::1] keys = np.empty(source.shape[0], np.uint64)
    cdef int64_t[::1] ends = np.zeros(n, np.int64), kept = np.zeros(dealt.count + 1, np.int64)
    for b in prange(dealt.count, nogil=True, num_threads=team, schedule="dynamic"):
        kept[b + 1] = dealt.sort_distinct(b, &ends[0], &keys[dealt.starts[b]])
    kept = np.cumsum(kept)
    result = tuple([np.empty(kept[dealt.count], kind) for kind in ("i4", "i4", "f8")])
    cdef int32_t[::1] first = result[0], second = result[1]
    cdef double[::1] out = result[2]
    for b in prange(dealt.count, nogil=True, num_threads=team, schedule="dynamic"):
        for e in range(kept[b], kept[b + 1]):
            pair = &dealt.pairs[dealt.starts[b] + keys[dealt.starts[b] + e - kept[b]]]
            first[e], second[e], out[e] = pair.row, pair.other, pair.value
    return result


def symmetric_rows(
    int64_t n, const int32_t[::1] first, const int32_t[::1] second, const double[::1] values,
    int threads,
):
    """The CSR `indptr`, `indices` and values of sorted undirected edges."""
    cdef Buckets mirrored = Buckets(n, first, second, values, True, threads)
    cdef int team = mirrored.team
    cdef int64_t[::1] upper = mirrored.starts_in(first), lower = mirrored.starts
    cdef Pair[::1] pairs = mirrored.pairs
    cdef int64_t b, e, at, row, size = 2 * first.shape[0]
    result = np.zeros(n + 1, np.int64), np.empty(size, np.int32), np.empty(size)
    cdef int64_t[::1] ends = result[0][1:]
    cdef int32_t[::1] indices = result[1]
    cdef double[::1] entries = result[2]
    for b in prange(mirrored.count, nogil=True, num_threads=team, schedule="dynamic"):
        for e in range(lower[b], lower[b + 1]):
            ends[pairs[e].row] += 1
        for e in range(upper[b], upper[b + 1]):
            ends[first[e]] += 1
        at = lower[b] + upper[b]
        for row in range(mirrored.top(b), mirrored.top(b + 1)):
            ends[row], at = at, at + ends[row]
        for e in range(lower[b], lower[b + 1]):
            at = ends[pairs[e].row]
            ends[pairs[e].row], indices[at], entries[at] = at + 1, pairs[e].other, pairs[e].value
        for e in range(upper[b], upper[b + 1]):
            at = ends[first[e]]
            ends[first[e]], indices[at], entries[at] = at + 1, second[e], values[e]
    return result


def end_sums(
    int64_t n, const int32_t[::1] first, const int32_t[::1] second, const double[::1] values,
    int threads,
):
    """For each row, the sum of its sorted edges' values, and how many of those are positive."""
    cdef Buckets mirrored = Buckets(n, first, second, values, True, threads)
    cdef int team = mirrored.team
    cdef int64_t[::1] upper = mirrored.starts_in(first), lower = mirrored.starts
    cdef Pair[::1] pairs = mirrored.pairs
    cdef int64_t b, e
    result = np.zeros(n), np.zeros(n)
    cdef double[::1] sums = result[0], counts = result[1]
    for b in prange(mirrored.count, nogil=True, num_threads=team, schedule="dynamic"):
        for e in range(lower[b], lower[b + 1]):
            sums[pairs[e].row] += pairs[e].value
            counts[pairs[e].row] += pairs[e].value > 0
        for e in range(upper[b], upper[b + 1]):
            sums[first[e]] += values[e]
            counts[first[e]] += values[e] > 0
    return result


def over_ends(
    const int32_t[::1] first, const int32_t[::1] second, const double[::1] values,
    const double[::1] by_row, double factor, int threads,
):
    """`factor` × each edge's value over the sum of `by_row` at its ends, or 0 if that is 0."""
    cdef int64_t count = first.shape[0], n = by_row.shape[0], e, n_stray = 0
    cdef double total
    require(second.shape[0] == values.shape[0] == count, "edges differ in length")
    result = np.empty(count)
    cdef double[::1] ratios = result
    for e in prange(count, nogil=True, num_threads=team_for(count, threads)):
        if 0 <= first[e] < n and 0 <= second[e] < n:
            prefetch(&by_row[second[min(e + AHEAD, count - 1)]])
            total = by_row[first[e]] + by_row[second[e]]
            ratios[e] = values[e] / total * factor if total > 0 else 0
        else:
            n_stray += 1
    require(n_stray == 0, "row out of range")
    return result


def is_clean(const int64_t[::1] indptr, const int32_t[::1] indices, const double[::1] weights):
    """Whether a matrix is symmetric, sorted, finite and positive, with no loop or repeat."""
    cdef int64_t n = indptr.shape[0] - 1, i, j, e, mirror, previous
    require_csr(indptr, indices, weights.shape[0], n)
    cdef int64_t[::1] cursor = np.array(indptr)
    for i in range(n):
        previous = i
        if i + 4 < n:
            for e in range(cursor[i + 4], indptr[i + 5]):
                prefetch(&indices[cursor[indices[e]]])
                prefetch(&weights[cursor[indices[e]]])
        for e in range(cursor[i], indptr[i + 1]):
            j = indices[e]
            mirror = cursor[j]
            if j <= previous or mirror == indptr[j + 1] or indices[mirror] != i:
                return False
            if weights[mirror] != weights[e] or not 0 < weights[e] < INFINITY:
                return False
            cursor[j] += 1
            previous = j
    return True


cdef inline int32_t root_of(int32_t* parent, int32_t row) noexcept nogil:
    """Halves the path. Whatever other threads do meanwhile, a row's parent is an ancestor of it."""
    cdef int32_t above = load(&parent[row], RELAXED), next_above
    while (next_above := load(&parent[above], RELAXED)) != above:
        store(&parent[row], next_above, RELAXED)
        row, above = next_above, load(&parent[next_above], RELAXED)
    return above


cdef inline int32_t unite(int32_t* parent, int32_t one, int32_t other) noexcept nogil:
    """The lower root takes in the higher, so that a component's root ends as its first row."""
    while True:
        one, other = root_of(parent, one), root_of(parent, other)
        one, other = min(one, other), max(one, other)
        if one == other or swap_if(&parent[other], other, one):
            return one


def components(const int64_t[::1] indptr, const int32_t[::1] indices, int threads):
    """The component of each row of a symmetric pattern, numbered in order of appearance.

    Union-find reads the matrix once, in order; scipy's search took a sixteenth of a whole fit.
    """
    cdef int64_t n = indptr.shape[0] - 1, size = indices.shape[0], i, e, n_stray = 0
    cdef int32_t own, count = 0
    require_offsets(indptr, size)
    result = np.arange(n, dtype=np.int32)
    cdef int32_t[::1] parent = result
    cdef int team = team_for(size, threads)
    for i in prange(n, nogil=True, num_threads=team, schedule="dynamic", chunksize=1024):
        own = i
        for e in range(indptr[i], indptr[i + 1]):
            prefetch(&parent[indices[min(e + 2 * AHEAD, size - 1)]])
            if not 0 <= indices[e] < n:
                n_stray += 1
            elif indices[e] < i:
                own = unite(&parent[0], own, indices[e])
    require(n_stray == 0, "column index out of range")
    # A parent precedes its children, so it has its number by the time they ask.
    for i in range(n):
        if parent[i] == i:
            parent[i] = count
            count += 1
        else:
            parent[i] = parent[parent[i]]
    return result


def normalize_rows(const int64_t[::1] indptr, const double[::1] values, int threads):
    """Non-negative values divided by their row's sum, and the sums."""
    cdef int64_t n = indptr.shape[0] - 1, i, e
    cdef double total
    require_offsets(indptr, values.shape[0])
    share_array, sum_array = np.empty(values.shape[0]), np.empty(n)
    cdef double[::1] shares = share_array, sums = sum_array
    cdef int team = team_for(values.shape[0], threads)
    for i in prange(n, nogil=True, num_threads=team):
        total = 0
        for e in range(indptr[i], indptr[i + 1]):
            total = total + values[e]
        sums[i] = total
        for e in range(indptr[i], indptr[i + 1]):
            shares[e] = values[e] / total if total > 0 else 0
    return share_array, sum_array


# A row with more neighbours has its triangles estimated from this many, which bounds the work.
cdef enum:
    SAMPLED_NEIGHBORS = 32


cdef double triangles_at(const int64_t* indptr, const int32_t* indices, int64_t i) noexcept nogil:
    cdef int64_t degree = indptr[i + 1] - indptr[i], count = min(degree, SAMPLED_NEIGHBORS)
    cdef int64_t a, b, j, closed = 0
    for a in range(count):
        j = indices[indptr[i] + a * degree // count]
        for b in range(a):
            closed += binary_search(
                indices + indptr[j], indices + indptr[j + 1],
                indices[indptr[i] + b * degree // count],
            )
    return closed * (degree / <double>count) * (degree - 1) / (count - 1) if closed else 0


def triangles(const int64_t[::1] indptr not None, const int32_t[::1] indices not None, int threads):
    """How many pairs of each row's neighbours are joined. Each row's indices must ascend."""
    cdef int64_t n = indptr.shape[0] - 1, i
    require_csr(indptr, indices, indices.shape[0], n)
    result = np.empty(n)
    cdef double[::1] counts = result
    for i in prange(n, nogil=True, num_threads=max(1, threads), schedule="dynamic", chunksize=1024):
        counts[i] = triangles_at(&indptr[0], &indices[0], i)
    return result
