"""Groups that start from labelled texts: the known classes that a pool also has."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jnovelty.clustering import base
from jnovelty.clustering.base import Clusters, Known, Points, Vectors, sums, unit
from jnovelty.clustering.neighbours import Neighbours, neighbours, smoothed
from jnovelty.core import sampling

_PINNED = 15  # rows of a class, or more in a large pool
# A class is in the pool if each of its rows is a neighbour of so many pool texts, on average.
_CHOSEN_BY = 2.5
_TERM_SHARE = 0.25
_ROUNDS = 12
_CANDIDATES = 1_500
_BLUR = 0.8  # a candidate centre is the mean of this share of an average group
_SLIGHT = 0.1  # of an average group. A class with fewer texts does not get one of a given number


class Graph(NamedTuple):
    """A pool's rows, and after them the pinned ones, which never change their group."""

    x: Vectors
    bags: sparse.csr_array
    near: Neighbours
    pins: Int[np.ndarray, " pinned"]  # the class of each

    @property
    def free(self) -> int:
        return len(self.x) - len(self.pins)


def graph_of(pool: Points, known: Known) -> Graph:
    quota = max(_PINNED, len(pool.vectors) / (4 * (known.labels.max() + 1)))
    turns = sampling.rank_in_class(known.labels, np.arange(len(known.labels), dtype=float))
    pinned = known.points.take(turns < quota)
    x = np.concatenate([pool.vectors, pinned.vectors])
    bags = base.bags_of(sparse.vstack([pool.terms, pinned.terms], format="csr"))
    return Graph(x, bags, neighbours(x, bags), known.labels[turns < quota])


def seeds(graph: Graph, least: float = -np.inf) -> Int[np.ndarray, " pinned"]:
    """The pinned rows' groups, from 0. It is -1 for a class that the pool lacks."""
    rows, cosines = (own[: graph.free] for own in graph.near)
    chosen = np.bincount(rows[cosines >= least], minlength=len(graph.x))[graph.free :]
    return base.without(graph.pins, base.group_means(chosen, graph.pins) < _CHOSEN_BY)


def settled(
    x: Vectors, bags: sparse.csr_array, clusters: Clusters, pins: Clusters, rounds: int = _ROUNDS
) -> Clusters:
    """K-means by the vectors and the terms. The last rows are pinned, and groups keep numbers."""
    free, squares = len(x) - len(pins), bags.power(2).sum(axis=1)
    for _ in range(rounds):
        words, members = sums(bags, clusters), np.flatnonzero(clusters[:free] >= 0)
        shared = (bags[:free] @ words.T).toarray()
        shared[members, clusters[members]] -= squares[members]  # a rare word would hold its text
        lengths = np.sqrt(words.power(2).sum(axis=1)) + 1e-9
        likeness = x[:free] @ unit(sums(x, clusters)).T + _TERM_SHARE * shared / lengths
        likeness[:, np.bincount(clusters[clusters >= 0]) == 0] = -np.inf
        before, clusters = clusters, np.append(likeness.argmax(axis=1), pins)
        if (before == clusters).all():
            break
    return clusters


def _completed(
    centres: Vectors, candidates: Vectors, x: Vectors, count: int
) -> Float[np.ndarray, "count width"]:
    """With the candidates that bring the rows nearest to a centre, chosen greedily."""
    cosines, best = candidates @ x.T, (x @ centres.T).max(axis=1, initial=-1)
    gains = np.full(len(candidates), np.inf)
    chosen: list[int] = []
    while len(centres) + len(chosen) < count:
        # A gain can only fall, so one that is still the greatest when measured again is the best.
        at = int(gains.argmax())
        gains[at] = np.maximum(cosines[at] - best, 0).sum()
        if gains[at] >= gains.max():
            chosen.append(at)
            best, gains[at] = np.maximum(best, cosines[at]), -1
    return np.concatenate([centres, candidates[chosen]])


def into(graph: Graph, count: int, rng: np.random.Generator) -> Clusters:
    """The pool's rows in `count` groups: one for each class that it has, and then new ones."""
    z, free, pins = smoothed(graph.x, graph.near.links(), 1), graph.free, seeds(graph)
    x, size = z[:free], free / count
    # Single rows are among the candidates too, for the small classes.
    single = x[rng.permutation(free)[: max(_CANDIDATES, count)]]
    cosines, blur = single @ x.T, max(int(_BLUR * size), 1)
    blurred = unit((cosines >= np.partition(cosines, -blur)[:, [-blur]]).astype(x.dtype) @ x)
    candidates = np.concatenate([blurred, single[: max(_CANDIDATES // 3, count)]])
    while True:
        known = unit(sums(z[free:], pins))
        nearest = base.nearest(x, _completed(known, candidates, x, count))
        clusters = settled(z, graph.bags, np.append(nearest, pins), pins)[:free]
        sizes = np.bincount(clusters, minlength=len(known))[: len(known)]
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        if not (slight := (sizes < _SLIGHT * size) | (ranks >= count)).any():
            return base.renumbered(clusters)
        pins = base.without(pins, slight)
