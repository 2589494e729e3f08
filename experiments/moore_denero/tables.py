"""The numbers behind each verdict, from the saved rows alone."""

import math
from collections.abc import Iterator

from experiments.moore_denero.figures import gaps_to_best_bound
from experiments.moore_denero.measures import AROUND_WHOLE_NUMBERS, falls
from experiments.moore_denero.paper import POSSIBLE_WEIGHTS, TABLE_1, title
from experiments.running import Results, Row, column, show, where
from hingejax.analysis import Census
from hingejax.selection import best_index

Cells = Iterator[tuple[str, ...]]


def summarize(results: Results) -> None:
    fits = {name: where(rows, kind="fit") for name, rows in results.items()}
    tables = {
        "Table 1, at the C that is best on dev": (
            "objective|C|nonzero|sparsest|test accuracy|gap|paper's C|paper's nonzero"
            "|paper's accuracy",
            _table_1(results),
        ),
        "Hinge loss below C = 1": ("C|L1|L2|L2 / L1|L2 / L1, merged", _below_one(fits)),
        "Each solver, from the empty model": (
            "tokens|solver|penalty|status|gap to best bound|nonzero|most on the way|merged"
            "|candidates|test accuracy",
            _solvers(fits),
        ),
        "Steps: the fall in nonzeros from 0.1 below a whole number to 0.1 above": (
            "features|tokens|falls|share of the whole fall|share if smooth",
            _steps(fits),
        ),
        "The largest falls in the L1 norm, over every C": ("C|at least|at most", _falls(fits)),
        "Section 6, at the C that is best on dev: shares of all weights": (
            f"objective|C|tolerance|{'|'.join(Census._fields)}|cancelled, of the rest"
            "|support vectors",
            _section_6(results),
        ),
        "Certificates, and L1 weights on features seen fewer than C times": (
            "part|fits|unconverged|largest gap|most rare features|their weights, in all fits",
            _certificates(fits),
        ),
    }
    for heading, (header, cells) in tables.items():
        if rows := list(cells):
            show(heading, header.split("|"), rows)


def _table_1(results: Results) -> Cells:
    for objective, published in TABLE_1.items():
        if path := where(results.get(objective, []), kind="fit"):
            Cs, sparsest = column(path, "C"), where(results[objective], kind="sparsest")
            best = path[best_index(Cs, column(path, "dev_accuracy"))]
            yield (
                title(objective),
                f"{best['C']:g}" + " (end of grid)" * (best["C"] in (min(Cs), max(Cs))),
                f"{best['nonzero']:,} ({best['nonzero'] / best['possible']:.2%})",
                f"{sparsest[0]['nonzero']:,}" if sparsest else "",
                f"{best['test_accuracy']:.2%}",
                f"{best['gap']:.1e}",
                f"{published.C:g}",
                f"{published.nonzero:,} ({published.nonzero / POSSIBLE_WEIGHTS:.2%})",
                f"{published.accuracy:.2%}",
            )


def _below_one(fits: Results) -> Cells:
    for l1 in fits.get("hinge_l1", []):
        for l2 in where(fits.get("hinge_l2", []), C=l1["C"]) if l1["C"] < 1 else []:
            ratios = (f"{l2[key] / l1[key]:.2f}" for key in ("nonzero", "merged"))
            yield f"{l1['C']:g}", f"{l1['nonzero']:,}", f"{l2['nonzero']:,}", *ratios


def _solvers(fits: Results) -> Cells:
    for rows in fits.get("gap", []), fits.get("search", []):
        for row in rows:
            most = max(column(row["rounds"], "nonzero"), default=0)
            yield (
                f"{row['examples']:,}",
                *(row[key] for key in ("solver", "penalty", "status")),
                f"{min(gaps_to_best_bound(row, rows), default=1):.1e}",
                *(f"{count:,}" for count in (row["nonzero"], most, row["merged"])),
                f"{row['candidates']:,}" if "candidates" in row else "",
                f"{row['test_accuracy']:.2%}",
            )


def step_sizes(path: list[Row]) -> tuple[list[float], float, float]:
    """The fall across each whole number, and their share of the fall from the first to the last.

    The path holds a fit below and a fit above each whole number, in ascending order.
    Shares are on a log scale. The last number is the share that a power of C would give.
    """
    Cs, sizes = column(path, "C"), column(path, "nonzero")

    def share(values: list[float]) -> float:
        across = math.prod(values[1::2]) / math.prod(values[::2])
        return math.log(across) / math.log(values[-1] / values[0])

    falls = [1 - above / below for below, above in zip(sizes[::2], sizes[1::2], strict=True)]
    return falls, share(sizes), share(Cs)


def _steps(fits: Results) -> Cells:
    control = fits.get("control", [])
    for name, path in (
        ("indicators", fits.get("hinge_l1", [])),
        ("indicators", where(control, values="indicator")),
        ("random values", where(control, values="random")),
    ):
        path = [row for C in AROUND_WHOLE_NUMBERS for row in where(path, C=C)]
        sizes = column(path, "nonzero")
        # A run that was cut short, or a tiny sample, may have nothing to compare.
        if sizes and len(sizes) % 2 == 0 and all(sizes) and sizes[0] != sizes[-1]:
            falls, *shares = step_sizes(path)
            at = zip(path[::2], falls, strict=True)
            steps = ", ".join(f"{fall:.0%} at {row['C']:.0f}" for row, fall in at)
            yield name, f"{path[0]['examples']:,}", steps, *(f"{share:.0%}" for share in shares)


def _section_6(results: Results) -> Cells:
    for objective, rows in results.items():
        for row in where(rows, kind="census"):
            counts = [row[kind] for kind in Census._fields]
            yield (
                title(objective),
                f"{row['C']:g}",
                f"{row['tolerance']:g}",
                *(f"{count / sum(counts):.2%}" for count in counts),
                f"{row['cancelled'] / (sum(counts) - row['untouched']):.1%}",
                f"{row['support_share']:.1%}",
            )


def _certificates(fits: Results) -> Cells:
    for name, rows in fits.items():
        cut = [row for row in rows if "rare_features" in row]
        yield (
            name,
            str(len(rows)),
            str(len(where(rows, converged=False))),
            f"{max(column(rows, 'gap')):.1e}",
            f"{max(column(cut, 'rare_features')):,}" if cut else "",
            f"{sum(column(cut, 'rare_nonzero')):,}" if cut else "",
        )


def _falls(fits: Results) -> Cells:
    for C, least, most in sorted(falls(fits.get("every_C", [])), key=lambda fall: -fall[1])[:8]:
        yield f"{C:g}", f"{least:,.0f}", f"{most:,.0f}"
