"""Exported models predict the same in onnxruntime and in LIBLINEAR."""

import dataclasses
import datetime
import json

import numpy as np
import onnx
import onnxruntime
import pytest
import scipy.special
from liblinear import liblinearutil
from liblinear.liblinear import gen_feature_nodearray
from liblinear.liblinear import liblinear as c_library
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.ensemble import StackingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hingejax
from hingejax.estimators import (
    SparseLinearClassifier,
    SparseLinearClassifierCV,
    SparseLinearRegressor,
)
from hingejax.export import liblinear, register_skl2onnx
from hingejax.export import onnx as our_onnx
from hingejax.export.linear import Inputs
from hingejax.model import Model
from hingejax.tables import TableClassifier
from tests.table_cases import as_csv, customers, featurized, model_of, patients, random_solution

X = np.random.default_rng(1).normal(size=(60, 12))


def session(content):
    return onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])


def by_onnx(model, rows):
    content, _ = our_onnx.write(model)
    onnx.checker.check_model(content, full_check=True)
    runtime = session(content)
    names = [output.name for output in runtime.get_outputs()]
    outputs = dict(zip(names, runtime.run(None, {"X": rows}), strict=True))
    return outputs, runtime.get_modelmeta().custom_metadata_map


def by_liblinear(model, rows, folder, options=""):
    (folder / "m").write_bytes(liblinear.write(model)[0])
    theirs = liblinearutil.load_model(str(folder / "m"))
    labels, _, values = liblinearutil.predict([], rows.tolist(), theirs, f"-q {options}")
    return [int(label) for label in labels], np.array(values)


def svmlight_model(labels, loss="log", first=1, density=0.5):
    solution = random_solution(X.shape[1], len(labels), density)
    features = [str(first + column) for column in range(X.shape[1])]
    model = Model.from_solution(
        solution,
        features=features,
        labels=list(map(str, labels)),
        settings={"loss": loss},
        metadata={"index_profile": {str(first): 1.0}},
    )
    scores = X @ solution.weights + solution.intercept
    return model, scores, [labels[index] for index in scores.argmax(axis=1)]


@pytest.mark.parametrize("loss", ["hinge", "log"])
@pytest.mark.parametrize("labels", [[-1, 1], [3, 5, 9]], ids=len)
@pytest.mark.parametrize("density", [0, 0.5])
def test_a_model_of_svmlight_rows(tmp_path, loss, labels, density):
    model, scores, expected = svmlight_model(labels, loss, density=density)
    outputs, _ = by_onnx(model, X)
    assert outputs["label"].tolist() == expected
    np.testing.assert_allclose(outputs["scores"], scores)
    assert ("probabilities" in outputs) == (loss == "log")
    assert by_liblinear(model, X, tmp_path)[0] == expected


def test_two_classes_have_the_same_probabilities_everywhere(tmp_path):
    model, scores, _ = svmlight_model([-1, 1])
    expected = scipy.special.softmax(scores, axis=1)
    np.testing.assert_allclose(by_onnx(model, X)[0]["probabilities"], expected)
    np.testing.assert_allclose(by_liblinear(model, X, tmp_path, "-b 1")[1], expected[:, ::-1])


def test_a_tie_goes_to_the_first_class_everywhere(tmp_path):
    model, _, _ = svmlight_model([-1, 1])
    model.intercept[:] = 0
    assert by_onnx(model, 0 * X[:1])[0]["label"].tolist() == [-1]
    assert by_liblinear(model, 0 * X[:1], tmp_path)[0] == [-1]


def test_indices_from_zero_keep_their_columns(tmp_path):
    model, _, expected = svmlight_model([3, 5, 9], first=0)
    assert by_onnx(model, X)[0]["label"].tolist() == expected
    with pytest.warns(UserWarning, match="add 1 to each index"):
        assert by_liblinear(model, X, tmp_path)[0] == expected


def test_a_model_of_a_table_takes_raw_numbers_in_the_order_of_its_file(tmp_path):
    rows = [dict(reversed(row.items())) for row in patients(60)]
    featurizer, matrix = featurized(as_csv(rows), "outcome", ignore=["city"])
    model = model_of(featurizer, random_solution(matrix.shape[1], 3, 1), ["a", "é", "c"])
    raw = np.array([[row["weight_kg"] or np.nan, row["age"]] for row in rows])
    classifier = TableClassifier(model)
    outputs, metadata = by_onnx(model, raw)
    assert json.loads(metadata["columns"]) == ["weight_kg", "age"]
    assert outputs["label"].tolist() == classifier.predict(rows)
    np.testing.assert_allclose(outputs["probabilities"], classifier.probabilities(rows))
    with pytest.raises(ValueError, match="'weight_kg' holds missing values"):
        liblinear.write(model)
    featurizer, matrix = featurized(
        as_csv([r for r in rows if r["weight_kg"]]), "outcome", ignore=["city"]
    )
    model = model_of(featurizer, random_solution(matrix.shape[1], 3, 1), ["a", "é", "c"])
    complete = ~np.isnan(raw).any(axis=1)
    _, scores = by_liblinear(model, raw[complete], tmp_path)
    np.testing.assert_allclose(scores, TableClassifier(model).scores(rows)[complete])


def test_liblinear_gets_every_feature_so_that_its_bias_lands_on_none(tmp_path):
    rows, y = X[:, :10] * (np.arange(10) < 7), (X[:, 0] > 0.5).astype(int)
    classifier = SparseLinearClassifier(loss="log").fit(rows, y)
    with pytest.warns(UserWarning, match="add 1"):
        (tmp_path / "m").write_bytes(liblinear.write(classifier.to_model())[0])
    theirs = liblinearutil.load_model(str(tmp_path / "m"))
    assert theirs.get_nr_feature() == 10
    for row, expected in zip(X[:, :10], classifier.predict(X[:, :10]), strict=True):
        nodes, _ = gen_feature_nodearray({**dict(enumerate(row, 1)), 11: 1.0})
        assert c_library.predict(theirs, nodes) == expected


def test_ten_digit_labels_stay_numbers():
    model, _, expected = svmlight_model([4_000_000_000, 5])
    assert by_onnx(model, X)[0]["label"].tolist() == expected


@pytest.mark.parametrize("classes", [2, 3])
def test_skl2onnx_converts_what_calibrates_or_stacks_a_classifier(skl2onnx, classes):
    register_skl2onnx()
    rows, y = load_iris(return_X_y=True)
    rows, y, ours = (
        rows.astype(np.float32),
        np.minimum(2 - y, classes - 1),
        SparseLinearClassifier(loss="log"),
    )
    for outer in CalibratedClassifierCV(ours), StackingClassifier([("ours", ours)]):
        converted = skl2onnx.to_onnx(outer.fit(rows, y), rows[:1], options={"zipmap": False})
        labels, probabilities = session(converted.SerializeToString()).run(None, {"X": rows})
        assert labels.tolist() == outer.predict(rows).tolist()
        np.testing.assert_allclose(probabilities, outer.predict_proba(rows), atol=1e-4)


@pytest.mark.parametrize(
    "asked",
    [
        {"label": "churn", "threshold": 0.2, "curves": "splines"},
        {"label": "plan", "curves": "steps", "multi_class": "ovr"},
        {"label": "spend"},
        {"label": "calls", "loss": "poisson", "penalty": "l2", "offset": "log_years"},
        {"label": "tags"},
    ],
    ids=lambda asked: asked["label"],
)
def test_onnx_takes_raw_columns_for_every_task(asked):
    ignore = ["tags"] * (asked["label"] != "tags")
    trained = hingejax.train(customers(300), ngrams="plain", ignore=ignore, folds=2, **asked)
    new = customers(60, seed=1)
    new[0] |= {"city": "OSLO", "note": ""}
    new[1] |= {"city": "Atlantis", "note": "Très BIEN, café #1 ÉTÉ 我的卡!"}
    new[2] |= {"city": "", "note": "?"}
    runtime = session(our_onnx.write(trained.model)[0])
    days = [row | {"joined": (row["joined"] - datetime.date(1970, 1, 1)).days} for row in new]
    columns = json.loads(runtime.get_modelmeta().custom_metadata_map["columns"])
    feed = {"X": np.array([[row[name] for name in columns] for row in days], float)}
    feed |= {
        each.name: [row[each.name] for row in new]
        for each in runtime.get_inputs()
        if each.name != "X"
    }
    answer, scores, *probabilities = runtime.run(None, feed)
    np.testing.assert_allclose(scores, trained.scores(new), atol=1e-9)
    for theirs in probabilities:
        np.testing.assert_allclose(theirs, trained.probabilities(new), atol=1e-9)
    if asked["label"] == "tags":
        answer = [np.array(trained.model.labels)[row].tolist() for row in answer]
        assert answer == trained.predict(new)
    else:
        assert answer.tolist() == pytest.approx(trained.predict(new))
    assert len(runtime.run(None, {name: values[:1] for name, values in feed.items()})[0]) == 1


def test_what_no_such_file_can_hold_is_refused():
    featurizer, matrix = featurized(as_csv(patients(30)), "outcome")
    with pytest.raises(ValueError, match="column 'city' holds categories"):
        liblinear.write(model_of(featurizer, random_solution(matrix.shape[1], 2, 1), ["a", "b"]))
    far, _, _ = svmlight_model([0, 1], first=2**40)
    with pytest.raises(ValueError, match="over the limit"):
        liblinear.write(far)


@pytest.mark.parametrize(
    ("estimator", "names", "dtype"),
    [
        (SparseLinearClassifier(loss="log"), ["a", "b", "c"], np.float32),
        (SparseLinearClassifier(loss="log"), [7, 7, -1], np.float64),
        (SparseLinearClassifierCV(loss="hinge", alphas=[1.0], cv=2), [0, 1, 2], np.float32),
    ],
    ids=["texts", "two classes", "hinge"],
)
def test_skl2onnx_converts_a_pipeline(skl2onnx, estimator, names, dtype):
    register_skl2onnx()
    rows, y = load_iris(return_X_y=True)
    rows = rows.astype(dtype)
    pipeline = make_pipeline(StandardScaler(), estimator).fit(rows, np.array(names)[y])
    converted = skl2onnx.to_onnx(pipeline, rows[:1], options={"zipmap": False})
    labels, values = session(converted.SerializeToString()).run(None, {"X": rows})
    assert labels.tolist() == pipeline.predict(rows).tolist()
    ours = pipeline.predict_proba if estimator.loss == "log" else pipeline.decision_function
    np.testing.assert_allclose(values, ours(rows), atol=1e-4)
    if dtype == np.float32:  # ONNX has no map to float64.
        _, maps = session(skl2onnx.to_onnx(pipeline, rows[:1]).SerializeToString()).run(
            None, {"X": rows}
        )
        assert list(maps[0]) == names


def test_a_model_that_does_not_know_its_first_index_must_be_told():
    model, _, _ = svmlight_model([0, 1], first=1)
    model = dataclasses.replace(model, metadata={})
    with pytest.raises(ValueError, match="pass --first_index"):
        Inputs.of(model)
    assert Inputs.of(model, 0).positions.tolist() == list(map(int, model.features))


@pytest.mark.parametrize("loss", ["gaussian", "poisson"])
def test_skl2onnx_converts_a_sparsified_regressor_of_whole_numbers(skl2onnx, loss):
    register_skl2onnx()
    rows = (3 * X).astype(np.int64)
    regressor = SparseLinearRegressor(loss=loss).fit(rows, abs(rows[:, 0] + 3)).sparsify()
    [values] = session(skl2onnx.to_onnx(regressor, rows[:1]).SerializeToString()).run(
        None, {"X": rows}
    )
    np.testing.assert_allclose(values.ravel(), regressor.predict(rows), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_one_class_against_the_rest_keeps_its_probabilities(skl2onnx, tmp_path, classes):
    y = X[:, :classes].argmax(axis=1)
    classifier = SparseLinearClassifier(loss="log", multi_class="ovr").fit(X, y)
    expected = classifier.predict_proba(X)
    model = classifier.to_model([f"x{column}" for column in range(X.shape[1])])
    used = X[:, [int(name[1:]) for name in model.features]]
    np.testing.assert_allclose(by_onnx(model, used)[0]["probabilities"], expected)
    theirs = by_liblinear(model, used, tmp_path, "-b 1")[1]
    np.testing.assert_allclose(theirs[:, ::-1] if classes == 2 else theirs, expected)
    register_skl2onnx()
    converted = skl2onnx.to_onnx(classifier, X[:1], options={"zipmap": False}).SerializeToString()
    np.testing.assert_allclose(session(converted).run(None, {"X": X})[1], expected)
