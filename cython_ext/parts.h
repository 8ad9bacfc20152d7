// Loops over the parts of a range, shared among OpenMP's threads.
#pragma once
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <new>
#include <vector>

// Calls work(start, stop) on the parts of [0, n). A loop takes all the threads or one: GCC's OpenMP
// ends the threads that a smaller team leaves idle, and the next loop would start them again.
template <class Work> static void in_parts(int64_t n, int64_t size, int n_threads, Work work) {
    // No exception may leave a thread.
    std::atomic<bool> is_out_of_memory(false);
#pragma omp parallel for schedule(static) num_threads(n > size ? std::max(n_threads, 1) : 1)
    for (int64_t start = 0; start < n; start += size) {
        try {
            work(start, std::min(n, start + size));
        } catch (const std::bad_alloc&) {
            is_out_of_memory = true;
        }
    }
    if (is_out_of_memory) throw std::bad_alloc();
}

// A thread's parts in one wave: enough to outweigh waking it, and few enough to stay in its cache.
static const int64_t WAVE_PARTS = 16;

// For parts that depend on those before them in some small way, such as where their output starts.
// In each wave, the threads `draft` some parts, one thread `settles` the drafts in their order, and
// the threads `finish` them. Each of the three takes a Draft, and the part's start and stop.
template <class Draft, class Make, class Settle, class Finish>
static void in_waves(int64_t n, int64_t size, int n_threads, Make draft, Settle settle, Finish finish) {
    const int64_t n_parts = n_threads > 1 ? std::min(WAVE_PARTS * n_threads, n / size + 1) : 1;
    std::vector<Draft> drafts(n_parts);
    for (int64_t first = 0; first < n; first += n_parts * size) {
        auto run = [&](auto stage, int team) {
            const int64_t count = std::min(n_parts * size, n - first);
            auto one = [&](int64_t start, int64_t stop) {
                stage(drafts[start / size], first + start, first + stop);
            };
            if (team > 1) return in_parts(count, size, team, one);
            for (int64_t at = 0; at < count; at += size) one(at, std::min(count, at + size));
        };
        run(draft, n_threads), run(settle, 1), run(finish, n_threads);
    }
}

// Whether all values are in [low, high).
template <class T>
static bool all_within(const T* values, int64_t count, int64_t low, int64_t high, int n_threads) {
    std::atomic<bool> are_within(true);
    auto check = [&](int64_t start, int64_t stop) {
        T least = values[start], most = least;
        for (int64_t k = start; k < stop; k++)
            least = std::min(least, values[k]), most = std::max(most, values[k]);
        if (least < low || most >= high) are_within = false;
    };
    if (n_threads > 1) in_parts(count, 1 << 14, n_threads, check);
    else if (count > 0) check(0, count);
    return are_within;
}
