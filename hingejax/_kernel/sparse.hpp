// A sparse matrix, in compressed rows.
#pragma once

#include <functional>

#include "vectors.hpp"

namespace hingejax {

struct SparseRow {
  const std::int32_t* indices;
  const double* values;
  Index size;

  Index column(Index entry) const { return indices[entry]; }

  void prefetch() const {
    hingejax::prefetch(indices, std::min<Index>(size + 15, 128));
    hingejax::prefetch(values, std::min<Index>(size + 7, 128));
  }

  double dot(const double* vector) const {
    double sums[4] = {};
    Index e = 0;
    for (; e + 4 <= size; e += 4)
      for (int part = 0; part < 4; ++part)
        sums[part] += values[e + part] * vector[indices[e + part]];
    for (; e < size; ++e) sums[0] += values[e] * vector[indices[e]];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  // `sum_j x_j^2 scales_j`
  double squared_norm(const double* scales) const {
    double sum = 0;
    for (Index e = 0; e < size; ++e) sum += values[e] * values[e] * scales[indices[e]];
    return sum;
  }

  // `vector += factor * scales * x`
  void add_to(double* vector, double factor, const double* scales) const {
    for (Index e = 0; e < size; ++e) vector[indices[e]] += factor * scales[indices[e]] * values[e];
  }

  void add_to(double* vector, double factor) const {
    for (Index e = 0; e < size; ++e) vector[indices[e]] += factor * values[e];
  }

  // `scores = x W`, for `count` of the columns of a matrix whose rows are `stride` long.
  template <class Map = std::identity>
  void times(const double* matrix, Index stride, Index count, double* scores, Map map = {}) const {
    in_pieces(count, [&]<int Count, class Lanes>(Piece<Count, Lanes> piece) {
      Lanes sums[Count] = {};
      for (Index e = 0; e < size; ++e) {
        const double* from = matrix + indices[e] * stride;
#pragma GCC unroll 16
        for (int r = 0; r < Count; ++r) sums[r] += map(values[e]) * load<Lanes>(from + piece.at(r));
      }
#pragma GCC unroll 16
      for (int r = 0; r < Count; ++r) store(scores + piece.at(r), sums[r]);
    });
  }

  // `W += (scale(j) x_j)^T change`, for the same shape of `W`. A feature's scale is one number, or
  // points to one for each column.
  template <class Scale>
  void add_outer(double* matrix, Index stride, Index count, const double* change,
                 const Scale& scale) const {
    in_pieces(count, [&, x = *this]<int Count, class Lanes>(Piece<Count, Lanes> piece) {
      Lanes part[Count];
#pragma GCC unroll 16
      for (int r = 0; r < Count; ++r) part[r] = load<Lanes>(change + piece.at(r));
      for (Index e = 0; e < x.size; ++e) {
        double* to = matrix + x.indices[e] * stride;
        const auto sum = [&, value = x.values[e], by = scale(x.indices[e])](int r) -> Lanes {
          if constexpr (std::is_pointer_v<decltype(by)>)
            return load<Lanes>(to + piece.at(r)) + value * load<Lanes>(by + piece.at(r)) * part[r];
          else
            return load<Lanes>(to + piece.at(r)) + value * by * part[r];
        };
        const Lanes last = sum(Count - 1);  // before what it overlaps has changed
#pragma GCC unroll 16
        for (int r = 0; r < Count - 1; ++r) store(to + piece.at(r), sum(r));
        store(to + piece.last, last);
      }
    });
  }

  template <class T>
  void prefetch_rows(const T* table) const {
    for (Index e = 0; e < std::min<Index>(size, 64); ++e) hingejax::prefetch(table + indices[e]);
  }

  // Asks for the rows of `W` that this row will need.
  void prefetch_rows(const double* matrix, Index stride) const {
    for (Index e = 0; e < std::min<Index>(size, 64); ++e)
      hingejax::prefetch(matrix + indices[e] * stride, std::min<Index>(stride + 7, 128));
  }
};

struct Sparse {
  const Index* starts;
  const std::int32_t* indices;
  const double* values;
  Index rows, columns;

  SparseRow row(Index i) const {
    return {indices + starts[i], values + starts[i], starts[i + 1] - starts[i]};
  }
  void prefetch_start(Index i) const { hingejax::prefetch(starts + i); }
};

}  // namespace hingejax
