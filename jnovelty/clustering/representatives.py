"""Choosing the rows that best stand for a pool, when nothing is known of its classes."""

import numpy as np
from jaxtyping import Int
from scipy import sparse

from jnovelty.clustering import base, seeded
from jnovelty.clustering.base import Vectors
from jnovelty.clustering.neighbours import smoothed
from jnovelty.core import sampling

# All were chosen on the training and validation splits of BANKING77 and CLINC150.
_SMOOTHINGS = 6  # times that each vector is averaged with its neighbours
_FADING = 0.3  # the distance (1 - cosine) at which a centre covers a row by 1 / e
_CANDIDATES = 3_000  # rows that may become a first centre
_ROUNDS = 10  # of k-means
_REACH = 100  # rows that one row can cover
_SHARPNESS = 4  # the power of the cosine by which it covers them
_ROWS_AT_ONCE = 512  # rows that are compared with all others in one product


def representatives(
    vectors: Vectors, links: sparse.csr_array, count: int
) -> Int[np.ndarray, " chosen"]:
    """Cut unit vectors into `count` cells, and return the most typical row of each.

    The cells are made of smoothed vectors, which follow the classes. A row is typical by its own
    vector, since smoothing hides that it is oddly worded. The rows that cover most come first.
    """
    count = min(count, len(vectors))
    smooth = smoothed(vectors, links, _SMOOTHINGS)
    candidates = smooth[: max(_CANDIDATES, count)]
    covers = np.exp((candidates @ smooth.T - 1) / _FADING)
    centres = candidates[seeded.best_covering(covers, np.zeros(len(smooth), np.float32), count)]
    for _ in range(_ROUNDS):
        cells = base.renumbered(base.nearest(smooth, centres))
        centres = base.sums(smooth, cells)

    # The cells take turns, so that one gives a second row only if another has ended up empty.
    typicality = np.nan_to_num(base.closeness(vectors, cells))
    turns = sampling.rank_in_class(cells, -typicality)
    return np.lexsort((cells, turns))[:count]


def covering_table(vectors: Vectors, links: sparse.csr_array) -> sparse.csr_array:
    """Compute how well each unit vector (a row) stands for each one's neighbourhood (a column)."""
    smooth = smoothed(vectors, links, _SMOOTHINGS)
    reach = min(_REACH, len(vectors))
    blocks = []
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        cosines = np.maximum(vectors[start : start + _ROWS_AT_ONCE] @ smooth.T, 0)
        nearest = np.argpartition(cosines, -reach, axis=1)[:, -reach:]
        strengths = np.take_along_axis(cosines, nearest, axis=1) ** _SHARPNESS
        row_starts = np.arange(len(cosines) + 1) * reach
        entries = strengths.ravel(), nearest.ravel(), row_starts
        blocks.append(sparse.csr_array(entries, shape=cosines.shape))
    return sparse.vstack(blocks, format="csr")
