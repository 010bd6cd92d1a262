"""The exact solve of `ridge`, for rows of which most were there before.

The core's inverse is kept, and the other rows enter by its Schur complement. That is quadratic in
the core's rows, and not cubic.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import linalg

from jnovelty.core.rows import Mask
from jnovelty.detectors.ridge import LeftOut, Points, Problem, Solution, gram, in_sets

# With at least this ridge, float32's rounding moves an output by less than 1e-3.
_SINGLE_FROM = 2e-3
_BLOCK = 512


class _Factor(NamedTuple):
    of: tuple[np.ndarray, ...]  # all that it depends on
    root: Float[np.ndarray, "core core"]  # upper triangular; times its transpose, the inverse
    diagonal: Float[np.ndarray, " core"]  # of the inverse


def _factor(points: Points, ridge: Float[np.ndarray, " core"], memo: dict[str, Any]) -> _Factor:
    # Terms get other numbers as the vocabulary grows, but keep their order.
    terms = np.unique(points.bags.indices, return_inverse=True)[1]
    of, kept = (points.dense, points.bags.data, terms, ridge), memo.get("factor")
    if kept is None or not all(map(np.array_equal, of, kept.of)):
        kept = memo["factor"] = None  # to make room
        system = gram(points, points, upper=True)
        system[np.diag_indices_from(system)] += ridge
        lower = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        root = linalg.get_lapack_funcs("trtri", [lower])(lower, lower=True, overwrite_c=True)[0].T
        kept = memo["factor"] = _Factor(of, root, np.einsum("ij,ij->i", root, root))
    return kept


def _times(triangle: Float[np.ndarray, "n n"], x: Float[np.ndarray, "n k"], upper: bool) -> Any:
    """By blocks, without the zeros. SciPy's BLAS would compete with NumPy's spinning threads."""
    blocks = [slice(at, at + _BLOCK) for at in range(0, len(x), _BLOCK)]
    parts = ((rows, slice(rows.start, None) if upper else slice(rows.stop)) for rows in blocks)
    return np.vstack([triangle[rows, columns] @ x[columns] for rows, columns in parts])


def solve(problem: Problem, core: Mask, memo: dict[str, Any]) -> Solution:
    dtype = np.float32 if problem.ridge.min() >= _SINGLE_FROM else np.float64
    old, new = (problem.points.take(rows).astype(dtype) for rows in (core, ~core))
    targets, count = problem.targets.toarray().astype(dtype), len(new.dense)
    _, root, diagonal = _factor(old, problem.ridge[core], memo)
    both = _times(root.T, np.hstack([gram(new, old).T, targets[core]]), upper=False)
    cross, told = both[:, :count], both[:, count:]
    system = gram(new, new) - cross.T @ cross + np.diag(problem.ridge[~core])
    # The root of the whole inverse has these columns beside the core's.
    added, weights = np.empty((len(core), count), dtype), np.empty_like(targets)
    added[~core] = own = np.linalg.inv(np.linalg.cholesky(system)).T
    weights[~core] = own @ (own.T @ (targets[~core] - cross.T @ told))
    both = np.hstack([-cross @ added[~core], told - cross @ weights[~core]])
    added[core], weights[core] = np.split(_times(root, both, upper=True), [count], axis=1)

    def left_out() -> LeftOut:
        places = np.cumsum(core) - 1
        for rows in in_sets(problem.duplicates):
            at, of_core = places[rows], core[rows, None]
            inner = diagonal[at, None] if rows.shape[1] == 1 else root[at] @ root[at].mT
            inverse = inner * of_core * of_core.mT + added[rows] @ added[rows].mT
            outputs = targets[rows] - np.linalg.solve(inverse, weights[rows])
            yield rows.ravel(), outputs.reshape(rows.size, -1)

    return problem.points, weights, left_out()
