"""Keeping the fit by landmarks of a large model's core in the user's cache.

A file is named by a digest of all that its fit depends on, so it changes no result. It has no text,
embedding or id. A cache that cannot be read or written only costs time.
"""

import hashlib
from contextlib import suppress
from typing import Any

import numpy as np
import scipy  # its `linalg` loads at first use, so a model that only answers does without it
from scipy import sparse

import jnovelty
from jnovelty.core.predictions import Outputs
from jnovelty.detectors.kernel import ridge
from jnovelty.detectors.kernel.ridge import PROBE_RIDGE, LandmarkFit, Problem
from jnovelty.runtime import files, user_cache

KEPT_FITS = 4
KIND = "cores"  # their folder in the cache


def solve(problem: Problem) -> tuple[LandmarkFit, Outputs]:
    """Return the fit of the rows that teach, and every row's outputs had it been left out."""
    core = np.flatnonzero(problem.ridge < PROBE_RIDGE)
    # More rows bring more classes, and raise or lower a class's target. The solve is linear, so
    # one with each class's greatest target at 1 serves them all.
    targets = problem.targets[core]
    heights = targets.max(axis=0).toarray().ravel()
    classes = np.flatnonzero(heights)
    unit_targets = (targets[:, classes] @ sparse.diags_array(1 / heights[classes])).astype("f4")
    apart = np.arange(len(core), dtype=np.uint64)
    arrays = _kept(Problem(problem.points.take(core), unit_targets, problem.ridge[core], apart))

    weights = np.zeros((len(arrays["basis"]), len(heights)), np.float32)
    weights[:, classes] = arrays["weights"] * heights[classes]
    fit = LandmarkFit(core[arrays["basis"]], weights, _unpacked(arrays["root"], len(weights)))
    outputs = np.zeros(problem.targets.shape, np.float32)
    outputs[np.ix_(core, classes)] = arrays["left_out"] * heights[classes].astype(np.float32)

    # The kept outputs are of rows that are left out alone, since more rows can regroup the others.
    _, set_of_row, sizes = np.unique(problem.duplicates, return_inverse=True, return_counts=True)
    others = np.flatnonzero((sizes[set_of_row] > 1) | (problem.ridge >= PROBE_RIDGE))
    for rows, left_out in ridge.left_out_of_landmarks(problem, fit, others):
        outputs[rows] = left_out
    return fit, outputs


def delete_all() -> None:
    """Delete every kept fit that can be deleted."""
    with suppress(OSError):
        user_cache.delete(KIND)


def _kept(problem: Problem) -> dict[str, Any]:
    """Return the arrays of a problem's fit, from the cache if that has them."""
    basis = ridge.choose_landmarks(problem)
    targets = problem.targets.tocoo()
    digest = hashlib.sha256()
    for array in (*problem.points.contents(), problem.ridge, basis, targets.data, *targets.coords):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    name = f"{digest.hexdigest()[:32]}-{len(basis)}-{jnovelty.__version__}.npz"
    path = user_cache.root() / KIND / name
    arrays = files.read_sealed(path)
    if arrays:
        return arrays

    fit = ridge.fit_landmarks(problem, basis)
    left_out = np.empty(problem.targets.shape, np.float32)
    for rows, outputs in ridge.left_out_of_landmarks(problem, fit, np.arange(len(left_out))):
        left_out[rows] = outputs
    arrays = fit._asdict() | {"root": _packed(fit.root), "left_out": left_out}
    user_cache.keep(path, arrays, KEPT_FITS)
    return arrays


def _packed(root: ridge.Square) -> np.ndarray:
    """Return the upper triangle of a matrix as a vector."""
    return scipy.linalg.get_lapack_funcs("trttp", [root])(root.T, uplo="L")[0]


def _unpacked(triangle: np.ndarray, size: int) -> ridge.Square:
    """Undo `_packed`."""
    return scipy.linalg.get_lapack_funcs("tpttr", [triangle])(size, triangle, uplo="L")[0].T
