"""What the detectors that learn by gradient on stored embeddings have in common."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jnovelty.detectors.base import Examples, State
from jnovelty.runtime import devices
from jnovelty.training import optimiser
from jnovelty.training.head import scaling_for, standardised


class Pool(NamedTuple):
    """Standardised examples, with classes numbered by first row so that names cannot matter."""

    points: Float[np.ndarray, "rows width"]  # sorted by class
    sizes: Int[np.ndarray, " classes"]
    state: State  # "centre" and "scale", and "classes" to undo the numbering

    @property
    def labels(self) -> Int[np.ndarray, " rows"]:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def starts(self) -> Int[np.ndarray, " classes"]:
        return np.cumsum(self.sizes) - self.sizes

    def draw(
        self, rng: np.random.Generator, classes: Int[np.ndarray, "*shape"]
    ) -> Float[np.ndarray, "*shape width"]:
        """A random example of each of these classes."""
        return self.points[self.starts[classes] + rng.integers(self.sizes[classes])]


def pool(examples: Examples, scaling: State | None = None) -> Pool:
    embeddings = examples.features.embeddings
    classes = np.argsort(np.unique(examples.labels, return_index=True)[1])
    labels = np.argsort(classes)[examples.labels]
    scaling = scaling or scaling_for(embeddings)
    points = standardised(scaling, embeddings[np.argsort(labels, kind="stable")])
    return Pool(points, np.bincount(labels), scaling | {"classes": classes.astype(np.int32)})


def pulled_in(x: Float[Array, "rows width"]) -> Float[Array, "rows width"]:
    """No longer than a typical example: a network's confidence would grow with the distance."""
    return x * jax.lax.rsqrt(jnp.maximum(jnp.mean(x**2, axis=1, keepdims=True), 1.0))


def kept(rng: np.random.Generator, dropout: float, *shape: int) -> Float[np.ndarray, "*shape"]:
    """Dropout's factors."""
    return (rng.random(shape, np.float32) >= dropout) / np.float32(1 - dropout)


def generator(key: PRNGKeyArray) -> np.random.Generator:
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


@cache
def _step(loss: Callable[[State, Any], Float[Array, ""]]) -> Callable[..., Any]:
    def step(params: State, moments: Any, batch: Any, rate: float, at: tuple[int, int]) -> Any:
        gradients = jax.grad(loss)(params, batch)
        return optimiser.descend(params, gradients, moments, rate * optimiser.falling(*at))

    return step


def minimise(
    loss: Callable[[State, Any], Float[Array, ""]],
    params: State,
    draw: Callable[[], Any],
    steps: int,
    rate: float,
) -> State:
    """Adam on `steps` drawn batches of one shape, with the rate falling to 0."""
    params, moments = jax.device_put((params, optimiser.start(params)))
    step = devices.program(_step(loss), params)
    for number in range(steps):
        params, moments = step(params, moments, draw(), rate, (number, steps))
    return params
