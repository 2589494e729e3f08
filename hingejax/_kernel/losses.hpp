// What the methods need of each loss, for one example. `losses/` has the formulas that judge.
//
// The residual is the label's target minus the dual point. `step` moves it so as to raise the dual
// objective, given that each score rises by `curvature` for each unit that its residual does.
// `derivatives` returns the loss, and gives its negative gradient and its second derivative.
#pragma once

#include "vectors.hpp"

namespace hingejax {

// The classes of one example that a step may move. With one score, `own` is the label, 0 or 1; in a
// regression it is the example's place among the loss's `labels`.
struct Example {
  Index size, own;
  double *scores, *curvatures;  // a step may overwrite both
  const double* residual;
};

// Roughly, before a step: the loss, and its excess over the dual's term. Hinge loss gives neither.
struct Measures {
  double loss = 0, gap = 0;
};

// Sets the label's residual to the sum of the rivals' mass, which keeps the digits of a tiny one.
inline void close_simplex(const Example& example, double* residual, bool label_is_empty = false) {
  residual[example.own] = 0;
  const double mass =
      -sum_of(example.size, [&]<class Lanes>(Index k, Lanes) { return load<Lanes>(residual + k); });
  const bool rescale = mass > 1 || (label_is_empty && mass > 0);
  if (rescale)
    for (Index k = 0; k < example.size; ++k) residual[k] /= mass;
  residual[example.own] = rescale ? 1 : mass;
}

// Writes the softmax of `scores`, and returns the logarithm of its denominator.
inline double softmax(const double* scores, Index size, double* __restrict shares) {
  double largest = scores[0];
#pragma omp simd reduction(max : largest)
  for (Index k = 0; k < size; ++k) largest = largest > scores[k] ? largest : scores[k];
  for (Index k = 0; k < size; ++k) shares[k] = exp_of_negative(scores[k] - largest);
  const double total =
      sum_of(size, [&]<class Lanes>(Index k, Lanes) { return load<Lanes>(shares + k); });
  const double scale = 1 / total;
  for (Index k = 0; k < size; ++k) shares[k] *= scale;
  return largest + std::log(total);
}

// A term of the Kullback-Leibler divergence, to some tens of percent, from a rough `log(dual / p)`.
inline double divergence(double dual, double p, double log_ratio) {
  return (dual - p) * (dual - p) * std::max(log_ratio / 2, 1.0) / (dual + p + 1e-300);
}

struct Hinge {
  static constexpr bool is_smooth = false;

  // Exact. The classes that keep mass end at one level of gain, which Michelot's method finds.
  static Measures step(const Example& example, double* __restrict next) {
    const auto [size, own, gains, reach, residual] = example;
    const double own_score = gains[own];
    gains[own] -= 1;
    for (Index k = 0; k < size; ++k) gains[k] += 1 - own_score;
    if (size == 2) {
      const Index rival = 1 - own;
      next[own] = std::clamp(residual[own] + gains[rival] / (reach[0] + reach[1]), 0.0, 1.0);
      next[rival] = -next[own];
      return {};
    }
    // At a given level, class k has the mass `(top_k - level) * reach_k`, if that is positive.
    double level = -INFINITY, before;
    for (Index k = 0; k < size; ++k) gains[k] -= residual[k] * reach[k], reach[k] = 1 / reach[k];
    const double own_top = gains[own] + 1 / reach[own], own_reach = reach[own];
    do {
      double mass = 0, slope = 0;
      for (Index k = 0; k < size; ++k) {
        const double share = k != own && gains[k] > level ? reach[k] : 0;
        mass += share * gains[k], slope += share;
      }
      // The label's mass and the total of 1 cancel, and are left out to keep a tiny dual's digits.
      if (own_top > level)
        mass += own_reach * gains[own], slope += own_reach;
      else
        mass -= 1;
      before = level, level = slope > 0 ? mass / slope : level;
    } while (level > before);
    for (Index k = 0; k < size; ++k) next[k] = std::min((before - gains[k]) * reach[k], 0.0);
    close_simplex(example, next, own_top <= before);
    return {};
  }
};

struct Log {
  static constexpr bool is_smooth = true;

  // A Newton step, in which `1 / softness` stands for the entropy's curvature. A class with far too
  // much mass must fall in proportion to the logarithm of its excess.
  static Measures step(const Example& example, double* __restrict next) {
    const auto [size, own, scores, reach, residual] = example;
    const double normalizer = softmax(scores, size, next);
    double loss = normalizer - scores[own], gap = 0;
#pragma omp simd reduction(+ : gap)
    for (Index k = 0; k < size; ++k) {
      const double dual = (k == own ? 1.0 : 0.0) - residual[k];
      const double ratio = rough_log(std::abs(dual)) - (scores[k] - normalizer);
      const double excess = std::max(ratio, 1.0);
      gap += divergence(dual, next[k], ratio);
      const double softness = std::max(next[k] * excess, dual);  // times `excess`
      const double damping = 1 / (excess + reach[k] * softness);
      scores[k] = (next[k] - dual) * excess * damping, reach[k] = softness * damping;
    }
    const auto total = [&](const double* of) {
      return sum_of(example.size, [&]<class Lanes>(Index k, Lanes) { return load<Lanes>(of + k); });
    };
    const double level = total(scores) / total(reach);
    for (Index k = 0; k < size; ++k)
      next[k] = std::min(residual[k] - scores[k] + level * reach[k], 0.0);
    close_simplex(example, next);
    return {loss, gap};
  }

  // In place of the second derivative `diag(p) - p p^T`, it gives the probabilities `p`.
  static double derivatives(const double* scores, Index size, double label, double* residual,
                            double* probabilities) {
    const auto own = static_cast<Index>(label);
    const double loss = softmax(scores, size, probabilities) - scores[own];
    for (Index k = 0; k < size; ++k) residual[k] = -probabilities[k];
    close_simplex({size, own, nullptr, nullptr, nullptr}, residual);
    return residual[own] < 1e-4 ? -std::log1p(-residual[own]) : loss;
  }
};

// A loss of the margin, for labels 0 and 1. `Loss` sees the size of the residual, its "mass".
template <class Loss>
struct OfMargin {
  static Measures step(const Example& example, double* next) {
    const double sign = example.own ? 1 : -1, mass = sign * *example.residual;
    Measures measures;
    *next = sign * Loss::next_mass(sign * *example.scores, mass, *example.curvatures, measures);
    return measures;
  }

  static double derivatives(const double* score, Index, double label, double* residual,
                            double* second) {
    const double sign = 2 * label - 1, loss = Loss::at(sign * *score, *residual, *second);
    *residual *= sign;
    return loss;
  }
};

struct BinaryHinge : OfMargin<BinaryHinge> {
  static constexpr bool is_smooth = false;

  static double next_mass(double margin, double mass, double curvature, Measures&) {
    return std::clamp(mass + (1 - margin) / curvature, 0.0, 1.0);
  }
};

struct SquaredHinge : OfMargin<SquaredHinge> {
  static constexpr bool is_smooth = true;

  static double next_mass(double margin, double mass, double curvature, Measures& measures) {
    const double shortfall = std::max(1 - margin, 0.0);
    measures = {shortfall * shortfall, shortfall * shortfall - mass * (1 - margin - mass / 4)};
    return std::max(mass + (1 - margin - mass / 2) / (curvature + 0.5), 0.0);
  }

  static double at(double margin, double& mass, double& second) {
    mass = 2 * std::max(1 - margin, 0.0), second = margin < 1 ? 2 : 0;
    return mass * mass / 4;
  }
};

struct Logistic : OfMargin<Logistic> {
  static constexpr bool is_smooth = true;

  // A Newton step, with a slope of the sigmoid that holds all the way to the present mass.
  static double next_mass(double margin, double mass, double curvature, Measures& measures) {
    const double odds = exp_of_negative(-std::abs(margin)), larger = 1 / (1 + odds);
    const double wanted = margin > 0 ? odds * larger : larger;
    const double distance = std::abs(rough_log(std::abs(mass)) - rough_log(1 - mass) + margin);
    const double secant =
        std::max(mass * (1 - mass), std::abs(wanted - mass)) / std::max(distance, 1.0);
    measures.loss = std::max(-margin, 0.0) + odds * (6 + odds) / (6 + 4 * odds);
    measures.gap = divergence(mass, wanted, mass > wanted ? distance : 0) +
                   divergence(1 - mass, 1 - wanted, mass < wanted ? distance : 0);
    const bool crosses_half = (wanted > 0.5) != (mass > 0.5);
    const double slope = crosses_half ? 1 / std::max(distance, 4.0)
                                      : std::max(odds * larger * larger, std::min(secant, 0.25));
    return std::clamp(mass + (wanted - mass) / (1 + curvature * slope), 0.0, 1.0);
  }

  static double at(double margin, double& mass, double& second) {
    const double odds = exp_of_negative(-std::abs(margin)), larger = 1 / (1 + odds);
    mass = margin > 0 ? odds * larger : larger, second = odds * larger * larger;
    return std::max(-margin, 0.0) + (odds < 1e-5 ? odds - odds * odds / 2 : -std::log(larger));
  }
};

// A smooth loss of the margin for each class against the rest. The classes do not interact.
template <class Loss>
struct OneVsRest {
  static constexpr bool is_smooth = true;

  static Measures step(const Example& example, double* __restrict next) {
    const auto [size, own, scores, curvatures, residual] = example;
    double loss = 0, gap = 0;
#pragma omp simd reduction(+ : loss, gap)
    for (Index k = 0; k < size; ++k) {
      const double sign = k == own ? 1 : -1;
      Measures one;
      next[k] = sign * Loss::next_mass(sign * scores[k], sign * residual[k], curvatures[k], one);
      loss += one.loss, gap += one.gap;
    }
    return {loss, gap};
  }
};

// `max_r r * error - epsilon * |r| - softness * r^2 / 2`, over the residuals `r` within a band:
// quantile, epsilon-insensitive and Huber loss. Its step is exact.
struct Banded {
  static constexpr bool is_smooth = false;
  const double* labels;
  double lowest, highest, epsilon, softness;

  Measures step(const Example& example, double* next) const {
    const double error = labels[example.own] - *example.scores;
    const double pull = error + *example.curvatures * *example.residual;
    const double beyond = std::copysign(std::max(std::abs(pull) - epsilon, 0.0), pull);
    *next = std::max(std::min(beyond / (*example.curvatures + softness), highest), lowest);
    return {};
  }
};

// What a step is given for an empty row. A regression's scores have no natural size.
template <class Loss>
constexpr double least_curvature = std::is_same_v<Loss, Banded> ? 1e-300 : 1e-7;

struct Gaussian {
  static constexpr bool is_smooth = true;
  const double* labels = nullptr;  // for `step`

  Measures step(const Example& example, double* next) const {
    const double error = labels[example.own] - *example.scores, miss = error - *example.residual;
    *next = *example.residual + miss / (1 + *example.curvatures);
    return {error * error / 2, miss * miss / 2};
  }

  static double derivatives(const double* score, Index, double label, double* residual,
                            double* second) {
    *residual = label - *score, *second = 1;
    return *residual * *residual / 2;
  }
};

struct Huber {
  // Beyond `delta` it has no curvature. This share of its slope over the error stands in for some,
  // or a Newton step would have no end while few examples lie within.
  static constexpr double far_curvature = 0.01;
  double delta;

  double derivatives(const double* score, Index, double label, double* residual,
                     double* second) const {
    const double error = label - *score;
    *residual = std::max(std::min(error, delta), -delta);
    *second = *residual == error ? 1 : far_curvature * *residual / error;
    return *residual * (error - *residual / 2);
  }
};

struct Poisson {
  static constexpr bool is_smooth = true;
  const double* labels = nullptr;  // for `step`

  // In units of a score: the last Newton step, whose square is the error that it leaves; and how
  // far a score may count above its example's label and new mean.
  static constexpr double last_fall = 0.01, most_excess = 3;

  // The new mean's logarithm solves `u + curvature * exp(u) = goal`. Newton's method nears it from
  // above, and starts at the lesser of two bounds, which is within a few steps.
  Measures step(const Example& example, double* next) const {
    const double label = labels[example.own], score = *example.scores;
    const double curvature = *example.curvatures, mean = std::max(label - *example.residual, 0.0);
    const double log_mean = std::log(mean + 1e-300), goal = score + curvature * mean;
    const double log_curvature = std::log(curvature), size = goal + log_curvature;
    double u =
        std::min(std::max(score, log_mean), size > 1 ? std::log(size) - log_curvature : goal);
    for (double fall = 1; fall > last_fall; u -= fall) {
      const double pull = curvature * std::exp(u);
      fall = (u + pull - goal) / (1 + pull);
    }
    *next = label - std::exp(u);
    // One score far too high would make every other example's gap seem negligible.
    const double capped = std::min(score, std::max(u, std::log(label)) + most_excess);
    double residual, wanted;
    const double loss = derivatives(&capped, 1, label, &residual, &wanted);
    return {loss, wanted - mean + mean * (log_mean - capped)};
  }

  static double derivatives(const double* score, Index, double label, double* residual,
                            double* second) {
    *second = std::exp(*score), *residual = label - *second;
    return (label > 0 ? label * (std::log(label) - *score) : 0) - *residual;
  }
};

}  // namespace hingejax
