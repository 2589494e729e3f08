// The kernel's Python module: its matrices and their products. Every function checks its arrays,
// and then runs without the GIL. `loops.pyi` says what each takes.
#include "arrays.hpp"
#include "products.hpp"

namespace hingejax {

void bind_sweeps(nb::module_& module);
void bind_newton(nb::module_& module);

namespace {

template <class Matrix>
void moments(const Matrix& matrix, const Input& example_weights, const Output& squares,
             const Output& counts) {
  const auto& X = matrix.view;
  const double* weights = data(example_weights, X.rows);
  double *to_squares = data(squares, X.columns), *to_counts = data(counts, X.columns);
  run([&] { add_moments(X, weights, to_squares, to_counts); });
}

void bind_products(nb::module_& module) {
  nb::class_<SparseWeights>(module, "SparseWeights")
      .def("__init__", [](SparseWeights* self, const SparseMatrix& weights) {
        require(weights.view.columns > 0 && weights.view.starts[weights.view.rows] <= max_count,
                "the weights have no class, or too many entries");
        new (self) SparseWeights(weights.view);
      });
  module.def("times", [](const SparseMatrix& X, const SparseWeights& weights, Index first,
                         Index last, const Output& scores) {
    require_span(first, last, X.view.rows);
    require(weights.features == X.view.columns, "the weights need a row for each feature");
    double* out = data(scores, (last - first) * weights.classes);
    run([&] { weights.times(X.view, first, last, out); });
  });
  module.def("times", [](const SparseMatrix& X, const Input& weights, Index first, Index last,
                         const Output& scores) {
    require_span(first, last, X.view.rows);
    const Index classes = width_of(weights);
    const double* from = data(weights, X.view.columns * classes);
    double* out = data(scores, (last - first) * classes);
    run([&] { times(X.view, first, last, from, classes, out); });
  });
  module.def("add_transposed_times", [](const SparseMatrix& X, const Input& residual,
                                        const Input& example_weights, Index first, Index last,
                                        Index part, Index parts, const Output& sums) {
    const Index classes = width_of(sums);
    require_span(first, last, X.view.rows), require_part(part, parts);
    const double *from = data(residual, X.view.rows * classes),
                 *weights = data(example_weights, X.view.rows);
    double* out = data(sums, X.view.columns * classes);
    run([&] {
      add_transposed_times(X.view, first, last, from, weights, classes, part, parts, out);
    });
  });
  module.def("select_columns",
             [](const SparseMatrix& matrix, const Input& kept, const Output& starts,
                const Output& indices, const Output& values) {
               const Sparse& X = matrix.view;
               require(size_of(kept) <= X.columns, "more columns are kept than there are");
               const std::span from(indices_in(kept, size_of(kept), X.columns), size_of(kept));
               auto* to_starts = data<Index>(starts, X.rows + 1);
               auto* to_indices = data<std::int32_t>(indices, X.starts[X.rows]);
               double* to_values = data(values, X.starts[X.rows]);
               run([&] { select_columns(X, from, to_starts, to_indices, to_values); });
             });
  module.def("add_moments", moments<DenseMatrix>).def("add_moments", moments<SparseMatrix>);
}

}  // namespace
}  // namespace hingejax

NB_MODULE(loops, module) {
  using namespace hingejax;
  nb::class_<DenseMatrix>(module, "Dense").def(nb::init<Converted<double, 2>>());
  nb::class_<SparseMatrix>(module, "Sparse")
      .def(nb::init<Input, Input, Converted<double, 1>, Index>());
  bind_products(module);
  bind_sweeps(module);
  bind_newton(module);
}
