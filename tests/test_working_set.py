"""Corners of the working set, where a fault makes a fit slow rather than wrong."""

import numpy as np
import pytest
import scipy.sparse

import hingejax
from hingejax.solvers import working_set
from hingejax.solvers.restriction import restrict, spread
from tests.core_cases import DATA, fitted, indicators
from tests.numpy_certificate import Objective


def test_a_nearly_empty_hinge_model_takes_few_sweeps():
    """Most classes tie, and a working set would find them only a few at a time."""
    X, y = indicators(3000, 300, 30)
    clues = (y[:, None] == np.arange(30)) & (np.random.default_rng(0).random((3000, 1)) < 0.3)
    X = scipy.sparse.hstack([X, clues], format="csr")
    solution = hingejax.fit(X, y, loss="hinge", penalty="l1", C=4, solver="dual_ascent")
    Objective(X, y, "hinge", "l1", 4).assert_solved(solution, 1e-3)
    assert solution.nonzero >= 30 and solution.iterations < 45  # 68 by a working set alone


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_rounding_brings_no_example_into_the_working_set_without_a_rival(penalty, monkeypatch):
    """Its margin would be infinite, and the line search would then propose no weights at all."""
    fewest_pairs = []

    def counting(problem, rows, pairs, *rest):
        fewest_pairs.append(np.unique(pairs // problem.num_classes, return_counts=True)[1].min())
        return restrict(problem, rows, pairs, *rest)

    def rounded_badly(solver, problem, C, start):
        residual = np.asarray(start.residual) - 1e-14 * np.asarray(problem.targets)
        return init(solver, problem, C, start._replace(residual=residual))

    (X, y), near = DATA["large"], fitted("large", "hinge", penalty)
    init = working_set.WorkingSet.init
    monkeypatch.setattr(working_set.WorkingSet, "init", rounded_badly)
    monkeypatch.setattr(working_set, "restrict", counting)
    solution = hingejax.fit(X, y, penalty=penalty, C=0.4, warm_start=near, solver="dual_ascent")
    Objective(X, y, "hinge", penalty, 0.4).assert_solved(solution, 1e-3)
    assert min(fewest_pairs) >= 2


def test_cooling_leaves_the_proposed_weights_whole(monkeypatch):
    """The fit resumes from them, even where cooling has driven a weight and its pull to zero."""
    checked = []

    def also_chilled(solver, problem, state, report):
        if state.schedule.sweeps > 20 and not checked:
            cold = state._replace(
                centre=0 * state.centre,
                residual=state.residual / 2,
                unrest=0.0,
                schedule=state.schedule._replace(cooling=np.int64(45)),
            )
            proposed = spread(state.weights, state.proposed, problem.weights_shape)
            np.testing.assert_array_equal(step(solver, problem, cold, report)[1].weights, proposed)
            checked.append(np.count_nonzero(proposed))
        return step(solver, problem, state, report)

    step = working_set.WorkingSet.step
    monkeypatch.setattr(working_set.WorkingSet, "step", also_chilled)
    hingejax.fit(*DATA["large"], loss="hinge", penalty="l1", C=0.5, solver="dual_ascent")
    assert checked[0] > 0
