"""What the tests of the commands share: a made-up corpus, and ways to run `hingejax`."""

import contextlib
import io
import json
import os
import random
import subprocess
import sys
from typing import NamedTuple
from unittest import mock

from hingejax.cli import main

# Markup of rich and of matplotlib among the words and tags, and words that have two tags.
LEXICON = {
    "DT": ["The", "the"],
    "[/b]": ["[red]", "dog", "run"],
    "$x$": ["$1$", "run", "ran"],
}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def write_corpus(path, sentences, seed):
    rng = random.Random(seed)
    lines = []
    for _ in range(sentences):
        lines.append("# a comment\n")
        for number, tag in enumerate(rng.choices(list(LEXICON), k=3), start=1):
            word = rng.choice(LEXICON[tag])
            lines.append(f"{number}\t{word}\t_\tX\t{tag}\t_\t0\tdep\t_\t_\n")
        lines.append("\n")
    path.write_text("".join(lines))
    return path


def write_corpora(folder):
    """The flags that name a training, a dev and a test set."""
    names = enumerate(["train", "dev", "test"])
    return {name: write_corpus(folder / f"{name}.conllu", 40, seed) for seed, name in names}


def arguments(command, flags):
    return [command, *(f"--{k}" if v is True else f"--{k}={v}" for k, v in flags.items())]


def run(command, stdin="", **flags):
    """Runs a command in this process, which saves starting Python again."""
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
    ):
        status = main(arguments(command, flags))
    out.flush()
    return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())


def report(command, **flags):
    outcome = run(command, json=True, **flags)
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def refusal(command, **flags):
    """The one line with which a command fails."""
    status, out, err = run(command, **flags)
    *progress, line = err.splitlines()
    assert status != 0 and not out
    assert line.startswith("hingejax: ") and not any("hingejax: " in other for other in progress)
    return line


@contextlib.contextmanager
def started(command, variables=None, **flags):
    """A command in a process of its own, which does not outlive the test."""
    with subprocess.Popen(
        [sys.executable, "-m", "hingejax", *arguments(command, flags)],
        env=os.environ | (variables or {}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
