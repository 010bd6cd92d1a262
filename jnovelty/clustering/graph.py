"""The default method: smooth over a neighbour graph, then merge as far as the known classes do."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import squareform

from jnovelty.clustering import base, seeded
from jnovelty.clustering.base import Clusters, Known, Points, Vectors, closeness, sums, unit
from jnovelty.clustering.neighbours import neighbours, smoothed
from jnovelty.core import sampling

_SMOOTHINGS = 3
_LEAF_ROWS = 8  # in the small groups that the merging starts from
_SIZE_POWER = 0.75  # 1 is like Ward's rule, which shatters big classes; 0 leaves many splinters
_FARTHEST = 0.7  # 1 - the cosine of two groups that may merge, however small they are
# A few known classes are a rough guide to the cost, so it is averaged with this one.
_USUAL_COST = 0.16
_GROWTH = 1.5  # groups so much bigger than the known classes set the scale themselves
# Quantiles of the known texts' closeness to their class.
_LINK = 0.25
_STRAY = 0.005
# Shares of its median. A few texts can be close by chance, so a small group must be tighter.
_LOOSE = 0.3
_CHANCE = 1.2  # over the root of the size
_FRINGE_TIGHTNESS, _FRINGE_SIZE = 0.65, 0.35  # the second is a share of a typical group
_LAST_RESORT = 1e6


class _Tree(NamedTuple):
    leaves: Clusters
    merges: Int[np.ndarray, "steps 2"]  # the leaf that stays, and the later one that joins it
    costs: Float[np.ndarray, " steps"]  # ascending

    def cut(self, cost: float) -> Clusters:
        owner = np.arange(len(self.costs) + 1)
        for stays, joins in self.merges[self.costs <= cost]:
            owner[owner == joins] = stays
        return base.renumbered(np.append(owner, -1)[self.leaves])


class _Lesson(NamedTuple):
    """How fine and how tight a class is."""

    link: float  # the least cosine of two neighbours
    size: float  # the median
    cost: float  # of the dearest merge within a class
    closeness: float  # the least of a text to its group
    tightness: float  # the median closeness


class Regions(NamedTuple):
    clusters: Clusters
    seeds: Int[np.ndarray, " seeded"]  # the known classes from which the first groups grew
    graph: seeded.Graph


def _leaves(x: Vectors, fewest: int) -> Clusters:
    if len(x) <= (count := max(len(x) // _LEAF_ROWS, fewest)):
        return np.arange(len(x))
    distances = np.sqrt(np.maximum(2 - 2 * squareform(x @ x.T, checks=False), 0))
    return fcluster(ward(distances), count, "maxclust") - 1


def _tree(
    x: Vectors, leaves: Clusters, class_size: float, farthest: float = np.inf, classes: int = 0
) -> _Tree:
    """The first leaves are `classes`, of which no two may merge."""
    totals, sizes = sums(x, leaves).astype(np.float64), np.bincount(leaves[leaves >= 0]) * 1.0
    axes, gone = unit(totals), np.zeros(len(sizes), bool)

    def costs_with(group: int) -> Float[np.ndarray, " leaves"]:
        # Past the size of a class, size no longer counts against merging.
        weight = np.minimum(sizes[group] * sizes / (sizes[group] + sizes) / class_size, 0.5)
        apart = 1 - axes @ axes[group]
        found = apart * weight**_SIZE_POWER + (apart > farthest) * _LAST_RESORT
        found[: classes * (group < classes)] = _LAST_RESORT
        found[gone] = found[group] = np.inf
        return found

    table, merges, costs = np.array([costs_with(group) for group in range(len(sizes))]), [], []
    for _ in range(len(sizes) - 1):
        stays, joins = sorted(divmod(int(table.argmin()), len(sizes)))
        merges.append((stays, joins))
        costs.append(table[stays, joins])
        totals[stays] += totals[joins]
        sizes[stays] += sizes[joins]
        axes[stays], gone[joins] = unit(totals[[stays]])[0], True
        table[stays] = table[:, stays] = costs_with(stays)
        table[joins] = table[:, joins] = np.inf
    return _Tree(leaves, np.array(merges, int).reshape(-1, 2), np.maximum.accumulate(costs))


def _lesson(known: Known) -> _Lesson:
    # Classes of a few rows, as feedback brings them, say little.
    sizes = np.bincount(known.labels)
    labels = base.without(known.labels, 2 * sizes < np.median(sizes[known.labels]))
    (x, terms), labels = known.points.take(labels >= 0), labels[labels >= 0]
    close, sizes = closeness(x, labels), np.bincount(labels)
    measured = close[~np.isnan(close)] if sizes.max() > 1 else np.zeros(1)
    link, stray, median = np.quantile(measured, [_LINK, _STRAY, 0.5])
    z = smoothed(x, neighbours(x, base.bags_of(terms)).links(link), _SMOOTHINGS)
    size, groups = np.median(sizes), len(sizes)
    tree = _tree(z, _leaves(z, 2 * groups), size)
    # Halfway between the merge that leaves that many groups, and the next.
    cost = np.concatenate([np.zeros(groups), tree.costs])[-groups:][:2].mean()
    return _Lesson(link, size, np.sqrt(cost * _USUAL_COST), min(stray, _LOOSE * median), median)


def _merged(graph: seeded.Graph, pins: Clusters, lesson: _Lesson) -> Clusters:
    z, classes = smoothed(graph.x, graph.near.links(lesson.link), _SMOOTHINGS), pins.max() + 1
    leaves = np.append(classes + _leaves(z[: graph.free], 64), pins)
    size, cost = lesson.size, lesson.cost
    while True:
        clusters = _tree(z, leaves, size, _FARTHEST, classes).cut(cost)
        own = clusters[: graph.free]
        if (typical := np.median(np.bincount(own)[own])) < _GROWTH * size:
            return clusters
        size, cost = typical, max(cost, _USUAL_COST)


def _regions(pool: Points, known: Known, lesson: _Lesson) -> Regions:
    graph = seeded.graph_of(pool, known)
    pins = seeded.seeds(graph, lesson.link)
    clusters = _merged(graph, pins, lesson)
    # A small, loose group is the fringe of big ones. Its texts go back to those.
    sizes, close = np.bincount(clusters[clusters >= 0]), closeness(graph.x, clusters)
    fringe = sizes < _FRINGE_SIZE * np.median(sizes[clusters[: graph.free]])
    fringe &= base.group_means(close, clusters) < _FRINGE_TIGHTNESS * lesson.tightness
    fringe[: pins.max() + 1] = False
    clusters = seeded.settled(graph.x, graph.bags, base.without(clusters, fringe), pins, 3)
    return Regions(clusters[: graph.free], np.unique(graph.pins[pins >= 0]), graph)


def regions(pool: Points, known: Known) -> Regions:
    """Of `compared` points, at most `base.SAMPLE`. Some groups may be empty."""
    found = _regions(pool, known, lesson := _lesson(known))
    return found._replace(clusters=_tight(pool.vectors, found.clusters, lesson))


def _tight(x: Vectors, clusters: Clusters, lesson: _Lesson) -> Clusters:
    """Without stray texts and loose groups."""
    clusters = np.where(closeness(x, clusters) < lesson.closeness, -1, clusters)
    sizes = np.maximum(np.bincount(clusters[clusters >= 0]), 1)
    least = lesson.tightness * np.maximum(_LOOSE, _CHANCE / np.sqrt(sizes))
    loose = base.group_means(closeness(x, clusters), clusters) < least
    return np.where(np.append(loose, True)[clusters], -1, clusters)


def _joined(x: Vectors, sample: Int[np.ndarray, " sample"], found: Clusters) -> Clusters:
    """The other rows join the nearest of the sample's groups."""
    clusters = base.nearest(x, sums(x[sample], found := base.renumbered(found)))
    clusters[sample] = found
    return clusters


def cluster(pool: Points, known: Known, count: int | None, rng: np.random.Generator) -> Clusters:
    pool, known = base.compared(pool, known)
    x, order = pool.vectors, rng.permutation(len(pool.vectors))
    if count:
        sample = np.sort(order[: 2 * base.SAMPLE])  # it builds no tree
        return _joined(
            x, sample, seeded.into(seeded.graph_of(pool.take(sample), known), count, rng)
        )
    lesson = _lesson(known)

    def grouped(sample: Int[np.ndarray, " sample"]) -> Clusters:
        found = _joined(x, sample, _regions(pool.take(sample), known, lesson).clusters)
        return base.renumbered(_tight(x, found, lesson))

    clusters = grouped(np.sort(order[: base.SAMPLE]))
    if len(x) <= base.SAMPLE:
        return clusters
    # Small classes are too rare in a plain sample. So sample again, with the groups taking turns,
    # and a third of the turns for the rows in none.
    turns = sampling.rank_in_class(clusters + 1, rng.random(len(x))).astype(float)
    turns[clusters < 0] /= max(clusters.max() / 2, 1)
    return grouped(np.argsort(turns, kind="stable")[: base.SAMPLE])
