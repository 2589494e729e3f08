"""The paper's features, and the tagger that must agree with them."""

import json
import pickle
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from hingejax.formats import Sentence
from hingejax.model import Model
from hingejax.tagging import Featurizer, Tagger
from hingejax.tagging.spans import are_bio, spans

TRAIN = [
    Sentence(["The", "B-52s", "flew"], ["DT", "NNS", "VBD"]),
    Sentence(["the", "the", "of", "the", "The"], ["DT", "DT", None, "DT", "DT"]),
]
FEATURIZER = Featurizer.fit(TRAIN)


def features_at(position, sentences, row):
    X, _ = FEATURIZER.examples(sentences)
    names = (FEATURIZER.names[column].split(".", 1) for column in X[row].indices)
    return {name for at, name in names if at == position}


def test_a_word_has_the_papers_features():
    assert features_at("current", TRAIN, 1) == {
        *("has_digit", "has_hyphen", "has_upper"),
        *("lower=b-52s", "lower_frequency=0", "word=B-52s", "word_frequency=0"),
        *("prefix1=b", "prefix2=b-", "prefix3=b-5", "prefix4=b-52"),
        *("suffix1=s", "suffix2=2s", "suffix3=52s", "suffix4=-52s"),
    }
    assert features_at("next", TRAIN, 0) == features_at("current", TRAIN, 1)
    assert features_at("previous", TRAIN, 2) == features_at("current", TRAIN, 1)


def test_frequency_classes_count_each_casing_and_round_up():
    capital, lower = features_at("current", TRAIN, 0), features_at("current", TRAIN, 3)
    assert "lower_frequency=3" in lower  # Five in all.
    assert capital - lower == {"word=The", "word_frequency=1", "has_upper"}


def test_sentences_end_in_one_boundary_feature():
    assert features_at("next", TRAIN, 2) == features_at("previous", TRAIN, 3) == {"boundary"}


def test_an_unlabelled_word_is_a_neighbour_but_no_example():
    X, y = FEATURIZER.examples(TRAIN)
    assert FEATURIZER.labels == ["DT", "NNS", "VBD"]
    assert y.tolist() == [0, 1, 2, 0, 0, 0, 0]
    assert "lower=of" in features_at("next", TRAIN, 4)
    assert X.has_canonical_format and set(X.data) == {1} and X.sum(axis=0).min() >= 1


def test_unseen_words_count_as_one_and_unseen_tags_as_errors():
    new = [Sentence(["zzw"], ["UH"])]
    assert features_at("current", new, 0) == {"lower_frequency=0", "suffix1=w"}
    assert FEATURIZER.examples(new)[1].tolist() == [-1]


def test_templates_are_position_and_kind():
    featurizer = Featurizer.fit([Sentence(["="], ["X"])])
    templates = dict(zip(featurizer.names, featurizer.templates, strict=True))
    assert templates["current.suffix1=="] == "current.suffix1"
    assert templates["next.boundary"] == "next.boundary"


def by_position(words, position):
    return ["first"] * (position == 0) + [f"length={len(words[position])}", "lower=the"]


def random_model(featurizer):
    rng = np.random.default_rng(0)
    weights = scipy.sparse.csr_matrix(rng.normal(size=(len(featurizer.names), 3)))
    metadata = {"word_counts": featurizer.word_counts}
    return Model(weights, rng.normal(size=3), featurizer.names, featurizer.labels, {}, {}, metadata)


@pytest.fixture
def model():
    return random_model(FEATURIZER)


def with_column(words, tags):
    return Sentence(words, tags, {2: [f"c{position % 3}" for position in range(len(words))]})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"normalize": False},
        {"window": 0, "affixes": 0},
        {"window": 3, "affixes": 6, "shapes": True, "input_columns": [2]},
        {"window": 2, "extra_features": by_position},
    ],
)
@pytest.mark.parametrize("dense_entries", [0, 2**24])
def test_the_tagger_agrees_with_the_feature_matrix(options, dense_entries, tmp_path, monkeypatch):
    monkeypatch.setattr("hingejax.tagging.tagger._DENSE_ENTRIES", dense_entries)
    featurizer = Featurizer.fit([with_column(*sentence) for sentence in TRAIN], **options)
    random_model(featurizer).save(tmp_path / "tagger")
    tagger = Tagger.load(tmp_path / "tagger", extra_features=options.get("extra_features"))
    vocabulary = ["The", "of", "flew", "B-52s", "New", "7", "e\u0301", "the"]
    words = np.random.default_rng(1).choice(vocabulary, 2500).tolist()  # Several blocks.
    sentence = with_column(words, ["?"] * len(words))
    X, _ = featurizer.examples([sentence])
    expected = [featurizer.labels[index] for index in tagger.model.predict(X)]
    assert len(set(expected)) > 1 and X.has_canonical_format
    for copy in tagger, pickle.loads(pickle.dumps(tagger)):
        assert copy.tag(words, columns=sentence.columns) == expected
    header = json.loads(zipfile.Path(tmp_path / "tagger", "model.json").read_text())
    assert header["version"] == (1 if options == {"normalize": False} else 2)


def test_features_can_be_changed():
    sentences = [with_column(*TRAIN[0])]
    featurizer = Featurizer.fit(
        sentences, window=2, affixes=1, shapes=True, input_columns=[2], extra_features=by_position
    )
    names = {featurizer.names[column] for column in featurizer.examples(sentences)[0][0].indices}
    assert names >= {"previous2.boundary", "next2.lower=flew", "next.shape=X-dx"}
    assert names >= {"next.column2=c1", "current.suffix1=e", "extra.first", "extra.length=3"}
    assert not any("suffix2" in name or "next3" in name for name in names)


def test_what_the_features_need_is_asked_for():
    featurizer = Featurizer.fit([with_column(*TRAIN[0])], input_columns=[2])
    with pytest.raises(ValueError, match="need input column 2"):
        Tagger(random_model(featurizer)).tag(["The"])
    with pytest.raises(ValueError, match="extra_features=function"):
        Tagger(random_model(Featurizer.fit(TRAIN, extra_features=by_position)))
    with pytest.raises(TypeError, match="list of names"):
        Featurizer.fit(TRAIN, extra_features=lambda words, position: {"length": 3})
    with pytest.raises(ValueError, match="window must be a whole number from 0 to 10"):
        Featurizer.fit(TRAIN, window=-1)


def test_composed_and_decomposed_text_have_the_same_features():
    composed, decomposed = (
        [Sentence(unicodedata.normalize(form, "İşte café işte").split(), ["A", "B", "A"])]
        for form in ("NFC", "NFD")
    )
    featurizer = Featurizer.fit(decomposed)
    assert featurizer == Featurizer.fit(composed)
    assert (featurizer.examples(composed)[0] != featurizer.examples(decomposed)[0]).nnz == 0
    lowered = [name for name in featurizer.names if name.startswith("current.lower=")]
    assert lowered == ["current.lower=café", "current.lower=işte"]


@pytest.mark.parametrize(("version", "lower"), [(1, "i\u0307e\u0301"), (2, "i\u00e9")])
def test_only_new_models_normalize(version, lower):
    stored = Model.load(Path(__file__).parents[1] / "models" / f"version-{version}.model")
    weights = scipy.sparse.csr_matrix([[0.0, 1]])
    names = [f"current.lower={lower}"]
    model = Model(weights, np.zeros(2), names, ["no", "yes"], {}, {}, stored.metadata)
    assert Tagger(model).tag(["İe\u0301", "other"]) == ["yes", "no"]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-A I-A O B-A B-A", [("A", 0, 2), ("A", 3, 4), ("A", 4, 5)]),
        ("I-A I-A B-A I-B-C I-B-C", [("A", 0, 2), ("A", 2, 3), ("B-C", 3, 5)]),
        ("S-A B-A E-A I-A O", [("A", 0, 1), ("A", 1, 3), ("A", 3, 4)]),
        ("O O O B I I", [("", 3, 5), ("", 5, 6)]),
    ],
)
def test_spans_are_conllevals(tags, expected):
    tags = tags.split()
    assert are_bio(tags) and not are_bio([*tags, "NN"])
    assert spans(tags, [index % 5 == 0 for index in range(len(tags))]) == expected


def test_the_tagger_takes_a_list_of_any_length_but_no_string(model):
    assert Tagger(model).tag([]) == []
    with pytest.raises(TypeError, match="list of words"):
        Tagger(model).tag("The cat")
