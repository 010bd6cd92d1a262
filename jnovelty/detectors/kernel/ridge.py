"""Solving kernel ridge regression, with each row's outputs had it been left out.

The exact solve is cubic in the rows. Past `EXACT_ROWS`, landmarks make it linear (Nyström).
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy  # its `linalg` loads at first use, so a model that only answers does without it
from jaxtyping import Float, Int
from scipy import sparse

from jnovelty.core import sampling
from jnovelty.core.rows import Keys
from jnovelty.detectors.kernel.points import Columns, Points, gram

EXACT_ROWS = 12_000  # the most rows that are solved exactly
LANDMARKS = 4_096  # the fewest landmarks
WORK = 7e11  # rows by landmarks squared, within which there are more landmarks
PROBE_RIDGE = 1e8  # of a row that is only to be scored. It has no effect on the others
_CHUNK = 512  # rows that are left out at once
_SUMMED_ROWS = 4_096  # whose products are summed at once, before they join the sum in float64
_FLOAT32_WORK = 1e10  # rows by landmarks squared, from which float32 is worth its rounding
# Added to the diagonal of the landmarks' system, to outweigh the rounding of each precision.
_JITTER: dict[type, float] = {np.float64: 1e-6, np.float32: 1e-2}
# A class of relative size r < 1 gets the target r ** -_BOOST, to make up for its thin cover.
_BOOST = 0.3

Square: TypeAlias = Float[np.ndarray, "basis basis"]
Weights: TypeAlias = Float[np.ndarray, "basis classes"]
# Batches of rows, with their outputs. They are computed only if asked for, and can be only once.
LeftOut: TypeAlias = Iterator[tuple[Int[np.ndarray, " batch"], Float[np.ndarray, "batch classes"]]]


class Problem(NamedTuple):
    """A regression from points to targets, in which each row has a ridge of its own."""

    points: Points
    targets: sparse.csr_array  # rows by classes
    ridge: Float[np.ndarray, " rows"]
    duplicates: Keys  # equal for rows that are left out together

    @property
    def is_small(self) -> bool:
        """Whether it is solved exactly."""
        return int((self.ridge < PROBE_RIDGE).sum()) <= EXACT_ROWS


class Solution(NamedTuple):
    """The rows that have weights, their weights, and every row's outputs had it been left out."""

    basis: Int[np.ndarray, " basis"]
    weights: Weights
    left_out: LeftOut


class LandmarkFit(NamedTuple):
    """The solve by landmarks, with all that is needed to leave rows out of it."""

    basis: Int[np.ndarray, " basis"]
    weights: Weights
    root: Square  # upper triangular; times its transpose, the inverse of the normal equations


def boosted_targets(relative_sizes: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
    """Return each row's target for its class: 1, or more in a small class."""
    return np.minimum(relative_sizes, 1) ** -_BOOST


def solve(problem: Problem) -> Solution:
    """Solve the problem exactly or, if it has too many rows for that, by landmarks."""
    if problem.is_small:
        return _solve_exactly(problem)
    fit = fit_landmarks(problem, choose_landmarks(problem))
    rows = np.arange(len(problem.ridge))
    return Solution(fit.basis, fit.weights, left_out_of_landmarks(problem, fit, rows))


def duplicate_sets(duplicates: Keys) -> Iterator[Int[np.ndarray, "sets size"]]:
    """Yield the rows of each set of duplicates, in batches of sets of one size."""
    _, set_of_row, set_sizes = np.unique(duplicates, return_inverse=True, return_counts=True)
    rows_by_set = np.argsort(set_of_row, kind="stable")
    for size in np.unique(set_sizes):
        sets = rows_by_set[set_sizes[set_of_row[rows_by_set]] == size].reshape(-1, size)
        batches = min(len(sets), math.ceil(sets.size / _CHUNK))
        yield from np.array_split(sets, batches)


def cholesky_in_place(system: Square) -> Square:
    """Return the lower Cholesky factor, from the upper triangle of `system`, which it destroys."""
    # The transpose is in Fortran order, which LAPACK can overwrite.
    return scipy.linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)


def inverse_root_in_place(factor: Square) -> Square:
    """Return the upper triangular R for which R R' is the system's inverse, destroying `factor`."""
    invert_triangle = scipy.linalg.get_lapack_funcs("trtri", [factor])
    inverse, _ = invert_triangle(factor, lower=True, overwrite_c=True)
    return inverse.T


def left_out_exactly(root: Square, weights: Weights, targets: Weights, keys: Keys) -> LeftOut:
    """Yield the outputs of each set of rows with equal keys, had the exact solve lacked it."""
    for sets in duplicate_sets(keys):
        root_rows = root[sets]
        outputs = targets[sets] - np.linalg.solve(root_rows @ root_rows.mT, weights[sets])
        yield sets.ravel(), outputs.reshape(sets.size, -1)


def _solve_exactly(problem: Problem) -> Solution:
    targets = problem.targets.toarray()
    points = problem.points.astype(np.float64)
    system = gram(points, points, upper=True)
    system[np.diag_indices_from(system)] += problem.ridge
    factor = cholesky_in_place(system)
    weights = scipy.linalg.cho_solve((factor, True), targets, check_finite=False)

    def left_out() -> LeftOut:
        root = inverse_root_in_place(factor)
        yield from left_out_exactly(root, weights, targets, problem.duplicates)

    return Solution(np.arange(len(targets)), weights, left_out())


def _choose_landmarks(targets: sparse.csr_array) -> Int[np.ndarray, " basis"]:
    """Choose rows from the classes in turn, so that each class gets landmarks.

    The rows are in random order already. Those of no class can be many, so they are dealt out
    among the classes.
    """
    row_count, class_count = targets.shape
    count = max(LANDMARKS, class_count, int((WORK / row_count) ** 0.5))
    rows = np.arange(row_count)
    classes = np.where(targets.sum(axis=1) > 0, targets.argmax(axis=1), rows % class_count)
    turns = sampling.rank_in_class(classes, rows.astype(float))
    return np.argsort(turns, kind="stable")[:count]


def choose_landmarks(problem: Problem) -> Int[np.ndarray, " basis"]:
    """Choose the landmarks among the rows that teach."""
    teaching = np.flatnonzero(problem.ridge < PROBE_RIDGE)
    return teaching[_choose_landmarks(problem.targets[teaching])]


def fit_landmarks(problem: Problem, basis: Int[np.ndarray, " basis"]) -> LandmarkFit:
    """Solve for weights on the landmarks alone.

    Much work is done in float32, at twice the speed. That fails where the kernel is too smooth, as
    for vectors of a few numbers, and then float64 takes over.
    """
    if len(problem.ridge) * len(basis) ** 2 >= _FLOAT32_WORK:
        with suppress(scipy.linalg.LinAlgError):
            return _fit_landmarks(problem, basis, np.float32)
    return _fit_landmarks(problem, basis, np.float64)


def _fit_landmarks(problem: Problem, basis: Int[np.ndarray, " basis"], dtype: type) -> LandmarkFit:
    """Sum the normal equations chunk by chunk, with products in `dtype`, and solve them."""
    landmarks = problem.points.take(basis).astype(dtype)
    columns = Columns(landmarks)
    system = columns.gram(landmarks, upper=True).astype(np.float64, copy=False)
    system[np.diag_indices_from(system)] += _JITTER[dtype]
    moments = np.zeros((problem.targets.shape[1], len(basis)))
    products: Square = np.zeros(system.shape, dtype)
    sum_products = scipy.linalg.get_blas_funcs("syrk", [products])
    for start in range(0, len(problem.ridge), _SUMMED_ROWS):
        rows = slice(start, start + _SUMMED_ROWS)
        scales = problem.ridge[rows] ** -0.5
        weighted = columns.gram(problem.points.take(rows).astype(dtype))
        weighted *= scales[:, None].astype(dtype)
        # This writes the upper triangle of weighted' weighted.
        sum_products(1.0, weighted.T, 0.0, products.T, lower=True, overwrite_c=True)
        system += products
        targets = sparse.diags_array(scales) @ problem.targets[rows]
        moments += targets.T.tocsr().astype(dtype) @ weighted
    factor = cholesky_in_place(system)
    weights = scipy.linalg.cho_solve((factor, True), moments.T, check_finite=False)
    root = inverse_root_in_place(factor.astype(dtype, copy=False))
    return LandmarkFit(basis, weights.astype(dtype), root)


def left_out_of_landmarks(
    problem: Problem, fit: LandmarkFit, rows: Int[np.ndarray, " chosen"]
) -> LeftOut:
    """Yield the outputs of these rows had they been left out, by Woodbury's update.

    A row that is left out is no landmark either. So the update takes each row's observation back,
    and for a landmark adds one that holds its weight at 0. `rows` has whole sets of duplicates.
    """
    basis, weights, root = fit
    columns = Columns(problem.points.take(basis).astype(root.dtype))
    times_triangle = scipy.linalg.get_blas_funcs("trmm", [root])
    landmark_of_row = np.full(len(problem.ridge), -1)
    landmark_of_row[basis] = np.arange(len(basis))
    for sets in _sets_by_kind(problem.duplicates, rows, basis):
        batch = sets.ravel()
        cross = columns.gram(problem.points.take(batch).astype(root.dtype))
        fitted = (cross @ weights).reshape(*sets.shape, -1)
        projected = times_triangle(1.0, root.T, cross.T, lower=True, overwrite_b=True).T
        observations = projected.reshape(*sets.shape, -1)
        errors = problem.targets[batch].toarray().reshape(fitted.shape) - fitted
        noise = -problem.ridge[sets]

        landmark = landmark_of_row[sets]
        is_landmark = landmark[..., None] >= 0
        if is_landmark.any():  # then a set's rows come first, and their weights follow
            observations = np.hstack([observations, root[landmark] * is_landmark])
            errors = np.hstack([errors, -weights[landmark] * is_landmark])
            noise = np.hstack([noise, ~is_landmark[..., 0]])

        covariance = observations @ observations.mT
        steps = np.linalg.solve(covariance + noise[:, None] * np.eye(noise.shape[1]), errors)
        outputs = fitted + covariance[:, : sets.shape[1]] @ steps
        yield batch, outputs.reshape(sets.size, -1)


def _sets_by_kind(
    duplicates: Keys, rows: Int[np.ndarray, " chosen"], basis: Int[np.ndarray, " basis"]
) -> Iterator[Int[np.ndarray, "sets size"]]:
    """Yield batches of these rows' sets of duplicates: those with a landmark, and then the rest."""
    has_landmark = np.isin(duplicates[rows], duplicates[basis])
    for of_kind in (rows[has_landmark], rows[~has_landmark]):
        for sets in duplicate_sets(duplicates[of_kind]):
            yield of_kind[sets]
