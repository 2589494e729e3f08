"""Tables on standard output and progress on standard error. Users' text is never markup."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hingejax._display.summaries import metric_name
from hingejax.cli.notes import note

if TYPE_CHECKING:
    from hingejax import Progress

_LOG_SECONDS = 10
_UNWRAPPED = 10_000


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, as if the command had failed.


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
    """Prints a table. `align` has one of `<` and `>` for each column."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(headings))
    for heading, side in zip(headings, align, strict=True):
        table.add_column(heading, justify="left" if side == "<" else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    _Console(width=None if sys.stdout.isatty() else _UNWRAPPED).print(table)


def print_facts(facts: Mapping[str, str]) -> None:
    print_table(("", ""), facts.items(), "<<")


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def describe_metric(metric: str, weighted: bool) -> str:
    return "weighted " * weighted + metric_name(metric)


def describe_gap(outcome: Mapping[str, Any]) -> str:
    return f"{outcome['gap']:.1e}" + ("" if outcome["converged"] else " (not converged)")


@contextmanager
def showing_progress(title: str) -> Iterator[Callable[["Progress"], None]]:
    """A callback for `fit` that shows the gap: live on a terminal, and now and then in a log."""
    from hingejax._fitting.run import WithoutWeights  # `predict` must not wait for the solvers.

    console = Console(stderr=True)
    logged = time.monotonic()

    def report(progress: "Progress") -> None:
        nonlocal logged
        line = (
            f"{title} C={progress.C:g}: gap {progress.gap:.1e}, "
            f"objective {progress.objective:.6g}, {progress.iterations:,} iterations, "
            f"{progress.seconds:.0f} s"
        )
        if console.is_terminal:
            status.update(Text(line))
        elif time.monotonic() - logged > _LOG_SECONDS:
            logged = time.monotonic()
            note(line)

    with console.status(Text(f"{title}: starting")) as status:
        yield WithoutWeights(report)


def _printable(text: str) -> str:
    """Spells out what would steer the terminal, or what its encoding cannot hold."""
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
