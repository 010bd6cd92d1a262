"""A classifier with one hidden layer, which `doc` and `adb` put on the stored embeddings."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jnovelty.detectors import descent
from jnovelty.detectors.base import State, dot, in_blocks

_BATCH = 128
_RATE = 2e-3


class Batch(NamedTuple):
    points: Float[Any, "rows width"]
    labels: Int[Any, " rows"]
    kept: Float[Any, "rows hidden"]  # dropout's factors


def hidden(params: State, x: Float[Array, "rows width"]) -> Float[Array, "rows hidden"]:
    return jax.nn.relu(dot(descent.pulled_in(x), params["up"]) + params["shift"][None])


def logits(params: State, z: Float[Array, "rows hidden"]) -> Float[Array, "rows classes"]:
    return dot(z, params["kernel"]) + params["offsets"][None]


def all_hidden(
    params: State, x: Float[np.ndarray, "rows width"]
) -> Float[np.ndarray, "rows hidden"]:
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
    (rows, width), classes = pool.points.shape, len(pool.sizes)

    def draw() -> Batch:
        labels = rng.integers(classes, size=_BATCH)
        return Batch(pool.draw(rng, labels), labels, descent.kept(rng, dropout, _BATCH, size))

    params = {
        "up": rng.normal(0, width**-0.5, (width, size)).astype(np.float32),
        "shift": np.zeros(size, np.float32),
        "kernel": np.zeros((size, classes), np.float32),
        "offsets": np.full(classes, offset, np.float32),
    }
    steps = int(np.clip(epochs * rows // _BATCH, 150, 10_000))
    return descent.minimise(loss, params, draw, steps, _RATE)
