// Moves columns between the caller's arrays and a panel, whose rows have an order of their own.
#pragma once
#include <array>

#include "parts.h"
#include "simd.h"

// Up to 16 columns of an array with any strides, which count in bytes.
struct Columns {
    char* data;
    int64_t row_stride, column_stride;
    int count;

    INLINE double& at(int64_t row, int k) const {
        return *(double*)(data + row * row_stride + k * column_stride);
    }
    // A row can reach into three cache lines.
    INLINE void fetch(int64_t row) const {
        for (int k : {0, count / 2, count - 1}) __builtin_prefetch(&at(row, k));
    }
};

// Rows in a part: enough to outweigh the cost of handing them out.
static const int64_t MOVED_ROWS = 1024;

// panel[i] = from[rows[i]] / scale, padded with zeros. With no scale, it is 1.
static void gather_columns(const Columns from, const int32_t* rows, int64_t n, const double* scale,
                           double* panel, int width, int n_threads) {
    double factor[16];
    for (int k = 0; k < width; k++) factor[k] = scale ? 1 / scale[k] : 1;
    in_parts(n, MOVED_ROWS, n_threads, [=](int64_t start, int64_t stop) {
        for (int64_t i = start; i < stop; i++) {
            from.fetch(rows[std::min(i + 8, n - 1)]);
            for (int k = 0; k < width; k++)
                panel[i * width + k] = k < from.count ? from.at(rows[i], k) * factor[k] : 0;
        }
    });
}

// to[rows[i]] = panel[i] * scale.
static void scatter_columns(const Columns to, const int32_t* rows, int64_t n, const double* scale,
                            const double* panel, int width, int n_threads) {
    in_parts(n, MOVED_ROWS, n_threads, [=](int64_t start, int64_t stop) {
        for (int64_t i = start; i < stop; i++) {
            to.fetch(rows[std::min(i + 8, n - 1)]);
            for (int k = 0; k < to.count; k++) to.at(rows[i], k) = panel[i * width + k] * scale[k];
        }
    });
}

// Scales each column to length 1, and writes the lengths. Row i counts repeats[i] times, or once.
static void normalize_columns(double* panel, int64_t n, int width, const int64_t* repeats,
                              double* lengths, int n_threads) {
    typedef std::array<double, 16> Row;
    std::vector<Row> by_part(n / MOVED_ROWS + 1);
    // Folds each value into its column's figure for its part.
    auto fold = [&](auto add) {
        in_parts(n, MOVED_ROWS, n_threads, [&](int64_t start, int64_t stop) {
            Row figures = {};
            for (int64_t i = start; i < stop; i++)
                for (int k = 0; k < width; k++) add(figures[k], panel[i * width + k], i, k);
            by_part[start / MOVED_ROWS] = figures;
        });
    };
    Row factor = {}, squares = {};
    // Scaled before it is squared, since a column can be as faint as 1e-300.
    fold([](double& top, double value, int64_t, int) { top = std::max(top, std::abs(value)); });
    for (const Row& tops : by_part)
        for (int k = 0; k < width; k++) factor[k] = std::max(factor[k], tops[k]);
    for (double& top : factor) top = 1 / std::max(top, 1e-300);
    fold([=](double& sum, double value, int64_t i, int k) {
        sum += (repeats ? repeats[i] : 1) * ((value * factor[k]) * (value * factor[k]));
    });
    for (const Row& sums : by_part)
        for (int k = 0; k < width; k++) squares[k] += sums[k];
    for (int k = 0; k < width; k++) {
        factor[k] = squares[k] > 0 ? factor[k] / std::sqrt(squares[k]) : 1;
        lengths[k] = 1 / factor[k];
    }
    fold([=](double&, double& value, int64_t, int k) { value *= factor[k]; });
}
