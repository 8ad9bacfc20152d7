# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Pairs of rows compared in one byte a column: the kernels of the search of all rows at once.

codes.h describes a code and a key. A table of codes is int32, and a table of lists is uint64 with
ascending rows of a multiple of 8 keys.
"""
import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from checks cimport require, require_offsets, within


cdef extern from "pairs.h" nogil:
    const int tail_words, most_lanes, tile_guests
    const uint64_t empty_key

    struct Group:
        const int32_t* host_codes
        const int32_t* guest_codes
        int64_t words
        const int32_t* members
        int64_t n_members, n_hosts, first_guest
        uint64_t* lists
        int keep
        uint8_t* locks
        int32_t* scratch

    void prefetch_bytes(const void* start, int64_t size)
    int64_t words_in_code(int64_t m)
    bint encode_code(const float* row, int64_t words, int32_t* code)
    void add_decoded(const int32_t* code, int64_t words, float* sums)
    void meet(Group group)
    void choose(Group group, int wanted, float* measured)
    void project_guests(Group group, int64_t n_guests, float* held, float* out)
    void gather_neighbors(Group*, const int32_t*, int, const int32_t*, int, int32_t*, int32_t*)

EMPTY_KEY = empty_key
# Up to here, the squares of a row's bytes sum within int32, and those of its values within float32.
MOST_COLUMNS = 2**16

cdef enum:
    # Rows to copy or to fill that are worth waking a thread for.
    GRAIN = 4096
    # Codes are reordered so many words at a time, so that long ones are never held twice.
    SLAB = 32


cdef int team_for(int64_t n_rows, int threads) noexcept nogil:
    return max(1, min(threads, n_rows // GRAIN))


cdef int64_t words_of(const int32_t[:, ::1] codes) except -1:
    require(codes.shape[1] >= words_in_code(1) + tail_words, "not a table of codes")
    # A key has 30 bits for the row.
    require(codes.shape[0] <= 2**30, "too many rows")
    return codes.shape[1] - tail_words


def encode(const float[:, ::1] rows not None):
    """The codes of some rows, whose values are at most 1e16 in size."""
    cdef int64_t m = rows.shape[1], words = words_in_code(m), i
    cdef bint in_range = True
    require(0 < m <= MOST_COLUMNS, "no column, or too many")
    result = np.empty((rows.shape[0], words + tail_words), np.int32)
    cdef int32_t[:, ::1] codes = result
    cdef float[::1] padded = np.zeros(4 * words, np.float32)
    with nogil:
        for i in range(rows.shape[0]):
            memcpy(&padded[0], &rows[i, 0], m * sizeof(float))
            in_range &= encode_code(&padded[0], words, &codes[i, 0])
    require(in_range, "value out of range")
    return result


def empty_lists(int64_t n, int64_t keep, int threads=1):
    """Lists with room for at least `keep` keys each. The kernels move 8 keys at a time."""
    cdef int64_t width = (keep + 7) // 8 * 8, i, k
    require(n >= 0 and keep > 0, "width of the lists")
    room = np.empty(n * width + 16, np.uint64)
    cdef uint64_t[::1] keys = room
    # Starting at a pair of cache lines, no move straddles two of them.
    cdef int64_t first = -<uintptr_t>&keys[0] % 128 // 8
    cdef int team = team_for(n, threads)
    for i in prange(n, nogil=True, num_threads=team):
        for k in range(width):
            keys[first + i * width + k] = empty_key
    return room[first:first + n * width].reshape(n, width)


def take(const int32_t[:, :] codes not None, const int32_t[::1] rows not None, int threads):
    """`codes[rows]`, on several threads."""
    cdef int64_t n = rows.shape[0], width = codes.shape[1], i
    require(within(&rows[0], n, 0, codes.shape[0]), "row out of range")
    require(codes.strides[1] == sizeof(int32_t), "words must be adjacent")
    result = np.empty((n, width), np.int32)
    cdef int32_t[:, ::1] taken = result
    cdef int team = team_for(n, threads)
    for i in prange(n, nogil=True, num_threads=team):
        prefetch_bytes(&codes[rows[min(i + 8, n - 1)], 0], 4 * width)
        memcpy(&taken[i, 0], &codes[rows[i], 0], 4 * width)
    return result


def reorder(int32_t[:, ::1] codes not None, const int32_t[::1] order not None, int threads):
    """Move row `order[i]` to row i, in place."""
    cdef int64_t n = codes.shape[0], first, i
    cdef int32_t[:, ::1] slab
    cdef int team = team_for(n, threads)
    require(order.shape[0] == n, "one place per row is needed")
    for first in range(0, codes.shape[1], SLAB):
        slab = take(codes[:, first:first + SLAB], order, threads)
        for i in prange(n, nogil=True, num_threads=team):
            memcpy(&codes[i, first], &slab[i, 0], 4 * slab.shape[1])
        slab = None


def decoded_sums(
    const int32_t[:, ::1] codes not None, const int32_t[::1] groups not None, int64_t n_groups
):
    """The sum of the rows in each group, with zeros to fill the last word."""
    cdef int64_t words = words_of(codes), i
    require(groups.shape[0] == codes.shape[0], "one group per row is needed")
    require(within(&groups[0], groups.shape[0], 0, n_groups), "group out of range")
    result = np.zeros((n_groups, 4 * words), np.float32)
    cdef float[:, ::1] sums = result
    with nogil:
        for i in range(codes.shape[0]):
            add_decoded(&codes[i, 0], words, &sums[groups[i], 0])
    return result


cdef object point_at(
    Group* group, const int32_t[:, ::1] hosts, const int32_t[:, ::1] guests, int64_t most_hosts
):
    """Check the codes and point `group` at them. Returns the scratch space, to be kept alive."""
    group.words = words_of(hosts)
    require(words_of(guests) == group.words, "codes differ in width")
    cdef int32_t[::1] room = np.empty((most_hosts + 2 * most_lanes) * hosts.shape[1], np.int32)
    group.host_codes, group.guest_codes = &hosts[0, 0], &guests[0, 0]
    group.scratch = <int32_t*>((<uintptr_t>&room[0] + 63) // 64 * 64)
    return room


def project(const int32_t[:, ::1] axes not None, const int32_t[:, ::1] codes not None):
    """Each row's dot products with the axes, and last the length that those leave out of it."""
    cdef Group group
    cdef int64_t n_axes = axes.shape[0]
    require(n_axes > 0, "no axis")
    _scratch = point_at(&group, axes, codes, n_axes)
    result = np.empty((codes.shape[0], n_axes + 1), np.float32)
    cdef float[:, ::1] out = result
    cdef float[::1] held = np.empty(tile_guests * (n_axes + most_lanes), np.float32)
    cdef int32_t[::1] members = np.arange(n_axes, dtype=np.int32)
    group.members, group.n_hosts = &members[0], n_axes
    with nogil:
        project_guests(group, codes.shape[0], &held[0], &out[0, 0])
    return result


cdef object prepare(
    Group* group, const int32_t[:, ::1] hosts, const int32_t[:, ::1] guests,
    uint64_t[:, ::1] lists, uint8_t[::1] locks, int64_t most_hosts,
):
    """As `point_at`, for a group that keeps lists."""
    require(lists.shape[0] == guests.shape[0], "one list per row is needed")
    require(lists.shape[1] > 0 and lists.shape[1] % 8 == 0, "width of the lists")
    require(locks is None or locks.shape[0] == lists.shape[0], "one lock per list is needed")
    group.lists, group.keep = &lists[0, 0], lists.shape[1]
    group.locks = <uint8_t*>NULL if locks is None else &locks[0]
    return point_at(group, hosts, guests, most_hosts)


cdef int visit_cells(
    const int32_t[:, ::1] hosts, const int64_t[::1] starts, int64_t most_hosts,
    const int32_t[:, ::1] guests, int64_t first, const int32_t[:, ::1] probes,
    uint64_t[:, ::1] lists, uint8_t[::1] locks, int wanted,
) except -1:
    """With `wanted` above 0, guests choose so many hosts. With 0, both keep lists."""
    cdef int64_t n_cells = starts.shape[0] - 1, n_probes = probes.shape[0] * probes.shape[1]
    cdef int64_t q, k, cell, row, largest = 0
    cdef bint in_range
    cdef Group group
    require_offsets(starts, hosts.shape[0])
    require(0 <= first <= guests.shape[0] - probes.shape[0], "row out of range")
    require(most_hosts > 0, "no host")
    with nogil:
        in_range = within(&probes[0, 0], n_probes, -1, n_cells)
        for cell in range(n_cells):
            largest = max(largest, starts[cell + 1] - starts[cell])
    require(in_range, "cell out of range")
    most_hosts = min(most_hosts, largest)
    _scratch = prepare(&group, hosts, guests, lists, locks, most_hosts)
    # A counting sort puts the guests of cell c at `members[ends[c] : ends[c + 1]]`. Its hosts are
    # written just before them, over guests that are done with.
    cdef int64_t[::1] ends = np.zeros(n_cells + 3, np.int64)
    cdef int32_t[::1] members = np.empty(most_hosts + n_probes + 1, np.int32)
    cdef float[::1] measured = np.empty(tile_guests * (most_hosts + most_lanes), np.float32)
    cdef int32_t* sorted_guests = &members[most_hosts]
    with nogil:
        for q in range(probes.shape[0]):
            for k in range(probes.shape[1]):
                ends[probes[q, k] + 3] += 1
        for cell in range(n_cells + 1):
            ends[cell + 2] += ends[cell + 1]
        for q in range(probes.shape[0]):
            for k in range(probes.shape[1]):
                sorted_guests[ends[probes[q, k] + 2]] = first + q
                ends[probes[q, k] + 2] += 1
        for cell in range(n_cells):
            if ends[cell + 1] == ends[cell + 2]:
                continue
            group.n_hosts = group.first_guest = min(starts[cell + 1] - starts[cell], most_hosts)
            group.n_members = group.n_hosts + ends[cell + 2] - ends[cell + 1]
            group.members = sorted_guests + ends[cell + 1] - group.n_hosts
            for row in range(group.n_hosts):
                sorted_guests[ends[cell + 1] - group.n_hosts + row] = starts[cell] + row
            if wanted:
                choose(group, wanted, &measured[0])
            else:
                meet(group)
    return 0


def route(
    const int32_t[:, ::1] centers not None, const int64_t[::1] starts not None,
    const int32_t[:, ::1] codes not None, const int32_t[:, ::1] probes not None,
    uint64_t[:, ::1] lists not None, int wanted,
):
    """For each p in `probes[q]`, offer `centers[starts[p] : starts[p + 1]]` to the list of row q.

    Only the first `wanted` keys of a list are sure to be the nearest. A probe of -1 is skipped.
    """
    require(0 < wanted <= lists.shape[1], "width of the lists")
    visit_cells(centers, starts, max(1, centers.shape[0]), codes, 0, probes, lists, None, wanted)


def visit(
    const int32_t[:, ::1] codes not None, uint64_t[:, ::1] lists not None, uint8_t[::1] locks,
    const int64_t[::1] starts not None, int64_t most_hosts, int64_t first,
    const int32_t[:, ::1] probes not None,
):
    """Pair row `first + q` with the first `most_hosts` rows of each cell in `probes[q]`.

    Cell c is the rows from `starts[c]` to `starts[c + 1]`. A probe of -1 is skipped. `locks` starts
    as zeros, and may be None if no other thread has these lists.
    """
    visit_cells(codes, starts, most_hosts, codes, first, probes, lists, locks, 0)


def join(
    const int32_t[:, ::1] codes not None, uint64_t[:, ::1] lists not None, uint8_t[::1] locks,
    const int64_t[:, ::1] runs not None,
):
    """For each run (a, b, c), pair each row in [a, b) with every later row before c."""
    cdef int64_t r, k, most_hosts = 0, most_members = 0
    cdef Group group
    require(runs.shape[1] == 3, "a run has three ends")
    for r in range(runs.shape[0]):
        require(0 <= runs[r, 0] <= runs[r, 1] <= runs[r, 2] <= codes.shape[0], "row out of range")
        most_hosts = max(most_hosts, runs[r, 1] - runs[r, 0])
        most_members = max(most_members, runs[r, 2] - runs[r, 0])
    _scratch = prepare(&group, codes, codes, lists, locks, most_hosts)
    cdef int32_t[::1] members = np.empty(most_members + 1, np.int32)
    group.members, group.first_guest = &members[0], 0
    with nogil:
        for r in range(runs.shape[0]):
            group.n_hosts, group.n_members = runs[r, 1] - runs[r, 0], runs[r, 2] - runs[r, 0]
            for k in range(group.n_members):
                members[k] = runs[r, 0] + k
            meet(group)


def listed(uint64_t[:, ::1] lists not None, int64_t width, int threads):
    """The first entries of each list, as 2 * row + is_new, or -2. In the lists they become old."""
    cdef int64_t n = lists.shape[0], i, k
    require(0 < width <= lists.shape[1], "width of the lists")
    result = np.empty((n, width), np.int32)
    cdef int32_t[:, ::1] forward = result
    cdef int team = team_for(n, threads)
    for i in prange(n, nogil=True, num_threads=team):
        for k in range(width):
            forward[i, k] = <int32_t>lists[i, k]
            lists[i, k] &= ~(<uint64_t>1)
    return result


def listing(const int32_t[:, ::1] forward not None, int threads):
    """Row j is listed by `reverse[starts[j] : starts[j + 1]]`, in the form of `listed`."""
    cdef int64_t n = forward.shape[0], width = forward.shape[1], part, low, high, i, j, k
    require(n <= 2**30, "too many rows")
    offsets, entries = np.zeros(n + 2, np.int64), np.empty(n * width, np.int32)
    cdef int64_t[::1] starts = offsets
    cdef int32_t[::1] reverse = entries
    cdef int team = team_for(n, threads)
    # Each thread reads all lists, which is quick beside its scattered writes for its own rows.
    for part in prange(team, nogil=True, num_threads=team):
        low, high = n * part // team, n * (part + 1) // team
        for i in range(n):
            for k in range(width):
                j = forward[i, k] >> 1
                if <uint64_t>(j - low) < <uint64_t>(high - low):
                    starts[j + 2] += 1
    np.cumsum(offsets, out=offsets)
    for part in prange(team, nogil=True, num_threads=team):
        low, high = n * part // team, n * (part + 1) // team
        for i in range(n):
            for k in range(width):
                j = forward[i, k] >> 1
                if <uint64_t>(j - low) < <uint64_t>(high - low):
                    reverse[starts[j + 1]] = 2 * i + (forward[i, k] & 1)
                    starts[j + 1] += 1
    return entries[:starts[n]], offsets[:n + 1]


def descend(
    const int32_t[:, ::1] codes not None, uint64_t[:, ::1] lists not None, uint8_t[::1] locks,
    const int32_t[:, ::1] forward not None, const int32_t[::1] reverse not None,
    const int64_t[::1] starts not None, int most,
):
    """Among `forward[i]` and the first `most` of row i's `reverse`, pair those with a new entry.

    This is the local join of NN-descent. Entries are as in `listed` and `listing`.
    """
    cdef int64_t n = forward.shape[0], width = forward.shape[1] + most, i
    cdef Group group
    cdef int64_t end = 2 * codes.shape[0]
    cdef bint in_range
    require(starts.shape[0] == n + 1 and most >= 0, "one list per row is needed")
    require(0 <= starts[0] and starts[n] <= reverse.shape[0], "offsets out of range")
    with nogil:
        in_range = within(&forward[0, 0], n * forward.shape[1], -2, end)
        for i in range(n):
            in_range &= starts[i] <= starts[i + 1]
        in_range = in_range and within(&reverse[starts[0]], starts[n] - starts[0], 0, end)
    require(in_range, "row out of range")
    _scratch = prepare(&group, codes, codes, lists, locks, width)
    cdef int32_t[::1] spare = np.empty(width + 1, np.int32), members = np.empty(width + 1, np.int32)
    with nogil:
        for i in range(n):
            gather_neighbors(
                &group, &forward[i, 0], forward.shape[1], &reverse[starts[i]],
                min(most, starts[i + 1] - starts[i]), &spare[0], &members[0],
            )
            meet(group)
