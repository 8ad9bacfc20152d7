// Merges the rows of a random walk into groups, and gives the walk between those.
#pragma once
#include <algorithm>
#include <cstdint>
#include <new>
#include <vector>

struct Transitions {
    const int64_t* indptr;
    const int32_t* indices;
    const double* chances;
};

// Each row's neighbour of the greatest chance times `appeal`, or -1, and the chance of that step.
static void choose_partners(const Transitions walk, const double* appeal, int32_t* partner,
                            double* chance, int64_t start, int64_t stop) {
    for (int64_t i = start; i < stop; i++) {
        double top = 0;
        partner[i] = -1, chance[i] = 0;
        for (int64_t e = walk.indptr[i]; e < walk.indptr[i + 1]; e++) {
            const int32_t j = walk.indices[e];
            const double worth = walk.chances[e] * appeal[j];
            if (j != i && worth > top) top = worth, partner[i] = j, chance[i] = walk.chances[e];
        }
    }
}

// The rows of the coarse walk for one run of groups.
struct CoarseRows {
    std::vector<int32_t> indices;
    std::vector<double> chances;
    bool is_out_of_memory = false;
};

// Group g has the rows members[starts[g]:starts[g + 1]], and row i counts by share[i]. Entries are
// summed in the order of the members, so the threads cannot change a bit.
static void merge_rows(const Transitions walk, const int32_t* group, const double* share,
                       const int32_t* members, const int64_t* starts, int64_t first, int64_t last,
                       CoarseRows& out, int64_t* lengths) try {
    // A hash table from a group to its place in the present row. It stays in the cache, as an
    // array over all groups would not.
    std::vector<int32_t> places;
    for (int64_t g = first; g < last; g++) {
        int64_t entries = 0;
        for (int64_t k = starts[g]; k < starts[g + 1]; k++)
            entries += walk.indptr[members[k] + 1] - walk.indptr[members[k]];
        int bits = 4;
        while (int64_t(1) << bits < 2 * entries) bits++;
        places.assign(size_t(1) << bits, -1);
        const size_t base = out.indices.size();
        for (int64_t k = starts[g]; k < starts[g + 1]; k++) {
            const int64_t i = members[k];
            if (k + 4 < starts[last]) {
                __builtin_prefetch(walk.indices + walk.indptr[members[k + 4]]);
                __builtin_prefetch(walk.chances + walk.indptr[members[k + 4]]);
            }
            for (int64_t e = walk.indptr[i]; e < walk.indptr[i + 1]; e++) {
                const int32_t target = group[walk.indices[e]];
                size_t slot = uint64_t(target) * 0x9E3779B97F4A7C15ull >> (64 - bits);
                while (places[slot] >= 0 && out.indices[base + places[slot]] != target)
                    slot = (slot + 1) & (places.size() - 1);
                if (places[slot] < 0) {
                    places[slot] = int32_t(out.indices.size() - base);
                    out.indices.push_back(target);
                    out.chances.push_back(0);
                }
                out.chances[base + places[slot]] += share[i] * walk.chances[e];
            }
        }
        lengths[g] = out.indices.size() - base;
    }
} catch (const std::bad_alloc&) {
    out.is_out_of_memory = true;
}

static void move_rows(CoarseRows& rows, int32_t* indices, double* chances) {
    std::copy(rows.indices.begin(), rows.indices.end(), indices);
    std::copy(rows.chances.begin(), rows.chances.end(), chances);
    rows = CoarseRows();
}
