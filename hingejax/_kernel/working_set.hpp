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

// Lists each example's label, the rivals that have mass, and the closest few others: those within
// `slack` of the gain that its mass now earns. Also writes its margin. Overwrites `scores`.
inline Pairs choose_pairs(double* scores, Index examples, Index classes, const std::int32_t* labels,
                          ListedClasses old, const double* residual, double slack, Index most_new,
                          Random random, double* margins) {
  Pairs pairs;
  std::vector<std::int32_t> near(classes);
  for (Index i = 0; i < examples; ++i, scores += classes) {
    const double own = std::exchange(scores[labels[i]], -INFINITY);
    double best = -INFINITY;
#pragma omp simd reduction(max : best)
    for (Index k = 0; k < classes; ++k) best = best > scores[k] ? best : scores[k];
    margins[i] = own - best;

    const Index first = std::ssize(pairs.classes);
    const auto list = [&](Index k, double value) {
      pairs.classes.push_back(static_cast<std::int32_t>(k)), pairs.residual.push_back(value);
    };
    list(labels[i], 0);
    double level = own - 1;
    for (Index slot = 1; slot < old.size(i); ++slot) {
      const double mass = -residual[old.first(i) + slot];
      const Index k = old.class_at(i, slot);
      if (!(mass > 0)) continue;
      level += mass * (std::exchange(scores[k], -INFINITY) - (own - 1));
      list(k, -mass), pairs.residual[first] += mass;
    }
    if (best >= level - slack) {
      Index found = 0;
      for (Index k = 0; k < classes; ++k)
        near[found] = static_cast<std::int32_t>(k), found += scores[k] >= level - slack;
      const Index wanted = std::min(found, most_new + (std::ssize(pairs.classes) - first) / 2);
      if (wanted < found) random.shuffle(std::span(near).first(found));  // to break ties fairly
      const auto closer = [&](Index a, Index b) { return scores[a] < scores[b]; };
      for (Index taken = 0; taken < wanted; ++taken) {
        std::iter_swap(near.begin() + taken,
                       std::max_element(near.begin() + taken, near.begin() + found, closer));
        list(near[taken], 0);
      }
    }
    if (std::ssize(pairs.classes) == first + 1) pairs.classes.pop_back(), pairs.residual.pop_back();
    pairs.sizes.push_back(std::ssize(pairs.classes) - first);
  }
  return pairs;
}

}  // namespace hingejax
