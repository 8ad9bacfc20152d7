// The best rows for a sparse query, by the score q·x - ½‖x‖², from each column's list of rows.
#pragma once
#include "simd.h"

// A column's list is cut into tiers, from its largest values down, each one level below the last.
struct Lists {
    int64_t n_rows;
    const int64_t* first_tier;   // by column
    const int32_t* top_level;    // by column: the level of its first tier
    const int64_t* tier_starts;  // into `rows` and `weights`
    const int32_t* rows;
    const double* weights;
    const int64_t* indptr;       // the same entries, row by row
    const int32_t* indices;
    const double* values;
    const double* half_lengths;  // ½‖x‖², by row
    const int32_t* by_length;    // the rows, shortest first
};

struct Query {
    int64_t size;
    const int32_t* columns;
    const double* values;
    const int32_t* levels;
};

struct Scored {
    double score;
    int32_t row;
};

// The lower row wins a tie. A score of NaN is better than nothing, so it is never kept.
static INLINE bool better(Scored a, Scored b) {
    return a.score > b.score || (a.score == b.score && a.row < b.row);
}

// Keeps the best `wanted` of what it is offered, in room for twice as many.
struct Best {
    Scored* items;
    int64_t wanted, count = 0;
    Scored bar = {-INFINITY, INT32_MAX};

    INLINE void offer(double score, int32_t row) {
        if (!better({score, row}, bar)) return;
        items[count++] = {score, row};
        if (count == 2 * wanted) trim();
    }
    void trim() {
        if (count < wanted) return;
        std::nth_element(items, items + wanted - 1, items + count,
                         [](Scored a, Scored b) { return better(a, b); });
        count = wanted, bar = items[wanted - 1];
    }
};

// Where the reading stops: tiers whose level, with the query's, is above `level` are read whole,
// and `rest` entries of those that are at it.
struct Cut {
    int64_t level, rest, n_entries;
};

// The cut that spends a budget of entries on the highest levels.
static inline Cut find_cut(const Lists& lists, const Query& query, int64_t budget) {
    // At four levels to a doubling this spans 2^64, more than the square of any list's length.
    constexpr int depth = 256;
    int64_t top = INT64_MIN, total = 0, sizes[depth] = {};
    for (int64_t e = 0; e < query.size; e++) {
        const int64_t* tiers = lists.first_tier + query.columns[e];
        if (tiers[0] == tiers[1]) continue;
        total += lists.tier_starts[tiers[1]] - lists.tier_starts[tiers[0]];
        top = std::max(top, (int64_t)query.levels[e] + lists.top_level[query.columns[e]]);
    }
    if (total <= budget) return {INT64_MIN, 0, total};
    for (int64_t e = 0; e < query.size; e++) {
        const int64_t* tiers = lists.first_tier + query.columns[e];
        int64_t below = top - query.levels[e] - lists.top_level[query.columns[e]];
        for (int64_t t = tiers[0]; t < tiers[1] && below < depth; t++, below++)
            sizes[below] += lists.tier_starts[t + 1] - lists.tier_starts[t];
    }
    int below = 0;
    int64_t rest = budget;
    while (below < depth - 1 && sizes[below] <= rest) rest -= sizes[below++];
    return {top - below, rest, budget};
}

// Calls visit(start, stop, the query's value) for the head of each list, down to the cut.
template <class Visit>
static INLINE void for_heads(const Lists& lists, const Query& query, Cut cut, Visit visit) {
    for (int64_t e = 0; e < query.size; e++) {
        const int32_t column = query.columns[e];
        const int64_t* starts = lists.tier_starts + lists.first_tier[column];
        const int64_t n_tiers = lists.first_tier[column + 1] - lists.first_tier[column];
        const int64_t level = (int64_t)query.levels[e] + lists.top_level[column];
        if (level < cut.level) continue;
        int64_t stop = starts[n_tiers];
        if (level - n_tiers >= cut.level) {
            visit(starts[0], stop, query.values[e]);
            continue;
        }
        const int64_t last = level - cut.level;
        stop = std::min(starts[last + 1], starts[last] + cut.rest);
        cut.rest -= stop - starts[last];
        visit(starts[0], stop, query.values[e]);
    }
}

// Offers every row, and clears the products.
CLONED void offer_all(const Lists& lists, double* __restrict products, Best& best) {
    // Few rows beat the bar, so it is tested on several vectors' worth of rows at a time.
    constexpr int block = 32;
    const double* __restrict half = lists.half_lengths;
    for (int64_t start = 0; start < lists.n_rows; start += block) {
        const int64_t stop = std::min(start + block, lists.n_rows);
        const double bar = best.bar.score;
        int64_t n_above = 0;
        for (int64_t row = start; row < stop; row++) n_above += products[row] - half[row] > bar;
        if (n_above)
            for (int64_t row = start; row < stop; row++) best.offer(products[row] - half[row], row);
    }
    std::memset(products, 0, lists.n_rows * sizeof(double));
}

// Offers the rows that have a product, and the best of those that have none, which are the
// shortest. It clears the products.
static inline void offer_touched(const Lists& lists, const Query& query, Cut cut,
                                 double* __restrict products, Best& best) {
    for (int64_t at = 0; at < lists.n_rows && best.count < best.wanted; at++) {
        const int32_t row = lists.by_length[at];
        if (products[row] == 0) best.offer(-lists.half_lengths[row], row);
    }
    best.trim();
    const double least_half = lists.half_lengths[lists.by_length[0]];
    const int32_t* rows = lists.rows;
    for_heads(lists, query, cut, [&](int64_t start, int64_t stop, double) {
        for (int64_t at = start; at < stop; at++) {
            const double product = products[rows[at]];
            products[rows[at]] = 0;
            if (product - least_half >= best.bar.score && product != 0)
                best.offer(product - lists.half_lengths[rows[at]], rows[at]);
        }
    });
}

// Replaces partial scores by whole ones. `spread` has a zero for each column, before and after.
static inline void complete_scores(const Lists& lists, const Query& query, double* spread,
                                   Best& best) {
    for (int64_t e = 0; e < query.size; e++) spread[query.columns[e]] = query.values[e];
    for (int64_t c = 0; c < best.count; c++) __builtin_prefetch(lists.indptr + best.items[c].row);
    for (int64_t c = 0; c < best.count; c++) {
        // Four rows ahead is about the time that memory takes to answer.
        const int64_t ahead = lists.indptr[best.items[std::min(c + 4, best.count - 1)].row];
        __builtin_prefetch(lists.indices + ahead);
        __builtin_prefetch(lists.values + ahead);
        const int32_t row = best.items[c].row;
        const int64_t stop = lists.indptr[row + 1];
        // Two sums, so that one addition need not wait for the last.
        double even = 0, odd = 0;
        int64_t at = lists.indptr[row];
        for (; at + 1 < stop; at += 2) {
            even += spread[lists.indices[at]] * lists.values[at];
            odd += spread[lists.indices[at + 1]] * lists.values[at + 1];
        }
        if (at < stop) even += spread[lists.indices[at]] * lists.values[at];
        const double score = even + odd - lists.half_lengths[row];
        best.items[c].score = std::isnan(score) ? -INFINITY : score;
    }
    for (int64_t e = 0; e < query.size; e++) spread[query.columns[e]] = 0;
}

// Writes up to `keep` rows to `out`, in no order. `products` has a zero for each row, before and
// after, and `room` holds twice `n_candidates`.
static inline void shortlist_one(const Lists& lists, const Query& query, int64_t budget,
                                 int64_t n_candidates, int64_t keep, double* __restrict products,
                                 double* spread, Scored* room, int32_t* out) {
    const Cut cut = find_cut(lists, query, budget);
    const int32_t* rows = lists.rows;
    const double* weights = lists.weights;
    for_heads(lists, query, cut, [&](int64_t start, int64_t stop, double value) {
        for (int64_t at = start; at < stop; at++) products[rows[at]] += value * weights[at];
    });
    const bool is_partial = cut.level != INT64_MIN;
    Best best = {room, is_partial ? n_candidates : keep};
    // A row costs about half as much in a straight pass as an entry does when it is looked up.
    if (2 * cut.n_entries > lists.n_rows) offer_all(lists, products, best);
    else offer_touched(lists, query, cut, products, best);
    best.trim();
    if (is_partial) {
        complete_scores(lists, query, spread, best);
        best.wanted = keep;
        best.trim();
    }
    for (int64_t c = 0; c < best.count; c++) out[c] = best.items[c].row;
}
