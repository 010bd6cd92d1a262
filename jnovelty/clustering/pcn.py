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

FEWEST_CLASSES = 4  # half of the known classes train the network, and half choose the cut
_AXES = 256  # along which the untrained network measures distance
_PAIRS = 256  # in a batch
# With more training than this, the network learns the known classes, and takes all others for one.
_STEPS = 200
_LEARNING_RATE = 1e-4
# The most groups that the cut may leave for each held-out class. With no such bound, broad classes
# are best recovered in many pieces. Chosen on the training splits of the intent sets.
_MOST_GROUPS = 1.5
# A group is taken for strays if it has under this share of the rows that a typical row's group
# has. Chosen likewise.
_STRAY_SHARE = 0.2
_SAMPLE = 4_000  # the most rows in a tree: every pair of them goes through the network


class _Pairs(NamedTuple):
    """A batch of pairs of rows."""

    first: Float[Any, "pairs width"]
    second: Float[Any, "pairs width"]
    same: Float[Any, " pairs"]  # 1 where both are of one class


def cluster(pool: Points, known: Known, count: int | None, rng: np.random.Generator) -> Clusters:
    """Group the pool with a network that is trained on half of the known classes.

    Without a `count`, the tree is cut at the height that best recovers the other half, and
    the small groups of strays then join the large ones.
    """
    classes = known.labels.max() + 1
    held_out = np.isin(known.labels, rng.permutation(classes)[: classes // 2])
    training = Known(known.points.take(~held_out), base.renumbered(known.labels[~held_out]))
    vectors, training_vectors = _network_inputs(pool.vectors, training)
    params = _train_network(training_vectors, training.labels, rng)

    sample = np.sort(rng.permutation(len(vectors))[:_SAMPLE])
    distances = _distances(params, vectors[sample])
    tree = _tree(distances)
    if count:
        sample_clusters = fcluster(tree, count, "maxclust") - 1
    else:
        # About as many texts as the pool has, since a group's farthest pair grows with its size.
        guide_size = min(max(len(vectors), 5 * classes), _SAMPLE)
        guide_rows = rng.permutation(np.flatnonzero(held_out))[:guide_size]
        guide_vectors, _ = _network_inputs(known.points.vectors[guide_rows], training)
        height = _best_cut(tree_of(params, guide_vectors), known.labels[guide_rows])
        sample_clusters = fcluster(tree, height, "distance") - 1
        sample_clusters = _with_strays_joined(sample_clusters, distances, height)
    return base.extend_to_all(vectors, sample, sample_clusters)


def _network_inputs(vectors: Vectors, training: Known) -> tuple[Vectors, Vectors]:
    """Return the `base.directions` of both, with coordinates of about unit size."""
    vectors, training_vectors = base.directions(vectors, training)
    scale = vectors.shape[1] ** 0.5
    return vectors * scale, training_vectors * scale


def _loss(params: State, batch: _Pairs) -> Float[Array, ""]:
    """Compute the mean cross-entropy of the network's verdicts on a batch of pairs."""
    logits = pairs.logits(params, batch.first @ params["first"], batch.second @ params["second"])
    return optax.sigmoid_binary_cross_entropy(logits, batch.same).mean()


def _distance_network(width: int, rng: np.random.Generator) -> State:
    """Build a network that gives the L1 distance along random orthogonal axes.

    Each axis has a hidden unit for each sign.
    """
    padded_width = max(width, _AXES)
    orthogonal, _ = np.linalg.qr(rng.standard_normal((padded_width, _AXES), np.float32))
    axes = orthogonal[:width]
    first = np.hstack([axes, -axes]) * (padded_width / width) ** 0.5
    return {
        "first": first,
        "second": -first,
        "shift": np.zeros(2 * _AXES, np.float32),
        "out": np.full(2 * _AXES, -5 / _AXES, np.float32),
        "bias": np.full(1, 4, np.float32),
    }


def _train_network(vectors: Vectors, labels: Clusters, rng: np.random.Generator) -> State:
    """Train the network on batches in which every other pair is of one class."""
    by_class = descent.Pool(vectors[np.argsort(labels, kind="stable")], np.bincount(labels), {})
    classes = len(by_class.sizes)
    same = np.arange(_PAIRS) % 2

    def draw_pairs() -> _Pairs:
        first_classes = rng.integers(classes, size=_PAIRS)
        other_classes = (first_classes + rng.integers(1, classes, _PAIRS)) % classes
        second_classes = np.where(same, first_classes, other_classes)
        first = by_class.draw(rng, first_classes)
        second = by_class.draw(rng, second_classes)
        return _Pairs(first, second, same.astype(np.float32))

    untrained = _distance_network(vectors.shape[1], rng)
    return descent.minimise(_loss, untrained, draw_pairs, _STEPS, _LEARNING_RATE)


def _against_all(state: State, first: Float[Array, "rows hidden"]) -> Float[Array, "rows all"]:
    """Compute the logit of each of these rows with each row of `state["all"]`."""
    return jax.lax.map(lambda row: pairs.logits(state, row[None], state["all"]), first)


def tree_of(params: State, vectors: Vectors) -> Float[np.ndarray, "merges 4"]:
    """Join the rows by complete linkage on the network's distances."""
    return _tree(_distances(params, vectors))


def _tree(distances: Float[np.ndarray, "rows rows"]) -> Float[np.ndarray, "merges 4"]:
    """Return SciPy's linkage matrix for complete linkage."""
    return complete(squareform(distances, checks=False))


def _distances(params: State, vectors: Vectors) -> Float[np.ndarray, "rows rows"]:
    """Compute 1 - p(same), averaged over both orders, in float64 so that few round to 1."""
    state = params | {"all": vectors @ params["second"]}
    first = vectors @ np.asarray(params["first"])
    logits = in_blocks(_against_all, state, first).astype(np.float64)
    distances = np.exp(-np.logaddexp(0, logits))
    return (distances + distances.T) / 2


def _with_strays_joined(
    clusters: Clusters, distances: Float[np.ndarray, "rows rows"], height: float
) -> Clusters:
    """Join each small group to the nearest large one, if their mean distance is within `height`.

    Complete linkage keeps a class's outlying rows from it for the sake of one distant pair.
    """
    sizes = base.group_sizes(clusters)
    is_large = sizes >= _STRAY_SHARE * sizes[clusters].mean()
    totals = base.sums(base.sums(distances, clusters).T, clusters)
    to_large = np.where(is_large[None], totals / np.outer(sizes, sizes), np.inf)
    joins = ~is_large & (to_large.min(axis=1) <= height)
    new_groups = np.where(joins, to_large.argmin(axis=1), np.arange(len(sizes)))
    return base.renumbered(new_groups[clusters])


def cut(tree: Float[np.ndarray, "merges 4"], classes: int) -> float:
    """Return the height halfway between the merge that leaves `classes` groups, and the next."""
    last_heights = np.append(0, tree[:, 2])[-classes:]
    return last_heights[:2].mean()


def _best_cut(tree: Float[np.ndarray, "merges 4"], labels: Clusters) -> float:
    """Return the height at which the tree's groups agree best with the labels.

    Complete linkage joins some classes before it has joined others' strays, so the best cut
    may leave more groups than there are classes, up to `_MOST_GROUPS` times as many.
    """
    from sklearn.metrics import adjusted_rand_score  # takes a second to import

    def agreement(height: float) -> float:
        return adjusted_rand_score(labels, fcluster(tree, height, "distance"))

    classes = len(set(labels))
    counts = np.unique(np.linspace(classes, _MOST_GROUPS * classes, 16).astype(int))
    heights = [cut(tree, count) for count in np.minimum(counts, len(labels))]
    return max(heights, key=agreement)
