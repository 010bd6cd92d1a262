"""The `kernel` detector's outputs on a fixed pool, as the pool's texts get labels.

Kernel ridge regression is a Gaussian process. So a new label moves each output by its covariance
with that text, and nothing has to be fitted again.
"""

from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, sparse

from jnovelty.core import sampling
from jnovelty.core.config import DetectorConfig
from jnovelty.detectors import kernel, ridge, terms
from jnovelty.detectors.base import Outputs

# Vectors, and 1 where a row has a term.
_Given = tuple[Float[np.ndarray, "rows width"], sparse.csr_array]


class Belief:
    def __init__(
        self, known: _Given, labels: sampling.Labels, pool: _Given, config: DetectorConfig
    ) -> None:
        centre, scale = kernel.scaling(known[0], config)
        both = sparse.vstack([known[1], pool[1]], format="csr")
        bags = terms.tfidf(both, *terms.commonest(both, both.shape[1]))
        points = ridge.Points(
            (np.concatenate([known[0], pool[0]]) - centre) * scale,
            config.kernel_token_share**0.5 * bags,
        ).astype(np.float32)
        seen, self._pool = points.take(slice(len(labels))), points.take(slice(len(labels), None))
        self._ridge, self._sizes = config.kernel_ridge, np.bincount(labels)
        self._typical = sampling.typical_size(labels)
        noise, targets = self._lesson(labels, self._sizes)
        system = ridge.gram(seen, seen).astype(np.float64)
        system[np.diag_indices_from(system)] += noise
        factor = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        self._cross, self._factor = ridge.gram(self._pool, seen), factor.astype(np.float32)
        self._prior = self._cross @ np.float32(linalg.cho_solve((factor, True), targets))
        self._covariances: dict[int, Float[np.ndarray, " pool"]] = {}

    def _lesson(
        self, labels: sampling.Labels, sizes: Int[np.ndarray, " classes"]
    ) -> tuple[Float[np.ndarray, " rows"], Outputs]:
        relative, targets = sizes[labels] / self._typical, np.zeros((len(labels), len(sizes)))
        targets[np.arange(len(labels)), labels] = kernel.target(relative)
        return self._ridge * relative + 1e-4, targets  # the floor is for float32's rounding

    @cached_property
    def _told(self) -> Float[np.ndarray, "pool known"]:
        """Its products are the part of the pool's covariances that the known rows account for."""
        return linalg.solve_triangular(
            self._factor, self._cross.T, lower=True, overwrite_b=True, check_finite=False
        ).T

    def outputs(self, rows: Int[np.ndarray, " given"], labels: sampling.Labels) -> Outputs:
        """With these labels for these rows of the pool. Numbers of new classes follow the old."""
        if not len(rows):
            return self._prior
        kept = {row: self._covariances.get(row) for row in rows.tolist()}
        if new := [row for row, own in kept.items() if own is None]:
            found = ridge.gram(self._pool.take(new), self._pool) - self._told[new] @ self._told.T
            kept.update(zip(new, found, strict=True))
        self._covariances = kept  # type: ignore[assignment]
        covariances = np.array([kept[row] for row in rows.tolist()])
        sizes = np.bincount(labels, minlength=len(self._sizes))
        sizes[: len(self._sizes)] += self._sizes
        prior = np.pad(self._prior, ((0, 0), (0, len(sizes) - len(self._sizes))))
        noise, targets = self._lesson(labels, sizes)
        steps = np.linalg.solve(covariances[:, rows] + np.diag(noise), targets - prior[rows])
        return prior + covariances.T @ np.float32(steps)
