"""The graph of nearest neighbours, and averaging over it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jnovelty.clustering.base import Vectors, unit
from jnovelty.detectors import terms

NEIGHBOURS = 7
_TERM_SHARE = 0.5
_ROWS_AT_ONCE = 512


class Neighbours(NamedTuple):
    rows: Int[np.ndarray, "rows k"]
    cosines: Float[np.ndarray, "rows k"]

    def links(self, least: float = -np.inf) -> sparse.csr_array:
        """Symmetric, of the pairs with a cosine of `least` or more. Mutual ones count twice."""
        count, k = self.rows.shape
        linked = (self.cosines >= least).ravel().astype(np.float32)
        found = sparse.csr_array(
            (linked, self.rows.ravel(), np.arange(count + 1) * k), (count,) * 2
        )
        return found + found.T


def neighbours(x: Vectors, bags: sparse.csr_array | None = None, k: int = NEIGHBOURS) -> Neighbours:
    """Each unit vector's nearest others. Shared terms help to choose them."""
    k, found = min(k, len(x) - 1), []
    for start in range(0, len(x), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        apart = -(cosines := x[rows] @ x.T)
        if bags is not None and bags.nnz:
            apart -= terms.products(_TERM_SHARE * bags[rows], bags)
        np.fill_diagonal(apart[:, start:], np.inf)
        best = np.argpartition(apart, k, axis=1)[:, :k].copy()
        found.append((best, np.take_along_axis(cosines, best, axis=1)))
    return Neighbours(*map(np.concatenate, zip(*found, strict=True)))


def smoothed(x: Vectors, links: sparse.csr_array, times: int) -> Vectors:
    for _ in range(times):
        x = unit(2 * x + links @ x)
    return x
