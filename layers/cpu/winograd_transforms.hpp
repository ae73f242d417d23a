// The matrices of Winograd's F(4, 3), which gets 4 outputs of a 3-tap filter
// from 6 products: y = kOutput ((kFilter w) * (kInput x)).
#ifndef SLDNET_CPU_WINOGRAD_TRANSFORMS_HPP_
#define SLDNET_CPU_WINOGRAD_TRANSFORMS_HPP_

#include <array>

#include "cpu/parallel.hpp"

namespace sldnet::winograd {

constexpr int kTaps = 3, kOutputs = 4, kPoints = kTaps + kOutputs - 1;
// Where the polynomials are evaluated; the last point is infinity. These round
// less than the usual 1 and 2.
constexpr std::array<double, kPoints - 1> kFinite{0, 0.625, -0.625, 1.5, -1.5};

template <std::size_t rows, std::size_t columns>
using Table = std::array<std::array<double, columns>, rows>;

template <std::size_t rows, std::size_t columns>
constexpr Table<columns, rows> Transposed(const Table<rows, columns>& table) {
  Table<columns, rows> result{};
  for (std::size_t i = 0; i < rows; ++i) {
    for (std::size_t j = 0; j < columns; ++j) result[j][i] = table[i][j];
  }
  return result;
}

// From a polynomial's coefficients to its value at each point. `lagrange`
// divides each by the point's differences from the others.
template <int terms>
constexpr Table<kPoints, terms> Evaluation(bool lagrange) {
  Table<kPoints, terms> table{};
  for (std::size_t point = 0; point < kFinite.size(); ++point) {
    double factor = 1;
    for (const double other : kFinite) {
      if (lagrange && other != kFinite[point]) factor /= kFinite[point] - other;
    }
    for (int term = 0; term < terms; ++term, factor *= kFinite[point]) {
      table[point][term] = factor;
    }
  }
  table[kPoints - 1][terms - 1] = 1;
  return table;
}

// For each point, the polynomial whose roots are the other finite points.
constexpr Table<kPoints, kPoints> Interpolation() {
  Table<kPoints, kPoints> table{};
  for (std::size_t point = 0; point < kPoints; ++point) {
    auto& terms = table[point];
    terms[0] = 1;
    for (std::size_t root = 0; root < kFinite.size(); ++root) {
      if (root == point) continue;
      for (int i = kPoints - 1; i >= 0; --i) {
        terms[i] = (i > 0 ? terms[i - 1] : 0) - kFinite[root] * terms[i];
      }
    }
  }
  return table;
}

inline constexpr auto kInput = Interpolation();
inline constexpr auto kFilter = Evaluation<kTaps>(true);
inline constexpr auto kFilterGradient = Transposed(kFilter);
inline constexpr auto kOutputGradient = Evaluation<kOutputs>(false);
inline constexpr auto kOutput = Transposed(kOutputGradient);

// to(i)[c] = the sum over j of table[i][j] * from(j)[c]. Unrolling makes the
// factors constants, and drops those that are zero.
template <const auto& table, typename From, typename To>
void TransformLine(const From& from, const To& to, int count) {
  constexpr int rows = table.size(), columns = table[0].size();
  const float* in[columns];
  float* out[rows];
  for (int j = 0; j < columns; ++j) in[j] = from(j);
  for (int i = 0; i < rows; ++i) out[i] = to(i);
#pragma omp simd
  for (int c = 0; c < count; ++c) {
#pragma GCC unroll 6
    for (int i = 0; i < rows; ++i) {
      float sum = -0.f;  // Unlike +0, the compiler may leave this one out.
#pragma GCC unroll 6
      for (int j = 0; j < columns; ++j) {
        if (table[i][j] != 0) sum += float(table[i][j]) * in[j][c];
      }
      out[i][c] = sum;
    }
  }
}

// Applies the table along both axes of a square. from(y, x) and to(y, x) point
// to the `channels` values of a cell.
template <const auto& table, typename From, typename To>
void Transform(const From& from, const To& to, Index channels) {
  constexpr int rows = table.size(), columns = table[0].size(), kRun = 64;
  alignas(64) float half[rows][columns][kRun];
  for (Index c = 0; c < channels; c += kRun) {
    const int count = std::min<Index>(kRun, channels - c);
    for (int x = 0; x < columns; ++x) {
      TransformLine<table>([&](int y) { return from(y, x) + c; },
                           [&](int y) { return half[y][x]; }, count);
    }
    for (int y = 0; y < rows; ++y) {
      TransformLine<table>([&](int x) { return half[y][x]; },
                           [&](int x) { return to(y, x) + c; }, count);
    }
  }
}

}  // namespace sldnet::winograd

#endif  // SLDNET_CPU_WINOGRAD_TRANSFORMS_HPP_
