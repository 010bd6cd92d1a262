"""DOC (Shu, Xu and Liu, 2017): one sigmoid for each class, each with a threshold of its own.

Novelty is how far the best class falls short of its threshold, in logits.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy.special import expit, logit

from jnovelty.core.config import DetectorConfig
from jnovelty.detectors import descent, network
from jnovelty.detectors.base import Detector, Examples, Features, Scores, State
from jnovelty.training.head import one_vs_rest_losses, standardised

_HIDDEN = 250
_DROPOUT = 0.2
_ALPHA = 3


def _loss(params: State, batch: network.Batch) -> Float[Array, ""]:
    logits = network.logits(params, network.hidden(params, batch.points) * batch.kept)
    return one_vs_rest_losses(logits, batch.labels).mean()


def thresholds(
    own: Float[np.ndarray, " rows"], labels: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, " classes"]:
    """From each example's logit for its own class: half a Gaussian, with its mean at p = 1."""
    deviations = np.sqrt(np.bincount(labels, expit(-own) ** 2) / np.bincount(labels))
    return -logit(np.clip(_ALPHA * deviations, 1e-12, 0.5))


def _fit(examples: Examples, config: DetectorConfig, key: PRNGKeyArray, *, fitted: bool) -> State:
    pool = descent.pool(examples)
    # Each sigmoid starts at its class's share of the rows, so that no step is spent on that.
    prior = -np.log(max(examples.classes - 1, 1))
    rng = descent.generator(key)
    params = network.trained(_loss, pool, rng, _HIDDEN, _DROPOUT, prior, config.doc_epochs)
    cuts = np.zeros(examples.classes)
    if fitted:
        hidden = network.all_hidden(params, pool.points)
        kernel, offsets = np.asarray(params["kernel"]), np.asarray(params["offsets"])
        own = np.sum(hidden * kernel.T[pool.labels], axis=1) + offsets[pool.labels]
        cuts = thresholds(own.astype(np.float64), pool.labels)
    return pool.state | params | {"thresholds": cuts}


def _score(state: State, features: Features) -> Scores:
    logits = network.logits(state, network.hidden(state, standardised(state, features.embeddings)))
    shortfall = jnp.min(state["thresholds"][None] - logits, axis=1)
    return shortfall, state["classes"][jnp.argmax(logits, axis=1)]


DOC = Detector(("embeddings",), partial(_fit, fitted=True), _score, published=True)
DOC_HALF = Detector(("embeddings",), partial(_fit, fitted=False), _score, published=True)
