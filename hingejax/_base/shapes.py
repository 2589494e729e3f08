"""Arrays by their shapes, for annotations. Each may be NumPy's or JAX's."""

from typing import Annotated, Any

Array = Any
Scalar = Annotated[Array, ""]
Scores = Annotated[Array, "examples classes"]
Weights = Annotated[Array, "features classes"]
Labels = Annotated[Array, "examples"]
PerExample = Annotated[Array, "examples"]
PerFeature = Annotated[Array, "features 1"]

FEW_COLUMNS = 16  # NumPy is slow along a shorter axis, unless its loops run down the columns
