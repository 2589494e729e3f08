// Arrays from Python, checked so that no call can make the loops leave their memory.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

#include <limits>
#include <stdexcept>

#include "dense.hpp"
#include "sparse.hpp"

namespace hingejax {

namespace nb = nanobind;

// The matrices convert what they are given, once. Other arrays must be exact, since converting
// would cost a copy for each call, and would lose what is written.
template <class T, int Dimensions>
using Converted = nb::ndarray<const T, nb::ndim<Dimensions>, nb::c_contig, nb::device::cpu>;
using Input = nb::ndarray<nb::ro, nb::device::cpu>;
using Output = nb::ndarray<nb::device::cpu>;

using Name = std::string_view;
using Seed = std::uint64_t;

constexpr Index max_count = std::numeric_limits<std::int32_t>::max();

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);  // a ValueError
}

template <class Array>
Index size_of(const Array& array) {
  return static_cast<Index>(array.size());
}

// The data of a contiguous array of `size` values of type `T`.
template <class T = double, class Array>
auto data(const Array& array, Index size) {
  require(array.dtype() == nb::dtype<T>(), "an array has the wrong type");
  require(size_of(array) == size, "an array has the wrong size");
  for (Index axis = array.ndim(), step = 1; size > 0 && axis-- > 0; step *= array.shape(axis))
    require(array.shape(axis) == 1 || array.stride(axis) == step, "an array is not contiguous");
  return static_cast<std::conditional_t<Array::ReadOnly, const T*, T*>>(array.data());
}

template <class Array>
Index width_of(const Array& array) {
  require(array.ndim() == 2 && array.shape(1) > 0 && array.shape(1) <= max_count,
          "an array needs two dimensions, and a column");
  return static_cast<Index>(array.shape(1));
}

template <class T>
const T* all_below(const T* indices, Index count, Index bound) {
  T lowest = 0, highest = -1;
  for (Index e = 0; e < count; ++e)
    lowest = std::min(lowest, indices[e]), highest = std::max(highest, indices[e]);
  require(lowest >= 0 && highest < bound, "an index is out of range");
  return indices;
}

inline const std::int32_t* indices_in(const Input& array, Index count, Index bound) {
  return all_below(data<std::int32_t>(array, count), count, bound);
}

// The starts of `count` spans, and the end of the last, within `total` entries.
inline const Index* ascending(const Index* starts, Index count, Index total) {
  require(count >= 0 && starts[0] >= 0 && starts[count] <= total &&
              std::is_sorted(starts, starts + count + 1),
          "the row pointers must rise, and stay within the entries");
  return starts;
}

inline void require_span(Index first, Index last, Index count) {
  require(0 <= first && first <= last && last <= count, "a range is out of bounds");
}

inline void require_part(Index part, Index parts) {
  require(0 <= part && part < parts && parts <= max_count, "there is no such part");
}

// Runs a loop without the GIL.
template <class Loop>
auto run(const Loop& loop) {
  nb::gil_scoped_release released;
  return vectorized(loop);
}

// Hands a vector's memory to NumPy. Needs the GIL.
template <class T>
nb::object to_numpy(std::vector<T>& values) {
  values.reserve(1);
  auto* kept = new std::vector<T>(std::move(values));
  nb::capsule owner(kept,
                    [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
  return nb::cast(nb::ndarray<nb::numpy, T>(kept->data(), {kept->size()}, owner));
}

// Each keeps its arrays alive.
struct DenseMatrix {
  explicit DenseMatrix(const Converted<double, 2>& array)
      : values(array),
        view{array.data(), static_cast<Index>(array.shape(0)), static_cast<Index>(array.shape(1))} {
    require(std::max(view.rows, view.columns) <= max_count,
            "a matrix has too many rows or columns");
  }

  Converted<double, 2> values;
  Dense view;
};

struct SparseMatrix {
  SparseMatrix(const Input& pointers, const Input& columns_of, const Converted<double, 1>& entries,
               Index columns)
      : given(columns_of), values(entries) {
    const Index rows = size_of(pointers) - 1, count = size_of(entries);
    require(columns >= 0 && std::max(rows, columns) <= max_count,
            "a matrix has too many rows or columns");
    const auto copy = [](const auto* from, Index size, auto& to) {
      return to.assign(from, from + size), to.data();
    };
    if (pointers.dtype() == nb::dtype<Index>())
      copy(data<Index>(pointers, rows + 1), rows + 1, starts);
    else
      copy(data<std::int32_t>(pointers, rows + 1), rows + 1, starts);
    const std::int32_t* indices =
        given.dtype() == nb::dtype<Index>()
            ? copy(all_below(data<Index>(given, count), count, columns), count, narrowed)
            : indices_in(given, count, columns);
    view = {ascending(starts.data(), rows, count), indices, values.data(), rows, columns};
  }
  SparseMatrix(const SparseMatrix&) = delete;

  Input given;
  Converted<double, 1> values;
  std::vector<Index> starts;
  std::vector<std::int32_t> narrowed;
  Sparse view{};
};

}  // namespace hingejax
