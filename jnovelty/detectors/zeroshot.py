"""ZO-CLIP (Esmaeilpour et al., 2022): an input's own candidate labels compete with the seen ones.

Novelty is the log-odds of the candidates' total probability. With no candidates, it is how far
the best cosine to a name falls short of a fixed one.
"""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jnovelty.core.config import DetectorConfig
from jnovelty.core.predictions import Prediction
from jnovelty.detectors.examples import Examples, Features, Names
from jnovelty.detectors.geometry import dot
from jnovelty.detectors.interface import BaseDetector, State
from jnovelty.detectors.kernel import Kernel

_LOGIT_SCALE = 100  # CLIP's factor from a cosine to a logit
_SAME_COSINE = 0.999  # from which a word is one of the seen labels
_SURE_BELOW = 0.5  # `kernel`'s novelty, below which the feedback answers
_FEEDBACK_PREFIX = "taught."  # of the state's arrays that are `kernel`'s, fitted on the feedback


class ZeroShot(BaseDetector):
    """It answers by the classes' names, or by `kernel` on the feedback where that is sure.

    Cosines to examples and to names do not compare, so it has no one output for every class.
    """

    needs = ("embeddings", "names")
    published = True
    needs_examples = False

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        names = cast(Names, examples.names)
        state: State = {
            "seen": names.seen,
            "owners": names.owners,
            "least": np.float32(config.zeroshot_cosine),
        }
        if len(names.words):
            state["words"] = names.words
            state["repeated"] = (names.words @ names.seen.T).max(axis=1) > _SAME_COSINE
            # A count must be a shape for jit to know it.
            state["candidates"] = np.zeros(min(config.zeroshot_candidates, len(names.words)), bool)
        if len(names.feedback.labels):
            for name, array in _fit_feedback(names.feedback, config, key).items():
                state[_FEEDBACK_PREFIX + name] = array
        return state

    def predict(self, state: State, features: Features) -> Prediction:
        by_names = _predict_by_names(state, features)
        feedback_state = {
            name.removeprefix(_FEEDBACK_PREFIX): array
            for name, array in state.items()
            if name.startswith(_FEEDBACK_PREFIX)
        }
        if not feedback_state:
            return by_names
        by_feedback = Kernel().predict(feedback_state, features)
        is_sure = by_feedback.novelty < _SURE_BELOW
        lower_novelty = jnp.minimum(by_names.novelty, by_feedback.novelty - _SURE_BELOW)
        feedback_class = feedback_state["classes"][by_feedback.nearest]
        return Prediction(
            novelty=jnp.where(is_sure, lower_novelty, by_names.novelty),
            nearest=jnp.where(is_sure, feedback_class, by_names.nearest),
        )


def _fit_feedback(feedback: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
    """Fit `kernel` on the classes that have feedback, and record which those are."""
    classes, labels = np.unique(feedback.labels, return_inverse=True)
    # This state is saved whole, so it needs no row numbers.
    renumbered = feedback._replace(labels=labels, classes=len(classes), rows=None)
    return Kernel().fit(renumbered, config, key) | {"classes": classes}


def _predict_by_names(state: State, features: Features) -> Prediction:
    cosines = dot(features.embeddings, state["seen"].T)
    nearest = cosines.argmax(axis=1)
    if "owners" in state:  # format 1 had one name a class
        nearest = state["owners"][nearest]
    if "words" not in state:
        return Prediction(state["least"] - cosines.max(axis=1), nearest)

    word_cosines = dot(features.embeddings, state["words"].T)
    word_cosines = jnp.where(state["repeated"][None], -1, word_cosines)
    candidates, _ = jax.lax.top_k(word_cosines, len(state["candidates"]))
    candidates_total = jax.nn.logsumexp(_LOGIT_SCALE * candidates, axis=1)
    names_total = jax.nn.logsumexp(_LOGIT_SCALE * cosines, axis=1)
    return Prediction(candidates_total - names_total, nearest)
