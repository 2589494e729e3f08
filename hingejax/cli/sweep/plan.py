"""The fits of a sweep, and which process does each."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

# Rough costs of a fit, relative to one with an L2 penalty. Only their balance matters.
_SPARSE_PENALTY_COST = {"hinge": 2, "squared_hinge": 2, "log": 4}


class Job(NamedTuple):
    loss: str
    penalty: str
    C: float

    @property
    def objective(self) -> str:
        return f"{self.loss}+{self.penalty}"

    @property
    def name(self) -> str:
        return f"{self.objective}-C{self.C!r}"

    @property
    def cost(self) -> int:
        return 1 if self.penalty == "l2" else _SPARSE_PENALTY_COST[self.loss]


def owners(jobs: Sequence[Job], processes: int) -> dict[Job, int]:
    """Cuts the paths, laid end to end, into one stretch of about equal cost for each process.

    A process so gets whole paths or runs of neighbouring C, and keeps its warm starts.
    """
    line = sorted(jobs, key=lambda job: (-job.cost, job.objective, -job.C))
    ends = list(accumulate(job.cost for job in line))
    return {
        job: int(processes * (end - job.cost / 2) / ends[-1])
        for job, end in zip(line, ends, strict=True)
    }
