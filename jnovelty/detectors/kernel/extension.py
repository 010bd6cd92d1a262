"""The exact solve of `ridge`, for rows of which most were there before.

The core's inverse is kept, and the other rows enter by its Schur complement. That is quadratic in
the core's rows, and not cubic.
"""

import numpy as np
from jaxtyping import Float

from jnovelty.core.rows import Mask
from jnovelty.detectors.examples import CoreFactor, KernelCache
from jnovelty.detectors.kernel import ridge
from jnovelty.detectors.kernel.points import Points, gram
from jnovelty.detectors.kernel.ridge import LeftOut, Problem, Solution

# With at least this ridge, float32's rounding moves an output by less than 1e-3.
_LEAST_FLOAT32_RIDGE = 2e-3
_BLOCK = 512  # rows of a triangular matrix that are multiplied at once


def solve(problem: Problem, core: Mask, cache: KernelCache) -> Solution:
    """Solve the problem by extending the core's factor, which `cache` keeps for the next time."""
    dtype = np.float32 if problem.ridge.min() >= _LEAST_FLOAT32_RIDGE else np.float64
    old = problem.points.take(core).astype(dtype)
    new = problem.points.take(~core).astype(dtype)
    new_count = len(new.dense)
    targets = problem.targets.toarray().astype(dtype)
    factor = _core_factor(old, problem.ridge[core], cache)

    # One pass over the core's root serves both the new rows' kernel and the core's targets.
    forward = _triangular_product(
        factor.root.T, np.hstack([gram(new, old).T, targets[core]]), upper=False
    )
    cross, core_targets = np.split(forward, [new_count], axis=1)
    schur_complement = gram(new, new) - cross.T @ cross + np.diag(problem.ridge[~core])
    new_root = np.linalg.inv(np.linalg.cholesky(schur_complement)).T

    # The root of the whole inverse has these columns beside the core's.
    new_columns = np.empty((len(core), new_count), dtype)
    new_columns[~core] = new_root
    weights = np.empty_like(targets)
    weights[~core] = new_root @ (new_root.T @ (targets[~core] - cross.T @ core_targets))
    remainders = np.hstack([-cross @ new_columns[~core], core_targets - cross @ weights[~core]])
    backward = _triangular_product(factor.root, remainders, upper=True)
    new_columns[core], weights[core] = np.split(backward, [new_count], axis=1)

    def left_out() -> LeftOut:
        place_in_core = np.cumsum(core) - 1
        for sets in ridge.duplicate_sets(problem.duplicates):
            places = place_in_core[sets]
            in_core = core[sets, None]
            if sets.shape[1] == 1:
                core_inverse = factor.diagonal[places, None]
            else:
                core_inverse = factor.root[places] @ factor.root[places].mT
            inverse = core_inverse * in_core * in_core.mT + new_columns[sets] @ new_columns[sets].mT
            outputs = targets[sets] - np.linalg.solve(inverse, weights[sets])
            yield sets.ravel(), outputs.reshape(sets.size, -1)

    return Solution(np.arange(len(core)), weights, left_out())


def _core_factor(
    points: Points, ridges: Float[np.ndarray, " core"], cache: KernelCache
) -> CoreFactor:
    """Return the cache's factor if it is of these rows, and otherwise compute and keep one."""
    inputs = (*points.contents(), ridges)
    factor = cache.factor
    if factor is not None and all(map(np.array_equal, inputs, factor.inputs)):
        return factor

    factor = cache.factor = None  # to make room
    system = gram(points, points, upper=True)
    system[np.diag_indices_from(system)] += ridges
    root = ridge.inverse_root_in_place(ridge.cholesky_in_place(system))
    diagonal = np.einsum("ij,ij->i", root, root)
    for array in (root, diagonal):
        array.setflags(write=False)  # copies of the cache share them
    factor = cache.factor = CoreFactor(inputs, root, diagonal)
    return factor


def _triangular_product(
    triangle: Float[np.ndarray, "n n"], x: Float[np.ndarray, "n k"], upper: bool
) -> Float[np.ndarray, "n k"]:
    """Multiply by a triangular matrix in blocks of rows, skipping its zeros.

    SciPy's BLAS would compete with NumPy's spinning threads.
    """
    products = []
    for start in range(0, len(x), _BLOCK):
        stop = start + _BLOCK
        columns = slice(start, None) if upper else slice(stop)
        products.append(triangle[start:stop, columns] @ x[columns])
    return np.vstack(products)
