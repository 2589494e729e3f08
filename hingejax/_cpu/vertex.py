"""From one point of an L1 problem to another that is no worse, and has fewer nonzero weights.

Each function takes sparse weights, with any intercept as their last row, and returns new ones.
"""

import time
from functools import partial

import numpy as np
import scipy.sparse

from hingejax._base.shapes import Weights
from hingejax._cpu.hessian import Support, gram
from hingejax._problem.host_problem import HostProblem

MOST_WEIGHTS = 2_000  # for a vertex, which takes dense or simplex steps on all of them
MOST_ENTRIES = 2e6  # of its linear program
MOST_PIVOTS = 50_000  # of the simplex method, in one program
# The first program has the rivals within this of an example's top line. Up to so many more programs
# each add those that have passed it by the second slack.
FIRST_SLACK, LATER_SLACK, LATER_PROGRAMS = 0.1, 1e-9, 20
PROBES, DIGITS = 3, 9  # Features are identical if so many random sums agree to so many digits.
NULL = 1e-13  # times the number of weights: an eigenvalue below this changes no prediction
LEAST_PIVOT = 1e-7  # of a move's largest entry. Dividing by a smaller one would magnify rounding.


def first_of_kind(problem: HostProblem) -> np.ndarray:
    """For each feature, the first that is identical to it and as strong. Random sums tell."""
    probes = np.random.default_rng(0).normal(size=(problem.scores_shape[0], PROBES))
    sums = np.column_stack(
        [problem.correlation(probes), problem.by_feature(problem.penalty.strengths)]
    )
    fractions, exponents = np.frexp(sums)  # BLAS may round the sums of equal columns differently
    signatures = np.hstack([fractions.round(DIGITS), exponents])
    _, first, kind = np.unique(signatures, axis=0, return_index=True, return_inverse=True)
    return first[kind.ravel()]


def merged(problem: HostProblem, weights: Weights) -> Weights:
    """One of several identical features takes the weights of all."""
    entries, first = weights.tocoo(), first_of_kind(problem)
    if problem.has_intercept:  # which must keep its own row
        first[-1] = len(first) - 1
    return scipy.sparse.csr_array((entries.data, (first[entries.row], entries.col)), weights.shape)


def shifted(problem: HostProblem, weights: Weights) -> Weights:
    """Scores ignore a shift of a feature's weights in all classes. A median of them can be zero."""
    classes = problem.num_classes
    is_full = (2 * np.diff(weights.indptr) >= classes) & (
        problem.by_feature(problem.penalty.strengths) > 0
    )
    rows = np.flatnonzero(is_full & (classes > 1))
    low, high = np.sort(weights[rows].toarray(), axis=1)[:, [(classes - 1) // 2, classes // 2]].T
    shifts = np.repeat(np.where(abs(low) <= abs(high), low, high), classes)
    places = np.repeat(rows, classes), np.tile(np.arange(classes), len(rows))
    return weights - scipy.sparse.csr_array((shifts, places), weights.shape)


def vertex(problem: HostProblem, C: float, deadline: float, weights: Weights) -> Weights:
    """Or the same weights, if they are too many or `time.monotonic` has passed the deadline."""
    entries = weights.tocsc().tocoo()
    support = Support(entries.row, entries.col, weights.shape)
    if not 0 < weights.nnz <= MOST_WEIGHTS or time.monotonic() >= deadline:
        return weights
    costs = support.take(C * problem.penalty.threshold) * np.sign(entries.data)
    method = _independent if problem.loss.smooth else partial(_simplex, deadline=deadline)
    found = method(problem, support, entries.data, costs)
    return scipy.sparse.csr_array((found, (entries.row, entries.col)), weights.shape)


def _independent(
    problem: HostProblem, support: Support, weights: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """Caratheodory's reduction: moves that change no prediction each take one weight to zero."""
    matrix = gram(problem, support, np.ones(problem.scores_shape))
    unit = (matrix.diagonal() + 1e-300) ** -0.5
    values, vectors = np.linalg.eigh(unit[:, None] * matrix * unit)
    moves, weights = vectors[:, values < NULL * len(values)].T, weights / unit
    for index, move in enumerate(moves):
        move /= abs(move).max() * (1 if costs @ (move * unit) <= 0 else -1)
        lengths = np.where((move * costs < 0) & (abs(move) > LEAST_PIVOT), -weights / move, np.inf)
        if lengths[first := lengths.argmin()] < np.inf:
            weights += lengths[first] * move
            moves[index + 1 :] -= np.outer(moves[index + 1 :, first] / move[first], move)
            weights[first] = moves[index + 1 :, first] = 0
    return weights * unit


def _simplex(
    problem: HostProblem, support: Support, weights: np.ndarray, costs: np.ndarray, deadline: float
) -> np.ndarray:
    """The linear program on these weights and signs, with rivals added as they come into play."""
    from scipy.optimize import linprog

    columns = scipy.sparse.csr_array(problem.features.values[:, support.features])
    labels, examples = problem.labels.astype(int), len(problem.labels)
    classes = np.ones_like(support.classes) if problem.num_classes == 1 else support.classes
    rivals, found = np.zeros((examples, max(problem.num_classes, 2)), bool), weights
    for slack in [FIRST_SLACK, *[LATER_SLACK] * LATER_PROGRAMS]:
        scores = (columns * found) @ scipy.sparse.eye_array(rivals.shape[1], format="csr")[classes]
        lines = 1 + scores.toarray() - scores.toarray()[np.arange(examples), labels][:, None]
        lines[np.arange(examples), labels] = 0
        level = np.where(rivals, lines, 0).max(axis=1, keepdims=True)
        new = (
            (lines > level + slack)
            if found is not weights
            else lines > lines.max(axis=1, keepdims=True) - slack
        )
        new[np.arange(examples), labels] = False
        if found is not weights and not new.any():
            break
        rivals |= new
        example, rival = np.nonzero(rivals)
        if np.diff(columns.indptr)[example].sum() > MOST_ENTRIES * rivals.shape[1] / 2:
            break
        leads = columns[example].tocoo()
        own = classes[leads.col]
        leads.data *= 1.0 * (own == rival[leads.row]) - (own == labels[example][leads.row])
        leads.eliminate_zeros()
        losses = scipy.sparse.eye_array(examples, format="csr")[example]
        lower, upper = np.where(costs > 0, 0, -np.inf), np.where(costs < 0, 0, np.inf)
        bounds = np.vstack([np.column_stack([lower, upper]), np.tile([0, np.inf], (examples, 1))])
        program = (
            np.append(costs, problem.example_weights),
            scipy.sparse.hstack([leads, -losses]),
            -np.ones(len(rival)),
        )
        limits = {"maxiter": MOST_PIVOTS, "time_limit": max(deadline - time.monotonic(), 0)}
        answer = linprog(*program, bounds=bounds, method="highs-ds", options=limits)
        if not answer.success:
            break
        found = answer.x[: len(weights)]
    return found
