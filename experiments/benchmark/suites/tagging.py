"""Single fits on EWT, the home benchmark."""

from dataclasses import replace

from experiments.benchmark import cells
from experiments.benchmark.bench import Bench
from experiments.benchmark.cells import ABSENT, Rows
from experiments.benchmark.suites.cases import EVERYDAY_PEERS, PAPER_C, case, data, fit, race
from experiments.benchmark.trial import NEAR, Result, Trial

_LIBLINEAR = replace(fit("ewt", "hinge+l2"), method="LIBLINEAR", cap=600)
_LIBLINEAR_DEFAULT = replace(_LIBLINEAR, setting=0.1)
# Each run takes minutes, so it is not searched for. The table's error shows how well it suits.
_LIBLINEAR_SUFFICIENT = replace(_LIBLINEAR, setting=0.0044)
_CYANURE = replace(fit("ewt", "log+l2"), method="cyanure", cap=120)


def _tighter(bench: Bench, trial: Trial) -> Result | None:
    """Pins down the optimum, and gives the plot its curve."""
    return bench.result(replace(trial, measure="watched", setting=NEAR / 10, cap=40))


def _judged_peer(bench: Bench, trial: Trial) -> Result | None:
    """A run that ends short of the optimum gives a lower bound on the peer's time."""
    result = bench.result(trial)
    if not (result and result.finished):
        return result
    error = result.objectives[0] / bench.optimum(trial) - 1
    note = f"{trial.method} ({trial.setting:g}), error {error:.1e}"
    return replace(result, outcome="finished" if error <= NEAR else "capped", note=note)


def yardsticks(bench: Bench) -> Rows:
    """EWT, to within 1e-3. An L1 fit is held against a peer's L2 fit at its default tolerance."""
    heavy = fit("ewt", "hinge+l2", C=4.0)
    for trial in (fit("ewt", "hinge+l2"), fit("ewt", "log+l2")):
        _tighter(bench, trial)
    liblinear = _judged_peer(bench, _LIBLINEAR_SUFFICIENT)
    default, cyanure = bench.result(_LIBLINEAR_DEFAULT), bench.result(_CYANURE)
    for trial, theirs in [
        (fit("ewt", "hinge+l2"), liblinear),
        (heavy, bench.result(race(heavy, ["LIBLINEAR"], cap=40))),
        (fit("ewt", "hinge+l1"), default and replace(default, note="LIBLINEAR (0.1), hinge+l2")),
        (fit("ewt", "log+l2"), _judged_peer(bench, _CYANURE)),
        (fit("ewt", "log+l1"), cyanure and replace(cyanure, note="cyanure (0.001), log+l2")),
    ]:
        ours = bench.result(trial)
        peak = theirs and Result(peak_bytes=theirs.peak_bytes)
        memory = {"Peak GiB": cells.memory(ours), "Its peak GiB": cells.memory(peak)}
        memory["Our peak / theirs"] = cells.ratio(ours, peak, "peak_bytes")
        yield case(trial) | cells.contest(ours, theirs) | memory


def ewt(bench: Bench) -> Rows:
    """EWT, to a gap of 1e-3."""
    trials = [fit("ewt", objective) for objective in PAPER_C]
    for trial in [*trials, fit("ewt", "hinge+l2", C=4.0), fit("ewt", "hinge+l1", C=4.0)]:
        yield case(trial) | cells.summary(bench.result(trial))


def passes(bench: Bench) -> Rows:
    """EWT on one thread, against all the cores, and against plain passes over the data."""
    plain = bench.result(Trial("plain_pass", "ewt"))
    for objective in PAPER_C:
        ours = bench.result(trial := fit("ewt", objective))
        alone = bench.result(replace(trial, measure="one_thread"))
        yield case(trial) | {
            "Sweeps": str(ours.iterations) if ours else ABSENT,
            "Seconds on one thread": cells.seconds(alone),
            "One thread / all": cells.ratio(alone, ours),
            "A plain pass": cells.seconds(plain),
            "One thread / a plain pass": cells.ratio(alone, plain),
        }


def penalties(bench: Bench) -> Rows:
    """Hinge loss on EWT under each penalty that makes zeros, to a gap of 1e-3."""
    lasso = bench.result(fit("ewt", "hinge+l1"))
    for penalty in ("l1", "elastic_net", "group"):
        trial = fit("ewt", f"hinge+{penalty}", PAPER_C["hinge+l1"])
        result = bench.result(trial)
        slowdown = cells.ratio(result, lasso) if cells.certified(result) else ABSENT
        yield case(trial) | cells.summary(result) | {"Time / L1's": slowdown}


def digits6(bench: Bench) -> Rows:
    """EWT to a gap of 1e-6, given 25 times as long as 1e-3 took."""
    for objective in PAPER_C:
        if not (loose := bench.result(trial := fit("ewt", objective))):
            continue
        tight = bench.result(replace(trial, setting=1e-6, cap=25 * loose.seconds))
        yield case(trial) | {
            "Seconds to 1e-3": cells.seconds(loose),
            "To 1e-6": cells.seconds(tight),
            "Gap": cells.gap(tight),
            "Ratio": cells.ratio(tight, loose) if cells.certified(tight, 1e-6) else "not certified",
        }


def sparsity(bench: Bench) -> Rows:
    """Nonzero weights on EWT at the default tolerance, and at one ten times tighter."""
    for objective in ("hinge+l2", "hinge+l1", "log+l1"):
        loose, tight = bench.result(trial := fit("ewt", objective)), _tighter(bench, trial)
        yield case(trial) | {
            "At 1e-3": cells.count(loose),
            "At 1e-4": cells.count(tight),
            "Ratio": cells.ratio(loose, tight, "nonzero"),
            "Tighter gap": cells.gap(tight),
        }


def highs(bench: Bench) -> Rows:
    """Hinge + L1 at C = 0.125 on slices of EWT, to 1e-3. HiGHS solves its LP exactly."""
    for stride in (3200, 800, 400):
        trial = fit(f"ewt~{stride}", "hinge+l1")
        ours = bench.result(trial)
        theirs = bench.result(race(trial, EVERYDAY_PEERS["hinge+l1"][::-1], cap=10))
        yield data(bench, trial.dataset) | cells.contest(ours, theirs)
