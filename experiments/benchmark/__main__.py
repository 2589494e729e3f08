"""Runs hingejax and its peers side by side, each fit in a fresh process.

    python -m experiments.benchmark --data=DIR [--suites=ewt,paths]

Each result is stored in --out when its trial ends, and is not measured again without --rerun. To
time a change to hingejax against the peers' stored times, pass `--rerun --cases=hingejax`.
Without --data, the tables and the plot are redrawn from what is stored, and the only suites that
run are those named in --suites that make their own data.
"""

from pathlib import Path
from shutil import which

from absl import app, flags

from experiments.benchmark import report
from experiments.benchmark.bench import Bench
from experiments.benchmark.suites import SELF_CONTAINED, SUITES, USUAL

_DATA = flags.DEFINE_string("data", None, "Holds ewt/, craft/, banking77/, vietnamese/, wolof/.")
_OUT = flags.DEFINE_string("out", "out/benchmark", "Where results, tables and matrices go.")
_SUITES = flags.DEFINE_list("suites", list(USUAL), "Which comparisons to run.")
_CASES = flags.DEFINE_string("cases", "", "Run only trials whose name matches this expression.")
_RERUN = flags.DEFINE_bool("rerun", False, "Run trials even if they have a stored result.")
_CAP_SCALE = flags.DEFINE_float("cap_scale", 1, "Multiplies each peer's time cap.", 1e-3)
_TIME_LIMIT = flags.DEFINE_float("time_limit", 120, "Seconds for a fit or a path by hingejax.", 1)
_ADELIE_PYTHON = flags.DEFINE_string(
    "adelie_python", None, "The interpreter of an environment with adelie==1.1.45."
)
flags.register_validator(_ADELIE_PYTHON, lambda path: not path or which(path), "no such program")
flags.register_validator(
    _SUITES, lambda names: set(names) <= set(SUITES), f"choose from {', '.join(SUITES)}"
)
flags.register_validator(_DATA, lambda data: not data or Path(data).is_dir(), "no such folder")


def main(argv: list[str]) -> None:
    if len(argv) > 1:
        raise app.UsageError(f"unexpected argument {argv[1]!r}")
    out = Path(_OUT.value)
    options = _CASES.value, _RERUN.value, _CAP_SCALE.value, _TIME_LIMIT.value
    bench = Bench(out, Path(_DATA.value or ""), True, *options, _ADELIE_PYTHON.value)
    for name in _SUITES.value:
        if _DATA.value or (_SUITES.present and name in SELF_CONTAINED):
            list(SUITES[name](bench))
    report.write(out, _SUITES.value)


if __name__ == "__main__":
    app.run(main)
