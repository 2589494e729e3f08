"""The features of texts, numbers and categories, and a model that keeps only some of them."""

import datetime
import pickle
import unicodedata

import numpy as np
import pandas
import pytest
import scipy.special

from hingejax.formats import FormatError
from hingejax.tables import TableClassifier, ngrams
from hingejax.tables.frames import of_frame
from hingejax.tables.labels import Target, labelled, task_of
from hingejax.tables.ngrams import character_ngrams, word_ngrams
from tests.table_cases import (
    TOPICS,
    as_csv,
    featurized,
    matrix_of,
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
    featurizer, X = featurized("x,same,y\n1,0.3,a\n5,0.30000000000000004,b\nNA,0.3,a\n", "y")
    assert features(featurizer, X) == {"x": [-1, 1, 0], "x=(missing)": [0, 0, 1]}


def test_categories_are_indicators_in_any_case_and_unicode_form():
    decomposed = unicodedata.normalize("NFD", "ZÜRICH")
    featurizer, X = featurized(f"city,y\nZürich,a\n{decomposed} ,a\nNA,b\n,b\n", "y")
    assert features(featurizer, X) == {
        "city=(missing)": [0, 0, 0, 1],
        "city=NA": [0, 0, 1, 0],
        "city=Zürich": [1, 1, 0, 0],
    }
    assert matrix_of(featurizer, table_of("city\nLima\n", "city")).nnz == 0


def test_numbers_may_be_declared_categories_and_ordinals_are():
    featurizer, _ = featurized(
        "zip,deck,y\n01,1st,a\n1.0,2nd,b\n1,2nd,b\n", "y", categories=["zip"]
    )
    assert featurizer.names == ["deck=1st", "deck=2nd", "zip=01", "zip=1"]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %B %Y",
        '"%b %d, %Y"',
        "%Y%m%d",
        "%d-%b-%y",
        "%Y-%m-%dT00:00:00Z",
    ],
)
def test_dates_carry_order_and_season_however_they_are_spelt(spelling):
    days = [datetime.date(2021, 4, 3), datetime.date(2022, 4, 3), datetime.date(2021, 10, 23)]
    featurizer, X = featurized("day,y\n" + "".join(f"{d:{spelling}},a\n" for d in days), "y")
    found, counts = features(featurizer, X), np.array([day.toordinal() for day in days])
    np.testing.assert_allclose(found["day"], (counts - counts.mean()) / counts.std())
    first, next_year, autumn = found["day.year_sin"]
    assert first == pytest.approx(next_year, abs=0.01) and first > 0.9 > -0.9 > autumn
    parsed = of_frame(pandas.DataFrame({"day": pandas.to_datetime(days)}))
    np.testing.assert_array_equal(matrix_of(featurizer, parsed).toarray(), X.toarray())


def test_the_order_of_day_and_month_is_settled_in_training_or_refused():
    with pytest.raises(FormatError, match=r"line 2: .* may have the day or the month first"):
        featurized("day,y\n03/04/2021,a\n05/06/2021,b\n", "y")
    featurizer, X = featurized("day,y\n03/04/2021,a\n25/06/2021,b\n", "y")
    assert (matrix_of(featurizer, table_of("day\n03/04/2021\n", "day")) != X[0]).nnz == 0
    with pytest.raises(FormatError, match="has the month first"):
        matrix_of(featurizer, table_of("day\n04/25/2021\n", "day"))


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3+"],
        ["4G", "5G", "3G"],
        ["02134", "10001", "94110"],
        ["1.2.3", "1.10.0", "2.0.1"],
        2 * [*map(str, range(1000, 1030)), *(f"PC {n}" for n in range(9))],
    ],
)
def test_grades_and_codes_are_categories(cells):
    featurizer, _ = featurized("x,y\n" + "".join(f"{cell},a\n" for cell in cells), "y")
    assert featurizer.columns == {"x": "categories"}


@pytest.mark.parametrize(
    "cells",
    [
        ("1", "2", "about 3"),
        ("1 kg", "2 kg", "3 kg"),
        ("$1", "$2", ""),
        (*map(str, range(30)), "x"),
    ],
)
def test_faulty_numbers_do_not_turn_into_categories(cells):
    with pytest.raises(
        FormatError, match=r"line \d+: the column 'x' holds numbers.*--categories=x"
    ):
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
    monkeypatch.setattr(ngrams, "MAX_NGRAMS", 1)
    assert ngrams.Words("t").fitted(["a z", "z"]).keys == ["z"]


def test_the_order_of_columns_changes_no_feature():
    rows = patients(30)
    one, X = featurized(as_csv(rows), "outcome")
    other, same = featurized(as_csv([dict(reversed(row.items())) for row in rows]), "outcome")
    assert features(one, X) == features(other, same)
    assert one.names == other.names


def test_identifiers_are_left_out_unless_asked_for():
    rows = patients(30)
    for name, value in ("row", lambda n: n + 1), ("patientId", lambda n: n * 7919 % 100_003):
        text = as_csv([{name: value(n)} | row for n, row in enumerate(rows)])
        with pytest.warns(UserWarning, match=f"like identifiers.*--numbers={name}"):
            assert name not in featurized(text, "outcome")[0].names
        assert name in featurized(text, "outcome", numbers=[name])[0].names
    coded = as_csv([{"code": f"P-{n}"} | row for n, row in enumerate(rows)])
    with pytest.warns(UserWarning, match="left out the column 'code'"):
        assert "code" not in featurized(coded, "outcome")[0].columns
    incomes = as_csv([{"income": n * 7919 % 100_003} | row for n, row in enumerate(rows)])
    assert "income" in featurized(incomes, "outcome")[0].names


def test_free_text_is_found():
    assert featurized(as_csv(mixed(20, 0)), "topic")[0].columns == {
        "text": "text",
        "age": "numbers",
        "weight_kg": "numbers",
        "city": "categories",
        "outcome": "categories",
    }


def test_a_column_has_one_role_and_a_feature_one_name():
    with pytest.raises(ValueError, match="named by both --label and --text"):
        featurized("t,y\na,b\n", "y", text=["Y"])
    with pytest.raises(FormatError, match="two columns give a feature named 'c=a'"):
        featurized("c,c=a,y\na,1,p\nb,2,q\n", "y")


def test_labels_are_tidied_and_rows_without_one_left_out():
    with pytest.warns(UserWarning, match="left out 1 of 4 rows.*line 3"):
        [table] = labelled([table_of("x,y\na,10\nb,\nc,2.0\nd,2 \n", "y")], "y")
    assert table.texts("x") == ["a", "c", "d"]
    assert Target.of(table, "y", "classification").labels == ["2", "10"]
    with pytest.warns(UserWarning, match="both 'Yes' and 'yes.'"):
        assert Target.of(table_of("y\nyes.\nYes\n", "y"), "y", "classification").labels == [
            "Yes",
            "yes.",
        ]


def test_labels_that_differ_in_case_are_one_class_unless_they_are_letters():
    table = table_of("y\nYes\nyes\nyes\nA\na\n", "y")
    target = Target.of(table, "y", "classification")
    assert target.labels == ["A", "a", "yes"] and target.values(table).tolist() == [2, 2, 2, 0, 1]


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([n * 1.37 for n in range(500)], "regression"),
        ([n * n % 1009 for n in range(500)], "regression"),
        ([*range(18, 80)] * 9, "regression"),
        ([*range(77)] * 9, "classification"),
        ([*range(100, 3000, 100)] * 9, "classification"),
        ([0.5, 1, 1.5] * 9, "classification"),
        ([["a", "b"], ["b"]], "multilabel"),
    ],
)
def test_the_labels_tell_the_task(labels, task):
    assert task_of(table_of(as_csv([{"y": label, "x": 1} for label in labels]), "y"), "y") == task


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
    fitted = matrix_of(featurizer, table_of(as_csv(new), "topic")) @ solution.weights
    np.testing.assert_allclose(classifier.scores(new), fitted + solution.intercept, atol=1e-14)
    assert len(classifier.model.features) == solution.weights.any(axis=1).sum()
    kept = [featurizer.names.index(name) for name in classifier.model.features]
    table = table_of(as_csv(new), "topic")
    narrow = matrix_of(featurizer.only(classifier.model.features), table)
    np.testing.assert_array_equal(narrow.toarray(), matrix_of(featurizer, table).toarray()[:, kept])


@pytest.fixture(scope="module")
def classifier():
    featurizer, X = featurized(as_csv(questions(30)), "topic", text=["text"])
    return TableClassifier(model_of(featurizer, random_solution(X.shape[1], 3), list(TOPICS)))


def test_rows_may_be_texts_dictionaries_or_a_data_frame(classifier):
    scores = classifier.scores(["lost card", ""])
    records = [{"Text": "lost card", "other": 1}, {"Text": None}]
    np.testing.assert_array_equal(classifier.scores(records), scores)
    np.testing.assert_array_equal(classifier.scores(pandas.DataFrame(records)), scores)
    np.testing.assert_array_equal(classifier.scores(pandas.Series(["lost card", None])), scores)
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


def served(text, label="y", **roles):
    featurizer, X = featurized(text, label, **roles)
    return TableClassifier(model_of(featurizer, random_solution(X.shape[1], 2, 1), ["a", "b"]))


@pytest.mark.parametrize(
    ("cells", "written", "same"),
    [(["02134", "10001"], "02134", 2134), (["TRUE", "FALSE"], "TRUE", 1), (["1", "0"], "1", True)],
)
def test_a_value_is_found_as_pandas_or_a_spreadsheet_has_changed_it(cells, written, same):
    classifier = served("x,y\n" + "".join(f"{cell},a\n" for cell in cells))
    scores = classifier.scores([{"x": x} for x in (written, same, str(same), cells[1])])
    assert (scores[:3] == scores[0]).all() and (scores[0] != scores[3]).all()


def test_a_value_is_not_guessed_where_training_had_both_spellings():
    classifier = served("x,y\n02134,a\n2134,b\n")
    assert len({tuple(row) for row in classifier.scores([{"x": "02134"}, {"x": 2134}])}) == 2


def test_a_column_of_mostly_new_values_gets_a_warning():
    with pytest.warns(UserWarning, match="2 of 3 values of the column 'x' are unknown"):
        served("x,y\nOslo,a\nLima,b\n").predict([{"x": x} for x in ("OSL", "LIM", "Oslo")])


def test_no_answer_depends_on_the_other_rows():
    classifier = served("x;z;y\n1,5;1;a\n8,125;2;b\n")
    alone = classifier.scores(table_of("x;z\n8,125;1\n", "x"))
    assert (alone == classifier.scores([{"x": 8.125, "z": 1}])).all()
    assert (
        classifier.scores([{"x": 2}]) == classifier.scores([{"x": 2}, {"x": 1, "z": 1}])[0]
    ).all()
    for classes in 2, 20:
        featurizer, X = featurized(as_csv(mixed(40, 0)), "topic")
        solution, rows = random_solution(X.shape[1], classes), mixed(30, 1)
        classifier = TableClassifier(model_of(featurizer, solution, list(map(str, range(classes)))))
        assert (classifier.scores(rows) == [classifier.scores([row])[0] for row in rows]).all()


ODD_TEXTS = [
    "my card, my CARD: my card?",
    "",
    " \t",
    "\x00",
    "unseen",
    "我的卡 card我的卡",
    "Café\xa0card\ncan\u2019t \u2003 pay_now",
    "new card " * 300,
]


@pytest.mark.parametrize("kind", [ngrams.Words, ngrams.PlainWords, ngrams.Characters])
def test_a_texts_features_count_its_ngrams(kind):
    encoder = kind("t").fitted([text for text in ODD_TEXTS if text != "unseen"])
    encoder = encoder.only(range(0, len(encoder.keys), 2))
    expected = np.zeros((len(ODD_TEXTS), len(encoder.keys)))
    for own, found in zip(expected, map(encoder.ngrams, ODD_TEXTS), strict=True):
        own[:] = [(found.count(key) / max(len(found), 1)) ** 0.5 for key in encoder.keys]
    rows, columns, values = pickle.loads(pickle.dumps(encoder)).encode(ODD_TEXTS)
    np.testing.assert_array_equal((rows, columns), expected.nonzero())
    np.testing.assert_allclose(values, (expected * encoder.idf / encoder.scale)[rows, columns])


@pytest.mark.parametrize("classes", [2, 20])
@pytest.mark.parametrize("unused", [(), "t.word=", "t.chars="])
def test_texts_score_alike_alone_in_a_batch_and_in_a_table(classes, unused):
    rows = [{"t": text, "y": "a"} for text in ODD_TEXTS]
    training = as_csv([row for row in rows if row["t"] not in ("\x00", "unseen")])
    featurizer, X = featurized(training, "y", text=["t"])
    solution = random_solution(X.shape[1], classes)
    solution.weights[[name.startswith(unused) for name in featurizer.names]] = 0
    classifier = TableClassifier(model_of(featurizer, solution, list(map(str, range(classes)))))
    scores = classifier.scores(ODD_TEXTS)
    assert (scores == [classifier.scores([text])[0] for text in ODD_TEXTS]).all()
    assert (scores == classifier.scores(rows)).all()
    fitted = featurizer.matrix({"t": ODD_TEXTS}, len(rows)) @ solution.weights + solution.intercept
    np.testing.assert_allclose(scores, fitted, atol=1e-13)
    sums = [sum(terms.values()) for terms in classifier.contributions(ODD_TEXTS)]
    np.testing.assert_allclose(sums, scores, atol=1e-13)


def test_long_pieces_do_not_pile_up_in_a_cache():
    cache = ngrams._Cache(len, limit=1000)
    assert [cache["卡" * size] for size in range(300, 400)] == list(range(300, 400))
    assert sum(cache.values()) < 1000 + 400
