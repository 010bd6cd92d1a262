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
from jnovelty.core.predictions import Prediction
from jnovelty.detectors import descent
from jnovelty.detectors.blocks import padded
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.geometry import dot
from jnovelty.detectors.interface import BaseDetector, State, Updates
from jnovelty.runtime import devices
from jnovelty.training.head import standardised

_NEIGHBOURS = 5  # examples of a class that a text is matched with
_CANDIDATES = 10  # classes that get a logit. In training, a text's own and the nine nearest others
_HIDDEN = 256  # units of the matcher's hidden layer
_DROPOUT = 0.5  # the share of those units that a step drops
_BATCH = 16  # texts in a step
_RATE = 3e-3  # Adam's, at the first step
_EPOCHS = 2
_FEWEST_STEPS = 100
_MOST_STEPS = 2_000
_SIGNS = np.array([-1, 1], np.float32)
# These lie outside the range of a cosine, and so force a place in a ranking.
_FIRST = 2.0  # a training text's own class
_ITSELF = -2.0  # a training text, among its neighbours
_OTHER_CLASS = -3.0  # an example of another class than the candidate


class L2ac(BaseDetector, Updates):
    """It judges only a row's candidate classes, so it has no output for every class."""

    published = True

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        rows, width = examples.features.embeddings.shape
        rng = descent.generator(key)
        pool = _rotated_pool(examples, {"signs": rng.choice(_SIGNS, width)})
        memory = jax.device_put(_memory(pool))
        rank = devices.program(_ranked, memory)

        def draw() -> _Batch:
            labels = rng.integers(examples.classes, size=_BATCH)
            queries = _unit(pool.draw(rng, labels))
            factors = descent.dropout_factors(rng, _DROPOUT, _BATCH, 1, 1, _HIDDEN)
            neighbours = np.asarray(rank(memory, queries, labels)[0])
            # With a few classes, and not the paper's 900, the matcher would learn where they lie,
            # and reject any that is added. Shuffled coordinates leave it only likeness to learn.
            order = rng.permutation(width)
            signs = rng.choice(_SIGNS, width)
            return _Batch(queries[:, order] * signs, neighbours[..., order] * signs, factors)

        steps = int(np.clip(_EPOCHS * rows // _BATCH, _FEWEST_STEPS, _MOST_STEPS))
        params = descent.minimise(_loss, _untrained(width, rng), draw, steps, _RATE)
        return pool.state | memory | params

    def update(self, state: State, examples: Examples) -> State:
        """Store other examples, in the coordinates that the matcher learned."""
        pool = _rotated_pool(examples, jax.device_get(state))
        return pool.state | _memory(pool)

    def predict(self, state: State, features: Features) -> Prediction:
        x = standardised(state, features.embeddings)
        queries = _unit(_rotated(state, x, jax.scipy.fft.dct))
        neighbours, candidates = _ranked(state, queries, None)
        logits = _logits(state, _Batch(queries, neighbours, dropout_factors=1.0))
        best = jnp.argmax(logits, axis=1)
        nearest = jnp.take_along_axis(candidates, best[:, None], axis=1)[:, 0]
        return Prediction(-jnp.max(logits, axis=1), state["classes"][nearest])


class _Batch(NamedTuple):
    """Texts, with the examples that they are matched with."""

    queries: Float[Any, "rows width"]
    neighbours: Float[Any, "rows candidates neighbours width"]  # in training, its own class first
    dropout_factors: Float[Any, "rows 1 1 hidden"]


def _untrained(width: int, rng: np.random.Generator) -> State:
    """Return the first parameters.

    The aggregator starts as a running mean of the scores, so that the matcher learns at once.
    """
    gates = np.zeros((2, 3, 4))  # two directions; weights of the score and the output, and biases
    gates[:, 0, 3] = 2.0
    gates[:, 2] = (0.0, 1.0, 1.0, -1.0)
    return {
        "up": rng.normal(0, (2 * width) ** -0.5, (2 * width, _HIDDEN)),
        "shift": np.zeros(_HIDDEN),
        "down": np.zeros(_HIDDEN),
        "offset": np.zeros(()),
        "gates": gates,
        "out": np.array([5.0, 5.0, 0.0]),
    }


def _unit(x: Float[Any, "rows width"]) -> Float[Any, "rows width"]:
    """Scale each row to length 1."""
    return x / ((x**2).sum(axis=1, keepdims=True) + 1e-12) ** 0.5


def _rotated(
    state: State, x: Float[Any, "rows width"], dct: Callable[..., Any]
) -> Float[Any, "rows width"]:
    """Apply a fixed rotation, by SciPy's `dct` or JAX's.

    The matcher adds up |query - neighbour|, in which one large coordinate would drown.
    """
    if "signs" not in state:  # a model that an earlier release saved
        return x
    return dct(x * state["signs"][None], norm="ortho")


def _rotated_pool(examples: Examples, state: State) -> descent.Pool:
    """Return the examples as a rotated pool, standardised as `state` is if it was fitted."""
    scaling = state if "centre" in state else None
    pool = descent.pool(examples, scaling)
    points = _rotated(state, pool.points, scipy.fft.dct)
    return pool._replace(points=points, state=state | pool.state)


def _memory(pool: descent.Pool) -> State:
    """Return what the ranker searches: the examples and the classes' means, as unit vectors."""
    points = _unit(pool.points)
    return {
        "means": _unit(np.add.reduceat(points, pool.starts)),
        "points": padded(points, 0),
        "labels": padded(pool.labels, -1),
    }


def _ranked(
    memory: State, x: Float[Array, "rows width"], labels: Int[Array, " rows"] | None
) -> tuple[Float[Array, "rows candidates neighbours width"], Int[Array, "rows candidates"]]:
    """Return the nearest examples of each candidate class, the nearest last, and those classes.

    The candidates are the classes with the nearest means. In training, a text's class in `labels`
    comes first, and a text is not its own neighbour.
    """
    to_means = dot(x, memory["means"].T)
    to_points = dot(x, memory["points"].T)
    if labels is not None:
        to_means = to_means.at[jnp.arange(len(x)), labels].set(_FIRST)
        to_points = jnp.where(to_points > 1 - 1e-5, _ITSELF, to_points)
    _, candidates = jax.lax.top_k(to_means, min(_CANDIDATES, to_means.shape[1]))
    is_member = memory["labels"][None, None] == candidates[:, :, None]
    to_members = jnp.where(is_member, to_points[:, None], _OTHER_CLASS)
    # Flat, since top_k sorts an array of three axes whole.
    cosines, rows = jax.lax.top_k(to_members.reshape(candidates.size, -1), _NEIGHBOURS)
    rows = jnp.where(cosines > _ITSELF, rows, rows[:, :1])  # a small class repeats its nearest
    nearest_last = rows[:, ::-1].reshape(*candidates.shape, -1)
    return memory["points"][nearest_last], candidates


def _lstm(gates: Float[Array, "3 4"], scores: Float[Array, "steps ..."]) -> Float[Array, "..."]:
    """Return the last output of an LSTM with one unit."""

    def step(carry: tuple[Array, Array], score: Array) -> tuple[tuple[Array, Array], None]:
        output, cell = carry
        input_gate, forget_gate, output_gate, candidate = (
            of_score * score + of_output * output + bias for of_score, of_output, bias in gates.T
        )
        cell = jax.nn.sigmoid(forget_gate) * cell + jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
        output = jax.nn.sigmoid(output_gate) * jnp.tanh(cell)
        return (output, cell), None

    zeros = jnp.zeros_like(scores[0])
    (last_output, _), _ = jax.lax.scan(step, (zeros, zeros), scores)
    return last_output


def _match_scores(params: State, batch: _Batch) -> Float[Array, "rows candidates neighbours"]:
    """Score each pair of a text and a neighbour, from 0 to 1."""
    queries = batch.queries[:, None, None]
    neighbours = batch.neighbours
    pairs = jnp.concatenate([jnp.abs(queries - neighbours), queries + neighbours], axis=-1)
    pairs = pairs * queries.shape[-1] ** 0.5
    hidden = jax.nn.relu(dot(pairs, params["up"]) + params["shift"][None, None, None])
    return jax.nn.sigmoid(dot(hidden * batch.dropout_factors, params["down"]) + params["offset"])


def _logits(params: State, batch: _Batch) -> Float[Array, "rows candidates"]:
    """Aggregate each candidate's scores into its logit, by an LSTM in each direction."""
    scores = jnp.moveaxis(_match_scores(params, batch), -1, 0)
    last_outputs = jax.vmap(_lstm)(params["gates"], jnp.stack([scores, scores[::-1]]))
    out = params["out"]
    return out[0] * last_outputs[0] + out[1] * last_outputs[1] + out[2]


def _loss(params: State, batch: _Batch) -> Float[Array, ""]:
    """Return the binary cross-entropy, in which a text's class weighs as much as all the others."""
    logits = _logits(params, batch)
    candidates = logits.shape[1]
    losses = optax.sigmoid_binary_cross_entropy(logits, jnp.arange(candidates)[None] == 0)
    return losses[:, 0].mean() + losses[:, 1:].sum(axis=1).mean() / max(candidates - 1, 1)
