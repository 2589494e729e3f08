"""Results as the words and numbers of a table. A trial that has not been run shows as a dash."""

from collections.abc import Iterator

from experiments.benchmark.trial import NEAR, Result

Row = dict[str, str]
Rows = Iterator[Row]
ABSENT = "-"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def seconds(result: Result | None) -> str:
    if result is None:
        return ABSENT
    if result.outcome == "capped":
        return f"over {figure(result.seconds)}"
    if not result.finished:
        return f"{result.outcome} ({result.note})"
    return figure(result.seconds)


def gap(result: Result | None) -> str:
    return ABSENT if result is None or result.gap is None else f"{result.gap:.1e}"


def memory(result: Result | None) -> str:
    return f"{result.peak_bytes / 2**30:.2f}" if result and result.peak_bytes else ABSENT


def count(result: Result | None) -> str:
    return ABSENT if result is None or result.nonzero is None else f"{result.nonzero:,}"


def ratio(top: Result | None, bottom: Result | None, of: str = "seconds") -> str:
    if not (top and bottom and top.finished and bottom.finished):
        return ABSENT
    above, below = getattr(top, of), getattr(bottom, of)
    return figure(above / below) if above and below else ABSENT


def certified(result: Result | None, tol: float = NEAR) -> bool:
    return result is not None and result.gap is not None and result.gap <= tol * (1 + 1e-6)


def speedup(ours: Result | None, theirs: Result | None, tol: float = NEAR) -> str:
    """Their time over ours: a lower bound if they fell short, and no claim at all if we did."""
    if not (ours and theirs and theirs.seconds):
        return ABSENT
    if not certified(ours, tol):
        return "not certified"
    return ("" if theirs.finished else "over ") + figure(theirs.seconds / ours.seconds)


def contest(ours: Result | None, race: Result | None, tol: float = NEAR) -> Row:
    return {
        "Seconds": seconds(ours),
        "Gap": gap(ours),
        "Fastest peer": race.note if race and race.seconds else ABSENT,
        "Its seconds": seconds(race),
        "Their time / ours": speedup(ours, race, tol),
    }


def summary(result: Result | None) -> Row:
    return {
        "Seconds": seconds(result),
        "Peak GiB": memory(result),
        "Objective": f"{result.objectives[-1]:,.6g}" if result and result.objectives else ABSENT,
        "Gap": gap(result),
        "Nonzero": count(result),
    }
