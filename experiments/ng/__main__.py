"""Tests the claims of Ng (2004) on synthetic data.

    python -m experiments.ng --out=DIR

The parts are irrelevant, complexity, rotation and radius.
"""

from collections.abc import Sequence

import jax
from absl import app, flags

from experiments import running
from experiments.ng import invariance, irrelevant
from experiments.ng.report import report

flags.adopt_module_key_flags(running)


def main(argv: Sequence[str]) -> None:
    out, seed, quick = running.out_folder(argv), running.SEED.value, running.QUICK.value
    jax.config.update("jax_enable_x64", True)
    features = (1, 3, 10) if quick else (1, 3, 10, 30, 100, 300, 1000)
    trials, few = (6, 2) if quick else (100, 20)
    parts = {
        "irrelevant": lambda: irrelevant.three_experiments(features, trials, seed),
        "complexity": lambda: irrelevant.sample_complexity(features[1:], trials, seed),
        "rotation": lambda: invariance.rotation(few, seed),
        "radius": lambda: invariance.radius((1, 1000) if quick else features[::2], few, seed),
    }
    running.run_parts(parts, out)
    report(running.load(parts, out), out)


if __name__ == "__main__":
    app.run(main)
