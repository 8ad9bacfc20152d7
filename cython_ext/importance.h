// Vertex importance (Oh and Yang), and the two iterations that recompute it at every sweep.
#pragma once
#include "sweep.h"

enum Criterion { MINMAX, AMBIGUITY, KLD, VARIANCE };

// log x for x >= 0, to 1e-14 and finite at 0. libm's log would cost more than the sweep itself.
static INLINE Simd<double>::vector logarithm(Simd<double>::vector x) {
    typedef Simd<double>::vector doubles;
    typedef Simd<uint64_t>::vector words;
    const words bits = (words)x + (0x3ff0000000000000 - 0x3fe6a09e667f3bcd);
    const doubles exponent = (doubles)(bits >> 52 | 0x4330000000000000) - (4503599627370496.0 + 1023);
    const doubles mantissa = (doubles)((bits & 0x000fffffffffffff) + 0x3fe6a09e667f3bcd);
    const doubles z = (mantissa - 1) / (mantissa + 1), z2 = z * z, z4 = z2 * z2, z8 = z4 * z4;
    const doubles low = (2 + z2 * (2. / 3)) + z4 * (2. / 5 + z2 * (2. / 7));
    const doubles high = (2. / 9 + z2 * (2. / 11)) + z4 * (2. / 13 + z2 * (2. / 15));
    return exponent * 0.6931471805599453 + z * (low + z8 * high);
}

// The importance of four rows at once, before KLD and variance are divided by their largest.
// A zero row gives -1.
static INLINE Simd<double>::vector sureness(int criterion, const double* const row[4], int64_t c) {
    typedef Simd<double>::vector doubles;
#define COLUMN(k) doubles{row[0][k], row[1][k], row[2][k], row[3][k]}
    doubles total = {}, top = {}, second = {}, least = COLUMN(0), sure = {};
    for (int64_t k = 0; k < c; k++) {
        const doubles value = COLUMN(k), lower = value < top ? value : top;
        total += value;
        second = lower > second ? lower : second;
        top = value > top ? value : top;
        least = value < least ? value : least;
    }
    const auto filled = total > 1e-300;
    if (criterion == MINMAX || criterion == AMBIGUITY) {
        sure = 1 - (criterion == MINMAX ? least : second) / (filled ? top : 1 - doubles{});
    } else {
        const doubles factor = (double)c / (filled ? total : 1 - doubles{});
        for (int64_t k = 0; k < c; k++) {
            const doubles ratio = COLUMN(k) * factor;
            sure += criterion == KLD ? ratio * logarithm(ratio) : (ratio - 1) * (ratio - 1);
        }
    }
#undef COLUMN
    return filled ? (sure > 0 ? sure : doubles{}) : -1 - doubles{};
}

static INLINE double importance_of(double sure, double inverse_top) {
    return sure < 0 ? 1 : sure * inverse_top;
}

struct Sweep {
    Csr matrix;
    int criterion;
    int64_t c;
    const uint8_t* active;  // the rows that change, and over which the largest sureness is taken
    const double* source;   // LS: (1 - a) Y. GRF: the restart term, one row for all
    double damping, inverse_top;
    const double *scores, *sure;
    double* next;
};

// What a block adds up: the squared change, the squared size, (a slot for the caller), column sums.
static INLINE void finish_row(const Sweep& s, int64_t i, double* __restrict sums) {
    const double *old = s.scores + i * s.c, *row = s.next + i * s.c;
    double change = 0, size = 0;
#pragma omp simd reduction(+ : change, size)
    for (int64_t k = 0; k < s.c; k++) {
        change += (row[k] - old[k]) * (row[k] - old[k]);
        size += old[k] * old[k];
        sums[3 + k] += row[k];
    }
    sums[0] += change, sums[1] += size;
}

// Apart from the products, whose cache misses would stall behind these long dependent chains.
CLONED double sureness_rows(int criterion, const double* scores, int64_t c, const uint8_t* active,
                            double* sure, int64_t start, int64_t stop) {
    double top = 0;
    for (int64_t i = start; i < stop; i += 4) {
        const double* rows[4];
        for (int k = 0; k < 4; k++) rows[k] = scores + (i + k < stop ? i + k : i) * c;
        const auto four = sureness(criterion, rows, c);
        for (int k = 0; k < 4 && i + k < stop; k++) {
            sure[i + k] = active[i + k] ? four[k] : -1;
            top = sure[i + k] > top ? sure[i + k] : top;
        }
    }
    return top;
}

// GRF: the importance-weighted mean of the neighbours. Keeping a tenth of the old row ends cycles.
CLONED void harmonic_rows(const Sweep s, double* scratch, double* sums, int64_t start, int64_t stop) {
    FlushSubnormals flush;
    for (int64_t i = start; i < stop; i++) {
        const double* old = s.scores + i * s.c;
        double *row = s.next + i * s.c, total = 0;
        const int64_t first = s.matrix.indptr[i], count = s.matrix.indptr[i + 1] - first;
        for (int64_t e = 0; e < count && s.active[i]; e++) {
            const double sure = s.sure[s.matrix.indices[first + e]];
            total += scratch[e] = s.matrix.values[first + e] * importance_of(sure, s.inverse_top);
        }
        if (total > 1e-300) {
            const int64_t bounds[2] = {0, count};
            gather_row(Csr{bounds, s.matrix.indices + first, scratch}, 0, s.scores, s.c, row);
            const double factor = 0.9 * s.damping / total;
            for (int64_t k = 0; k < s.c; k++) row[k] = 0.1 * old[k] + factor * row[k] + 0.9 * s.source[k];
        } else {
            std::memcpy(row, old, s.c * sizeof(double));
        }
        finish_row(s, i, sums);
    }
}

// LS: a row listens to its neighbours as far as it is important, and otherwise keeps its scores.
CLONED void spreading_rows(const Sweep s, double* sums, int64_t start, int64_t stop) {
    FlushSubnormals flush;
    for (int64_t i = start; i < stop; i++) {
        const double *old = s.scores + i * s.c, *source = s.source + i * s.c;
        double* row = s.next + i * s.c;
        const double weight = importance_of(s.sure[i], s.inverse_top);
        gather_row(s.matrix, i, s.scores, s.c, row);
        for (int64_t k = 0; k < s.c; k++)
            row[k] = s.damping * (weight * row[k] + (1 - weight) * old[k]) + source[k];
        finish_row(s, i, sums);
    }
}
