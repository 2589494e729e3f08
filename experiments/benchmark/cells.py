"""Results as the words and numbers of a table. A trial that has not been run shows as a dash."""

from experiments.benchmark.trial import Result

Row = dict[str, str]
ABSENT = "-"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def seconds(result: Result | None, *, compilation: bool = True) -> str:
    if result is None:
        return ABSENT
    if result.outcome == "capped":
        return f"over {result.seconds:g}"
    if not result.finished:
        return f"{result.outcome} ({result.note})"
    return figure(result.seconds if compilation else result.running)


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


def speedup(
    ours: Result | None, tol: float, theirs: Result | None, reached: bool, of: str = "seconds"
) -> str:
    """Their time over ours: a lower bound if they fell short, and no claim at all if we did."""
    if not (ours and theirs and theirs.seconds and ours.gap is not None):
        return ABSENT
    if ours.gap > tol * (1 + 1e-6):
        return "not certified"
    return ("" if reached else "over ") + figure(theirs.seconds / getattr(ours, of))


def summary(result: Result | None) -> Row:
    return {
        "Seconds": seconds(result),
        "Compiling": figure(result.compiling) if result and result.compiling else ABSENT,
        "Peak GiB": memory(result),
        "Objective": f"{result.objectives[-1]:,.6g}" if result and result.objectives else ABSENT,
        "Gap": gap(result),
        "Nonzero": count(result),
    }
