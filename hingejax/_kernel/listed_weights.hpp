// A layout for sparse examples, in which each feature has weights for only some of the classes.
//
// Under L1 a rare feature needs one or two, so the weights stay in the cache, and those that are
// left out do not shorten the steps. A frequent feature has them all, and takes whole vectors.
#pragma once

#include "sweep.hpp"

namespace hingejax {

struct ListedWeightsLayout : AllClasses {
  static constexpr int block = 4;
  Sparse X;
  ListedClasses of_features;
  double* weights;
  const double* slopes;

  // The weights of the example that was read last.
  struct Entry {
    double value;
    std::int32_t place, k;
  };
  std::vector<std::int32_t> full_places = {}, partial = {};
  std::vector<double> full_values = {};
  std::vector<Entry> entries = {};
  SparseRow full = {};

  void prefetch(Index far, Index near, Index next) const {
    AllClasses::prefetch(far), X.prefetch_start(far), X.row(near).prefetch();
    X.row(next).prefetch_rows(of_features.starts);
  }

  void read(Index i, double* scores) {
    gather(X.row(i));
    full.times(weights, 1, classes, scores);
    for (const Entry& entry : entries) scores[entry.k] += entry.value * weights[entry.place];
  }

  void curvatures(Index, double* out) const {
    full.times(slopes, 1, classes, out, [](double x) { return x * x; });
    for (const Entry& entry : entries)
      out[entry.k] += entry.value * entry.value * slopes[entry.place];
  }

  void add(Index, const double* change) {
    full.add_outer(weights, 1, classes, change, [&](Index place) { return slopes + place; });
    for (const Entry& entry : entries)
      weights[entry.place] += entry.value * slopes[entry.place] * change[entry.k];
  }

  void gather(const SparseRow& x) {
    if (std::ssize(partial) < x.size)
      partial.resize(x.size), full_places.resize(x.size), full_values.resize(x.size);
    Index fulls = 0, partials = 0, count = 0;
    for (Index e = 0; e < x.size; ++e) {  // without a branch to mispredict
      const Index size = of_features.size(x.indices[e]);
      full_places[fulls] = static_cast<std::int32_t>(of_features.first(x.indices[e]));
      full_values[fulls] = x.values[e], partial[partials] = static_cast<std::int32_t>(e);
      fulls += size == classes, partials += (size > 0) & (size < classes), count += size;
    }
    full = {full_places.data(), full_values.data(), fulls};
    entries.resize(count - fulls * classes);
    Entry* next = entries.data();
    for (const std::int32_t e : std::span(partial).first(partials)) {
      const Index first = of_features.first(x.indices[e]), size = of_features.size(x.indices[e]);
      hingejax::prefetch(weights + first), hingejax::prefetch(slopes + first);
      for (Index place = first; place < first + size; ++place)
        *next++ = {x.values[e], static_cast<std::int32_t>(place), of_features.list[place]};
    }
  }
};

}  // namespace hingejax
