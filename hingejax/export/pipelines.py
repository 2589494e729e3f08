"""skl2onnx's converters for our estimators."""

from typing import Any

import numpy as np

from hingejax.export.linear import log_sigmoid

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "output_class_labels": [True, False],
    "raw_scores": [True, False],  # as calibration and stacking ask for
    "nocl": [False],  # skl2onnx asks for this one of every classifier.
}


def register_skl2onnx() -> None:
    """Teaches skl2onnx our estimators, so that it converts any pipeline that ends in one.

    A classifier's outputs and the option `zipmap` are those of `LogisticRegression`. Without log
    loss, the second output holds a score for each class in place of its probability.
    """
    from skl2onnx import update_registered_converter as register
    from skl2onnx.common import shape_calculator

    from hingejax import estimators

    for kind in estimators.SparseLinearClassifier, estimators.SparseLinearClassifierCV:
        shapes = shape_calculator.calculate_linear_classifier_output_shapes
        register(kind, f"Hingejax{kind.__name__}", shapes, _classifier, options=_CLASSIFIER_OPTIONS)
    for other in estimators.SparseLinearRegressor, estimators.SparseLinearRegressorCV:
        shapes = shape_calculator.calculate_linear_regressor_output_shapes
        register(other, f"Hingejax{other.__name__}", shapes, _regressor)


def _classifier(scope: Any, operator: Any, container: Any) -> None:
    from skl2onnx.common.data_types import guess_numpy_type

    graph, estimator = _Graph(scope, container), operator.raw_operator
    label, per_class = operator.outputs
    weights, intercept = _linear_form(estimator)
    if estimator._multilabel:
        raise ValueError("a multilabel classifier cannot be converted")
    is_binary = len(weights) == 1
    if is_binary:  # With two classes there is one score, the second's lead.
        weights, intercept = np.vstack([0 * weights, weights]), np.append(0, intercept)
    classes = estimator.classes_
    classes = classes.astype(np.int64) if classes.dtype.kind in "biuf" else classes.astype(str)
    scores = graph.scores(operator.inputs[0], weights, intercept, like=per_class)
    best = graph.node("ArgMax", [scores], axis=1, keepdims=0)
    graph.node("Gather", [graph.constant(classes), best], label.full_name)
    if container.get_options(estimator, {"raw_scores": False})["raw_scores"]:
        # As `LogisticRegression` does, two classes give the lead of each over the other.
        mirror = graph.constant(np.array([[0, 0], [-1, 1]], guess_numpy_type(per_class.type)))
        raw = graph.node("MatMul", [scores, mirror]) if is_binary else scores
        graph.node("Identity", [raw], per_class.full_name)
    elif estimator.loss == "log":
        if estimator.multi_class == "ovr" and not is_binary:
            real = guess_numpy_type(per_class.type)
            zero, one = (graph.constant(np.array([value], real)) for value in (0, 1))
            scores = log_sigmoid(graph.node, scores, zero, one)
        graph.node("Softmax", [scores], per_class.full_name, axis=1)
    else:
        graph.node("Identity", [scores], per_class.full_name)


def _regressor(scope: Any, operator: Any, container: Any) -> None:
    graph, estimator = _Graph(scope, container), operator.raw_operator
    [value] = operator.outputs
    scores = graph.scores(operator.inputs[0], *_linear_form(estimator), like=value)
    graph.node("Exp" if estimator.loss == "poisson" else "Identity", [scores], value.full_name)


def _linear_form(estimator: Any) -> tuple[np.ndarray, np.ndarray]:
    coef = estimator.coef_
    dense = coef.toarray() if hasattr(coef, "toarray") else coef  # After `sparsify()`.
    return np.atleast_2d(dense), np.atleast_1d(estimator.intercept_)


class _Graph:
    """Adds to skl2onnx's graph. Each method returns the name of what it made."""

    def __init__(self, scope: Any, container: Any) -> None:
        self._scope, self._container = scope, container

    def constant(self, value: np.ndarray) -> str:
        from onnx.helper import np_dtype_to_tensor_dtype

        name = self._scope.get_unique_variable_name("constant")
        kind = np.dtype(object) if value.dtype.kind == "U" else value.dtype  # as onnx 1.16 needs
        self._container.add_initializer(
            name, np_dtype_to_tensor_dtype(kind), list(value.shape), value.ravel().tolist()
        )
        return name

    def node(self, kind: str, inputs: list[str], output: str = "", **attributes: Any) -> str:
        output = output or self._scope.get_unique_variable_name(kind)
        name = self._scope.get_unique_operator_name(kind)
        self._container.add_node(kind, inputs, output, name=name, **attributes)
        return output

    def scores(self, X: Any, weights: np.ndarray, intercept: np.ndarray, like: Any) -> str:
        """`X @ weights.T + intercept`, in the precision of the output `like`."""
        from skl2onnx.common.data_types import guess_numpy_type, guess_proto_type

        real = guess_numpy_type(like.type)
        rows = self.node("Cast", [X.full_name], to=guess_proto_type(like.type))
        products = self.node("MatMul", [rows, self.constant(weights.T.astype(real))])
        return self.node("Add", [products, self.constant(intercept.astype(real))])
