"""One-vs-rest kernel ridge regression on the embeddings. Novelty is 1 - the best output.

Far from every example all outputs fall to 0, which a softmax cannot do.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray
from scipy import linalg, sparse

from jnovelty.config import DetectorConfig
from jnovelty.data import splits
from jnovelty.detectors.base import (
    Detector,
    Examples,
    Features,
    Scores,
    State,
    dot,
    squared_distances,
)

# The exact solve is cubic. Past this many distinct rows, landmarks make it linear (Nyström).
EXACT_ROWS = 12_000
LANDMARKS = 4_096
_CHUNK = 2_048
# A class of relative size r < 1 gets the target r ** -_BOOST, to make up for its thin cover.
_BOOST = 0.3


class _Problem(NamedTuple):
    """One row for each group of duplicates, scaled so that the kernel is exp(-distance ** 2)."""

    points: Float[np.ndarray, "groups width"]
    targets: sparse.csr_array  # groups by classes
    ridge: Float[np.ndarray, " groups"]


# The outputs for each group had it been left out, a chunk at a time. Computed only if called.
_LeftOut: TypeAlias = Callable[[], Iterator[Float[np.ndarray, "chunk classes"]]]
_Solution: TypeAlias = tuple[Float[np.ndarray, "m width"], Float[np.ndarray, "m classes"], _LeftOut]


def _gram(x: Float[np.ndarray, "n d"], z: Float[np.ndarray, "m d"]) -> Float[np.ndarray, "n m"]:
    gram = (2 * x) @ z.T
    gram -= np.sum(x**2, axis=1)[:, None]
    gram -= np.sum(z**2, axis=1)
    return np.exp(gram, out=gram)


def _exact(problem: _Problem) -> _Solution:
    targets, system = problem.targets.toarray(), _gram(problem.points, problem.points)
    system[np.diag_indices_from(system)] += problem.ridge
    # The transpose is the same matrix in Fortran order, which LAPACK can overwrite.
    factor = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    weights = linalg.cho_solve((factor, True), targets, check_finite=False)

    def left_out() -> Iterator[Float[np.ndarray, "chunk classes"]]:
        inverse, _ = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)
        yield targets - weights / np.einsum("ij,ij->j", inverse, inverse)[:, None]

    return problem.points, weights, left_out


def _nystrom(problem: _Problem) -> _Solution:
    points, targets, ridge = problem
    # Classes take turns, so that small ones get landmarks. The groups are in random order already.
    turn = splits.rank_in_class(targets.argmax(axis=1), np.arange(len(points), dtype=float))
    landmarks = points[np.argsort(turn, kind="stable")[:LANDMARKS]]
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(points), _CHUNK)]
    system = _gram(landmarks, landmarks) + 1e-6 * np.eye(len(landmarks))
    moments = np.zeros((len(landmarks), targets.shape[1]))
    for chunk in chunks:
        root = ridge[chunk, None] ** -0.5
        weighted = _gram(points[chunk], landmarks) * root
        system += weighted.T @ weighted
        moments += (weighted * root).T @ targets[chunk]
    factor = linalg.cholesky(system, lower=True, check_finite=False)
    weights = linalg.cho_solve((factor, True), moments, check_finite=False)

    def left_out() -> Iterator[Float[np.ndarray, "chunk classes"]]:
        for chunk in chunks:
            gram = _gram(points[chunk], landmarks)
            solved = linalg.solve_triangular(factor, gram.T, lower=True, check_finite=False)
            leverage = (np.sum(solved**2, axis=0) / ridge[chunk])[:, None]
            yield (gram @ weights - leverage * targets[chunk].toarray()) / (1 - leverage)

    return landmarks, weights, left_out


def _solve(
    examples: Examples, config: DetectorConfig
) -> tuple[State, _LeftOut, Int[np.ndarray, " rows"]]:
    group_of = np.unique(examples.groups, return_inverse=True)[1]
    sizes = splits.relative_sizes(examples.labels, examples.groups)
    # Rows of small classes weigh more. Copies merge into one row of their total weight.
    weight = np.bincount(group_of, 1 / sizes)
    rows, share = np.arange(len(group_of)), 1 / sizes / weight[group_of]
    merge = sparse.csr_array((share, (group_of, rows)))
    targets = sparse.csr_array((np.minimum(sizes, 1) ** -_BOOST, (rows, examples.labels)))

    points = merge @ examples.features.embeddings
    centre = points.mean(axis=0)
    scale = np.sqrt(config.kernel_gamma / (points.var(axis=0).sum() or 1.0))
    problem = _Problem((points - centre) * scale, merge @ targets, config.kernel_ridge / weight)
    basis, weights, left_out = (_exact if len(points) <= EXACT_ROWS else _nystrom)(problem)
    state = {"centre": centre, "scale": scale, "points": basis, "weights": weights}
    return state, left_out, group_of


def _fit(examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
    return _solve(examples, config)[0]


def _fit_left_out(examples: Examples, config: DetectorConfig) -> tuple[State, Scores]:
    state, left_out, group_of = _solve(examples, config)
    chunks = [(1 - outputs.max(axis=1), outputs.argmax(axis=1)) for outputs in left_out()]
    novelty, nearest = map(np.concatenate, zip(*chunks, strict=True))
    return state, (novelty[group_of], nearest[group_of])


def _score(state: State, features: Features) -> Scores:
    distances = squared_distances(
        (features.embeddings - state["centre"]) * state["scale"], state["points"]
    )
    # Factoring out the nearest point keeps the best class defined where the outputs underflow.
    least = jnp.min(distances, axis=1, keepdims=True)
    outputs = dot(jnp.exp(least - distances), state["weights"])
    return 1 - jnp.max(outputs, axis=1) * jnp.exp(-least[:, 0]), jnp.argmax(outputs, axis=1)


KERNEL = Detector(("embeddings",), _fit, _score, fit_left_out=_fit_left_out)
