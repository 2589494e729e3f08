"""The paper's features, and the tagger that must agree with them."""

import pickle

import numpy as np
import pytest
import scipy.sparse

from hingejax.formats import Sentence
from hingejax.model import Model
from hingejax.tagging import Featurizer, Tagger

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


@pytest.fixture
def model():
    rng = np.random.default_rng(0)
    weights = scipy.sparse.csr_matrix(rng.normal(size=(len(FEATURIZER.names), 3)))
    metadata = {"word_counts": FEATURIZER.word_counts}
    return Model(weights, rng.normal(size=3), FEATURIZER.names, FEATURIZER.labels, {}, {}, metadata)


def test_the_tagger_agrees_with_the_feature_matrix(model, tmp_path):
    model.save(tmp_path / "tagger")
    tagger = Tagger.load(tmp_path / "tagger")
    words = (
        np.random.default_rng(1).choice(["The", "of", "flew", "B-52s", "New", "7"], 200).tolist()
    )
    X, _ = FEATURIZER.examples([Sentence(words, ["?"] * len(words))])
    expected = [model.labels[index] for index in model.predict(X)]
    assert len(set(expected)) == 3
    assert tagger.tag(words) == pickle.loads(pickle.dumps(tagger)).tag(words) == expected


def test_the_tagger_takes_a_list_of_any_length_but_no_string(model):
    assert Tagger(model).tag([]) == []
    with pytest.raises(TypeError, match="list of words"):
        Tagger(model).tag("The cat")
