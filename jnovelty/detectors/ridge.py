"""Solving kernel ridge regression in float64, with each row's outputs had it been left out.

The exact solve is cubic in the rows. Past `EXACT_ROWS`, landmarks make it linear (Nyström).
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, sparse

from jnovelty.core import sampling
from jnovelty.core.rows import Keys, Mask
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


class Problem(NamedTuple):
    points: Points
    targets: sparse.csr_array  # rows by classes
    ridge: Float[np.ndarray, " rows"]
    duplicates: Keys  # equal for rows that are left out together


# Some rows, and their outputs. They are computed only if asked for, and can be only once.
LeftOut: TypeAlias = Iterator[tuple[Int[np.ndarray, " some"], Float[np.ndarray, "some classes"]]]
Solution: TypeAlias = tuple[Points, Float[np.ndarray, "basis classes"], LeftOut]


def solve(problem: Problem, core: Mask, memo: dict[str, Any] | None) -> Solution:
    """`memo` keeps the factor of the `core` rows, which later problems only have to extend."""
    if len(problem.ridge) > EXACT_ROWS:
        return _nystrom(problem)
    return _exact(problem) if memo is None or core.all() else _extended(problem, core, memo)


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


def _sets(duplicates: Keys) -> Iterator[Int[np.ndarray, "sets size"]]:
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
        for rows in _sets(problem.duplicates):
            own = root[rows]
            outputs = targets[rows] - np.linalg.solve(own @ own.mT, weights[rows])
            yield rows.ravel(), outputs.reshape(rows.size, -1)

    return problem.points, weights, left_out()


class _Factor(NamedTuple):
    of: tuple[np.ndarray, ...]  # all that it depends on
    root: Float[np.ndarray, "core core"]  # upper triangular; times its transpose, the inverse
    diagonal: Float[np.ndarray, " core"]  # of the inverse


def _factor(points: Points, ridge: Float[np.ndarray, " core"], memo: dict[str, Any]) -> _Factor:
    # Terms get other numbers as the vocabulary grows, but keep their order.
    of = (
        points.dense,
        ridge,
        points.bags.data,
        np.unique(points.bags.indices, return_inverse=True)[1],
    )
    if (kept := memo.pop("factor", None)) is None or not all(map(np.array_equal, of, kept.of)):
        kept, system = None, gram(points, points, upper=True)  # the old one makes room first
        system[np.diag_indices_from(system)] += ridge
        root = _solved(system, ridge)[1]()
        kept = _Factor(of, root, np.einsum("ij,ij->i", root, root))
    memo["factor"] = kept
    return kept


def _extended(problem: Problem, core: Mask, memo: dict[str, Any]) -> Solution:
    """As `_exact`, by the Schur complement of the core: quadratic in its rows, and not cubic."""
    old, new = problem.points.take(core), problem.points.take(~core)
    targets, count = problem.targets.toarray(), len(new.dense)
    _, root, diagonal = _factor(old, problem.ridge[core], memo)
    both = linalg.blas.dtrmm(
        1.0, root.T, np.vstack([gram(new, old), targets[core].T]).T, lower=True
    )
    cross, told = both[:, :count], both[:, count:]
    system = gram(new, new) - cross.T @ cross + np.diag(problem.ridge[~core])
    weights, added = np.empty_like(targets), np.empty((len(core), count))  # columns of the root
    weights[~core], inverted = _solved(system, targets[~core] - cross.T @ told)
    added[~core] = inverted()
    both = np.hstack([-cross @ added[~core], told - cross @ weights[~core]])
    both = linalg.blas.dtrmm(1.0, root.T, both, lower=True, trans_a=True)
    added[core], weights[core] = both[:, :count], both[:, count:]

    def left_out() -> LeftOut:
        places = np.cumsum(core) - 1
        for rows in _sets(problem.duplicates):
            at, of_core = places[rows], core[rows, None]
            inner = diagonal[at, None] if rows.shape[1] == 1 else root[at] @ root[at].mT
            inverse = inner * of_core * of_core.mT + added[rows] @ added[rows].mT
            outputs = targets[rows] - np.linalg.solve(inverse, weights[rows])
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
        for rows in _sets(duplicates):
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
