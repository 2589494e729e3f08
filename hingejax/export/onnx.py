"""An ONNX graph from raw columns to a model's answer, its `scores` and perhaps `probabilities`.

Numbers come as one float64 matrix, `X`. Each column of categories or text is an input of strings.
"""

import json
from itertools import accumulate
from typing import Any

import numpy as np

from hingejax.export.linear import Inputs, log_sigmoid, whole_labels
from hingejax.export.onnx_columns import scores_of_column
from hingejax.model import Model, answers
from hingejax.model.weights import dense_weights
from hingejax.tables.featurizer import Featurizer

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError as error:
    raise ValueError("exporting to ONNX needs hingejax's [onnx] extra") from error

_IR_VERSION = 7
_OPSETS = {"": 13, "ai.onnx.ml": 2, "com.microsoft": 1}  # from 2020, for any runtime in use
_OWN_NAMES = ("X", "label", "labels", "value", "scores", "probabilities")


class Graph:
    """Each method returns the name of what it made. An array as an input is a constant."""

    def __init__(self, inputs: Inputs) -> None:
        self.numbers, self.inputs = inputs, dict[str, Any]()
        self.nodes, self.constants, self.outputs = list[Any](), list[Any](), list[Any]()

    def __call__(
        self, operator: str, inputs: list[Any], domain: str = "", **attributes: Any
    ) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"/{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def real(self, values: str) -> str:
        return self("Cast", [values], to=TensorProto.DOUBLE)

    def numbers_at(self, positions: Any) -> str:
        width = self.numbers.width if self.numbers.names else "features"
        self.inputs["X"] = helper.make_tensor_value_info("X", TensorProto.DOUBLE, ["rows", width])
        return self("Gather", ["X", np.array(positions, np.int64)], axis=1)

    def number(self, column: str) -> str:
        return self.numbers_at([(self.numbers.names or []).index(column)])

    def strings(self, column: str) -> str:
        name = f"{column}_column" if column in _OWN_NAMES or column.startswith("/") else column
        self.inputs[name] = helper.make_tensor_value_info(name, TensorProto.STRING, ["rows"])
        return name

    def output(self, name: str, value: str, kind: int, *shape: int) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"/{len(self.constants)}"))
        return self.constants[-1].name


def write(model: Model, first_index: int | None = None) -> tuple[bytes, list[str]]:
    """The file, and what its user must know."""
    inputs = Inputs.of(model, first_index)
    graph = Graph(inputs)
    _add_outputs(graph, _scores(graph, model), model)
    body = helper.make_graph(
        graph.nodes, "hingejax", list(graph.inputs.values()), graph.outputs, graph.constants
    )
    domains = sorted({"", *(node.domain for node in graph.nodes)})
    opsets = [helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains]
    result = helper.make_model(
        body, producer_name="hingejax", ir_version=_IR_VERSION, opset_imports=opsets
    )
    names = {"labels": model.labels} | ({"columns": inputs.names} if inputs.names else {})
    helper.set_model_props(result, {key: json.dumps(value) for key, value in names.items()})

    notes = [f"The columns of X: {', '.join(map(repr, inputs.names or ()))}."] * (
        "X" in graph.inputs
    )
    if inputs.names is None:
        notes = [f"The first column of X is the feature with index {inputs.first_index}."]
    if "dates" in model.metadata.get("table", {}).get("columns", {}).values() and notes:
        notes.append("A date is its number of days since 1970-01-01.")
    if strings := [name for name in graph.inputs if name != "X"]:
        notes.append(f"The inputs of strings: {', '.join(map(repr, strings))}.")
    return result.SerializeToString(), notes


def _scores(graph: Graph, model: Model) -> str:
    weights, classes = dense_weights(model), len(model.labels)
    if "table" not in model.metadata:
        return graph(
            "Add",
            [
                graph("MatMul", [graph.numbers_at(graph.numbers.positions), weights]),
                model.intercept,
            ],
        )
    featurizer = Featurizer.of_model(model)
    blocks = np.split(
        weights, list(accumulate(len(encoder.keys) for encoder in featurizer.encoders))
    )
    terms = [
        scores_of_column(graph, *pair)
        for pair in zip(featurizer.encoders, blocks[:-1], strict=True)
    ]
    if featurizer.offset:
        is_positive = 1.0 * (np.arange(classes) == answers.positive(model))
        terms.append(graph("Mul", [graph.number(featurizer.offset.column), is_positive]))
    if not terms or (graph.numbers.names and "X" not in graph.inputs):
        terms.append(graph("MatMul", [graph.numbers_at([]), np.zeros((0, classes))]))
    return graph("Add", [graph("Sum", terms), model.intercept])


def _add_outputs(graph: Graph, scores: str, model: Model) -> None:
    settings, classes, probabilities = model.settings, len(model.labels), None
    if answers.has_probabilities(settings):
        is_sigmoid = model.task == "multilabel" or answers.has_sigmoids(settings)
        logits = log_sigmoid(graph, scores, np.zeros(1), np.ones(1)) if is_sigmoid else scores
        probabilities = (
            graph("Exp", [logits])
            if model.task == "multilabel"
            else graph("Softmax", [logits], axis=1)
        )
    if model.task == "regression":
        amounts = graph("Gather", [scores, np.int64(0)], axis=1)
        graph.output(
            "value",
            graph("Exp", [amounts]) if settings.get("loss") == "poisson" else amounts,
            TensorProto.DOUBLE,
        )
    elif model.task == "multilabel":
        graph.output("labels", graph("Greater", [scores, np.zeros(1)]), TensorProto.BOOL, classes)
    else:
        best = graph("ArgMax", [scores], axis=1, keepdims=0)
        if settings.get("threshold") is not None:
            yes = np.int64(answers.positive(model))
            is_unlikely = graph(
                "Less",
                [graph("Gather", [probabilities, yes], axis=1), np.float64(settings["threshold"])],
            )
            best = graph("Where", [is_unlikely, 1 - yes, yes])
        whole = whole_labels(model, 64)
        labels = (
            np.array(whole, np.int64) if whole else np.array(list(map(str, model.labels)), object)
        )
        graph.output(
            "label",
            graph("Gather", [labels, best]),
            TensorProto.INT64 if whole else TensorProto.STRING,
        )
    graph.output("scores", scores, TensorProto.DOUBLE, classes)
    if probabilities:
        graph.output("probabilities", probabilities, TensorProto.DOUBLE, classes)
