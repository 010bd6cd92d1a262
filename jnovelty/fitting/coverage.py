"""Labels that were chosen to cover a pool, as by `ask --new`, and a threshold that suits them.

Chosen texts are typical ones, and lie far from each other. So their scores say little of other
texts'. But then every topic of the pool has a label, and the pool itself can stand for known texts.
"""

import numpy as np
from jaxtyping import Float

from jnovelty.core.rows import Mask, unit
from jnovelty.fitting.state import ModelState

# Chosen labels leave 0.6 to 0.87 of the distance that random ones do, and others 0.96 or more.
_CLOSER = 0.9
_DRAWS = 5  # of random labels
_FEWEST_LABELS = 10  # with fewer, luck decides
_TEXTS_PER_LABEL = 3  # that the traffic must have


def is_covered(model: ModelState, labelled: Mask, traffic: Mask) -> bool:
    """Tell whether the labelled rows lie far nearer to the traffic than as many of its own do."""
    count = int(labelled.sum())
    if count < _FEWEST_LABELS or traffic.sum() < _TEXTS_PER_LABEL * count:
        return False
    centre = model.rows.embeddings[traffic].mean(axis=0)
    texts = unit(model.rows.embeddings[traffic] - centre)
    rng = np.random.default_rng(model.config.seed)
    by_chance = []
    for _ in range(_DRAWS):
        drawn, others = np.split(rng.permutation(texts), [count])
        by_chance.append(_distance(others, drawn))
    by_labels = _distance(texts, unit(model.rows.embeddings[labelled] - centre))
    return bool(by_labels < _CLOSER * np.mean(by_chance))


def known_scores(
    model: ModelState, of_traffic: Float[np.ndarray, " traffic"], count: int
) -> Float[np.ndarray, " count"]:
    """Return so many ascending scores that are spread as those of the traffic's known texts.

    As large a share of the traffic is taken to be out of scope as the labels have.
    """
    out_of_scope = int(model.is_out_of_scope.sum())
    known_share = model.example_count / (model.example_count + out_of_scope)
    return np.quantile(of_traffic, known_share * np.arange(1, count + 1) / (count + 1))


def _distance(
    texts: Float[np.ndarray, "texts width"], labelled: Float[np.ndarray, "labelled width"]
) -> float:
    """Return the mean cosine distance from each text to the nearest labelled one."""
    return float(1 - (texts @ labelled.T).max(axis=1).mean())
