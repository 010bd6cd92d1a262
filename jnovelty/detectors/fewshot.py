"""Class prototypes learned in episodes, scored by SnaTCHer's consistency (Jeong et al., 2021).

Self-attention adapts the set of prototypes. A known text can stand in for its class's prototype
and leave the adapted set much as it was; a novel one cannot. Each episode also has classes with
no prototype, on which PEELER's loss (Liu et al., 2020) asks for an even guess.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jnovelty.core.config import DetectorConfig
from jnovelty.detectors import descent
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.geometry import dot, squared_distances
from jnovelty.detectors.interface import ClassOutputs, Novelty, State
from jnovelty.training.head import standardised

_WAYS = 20  # the most classes with a prototype in an episode
_OPEN_WAYS = 5  # the most classes without one
_SHOTS = 5  # examples that make a prototype
_QUERIES = 5  # examples of each class that an episode classifies
_OPEN_WEIGHT = 0.5  # of PEELER's loss, beside the cross-entropy
_ATTENTION_WIDTH = 64  # of the queries, keys and values
_RATE = 1e-3  # Adam's, at the first step
_FEWEST_STEPS = 100
_MOST_STEPS = 5_000


class FewShot(descent.PoolDetector):
    """A class's output is minus the squared distance to its adapted prototype."""

    ranks_classes = False

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        pool = descent.pool(examples)
        rng = descent.generator(key)
        rows, width = pool.points.shape
        open_ways = min(_OPEN_WAYS, examples.classes // 3)
        ways = min(_WAYS, examples.classes - open_ways)

        def draw() -> _Episode:
            classes = rng.permutation(examples.classes)[: ways + open_ways, None]
            support = pool.draw(rng, classes[:ways].repeat(_SHOTS, axis=1))
            queries = pool.draw(rng, classes.repeat(_QUERIES, axis=1))
            return _Episode(support, queries)

        steps = int(np.clip(rows // 10, _FEWEST_STEPS, _MOST_STEPS))
        params = descent.minimise(_loss, _untrained(width, rng), draw, steps, _RATE)
        means = np.add.reduceat(pool.points, pool.starts) / pool.sizes[:, None]
        return pool.state | params | {"prototypes": _project(params, jnp.asarray(means))}

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        prototypes = state["prototypes"]
        adapted = _adapted(state, prototypes, dot(prototypes, state["qkv"]))
        x = _project(state, standardised(state, features.embeddings))
        return -squared_distances(x, adapted)

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        """Return how far the adapted set moves when a row replaces its nearest prototype."""
        prototypes = state["prototypes"]
        qkv = dot(prototypes, state["qkv"])
        adapted = _adapted(state, prototypes, qkv)

        def movement(row: tuple[Array, Array, Array]) -> Float[Array, ""]:
            point, point_qkv, label = row
            moved = _adapted(state, prototypes.at[label].set(point), qkv.at[label].set(point_qkv))
            return jnp.sum((moved - adapted) ** 2) / len(point)

        x = _project(state, standardised(state, features.embeddings))
        nearest = self.nearest(state, features, outputs)
        # A row at a time: each needs a classes-by-classes array.
        return jax.lax.map(movement, (x, dot(x, state["qkv"]), nearest))


class _Episode(NamedTuple):
    """The examples of one step. The queries of the classes with no support come last."""

    support: Float[np.ndarray, "ways shots width"]
    queries: Float[np.ndarray, "ways+open_ways queries width"]


def _untrained(width: int, rng: np.random.Generator) -> State:
    """Return parameters with which neither the projection nor the attention changes anything."""
    return {
        "projection": np.zeros((width, width), np.float32),
        "qkv": rng.normal(0, width**-0.5, (width, 3 * _ATTENTION_WIDTH)).astype(np.float32),
        "mix": np.zeros((_ATTENTION_WIDTH, width), np.float32),
        "gain": np.ones((), np.float32),
    }


def _project(params: State, x: Float[Array, "rows width"]) -> Float[Array, "rows width"]:
    return x + dot(x, params["projection"])


def _adapted(
    params: State,
    prototypes: Float[Array, "classes width"],
    qkv: Float[Array, "classes 3*attention"],
) -> Float[Array, "classes width"]:
    """Apply FEAT's set transform: one head of self-attention, a residual and a layer norm."""
    queries, keys, values = jnp.split(qkv, 3, axis=1)
    attention = jax.nn.softmax(dot(queries, keys.T) * _ATTENTION_WIDTH**-0.5)
    x = prototypes + dot(dot(attention, values), params["mix"])
    # The norm keeps the mean, or the one coordinate of the narrowest vectors would be lost.
    return x * jax.lax.rsqrt(jnp.mean(x**2, axis=1, keepdims=True) + 1e-6) * params["gain"]


def _loss(params: State, episode: _Episode) -> Float[Array, ""]:
    """Return the cross-entropy of the known queries, less the weighted entropy of the others."""
    ways, _, width = episode.support.shape
    prototypes = _project(params, jnp.mean(episode.support, axis=1))
    adapted = _adapted(params, prototypes, dot(prototypes, params["qkv"]))
    queries = _project(params, jnp.reshape(episode.queries, (-1, width)))
    # FEAT's temperature is 64 at a width of 640.
    logits = -squared_distances(queries, adapted) * 10 / width
    known_logits, open_logits = jnp.split(logits, [ways * _QUERIES])
    labels = jnp.repeat(jnp.arange(ways), _QUERIES)
    closed_loss = optax.softmax_cross_entropy_with_integer_labels(known_logits, labels).mean()
    negentropy = jnp.sum(jax.nn.softmax(open_logits) * jax.nn.log_softmax(open_logits))
    return closed_loss + _OPEN_WEIGHT * negentropy / max(len(open_logits), 1)
