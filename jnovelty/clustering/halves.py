"""Where a group would part, should a person find that it mixes two classes."""

import numpy as np
from jaxtyping import Bool, Int

from jnovelty.clustering.base import Vectors, principal_axes

DEPTH = 3  # times that a group can be halved
_FEWEST = 4  # texts that are worth splitting
_STEPS = 10  # of 2-means


def leaves(vectors: Vectors) -> Int[np.ndarray, " rows"]:
    """Return each row's leaf in a tree of halves.

    The root is 1, and the halves of node n are 2n and 2n + 1.
    """
    nodes = np.ones(len(vectors), int)
    for _ in range(DEPTH):
        nodes *= 2
        for node in np.unique(nodes):
            rows = np.flatnonzero(nodes == node)
            if len(rows) >= _FEWEST:
                nodes[rows] += _second_half(vectors[rows])
    return nodes


def _second_half(vectors: Vectors) -> Bool[np.ndarray, " rows"]:
    """Halve the rows by 2-means, from a cut across the first principal component.

    Row 0 is in the first half.
    """
    centred = vectors - vectors.mean(axis=0)
    side = centred @ principal_axes(centred)[0] > 1e-5  # not by rounding alone
    for _ in range(_STEPS):
        if side.all() or not side.any():
            break
        mean = vectors[side].mean(axis=0)
        other_mean = vectors[~side].mean(axis=0)
        midpoint = (mean + other_mean) / 2
        side = (vectors - midpoint) @ (mean - other_mean) > 0
    return side != side[0]
