"""Tables through every command, and probabilities, scores and ranks for every kind of model."""

import csv
import html.parser
import io
import json
import select
import zipfile

import numpy as np
import onnxruntime
import pandas
import pytest
import scipy.special

import hingejax
from hingejax import Model, TableClassifier, Tagger
from tests.commands import refusal, report, run, started, write_corpus
from tests.table_cases import TOPICS, as_csv, customers, patients, questions

TEXTS = {"text": "text", "label": "topic", "loss": "log", "C": 0.5}


def succeeded(command, **flags):
    outcome = run(command, **flags)
    assert outcome.status == 0, outcome.err
    return outcome


def predicted(delimiter=",", **flags):
    out = succeeded("predict", **flags).out
    return list(csv.DictReader(io.StringIO(out, newline=""), delimiter=delimiter))


def written(path, text):
    path.write_bytes(text.encode())
    return path


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_fasttext(rows):
    return "".join(f"__label__{row['topic']} {row['text']}\n" for row in rows)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.fixture(scope="module")
def intents(folder):
    train = written(folder / "questions.csv", as_csv(questions(60)))
    succeeded("train", train=train, model=folder / "intents.model", **TEXTS)
    return folder / "intents.model"


@pytest.fixture(scope="module")
def risk(folder):
    rows = [{"ID": n} | row for n, row in enumerate(patients(120))]
    train = written(folder / "patients.csv", as_csv(rows))
    flags = {"label": "outcome", "ignore": "id", "loss": "log", "folds": 2, "Cs": "0.5,100"}
    outcome = succeeded("train", train=train, model=folder / "risk.model", **flags)
    assert "Read as numbers: 'age', 'weight_kg'.\nRead as categories: 'city'." in outcome.err
    return folder / "risk.model"


def test_texts_are_learnt_and_the_model_is_of_the_new_format(intents, tmp_path):
    test = written(tmp_path / "test.csv", as_csv(questions(30, seed=1)))
    assert report("evaluate", model=intents, input=test)["accuracy"] == 1
    assert json.loads(zipfile.ZipFile(intents).read("model.json"))["version"] == 3


def test_inspect_speaks_of_columns(risk):
    facts = report("inspect", model=risk)
    assert facts["fit_intercept"] is True
    assert facts["columns"] == {"age": "numbers", "weight_kg": "numbers"}
    strongest = {name for weights in facts["strongest"].values() for name in weights}
    assert {"age", "weight_kg=(missing)"} <= strongest


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("q.CSV", "\ufeffTitle\n" + as_csv(questions(60), delimiter=";").replace("top", "Top"), {}),
        ("q.tsv", as_csv(questions(60), delimiter="\t"), {}),
        ("q.jsonl", as_jsonl(questions(60)), {}),
        ("q.train", as_fasttext(questions(60)), {"text": None, "label": None}),
    ],
    ids=["spreadsheet", "tsv", "jsonl", "fasttext"],
)
def test_every_format_gives_the_same_model(intents, tmp_path, name, text, flags):
    flags = {k: v for k, v in (TEXTS | flags).items() if v}
    succeeded("train", train=written(tmp_path / name, text), model=tmp_path / "m", **flags)
    ours, theirs = Model.load(tmp_path / "m"), Model.load(intents)
    assert (ours.features, ours.labels) == (theirs.features, theirs.labels)
    np.testing.assert_array_equal(ours.weights.toarray(), theirs.weights.toarray())
    assert report("evaluate", model=intents, input=tmp_path / name)["examples"] == 60


def test_a_folder_of_tables_is_one_training_set(intents, tmp_path):
    rows = questions(60)
    written(tmp_path / "a.csv", as_csv(rows[:20]))
    written(tmp_path / "b.jsonl", as_jsonl(rows[20:]))
    succeeded("train", train=tmp_path, model=tmp_path / "m", **TEXTS)
    assert (tmp_path / "m").read_bytes() == intents.read_bytes()


def test_a_table_comes_back_with_columns_added(risk, tmp_path):
    text = "\ufeffWeight kg;Note;AGE;predicted\n70,5;=1+1;25;x\n;-3;25;y\n"
    flags = {"model": risk, "input": written(tmp_path / "new.csv", text), "probabilities": True}
    header, *rows = csv.reader(succeeded("predict", **flags).out.splitlines(), delimiter=";")
    assert header[0] == "\ufeffWeight kg"
    assert header[3:] == [
        "predicted",
        "new_predicted",
        "new_probability_ill",
        "new_probability_well",
    ]
    assert [row[:5] for row in rows] == [
        ["70,5", "=1+1", "25", "x", "well"],
        ["", "-3", "25", "y", "ill"],
    ]
    records = [{"age": 25, "weight_kg": 70.5}, {"age": 25}]
    assert [[float(cell.replace(",", ".")) for cell in row[5:]] for row in rows] == (
        TableClassifier.load(risk).probabilities(records).tolist()
    )


def test_lines_come_back_in_their_own_form(intents):
    def answer(text, **flags):
        return succeeded("predict", model=intents, input="-", stdin=text, **flags).out

    assert answer("lost card, help\n\nrefund me\n") == "card\n\nrefund\n"
    assert answer("__label__pin lost card\n") == "__label__card\n"
    assert answer("Text\nlost card\n") == "Text,predicted\nlost card,card\n"
    assert answer('{"text": "refund me"}\n') == '{"text": "refund me", "predicted": "refund"}\n'
    assert answer("my PIN\n", top=1) == "text\tpredicted\nmy PIN\tpin\n"
    ranked = json.loads(answer('{"text": "my PIN"}', top=9, probabilities=True))
    assert {ranked[f"predicted{rank}"] for rank in ("", "_2", "_3")} == set(TOPICS)
    assert ranked["probability"] > ranked["probability_2"] >= ranked["probability_3"]


def test_several_files_give_one_table(intents, tmp_path):
    one, two = (written(tmp_path / f"{n}.csv", as_csv(questions(2, n))) for n in range(2))
    assert len(predicted(model=intents, input=f"{one},{two}")) == 4
    other = written(tmp_path / "other.csv", "text\nhello\n")
    assert "could not be one table" in refusal("predict", model=intents, input=f"{one},{other}")


def test_a_sweep_of_a_table_saves_models_that_take_raw_rows(folder, intents, tmp_path):
    dev = written(tmp_path / "dev.jsonl", as_jsonl(questions(30, seed=1)))
    flags = {"train": folder / "questions.csv", "dev": dev, "text": "text", "label": "topic"}
    succeeded("sweep", out=tmp_path / "out", objectives="log+l1", Cs=0.5, **flags)
    [row] = json.loads((tmp_path / "out" / "results.json").read_text())
    evaluated = report("evaluate", model=tmp_path / "out" / "log+l1.model", input=dev)
    assert evaluated["accuracy"] == row["dev_accuracy"] == 1


def test_the_intercept_can_be_declined(folder, intents, tmp_path):
    flags = {"train": folder / "questions.csv", "model": tmp_path / "m", "nofit_intercept": True}
    succeeded("train", **flags, **TEXTS)
    assert not Model.load(tmp_path / "m").intercept.any()


def test_mistakes_name_their_cause(folder, risk, intents):
    train = {"train": folder / "questions.csv", "model": folder / "unused"}
    assert "missing --label; the columns of" in refusal("train", **train)
    assert "no column 'txt'; its columns are 'text', 'topic'" in refusal(
        "train", label="topic", text="txt", **train
    )
    assert "a table, which has no --window" in refusal("train", window=2, **train, **TEXTS)
    assert "no column 'age'" in refusal("predict", model=risk, input=folder / "questions.csv")
    assert "no examples" in refusal(
        "predict", model=intents, input=written(folder / "none.csv", "text\n")
    )
    assert "holds text" in refusal("export", model=intents, output=folder / "unused", to="onnx")
    assert "overwrite" in refusal("export", model=risk, output=risk, to="onnx")


def test_export_takes_raw_numbers(risk, tmp_path):
    outcome = succeeded("export", model=risk, output=tmp_path / "m.onnx", to="onnx")
    assert "The columns of X: 'age', 'weight_kg'." in outcome.err
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx", providers=["CPUExecutionProvider"])
    [labels] = session.run(["label"], {"X": np.array([[25, 70], [70, 70], [25, np.nan]])})
    assert labels.tolist() == ["well", "ill", "ill"]


def test_a_tagger_gives_probabilities_scores_and_ranks(tmp_path):
    corpus = write_corpus(tmp_path / "c.conllu", 20, 0)
    succeeded("train", train=corpus, model=tmp_path / "m", loss="log", penalty="l2")
    tagger, words = Tagger.load(tmp_path / "m"), ["The", "dog", "ran"]
    scores, labels = tagger.scores(words), np.array(tagger.model.labels)
    assert tagger.tag(words) == labels[scores.argmax(axis=1)].tolist()
    assert tagger.top(words, 2) == labels[np.argsort(-scores)[:, :2]].tolist()
    np.testing.assert_allclose(tagger.probabilities(words), scipy.special.softmax(scores, axis=1))
    assert tagger.scores([]).shape == (0, 3)
    flags = {"model": tmp_path / "m", "scores": True, "delimiter": "\t"}
    rows = predicted(input="-", stdin="run\nThe dog ran\n", **flags)[1:]
    assert [(row["sentence"], row["word"]) for row in rows] == [("2", word) for word in words]
    assert [[float(row[f"score_{tag}"]) for tag in labels] for row in rows] == scores.tolist()
    assert len(predicted(input=corpus, **flags)) == 60
    assert len(predicted(input="-", stdin="The\ndog\n", format="columns", **flags)) == 2
    assert "is a tagger" in refusal(
        "export", model=tmp_path / "m", output=tmp_path / "o", to="onnx"
    )


def test_svmlight_rows_give_scores_and_ranks_but_under_hinge_no_probabilities(tmp_path):
    rows = written(tmp_path / "r.svm", "1 1:1\n2 2:1\n3 3:1\n")
    succeeded("train", train=rows, model=tmp_path / "m", penalty="l2")
    model = Model.load(tmp_path / "m")
    scores = model.scores(np.eye(3))
    np.testing.assert_array_equal(scores, model.weights.toarray())
    assert model.top(np.eye(3), 2)[:, 0].tolist() == [0, 1, 2]
    answers = predicted("\t", model=tmp_path / "m", input=rows, top=2, scores=True)
    assert list(answers[0]) == ["predicted", "score", "predicted_2", "score_2"]
    assert [float(row["score"]) for row in answers] == scores.diagonal().tolist()
    assert "log loss" in refusal("predict", model=tmp_path / "m", input=rows, probabilities=True)
    with pytest.raises(ValueError, match="log loss"):
        model.probabilities(np.eye(3))
    with pytest.raises(ValueError, match="k must be"):
        model.top(np.eye(3), 0)


def test_each_row_comes_back_as_it_came(risk, intents, tmp_path):
    rows = ["age,note,weight_kg", "25,   007,70", ",,", '70,"a ""b""\nc",+44']
    out = succeeded("predict", model=risk, input=written(tmp_path / "a.csv", "\n".join(rows))).out
    added = ["predicted", "well", "ill", "ill"]
    assert out == "".join(f"{row},{cell}\n" for row, cell in zip(rows, added, strict=True))
    tabs = written(tmp_path / "a.tsv", 'id\ttext\n1\t"lost" card\n')
    assert succeeded("predict", model=intents, input=tabs).out.endswith('1\t"lost" card\tcard\n')


@pytest.mark.parametrize(
    "exchanges",
    [
        {"lost card": "card", "refund me": "refund"},
        {
            "id,text": "id,text,predicted",
            "1,my PIN": "1,my PIN,pin",
            "2,a refund": "2,a refund,refund",
        },
    ],
)
def test_each_line_of_standard_input_is_answered_as_it_comes(intents, exchanges):
    with started("predict", model=intents, input="-") as process:
        for line, answer in exchanges.items():
            print(line, file=process.stdin, flush=True)
            assert select.select([process.stdout], [], [], 60)[0]
            assert process.stdout.readline() == f"{answer}\n"


def test_output_is_written_whole_or_not_at_all(risk, tmp_path):
    flags = {"model": risk, "output": tmp_path / "out.csv", "explain": 2}
    assert not succeeded("predict", input="-", stdin="age,weight_kg\n75,\n", **flags).out
    whole = (tmp_path / "out.csv").read_text()
    assert set(whole.splitlines()[1].split(",")[2:]) == {"ill", "age", "weight_kg=(missing)"}
    assert "line 3" in refusal("predict", input="-", stdin="age,weight_kg\n75,1\nx,1\n", **flags)
    assert (tmp_path / "out.csv").read_text() == whole


def test_inspect_gives_the_log_odds_of_two_classes(risk):
    facts, classifier = report("inspect", model=risk), TableClassifier.load(risk)
    ill, well = classifier.probabilities([{"age": 50, "weight_kg": w} for w in (None, 75)]).T
    change = np.diff(np.log(well / ill))[0]
    assert facts["strongest"]["ill"]["weight_kg=(missing)"] == pytest.approx(change, rel=0.02)


def test_a_file_without_a_header_has_numbered_columns(tmp_path):
    text = "".join(f"{row['outcome']}, {row['age']}, {row['city']}\n" for row in patients(40))
    flags = {"train": written(tmp_path / "adult.data", text), "model": tmp_path / "m"}
    assert "--noheader" in refusal("train", label=1, **flags)
    succeeded("train", label=1, noheader=True, **flags)
    assert report("evaluate", model=tmp_path / "m", input=flags["train"])["examples"] == 40
    out = succeeded("predict", model=tmp_path / "m", input="-", stdin="75, Oslo\n").out
    assert out == "75, Oslo,ill\n"


def test_a_table_of_two_columns_is_not_taken_for_a_corpus(tmp_path):
    table = written(tmp_path / "a.tsv", "review\tliked\ngreat food here\t1\ncold and late\t0\n")
    line = refusal("train", train=table, model=tmp_path / "m")
    assert "missing --label" in line and "'review', 'liked'" in line


def test_a_column_that_only_one_file_has_is_not_dropped(tmp_path):
    one = written(tmp_path / "a.csv", as_csv(questions(9)))
    two = written(tmp_path / "b.csv", as_csv([row | {"extra": 1} for row in questions(9, 1)]))
    flags = {"train": f"{one},{two}", "label": "topic", "model": tmp_path / "m"}
    assert "has no column 'extra', which another file has" in refusal("train", **flags)
    succeeded("train", ignore="extra", **flags)


def test_parquet_a_workbook_and_any_encoding_give_the_model_of_the_csv(tmp_path):
    frame = pandas.DataFrame(customers(80)).drop(columns="tags").replace("Oslo", "Tromsø")
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_csv(tmp_path / "b.csv", index=False, encoding="cp1252")
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    flags = {"label": "churn", "model": tmp_path / "m", "loss": "log", "penalty": "l2", "C": 1}
    assert "--encoding" in refusal("train", train=tmp_path / "b.csv", **flags)
    models, answers = [], []
    for name, more in (
        ("a.csv", {}),
        ("b.csv", {"encoding": "cp1252"}),
        ("a.parquet", {}),
        ("a.xlsx", {}),
    ):
        succeeded("train", train=tmp_path / name, **flags, **more)
        models.append(Model.load(tmp_path / "m"))
        rows = predicted(model=tmp_path / "m", input=tmp_path / name, scores=True, **more)
        answers.append([row["score_yes"] for row in rows])
        assert models[-1].features == models[0].features and answers[-1] == answers[0]


@pytest.mark.parametrize(
    ("flags", "task", "figure", "least"),
    [
        ({"label": "churn"}, "classification", "auc", 0.8),
        ({"label": "churn"}, "classification", "average_precision", 0.6),
        ({"label": "spend"}, "regression", "r2", 0.9),
        ({"label": "spend", "quantile": 0.9}, "regression", "coverage", 0.82),
        ({"label": "tags"}, "multilabel", "micro_f1", 0.99),
    ],
)
def test_each_task_has_its_own_figures(tmp_path, flags, task, figure, least):
    train, test = (written(tmp_path / f"{n}.csv", as_csv(customers(300, n))) for n in range(2))
    facts = report("train", train=train, model=tmp_path / "m", folds=2, **flags)
    assert facts["task"] == task and facts["held_out"][figure] > least
    assert report("evaluate", model=tmp_path / "m", input=test)[figure] > least
    assert succeeded("evaluate", model=tmp_path / "m", input=test).out
    assert len(predicted(model=tmp_path / "m", input=test, explain=1)) == 300


def test_train_ends_with_the_held_out_score_beside_the_commonest_class(folder, risk, tmp_path):
    out = succeeded(
        "train", train=folder / "patients.csv", label="outcome", model=tmp_path / "m"
    ).out
    heading, _, accuracy = out.split("\n\n")[-1].splitlines()[:3]
    assert "Always the commonest" in heading and accuracy.split()[:2] == ["accuracy", "100.00%"]


def test_a_fit_that_is_not_proven_is_saved_and_has_its_own_status(folder, intents, tmp_path):
    flags = {"train": folder / "questions.csv", "model": tmp_path / "m", "time_limit": 1e-9}
    assert run("train", **flags, **TEXTS).status == 3
    assert not Model.load(tmp_path / "m").outcome["converged"]


def test_the_page_of_a_model_keeps_users_text_as_text(tmp_path):
    name, value = "<img src=x onerror=alert(1)>$", "</td><script>alert(2)</script>"
    rows = [
        {name: row["age"], "c": row["city"].replace("Oslo", value), "<y>": row["outcome"]}
        for row in patients(60)
    ]
    hingejax.train(rows, label="<y>", loss="log", penalty="l2").save(tmp_path / "m")
    succeeded("inspect", model=tmp_path / "m", html=tmp_path / "m.html")
    tags, texts, parser = [], [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "m.html").read_text())
    assert "script" not in dict(tags) and {name, f"c={value}", "Calibration", "Certificate"} <= set(
        texts
    )
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) == 2 and all(source.startswith("data:") for source in sources)
