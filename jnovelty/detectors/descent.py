"""What the detectors that learn by gradient on stored embeddings have in common."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jnovelty.core.predictions import Prediction
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.interface import OutputDetector, State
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
        """Each point's class, in the pool's numbering."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def starts(self) -> Int[np.ndarray, " classes"]:
        """The place of each class's first point."""
        return np.cumsum(self.sizes) - self.sizes

    def draw(
        self, rng: np.random.Generator, classes: Int[np.ndarray, "*shape"]
    ) -> Float[np.ndarray, "*shape width"]:
        """Draw a random example of each of these classes."""
        return self.points[self.starts[classes] + rng.integers(self.sizes[classes])]


class PoolDetector(OutputDetector):
    """A detector that learns on a `Pool`, and gives its outputs in the pool's numbering."""

    def predict(self, state: State, features: Features) -> Prediction:
        """Derive the prediction, and only then renumber it, so that no name settles a tie."""
        classes = state["classes"]
        outputs = self.outputs(state, features)
        novelty = self.novelty(state, features, outputs)
        nearest = self.nearest(state, features, outputs)
        return Prediction(novelty, classes[nearest], outputs[:, jnp.argsort(classes)])


def pool(examples: Examples, scaling: State | None = None) -> Pool:
    """Return the examples as a pool, standardised by `scaling` or else by their own spread."""
    embeddings = examples.features.embeddings
    _, first_rows = np.unique(examples.labels, return_index=True)
    classes = np.argsort(first_rows)
    labels = np.argsort(classes)[examples.labels]
    scaling = scaling or scaling_for(embeddings)
    points = standardised(scaling, embeddings[np.argsort(labels, kind="stable")])
    return Pool(points, np.bincount(labels), scaling | {"classes": classes.astype(np.int32)})


def pulled_in(x: Float[Array, "rows width"]) -> Float[Array, "rows width"]:
    """Shorten the rows that are longer than a typical example.

    A network's confidence would grow with the distance.
    """
    mean_squares = jnp.mean(x**2, axis=1, keepdims=True)
    return x * jax.lax.rsqrt(jnp.maximum(mean_squares, 1.0))


def dropout_factors(
    rng: np.random.Generator, dropout: float, *shape: int
) -> Float[np.ndarray, "*shape"]:
    """Draw a factor for each unit: 0 if it is dropped, and else what keeps the mean at 1."""
    return (rng.random(shape, np.float32) >= dropout) / np.float32(1 - dropout)


def generator(key: PRNGKeyArray) -> np.random.Generator:
    """Return a NumPy generator that is seeded by a JAX key."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def minimise(
    loss: Callable[[State, Any], Float[Array, ""]],
    params: State,
    draw: Callable[[], Any],
    steps: int,
    rate: float,
) -> State:
    """Run Adam on `steps` drawn batches of one shape, with the rate falling to 0."""
    params, moments = jax.device_put((params, optimiser.start(params)))
    step = devices.program(_step_function(loss), params)
    for number in range(steps):
        params, moments = step(params, moments, draw(), rate, number, steps)
    return params


@cache
def _step_function(loss: Callable[[State, Any], Float[Array, ""]]) -> Callable[..., Any]:
    """Return one step on this loss. It is cached, so that its compiled program is reused."""

    def step(params: State, moments: Any, batch: Any, rate: float, number: int, steps: int) -> Any:
        gradients = jax.grad(loss)(params, batch)
        current_rate = rate * optimiser.falling(number, steps)
        return optimiser.descend(params, gradients, moments, current_rate)

    return step
