"""Detectors whose outputs are the head's logits. They differ only in their novelty.

All but `energy` and `random` are those of the NoveltyTask paper (Varshney et al., 2023).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray
from scipy.special import softmax

from jnovelty.core.config import DetectorConfig
from jnovelty.detectors.blocks import LARGE_BLOCK
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.geometry import dot, whitener
from jnovelty.detectors.interface import Classes, ClassOutputs, Novelty, OutputDetector, State

# Probabilities sum to 1, so their covariance is singular. This much keeps that direction finite.
_SHRINKAGE = 1e-4


class _LogitDetector(OutputDetector):
    """A detector that takes its outputs, and so its class, from the head."""

    needs: tuple[str, ...] = ("logits",)
    block = 4096  # it does so little for a row that the calls would be the cost
    ranks_classes = False

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        return {}

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        return features.logits

    def nearest(self, state: State, features: Features, outputs: ClassOutputs) -> Classes:
        """Return the argmax, by two plain reductions: XLA's own is not vectorised on a CPU."""
        classes = jnp.arange(outputs.shape[1], dtype=outputs.dtype)
        is_best = outputs == outputs.max(axis=1, keepdims=True)
        return jnp.where(is_best, classes[None], classes[-1]).min(axis=1).astype(jnp.int32)


class MaxProb(_LogitDetector):
    """Novelty is 1 - the best class's probability."""

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        nearest = self.nearest(state, features, outputs)
        is_nearest = jnp.arange(outputs.shape[1])[None] == nearest[:, None]
        others = jnp.where(is_nearest, -jnp.inf, outputs)
        # Summing the others keeps the digits that 1 - max would round away.
        odds = jnp.exp(others - outputs.max(axis=1, keepdims=True)).sum(axis=1)
        return odds / (1 + odds)


class CompMean(MaxProb):
    """Novelty is the mean probability of the classes other than the best."""

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        return super().novelty(state, features, outputs) / (outputs.shape[1] - 1)


class Energy(_LogitDetector):
    """Novelty is minus the log of the sum of the exponentiated logits."""

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        return -jax.nn.logsumexp(outputs, axis=1)


class Euclid(_LogitDetector):
    """Novelty is minus the distance of a row's probabilities from the examples' mean.

    It is negated, against the paper's wording: the rows far from the mean are the confident ones.
    """

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        probabilities, weights = _balanced_probabilities(examples)
        return {"mean": np.average(probabilities, axis=0, weights=weights)}

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        offsets = jax.nn.softmax(outputs) - state["mean"][None]
        return -jnp.linalg.norm(offsets, axis=1)


class Mahalanobis(_LogitDetector):
    """As `Euclid`, with the Mahalanobis distance."""

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        probabilities, weights = _balanced_probabilities(examples)
        mean = np.average(probabilities, axis=0, weights=weights)
        residuals = (probabilities - mean) * np.sqrt(weights)[:, None]
        return {"mean": mean, "whitener": whitener(residuals, _SHRINKAGE)}

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        offsets = jax.nn.softmax(outputs) - state["mean"][None]
        return -jnp.linalg.norm(dot(offsets, state["whitener"]), axis=1)


class Random(_LogitDetector):
    """Novelty is a uniform draw that depends only on the seed and the row's content."""

    needs = ("logits", "ids")
    block = LARGE_BLOCK

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        return {"key": jax.random.bits(key, (2,))}

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        key = jax.random.wrap_key_data(state["key"], impl="threefry2x32")
        draw = jax.vmap(lambda row_id: jax.random.uniform(jax.random.fold_in(key, row_id)))
        return draw(features.ids)


def _balanced_probabilities(
    examples: Examples,
) -> tuple[Float[np.ndarray, "rows classes"], Float[np.ndarray, " rows"]]:
    """Return the probabilities, and weights of mean 1 under which every class counts alike.

    The paper's classes are all of one size. Unweighted, the mean would lie nearest to the large
    classes, and their texts would look the most novel.
    """
    probabilities = softmax(examples.features.logits.astype(np.float64), axis=1)
    class_weights = len(examples.labels) / examples.classes / np.bincount(examples.labels)
    return probabilities, class_weights[examples.labels]
