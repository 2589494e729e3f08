"""`hingejax.train`: what it chooses, and that held-out rows teach it nothing else."""

import numpy as np
import pandas
import polars
import pyarrow
import pytest
from sklearn import metrics
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hingejax
from hingejax.model.scorecard import Scorecard
from hingejax.training import Settings, read
from hingejax.training.data import Data
from hingejax.training.trials import Features, Judge
from tests.table_cases import customers, questions

OUTCOMES = ["plan", "spend", "calls", "tags"]


def data_of(rows, **asked):
    settings = Settings(**asked)
    return Data.of(read(rows, settings), None, settings, False), settings


@pytest.fixture(scope="module")
def churn():
    return hingejax.train(customers(800), label="churn", ignore=OUTCOMES, folds=2)


def test_every_kind_of_frame_gives_one_model_and_its_types_count():
    rows = [{"zip": ["10", "20", "30"][n % 3], "x": n % 7 / 2, "y": n % 3 == 1} for n in range(40)]
    frames = pandas.DataFrame(rows), polars.DataFrame(rows), pyarrow.Table.from_pylist(rows)
    frames += (frames[0].astype({"zip": int}).astype({"zip": "category"}),)
    models = [hingejax.train(frame, label="y", loss="log", C=0.1) for frame in frames]
    assert models[0].model.metadata["table"]["columns"] == {"zip": "categories", "x": "numbers"}
    assert len({each.model.to_bytes() for each in models}) == 1
    assert all(models[0].predict(frame)[:2] == ["False", "True"] for frame in frames)


def test_the_defaults_do_as_well_as_scikit_learns():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    ours = hingejax.train(X[::2].assign(y=y), label="y", folds=3).probabilities(X[1::2])
    theirs = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[::2], y[::2])
    assert np.mean(ours.argmax(axis=1) == y[1::2]) >= theirs.score(X[1::2], y[1::2]) - 0.01


def test_a_curved_effect_is_found(churn):
    assert churn.model.settings["curves"] in ("steps", "splines")
    row = customers(1)[0]
    young, middle, old = churn.probabilities([row | {"age": age} for age in (20, 50, 78)])[:, 1]
    assert min(young, old) > 4 * middle


def test_contributions_add_up_to_the_scores_and_name_the_reasons(churn):
    rows = customers(20, seed=1)
    sums = [sum(terms.values()) for terms in churn.contributions(rows)]
    np.testing.assert_allclose(sums, churn.scores(rows), atol=1e-12)
    assert churn.explain([rows[0] | {"age": 79, "note": "Too slow"}], 1) == [["age"]]


def test_a_fold_learns_no_statistic_from_its_held_out_rows():
    rows = [{"x": 2.0**n + 0.5, "t": f"a word{n}", "y": n % 2} for n in range(10)]
    data, settings = data_of(rows, label="y")
    for fitting, (kept, held) in zip(
        Judge(data, settings, Features()).fittings, data.splits, strict=True
    ):
        assert fitting.featurizer.encoders[-1].mean == kept.values["x"].mean()
        assert not {f"t.word={text.split()[1]}" for text in held.values["t"]} & set(
            fitting.featurizer.names
        )


def test_groups_stay_whole_and_held_out_rows_come_later():
    rows = [
        {"who": f"p{n // 4}", "x": n // 4 + 0.5, "day": f"2021-01-{n // 4 + 1:02}", "y": n % 2}
        for n in range(80)
    ]
    for kept, held in data_of(rows, label="y", groups="who", ignore=["day"])[0].splits:
        assert not set(kept.values["x"]) & set(held.values["x"])
    splits = data_of(rows[::-1], label="y", time="day")[0].splits
    assert len(splits) == 5 and all(k.values["x"].max() < h.values["x"].min() for k, h in splits)


def test_weights_and_an_offset_give_scikit_learns_poisson_fit():
    frame = pandas.DataFrame(customers(200))[["city", "calls", "log_years"]].assign(w=[1, 3] * 100)
    asked = {"loss": "poisson", "penalty": "l2", "C": 2.0, "tol": 1e-10}
    ours = hingejax.train(frame, label="calls", offset="log_years", weights="w", **asked)
    years, X = np.exp(frame.log_years), pandas.get_dummies(frame.city)
    theirs = PoissonRegressor(alpha=4 / (frame.w * years).sum(), tol=1e-10)
    theirs.fit(X, frame.calls / years, frame.w * years)
    np.testing.assert_allclose(ours.predict(frame), theirs.predict(X) * years, rtol=1e-4)


def test_a_threshold_is_chosen_for_its_aim_and_stored(tmp_path):
    asked = {"label": "churn", "ignore": OUTCOMES, "curves": "splines", "folds": 2}
    hingejax.train(customers(600), threshold="precision:0.85", **asked).save(tmp_path / "m")
    served, rows = hingejax.TableClassifier.load(tmp_path / "m"), customers(200, seed=1)
    assert served.model.outcome["held_out"]["precision"] >= 0.85
    likely = served.probabilities(rows)[:, 1] >= served.model.settings["threshold"]
    assert served.predict(rows) == np.where(likely, "yes", "no").tolist()
    with pytest.raises(ValueError, match="a threshold is"):
        hingejax.train(rows, threshold="precise", **asked)


def test_a_size_is_kept_to_and_used():
    trained = hingejax.train(questions(150), label="topic", max_size="2kB", folds=2)
    assert 1600 <= len(trained.model.to_bytes()) <= 2000
    new = questions(50, seed=1)
    assert trained.predict(new) == [row["topic"] for row in new]
    with pytest.raises(ValueError, match="no model fits in 100 bytes"):
        hingejax.train(questions(30), label="topic", max_size=100, folds=2)


def test_a_count_of_weights_is_kept_to():
    assert (
        5 <= hingejax.train(questions(90), label="topic", max_nonzero=8, folds=2).model.nonzero <= 8
    )


def test_an_empty_model_is_called_that():
    with pytest.warns(hingejax.EmptyModelWarning, match="a smaller C"):
        hingejax.train(questions(30), label="topic", C=1e4)


@pytest.mark.parametrize("batches", [1, 30])
def test_the_figures_are_scikit_learns_however_the_rows_are_batched(churn, batches):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=90_000 if batches > 1 else 500)
    scores, weights = rng.normal(size=(len(y), 2)) + np.eye(2)[y], rng.random(len(y))
    card, likely = Scorecard(churn.model), 1 / (1 + np.exp(scores[:, 0] - scores[:, 1]))
    for rows in np.array_split(np.arange(len(y)), batches):
        card.add(y[rows], scores[rows], weights[rows])
    theirs = {"auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
    for name, metric in (theirs | {"log_loss": metrics.log_loss}).items():
        assert card.figures[name] == pytest.approx(
            metric(y, likely, sample_weight=weights), rel=1e-4
        )
