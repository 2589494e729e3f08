"""What the commands make of users' files: columns, spans, blank lines and shifted indices."""

import zipfile

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from hingejax.estimators import SparseLinearClassifier
from hingejax.formats import Rows
from hingejax.formats.shift import index_profile, index_shift, shares_of
from hingejax.model import Model
from tests.commands import refusal, report, run

# The entity follows from the second column, and not from the word.
CONLL = "-DOCSTART- -X- O\n\n" + "a N B-X\na M I-X\na V O\n\na V O\na V O\na N B-X\n\n" * 10


def lookup_model(path, label_of, metadata):
    """A model in which each feature votes for one label."""
    labels = list(dict.fromkeys(label_of.values()))
    weights = scipy.sparse.csr_matrix(np.equal.outer(list(label_of.values()), labels) * 1.0)
    Model(weights, np.zeros(len(labels)), list(label_of), labels, {}, {}, metadata).save(path)
    return path


@pytest.fixture
def tagger(tmp_path):
    tags = {"current.lower=o": "O", "current.lower=b": "B-X", "current.lower=i": "I-X"}
    return lookup_model(tmp_path / "tagger", tags, {"word_counts": {"o": 1}})


@pytest.fixture
def classifier(tmp_path):
    return lookup_model(tmp_path / "classifier", {"0": 7, "1": 8, "2": 9}, {})


def test_columns_from_training_to_prediction(tmp_path):
    (data := tmp_path / "a.conll").write_text(CONLL)
    flags = {"input_columns": 2, "window": 0, "affixes": 0, "shapes": True, "loss": "log"}
    assert run("train", train=data, model=tmp_path / "m", **flags).status == 0
    assert all(name.startswith("current.") for name in Model.load(tmp_path / "m").features)
    assert report("evaluate", model=tmp_path / "m", input=data)["spans"]["f1"] == 1
    new = {"model": tmp_path / "m", "input": "-", "stdin": "-DOCSTART- -X-\n\n\nz V\nz N\n"}
    assert run("predict", format="columns", **new).out == "-DOCSTART- -X- O\n\n\nz V O\nz N B-X\n"
    assert "has no input column 2" in refusal("predict", **new)


def test_span_f1_needs_both_ends_right(tagger):
    # True: [b i] [b i o] | [i] [o]. Found: [b i] [b i] | [i].
    text = "b B-X\ni I-X\nb B-X\ni I-X\no I-X\n\ni I-X\no B-Y\n"
    flags = {"model": tagger, "input": "-", "format": "columns", "stdin": text}
    spans = report("evaluate", **flags)["spans"]
    assert (spans["precision"], spans["recall"], spans["f1"]) == (2 / 3, 2 / 4, 4 / 7)
    assert (spans["types"]["X"]["f1"], spans["types"]["Y"]["examples"]) == (2 / 3, 1)
    assert "57.14% (precision 66.67%, recall 50.00%)" in run("evaluate", **flags).out


@pytest.mark.parametrize(
    ("format", "text", "expected"),
    [
        ("text", "\nb i\n \n\no\n\n", "\nb/B-X i/I-X\n\n\no/O\n\n"),
        ("pos", "\nb_X\n====\no_X\n", "\nb/B-X\n\no/O\n"),
        ("tree", "(S (X b))\n(())\n(S (X o))\n", "b/B-X\n\no/O\n"),
        ("tsv", "\nb\t_\n\n\no\tX", "\nb\tB-X\n\n\no\tO\n\n"),
        ("columns", "\nb\tX\n\n\no\tX", "\nb\tX\tB-X\n\n\no\tX\tO\n"),
    ],
)
def test_tags_line_up_with_their_input(tagger, format, text, expected):
    assert run("predict", stdin=text, model=tagger, input="-", format=format).out == expected


def test_rows_need_no_labels_to_be_labelled(classifier):
    flags = {"model": classifier, "input": "-"}
    out = run("predict", stdin="1:1\n\n# note\nqid:-3 2:1\n5 0:1\n", **flags).out
    assert out == "8\n\n\n9\n7\n"
    assert "whole-number label" in refusal("evaluate", stdin="1:1\n", **flags)
    assert report("evaluate", stdin="8 1:1\n9 0:1\n", **flags)["accuracy"] == 0.5


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_shifted_indices_are_refused_until_the_shift_is_named(classifier, command):
    flags = {"model": classifier, "input": "-"}
    assert "count from 1 and the model's from 0; if so pass --shift=-1" in refusal(
        command, stdin="7 1:1 3:1\n", **flags
    )
    assert run(command, "7 1:1 3:1\n", shift=-1, **flags) == run(command, "7 0:1 2:1\n", **flags)
    assert not run(command, "7 0:1 2:1\n7 3:1\n", **flags).err


@pytest.mark.parametrize(
    "shares",
    [
        np.ones(200),
        np.random.default_rng(0).random(60),
        0.5 / np.random.default_rng(0).permutation(np.arange(1, 3000)),
    ],
    ids=["dense", "pixels", "words"],
)
def test_a_shift_is_found_in_other_rows_of_the_same_kind(shares):
    rng = np.random.default_rng(1)

    def rows(count, first):
        present = rng.random((count, len(shares))) < shares
        used = np.flatnonzero(present.any(axis=0))
        X = scipy.sparse.csr_matrix(present[:, used] * 1.0)
        return Rows(X, ["1"] * count, [str(index + first) for index in used])

    profile = {"index_profile": index_profile(shares_of(rows(500, 1)))}
    assert [index_shift(rows(100, first), profile, []) for first in (0, 1, 2)] == [-1, 0, 1]
    assert not any(index_shift(rows(count, 1), profile, []) for count in [1, 5, 30, 60] * 10)


@pytest.mark.parametrize("density", [1, 0.1])
def test_an_estimators_model_does_not_misread_the_file_that_it_was_fitted_on(tmp_path, density):
    X = scipy.sparse.random(200, 30, density, "csr", random_state=0)
    y = (X @ np.cos(np.arange(30)) > 0).astype(int)
    classifier = SparseLinearClassifier(penalty="l2").fit(X, y)
    classifier.to_model().save(tmp_path / "m")
    for first in 0, 1:
        dump_svmlight_file(X, y, str(tmp_path / f"{first}.svm"), zero_based=not first)
    assert "--shift=-1" in refusal("evaluate", model=tmp_path / "m", input=tmp_path / "1.svm")
    for name, flags in ("0.svm", {}), ("1.svm", {"shift": -1}):
        found = report("evaluate", model=tmp_path / "m", input=tmp_path / name, **flags)
        assert found["accuracy"] == classifier.score(X, y)


def test_a_tagger_holds_no_word_that_its_scores_do_not_depend_on(tmp_path):
    (tmp_path / "a.pos").write_text("the/D dog/N ran/V\n" * 9 + "the/D a.b@example.org/N ran/V\n")
    assert run("train", train=tmp_path / "a.pos", model=tmp_path / "m", C=1.5).status == 0
    assert b"example.org" not in zipfile.ZipFile(tmp_path / "m").read("model.json")
    assert (
        report("evaluate", model=tmp_path / "m", input=tmp_path / "a.pos")["unseen_words"][
            "examples"
        ]
        == 0
    )


def test_the_given_tag_stands_next_to_last_for_conlleval(tmp_path):
    (tmp_path / "a.conll").write_text("the DT B-NP O\ndog NN I-NP X\n\n" * 3)
    run("train", train=tmp_path / "a.conll", tag_column=3, model=tmp_path / "m", penalty="l2")
    out = run("predict", model=tmp_path / "m", input=tmp_path / "a.conll").out
    assert out.startswith("the DT B-NP O B-NP B-NP\n")
