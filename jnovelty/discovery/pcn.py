"""Shu, Xu and Liu (2018): a network judges pairs, and complete linkage joins them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from scipy.cluster.hierarchy import complete, fcluster
from scipy.spatial.distance import squareform

from jnovelty.detectors import descent
from jnovelty.detectors.base import State, in_blocks
from jnovelty.discovery import base
from jnovelty.discovery.base import Clusters, Known, Points, Vectors
from jnovelty.training.head import scaling_for, standardised

FEWEST_CLASSES = 4
_HELD_OUT_CLASSES = 4
_HIDDEN = 128
_PAIRS = 256
_STEPS = 1_000
_RATE = 2e-3
_SAMPLE = 4_000  # every pair of these goes through the network


class _Pairs(NamedTuple):
    first: Float[Any, "pairs width"]
    second: Float[Any, "pairs width"]
    same: Float[Any, " pairs"]


def _logits(
    params: State, first: Float[Array, "... hidden"], second: Float[Array, "... hidden"]
) -> Float[Array, "..."]:
    """A dense layer on a concatenated pair is the sum of one on each half, which are given."""
    hidden = jax.nn.relu(first + second + params["shift"])
    return jnp.sum(hidden * params["out"], axis=-1) + params["bias"]


def _loss(params: State, pairs: _Pairs) -> Float[Array, ""]:
    logits = _logits(params, pairs.first @ params["first"], pairs.second @ params["second"])
    return optax.sigmoid_binary_cross_entropy(logits, pairs.same).mean()


def _trained(x: Vectors, labels: Clusters, rng: np.random.Generator) -> State:
    pool = descent.Pool(x[np.argsort(labels, kind="stable")], np.bincount(labels), {})
    classes, width, same = len(pool.sizes), x.shape[1], np.arange(_PAIRS) % 2

    def draw() -> _Pairs:
        first = rng.integers(classes, size=_PAIRS)
        second = (first + (1 - same) * rng.integers(1, classes, _PAIRS)) % classes
        return _Pairs(pool.draw(rng, first), pool.draw(rng, second), same.astype(np.float32))

    # With opposite halves it starts as a distance, which carries over to classes it has not seen.
    half = rng.normal(0, width**-0.5, (width, _HIDDEN)).astype(np.float32)
    params = {
        "first": half,
        "second": -half,
        "shift": np.zeros(_HIDDEN, np.float32),
        "out": np.full(_HIDDEN, -10 / _HIDDEN, np.float32),
        "bias": np.float32(4),
    }
    return descent.minimise(_loss, params, draw, _STEPS, _RATE)


@jax.jit
def _against_all(state: State, first: Float[Array, "rows hidden"]) -> Float[Array, "rows all"]:
    return jax.lax.map(lambda row: _logits(state, row, state["all"]), first)


def _tree(params: State, x: Vectors) -> Float[np.ndarray, "merges 4"]:
    """Heights are 1 - p(same), averaged over both orders, in float64 so that few round to 1."""
    state = params | {"all": x @ params["second"]}
    logits = in_blocks(_against_all, state, x @ np.asarray(params["first"])).astype(np.float64)
    apart = np.exp(-np.logaddexp(0, logits))
    return complete(squareform((apart + apart.T) / 2, checks=False))


def cluster(pool: Points, known: Known, count: int | None, rng: np.random.Generator) -> Clusters:
    scaling, classes = scaling_for(known.points.vectors), known.labels.max() + 1
    x, seen = (standardised(scaling, points.vectors) for points in (pool, known.points))
    groups = min(_HELD_OUT_CLASSES, classes // 2)
    held_out = np.isin(known.labels, rng.permutation(classes)[:groups])
    params = _trained(seen[~held_out], base.renumbered(known.labels[~held_out]), rng)
    sample = np.sort(rng.permutation(len(x))[:_SAMPLE])
    tree = _tree(params, x[sample])
    if count:
        found = fcluster(tree, count, "maxclust") - 1
    else:
        # Halfway between the merge that leaves as many groups as classes, and the next.
        heights = np.append(0, _tree(params, seen[held_out][:_SAMPLE])[:, 2])
        found = fcluster(tree, heights[-groups:][:2].mean(), "distance") - 1
    clusters = base.nearest(x, base.sums(x[sample], found))
    clusters[sample] = found
    return clusters
