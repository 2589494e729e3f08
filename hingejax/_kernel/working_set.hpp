// Working sets for multiclass hinge loss, whose optimum gives mass to few (example, class) pairs.
#pragma once

#include <memory>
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

// What is known of each weight of a `Restriction`. They come in order of class.
struct Unknowns {
  std::vector<std::int32_t> features, classes;
  std::vector<std::int32_t> origins;  // the place among the previous weights, or -1
  std::vector<double> correlation, squares, counts;
};

// The previous weights, in order of class. Those that are `needed` are never screened out.
struct Previous {
  const std::int32_t *features, *classes;
  const bool* needed;
  Index count;
};

// A sparse matrix with a row for each pair, and a column for each weight that the pairs touch, so
// that memory follows the nonzeros and a sweep's weights stay in the cache.
class Restriction {
 public:
  // A weight is left out if its correlation is under its feature's threshold by more than the
  // residuals could change it by moving `movement` each.
  Restriction(const Sparse& X, ListedClasses pairs, Index classes, const double* residual,
              const double* example_weights, const Previous& previous, const double* thresholds,
              double movement, Unknowns& unknowns)
      : starts(pairs.starts, pairs.starts + X.rows + 1), extents(starts.back()), classes(classes) {
    struct Pair {
      SparseRow x;
      double weight, residual;
      Index at, first;
    };
    std::vector<std::vector<Pair>> by_class(classes);
    Index entries = 0;
    for (Index i = 0; i < X.rows; ++i)
      for (Index at = starts[i]; at < starts[i + 1]; ++at) {
        by_class[pairs.list[at]].push_back(
            {X.row(i), example_weights[i], residual[at], at, entries});
        extents[at].first = entries, entries += X.row(i).size;
      }
    indices.reset(new std::int32_t[entries]), values.reset(new double[entries]);

    struct Column {
      double correlation = 0, squares = 0, count = 0;
      std::int32_t origin = -1;
    };
    std::vector<Column> table(X.columns);
    std::vector<std::int32_t> touched, places(X.columns, -1);
    Index old = 0;
    for (Index k = 0; k < classes; ++k) {
      const auto& members = by_class[k];
      const auto each_row = [&](const auto& visit) {
        for (Index m = 0, last = std::ssize(members) - 1; m <= last; ++m) {
          members[std::min(m + 4, last)].x.prefetch();
          visit(members[m], members[std::min(m + 4, last)]);
        }
      };
      each_row([&](const Pair& pair, const Pair& ahead) {
        const SparseRow& x = pair.x;
        const double weight = pair.weight;
        for (Index e = 0; e < (&ahead - &pair > 2 ? (&ahead - 2)->x.size : 0); ++e)
          prefetch(&table[(&ahead - 2)->x.indices[e]]);
        if (weight == 0) return;
        for (Index e = 0; e < x.size; ++e) {
          Column& column = table[x.indices[e]];
          if (column.count == 0) touched.push_back(x.indices[e]);
          column.correlation += weight * pair.residual * x.values[e];
          column.squares += weight * x.values[e] * x.values[e], column.count += weight;
        }
      });
      for (; old < previous.count && previous.classes[old] <= k; ++old)
        if (Column& column = table[previous.features[old]];
            previous.needed[old] && column.origin < 0) {
          if (column.count == 0) touched.push_back(previous.features[old]);
          column.origin = static_cast<std::int32_t>(old);
        }
      for (const std::int32_t j : touched) {
        Column& column = table[j];
        const double reach = std::abs(column.correlation) + movement * std::sqrt(column.squares);
        if (column.origin < 0 && reach < thresholds[j]) continue;
        places[j] = static_cast<std::int32_t>(columns++);
        unknowns.features.push_back(j), unknowns.classes.push_back(static_cast<std::int32_t>(k));
        unknowns.origins.push_back(column.origin),
            unknowns.correlation.push_back(column.correlation);
        unknowns.squares.push_back(column.squares), unknowns.counts.push_back(column.count);
      }
      each_row([&](const Pair& pair, const Pair& ahead) {
        SparseRow{indices.get() + ahead.first, values.get() + ahead.first, ahead.x.size}.prefetch();
        prefetch(&extents[ahead.at]);
        Index end = pair.first;
        for (Index e = 0; e < pair.x.size; ++e) {
          const std::int32_t place = places[pair.x.indices[e]];
          indices[end] = place, values[end] = pair.x.values[e], end += place >= 0;
        }
        extents[pair.at].size = end - pair.first;
      });
      for (const std::int32_t j : touched) table[j] = {}, places[j] = -1;
      touched.clear();
    }
  }

  SparseRow row(Index pair) const {
    return {indices.get() + extents[pair].first, values.get() + extents[pair].first,
            extents[pair].size};
  }

  // Multiplies each column by its unit. With `sqrt(slope)` as that, a sweep needs no slopes.
  void scale(const double* units) {
    for (Extent& extent : extents) {
      extent.squared_norm = 0;
      for (Index e = extent.first; e < extent.first + extent.size; ++e)
        values[e] *= units[indices[e]], extent.squared_norm += values[e] * values[e];
    }
  }

  Restriction(Restriction&&) = default;

  struct Extent {
    Index first = 0, size = 0;
    double squared_norm = 0;
  };
  std::vector<Index> starts;    // of each example's pairs
  std::vector<Extent> extents;  // of each pair's entries
  Index classes, columns = 0;

 private:
  std::unique_ptr<std::int32_t[]> indices;
  std::unique_ptr<double[]> values;
};

struct RestrictedLayout : ListedClasses {
  static constexpr int block = 8;
  const Restriction& X;
  double* weights;
  double slope;

  void prefetch(Index far, Index near, Index next) const {
    ListedClasses::prefetch(far),
        hingejax::prefetch(X.extents.data() + first(near), size(near) + 3);
    for (Index slot = 0; slot < size(next); ++slot) X.row(first(next) + slot).prefetch();
  }

  void read(Index i, double* scores) const {
    for (Index slot = 0; slot < size(i); ++slot) scores[slot] = X.row(first(i) + slot).dot(weights);
  }

  void curvatures(Index i, double* out) const {
    for (Index slot = 0; slot < size(i); ++slot)
      out[slot] = slope * X.extents[first(i) + slot].squared_norm;
  }

  void add(Index i, const double* change) {
    for (Index slot = 0; slot < size(i); ++slot)
      if (change[slot] != 0) X.row(first(i) + slot).add_to(weights, slope * change[slot]);
  }
};

}  // namespace hingejax
