// The passes that make a level's aggregates, and the level on them.
#pragma once
#include <utility>

#include "parts.h"
#include "submatrix.h"

enum : int32_t { LEFT_OUT = -1, PENDING = -2 };
// An edge is strong for a row if it has this share of the row's largest weight. A quarter is the
// usual threshold of algebraic multigrid.
static const double STRONG = 0.25;
// Smoothing alone solves a row that loses this much at each step, since its error then halves.
static const double LEAKY = 0.5;
// A part has so many rows, or about as many in its aggregates: some microseconds of work.
static const int64_t PART_ROWS = 128, PART_AGGREGATES = 16;
// How many entries ahead the data of their columns is asked for.
static const int64_t ENTRIES_AHEAD = 48;

// A row starts an aggregate with the pending rows for which its edge is strong, unless most such
// rows are taken. Rows have their turns in order. One that fails now would fail later too, so the
// threads sift the rows, and few are left to try in turn. Returns the number of aggregates.
static int32_t seed_aggregates(const Submatrix a, const double* mass, const double* bar,
                               int32_t* group, int n_threads) {
    struct Candidates {
        // For each: its row, how many are taken, how many are pending, and then those.
        std::vector<int32_t> words;
        int64_t used;
    };
    int32_t count = 0;
    auto sift = [=](Candidates& out, int64_t start, int64_t stop) {
        const size_t room = a.indptr[stop] - a.indptr[start] + 3 * (stop - start);
        if (out.words.size() < room) out.words.resize(room);
        int32_t* next = out.words.data();
        for (int64_t i = start; i < stop; i++) {
            if (a.n >= CACHED_ROWS && i + 6 < a.n && group[i + 6] == PENDING)
                for (int64_t e = a.indptr[i + 6]; e < a.indptr[i + 7]; e++)
                    __builtin_prefetch(bar + a.indices[e]), __builtin_prefetch(group + a.indices[e]);
            if (group[i] != PENDING) continue;
            int32_t taken = 0, pending = 0;
            for (int64_t e = a.indptr[i]; e < a.indptr[i + 1]; e++) {
                const int32_t j = next[3 + pending] = a.indices[e];
                const bool is_strong = mass[i] * a.values[e] >= bar[j];
                taken += is_strong & (group[j] >= 0), pending += is_strong & (group[j] == PENDING);
            }
            next[0] = i, next[1] = taken, next[2] = pending;
            if (pending > 0 && taken <= pending) next += 3 + pending;
        }
        out.used = next - out.words.data();
    };
    auto try_in_turn = [=, &count](const Candidates& in, int64_t, int64_t) {
        const int32_t *next = in.words.data(), *end = next + in.used;
        for (; next < end; next += 3 + next[2]) {
            if (group[next[0]] != PENDING) continue;
            const int32_t *first = next + 3, *last = first + next[2];
            const int64_t pending = std::count_if(first, last, [=](int32_t j) { return group[j] == PENDING; });
            if (pending == 0 || next[1] + (next[2] - pending) > pending) continue;
            std::for_each(first, last, [=](int32_t j) { group[j] = group[j] == PENDING ? count : group[j]; });
            group[next[0]] = count++;
        }
    };
    in_waves<Candidates>(a.n, PART_ROWS, n_threads, sift, try_in_turn, [](auto&, auto, auto) {});
    return count;
}

// Writes each row's aggregate or LEFT_OUT to `group`, and returns their number. The last three
// arrays are work space, with a place for each row.
static int32_t aggregate_rows(const Submatrix a, const double* mass, const uint8_t* free, int n_threads,
                              int32_t* group, int32_t* seeded, int32_t* favorite, double* bar) {
    in_parts(a.n, PART_ROWS, n_threads, [=](int64_t start, int64_t stop) {
        const int64_t last = a.indptr[a.n] - 1;
        for (int64_t i = start; i < stop; i++) {
            double top = 0, total = 0;
            int32_t best = i;
            for (int64_t e = a.indptr[i]; e < a.indptr[i + 1]; e++) {
                __builtin_prefetch(free + a.indices[std::min(e + ENTRIES_AHEAD, last)]);
                const double weight = a.values[e] * free[a.indices[e]];
                total += weight, best = weight > top ? a.indices[e] : best, top = std::max(top, weight);
            }
            seeded[i] = free[i] && a.damping * total > 1 - LEAKY ? PENDING : LEFT_OUT;
            favorite[i] = best, bar[i] = STRONG * top * mass[i];
        }
    });
    int32_t count = seed_aggregates(a, mass, bar, seeded, n_threads);
    // The rest join their strongest neighbour in an aggregate.
    in_parts(a.n, PART_ROWS, n_threads, [=](int64_t start, int64_t stop) {
        for (int64_t i = start; i < stop; i++) {
            if ((group[i] = seeded[i]) != PENDING) continue;
            double top = 0;
            int32_t best = PENDING;
            for (int64_t e = a.indptr[i]; e < a.indptr[i + 1]; e++) {
                const int32_t theirs = seeded[a.indices[e]];
                const double weight = a.values[e] * (theirs >= 0);
                best = weight > top ? theirs : best, top = std::max(top, weight);
            }
            if (top * mass[i] >= bar[i]) group[i] = best;
        }
    });
    for (int64_t i = 0; i < a.n; i++) {
        if (group[i] != PENDING) continue;
        if (group[favorite[i]] == PENDING) group[favorite[i]] = count++;
        group[i] = group[favorite[i]];
    }
    return count;
}

// A matrix that is being written, with room for all its entries.
struct NewMatrix {
    int64_t* indptr;
    int32_t* indices;
    double *values, *leak;
};

// The entries of some rows of a new matrix, until it is known where they belong.
struct NewRows {
    std::vector<int32_t> indices;
    std::vector<double> values;
    int64_t used, offset;

    void make_room(int64_t more) {
        if (int64_t(indices.size()) < used + more)
            indices.resize(2 * (used + more)), values.resize(2 * (used + more));
    }
};

// add_row(draft, i) appends the entries of row i to a draft, which is a kind of NewRows.
template <class Draft, class AddRow>
static void write_rows(const NewMatrix out, int64_t n, int64_t size, int n_threads, AddRow add_row) {
    int64_t total = out.indptr[0] = 0;
    auto draft = [=](Draft& rows, int64_t start, int64_t stop) {
        rows.used = 0;
        for (int64_t i = start; i < stop; i++) add_row(rows, i), out.indptr[i + 1] = rows.used;
    };
    auto place = [&](Draft& rows, int64_t, int64_t) { rows.offset = total, total += rows.used; };
    in_waves<Draft>(n, size, n_threads, draft, place, [=](Draft& rows, int64_t start, int64_t stop) {
        std::copy_n(rows.indices.data(), rows.used, out.indices + rows.offset);
        std::copy_n(rows.values.data(), rows.used, out.values + rows.offset);
        for (int64_t i = start; i < stop; i++) out.indptr[i + 1] += rows.offset;
    });
}

// A submatrix as a matrix of its own, with the damping in its values.
static void copy_rows(const Submatrix a, const NewMatrix out, int n_threads) {
    write_rows<NewRows>(out, a.n, PART_ROWS, n_threads, [=](NewRows& rows, int64_t row) {
        fetch_ahead(a, row);
        fetch_at_columns(a, row, a.position);
        const int64_t i = a.order[row];
        double lost = row_sum(a.damping, a.leak[i]);
        rows.make_room(a.indptr[i + 1] - a.indptr[i]);
        for (int64_t e = a.indptr[i]; e < a.indptr[i + 1]; e++) {
            const int32_t j = a.position[a.indices[e]];
            if (j == a.n) lost += a.damping * a.values[e];
            else rows.indices[rows.used] = j, rows.values[rows.used++] = a.damping * a.values[e];
        }
        out.leak[row] = lost;
    });
}

// Sums weights by the aggregate that they lead to. It is a hash table, since an array over all
// aggregates for each thread would take too much memory. A row leaves it empty again.
struct SummedRows : NewRows {
    struct Slot {
        int32_t target = PENDING;
        double sum = 0;
    };
    std::vector<Slot> slots;
};

// The Galerkin level. Aggregate g has the rows from starts[g] to starts[g + 1] of the submatrix.
static void coarsen_rows(const Submatrix a, const double* mass, const int32_t* group,
                         const int64_t* starts, int64_t count, const NewMatrix out,
                         double* coarse_mass, int n_threads) {
    write_rows<SummedRows>(out, count, PART_AGGREGATES, n_threads, [=](SummedRows& rows, int64_t g) {
        int64_t entries = 0;
        for (int64_t k = starts[g]; k < starts[g + 1]; k++) {
            __builtin_prefetch(a.indptr + a.order[std::min(k + 32, a.n - 1)]);
            entries += a.indptr[a.order[k] + 1] - a.indptr[a.order[k]];
        }
        const int64_t most = std::min(entries, count + 1) + 1;
        const int bits = 65 - __builtin_clzll(most);
        rows.make_room(most);
        if (rows.slots.size() >> bits == 0) rows.slots.resize(size_t(1) << bits);
        auto* const slots = rows.slots.data();
        // The row's place among the indices first lists the slots in use, in the order of their use.
        uint32_t *const filled = (uint32_t*)rows.indices.data() + rows.used, *end = filled;
        double lost = 0;
        for (int64_t k = starts[g]; k < starts[g + 1]; k++) {
            fetch_ahead(a, k);
            fetch_at_columns(a, k, group);
            __builtin_prefetch(mass + a.order[std::min(k + 12, a.n - 1)]);
            const int64_t i = a.order[k];
            const double factor = mass[i] * a.damping;
            lost += mass[i] * row_sum(a.damping, a.leak[i]);
            for (int64_t e = a.indptr[i], stop = a.indptr[i + 1]; e < stop; e++) {
                const int32_t target = group[a.indices[e]];
                size_t at = uint64_t(target) * 0x9E3779B97F4A7C15ull >> (64 - bits);
                // One test for "another's slot", since "free" and "its own" are hard to predict.
                while (std::min<uint32_t>(slots[at].target ^ target, slots[at].target ^ PENDING))
                    at = (at + 1) & ((size_t(1) << bits) - 1);
                *end = at, end += slots[at].target == PENDING;
                slots[at].target = target, slots[at].sum += factor * a.values[e];
            }
        }
        const int64_t first = rows.used;
        for (const uint32_t* at = filled; at < end; at++) {
            const auto slot = std::exchange(slots[*at], {});
            if (slot.target == LEFT_OUT) lost += slot.sum;
            else if (slot.target != g) rows.indices[rows.used] = slot.target, rows.values[rows.used++] = slot.sum;
        }
        double total = lost;
        for (int64_t e = first; e < rows.used; e++) total += rows.values[e];
        if (total == 0) total = lost = starts[g] < starts[g + 1] ? mass[a.order[starts[g]]] : 1;
        for (int64_t e = first; e < rows.used; e++) rows.values[e] /= total;
        out.leak[g] = lost / total, coarse_mass[g] = total;
    });
}
