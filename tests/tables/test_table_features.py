"""The features of texts, numbers and categories, and a model that keeps only some of them."""

import pickle
import unicodedata

import numpy as np
import pandas
import pytest
import scipy.special

from hingejax.formats import FormatError
from hingejax.tables import TableClassifier, encoders
from hingejax.tables.ngrams import character_ngrams, word_ngrams
from hingejax.tables.training import classes_of, labelled_rows
from tests.table_cases import (
    TOPICS,
    as_csv,
    featurized,
    model_of,
    patients,
    questions,
    random_solution,
    table_of,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def features(featurizer, X):
    return dict(zip(featurizer.names, X.toarray().T.tolist(), strict=True))


def test_numbers_are_standardized_and_missing_ones_marked():
    featurizer, X = featurized("x,same,y\n1,0.1,a\n5,0.1,b\nNA,0.1,a\n", "y")
    assert features(featurizer, X) == {"x": [-1, 1, 0], "x=(missing)": [0, 0, 1]}


def test_categories_are_indicators_in_any_case_and_unicode_form():
    decomposed = unicodedata.normalize("NFD", "ZÜRICH")
    featurizer, X = featurized(f"city,y\nZürich,a\n{decomposed} ,a\nNA,b\n,b\n", "y")
    assert features(featurizer, X) == {
        "city=(missing)": [0, 0, 0, 1],
        "city=NA": [0, 0, 1, 0],
        "city=Zürich": [1, 1, 0, 0],
    }
    assert featurizer.matrix(table_of("city\nLima\n", "city")).nnz == 0


def test_numbers_may_be_declared_categories_and_ordinals_are():
    featurizer, _ = featurized(
        "zip,deck,y\n01,1st,a\n1.0,2nd,b\n1,2nd,b\n", "y", categories=["zip"]
    )
    assert featurizer.names == ["deck=1st", "deck=2nd", "zip=01", "zip=1"]


@pytest.mark.parametrize("date", ["2024-02-14", "14/02/2024", "14.02.2024"])
def test_dates_are_categories(date):
    featurizer, _ = featurized(f"day,y\n{date},a\n,b\n", "y")
    assert f"day={date}" in featurizer.names


@pytest.mark.parametrize(
    "cells",
    [("1", "2", "about 3"), ("1 kg", "2 kg", "3 kg"), ("$1", "$2", ""), ("1.234.567", "2.345.678")],
)
def test_faulty_numbers_do_not_turn_into_categories(cells):
    with pytest.raises(FormatError, match=r"line \d: the column 'x' holds numbers.*--categories=x"):
        featurized("x,y\n" + "".join(f"{cell},a\n" for cell in cells), "y")


def test_tf_idf_is_as_documented():
    featurizer, X = featurized("t,y\na a,p\nb a,q\n", "y", text=["t"])
    rare = 1 + np.log(3 / 2)
    unscaled = np.array([[2**0.5, rare, 0, 0], [1, 0, rare, rare]]) / 3**0.5
    assert featurizer.names[:4] == ["t.word=a", "t.word=a a", "t.word=b", "t.word=b a"]
    np.testing.assert_allclose(X.toarray()[:, :4], unscaled / np.linalg.norm(unscaled))
    assert X.power(2).sum() / 2 == pytest.approx(1)


def test_ngrams_suit_other_scripts():
    assert list(word_ngrams("我的卡")) == ["我", "的", "卡", "我 的", "的 卡"]
    assert list(word_ngrams("मेरा कार्ड")) == ["मेरा", "कार्ड", "मेरा कार्ड"]
    assert "บัตร" in character_ngrams("ทำบัตรหาย")
    assert word_ngrams("İPTAL\xa0CAFE\u0301") == word_ngrams("iptal café")


def test_curly_quotes_and_dashes_are_the_plain_ones():
    assert word_ngrams("can\u2019t \u2013 \u201cpay\u201d") == word_ngrams('can\'t - "pay"')


def test_only_the_commonest_ngrams_are_kept(monkeypatch):
    monkeypatch.setattr(encoders, "MAX_NGRAMS", 1)
    assert encoders.Words.fit("t", ["a z", "z"]).keys == ["z"]


def test_the_order_of_columns_changes_no_feature():
    rows = patients(30)
    one, X = featurized(as_csv(rows), "outcome")
    other, same = featurized(as_csv([dict(reversed(row.items())) for row in rows]), "outcome")
    assert features(one, X) == features(other, same)
    assert one.names == other.names


def test_identifiers_get_a_warning():
    rows = patients(30)
    for name, value in ("row", lambda n: n + 1), ("patientId", lambda n: n * 7919 % 100_003):
        with pytest.warns(UserWarning, match=f"like an identifier.*--ignore={name}"):
            featurized(as_csv([{name: value(n)} | row for n, row in enumerate(rows)]), "outcome")
    coded = as_csv([{"code": f"P-{n}"} | row for n, row in enumerate(rows)])
    with pytest.warns(UserWarning, match="left out the column 'code'"):
        assert "code" not in featurized(coded, "outcome")[0].columns
    incomes = as_csv([{"income": n * 7919 % 100_003} | row for n, row in enumerate(rows)])
    assert "income" in featurized(incomes, "outcome")[0].names


def test_texts_that_were_not_named_as_such_get_advice():
    with pytest.warns(UserWarning, match="--text=text"), pytest.raises(FormatError, match="--text"):
        featurized(as_csv(questions(20)), "topic")


def test_a_column_has_one_role_and_a_feature_one_name():
    with pytest.raises(ValueError, match="named by both --label and --text"):
        featurized("t,y\na,b\n", "y", text=["Y"])
    with pytest.raises(FormatError, match="two columns give a feature named 'c=a'"):
        featurized("c,c=a,y\na,1,p\nb,2,q\n", "y")


def test_labels_are_tidied_and_rows_without_one_left_out():
    with pytest.warns(UserWarning, match="left out 1 of 4 rows.*line 3"):
        table, labels = labelled_rows(table_of("x,y\na,10\nb,\nc,2.0\nd,2 \n", "y"), "y")
    assert table.cells("x") == ["a", "c", "d"]
    assert classes_of(labels, "y") == ["2", "10"]
    with pytest.warns(UserWarning, match="both 'Yes' and 'yes.'"):
        assert classes_of(["yes.", "Yes"], "y") == ["Yes", "yes."]


def mixed(count, seed):
    pairs = zip(questions(count, seed), patients(count, seed), strict=True)
    return [question | patient for question, patient in pairs]


@pytest.mark.parametrize("density", [0, 0.1, 1])
def test_a_saved_model_scores_exactly_as_the_fitted_one(tmp_path, density):
    featurizer, X = featurized(as_csv(mixed(40, 0)), "topic", text=["text"])
    solution = random_solution(X.shape[1], 3, density)
    model_of(featurizer, solution, list(TOPICS)).save(tmp_path / "m")
    classifier = TableClassifier.load(tmp_path / "m")
    new = mixed(20, 1)
    new[0]["text"] += " and words never seen"
    new[1]["text"] = ""
    fitted = featurizer.matrix(table_of(as_csv(new), "topic")) @ solution.weights
    np.testing.assert_allclose(classifier.scores(new), fitted + solution.intercept, atol=1e-14)
    assert len(classifier.model.features) == solution.weights.any(axis=1).sum()
    kept = [featurizer.names.index(name) for name in classifier.model.features]
    table = table_of(as_csv(new), "topic")
    narrow = featurizer.only(classifier.model.features).matrix(table)
    np.testing.assert_array_equal(narrow.toarray(), featurizer.matrix(table).toarray()[:, kept])


@pytest.fixture(scope="module")
def classifier():
    featurizer, X = featurized(as_csv(questions(30)), "topic", text=["text"])
    return TableClassifier(model_of(featurizer, random_solution(X.shape[1], 3), list(TOPICS)))


def test_rows_may_be_texts_dictionaries_or_a_data_frame(classifier):
    scores = classifier.scores(["lost card", ""])
    records = [{"Text": "lost card", "other": 1}, {"Text": None}]
    np.testing.assert_array_equal(classifier.scores(records), scores)
    np.testing.assert_array_equal(classifier.scores(pandas.DataFrame(records)), scores)
    assert classifier.predict([]) == []
    with pytest.raises(TypeError, match="a list of rows"):
        classifier.predict("lost card")
    with pytest.raises(FormatError, match="no column 'text'; its columns are 'txt'"):
        classifier.predict([{"txt": "lost card"}])
    with pytest.raises(FormatError, match="row 0: a text is over the limit"):
        classifier.predict(["x" * 2**21])


def test_labels_probabilities_and_ranks_follow_the_scores(classifier):
    texts = [row["text"] for row in questions(10, 1)]
    scores, labels = classifier.scores(texts), np.array(classifier.model.labels)
    np.testing.assert_allclose(classifier.probabilities(texts), scipy.special.softmax(scores, 1))
    assert classifier.predict(texts) == labels[scores.argmax(axis=1)].tolist()
    assert classifier.top(texts, 5) == labels[np.argsort(-scores)].tolist()
    assert pickle.loads(pickle.dumps(classifier)).predict(texts) == classifier.predict(texts)
