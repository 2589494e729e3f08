"""The C++ kernel: the inner loops on a CPU. It proposes, and never judges.

`loops` is the compiled module, or `None` if hingejax was installed without a compiler or
`HINGEJAX_NO_KERNEL` is set. `loops.pyi` says what it offers.
"""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING

_NAME = f"{__name__}.loops"
available = not os.environ.get("HINGEJAX_NO_KERNEL") and bool(importlib.util.find_spec(_NAME))

if TYPE_CHECKING:
    from hingejax._kernel import loops as loops
else:
    loops = importlib.import_module(_NAME) if available else None
