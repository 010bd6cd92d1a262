"""The solve by landmarks, for many rows of which all but a few were there before.

The core's fit is kept between runs. The later rows then correct it, by an exact solve for what it
gets wrong on them. Some rows of the core join that solve with the target 0, and so hold the
correction down where the core has settled the outputs (Vecchia's approximation).
"""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jnovelty.core.rows import Mask
from jnovelty.detectors.kernel import core_fit, ridge
from jnovelty.detectors.kernel.points import weighted_sums
from jnovelty.detectors.kernel.ridge import PROBE_RIDGE, Problem, Solution

# The core's rows that hold the correction down. `benchmarks/scaling.py correction` measures these.
_MOVED_ROWS = 1_000  # those that it would move most, and one more for each later row
_SPREAD_ROWS = 500  # the first landmarks, which are of all classes


def solve(problem: Problem, core: Mask) -> Solution:
    """Solve for the core by landmarks, and correct that for the other rows."""
    points, teaches = problem.points, problem.ridge < PROBE_RIDGE
    later = np.flatnonzero(teaches & ~core)
    fit, outputs = core_fit.solve(
        problem._replace(ridge=np.where(core, problem.ridge, PROBE_RIDGE))
    )
    if not len(later):
        return Solution(fit.basis, fit.weights, iter([(np.arange(len(core)), outputs)]))

    fitted = weighted_sums(points.take(later), points.take(fit.basis), fit.weights)
    errors = problem.targets[later].toarray() - fitted
    held = np.union1d(_most_moved(problem, core, later, errors), fit.basis[:_SPREAD_ROWS])
    rows = np.append(later, held)
    # A probe is scored without its message's row, so it goes where that row goes.
    is_probe = ~teaches & np.isin(problem.duplicates, problem.duplicates[rows])
    rows = np.append(rows, np.flatnonzero(is_probe))

    local = _solve_for_errors(problem, rows, errors)
    added, added_weights = rows[local.basis], local.weights.astype(np.float32)
    corrections = weighted_sums(points, points.take(added), added_weights)
    for batch, left_out in local.left_out:
        corrections[rows[batch]] = left_out
    outputs += corrections

    basis, weights = _summed(np.append(fit.basis, added), np.vstack([fit.weights, added_weights]))
    return Solution(basis, weights, iter([(np.arange(len(core)), outputs)]))


def _solve_for_errors(
    problem: Problem, rows: Int[np.ndarray, " rows"], errors: Float[np.ndarray, "later classes"]
) -> Solution:
    """Solve on these rows alone. The first have the errors as their targets, and the others 0."""
    targets = sparse.csr_array(np.pad(errors, ((0, len(rows) - len(errors)), (0, 0))))
    points = problem.points.take(rows)
    return ridge.solve(Problem(points, targets, problem.ridge[rows], problem.duplicates[rows]))


def _most_moved(
    problem: Problem,
    core: Mask,
    later: Int[np.ndarray, " later"],
    errors: Float[np.ndarray, "later classes"],
) -> Int[np.ndarray, " moved"]:
    """Choose the core's rows whose outputs would rise most, were the correction not held down."""
    free = _solve_for_errors(problem, later, errors)
    basis = problem.points.take(later[free.basis])
    rises = weighted_sums(problem.points, basis, free.weights.astype(np.float32)).max(axis=1)
    rows = np.flatnonzero(core & (problem.ridge < PROBE_RIDGE))
    return rows[np.argsort(-rises[rows], kind="stable")[: _MOVED_ROWS + len(later)]]


def _summed(
    rows: Int[np.ndarray, " entries"], weights: Float[np.ndarray, "entries classes"]
) -> tuple[Int[np.ndarray, " basis"], ridge.Weights]:
    """Return each of the rows once, with the sum of its weights."""
    basis, place = np.unique(rows, return_inverse=True)
    sums = np.zeros((len(basis), weights.shape[1]), weights.dtype)
    np.add.at(sums, place, weights)
    return basis, sums
