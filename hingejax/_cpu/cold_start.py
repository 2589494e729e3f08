"""A first point for a working set on sparse data, which must know each example's likely rivals."""

import math

import numpy as np
import scipy.sparse

from hingejax._kernel import loops
from hingejax._problem import threads
from hingejax._problem.host_matrices import sparse
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.problem import metric
from hingejax.solvers.driver import Report, Start

MOST_WEIGHTS = 2e7  # that it holds as a dense array
RIVALS = 3  # that an example steps against
OMEGA = 3.0  # about where the primal weight settles on text
PART_PRODUCTS = 1e8  # between two looks at the clock


def first_sweep(problem: HostProblem, seed: int, report: Report) -> Start:
    """One sweep over all the classes, which ignores a penalty's threshold."""
    (examples, classes), labels = problem.scores_shape, problem.labels.astype(np.int32)
    if math.prod(problem.weights_shape) > MOST_WEIGHTS:
        return Start(None, None, seed)
    curvature = problem.by_feature(report.C * problem.penalty.curvature)
    slopes = 1 / (OMEGA * metric(*problem.moments).ravel() + curvature)
    order = (
        np.random.default_rng(seed)
        .permutation(np.flatnonzero(problem.example_weights))
        .astype(np.int32)
    )
    weights, residuals = np.zeros(problem.weights_shape), np.zeros((examples, 1 + RIVALS))
    lists = np.zeros(residuals.shape, np.int32)
    for part in threads.spans(
        len(order), PART_PRODUCTS * examples / (problem.features.entries * classes + 1)
    ):
        given = order[part], labels, problem.example_weights, slopes
        loops.first_sweep(problem.features.in_kernel, *given, weights, lists, residuals)
        if report.must_stop():
            break
    rows, slots = np.nonzero(residuals)
    residual = scipy.sparse.csr_array(
        (residuals[rows, slots], (rows, lists[rows, slots])), problem.scores_shape
    )
    return Start(sparse(weights), residual, seed)
