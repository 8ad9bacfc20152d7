// The inner loop of the search of all rows at once: the pairs within a group of coded rows, each
// offered to the lists of both its ends.
//
// A list ends up with the smallest keys that it was ever offered, in whatever order they came. So
// threads may share lists, under a lock for each, and still give the same bits.
#pragma once
#include <limits>
#include <thread>

#include "codes.h"

// The most lanes of any register, by which scratch space is padded.
static const int most_lanes = 16;
// Guests in one tile. Eight sums hide the latency of a product, and leave AVX2 enough registers.
static const int tile_guests = 8;

// The first `n_hosts` members are hosts. Each member from `first_guest` on meets the hosts before it.
struct Group {
    const int32_t *host_codes, *guest_codes;
    int64_t words;
    const int32_t* members;
    int64_t n_members, n_hosts, first_guest;
    Key* lists;
    int keep;
    uint8_t* locks;    // one for each list, or null if no other thread runs
    int32_t* scratch;  // aligned to 64 bytes; words + 3 for each host, padded to `most_lanes`
};

// The distance that an offer to this list must not exceed. Another thread may lower it meanwhile,
// which only lets through offers that are then refused.
static INLINE float bar_of(const Key* list, int keep) {
    return distance_in(__atomic_load_n(list + keep - 1, __ATOMIC_RELAXED));
}

static INLINE void prefetch_bytes(const void* start, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch((const char*)start + at);
    __builtin_prefetch((const char*)start + bytes - 1);
}

static INLINE void prefetch_member(const Group& g, const int32_t* codes, int64_t row) {
    prefetch_bytes(codes + row * (g.words + tail_words), 4 * (g.words + tail_words));
    prefetch_bytes(g.lists + row * g.keep, sizeof(Key) * g.keep);
}

// Offers a key to a row's list, and returns the list's bar. KEEP is the lists' length if that is
// known when compiling, or else 0.
template <int B, int KEEP> static INLINE float offer(const Group& g, int64_t row, Key key) {
    const int keep = KEEP ? KEEP : g.keep;
    Key* list = g.lists + row * keep;
    if (g.locks)
        while (__atomic_exchange_n(g.locks + row, 1, __ATOMIC_ACQUIRE)) std::this_thread::yield();
    const float bar = CodeLanes<B>::insert(list, keep, key, CodeLanes<B>::holds(list, keep, key));
    if (g.locks) __atomic_store_n(g.locks + row, 0, __ATOMIC_RELEASE);
    return bar;
}

// A panel holds B / 4 hosts word by word, and then their steps, squared lengths and bars.
// Spare lanes lie infinitely far away.
template <int B, bool mutual> static INLINE void pack_hosts(const Group& g) {
    constexpr int LANES = B / 4;
    const int64_t stride = g.words + tail_words;
    for (int64_t first = 0; first < g.n_hosts; first += LANES) {
        Words<B>* panel = (Words<B>*)(g.scratch + first * stride);
        float* tails = (float*)(panel + g.words);
        const int32_t* codes[LANES];
        for (int k = 0; k < LANES; k++) {
            const int64_t row = g.members[std::min(first + k, g.n_hosts - 1)];
            codes[k] = g.host_codes + row * stride;
            const Tail* tail = (const Tail*)(codes[k] + g.words);
            tails[k] = 2 * tail->step, tails[LANES + k] = tail->squared_length;
            if (first + k >= g.n_hosts) tails[LANES + k] = INFINITY;
            if (mutual) tails[2 * LANES + k] = bar_of(g.lists + row * g.keep, g.keep);
        }
        for (int64_t w = 0; w < g.words; w += 4) {
            const int64_t at = std::min(w, g.words - 4);
            CodeLanes<B>::transpose(codes, at, panel + at);
        }
    }
}

template <int B> using Tile = Distances<B>[tile_guests];

enum Measure { SQUARED_DISTANCE, DOT_PRODUCT };

// Measures the hosts of N adjacent panels against T guests of a tile, from its `first` on.
template <int B, Measure what, int N, class Sums, int T = tile_guests>
static INLINE void measure_tiles(const Words<B>* panel, const int32_t* const* guests, int64_t words,
                                 Tile<B>* out, int first = 0) {
    const int64_t stride = words + tail_words;
    guests += first;
    Halves<B> sums[N][T];
    UNROLLED for (int t = 0; t < T; t++) {
        Halves<B> start;
        Sums::start(guests[t][words], start);
        UNROLLED for (int p = 0; p < N; p++) sums[p][t] = start;
    }
#ifdef __aarch64__
    if (has_sdot) add_all_by_sdot<T>(sums[0], panel, guests, words);
#endif
    for (int64_t w = 0; w < words && !has_sdot; w++) {
        Words<B> hosts[N];
        UNROLLED for (int p = 0; p < N; p++) hosts[p] = panel[p * stride + w];
        UNROLLED for (int t = 0; t < T; t++)
            UNROLLED for (int p = 0; p < N; p++)
                Sums::add_products(sums[p][t], hosts[p], guests[t][w]);
    }
    UNROLLED for (int p = 0; p < N; p++) {
        const Distances<B>* tails = (const Distances<B>*)(panel + p * stride + words);
        UNROLLED for (int t = 0; t < T; t++) {
            const Tail* tail = (const Tail*)(guests[t] + words);
            Words<B> dot;
            Sums::total(sums[p][t], dot);
            Distances<B> product;
            convert_lanes(dot, product);
            const Distances<B> twice = product * (tails[0] * tail->step);
            out[p][first + t] =
                what == DOT_PRODUCT ? twice / 2 : (tails[1] + tail->squared_length) - twice;
        }
    }
}

// Fills `tile` for the panel at `host`, to be called for each panel in turn. Two panels share the
// loads of their guests, which are the limit on x86, so an even panel fills the next tile too.
template <int B, Measure what = SQUARED_DISTANCE>
static INLINE void measure(const Group& g, int64_t host, int64_t n_hosts,
                           const int32_t* const* guests, Tile<B>* tile) {
    const auto* panel = (const Words<B>*)(g.scratch + host * (g.words + tail_words));
    if (B > 16 && host / (B / 4) % 2) return;
    [[maybe_unused]] const bool two = host + B / 4 < n_hosts;
    if constexpr (B == 64) {
        typedef VnniCodeLanes<B> Vnni;
        if (has_vnni && two) return measure_tiles<B, what, 2, Vnni>(panel, guests, g.words, tile);
        if (has_vnni) return measure_tiles<B, what, 1, Vnni>(panel, guests, g.words, tile);
        if (two) return measure_tiles<B, what, 2, CodeLanes<B>>(panel, guests, g.words, tile);
    }
    if constexpr (B == 32) {
        // AVX2 has the registers for half the guests at a time.
        constexpr int HALF = tile_guests / 2;
        for (int first = 0; two && first < tile_guests; first += HALF)
            measure_tiles<B, what, 2, CodeLanes<B>, HALF>(panel, guests, g.words, tile, first);
        if (two) return;
    }
    measure_tiles<B, what, 1, CodeLanes<B>>(panel, guests, g.words, tile);
}

// A bit for each lane that is not above the bar.
template <int B> static INLINE uint64_t within_bar(const Distances<B>& distances, float bar) {
    Distances<B> bars;
    CodeLanes<B>::spread(bar, bars);
    return CodeLanes<B>::at_most(distances, bars);
}

template <int B, int KEEP> static INLINE void meet_as(const Group g) {
    constexpr int LANES = B / 4, PER_WORD = std::min(tile_guests, 64 / LANES);
    const int64_t stride = g.words + tail_words;
    Tile<B> tiles[2];
    pack_hosts<B, true>(g);
    for (int64_t first = g.first_guest; first < g.n_members; first += tile_guests) {
        const int count = std::min<int64_t>(tile_guests, g.n_members - first);
        const int32_t *guests[tile_guests], *rows = g.members + first;
        float bars[tile_guests];
        for (int t = 0; t < tile_guests; t++) {
            const int64_t row = rows[std::min(t, count - 1)];
            guests[t] = g.guest_codes + row * stride;
            bars[t] = bar_of(g.lists + row * g.keep, g.keep);
        }
        const int64_t n_hosts = std::min(g.n_hosts, first + count - 1);
        // The next tile's guests are fetched a few with each panel, so that no burst stalls.
        int64_t ahead = std::max(first + tile_guests, g.n_hosts);
        const int64_t last_ahead = std::min(first + 2 * tile_guests, g.n_members);
        const int per_panel = 1 + tile_guests * LANES / (n_hosts + 1);
        for (int64_t host = 0; host < n_hosts; host += LANES) {
            for (int k = 0; k < per_panel && ahead < last_ahead; k++)
                prefetch_member(g, g.guest_codes, g.members[ahead++]);
            Words<B>* panel = (Words<B>*)(g.scratch + host * stride);
            float* host_bars = (float*)(panel + g.words + 2);
            Tile<B>& tile = tiles[host / LANES % 2];
            measure<B>(g, host, n_hosts, guests, &tile);
            const bool whole = count == tile_guests && host + LANES <= std::min(first, g.n_hosts);
            // Guests share words of hits, so that fewer loops end unpredictably.
            for (int base = 0; base < tile_guests; base += PER_WORD) {
                uint64_t for_guests = 0, for_hosts = 0, real = whole ? ~uint64_t(0) : 0;
                UNROLLED for (int t = 0; t < PER_WORD; t++) {
                    for_guests |= within_bar<B>(tile[base + t], bars[base + t]) << t * LANES;
                    const Distances<B>& theirs = *(const Distances<B>*)host_bars;
                    for_hosts |= uint64_t(CodeLanes<B>::at_most(tile[base + t], theirs)) << t * LANES;
                }
                if (!(for_guests | for_hosts)) continue;
                for (int t = 0; !whole && t < std::min(PER_WORD, count - base); t++) {
                    const int64_t met = std::min(first + base + t, g.n_hosts) - host;
                    real |= ((uint64_t(1) << std::clamp<int64_t>(met, 0, LANES)) - 1) << t * LANES;
                }
                const float* distances = (const float*)(tile + base);
                for (uint64_t left = for_guests & real; left; left &= left - 1) {
                    const unsigned at = __builtin_ctzll(left), t = base + at / LANES;
                    const Key key = make_key(distances[at], g.members[host + at % LANES]);
                    bars[t] = offer<B, KEEP>(g, rows[t], key);
                }
                for (uint64_t left = for_hosts & real; left; left &= left - 1) {
                    const unsigned at = __builtin_ctzll(left);
                    const Key key = make_key(distances[at], rows[base + at / LANES]);
                    host_bars[at % LANES] = offer<B, KEEP>(g, g.members[host + at % LANES], key);
                }
            }
        }
    }
}

// Hosts and guests are rows of one table, and each pair is offered to both its ends.
static inline void meet(const Group group) {
    if (group.n_hosts == 0) return;
    dispatch([=](auto bytes) INLINED {
        constexpr int B = decltype(bytes)::value;
        // Lists of 16, 24 or 32 serve the default of 10 neighbours.
        if (group.keep == 16) meet_as<B, 16>(group);
        else if (group.keep == 24) meet_as<B, 24>(group);
        else if (group.keep == 32) meet_as<B, 32>(group);
        else meet_as<B, 0>(group);
    });
}

// Of 16 values, the largest that has fewer than `count` values below it.
static INLINE float order_statistic(const float* values, int count) {
    int32_t below[most_lanes] = {}, bits[most_lanes], largest = 0;
    std::memcpy(bits, values, sizeof bits);
    for (int k = 0; k < most_lanes; k++)
#pragma omp simd
        for (int lane = 0; lane < most_lanes; lane++) below[lane] += values[k] < values[lane];
#pragma omp simd reduction(max : largest)
    for (int lane = 0; lane < most_lanes; lane++)
        largest = std::max(largest, below[lane] < count ? bits[lane] : 0);
    return distance_in(Key(largest) << 32);
}

// A distance within which guest t has `wanted` hosts, and few more. The hosts fall into 16 classes,
// and `least` has the distance of the nearest in each.
template <int B>
static INLINE float first_bar(const Tile<B>* tiles, int t, int64_t n_hosts, const float* least,
                              int wanted) {
    if (n_hosts <= wanted) return INFINITY;
    // So few of the nearest seldom share a class.
    if (wanted <= most_lanes / 2) return order_statistic(least, wanted);
    auto count_within = [=](float bar) INLINED {
        int64_t count = 0;
        for (int64_t host = 0; host < n_hosts; host += B / 4)
            count += __builtin_popcountll(within_bar<B>(tiles[host / (B / 4)][t], bar));
        return count;
    };
    float low = order_statistic(least, most_lanes / 2), high = order_statistic(least, most_lanes);
    // Raise it by growing steps until enough hosts are in, and then halve the last step a few times.
    for (int tries = 0; wanted > most_lanes && count_within(high) < wanted; tries++) {
        if (tries == 12) return INFINITY;
        const float step = 1.5f * (high - low);
        low = high, high += step;
    }
    for (int halvings = 0; halvings < 4; halvings++) {
        const float middle = (low + high) / 2;
        const bool enough = count_within(middle) >= wanted;
        low = enough ? low : middle, high = enough ? middle : high;
    }
    return high;
}

template <int B> static INLINE void choose_as(const Group g, int wanted, float* measured) {
    constexpr int LANES = B / 4;
    const int64_t stride = g.words + tail_words;
    pack_hosts<B, false>(g);
    for (int64_t first = g.first_guest; first < g.n_members; first += tile_guests) {
        const int count = std::min<int64_t>(tile_guests, g.n_members - first);
        const int32_t *guests[tile_guests], *rows = g.members + first;
        for (int t = 0; t < tile_guests; t++) {
            guests[t] = g.guest_codes + rows[std::min(t, count - 1)] * stride;
            const int64_t ahead = std::min(first + tile_guests + t, g.n_members - 1);
            prefetch_member(g, g.guest_codes, g.members[ahead]);
        }
        // All distances come first, to set a bar that spares the lists most of their insertions.
        float least[tile_guests][most_lanes];
        std::fill_n(least[0], tile_guests * most_lanes, INFINITY);
        Tile<B>* tiles = (Tile<B>*)measured;
        for (int64_t host = 0; host < g.n_hosts; host += LANES) {
            auto& tile = tiles[host / LANES];
            measure<B>(g, host, g.n_hosts, guests, &tile);
            UNROLLED for (int t = 0; t < tile_guests; t++) {
                Distances<B>& held = *(Distances<B>*)(least[t] + host % most_lanes);
                held = tile[t] < held ? tile[t] : held;
            }
        }
        for (int t = 0; t < count; t++) {
            Key* list = g.lists + int64_t(rows[t]) * g.keep;
            // Being finite, the bar keeps spare lanes out.
            float bar = std::min(bar_of(list, wanted), std::numeric_limits<float>::max());
            if (list[wanted - 1] == empty_key)
                bar = std::min(bar, first_bar<B>(tiles, t, g.n_hosts, least[t], wanted));
            for (int64_t base = 0; base < g.n_hosts; base += 64) {
                uint64_t hits = 0;
                for (int64_t host = base; host < std::min(base + 64, g.n_hosts); host += LANES)
                    hits |= within_bar<B>(tiles[host / LANES][t], bar) << (host - base);
                for (; hits; hits &= hits - 1) {
                    const uint64_t host = base + __builtin_ctzll(hits);
                    const Key key = make_key(tiles[host / LANES][t][host % LANES], g.members[host]);
                    bar = std::min(bar, CodeLanes<B>::insert(list, g.keep, key, false));
                }
            }
        }
    }
}

// Each guest keeps its `wanted` nearest hosts; the rest of its list is left to chance. It must meet
// a host only once. `measured` has room for tile_guests values a host, padded to `most_lanes`.
static inline void choose(const Group group, int wanted, float* measured) {
    dispatch([=](auto bytes) INLINED {
        choose_as<decltype(bytes)::value>(group, wanted, measured);
    });
}

// The length of what some coordinates leave out of a row. Their squares are exact in float64, and
// are summed in a fixed order, so all processors agree.
static INLINE float length_left(float squared_length, const float* coordinates, int64_t count) {
    double sums[8] = {};
    for (int64_t at = 0; at < count; at += 8)
        for (int k = 0; k < 8; k++) sums[k] += double(coordinates[at + k]) * coordinates[at + k];
    double left = squared_length;
    for (double sum : sums) left -= sum;
    return std::sqrt(std::max(left, 0.0));
}

// Row q of `out` gets the dot products of guest q with all hosts, and last the length that they
// leave out if the hosts are orthonormal. `held` has tile_guests padded rows of products.
static inline void project_guests(const Group g, int64_t n_guests, float* held, float* out) {
    dispatch([=](auto bytes) INLINED {
        constexpr int B = decltype(bytes)::value, LANES = B / 4;
        const int64_t stride = g.words + tail_words, room = g.n_hosts + most_lanes;
        Tile<B> tiles[2];
        pack_hosts<B, false>(g);
        for (int64_t first = 0; first < n_guests; first += tile_guests) {
            const int32_t* guests[tile_guests];
            for (int t = 0; t < tile_guests; t++)
                guests[t] = g.guest_codes + std::min(first + t, n_guests - 1) * stride;
            for (int64_t host = 0; host < g.n_hosts; host += LANES) {
                Tile<B>& tile = tiles[host / LANES % 2];
                measure<B, DOT_PRODUCT>(g, host, g.n_hosts, guests, &tile);
                for (int t = 0; t < tile_guests; t++)
                    *(Distances<B>*)(held + t * room + host) = tile[t];
            }
            for (int t = 0; t < tile_guests && first + t < n_guests; t++) {
                float *products = held + t * room, *row = out + (first + t) * (g.n_hosts + 1);
                std::fill_n(products + g.n_hosts, 8, 0.f);
                std::memcpy(row, products, g.n_hosts * sizeof(float));
                const Tail* tail = (const Tail*)(guests[t] + g.words);
                row[g.n_hosts] = length_left(tail->squared_length, products, g.n_hosts);
            }
        }
    });
}

// Gathers a row's neighbours and reverse neighbours, each once and the new ones first, for a round
// of descent. Entries are 2 * row + is_new, or negative. `spare` has room for both lists.
static inline void gather_neighbors(Group* g, const int32_t* forward, int n_forward,
                                    const int32_t* reverse, int n_reverse, int32_t* spare,
                                    int32_t* members) {
    dispatch([=](auto) INLINED {
        int count = 0, n_new = 0, n_members = 0;
        for (int k = 0; k < n_forward; k++) spare[count] = forward[k], count += forward[k] >= 0;
        for (int k = 0; k < n_reverse; k++) {
            int repeats = 0;
            for (int f = 0; f < n_forward; f++) repeats += (forward[f] | 1) == (reverse[k] | 1);
            spare[count] = reverse[k], count += !repeats;
        }
        for (int k = 0; k < count; k++) members[n_new] = spare[k] >> 1, n_new += spare[k] & 1;
        n_members = n_new;
        for (int k = 0; k < count; k++)
            members[n_members] = spare[k] >> 1, n_members += ~spare[k] & 1;
        for (int k = 0; k < n_new; k++) prefetch_member(*g, g->host_codes, members[k]);
        g->members = members, g->n_members = n_members, g->n_hosts = n_new, g->first_guest = 0;
    });
}
