"""A sweep's folder, which keeps every finished fit so that a sweep can go on after any stop.

    sweep.json              the settings, and a digest of the data
    fits/NAME.model         one model file for each finished fit
    fits/NAME.start.npz     a fit's weights and dual, until the two that start from it are done

Each file appears whole or not at all, and a fit counts as done once its model is there.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from hingejax._problem.solution import Solution, Status, held
from hingejax._problem.storage import packed, unpacked
from hingejax.cli.data import Examples, Vocabulary
from hingejax.cli.sweep.plan import Job
from hingejax.model import Model
from hingejax.model.saving import replacing
from hingejax.tagging.properties import Recipe

_NORMALIZATION = "Unicode normalization"


class Journal:
    def __init__(self, folder: str, identity: Mapping[str, Any]) -> None:
        """Opens or starts the folder, refusing one that holds the results of anything else."""
        self.folder = Path(folder)
        self._fits = self.folder / "fits"
        self._manifest = self.folder / "sweep.json"
        self._identity = identity
        self._fits.mkdir(parents=True, exist_ok=True)
        if (self.folder / "results.json").exists() or has_fits(folder):
            self._check_identity()
        write_json(self._manifest, identity)  # Even when resuming: it proves that we can write.

    def path_of(self, job: Job) -> Path:
        return self._fits / f"{job.name}.model"

    def record(self, job: Job, model: Model, start: Solution | None) -> None:
        self._check_identity()  # Another sweep may have taken the folder while it was empty.
        if start is not None:
            arrays = packed("weights", held(start, "weights")) | packed("dual", held(start, "dual"))
            with replacing(self._start_of(job)) as file:
                np.savez(file, intercept=start.intercept, **arrays)
        model.save(self.path_of(job))

    def has_start(self, job: Job) -> bool:
        return self._start_of(job).exists()

    def start(self, job: Job) -> Solution | None:
        """As much of a recorded fit's solution as the next fits start from."""
        if not self.has_start(job):
            return None
        with np.load(self._start_of(job)) as arrays:
            weights, dual = unpacked("weights", arrays), unpacked("dual", arrays)
            return Solution(weights, arrays["intercept"], dual, np.inf, 1.0, Status.STALLED, 0)

    def drop_start(self, job: Job) -> None:
        self._start_of(job).unlink(missing_ok=True)

    def drop_drafts(self) -> None:
        """Removes what killed runs left behind. No other process may be writing."""
        for pattern in ".*.partial", "*.start.npz", "*.dual.npy":  # as the first release kept them
            for draft in self._fits.glob(pattern):
                draft.unlink(missing_ok=True)

    def _check_identity(self) -> None:
        try:
            recorded = dict(json.loads(self._manifest.read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            raise ValueError(
                f"{self.folder} holds results but no sweep.json to explain them; use another --out"
            ) from None
        if changed := differences(recorded, self._identity):
            raise ValueError(
                f"{self.folder} holds a sweep with different {changed}; "
                "use another --out, or delete that folder"
            )

    def _start_of(self, job: Job) -> Path:
        return self._fits / f"{job.name}.start.npz"


def digest(examples: Examples, vocabulary: Vocabulary) -> str:
    """Identifies data by its content, so that it may be moved, gzipped or saved anew."""
    sha = hashlib.sha256(json.dumps([vocabulary.features, vocabulary.labels]).encode())
    for array in examples.X.indptr, examples.X.indices, examples.X.data, examples.y:
        sha.update(np.ascontiguousarray(array).data)
    return sha.hexdigest()


def feature_identity(vocabulary: Vocabulary) -> dict[str, Any]:
    """How a tagger's features differ from those of a sweep whose folder says nothing of them."""
    usual = asdict(Recipe())
    changed = {k: v for k, v in asdict(vocabulary.recipe).items() if v != usual[k]}
    identity = {_NORMALIZATION if k == "normalize" else f"--{k}": v for k, v in changed.items()}
    return json.loads(json.dumps(identity))  # As it will be read back: tuples become lists.


def has_fits(folder: str) -> bool:
    return any(Path(folder, "fits").glob("*.model")) or any(Path(folder).glob("*.path"))


def normalizes(folder: str) -> bool:
    """Whether a sweep into this folder normalizes words: one begun without must go on so."""
    if not has_fits(folder):
        return True
    try:
        return _NORMALIZATION in json.loads(Path(folder, "sweep.json").read_bytes())
    except (OSError, TypeError, ValueError):
        return True  # `Journal` will refuse the folder.


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    return ", ".join(key for key in {**one, **other} if one.get(key) != other.get(key))


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=2).encode() + b"\n")
