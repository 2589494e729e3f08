"""The comparisons. Each asks the bench for its trials and yields the rows of one table.

A suite's docstring is its table's caption.
"""

from collections.abc import Callable

from experiments.benchmark.bench import Bench
from experiments.benchmark.cells import Rows
from experiments.benchmark.suites import (
    batches,
    ordinary,
    scale,
    small_programs,
    tagging,
    whole_paths,
)

_Suites = dict[str, Callable[[Bench], Rows]]


def _by_name(*suites: Callable[[Bench], Rows]) -> _Suites:
    return {suite.__name__: suite for suite in suites}


USUAL = _by_name(
    *(ordinary.everyday, ordinary.imports, ordinary.hard, ordinary.campaign, ordinary.shapes),
    *(tagging.ewt, tagging.yardsticks, tagging.passes, tagging.penalties, tagging.digits6),
    *(whole_paths.paths, whole_paths.specialists, whole_paths.lasso, whole_paths.cv),
    *(batches.vmap_ewt, scale.classes, scale.paper, scale.growth),
)
# The rest run only when they are named.
SUITES = USUAL | _by_name(
    *(tagging.sparsity, tagging.highs, ordinary.others, batches.vmap, batches.device),
    *(batches.backends, batches.batch),
    *(small_programs.quantile, small_programs.least_squares, small_programs.small_batches),
    *(whole_paths.ranges, scale.paper_path, scale.cluster),
)
SELF_CONTAINED: tuple[str, ...] = (
    "imports",
    "hard",
    "campaign",
    "shapes",
    "vmap",
    "device",
    "batch",
)
SELF_CONTAINED += ("quantile", "least_squares", "small_batches")
