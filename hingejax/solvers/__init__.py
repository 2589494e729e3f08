"""The methods in JAX, which work under `jit` and `vmap`, on any device and with any formula.

Each file holds one method, and opens with its problem, its update and its source. A method only
proposes. `driver.py` says what a `Solver` is, and keeps the record that judges it.
"""

from hingejax.solvers.driver import Proposal, Report, Solver, Start

__all__ = ["Proposal", "Report", "Solver", "Start"]
