// The elastic net's prox in the metric `I + B B^T`, where `B` has few columns, for one class.
//
// With a multiplier `z = B^T (u - v)`, the result is `u = shrink * soft_threshold(v - B z)`. The
// dual in `z` is concave and piecewise quadratic, so Newton's method ends once the face stops
// changing.
#pragma once

#include "dense.hpp"
#include "penalties.hpp"

namespace hingejax {

class CoupledProx {
 public:
  CoupledProx(Dense B, const double* threshold, const double* shrink)
      : B(B), threshold(threshold), shrink(shrink), rank(B.columns) {}

  // `u` holds a guess, of which only the signs matter, and receives the result.
  void operator()(const double* v, double* u) {
    std::copy_n(v, B.rows, moved.begin());
    std::ranges::fill(z, 0);
    for (int step = 0; step < 200; ++step) {
      newton_step(v, u);
      for (Index j = 0; j < B.rows; ++j) along[j] = B.row(j).dot(change.data());
      const double length = step == 0 ? 1 : best_length(v);
      bool same_face = true;
      for (Index j = 0; j < B.rows; ++j) {
        const double next = at(j, length);
        same_face &= (next > 0) == (u[j] > 0) && (next < 0) == (u[j] < 0);
        u[j] = next, moved[j] -= length * along[j];
      }
      for (Index a = 0; a < rank; ++a) z[a] += length * change[a];
      if (same_face) return;
    }
  }

 private:
  double at(Index j, double length) const {
    return shrink[j] * soft_threshold(moved[j] - length * along[j], threshold[j]);
  }

  // Sets `change` to the step that would be exact if the result had the signs of `u`.
  void newton_step(const double* v, const double* u) {
    std::ranges::fill(hessian, 0);
    for (Index a = 0; a < rank; ++a) change[a] = -z[a], hessian[a * rank + a] = 1;
    for (Index j = 0; j < B.rows; ++j) {
      const DenseRow b = B.row(j);
      const double slope = u[j] != 0 || threshold[j] == 0 ? shrink[j] : 0;
      b.add_to(change.data(), slope * (moved[j] - std::copysign(threshold[j], u[j])) - v[j]);
      for (Index a = 0; slope > 0 && a < rank; ++a)
        b.add_to(&hessian[a * rank], slope * b.values[a]);
    }
    for (Index a = 0; a < rank; ++a)  // Gaussian elimination, which needs no pivoting here
      for (Index other = 0; other < rank; ++other) {
        if (other == a) continue;
        const double share = hessian[other * rank + a] / hessian[a * rank + a];
        DenseRow{&hessian[a * rank], rank}.add_to(&hessian[other * rank], -share);
        change[other] -= share * change[a];
      }
    for (Index a = 0; a < rank; ++a) change[a] /= hessian[a * rank + a];
  }

  // The zero of the dual's derivative along `change`, by Newton's method within a bracket.
  double best_length(const double* v) const {
    const DenseRow direction{change.data(), rank};
    double low = 0, high = INFINITY, length = 1;
    for (int trial = 0; trial < 50; ++trial) {
      double bend = direction.dot(change.data()), slope = -direction.dot(z.data()) - length * bend;
#pragma omp simd reduction(+ : bend, slope)
      for (Index j = 0; j < B.rows; ++j) {
        const double u = at(j, length);
        slope += along[j] * (u - v[j]), bend += u != 0 ? shrink[j] * along[j] * along[j] : 0;
      }
      if (!(std::abs(slope) > 1e-9 * bend * length)) break;
      (slope > 0 ? low : high) = length;
      length += slope / bend;
      if (!(low < length && length < high)) length = (low + high) / 2;
    }
    return length;
  }

  Dense B;
  const double *threshold, *shrink;
  Index rank;
  using Numbers = std::vector<double>;
  Numbers z = Numbers(rank), change = Numbers(rank), hessian = Numbers(rank * rank);
  Numbers moved = Numbers(B.rows), along = Numbers(B.rows);  // `v - B z`, and `B change`
};

}  // namespace hingejax
