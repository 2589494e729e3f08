"""The experiment that tunes a strength for each feature template, on a made-up corpus."""

import json
import subprocess
import sys
from pathlib import Path

from tests.commands import write_corpora


def test_tuning_lowers_the_dev_loss(tmp_path):
    corpora = [f"--{name}={path}" for name, path in write_corpora(tmp_path).items()]
    command = [sys.executable, "-m", "experiments.tune_strengths", *corpora, "--steps=4"]
    subprocess.run([*command, f"--out={tmp_path}"], cwd=Path(__file__).parents[2], check=True)

    results = json.loads((tmp_path / "strengths.json").read_text())
    single, tuned = results["models"].values()
    assert tuned["dev_loss"] < 0.99 * single["dev_loss"]
    assert results["largest_gap"] <= 1e-4
    # Tags were drawn independently, so the neighbouring words are noise.
    assert results["strengths"]["next.lower"] > results["C"]
    assert (tmp_path / "strengths.png").exists()
