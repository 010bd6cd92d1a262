"""L2AC (Xu, Liu, Shu and Yu, 2019): a learned judge of whether a text belongs with some examples.

The ranker finds each class's nearest examples, the matcher scores each pair, and the aggregator
turns a class's scores into its logit. None of them is tied to a class, so classes come and go with
no training. Novelty is minus the best logit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jnovelty.core.config import DetectorConfig
from jnovelty.detectors import descent
from jnovelty.detectors.base import Detector, Examples, Features, Scores, State, dot, padded
from jnovelty.runtime import devices
from jnovelty.training.head import standardised

_NEIGHBOURS = 5
_CANDIDATES = 10  # in training, a text's own class and the nine nearest others
_HIDDEN = 256
_DROPOUT = 0.5
_BATCH = 16
_RATE = 3e-3
_SIGNS = np.array([-1, 1], np.float32)


class _Batch(NamedTuple):
    queries: Float[Any, "rows width"]
    neighbours: Float[Any, "rows candidates neighbours width"]  # the own class first
    kept: Float[Any, "rows 1 1 hidden"]


def _unit(x: Float[Any, "rows width"]) -> Float[Any, "rows width"]:
    return x / ((x**2).sum(axis=1, keepdims=True) + 1e-12) ** 0.5


def _spread(
    state: State, x: Float[Any, "rows width"], dct: Callable[..., Any]
) -> Float[Any, "rows width"]:
    """A fixed rotation. The matcher adds up |q - a|, in which one large coordinate would drown."""
    if "signs" not in state:  # a model that an earlier release saved
        return x
    return dct(x * state["signs"][None], norm="ortho")


def _pool(examples: Examples, state: State) -> descent.Pool:
    pool = descent.pool(examples, state if "centre" in state else None)
    return pool._replace(
        points=_spread(state, pool.points, scipy.fft.dct), state=state | pool.state
    )


def _ranked(
    memory: State, x: Float[Array, "rows width"], own: Int[Array, " rows"] | None
) -> tuple[Float[Array, "rows candidates neighbours width"], Int[Array, "rows candidates"]]:
    """The classes with the nearest means, and the nearest examples of each, the nearest last.

    In training, the `own` class comes first, and a text is not its own neighbour.
    """
    closeness, similarity = dot(x, memory["means"].T), dot(x, memory["points"].T)
    if own is not None:
        closeness = closeness.at[jnp.arange(len(x)), own].set(2.0)
        similarity = jnp.where(similarity > 1 - 1e-5, -2.0, similarity)
    _, classes = jax.lax.top_k(closeness, min(_CANDIDATES, closeness.shape[1]))
    among = jnp.where(
        memory["labels"][None, None] == classes[:, :, None], similarity[:, None], -3.0
    )
    # Flat, since top_k sorts an array of three axes whole.
    found, rows = jax.lax.top_k(among.reshape(classes.size, -1), _NEIGHBOURS)
    rows = jnp.where(found > -2, rows, rows[:, :1])  # a small class repeats its nearest
    return memory["points"][rows[:, ::-1].reshape(*classes.shape, -1)], classes


def _lstm(gates: Float[Array, "3 4"], scores: Float[Array, "steps ..."]) -> Float[Array, "..."]:
    """The last output of an LSTM with one unit."""

    def step(state: tuple[Array, Array], score: Array) -> tuple[tuple[Array, Array], None]:
        output, cell = state
        take, hold, show, new = (a * score + b * output + c for a, b, c in gates.T)
        cell = jax.nn.sigmoid(hold) * cell + jax.nn.sigmoid(take) * jnp.tanh(new)
        return (jax.nn.sigmoid(show) * jnp.tanh(cell), cell), None

    zeros = jnp.zeros_like(scores[0])
    return jax.lax.scan(step, (zeros, zeros), scores)[0][0]


def _logits(params: State, batch: _Batch) -> Float[Array, "rows candidates"]:
    q, a = batch.queries[:, None, None], batch.neighbours
    pairs = jnp.concatenate([jnp.abs(q - a), q + a], axis=-1) * q.shape[-1] ** 0.5
    hidden = jax.nn.relu(dot(pairs, params["up"]) + params["shift"][None, None, None]) * batch.kept
    scores = jnp.moveaxis(jax.nn.sigmoid(dot(hidden, params["down"]) + params["offset"]), -1, 0)
    both = jax.vmap(_lstm)(params["gates"], jnp.stack([scores, scores[::-1]]))
    return params["out"][0] * both[0] + params["out"][1] * both[1] + params["out"][2]


def _loss(params: State, batch: _Batch) -> Float[Array, ""]:
    logits = _logits(params, batch)
    losses = optax.sigmoid_binary_cross_entropy(logits, jnp.arange(logits.shape[1])[None] == 0)
    return losses[:, 0].mean() + losses[:, 1:].sum(axis=1).mean() / max(logits.shape[1] - 1, 1)


def _memory(pool: descent.Pool) -> State:
    points = _unit(pool.points)
    return {
        "means": _unit(np.add.reduceat(points, pool.starts)),
        "points": padded(points, 0),
        "labels": padded(pool.labels, -1),
    }


def _fit(examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
    (rows, width), rng = examples.features.embeddings.shape, descent.generator(key)
    pool = _pool(examples, {"signs": rng.choice(_SIGNS, width)})
    memory = jax.device_put(_memory(pool))
    ranked = devices.program(_ranked, memory)

    def draw() -> _Batch:
        labels = rng.integers(examples.classes, size=_BATCH)
        queries = _unit(pool.draw(rng, labels))
        kept = descent.kept(rng, _DROPOUT, _BATCH, 1, 1, _HIDDEN)
        neighbours = np.asarray(ranked(memory, queries, labels)[0])
        # With a few classes rather than the paper's 900, the matcher would learn where they lie,
        # and reject any that is added. Shuffled coordinates leave it only likeness to learn.
        order, signs = rng.permutation(width), rng.choice(_SIGNS, width)
        return _Batch(queries[:, order] * signs, neighbours[..., order] * signs, kept)

    # The aggregator starts as a running mean of the scores, so that the matcher learns at once.
    gates = np.zeros((2, 3, 4))
    gates[:, 0, 3], gates[:, 2] = 2.0, (0.0, 1.0, 1.0, -1.0)
    params = {
        "up": rng.normal(0, (2 * width) ** -0.5, (2 * width, _HIDDEN)),
        "shift": np.zeros(_HIDDEN),
        "down": np.zeros(_HIDDEN),
        "offset": np.zeros(()),
        "gates": gates,
        "out": np.array([5.0, 5.0, 0.0]),
    }
    steps = int(np.clip(2 * rows // _BATCH, 100, 2_000))
    return pool.state | memory | descent.minimise(_loss, params, draw, steps, _RATE)


def _update(state: State, examples: Examples) -> State:
    """Other examples, in the coordinates that the matcher learned."""
    pool = _pool(examples, jax.device_get(state))
    return pool.state | _memory(pool)


def _score(state: State, features: Features) -> Scores:
    x = _unit(_spread(state, standardised(state, features.embeddings), jax.scipy.fft.dct))
    neighbours, classes = _ranked(state, x, None)
    logits = _logits(state, _Batch(x, neighbours, 1.0))
    best = jnp.take_along_axis(classes, jnp.argmax(logits, axis=1)[:, None], axis=1)[:, 0]
    return -jnp.max(logits, axis=1), state["classes"][best]


L2AC = Detector(("embeddings",), _fit, _score, update=_update, published=True)
