"""DOC (Shu, Xu and Liu, 2017): one sigmoid for each class, each with a threshold of its own.

Novelty is how far the best class falls short of its threshold, in logits.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy.special import expit, logit

from jnovelty.core.config import DetectorConfig
from jnovelty.detectors import descent, network
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.interface import ClassOutputs, Novelty, State
from jnovelty.training.head import one_vs_rest_losses, standardised

_HIDDEN = 250  # units of the hidden layer
_DROPOUT = 0.2  # the share of those units that a step drops
_ALPHA = 3  # standard deviations between a probability of 1 and a class's threshold


class Doc(descent.PoolDetector):
    """A class's output is its sigmoid's logit, and its threshold is fitted to its examples."""

    published = True
    ranks_classes = False

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        pool = descent.pool(examples)
        rng = descent.generator(key)
        # Each sigmoid starts at its class's share of the rows, so that no step is spent on that.
        prior = -np.log(max(examples.classes - 1, 1))
        params = network.trained(_loss, pool, rng, _HIDDEN, _DROPOUT, prior, config.doc_epochs)
        return pool.state | params | {"thresholds": self._fit_thresholds(params, pool)}

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        hidden = network.hidden(state, standardised(state, features.embeddings))
        return network.logits(state, hidden)

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        """Return the least by which a class's logit falls short of its threshold."""
        return jnp.min(state["thresholds"][None] - outputs, axis=1)

    def _fit_thresholds(self, params: State, pool: descent.Pool) -> Float[np.ndarray, " classes"]:
        labels = pool.labels
        hidden = network.all_hidden(params, pool.points)
        label_weights = np.asarray(params["kernel"]).T[labels]
        label_offsets = np.asarray(params["offsets"])[labels]
        label_logits = np.sum(hidden * label_weights, axis=1) + label_offsets
        return thresholds(label_logits.astype(np.float64), labels)


class DocHalf(Doc):
    """DOC with every threshold at a probability of one half."""

    def _fit_thresholds(self, params: State, pool: descent.Pool) -> Float[np.ndarray, " classes"]:
        return np.zeros(len(pool.sizes))


def thresholds(
    label_logits: Float[np.ndarray, " rows"], labels: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, " classes"]:
    """Return each class's threshold as a logit, from each example's logit for its label.

    A class's probabilities are taken for half a Gaussian, with its mean at 1.
    """
    deviations = np.sqrt(np.bincount(labels, expit(-label_logits) ** 2) / np.bincount(labels))
    return -logit(np.clip(_ALPHA * deviations, 1e-12, 0.5))


def _loss(params: State, batch: network.Batch) -> Float[Array, ""]:
    return one_vs_rest_losses(network.training_logits(params, batch), batch.labels).mean()
