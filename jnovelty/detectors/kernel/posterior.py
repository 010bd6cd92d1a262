"""The `kernel` detector's outputs on a fixed pool, as the pool's texts get labels.

Kernel ridge regression is a Gaussian process. So a new label moves each output by its covariance
with that text, and nothing has to be fitted again.
"""

from functools import cached_property
from typing import TypeAlias

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg, sparse

from jnovelty.core import sampling
from jnovelty.core.config import DetectorConfig
from jnovelty.core.predictions import Outputs
from jnovelty.detectors import terms
from jnovelty.detectors.kernel import ridge
from jnovelty.detectors.kernel.points import Points, gram, scaling

_LEAST_NOISE = 1e-4  # added to every label's noise, for float32's rounding

# Vectors, and 1 where a row has a term.
_Rows: TypeAlias = tuple[Float[np.ndarray, "rows width"], sparse.csr_array]


class Posterior:
    """A Gaussian process's posterior on a pool, given the known rows and their labels."""

    def __init__(
        self, known: _Rows, labels: sampling.Labels, pool: _Rows, config: DetectorConfig
    ) -> None:
        known_points, self._pool = _kernel_points(known, pool, config)
        self._ridge = config.kernel_ridge
        self._class_sizes = np.bincount(labels)
        self._typical_size = sampling.typical_size(labels)

        noise, targets = self._noise_and_targets(labels, self._class_sizes)
        system = gram(known_points, known_points).astype(np.float64)
        system[np.diag_indices_from(system)] += noise
        factor = ridge.cholesky_in_place(system)
        self._factor = factor.astype(np.float32)
        self._cross = gram(self._pool, known_points)
        self._mean = self._cross @ np.float32(linalg.cho_solve((factor, True), targets))
        # Each labelled row's covariances with the pool, as of the last call of `outputs`.
        self._covariances: dict[int, Float[np.ndarray, " pool"]] = {}

    def outputs(self, rows: Int[np.ndarray, " labelled"], labels: sampling.Labels) -> Outputs:
        """Return the pool's outputs, were these rows of it to have these labels.

        The numbers of new classes follow those of the known ones.
        """
        if not len(rows):
            return self._mean
        covariances = self._covariances_of(rows.tolist())
        known_classes = len(self._class_sizes)
        class_sizes = np.bincount(labels, minlength=known_classes)
        class_sizes[:known_classes] += self._class_sizes
        mean = np.pad(self._mean, ((0, 0), (0, len(class_sizes) - known_classes)))
        noise, targets = self._noise_and_targets(labels, class_sizes)
        steps = np.linalg.solve(covariances[:, rows] + np.diag(noise), targets - mean[rows])
        return mean + covariances.T @ np.float32(steps)

    def _covariances_of(self, rows: list[int]) -> Float[np.ndarray, "labelled pool"]:
        """Return these rows' covariances with the pool, reusing those of the last call."""
        covariances = {row: self._covariances[row] for row in rows if row in self._covariances}
        new_rows = [row for row in dict.fromkeys(rows) if row not in covariances]
        if new_rows:
            prior = gram(self._pool.take(new_rows), self._pool)
            remaining = prior - self._explained[new_rows] @ self._explained.T
            covariances.update(zip(new_rows, remaining, strict=True))
        self._covariances = covariances
        return np.array([covariances[row] for row in rows])

    @cached_property
    def _explained(self) -> Float[np.ndarray, "pool known"]:
        """The vectors whose products are the covariances that the known rows account for."""
        return linalg.solve_triangular(
            self._factor, self._cross.T, lower=True, overwrite_b=True, check_finite=False
        ).T

    def _noise_and_targets(
        self, labels: sampling.Labels, class_sizes: Int[np.ndarray, " classes"]
    ) -> tuple[Float[np.ndarray, " rows"], Outputs]:
        """Return each label's ridge and targets, which depend on the size of its class."""
        relative_sizes = class_sizes[labels] / self._typical_size
        targets = np.zeros((len(labels), len(class_sizes)))
        targets[np.arange(len(labels)), labels] = ridge.boosted_targets(relative_sizes)
        return self._ridge * relative_sizes + _LEAST_NOISE, targets


def _kernel_points(known: _Rows, pool: _Rows, config: DetectorConfig) -> tuple[Points, Points]:
    """Scale the known rows and the pool for the kernel, with one vocabulary for both."""
    known_vectors, known_terms = known
    pool_vectors, pool_terms = pool
    centre, scale = scaling(known_vectors, config.kernel_gamma)
    all_terms = sparse.vstack([known_terms, pool_terms], format="csr")
    vocabulary, idf = terms.commonest(all_terms, all_terms.shape[1])
    points = Points(
        (np.concatenate([known_vectors, pool_vectors]) - centre) * scale,
        config.kernel_token_share**0.5 * terms.tfidf(all_terms, vocabulary, idf),
    ).astype(np.float32)
    known_count = len(known_vectors)
    return points.take(slice(known_count)), points.take(slice(known_count, None))
