"""Merging small groups into a tree, at a cost that grows with their distance and their size."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import squareform

from jnovelty.clustering.base import Clusters, Vectors, group_sizes, renumbered, sums
from jnovelty.core.rows import unit

_LEAF_ROWS = 8  # rows in the small groups that the merging starts from
_SIZE_POWER = 0.75  # 1 is like Ward's rule, which shatters big classes; 0 leaves many splinters
_LAST_RESORT = 1e6  # the cost of a merge that is made only when no other is left


class Tree(NamedTuple):
    """The order in which small groups, the leaves, merge into one."""

    leaves: Clusters
    merges: Int[np.ndarray, "steps 2"]  # the leaf that stays, and the later one that joins it
    costs: Float[np.ndarray, " steps"]  # ascending

    def cut(self, cost: float) -> Clusters:
        """Return each row's group after the merges that cost no more than `cost`."""
        group_of_leaf = np.arange(len(self.costs) + 1)
        for stays, joins in self.merges[self.costs <= cost]:
            group_of_leaf[group_of_leaf == joins] = stays
        return renumbered(np.append(group_of_leaf, -1)[self.leaves])


def small_groups(vectors: Vectors, fewest: int) -> Clusters:
    """Group unit vectors into leaves of a few rows by Ward's rule, aiming at `fewest` or more."""
    count = max(len(vectors) // _LEAF_ROWS, fewest)
    if len(vectors) <= count:
        return np.arange(len(vectors))
    distances = np.sqrt(np.maximum(2 - 2 * squareform(vectors @ vectors.T, checks=False), 0))
    return fcluster(ward(distances), count, "maxclust") - 1


def build_tree(
    vectors: Vectors,
    leaves: Clusters,
    class_size: float,
    farthest: float = np.inf,
    classes: int = 0,
) -> Tree:
    """Merge the cheapest pair of groups until one group is left.

    The first `classes` leaves are known classes. Two of those merge only as a last resort, and so
    do two groups whose cosine distance is above `farthest`.
    """
    totals = sums(vectors, leaves).astype(np.float64)
    sizes = group_sizes(leaves).astype(np.float64)
    directions = unit(totals)
    count = len(sizes)
    absorbed = np.zeros(count, bool)

    def costs_with(group: int) -> Float[np.ndarray, " leaves"]:
        """Compute the cost of merging `group` with each of the groups."""
        # Past the size of a class, size no longer counts against merging.
        weights = np.minimum(sizes[group] * sizes / (sizes[group] + sizes) / class_size, 0.5)
        distances = 1 - directions @ directions[group]
        penalties = np.where(distances > farthest, _LAST_RESORT, 0)
        costs = distances * weights**_SIZE_POWER + penalties
        if group < classes:
            costs[:classes] = _LAST_RESORT
        costs[absorbed] = np.inf
        costs[group] = np.inf
        return costs

    pair_costs = np.array([costs_with(group) for group in range(count)])
    merges = []
    merge_costs = []
    for _ in range(count - 1):
        stays, joins = sorted(divmod(int(pair_costs.argmin()), count))
        merges.append((stays, joins))
        merge_costs.append(pair_costs[stays, joins])

        totals[stays] += totals[joins]
        sizes[stays] += sizes[joins]
        directions[stays] = unit(totals[[stays]])[0]
        absorbed[joins] = True
        pair_costs[stays] = pair_costs[:, stays] = costs_with(stays)
        pair_costs[joins] = pair_costs[:, joins] = np.inf
    return Tree(leaves, np.array(merges, int).reshape(-1, 2), np.maximum.accumulate(merge_costs))
