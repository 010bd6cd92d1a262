"""Shu, Xu and Liu (2018): a network judges pairs, and complete linkage joins them."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float
from scipy.cluster.hierarchy import complete, fcluster
from scipy.spatial.distance import squareform

from jnovelty.clustering import base
from jnovelty.clustering.base import Clusters, Known, Points, Vectors
from jnovelty.detectors import descent
from jnovelty.detectors.base import State, in_blocks
from jnovelty.training import pairs

FEWEST_CLASSES = 4
_AXES = 256
_PAIRS = 256
# With more training, it learns the known classes, and takes all others for one.
_STEPS, _RATE = 200, 1e-4
_SAMPLE = 4_000  # every pair of these goes through the network


class _Pairs(NamedTuple):
    first: Float[Any, "pairs width"]
    second: Float[Any, "pairs width"]
    same: Float[Any, " pairs"]


def _loss(params: State, batch: _Pairs) -> Float[Array, ""]:
    logits = pairs.logits(params, batch.first @ params["first"], batch.second @ params["second"])
    return optax.sigmoid_binary_cross_entropy(logits, batch.same).mean()


def _distance(width: int, rng: np.random.Generator) -> State:
    """A network that gives the L1 distance along orthogonal axes: each has a unit for each sign."""
    axes = np.linalg.qr(rng.standard_normal((max(width, _AXES), _AXES), np.float32))[0][:width]
    first = np.hstack([axes, -axes]) * (max(width, _AXES) / width) ** 0.5
    return {
        "first": first,
        "second": -first,
        "shift": np.zeros(2 * _AXES, np.float32),
        "out": np.full(2 * _AXES, -5 / _AXES, np.float32),
        "bias": np.full(1, 4, np.float32),
    }


def _trained(x: Vectors, labels: Clusters, rng: np.random.Generator) -> State:
    pool = descent.Pool(x[np.argsort(labels, kind="stable")], np.bincount(labels), {})
    classes, width, same = len(pool.sizes), x.shape[1], np.arange(_PAIRS) % 2

    def draw() -> _Pairs:
        first = rng.integers(classes, size=_PAIRS)
        second = (first + (1 - same) * rng.integers(1, classes, _PAIRS)) % classes
        return _Pairs(pool.draw(rng, first), pool.draw(rng, second), same.astype(np.float32))

    return descent.minimise(_loss, _distance(width, rng), draw, _STEPS, _RATE)


def _against_all(state: State, first: Float[Array, "rows hidden"]) -> Float[Array, "rows all"]:
    return jax.lax.map(lambda row: pairs.logits(state, row[None], state["all"]), first)


def tree_of(params: State, x: Vectors) -> Float[np.ndarray, "merges 4"]:
    """Heights are 1 - p(same), averaged over both orders, in float64 so that few round to 1."""
    state = params | {"all": x @ params["second"]}
    logits = in_blocks(_against_all, state, x @ np.asarray(params["first"])).astype(np.float64)
    apart = np.exp(-np.logaddexp(0, logits))
    return complete(squareform((apart + apart.T) / 2, checks=False))


def cut(tree: Float[np.ndarray, "merges 4"], classes: int) -> float:
    """Halfway between the merge that leaves as many groups as classes, and the next."""
    return np.append(0, tree[:, 2])[-classes:][:2].mean()


def _best_cut(tree: Float[np.ndarray, "merges 4"], labels: Clusters) -> float:
    """Complete linkage joins some classes before it has joined others' strays, so the best cut
    leaves more groups than there are classes.
    """
    from sklearn.metrics import adjusted_rand_score  # takes a second to import

    counts = np.unique(np.round(len(set(labels)) * np.geomspace(1, 4, 16)).astype(int))
    heights = [cut(tree, count) for count in np.minimum(counts, len(labels))]
    return max(
        heights, key=lambda own: adjusted_rand_score(labels, fcluster(tree, own, "distance"))
    )


def cluster(pool: Points, known: Known, count: int | None, rng: np.random.Generator) -> Clusters:
    classes = known.labels.max() + 1
    held_out = np.isin(known.labels, rng.permutation(classes)[: classes // 2])
    lesson = Known(known.points.take(~held_out), base.renumbered(known.labels[~held_out]))

    def placed(vectors: Vectors) -> list[Vectors]:
        return [own * own.shape[1] ** 0.5 for own in base.directions(vectors, lesson)]

    x, seen = placed(pool.vectors)
    params = _trained(seen, lesson.labels, rng)
    sample = np.sort(rng.permutation(len(x))[:_SAMPLE])
    tree = tree_of(params, x[sample])
    if count:
        found = fcluster(tree, count, "maxclust") - 1
    else:
        # About as many texts as the pool has, since a group's farthest pair grows with its size.
        rows = rng.permutation(np.flatnonzero(held_out))[: min(max(len(x), 5 * classes), _SAMPLE)]
        guide = tree_of(params, placed(known.points.vectors[rows])[0])
        found = fcluster(tree, _best_cut(guide, known.labels[rows]), "distance") - 1
    clusters = base.nearest(x, base.sums(x[sample], found))
    clusters[sample] = found
    return clusters
