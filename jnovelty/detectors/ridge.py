"""Solving kernel ridge regression in float64, with each row's outputs had it been left out.

The exact solve is cubic in the rows. Past `EXACT_ROWS`, landmarks make it linear (Nyström).
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, sparse

from jnovelty.core import sampling
from jnovelty.core.rows import Keys
from jnovelty.detectors import terms

EXACT_ROWS = 12_000
LANDMARKS = 4_096  # at least
WORK = 7e11  # rows by landmarks squared, within which there are more
_CHUNK = 512


class Points(NamedTuple):
    """Scaled so that the kernel is exp(-|dense - dense'| ** 2) + bag . bag'."""

    dense: Float[np.ndarray, "rows width"]
    bags: sparse.csr_array  # rows by terms, of which there may be none

    def take(self, which: Any) -> "Points":
        return Points(self.dense[which], self.bags[which])

    def astype(self, dtype: Any) -> "Points":
        return Points(self.dense.astype(dtype), self.bags.astype(dtype))


class Problem(NamedTuple):
    points: Points
    targets: sparse.csr_array  # rows by classes
    ridge: Float[np.ndarray, " rows"]
    duplicates: Keys  # equal for rows that are left out together


# Some rows, and their outputs. They are computed only if asked for, and can be only once.
LeftOut: TypeAlias = Iterator[tuple[Int[np.ndarray, " some"], Float[np.ndarray, "some classes"]]]
Solution: TypeAlias = tuple[Points, Float[np.ndarray, "basis classes"], LeftOut]


def solve(problem: Problem) -> Solution:
    return (_exact if len(problem.ridge) <= EXACT_ROWS else _nystrom)(problem)


def gram(x: Points, z: Points, upper: bool = False) -> Float[np.ndarray, "n m"]:
    """With `upper`, x is z, and what lies below the diagonal may be left 0."""
    found, squares = (
        np.zeros((len(x.dense), len(z.dense)), x.dense.dtype),
        np.sum(z.dense**2, axis=1),
    )
    for start in range(0, len(found), _CHUNK):
        own, first = x.take(slice(start, start + _CHUNK)), start * upper
        block = (2 * own.dense) @ z.dense[first:].T
        block -= np.sum(own.dense**2, axis=1)[:, None]
        block -= squares[first:]
        np.exp(block, out=block)
        if own.bags.nnz:
            block += terms.products(own.bags, z.bags[first:])
        found[start : start + _CHUNK, first:] = block
    return found


def in_sets(duplicates: Keys) -> Iterator[Int[np.ndarray, "sets size"]]:
    """The rows of each set of duplicates, in batches of sets of one size."""
    _, which, sizes = np.unique(duplicates, return_inverse=True, return_counts=True)
    order = np.argsort(which, kind="stable")
    for size in np.unique(sizes):
        sets = order[sizes[which[order]] == size].reshape(-1, size)
        yield from np.array_split(sets, min(len(sets), -(-sets.size // _CHUNK)))


def _solved(system: Float[np.ndarray, "m m"], right: Any) -> tuple[Any, Callable[[], Any]]:
    """The solution, and a way to get R, where R R' is the inverse. It takes `system` as room."""
    # The transpose is in Fortran order, which LAPACK can overwrite.
    factor = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    solution = linalg.cho_solve((factor, True), right, check_finite=False)
    return solution, lambda: linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].T


def _exact(problem: Problem) -> Solution:
    targets, system = problem.targets.toarray(), gram(problem.points, problem.points, upper=True)
    system[np.diag_indices_from(system)] += problem.ridge
    weights, inverted = _solved(system, targets)

    def left_out() -> LeftOut:
        root = inverted()
        for rows in in_sets(problem.duplicates):
            own = root[rows]
            outputs = targets[rows] - np.linalg.solve(own @ own.mT, weights[rows])
            yield rows.ravel(), outputs.reshape(rows.size, -1)

    return problem.points, weights, left_out()


def _nystrom(problem: Problem) -> Solution:
    points, targets, ridge, duplicates = problem
    count = max(LANDMARKS, targets.shape[1], int((WORK / len(ridge)) ** 0.5))
    # Classes take turns, so that each gets landmarks. The rows are in random order already.
    # Those of no class can be many, so they are dealt out among the classes.
    places = np.arange(len(ridge))
    owners = np.where(targets.sum(axis=1) > 0, targets.argmax(axis=1), places % targets.shape[1])
    turn = sampling.rank_in_class(owners, places.astype(float))
    landmarks = points.take(chosen := np.argsort(turn, kind="stable")[:count])
    system, moments = gram(landmarks, landmarks, upper=True), 0.0
    system[np.diag_indices_from(system)] += 1e-6
    for rows in np.array_split(np.arange(len(ridge)), -(-len(ridge) // (4 * _CHUNK))):
        scale = ridge[rows, None] ** -0.5
        weighted = gram(points.take(rows), landmarks) * scale
        linalg.blas.dsyrk(1.0, weighted.T, 1.0, system.T, lower=True, overwrite_c=True)
        moments += (weighted * scale).T @ targets[rows]
    weights, inverted = _solved(system, moments)

    def left_out() -> LeftOut:
        """A row that is left out is no landmark either, so its weight is also held at 0."""
        root, place = inverted(), np.full(len(ridge), -1)
        place[chosen] = np.arange(len(chosen))
        for rows in in_sets(duplicates):
            cross, is_landmark = gram(points.take(rows.ravel()), landmarks), place[rows, None] >= 0
            fitted = (cross @ weights).reshape(*rows.shape, -1)
            own = linalg.blas.dtrmm(1.0, root.T, cross.T, lower=True).T.reshape(*rows.shape, -1)
            # Woodbury's update: take each row's observation back, and add one of its weight.
            both = np.hstack([own, root[place[rows]] * is_landmark])
            errors = targets[rows.ravel()].toarray().reshape(fitted.shape) - fitted
            errors = np.hstack([errors, -weights[place[rows]] * is_landmark])
            noise, covariance = np.hstack([-ridge[rows], ~is_landmark[..., 0]]), both @ both.mT
            steps = np.linalg.solve(covariance + noise[:, None] * np.eye(noise.shape[1]), errors)
            outputs = fitted + covariance[:, : rows.shape[1]] @ steps
            yield rows.ravel(), outputs.reshape(rows.size, -1)

    return landmarks, weights, left_out()
