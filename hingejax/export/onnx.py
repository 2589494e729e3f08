"""An ONNX graph from `X`, in float64, to `label`, `scores` and perhaps `probabilities`."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from hingejax.export.linear import Linear, log_sigmoid

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError as error:
    raise ValueError("exporting to ONNX needs hingejax's [onnx] extra") from error

_OPSET, _IR_VERSION = 13, 7  # Both from 2020, so that any runtime in use reads the file.


def write(linear: Linear) -> tuple[bytes, list[str]]:
    """The file, and what its user must know."""
    nodes: list[Any] = []

    def node(operator: str, inputs: Sequence[str], output: str = "", **attributes: Any) -> str:
        output = output or f"{operator}_{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    whole = linear.whole_labels
    constants = {
        "positions": linear.positions.astype(np.int64),
        "weights": linear.weights,
        "intercept": linear.intercept,
        "labels": np.array(whole, np.int64) if whole else np.array(linear.labels, object),
    }
    node("Gather", ["X", "positions"], "used", axis=1)
    if linear.if_missing is None:
        node("MatMul", ["used", "weights"], "products")
    else:
        constants |= {
            "means": linear.means,
            "deviations": linear.deviations,
            "if_missing": linear.if_missing,
        }
        node("Equal", ["used", "used"], "present")  # Older runtimes have IsNaN for float32 only.
        node("Where", ["present", "used", "means"], "filled")
        node("Sub", ["filled", "means"], "centred")
        node("Div", ["centred", "deviations"], "standardized")
        node("MatMul", ["standardized", "weights"], "of_values")
        node("Not", ["present"], "missing")
        node("Cast", ["missing"], "indicators", to=TensorProto.DOUBLE)
        node("MatMul", ["indicators", "if_missing"], "of_missing")
        node("Add", ["of_values", "of_missing"], "products")
    node("Add", ["products", "intercept"], "scores")
    node("ArgMax", ["scores"], "best", axis=1, keepdims=0)
    node("Gather", ["labels", "best"], "label")
    matrices, logits = ["scores"], "scores"
    if linear.has_sigmoids:
        constants |= {"zero": np.zeros(1), "one": np.ones(1)}
        logits = log_sigmoid(node, "scores", "zero", "one")
    if linear.has_probabilities:
        node("Softmax", [logits], "probabilities", axis=1)
        matrices.append("probabilities")

    tensor = helper.make_tensor_value_info
    width = len(linear.inputs) if linear.inputs else "features"
    graph = helper.make_graph(
        nodes,
        "hingejax",
        [tensor("X", TensorProto.DOUBLE, ["rows", width])],
        [
            tensor("label", TensorProto.INT64 if whole else TensorProto.STRING, ["rows"]),
            *(tensor(name, TensorProto.DOUBLE, ["rows", len(linear.labels)]) for name in matrices),
        ],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(
        graph,
        producer_name="hingejax",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    names = {"labels": linear.labels} | ({"columns": linear.inputs} if linear.inputs else {})
    helper.set_model_props(model, {key: json.dumps(value) for key, value in names.items()})
    if linear.inputs:
        note = f"The columns of X: {', '.join(map(repr, linear.inputs))}."
    else:
        note = f"The first column of X is the feature with index {linear.first_index}."
    return model.SerializeToString(), [note]
