"""Sparse multiclass linear models, trained to a proven optimum.

The public names are listed in `__init__.pyi`. They load on first use, so that importing the
package, and the command's help, do not wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
