"""Sparse multiclass linear models, trained to a proven optimum.

The public names are listed in `__init__.pyi`. They load on first use, so that serving a model, and
the command's help, do not wait for JAX. That takes no package, since serving has only NumPy.
"""

import importlib
import os
import re
from typing import Any

from hingejax._base import pickles as _pickles

_pickles.install()

with open(os.path.join(os.path.dirname(__file__), "__init__.pyi"), encoding="utf-8") as _stub:
    _HOMES = {name: home for home, name in re.findall(r"from \.(\S*) import (\w+)", _stub.read())}

# `import *` and `help` pass over the modules: one needs scikit-learn, and `model` or `metrics`
# would replace the importer's own.
__all__ = sorted(name for name, home in _HOMES.items() if home)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"hingejax has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_HOMES[name] or name}")
    globals()[name] = getattr(module, name) if _HOMES[name] else module
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
