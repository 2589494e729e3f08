"""What the tests of tables share: made-up rows, and a model of them that needs no solver."""

import csv
import datetime
import io
import random
from types import SimpleNamespace

import numpy as np

from hingejax.formats.source import Source
from hingejax.model import Model
from hingejax.tables import reading
from hingejax.tables.columns import Roles, read_columns

TOPICS = {
    "card": ["my card", "new card", "card arrived", "lost card"],
    "refund": ["a refund", "money back", "refund me", "wrong charge"],
    "pin": ["my PIN", "pin blocked", "forgot code", "change pin"],
}
FILLERS = ["please", "today", "help,", "why?", "again", "thanks", "so", "now", "hello"]


def questions(count, seed=0):
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        topic = rng.choice(list(TOPICS))
        words = [*rng.choices(FILLERS, k=2), rng.choice(TOPICS[topic]), rng.choice(FILLERS)]
        rows.append({"text": " ".join(words), "topic": topic})
    return rows


def patients(count, seed=0):
    """Those over 50, and those whose weight is missing, are ill."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        age = rng.choice([*range(20, 40), *range(60, 80)])
        weight = "" if rng.random() < 0.2 else round(rng.uniform(50, 100), 1)
        outcome = "ill" if age > 50 or not weight else "well"
        city = rng.choice(["Paris", "Zürich", "Oslo"])
        rows.append({"age": age, "weight_kg": weight, "city": city, "outcome": outcome})
    return rows


def customers(count, seed=0):
    """The young and the old churn, and so do those who complain. Spending rises with age."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(count):
        age, city = int(rng.integers(18, 80)), str(rng.choice(["Oslo", "Lima", "Pune"]))
        mood, years = str(rng.choice(["Too slow", "all fine", "fine, thanks"])), rng.uniform(1, 9)
        odds = np.exp(((age - 49) / 14) ** 2 - 4 + 2 * (mood == "Too slow"))
        rows.append(
            {
                "age": age if rng.random() > 0.05 else None,
                "city": city,
                "joined": datetime.date(2020, 1, 1) + datetime.timedelta(int(rng.integers(900))),
                "note": " ".join([*rng.choice(FILLERS, 2), mood]),
                "log_years": round(float(np.log(years)), 3),
                "plan": ["basic", "plus", "max"][min(int(age + rng.normal() * 5) // 30, 2)],
                "spend": round(10 * age + 200 * (city == "Oslo") + rng.normal() * 30, 2),
                "calls": int(rng.poisson(years * (3 if city == "Lima" else 1))),
                "tags": ["north"] * (city == "Oslo") + ["slow"] * (mood == "Too slow"),
                "churn": "yes" if rng.random() < odds / (1 + odds) else "no",
            }
        )
    return rows


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **{"lineterminator": "\n"} | dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def table_of(text, *names, format="csv"):
    wanted = reading.Wanted(names, names[0], "text", names[:1])
    return reading.whole(reading.read([Source("t.csv", text)], format, wanted, "t.csv"))


def rows_of(table):
    return [list(row) for row in zip(*table.data, strict=True)]


def matrix_of(featurizer, table):
    return featurizer.matrix(featurizer.read(table), len(table))


def featurized(content, label, **roles):
    """A featurizer fitted on CSV text, and the matrix of its rows."""
    roles = Roles(label, **roles)
    table = table_of(content, *roles.names)
    featurizer, values = read_columns(table, roles)
    featurizer = featurizer.fitted(values)
    return featurizer, matrix_of(featurizer, table)


def random_solution(features, classes, density=0.5):
    rng = np.random.default_rng(0)
    used = rng.random((features, 1)) < density
    weights = rng.normal(size=(features, classes)) * used
    return SimpleNamespace(
        weights=weights,
        intercept=rng.normal(size=classes) / 10,
        objective=1.0,
        gap=0.0,
        converged=True,
        iterations=1,
    )


def model_of(featurizer, solution, labels, loss="log"):
    used = [n for n, row in zip(featurizer.names, solution.weights, strict=True) if row.any()]
    return Model.from_solution(
        solution,
        features=featurizer.names,
        labels=labels,
        settings={"loss": loss},
        metadata={"table": featurizer.only(used).described()},
    )
