"""A classifier with one hidden layer, which `doc` and `adb` put on the stored embeddings."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jnovelty.detectors import descent
from jnovelty.detectors.blocks import in_blocks
from jnovelty.detectors.geometry import dot
from jnovelty.detectors.interface import State

_BATCH = 128  # rows in a step
_RATE = 2e-3  # Adam's, at the first step
_FEWEST_STEPS = 150
_MOST_STEPS = 10_000


class Batch(NamedTuple):
    """The rows of one training step."""

    points: Float[Any, "rows width"]
    labels: Int[Any, " rows"]
    dropout_factors: Float[Any, "rows hidden"]


def hidden(params: State, x: Float[Array, "rows width"]) -> Float[Array, "rows hidden"]:
    """Compute the hidden layer of standardised embeddings."""
    return jax.nn.relu(dot(descent.pulled_in(x), params["up"]) + params["shift"][None])


def logits(params: State, z: Float[Array, "rows hidden"]) -> Float[Array, "rows classes"]:
    """Compute the logits from the hidden layer."""
    return dot(z, params["kernel"]) + params["offsets"][None]


def training_logits(params: State, batch: Batch) -> Float[Array, "rows classes"]:
    """Compute a batch's logits, with dropout."""
    return logits(params, hidden(params, batch.points) * batch.dropout_factors)


def all_hidden(
    params: State, x: Float[np.ndarray, "rows width"]
) -> Float[np.ndarray, "rows hidden"]:
    """Compute the hidden layer of any number of rows, block by block."""
    return in_blocks(hidden, params, x)


def trained(
    loss: Callable[[State, Batch], Float[Array, ""]],
    pool: descent.Pool,
    rng: np.random.Generator,
    size: int,
    dropout: float,
    offset: float = 0.0,
    epochs: int = 10,
) -> State:
    """Train a network of `size` hidden units on balanced batches. Its logits start at `offset`."""
    rows, width = pool.points.shape
    classes = len(pool.sizes)

    def draw() -> Batch:
        labels = rng.integers(classes, size=_BATCH)
        points = pool.draw(rng, labels)
        return Batch(points, labels, descent.dropout_factors(rng, dropout, _BATCH, size))

    params = {
        "up": rng.normal(0, width**-0.5, (width, size)).astype(np.float32),
        "shift": np.zeros(size, np.float32),
        "kernel": np.zeros((size, classes), np.float32),
        "offsets": np.full(classes, offset, np.float32),
    }
    steps = int(np.clip(epochs * rows // _BATCH, _FEWEST_STEPS, _MOST_STEPS))
    return descent.minimise(loss, params, draw, steps, _RATE)
