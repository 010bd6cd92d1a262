"""OpenMax (Bendale and Boult, 2016): logits that lie far from their class's feed an unknown class.

Novelty is the log-odds against the best known class, after that revision. Those reward a low logit,
so rejected rows are ranked by their distance instead.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jnovelty.core.config import DetectorConfig
from jnovelty.detectors.base import Detector, Examples, Features, Scores, State

# The paper's 20 are a fiftieth of its classes. Rows in the tail are rejected, so ours is a tenth
# at most.
_TAIL, _SHORTEST_TAIL, _TAIL_SHARE = 20, 3, 0.1
# A text is far from every class but its own, so each further logit that is revised goes whole to
# the unknown class. The paper's ten then outweigh the best one.
_REVISED, _PAPERS_REVISED = 2, 10


def _distances(v: Float[Any, "... classes"], means: Float[Any, "... classes"]) -> Float[Any, "..."]:
    """Euclidean / 200 + cosine. For NumPy or JAX arrays."""

    def length(x: Float[Any, "... classes"]) -> Float[Any, "... 1"]:
        return (x**2).sum(axis=-1, keepdims=True) ** 0.5

    # Half the squared gap of the unit vectors is 1 - cosine, without the cancellation.
    gap = v / (length(v) + 1e-12) - means / (length(means) + 1e-12)
    return (length(v - means) / 200 + length(gap) ** 2 / 2)[..., 0]


def _tail_fit(distances: Float[np.ndarray, " rows"]) -> tuple[float, float]:
    """libMR shifts the tail by 10,000 before its Weibull fit, which makes that a Gumbel fit."""
    size = int(np.clip(_TAIL_SHARE * len(distances), _SHORTEST_TAIL, _TAIL))
    tail = np.sort(distances)[-size:]
    if (spread := np.ptp(tail)) < 1e-6:
        return tail[-1] + 1e-3, 1e-4
    from scipy import stats  # takes most of a second to import

    place, scale = stats.gumbel_l.fit((tail - tail[0]) / spread)
    return tail[0] + place * spread, scale * spread


def _fit(examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
    logits, labels = examples.features.logits.astype(np.float64), examples.labels
    right, means, fits = logits.argmax(axis=1) == labels, [], []
    for label in range(examples.classes):
        members = labels == label
        v = logits[members & right if right[members].any() else members]
        means.append(v.mean(axis=0))
        fits.append(_tail_fit(_distances(v, means[-1])))
    places, scales = np.transpose(fits)
    shares = _shares(min(_REVISED, examples.classes))
    return {"means": np.array(means), "places": places, "scales": scales, "shares": shares}


def _shares(count: int) -> Float[np.ndarray, " count"]:
    """The most that the logit of each rank gives up."""
    return np.arange(count, 0, -1, dtype=np.float32) / count


def _score(state: State, features: Features) -> Scores:
    # Only the classes that have a mean take part, should a network have spare logits.
    v = features.logits[:, : len(state["means"])]
    # A model that an earlier release saved has no shares, and keeps its scores.
    shares = state.get("shares", _shares(min(_PAPERS_REVISED, v.shape[1])))
    top, which = jax.lax.top_k(v, len(shares))
    distances = _distances(features.logits[:, None], state["means"][which])
    outlying = -jnp.expm1(-jnp.exp((distances - state["places"][which]) / state["scales"][which]))
    taken = top * outlying * shares[None]
    revised = v.at[jnp.arange(len(v))[:, None], which].add(-taken)
    best = jnp.arange(v.shape[1])[None] == jnp.argmax(revised, axis=1)[:, None]
    rivals = jnp.logaddexp(jax.nn.logsumexp(revised, axis=1, where=~best), taken.sum(axis=1))
    odds = rivals - jnp.max(revised, axis=1)
    # Revision can demote a text's own class, so the logits as they were name it.
    return jnp.minimum(odds, distances[:, 0]) if "shares" in state else odds, which[:, 0]


OPENMAX = Detector(("logits",), _fit, _score, published=True)
