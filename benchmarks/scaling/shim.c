// Preloaded by recorder.py. It times how long a thread runs without Python's lock, and it stands
// in for libgomp: the members of a team run in turn on the calling thread, and each is timed.
// That is right for a region of one static or dynamic loop, which is what a prange makes.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static __thread double unlocked_since, unlocked_total;
static __thread long unlock_count;

double unlocked_seconds(void) { return unlocked_total; }
long n_unlocks(void) { return unlock_count; }

void *PyEval_SaveThread(void) {
    static void *(*real)(void);
    if (!real) real = dlsym(RTLD_NEXT, "PyEval_SaveThread");
    if (!unlocked_since) unlocked_since = now();
    return real();
}

void PyEval_RestoreThread(void *state) {
    static void (*real)(void *);
    if (!real) real = dlsym(RTLD_NEXT, "PyEval_RestoreThread");
    if (unlocked_since) unlocked_total += now() - unlocked_since, unlock_count++;
    unlocked_since = 0;
    real(state);
}

// Called after each loop that asked for several threads. `times` has the start of each part, and
// then the end of the last.
void (*report)(const double *times, long n_parts, int n_threads);

static __thread struct {
    int size, member;
    bool is_dynamic;
    long next, end, stride, n_times;
    double *times;
} team = {.size = 1};

static void start_part(void) {
    if (team.size == 1) return;
    if (team.n_times % 4096 == 0)
        team.times = realloc(team.times, (team.n_times + 4096) * sizeof(double));
    team.times[team.n_times++] = now();
}

int omp_get_num_threads(void) { return team.size; }
int omp_get_thread_num(void) { return team.member; }
void GOMP_barrier(void) {}
void GOMP_loop_end_nowait(void) {}

bool GOMP_loop_nonmonotonic_dynamic_next(long *first, long *last) {
    if (team.next >= team.end) return false;
    start_part();
    *first = team.next;
    *last = team.next = team.next + team.stride < team.end ? team.next + team.stride : team.end;
    return true;
}

bool GOMP_loop_nonmonotonic_dynamic_start(long start, long end, long step, long chunk, long *first,
                                          long *last) {
    if (!team.is_dynamic) team.next = start, team.end = end, team.stride = step * chunk;
    team.is_dynamic = true;
    return GOMP_loop_nonmonotonic_dynamic_next(first, last);
}

void GOMP_parallel(void (*body)(void *), void *data, unsigned n_threads, unsigned flags) {
    __typeof__(team) outer = team;
    team = (__typeof__(team)){.size = n_threads ? n_threads : 1};
    // The first member takes every chunk of a dynamic loop.
    for (; team.member < team.size && !team.is_dynamic; team.member++) {
        start_part();
        body(data);
    }
    start_part();
    __typeof__(team) done = team;
    team = outer;
    if (report && done.size > 1) report(done.times, done.n_times - 1, done.size);
    free(done.times);
}
