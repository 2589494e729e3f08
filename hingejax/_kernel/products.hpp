// Products with a sparse matrix of examples. Those with a dense one are BLAS's work.
#pragma once

#include <tuple>
#include <utility>

#include "sparse.hpp"

namespace hingejax {

// `scores = X[first:last] W`
inline void times(const Sparse& X, Index first, Index last, const double* weights, Index classes,
                  double* scores) {
  for (Index i = first; i < last; ++i, scores += classes) {
    if (classes == 1) {
      *scores = X.row(i).dot(weights);
      continue;
    }
    if (i + 1 < last) X.row(i + 1).prefetch_rows(weights, classes);
    X.row(i).times(weights, classes, classes, scores);
  }
}

// Sparse weights, laid out for products. Frequent features have a weight for most classes and take
// most of the time, so their rows are dense.
class SparseWeights {
 public:
  explicit SparseWeights(const Sparse& weights)
      : features(weights.rows), classes(weights.columns), rows(features) {
    for (Index j = 0; j < features; ++j) {
      const SparseRow row = weights.row(j);
      if (6 * row.size < classes) {
        rows[j] = {static_cast<std::int32_t>(entries.size()), static_cast<std::int32_t>(row.size)};
        for (Index e = 0; e < row.size; ++e) entries.push_back({row.values[e], row.indices[e]});
        continue;
      }
      rows[j] = {static_cast<std::int32_t>(std::ssize(dense) / classes), is_dense};
      dense.resize(dense.size() + classes);
      row.add_to(&dense[dense.size() - classes], 1);
    }
  }

  // `scores = X[first:last] W`
  void times(const Sparse& X, Index first, Index last, double* scores) const {
    std::vector<std::int32_t> places, rare;
    std::vector<double> values;
    for (Index i = first; i < last; ++i, scores += classes) {
      const SparseRow x = X.row(i), next = X.row(std::min(i + 1, last - 1)),
                      later = X.row(std::min(i + 2, last - 1));
      for (Index e = 0; e < later.size; ++e) prefetch(&rows[later.indices[e]]);
      for (Index e = 0; e < next.size; ++e) {
        const Row row = rows[next.indices[e]];
        prefetch(entries.data() + (row.size > 0 ? row.first : 0));
      }

      if (std::ssize(places) < x.size)
        places.resize(x.size), rare.resize(x.size), values.resize(x.size);
      Index frequent = 0, few = 0;
      for (Index e = 0; e < x.size; ++e) {  // without a branch to mispredict
        const Row row = rows[x.indices[e]];
        places[frequent] = row.first, values[frequent] = x.values[e],
        rare[few] = static_cast<std::int32_t>(e);
        frequent += row.size == is_dense, few += row.size > 0;
      }
      SparseRow{places.data(), values.data(), frequent}.times(dense.data(), classes, classes,
                                                              scores);
      for (const std::int32_t e : std::span(rare).first(few)) {
        const Row row = rows[x.indices[e]];
        for (const Entry& entry : std::span(entries).subspan(row.first, row.size))
          scores[entry.column] += x.values[e] * entry.value;
      }
    }
  }

  const Index features, classes;

 private:
  static constexpr std::int32_t is_dense = -1;
  struct Row {
    std::int32_t first, size;
  };  // among `entries`, or else a row of `dense`
  struct [[gnu::packed]] Entry {
    double value;
    std::int32_t column;
  };
  std::vector<Row> rows;
  std::vector<Entry> entries;
  std::vector<double> dense;
};

// `sums += X[first:last]^T (example_weights * residual[first:last])`, for one of the `parts` into
// which the features are dealt. Runs of them stay together, so that parts share few lines of cache.
inline void add_transposed_times(const Sparse& X, Index first, Index last, const double* residual,
                                 const double* example_weights, Index classes, Index part,
                                 Index parts, double* sums) {
  constexpr int run = 8;
  std::vector<std::uint8_t> is_own(parts > 1 ? X.columns / run + 1 : 0);
  for (Index at = part; at < std::ssize(is_own); at += parts) is_own[at] = 1;
  std::vector<std::int32_t> indices[2];
  std::vector<double> values[2];
  const auto own_entries = [&](Index i) -> SparseRow {
    const SparseRow x = X.row(i);
    if (parts == 1) return x;
    auto [to_index, to_value] = std::tie(indices[i % 2], values[i % 2]);
    if (std::ssize(to_index) < x.size) to_index.resize(x.size), to_value.resize(x.size);
    Index count = 0;
    for (Index e = 0; e < x.size; ++e)  // without a branch to mispredict
      to_index[count] = x.indices[e], to_value[count] = x.values[e],
      count += is_own[x.indices[e] / run];
    return {to_index.data(), to_value.data(), count};
  };
  SparseRow next = first < last ? own_entries(first) : SparseRow{};
  for (Index i = first; i < last; ++i) {
    const SparseRow x = std::exchange(next, i + 1 < last ? own_entries(i + 1) : SparseRow{});
    if (classes > 1) next.prefetch_rows(sums, classes);
    if (const double weight = example_weights[i]; weight != 0)
      x.add_outer(sums, classes, classes, residual + i * classes, [=](Index) { return weight; });
  }
}

// Copies the entries of the `kept` columns, without a branch to mispredict. The outputs need room
// for all of `X`.
inline void select_columns(const Sparse& X, std::span<const std::int32_t> kept, Index* starts,
                           std::int32_t* indices, double* values) {
  std::vector<std::int32_t> places(X.columns, -1);
  for (std::int32_t place = 0; const std::int32_t j : kept) places[j] = place++;
  Index count = starts[0] = 0;
  for (Index i = 0; i < X.rows; starts[++i] = count) {
    const SparseRow x = X.row(i);
    for (Index e = 0; e < x.size; ++e) {
      const std::int32_t place = places[x.indices[e]];
      indices[count] = place, values[count] = x.values[e], count += place >= 0;
    }
  }
}

// Adds up each column's weighted squares, and its weighted count of nonzero entries.
template <class Matrix>
void add_moments(const Matrix& X, const double* example_weights, double* __restrict squares,
                 double* __restrict counts) {
  for (Index i = 0; i < X.rows; ++i) {
    const auto x = X.row(i);
    const double weight = example_weights[i];
    if (weight == 0) continue;
    for (Index e = 0; e < x.size; ++e) {
      squares[x.column(e)] += weight * x.values[e] * x.values[e];
      counts[x.column(e)] += x.values[e] != 0 ? weight : 0;
    }
  }
}

}  // namespace hingejax
