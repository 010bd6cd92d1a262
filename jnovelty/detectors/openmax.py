"""OpenMax (Bendale and Boult, 2016): logits that lie far from their class's feed an unknown class.

Novelty is the log-odds against the best known class, after that revision. Those reward a low logit,
so rejected rows are ranked by their distance instead.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jnovelty.core.config import DetectorConfig
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.interface import ClassOutputs, Novelty, OutputDetector, State

_LONGEST_TAIL = 20  # the paper's, which is a fiftieth of one of its classes
_TAIL_SHARE = 0.1  # the most of a class that its tail takes, since the rows in it are rejected
_SHORTEST_TAIL = 3
# The logits that are revised. A text is far from every class but its own, so each further one goes
# whole to the unknown class. The paper's ten then outweigh the best one.
_REVISED = 2
_PAPERS_REVISED = 10


class OpenMax(OutputDetector):
    """The outputs are the logits as they were, since revision can demote a text's own class."""

    needs = ("logits",)
    published = True
    ranks_classes = False

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        logits = examples.features.logits.astype(np.float64)
        is_right = logits.argmax(axis=1) == examples.labels
        means = []
        tails = []
        for label in range(examples.classes):
            members = examples.labels == label
            if is_right[members].any():
                members &= is_right
            class_logits = logits[members]
            mean = class_logits.mean(axis=0)
            means.append(mean)
            tails.append(_fit_tail(_distances(class_logits, mean)))
        places, scales = np.transpose(tails)
        shares = _rank_shares(min(_REVISED, examples.classes))
        return {"means": np.array(means), "places": places, "scales": scales, "shares": shares}

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        # Only the classes that have a mean take part, should a network have spare logits.
        return features.logits[:, : len(state["means"])]

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        """Move part of the top logits to the unknown class, and return the odds against the best.

        A model that an earlier release saved has no shares, and keeps its scores.
        """
        shares = state.get("shares", _rank_shares(min(_PAPERS_REVISED, outputs.shape[1])))
        top_logits, top_classes = jax.lax.top_k(outputs, len(shares))
        distances = _distances(features.logits[:, None], state["means"][top_classes])
        excess = (distances - state["places"][top_classes]) / state["scales"][top_classes]
        outlier_probabilities = -jnp.expm1(-jnp.exp(excess))
        moved = top_logits * outlier_probabilities * shares[None]
        revised = outputs.at[jnp.arange(len(outputs))[:, None], top_classes].add(-moved)
        odds = _odds_against_best(revised, moved.sum(axis=1))
        if "shares" not in state:
            return odds
        return jnp.minimum(odds, distances[:, 0])


def _odds_against_best(
    logits: Float[Array, "rows classes"], unknown_logit: Float[Array, " rows"]
) -> Float[Array, " rows"]:
    """Return the log-odds of the other classes, the unknown one included, against the best."""
    is_best = jnp.arange(logits.shape[1])[None] == jnp.argmax(logits, axis=1)[:, None]
    rivals = jnp.logaddexp(jax.nn.logsumexp(logits, axis=1, where=~is_best), unknown_logit)
    return rivals - jnp.max(logits, axis=1)


def _length(x: Float[Any, "... classes"]) -> Float[Any, "... 1"]:
    return (x**2).sum(axis=-1, keepdims=True) ** 0.5


def _distances(
    logits: Float[Any, "... classes"], means: Float[Any, "... classes"]
) -> Float[Any, "..."]:
    """Return the Euclidean distance / 200 + the cosine distance, for NumPy or JAX arrays."""
    # Half the squared gap of the unit vectors is 1 - cosine, without the cancellation.
    gap = logits / (_length(logits) + 1e-12) - means / (_length(means) + 1e-12)
    return (_length(logits - means) / 200 + _length(gap) ** 2 / 2)[..., 0]


def _fit_tail(distances: Float[np.ndarray, " rows"]) -> tuple[float, float]:
    """Return the place and the scale of a distribution of the largest distances.

    libMR shifts the tail by 10,000 before its Weibull fit, which makes that a Gumbel fit.
    """
    size = int(np.clip(_TAIL_SHARE * len(distances), _SHORTEST_TAIL, _LONGEST_TAIL))
    tail = np.sort(distances)[-size:]
    spread = np.ptp(tail)
    if spread < 1e-6:
        return tail[-1] + 1e-3, 1e-4
    from scipy import stats  # takes most of a second to import

    place, scale = stats.gumbel_l.fit((tail - tail[0]) / spread)
    return tail[0] + place * spread, scale * spread


def _rank_shares(count: int) -> Float[np.ndarray, " count"]:
    """Return the largest share that the logit of each rank gives up."""
    return np.arange(count, 0, -1, dtype=np.float32) / count
