// Working sets for multiclass hinge loss, whose optimum gives mass to few (example, class) pairs.
#pragma once

#include <utility>

#include "sweep.hpp"

namespace hingejax {

struct Pairs {
  std::vector<Index> sizes;  // of each example's list of classes
  std::vector<std::int32_t> classes;
  std::vector<double> residual;
};

// Keeps in `best`, in descending order, the `wanted` classes of highest score above `least`. Of
// classes that tie, the first from `start` wins.
inline void highest(const double* scores, Index classes, Index start, double least, Index wanted,
                    std::vector<std::int32_t>& best) {
  best.clear();
  for (const auto& [first, last] : {std::pair{start, classes}, std::pair{Index{0}, start}})
    for (Index k = first; k < last; ++k) {
      if (!(scores[k] > least)) continue;
      const auto lower = std::ranges::find_if(best, [&](Index b) { return scores[b] < scores[k]; });
      best.insert(lower, static_cast<std::int32_t>(k));
      if (std::ssize(best) > wanted) best.pop_back();
      if (std::ssize(best) == wanted && wanted > 0) least = scores[best.back()];
    }
}

// Lists each example's label, the rivals that have mass, and the closest few others:
// those within `slack` of the gain that its mass now earns. Past the first two, they must exceed
// that gain by `slack`. With this `chance`, it adds one drawn at random. With `keeps_all`, rivals
// that were listed stay without mass too. Also writes its margin. Overwrites `scores`.
inline Pairs choose_pairs(double* scores, Index examples, Index classes, const std::int32_t* labels,
                          ListedClasses old, const double* residual, double slack, Index most_new,
                          double chance, bool keeps_all, Random random, double* margins) {
  Pairs pairs;
  std::vector<std::int32_t> near;
  for (Index i = 0; i < examples; ++i, scores += classes) {
    const double own = std::exchange(scores[labels[i]], -INFINITY);
    double best = -INFINITY;
#pragma omp simd reduction(max : best)
    for (Index k = 0; k < classes; ++k) best = best > scores[k] ? best : scores[k];
    margins[i] = own - best;

    const Index first = std::ssize(pairs.classes);
    const auto list = [&](Index k, double value) {
      pairs.classes.push_back(static_cast<std::int32_t>(k)), pairs.residual.push_back(value);
      scores[k] = -INFINITY;
    };
    list(labels[i], 0);
    double level = own - 1;
    for (Index slot = 1; slot < old.size(i); ++slot) {
      const double mass = -residual[old.first(i) + slot];
      const Index k = old.class_at(i, slot);
      if (!(mass > 0 || keeps_all)) continue;
      level += mass * (scores[k] - (own - 1));
      list(k, -mass), pairs.residual[first] += mass;
    }
    if (best > level - slack) {
      const Index extra = (std::ssize(pairs.classes) - first) / 2;
      highest(scores, classes, random.below(classes), level - slack, most_new + extra, near);
      for (Index at = 0; at < std::ssize(near); ++at)
        if (at < 2 + extra || scores[near[at]] > level + slack) list(near[at], 0);
    }
    if (std::ssize(pairs.classes) == first + 1) {
      pairs.classes.pop_back(), pairs.residual.pop_back();
    } else if (chance > 0 && random.happens(chance)) {
      if (const Index k = random.below(classes); scores[k] > -INFINITY) list(k, 0);
    }
    pairs.sizes.push_back(std::ssize(pairs.classes) - first);
  }
  return pairs;
}

// A cold start: one sweep that scores every class, and lets each example in `order` step against
// its strongest rivals. Those and their residuals fill the example's row of `width`, after its
// label.
inline void first_sweep(const Sparse& X, std::span<const std::int32_t> order,
                        const std::int32_t* labels, const double* example_weights,
                        const double* slopes, Index classes, double* weights, Index width,
                        std::int32_t* lists, double* residuals) {
  std::vector<double> all(classes), scores(width), curvatures(width), zeros(width);
  for (Index at = 0, last = std::ssize(order) - 1; at <= last; ++at) {
    const auto ahead = [&](Index by) -> Index { return order[std::min(at + by, last)]; };
    X.prefetch_start(ahead(8)), X.row(ahead(4)).prefetch(), prefetch(labels + ahead(4));
    X.row(ahead(1)).prefetch_rows(weights, classes), X.row(ahead(1)).prefetch_rows(slopes);
    const Index i = order[at];
    const SparseRow x = X.row(i);
    std::int32_t* list = lists + i * width;
    x.times(weights, classes, classes, all.data());
    list[0] = labels[i], scores[0] = std::exchange(all[labels[i]], -INFINITY);
    Index size = 1;
    for (; size < width; ++size) {
      Index best = i % classes;  // so that ties favour no class
      for (Index k = 0; k < classes; ++k) best = all[k] > all[best] ? k : best;
      if (!(all[best] > scores[0] - 1)) break;
      list[size] = static_cast<std::int32_t>(best),
      scores[size] = std::exchange(all[best], -INFINITY);
    }
    if (size == 1) continue;
    std::ranges::fill(curvatures, example_weights[i] * x.squared_norm(slopes) + 1e-7);
    double* residual = residuals + i * width;
    Hinge::step({size, 0, scores.data(), curvatures.data(), zeros.data()}, residual);
    for (Index slot = 0; slot < size; ++slot)
      for (Index e = 0; residual[slot] != 0 && e < x.size; ++e)
        weights[x.indices[e] * classes + list[slot]] +=
            example_weights[i] * residual[slot] * slopes[x.indices[e]] * x.values[e];
  }
}

}  // namespace hingejax
