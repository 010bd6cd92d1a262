"""The graph of nearest neighbours, and averaging over it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jnovelty.clustering.base import Vectors
from jnovelty.core.predictions import Outputs
from jnovelty.core.rows import unit
from jnovelty.detectors import terms

NEIGHBOURS = 7  # of each row
_TERM_SHARE = 0.5  # the weight of shared terms beside the cosine, in choosing neighbours
_SPREADS = 3  # times that each row's outputs are mixed with its neighbours'
_NEIGHBOURS_SHARE = 0.6  # in that mix
_ROWS_AT_ONCE = 512  # rows that are compared with all others in one product


class Neighbours(NamedTuple):
    """Each row's nearest other rows, in no order, and its cosines with them."""

    rows: Int[np.ndarray, "rows k"]
    cosines: Float[np.ndarray, "rows k"]

    def links(self, least: float = -np.inf) -> sparse.csr_array:
        """Return the symmetric matrix of the pairs with a cosine of `least` or more.

        Mutual neighbours count twice.
        """
        count, k = self.rows.shape
        linked = (self.cosines >= least).ravel().astype(np.float32)
        row_starts = np.arange(count + 1) * k
        one_way = sparse.csr_array((linked, self.rows.ravel(), row_starts), shape=(count, count))
        return one_way + one_way.T


def neighbours(
    vectors: Vectors, bags: sparse.csr_array | None = None, k: int = NEIGHBOURS
) -> Neighbours:
    """Find each unit vector's `k` nearest others. Shared terms in `bags` help to choose them."""
    k = min(k, len(vectors) - 1)
    nearest_rows = []
    nearest_cosines = []
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        chunk = slice(start, start + _ROWS_AT_ONCE)
        cosines = vectors[chunk] @ vectors.T
        distances = -cosines
        if bags is not None and bags.nnz:
            distances -= terms.products(_TERM_SHARE * bags[chunk], bags)
        np.fill_diagonal(distances[:, start:], np.inf)  # a row is not its own neighbour
        nearest = np.argpartition(distances, k, axis=1)[:, :k].copy()
        nearest_rows.append(nearest)
        nearest_cosines.append(np.take_along_axis(cosines, nearest, axis=1))
    return Neighbours(np.concatenate(nearest_rows), np.concatenate(nearest_cosines))


def smoothed(vectors: Vectors, links: sparse.csr_array, times: int) -> Vectors:
    """Average each unit vector with those that it is linked to, so many `times` over."""
    for _ in range(times):
        vectors = unit(2 * vectors + links @ vectors)
    return vectors


def spread(outputs: Outputs, links: sparse.csr_array) -> Outputs:
    """Mix each row's outputs with those of the rows that it is linked to."""
    degrees = np.maximum(links.sum(axis=1), 1)[:, None]
    mixed = outputs
    for _ in range(_SPREADS):
        from_neighbours = _NEIGHBOURS_SHARE / degrees * (links @ mixed)
        mixed = (1 - _NEIGHBOURS_SHARE) * outputs + from_neighbours
    return mixed
