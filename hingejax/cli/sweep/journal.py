"""A sweep's folder, which keeps every finished fit so that a sweep can go on after any stop.

    sweep.json              the settings, and a digest of the data
    fits/NAME.model         one model file for each finished fit
    fits/NAME.dual.npy      the dual of a path's latest fit, until the next fit is done

Each file appears whole or not at all, and a fit counts as done once its model is there.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import hingejax
from hingejax._saving import replacing
from hingejax.cli.data import Examples, Vocabulary
from hingejax.cli.sweep.plan import Job
from hingejax.model import Model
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
        if (self.folder / "results.json").exists() or any(self._fits.glob("*.model")):
            self._check_identity()
        write_json(self._manifest, identity)  # Even when resuming: it proves that we can write.

    def path_of(self, job: Job) -> Path:
        return self._fits / f"{job.name}.model"

    def record(self, job: Job, model: Model, dual: np.ndarray | None) -> None:
        self._check_identity()  # Another sweep may have taken the folder while it was empty.
        if dual is not None:
            with replacing(self._dual_of(job)) as file:
                np.save(file, dual)
        model.save(self.path_of(job))

    def warm_start(self, job: Job, vocabulary: Vocabulary) -> "hingejax.Solution | None":
        """A recorded fit's solution, so that the next fit runs as if there had been no stop."""
        if not self._dual_of(job).exists():
            return None
        model = Model.load(self.path_of(job))
        row_of = {name: row for row, name in enumerate(vocabulary.features)}
        weights = np.zeros((len(vocabulary.features), len(vocabulary.labels)))
        weights[[row_of[name] for name in model.features]] = model.weights.toarray()
        converged = model.outcome["converged"]
        return hingejax.Solution(
            weights=weights,
            intercept=model.intercept,
            dual=np.load(self._dual_of(job)),
            objective=model.outcome["objective"],
            gap=model.outcome["gap"],
            status=hingejax.Status.CONVERGED if converged else hingejax.Status.STALLED,
            iterations=model.outcome["iterations"],
        )

    def drop_dual(self, job: Job) -> None:
        self._dual_of(job).unlink(missing_ok=True)

    def drop_drafts(self) -> None:
        """Removes what killed runs left half written. No other process may be writing."""
        for draft in self._fits.glob(".*.partial"):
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

    def _dual_of(self, job: Job) -> Path:
        return self._fits / f"{job.name}.dual.npy"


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


def normalizes(folder: str) -> bool:
    """Whether a sweep into this folder normalizes words: one begun without must go on so."""
    if not any(Path(folder, "fits").glob("*.model")):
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
