// A dense matrix, row after row.
#pragma once

#include "vectors.hpp"

namespace hingejax {

struct DenseRow {
  const double* values;
  Index size;

  Index column(Index entry) const { return entry; }
  void prefetch() const { hingejax::prefetch(values, std::min<Index>(size, 128)); }

  double dot(const double* vector) const {
    return sum_of(size, [&]<class Lanes>(Index j, Lanes) {
      return load<Lanes>(values + j) * load<Lanes>(vector + j);
    });
  }

  // `sum_j x_j^2 scales_j`
  double squared_norm(const double* scales) const {
    return sum_of(size, [&]<class Lanes>(Index j, Lanes) {
      return load<Lanes>(values + j) * load<Lanes>(values + j) * load<Lanes>(scales + j);
    });
  }

  // `vector += factor * scales * x`
  void add_to(double* __restrict vector, double factor, const double* scales) const {
    for (Index j = 0; j < size; ++j) vector[j] += factor * scales[j] * values[j];
  }

  void add_to(double* __restrict vector, double factor) const {
    for (Index j = 0; j < size; ++j) vector[j] += factor * values[j];
  }
};

struct Dense {
  const double* values;
  Index rows, columns;

  DenseRow row(Index i) const { return {values + i * columns, columns}; }
  void prefetch_start(Index) const {}
};

}  // namespace hingejax
