// The exact breakpoint search along the ray `t W`, for hinge loss.
#pragma once

#include "vectors.hpp"

namespace hingejax {

// The `t >= 0` that minimizes `sum_i weight_i max(0, 1 - t margin_i) + linear t + quadratic t^2`.
// The derivative is a staircase plus a ramp. Selecting medians finds its zero with no sort.
inline double best_multiple(const double* margins, const double* example_weights, Index examples,
                            double linear, double quadratic) {
  struct Breakpoint {
    double place, jump;
  };
  std::vector<Breakpoint> points;
  double slope = linear, low = 0, high = INFINITY;  // `slope` is the staircase just right of `low`
  for (Index i = 0; i < examples; ++i) {
    const double jump = example_weights[i] * margins[i];
    slope -= jump;
    if (jump > 0) points.push_back({1 / margins[i], jump});
  }
  for (auto first = points.begin(), last = points.end(); first < last;) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, [](auto a, auto b) { return a.place < b.place; });
    double after = slope;
    for (auto point = first; point <= middle; ++point) after += point->jump;
    if (after + 2 * quadratic * middle->place < 0)
      slope = after, low = middle->place, first = middle + 1;
    else
      high = middle->place, last = middle;
  }
  if (quadratic > 0) return std::min(std::max(-slope / (2 * quadratic), low), high);
  return slope < 0 && high < INFINITY ? high : low;
}

}  // namespace hingejax
