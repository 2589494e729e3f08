"""train, predict, evaluate and inspect, as a user runs them."""

import subprocess
import sys

import numpy as np
import pytest

import hingejax
from hingejax.formats import read_corpus
from hingejax.model import Model
from hingejax.tagging import Featurizer, Tagger
from tests.commands import LEXICON, refusal, report, run, started, write_corpora

OBJECTIVE = {"loss": "log", "penalty": "l1"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_corpora(tmp_path_factory.mktemp("corpora"))


@pytest.fixture(scope="module")
def model(files):
    path = files["train"].with_name("tagger.model")
    outcome = run("train", train=files["train"], model=path, C=0.5, **OBJECTIVE)
    assert outcome.status == 0, outcome.err
    assert "gap" in outcome.out
    return path


def test_train_saves_what_fit_finds(files, model):
    sentences = read_corpus(files["train"]).sentences
    solution = hingejax.fit(*Featurizer.fit(sentences).examples(sentences), C=0.5, **OBJECTIVE)
    found = report("inspect", model=model)
    assert (found["objective"], found["nonzero"]) == (solution.objective, solution.nonzero)
    assert found["C"] == 0.5 and found["converged"] and found["gap"] <= 1e-3


def test_train_chooses_C_within_a_budget(files, tmp_path):
    flags = {"train": files["train"], "dev": files["dev"], "model": tmp_path / "m", **OBJECTIVE}
    assert "chosen" in run("train", Cs="500,0.5", **flags).out
    assert report("inspect", model=tmp_path / "m")["C"] == 0.5
    run("train", Cs="500,0.5", max_nonzero=0, **flags)
    assert report("inspect", model=tmp_path / "m")["C"] == 500
    assert run("predict", stdin="the\n", model=tmp_path / "m", input="-").out == "the/$x$\n"


def test_held_out_data_with_another_tag_set_gets_a_warning(files, model, tmp_path):
    (tmp_path / "other.tsv").write_text("the\tDET\nthe\tDT\n")
    warning = run("evaluate", model=model, input=tmp_path / "other.tsv").err
    assert "50% of the labels never occur in training" in warning and "DET" in warning
    assert not run("evaluate", model=model, input=files["train"]).err


def test_a_model_path_may_start_at_home(model, monkeypatch):
    monkeypatch.setenv("HOME", str(model.parent))
    assert report("inspect", model=f"~/{model.name}")["C"] == 0.5


def test_modelling_flags_reach_the_fit(files, tmp_path, monkeypatch):
    def refuse(X, y, **options):
        asked.update(options)
        raise ValueError("seen")

    asked = {}
    monkeypatch.setattr(hingejax, "fit", refuse)
    flags = {"penalty": "elastic_net", "l1_ratio": 0.75, "class_weight": "DT:2,$x$:0.5"}
    flags |= {"fit_intercept": True, "time_limit": 9, "seed": 3, "tol": 1e-5}
    assert "seen" in refusal("train", train=files["train"], model=tmp_path / "m", **flags)
    assert (asked["penalty"].l1, asked["penalty"].l2) == (0.75, 0.25)
    assert asked["class_weight"] == {1: 2, 0: 0.5}
    assert all(
        asked[name] == flags[name] for name in ("fit_intercept", "time_limit", "seed", "tol")
    )


@pytest.mark.parametrize(("l1_ratio", "penalty"), [(0, "l2"), (1, "l1")])
def test_the_elastic_nets_ends_are_l2_and_l1(files, tmp_path, l1_ratio, penalty):
    flags = {"train": files["train"], "loss": "log", "C": 0.5}
    run("train", model=tmp_path / "net", penalty="elasticnet", l1_ratio=l1_ratio, **flags)
    run("train", model=tmp_path / "end", penalty=penalty, **flags)
    net, end = (report("inspect", model=tmp_path / name) for name in ("net", "end"))
    assert (net["penalty"], net["l1_ratio"]) == ("elastic_net", l1_ratio)
    assert net["converged"] and net["objective"] == end["objective"]


def test_a_budget_is_filled_from_the_default_grid(files, tmp_path):
    # Under L1 alone, identical features may share a weight, and the count depends on the route.
    # Any L2 term makes the optimum, and so its size, unique.
    flags = {"train": files["train"], "model": tmp_path / "m", "loss": "log", "tol": 1e-8}
    flags |= {"penalty": "elastic_net", "l1_ratio": 0.9}

    def size(**choice):
        run("train", **flags, **choice)
        return report("inspect", model=tmp_path / "m")["nonzero"]

    small, large = size(C=16), size(C=8)
    choice = {"dev": files["dev"], "max_nonzero": large - 1, "metric": "log_loss"}
    assert 2 * small < large - 1
    table = run("train", **flags, **choice).out.split("\n\n")[0]
    assert len(table.splitlines()[2:]) == 9
    found = report("inspect", model=tmp_path / "m")
    assert 8 < found["C"] < 16 and 0.6 * large < found["nonzero"] < large
    assert "goes unused" in run("train", Cs="16,8", **flags, **choice).err


def test_train_fits_each_class_against_the_rest(files, tmp_path):
    sentences = read_corpus(files["train"]).sentences
    X, y = Featurizer.fit(sentences).examples(sentences)
    flags = {"train": files["train"], "model": tmp_path / "m"}
    for objective in {"loss": "squared_hinge"}, {"loss": "log", "multi_class": "ovr"}:
        run("train", n_jobs=-1, **flags, **objective)
        found = report("inspect", model=tmp_path / "m")
        assert found["objective"] == hingejax.fit(X, y, **objective).objective
        assert "ties the classes" in refusal("train", penalty="group", **flags, **objective)
    assert "n_jobs must be" in refusal("train", n_jobs=0, **flags)


def test_sparsest_gives_identical_features_weight_to_one(files, model, tmp_path):
    run("train", train=files["train"], model=tmp_path / "m", C=0.5, sparsest=True, **OBJECTIVE)
    plain, found = report("inspect", model=model), report("inspect", model=tmp_path / "m")
    assert found["sparsest"] and found["converged"] and found["nonzero"] < plain["nonzero"]
    assert found["objective"] <= plain["objective"] * (1 + 1e-12)


def test_predict_changes_only_the_tags_of_conllu(files, model, tmp_path):
    text = "\ufeff" + files["test"].read_text().replace("\n", "\r\n").rstrip()
    (tmp_path / "in.conllu").write_bytes(text.encode())
    out = run("predict", model=model, input=tmp_path / "in.conllu").out
    pairs = [
        (before.split("\t"), after.split("\t"))
        for before, after in zip(text.split("\n"), out.split("\n"), strict=True)
    ]
    assert all(a[:4] + a[5:] == b[:4] + b[5:] for a, b in pairs)
    accuracy = np.mean([a[4] == b[4] for a, b in pairs if len(a) > 1])
    assert 0.7 < accuracy == report("evaluate", model=model, input=files["test"])["accuracy"] < 1

    twice = run("predict", model=model, input=f"{tmp_path}/in.conllu,{tmp_path}/in.conllu").out
    assert (
        report("evaluate", model=model, input="-", format="conllu", stdin=twice)["examples"] == 240
    )


def test_predict_tags_plain_text_as_python_does(model):
    assert Tagger.load(model).tag(["The", "dog", "ran"]) == list(LEXICON)
    out = run("predict", stdin="The dog ran\n\nthe\n", model=model, input="-").out
    assert out == "The/DT dog/[\\/b] ran/$x$\n\nthe/DT\n"


def test_evaluate_counts_unseen_words_and_tags(model):
    flags = {"model": model, "input": "-", "format": "tsv"}
    flags["stdin"] = "the\tDT\nthe\t\x1b[2J\nzebra\tNEW\ndog\t_\ndog\t[/b]\n"
    found = report("evaluate", **flags)
    assert (found["accuracy"], found["examples"]) == (0.5, 4)
    assert found["unseen_words"] == {"accuracy": 0, "examples": 1}
    assert found["classes"]["DT"] == {
        "accuracy": 1,
        "examples": 1,
        "precision": 0.5,
        "recall": 1,
        "f1": 2 / 3,
    }
    assert found["spans"] is None
    assert {"label": "\x1b[2J", "predicted": "DT", "count": 1} in found["confusions"]
    out = run("evaluate", **flags).out
    assert "50.00% of 4" in out and "[/b]" in out and "\\x1b[2J" in out


def test_inspect_names_the_strongest_features(model):
    loaded = Model.load(model)
    weights = loaded.weights.toarray()[:, loaded.labels.index("DT")]
    strongest = np.abs(weights).argmax()
    found = report("inspect", model=model, top=1)["strongest"]
    assert found["DT"] == {loaded.features[strongest]: weights[strongest]}
    out = run("inspect", model=model).out
    assert all(text in out for text in (*LEXICON, loaded.features[strongest]))


def test_svmlight_from_training_to_prediction(files, tmp_path):
    (tmp_path / "rows").write_text("+1 0:1\n-1 99999999999999:1\n10 7:1\n" * 5)
    model = tmp_path / "m"
    assert run("train", train=tmp_path / "rows", model=model, **OBJECTIVE).status == 0
    new = "0 5:9 99999999999999:1\n0 7:2\n1.0 0:1\n"
    assert run("predict", stdin=new, model=model, input="-").out == "-1\n10\n1\n"
    assert report("evaluate", stdin=new, model=model, input="-")["accuracy"] == 1 / 3
    assert "expected svmlight" in refusal("predict", model=model, input=files["test"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"C": 0}, "positive and finite"),
        ({"Cs": "1,0"}, "use the l2 penalty with a small C"),
        ({"metric": "auc"}, "need --dev or --folds"),
        ({"metric": "log_loss", "folds": 2}, "only log loss"),
        ({"l1_ratio": 0}, "needs the elastic_net"),
        ({"l1_ratio": 1.5}, "from 0 to 1"),
        ({"tag_column": 3}, "cannot be a number"),
        ({"window": 11}, "from 0 to 10"),
        ({"format": "svmlight", "shapes": True}, "has no --shapes"),
        ({"Cs": "1,nan"}, "positive and finite"),
        ({"loss": "squared"}, "not one of hinge, log"),
        ({"colour": "red"}, "Unknown command line flag 'colour'"),
        ({"C": 1, "max_nonzero": 0}, "--C cannot go with --max_nonzero"),
        ({"max_nonzero": 5}, "need --dev or --folds"),
        ({"l1_ratio": 0.3}, "needs the elastic_net"),
        ({"class_weight": "DT=2"}, "LABEL:WEIGHT"),
        ({"class_weight": "ZZ:2"}, "'ZZ', which is not a label"),
        ({"tag_column": "upos"}, "only one class"),
        ({"train": "missing.conllu"}, "missing.conllu: no such file"),
        ({"model": "missing/m", "train": "missing.conllu"}, "missing/m: cannot write"),
        ({"format": "tsv"}, "train.conllu, line 1"),
    ],
)
def test_train_refuses_in_one_line(files, tmp_path, flags, cause):
    assert cause in refusal("train", **{"train": files["train"], "model": tmp_path / "m"} | flags)
    assert not list(tmp_path.iterdir())


def test_other_mistakes_are_one_line(files, model):
    assert "overwrite the data" in refusal("train", train=files["train"], model=files["train"])
    assert "not a hingejax model" in refusal("inspect", model=files["train"])
    assert "missing --input" in refusal("predict", model=model)
    assert "unknown command" in refusal("fit")
    conllu = files["test"].read_text()
    assert "--format=conllu" in refusal("predict", stdin=conllu, model=model, input="-")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_a_command_as_it_does_other_tools(model, unbuffered):
    with started("inspect", {"PYTHONUNBUFFERED": unbuffered}, model=model, top=1000) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


@pytest.mark.parametrize("error", [KeyError, TypeError, ValueError])
def test_any_failure_can_show_its_traceback(model, monkeypatch, error):
    def faulty_load(path):
        raise error("oops")

    monkeypatch.setattr(Model, "load", faulty_load)
    assert ("--traceback" in refusal("inspect", model=model)) == (error is not ValueError)
    status, _, err = run("inspect", model=model, traceback=True)
    assert status == 1 and "in faulty_load" in err


def test_the_commands_keep_no_cache(model, tmp_path):
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    with started("inspect", home, model=model) as process:
        assert "gap" in process.communicate()[0]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["train", "predict", "evaluate", "inspect", "sweep"])
def test_each_command_has_its_own_help(command):
    assert command in run("--help").out
    out = run(command, help=True).out
    assert f"usage: hingejax {command}" in out
    assert ("--objectives" in out) == (command == "sweep")


def test_help_and_prediction_never_import_jax(files, model):
    script = f"""
import sys
from hingejax.cli import main
assert main(["--help"]) == 0 and "numpy" not in sys.modules
assert main(["sweep", "--help"]) == main(["train", "--help"]) == 0
assert main(["predict", "--model={model}", "--input={files["test"]}"]) == 0
assert "jax" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert done.returncode == 0, done.stderr
