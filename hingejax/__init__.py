"""Sparse multiclass linear models, trained to a proven optimum.

The public names are listed in `__init__.pyi`. They load on first use, so that importing the
package, and the command's help, do not wait for JAX.
"""

import lazy_loader

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)

# `import *` and `help` pass over the modules: one needs scikit-learn, and `model` or `metrics`
# would replace the importer's own.
_MODULES = ("analysis", "estimators", "formats", "metrics", "model", "selection", "tagging")
_MODULES += ("export", "tables")
__all__ = [name for name in _names if name not in _MODULES]


def __dir__() -> list[str]:
    return list(__all__)
