"""The default method: smooth over a neighbour graph, then merge as far as the known classes do."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jnovelty.clustering import base, merging, seeded
from jnovelty.clustering.base import Clusters, Known, Points, Vectors, closeness, group_sizes
from jnovelty.clustering.neighbours import neighbours, smoothed
from jnovelty.core import sampling

_SMOOTHINGS = 3  # times that each vector is averaged with its neighbours
_FEWEST_LEAVES = 64  # small groups from which a pool's merging starts
_FARTHEST = 0.7  # 1 - the cosine of two groups that may merge, however small they are
# A few known classes are a rough guide to the cost of merging, so it is averaged with this one.
_USUAL_COST = 0.16
_GROWTH = 1.5  # groups so much bigger than the known classes set the scale themselves
_SETTLING_ROUNDS = 3  # the most rounds of k-means after the merging

# Quantiles of the known texts' closeness to their class.
_LINK_QUANTILE = 0.25  # neighbours with a lower cosine are not linked
_STRAY_QUANTILE = 0.005  # a text that is less close to its group leaves it

# Shares of the median of that closeness.
_LOOSE = 0.3  # a group that is less tight is dropped
# A few texts can be close by chance, so a small group must reach this over the root of its size.
_CHANCE = 1.2
_FRINGE_TIGHTNESS = 0.65  # a fringe group is less tight than this

_FRINGE_SIZE = 0.35  # a fringe group is also smaller than this share of a typical group


class _ClassScale(NamedTuple):
    """How fine and how tight a class is, as measured on the known ones."""

    link_cosine: float  # the least cosine of two linked neighbours
    size: float  # the median number of rows
    merge_cost: float  # of the dearest merge within a class
    least_closeness: float  # of a text to its group
    tightness: float  # the median closeness


# Where no class is known. The intents of BANKING77 and CLINC150 are about so close, on their
# training splits. The cost is a little under the usual one, since parts of a class merge when they
# get one name. The size is only a first guess, which grows with the groups.
_USUAL_SCALE = _ClassScale(
    link_cosine=0.35, size=8, merge_cost=0.12, least_closeness=0.1, tightness=0.45
)


class Regions(NamedTuple):
    """A pool's groups, with the graph on which they were found."""

    clusters: Clusters
    seeds: Int[np.ndarray, " seeded"]  # the known classes from which the first groups grew
    graph: seeded.Graph


def cluster(pool: Points, known: Known, count: int | None, rng: np.random.Generator) -> Clusters:
    """Group the pool into `count` groups, or else into groups as fine as the known classes."""
    pool, known = base.compared(pool, known)
    shuffled = rng.permutation(len(pool.vectors))
    if count:
        sample = np.sort(shuffled[: 2 * base.SAMPLE])  # larger, since this builds no tree
        graph = seeded.graph_of(pool.take(sample), known)
        sample_clusters = base.renumbered(seeded.into(graph, count, rng))
        return base.extend_to_all(pool.vectors, sample, sample_clusters)

    scale = _measure_classes(known)
    clusters = _group_by_sample(pool, known, scale, np.sort(shuffled[: base.SAMPLE]))
    if len(pool.vectors) <= base.SAMPLE:
        return clusters
    return _group_by_sample(pool, known, scale, _balanced_sample(clusters, rng))


def regions(pool: Points, known: Known) -> Regions:
    """Group a pool of at most `base.SAMPLE` points, which `base.compared` has placed.

    Some groups may be empty.
    """
    scale = _measure_classes(known)
    grown = _grow_regions(pool, known, scale)
    return grown._replace(clusters=_drop_strays(pool.vectors, grown.clusters, scale))


def _group_by_sample(
    pool: Points, known: Known, scale: _ClassScale, sample: Int[np.ndarray, " sample"]
) -> Clusters:
    """Find groups in a sample, let the other rows join them, and drop what is loose."""
    sample_clusters = _grow_regions(pool.take(sample), known, scale).clusters
    clusters = base.extend_to_all(pool.vectors, sample, base.renumbered(sample_clusters))
    return base.renumbered(_drop_strays(pool.vectors, clusters, scale))


def _balanced_sample(clusters: Clusters, rng: np.random.Generator) -> Int[np.ndarray, " sample"]:
    """Draw rows with the groups taking turns, since small classes are too rare in a plain sample.

    A third of the turns go to the rows that are in no group.
    """
    turns = sampling.rank_in_class(clusters + 1, rng.random(len(clusters))).astype(float)
    turns[clusters < 0] /= max(clusters.max() / 2, 1)
    return np.argsort(turns, kind="stable")[: base.SAMPLE]


def _measure_classes(known: Known) -> _ClassScale:
    """Measure how close the known classes' texts are, and what it costs to merge them."""
    if not len(known.labels):
        return _USUAL_SCALE
    points, labels = _without_small_classes(known)
    sizes = np.bincount(labels)
    closenesses = closeness(points.vectors, labels)
    measured = closenesses[~np.isnan(closenesses)] if sizes.max() > 1 else np.zeros(1)
    link_cosine, stray, median = np.quantile(measured, [_LINK_QUANTILE, _STRAY_QUANTILE, 0.5])

    links = neighbours(points.vectors, base.bags_of(points.terms)).links(link_cosine)
    smooth = smoothed(points.vectors, links, _SMOOTHINGS)
    size = np.median(sizes)
    classes = len(sizes)
    tree = merging.build_tree(smooth, merging.small_groups(smooth, 2 * classes), size)
    # Halfway between the merge that leaves as many groups as classes, and the next.
    last_costs = np.concatenate([np.zeros(classes), tree.costs])[-classes:]
    cost = last_costs[:2].mean()
    return _ClassScale(
        link_cosine=link_cosine,
        size=size,
        merge_cost=np.sqrt(cost * _USUAL_COST),
        least_closeness=min(stray, _LOOSE * median),
        tightness=median,
    )


def _without_small_classes(known: Known) -> Known:
    """Drop the classes of a few rows, as feedback brings them, since they say little."""
    sizes = np.bincount(known.labels)
    labels = base.without(known.labels, 2 * sizes < np.median(sizes[known.labels]))
    kept = labels >= 0
    return Known(known.points.take(kept), labels[kept])


def _grow_regions(pool: Points, known: Known, scale: _ClassScale) -> Regions:
    """Merge the pool's rows into groups, of which the first grow from known classes."""
    graph = seeded.graph_of(pool, known)
    pins = seeded.seeds(graph, scale.link_cosine)
    clusters = _drop_fringes(graph, _merge(graph, pins, scale), pins, scale)
    clusters = seeded.settled(graph.vectors, graph.bags, clusters, pins, _SETTLING_ROUNDS)
    return Regions(clusters[: graph.free], np.unique(graph.pins[pins >= 0]), graph)


def _merge(graph: seeded.Graph, pins: Clusters, scale: _ClassScale) -> Clusters:
    """Merge the graph's rows at the known classes' scale, or the groups' if they are bigger."""
    smooth = smoothed(graph.vectors, graph.near.links(scale.link_cosine), _SMOOTHINGS)
    classes = pins.max(initial=-1) + 1
    pool_leaves = classes + merging.small_groups(smooth[: graph.free], _FEWEST_LEAVES)
    leaves = np.append(pool_leaves, pins)
    size = scale.size
    cost = scale.merge_cost
    while True:
        clusters = merging.build_tree(smooth, leaves, size, _FARTHEST, classes).cut(cost)
        pool_clusters = clusters[: graph.free]
        typical_size = np.median(np.bincount(pool_clusters)[pool_clusters])
        if typical_size < _GROWTH * size:
            return clusters
        size = typical_size
        cost = max(cost, _USUAL_COST)


def _drop_fringes(
    graph: seeded.Graph, clusters: Clusters, pins: Clusters, scale: _ClassScale
) -> Clusters:
    """Dissolve the small, loose groups. They are the fringes of big ones, which take them back."""
    sizes = group_sizes(clusters)
    tightness = base.group_means(closeness(graph.vectors, clusters), clusters)
    small = sizes < _FRINGE_SIZE * np.median(sizes[clusters[: graph.free]])
    fringe = small & (tightness < _FRINGE_TIGHTNESS * scale.tightness)
    fringe[: pins.max(initial=-1) + 1] = False  # the known classes stay
    return base.without(clusters, fringe)


def _drop_strays(vectors: Vectors, clusters: Clusters, scale: _ClassScale) -> Clusters:
    """Mark stray texts and loose groups with -1. The other groups keep their numbers."""
    clusters = np.where(closeness(vectors, clusters) < scale.least_closeness, -1, clusters)
    sizes = np.maximum(group_sizes(clusters), 1)
    least_tightness = scale.tightness * np.maximum(_LOOSE, _CHANCE / np.sqrt(sizes))
    loose = base.group_means(closeness(vectors, clusters), clusters) < least_tightness
    return np.where(np.append(loose, True)[clusters], -1, clusters)
