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
from jnovelty.detectors.kernel.points import Columns, Points, weighted_sums
from jnovelty.detectors.kernel.ridge import PROBE_RIDGE, Problem, Solution

# The core's rows that hold the correction down. `benchmarks/scaling.py correction` measures these.
_NEAR_ROWS = 1_000  # those nearest to the later rows
_SPREAD_ROWS = 1_000  # the first landmarks, which are of all classes
_CHUNK = 4_096  # rows that are compared with the later ones at once


def solve(problem: Problem, core: Mask) -> Solution:
    """Solve for the core by landmarks, and correct that for the other rows."""
    points, teaches = problem.points, problem.ridge < PROBE_RIDGE
    later = np.flatnonzero(teaches & ~core)
    fit, outputs = core_fit.solve(
        problem._replace(ridge=np.where(core, problem.ridge, PROBE_RIDGE))
    )
    if not len(later):
        return Solution(fit.basis, fit.weights, iter([(np.arange(len(core)), outputs)]))

    near = _nearest(points, later, teaches & core)
    held = np.union1d(near, fit.basis[:_SPREAD_ROWS])
    rows = np.append(later, held)
    # A probe is scored without its message's row, so it goes where that row goes.
    is_probe = ~teaches & np.isin(problem.duplicates, problem.duplicates[rows])
    rows = np.append(rows, np.flatnonzero(is_probe))

    errors = np.zeros((len(rows), outputs.shape[1]))
    fitted = weighted_sums(points.take(later), points.take(fit.basis), fit.weights)
    errors[: len(later)] = problem.targets[later].toarray() - fitted
    local = ridge.solve(
        Problem(
            points=points.take(rows),
            targets=sparse.csr_array(errors),
            ridge=problem.ridge[rows],
            duplicates=problem.duplicates[rows],
        )
    )
    added, added_weights = rows[local.basis], local.weights.astype(np.float32)
    corrections = weighted_sums(points, points.take(added), added_weights)
    for batch, left_out in local.left_out:
        corrections[rows[batch]] = left_out
    outputs += corrections

    basis, weights = _summed(np.append(fit.basis, added), np.vstack([fit.weights, added_weights]))
    return Solution(basis, weights, iter([(np.arange(len(core)), outputs)]))


def _nearest(
    points: Points, later: Int[np.ndarray, " later"], candidates: Mask
) -> Int[np.ndarray, " near"]:
    """Choose the candidates that have the highest kernel with any of the later rows."""
    columns = Columns(points.take(later))
    closeness = np.empty(len(candidates))
    for start in range(0, len(candidates), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        closeness[chunk] = columns.gram(points.take(chunk)).max(axis=1)
    rows = np.flatnonzero(candidates)
    return rows[np.argsort(-closeness[rows], kind="stable")[:_NEAR_ROWS]]


def _summed(
    rows: Int[np.ndarray, " entries"], weights: Float[np.ndarray, "entries classes"]
) -> tuple[Int[np.ndarray, " basis"], ridge.Weights]:
    """Return each of the rows once, with the sum of its weights."""
    basis, place = np.unique(rows, return_inverse=True)
    sums = np.zeros((len(basis), weights.shape[1]), weights.dtype)
    np.add.at(sums, place, weights)
    return basis, sums
