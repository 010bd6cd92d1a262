"""Where a group would part, should a person find that it mixes two classes."""

import numpy as np
from jaxtyping import Bool, Int

from jnovelty.clustering.base import Vectors

DEPTH = 3
_FEWEST = 4  # texts that are worth splitting
_AXIS_FROM = 200  # texts
_STEPS = 10


def _second_half(x: Vectors) -> Bool[np.ndarray, " rows"]:
    """2-means, from a cut across the first principal component. Row 0 is in the first half."""
    centred = x - x.mean(axis=0)
    axis = np.linalg.svd(centred[:: -(-len(x) // _AXIS_FROM)], full_matrices=False)[2][0]
    side = centred @ axis > 1e-5  # not by rounding alone
    for _ in range(_STEPS):
        if side.all() or not side.any():
            break
        one, other = x[side].mean(axis=0), x[~side].mean(axis=0)
        side = (x - (one + other) / 2) @ (one - other) > 0
    return side != side[0]


def leaves(x: Vectors) -> Int[np.ndarray, " rows"]:
    """Each row's leaf in a tree of halves. The root is 1, and the halves of n are 2n and 2n + 1."""
    nodes = np.ones(len(x), int)
    for _ in range(DEPTH):
        nodes *= 2
        for node in np.unique(nodes):
            if len(rows := np.flatnonzero(nodes == node)) >= _FEWEST:
                nodes[rows] += _second_half(x[rows])
    return nodes
