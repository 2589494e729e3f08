"""The one migration of pickles: earlier releases' modules, as far as their pickles name them."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each module that is gone, and where its classes are now.
_MOVED = {
    "hingejax.solution": "hingejax",
    "hingejax.paths": "hingejax",
    "hingejax.holdout": "hingejax",
    "hingejax._api": "hingejax",
    "hingejax._api.paths": "hingejax",
    "hingejax._api.holdout": "hingejax",
    "hingejax._core": "hingejax",
    "hingejax._core.solution": "hingejax",
    "hingejax._sklearn_warning": "hingejax",
    "hingejax.losses._multiclass": "hingejax.losses",
    "hingejax.losses._one_score": "hingejax.losses",
    "hingejax.losses._one_vs_rest": "hingejax.losses",
}
_WITHOUT_STATE = ("Hinge", "Log", "BinaryHinge", "SquaredHinge", "Logistic", "Gaussian", "Poisson")


class _Finder:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def moved(name: str) -> Any:
            if not name[0].isupper():
                raise AttributeError(name)
            found = getattr(importlib.import_module(_MOVED[module.__name__]), name)
            # Their pickles hold nothing that would make pickle fill in a record.
            return (
                type(name, (), {"__new__": lambda _: found()}) if name in _WITHOUT_STATE else found
            )

        vars(module)["__getattr__"] = moved


def install() -> None:
    sys.meta_path.append(_Finder())  # type: ignore[arg-type]
