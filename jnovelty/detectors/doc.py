"""DOC (Shu, Xu and Liu, 2017): one sigmoid for each class, each with a threshold of its own.

Novelty is how far the best class falls short of its threshold, in logits. The sigmoids are
those of a small network on the embeddings, or with `doc_epochs` at 0 those of the model's own head.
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
        if not config.doc_epochs:
            labels = examples.labels
            label_logits = examples.features.logits[np.arange(len(labels)), labels]
            classes = np.arange(examples.classes, dtype=np.int32)
            return {"classes": classes, "thresholds": self._thresholds(label_logits, labels)}

        pool = descent.pool(examples)
        rng = descent.generator(key)
        # Each sigmoid starts at its class's share of the rows, so that no step is spent on that.
        prior = -np.log(max(examples.classes - 1, 1))
        params = network.trained(_loss, pool, rng, _HIDDEN, _DROPOUT, prior, config.doc_epochs)
        cuts = self._thresholds(_label_logits(params, pool), pool.labels)
        return pool.state | params | {"thresholds": cuts}

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        if "kernel" not in state:  # it has no network of its own
            return features.logits
        hidden = network.hidden(state, standardised(state, features.embeddings))
        return network.logits(state, hidden)

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        """Return the least by which a class's logit falls short of its threshold."""
        return jnp.min(state["thresholds"][None] - outputs, axis=1)

    def _thresholds(
        self, label_logits: Float[np.ndarray, " rows"], labels: Int[np.ndarray, " rows"]
    ) -> Float[np.ndarray, " classes"]:
        return thresholds(label_logits.astype(np.float64), labels)


class DocHalf(Doc):
    """DOC with every threshold at a probability of one half."""

    def _thresholds(
        self, label_logits: Float[np.ndarray, " rows"], labels: Int[np.ndarray, " rows"]
    ) -> Float[np.ndarray, " classes"]:
        return np.zeros(labels.max() + 1)


def thresholds(
    label_logits: Float[np.ndarray, " rows"], labels: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, " classes"]:
    """Return each class's threshold as a logit, from each example's logit for its label.

    A class's probabilities are taken for half a Gaussian, with its mean at 1.
    """
    deviations = np.sqrt(np.bincount(labels, expit(-label_logits) ** 2) / np.bincount(labels))
    return -logit(np.clip(_ALPHA * deviations, 1e-12, 0.5))


def _label_logits(params: State, pool: descent.Pool) -> Float[np.ndarray, " rows"]:
    """Compute the network's logit of each example for its label."""
    hidden = network.all_hidden(params, pool.points)
    label_weights = np.asarray(params["kernel"]).T[pool.labels]
    return np.sum(hidden * label_weights, axis=1) + np.asarray(params["offsets"])[pool.labels]


def _loss(params: State, batch: network.Batch) -> Float[Array, ""]:
    return one_vs_rest_losses(network.training_logits(params, batch), batch.labels).mean()
