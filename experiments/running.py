"""What the papers' binaries share: their flags, and one JSON file for each part of a run."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from absl import app, flags, logging
from rich import box
from rich.console import Console
from rich.table import Table

OUT = flags.DEFINE_string("out", None, "The folder for the JSON files and the figures.")
SEED = flags.DEFINE_integer("seed", 0, "Of everything random.", lower_bound=0)
QUICK = flags.DEFINE_bool("quick", False, "A small run that checks the code, and proves nothing.")
PARTS = flags.DEFINE_list(
    "parts", None, "The parts to run; by default, all. `--parts=` only redraws what is in --out."
)

Row = dict[str, Any]
Results = dict[str, list[Row]]


def run_parts(
    parts: Mapping[str, Callable[[], Iterator[Row]]], out: Path, at_once: int = 1
) -> None:
    """Runs the chosen parts. A part's file is rewritten after each row, so a cut loses little."""
    chosen = list(parts) if PARTS.value is None else PARTS.value
    if unknown := set(chosen) - set(parts):
        raise app.UsageError(f"unknown part {min(unknown)!r}; choose from {', '.join(parts)}")
    out.mkdir(parents=True, exist_ok=True)
    logging.set_verbosity(logging.WARNING)  # or JAX lists the accelerators that it lacks
    log = Console(stderr=True, soft_wrap=True, markup=False, highlight=False)

    def run(name: str) -> None:
        began, rows = time.monotonic(), []
        for row in parts[name]():
            rows.append(row)
            draft = out / f"{name}.partial"
            saved = {"seed": SEED.value, "quick": QUICK.value, "rows": rows}
            draft.write_text(json.dumps(saved))
            draft.replace(out / f"{name}.json")
            log.print(f"{name} {time.monotonic() - began:5.0f} s  {_headline(row)}")

    with ThreadPool(at_once) as pool:  # whose threads, unlike an executor's, let Ctrl-C end the run
        for _ in pool.imap_unordered(run, filter(chosen.__contains__, parts)):
            pass


def _headline(row: Row) -> str:
    scalars = {key: value for key, value in row.items() if not isinstance(value, list | dict)}
    return " ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in scalars.items()
    )


def load(names: Iterable[str], out: Path) -> Results:
    """The rows of every part that has been run into `out`, now or earlier."""
    files = {name: out / f"{name}.json" for name in names}
    results = {name: json.loads(f.read_text())["rows"] for name, f in files.items() if f.exists()}
    if not results:
        raise app.UsageError(f"{out} holds no results")
    return results


def out_folder(argv: Sequence[str]) -> Path:
    if len(argv) > 1:
        raise app.UsageError(f"unexpected argument {argv[1]!r}")
    if not OUT.value:
        raise app.UsageError("--out is required")
    return Path(OUT.value)


def where(rows: Iterable[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if wanted.items() <= row.items()]


def column(rows: Iterable[Row], key: str) -> list[Any]:
    return [row[key] for row in rows]


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints a table that can be pasted into Markdown."""
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    Console(width=200, markup=False, highlight=False).print(title, table)
