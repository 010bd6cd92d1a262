"""Groups that start from labelled texts: the known classes that a pool also has."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jnovelty.clustering import base
from jnovelty.clustering.base import Clusters, Known, Points, Vectors, sums
from jnovelty.clustering.neighbours import Neighbours, neighbours, smoothed
from jnovelty.core import sampling
from jnovelty.core.rows import unit

_PINNED = 15  # rows of a class, or more in a large pool
# A class is in the pool if each of its rows is a neighbour of so many pool texts, on average.
_CHOSEN_BY = 2.5
_TERM_SHARE = 0.25  # the weight of shared terms beside the cosine, in choosing a row's group
_ROUNDS = 12  # the most of k-means
_CANDIDATES = 1_500  # rows around which candidate centres are made
_BLUR = 0.8  # a candidate centre is the mean of this share of an average group
_SLIGHT = 0.1  # of an average group. A class with fewer texts does not get one of a given number


class Graph(NamedTuple):
    """A pool's rows, and after them the pinned ones, which never change their group."""

    vectors: Vectors  # unit vectors
    bags: sparse.csr_array
    near: Neighbours
    pins: Int[np.ndarray, " pinned"]  # the class of each pinned row

    @property
    def free(self) -> int:
        """Return the number of the pool's rows, which are free to change their group."""
        return len(self.vectors) - len(self.pins)


def graph_of(pool: Points, known: Known) -> Graph:
    """Build the neighbour graph of the pool and the first rows of each known class."""
    classes = known.labels.max(initial=0) + 1
    quota = max(_PINNED, len(pool.vectors) / (4 * classes))
    ranks = sampling.rank_in_class(known.labels, np.arange(len(known.labels), dtype=float))
    is_pinned = ranks < quota
    pinned = known.points.take(is_pinned)
    vectors = np.concatenate([pool.vectors, pinned.vectors])
    bags = base.bags_of(sparse.vstack([pool.terms, pinned.terms], format="csr"))
    return Graph(vectors, bags, neighbours(vectors, bags), known.labels[is_pinned])


def seeds(graph: Graph, least: float = -np.inf) -> Int[np.ndarray, " pinned"]:
    """Return each pinned row's group, from 0, or -1 for a class that the pool lacks.

    Only neighbours with a cosine of `least` or more count.
    """
    rows = graph.near.rows[: graph.free]
    cosines = graph.near.cosines[: graph.free]
    times_chosen = np.bincount(rows[cosines >= least], minlength=len(graph.vectors))[graph.free :]
    absent = base.group_means(times_chosen, graph.pins) < _CHOSEN_BY
    return base.without(graph.pins, absent)


def settled(
    vectors: Vectors,
    bags: sparse.csr_array,
    clusters: Clusters,
    pins: Clusters,
    rounds: int = _ROUNDS,
) -> Clusters:
    """Refine the groups by k-means on the vectors and the terms.

    The last rows are pinned to the groups `pins`, and the groups keep their numbers.
    """
    free = len(vectors) - len(pins)
    self_products = bags.power(2).sum(axis=1)
    for _ in range(rounds):
        group_bags = sums(bags, clusters)
        shared = (bags[:free] @ group_bags.T).toarray()
        # A text does not count towards its own group, or a rare word would hold it there.
        members = np.flatnonzero(clusters[:free] >= 0)
        shared[members, clusters[members]] -= self_products[members]
        lengths = np.sqrt(group_bags.power(2).sum(axis=1)) + 1e-9

        centres = unit(sums(vectors, clusters))
        likeness = vectors[:free] @ centres.T + _TERM_SHARE * shared / lengths
        likeness[:, base.group_sizes(clusters) == 0] = -np.inf
        previous = clusters
        clusters = np.append(likeness.argmax(axis=1), pins)
        if (previous == clusters).all():
            break
    return clusters


def into(graph: Graph, count: int, rng: np.random.Generator) -> Clusters:
    """Put the pool's rows in `count` groups: one for each class that it has, and then new ones."""
    smooth = smoothed(graph.vectors, graph.near.links(), 1)
    pool = smooth[: graph.free]
    pinned = smooth[graph.free :]
    pins = seeds(graph)
    average_size = graph.free / count
    candidates = _candidate_centres(pool, count, rng)
    while True:
        class_centres = unit(sums(pinned, pins))
        nearest = base.nearest(pool, _add_centres(class_centres, candidates, pool, count))
        clusters = settled(smooth, graph.bags, np.append(nearest, pins), pins)[: graph.free]

        # Start again without the classes that drew too few texts, or that `count` has no room for.
        classes = len(class_centres)
        sizes = np.bincount(clusters, minlength=classes)[:classes]
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        slight = (sizes < _SLIGHT * average_size) | (ranks >= count)
        if not slight.any():
            return base.renumbered(clusters)
        pins = base.without(pins, slight)


def _candidate_centres(pool: Vectors, count: int, rng: np.random.Generator) -> Vectors:
    """Return the means of random rows' neighbourhoods, and single rows for the small classes."""
    single_rows = pool[rng.permutation(len(pool))[: max(_CANDIDATES, count)]]
    cosines = single_rows @ pool.T
    average_size = len(pool) / count
    neighbourhood = max(int(_BLUR * average_size), 1)
    least_cosines = np.partition(cosines, -neighbourhood)[:, [-neighbourhood]]
    means = unit((cosines >= least_cosines).astype(pool.dtype) @ pool)
    return np.concatenate([means, single_rows[: max(_CANDIDATES // 3, count)]])


def _add_centres(
    centres: Vectors, candidates: Vectors, pool: Vectors, count: int
) -> Float[np.ndarray, "count width"]:
    """Greedily add the candidates that bring the rows nearest to a centre, up to `count`."""
    best_cosines = (pool @ centres.T).max(axis=1, initial=-1)
    chosen = best_covering(candidates @ pool.T, best_cosines, count - len(centres))
    return np.concatenate([centres, candidates[chosen]])


def best_covering(
    covers: Float[np.ndarray, "candidates rows"], covered: Float[np.ndarray, " rows"], count: int
) -> list[int]:
    """Choose `count` candidates one by one, each adding most to how well the rows are covered."""
    gains = np.full(len(covers), np.inf)
    chosen: list[int] = []
    while len(chosen) < count:
        # A gain can only fall, so one that is still the greatest when measured again is the best.
        candidate = int(gains.argmax())
        gains[candidate] = np.maximum(covers[candidate] - covered, 0).sum()
        if gains[candidate] >= gains.max():
            chosen.append(candidate)
            covered = np.maximum(covered, covers[candidate])
            gains[candidate] = -1
    return chosen
