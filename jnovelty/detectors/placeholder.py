"""PROSER (Zhou et al., 2021) on stored embeddings. Novelty is the best dummy's lead.

Embeddings are mixed ahead of a small network of the detector's own: ahead of a linear classifier,
mixing would only average the logits.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jnovelty.core.config import DetectorConfig
from jnovelty.detectors import descent
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.geometry import dot
from jnovelty.detectors.interface import Adjusts, ClassOutputs, Novelty, State
from jnovelty.training import placeholders
from jnovelty.training.head import standardised

_HIDDEN = 256  # units of the hidden layer
_BATCH = 128  # rows in a step
_RATE = 1e-3  # Adam's, at the first step
_EPOCHS = 5  # for each of the two losses
_FEWEST_STEPS = 100
_MOST_STEPS = 5_000
_ACCEPTED = 0.95  # the share of known texts that the paper's bias lets pass


class Placeholder(descent.PoolDetector, Adjusts):
    """A class's output is its logit in the detector's network."""

    published = True
    ranks_classes = False

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        pool = descent.pool(examples)
        rng = descent.generator(key)
        rows, width = pool.points.shape

        def draw() -> _Batch:
            labels = rng.integers(examples.classes, size=_BATCH)
            share = rng.beta(placeholders.CONCENTRATION, placeholders.CONCENTRATION)
            return _Batch(pool.draw(rng, labels), labels, share)

        params = _untrained(width, examples.classes, rng)
        steps = int(np.clip(_EPOCHS * rows // _BATCH, _FEWEST_STEPS, _MOST_STEPS))
        for loss in (_closed_loss, _open_loss):
            params = descent.minimise(loss, params, draw, steps, _RATE)
        return pool.state | params | {"bias": np.float32(0)}

    def adjust(self, state: State, novelty: Float[np.ndarray, " held_out"]) -> State:
        """Set the paper's bias: the dummy then wins, with a score above 0, on 5% of known texts."""
        return state | {"bias": np.float32(-np.quantile(novelty, _ACCEPTED))}

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        logits, _ = _network(state, standardised(state, features.embeddings))
        return logits

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        """Return the lead of the best dummy's biased logit over the best class's."""
        _, dummy_logit = _network(state, standardised(state, features.embeddings))
        return dummy_logit + state["bias"] - jnp.max(outputs, axis=1)


class _Batch(NamedTuple):
    """The rows of one training step."""

    points: Float[np.ndarray, "rows width"]
    labels: Int[np.ndarray, " rows"]
    share: float  # of each row, in its mixture with the row before


def _untrained(width: int, classes: int, rng: np.random.Generator) -> State:
    return {
        "up": rng.normal(0, width**-0.5, (width, _HIDDEN)).astype(np.float32),
        "shift": np.zeros(_HIDDEN, np.float32),
        "kernel": np.zeros((width + _HIDDEN, classes), np.float32),
        "offsets": np.zeros(classes, np.float32),
        "dummies": placeholders.untrained(width + _HIDDEN, rng),
    }


def _network(
    params: State, x: Float[Array, "rows width"]
) -> tuple[Float[Array, "rows classes"], Float[Array, " rows"]]:
    """Compute the known classes' logits, and the best dummy's."""
    x = descent.pulled_in(x)
    activations = jax.nn.gelu(dot(x, params["up"]) + params["shift"][None])
    hidden = jnp.concatenate([x, activations], axis=1)
    logits = dot(hidden, params["kernel"]) + params["offsets"][None]
    return logits, placeholders.best_dummy(params["dummies"], hidden)


def _closed_loss(params: State, batch: _Batch) -> Float[Array, ""]:
    """Return the cross-entropy among the known classes, which the training starts with."""
    logits, _ = _network(params, jnp.asarray(batch.points))
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels).mean()


def _open_loss(params: State, batch: _Batch) -> Float[Array, ""]:
    """Return PROSER's loss, on the rows themselves and on their mixtures."""
    points = jnp.asarray(batch.points)
    labels = jnp.asarray(batch.labels)
    mixtures = batch.share * points + (1 - batch.share) * jnp.roll(points, 1, axis=0)
    known_losses = placeholders.known_losses(*_network(params, points), labels)
    mixed_labels = (labels, jnp.roll(labels, 1))
    mixture_losses = placeholders.mixture_losses(*_network(params, mixtures), mixed_labels)
    return jnp.mean(known_losses + mixture_losses)
