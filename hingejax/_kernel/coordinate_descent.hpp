// Coordinate descent on Newton's quadratic model of a smooth loss, with an elastic net.
//
// For a change `U = X D` of the scores, the model's gradient changes by `X^T (H U)`. With one
// score, `H U = second * U`. For log loss, `H U = weight * p * (U - mean)`, where `mean = sum_k p_k
// U_k`. Within one class the second looks like the first, so the classes take turns.
#pragma once

#include "penalties.hpp"

namespace hingejax {

// The weights that may move, in order of class.
struct Coordinates {
  const Index* starts;           // of each class's coordinates
  const std::int32_t* features;  // rows of the transposed matrix
  const double *correlation, *threshold, *curvature;
  double* diagonal;  // of the loss's Hessian; negative until it is first needed
  double* weights;
};

// One pass over `[first, last)`, which keeps `response`, the class's row of `H U`, up to date.
// Returns the largest violation of optimality that it met, and adds the model's fall to `gain`.
template <class Matrix>
double descend(const Matrix& columns, const Coordinates& at, Index first, Index last,
               const double* second, double* response, double& gain) {
  double worst = 0;
  for (Index c = first; c < last; ++c) {
    const auto column = columns.row(at.features[c]);
    if (at.diagonal[c] < 0) at.diagonal[c] = column.squared_norm(second);
    const double stiffness = at.diagonal[c] + at.curvature[c], old = at.weights[c];
    if (!(stiffness > 0)) continue;
    const double correlation = at.correlation[c] - column.dot(response);
    const double best =
        soft_threshold(at.diagonal[c] * old + correlation, at.threshold[c]) / stiffness;
    if (best == old) continue;
    column.add_to(response, best - old, second);
    at.weights[c] = best;
    gain += stiffness * (best - old) * (best - old) / 2;
    if (at.threshold[c] > 0)
      worst = std::max(worst, stiffness * std::abs(best - old) / at.threshold[c]);
  }
  return worst;
}

// The same for one class of log loss. `share` is its `p * U`, which `mean` sums over the classes.
template <class Matrix>
double descend_class(const Matrix& columns, const Coordinates& at, Index first, Index last,
                     const double* example_weights, const double* p, double* __restrict share,
                     double* __restrict mean, double* __restrict scratch, double& gain) {
  const Index examples = columns.columns;
  double *second = scratch, *response = scratch + examples;
  const auto rest = [&](Index i) { return example_weights[i] * std::max(1 - p[i], 1e-10); };
  const auto before = [&](Index i) { return example_weights[i] * (share[i] - p[i] * mean[i]); };
#pragma omp simd
  for (Index i = 0; i < examples; ++i) second[i] = p[i] * rest(i), response[i] = before(i);
  const double worst = descend(columns, at, first, last, second, response, gain);
#pragma omp simd
  for (Index i = 0; i < examples; ++i) {
    const double change = (response[i] - before(i)) / (rest(i) + 1e-300);
    share[i] += change, mean[i] += change;
  }
  return worst;
}

}  // namespace hingejax
