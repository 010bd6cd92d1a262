"""`Method`, through which the other packages fit and run any detector, and the types it takes."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Float

from jnovelty.core.config import DetectorConfig
from jnovelty.core.errors import InputError
from jnovelty.core.predictions import Outputs, Prediction
from jnovelty.detectors.blocks import BLOCKS, in_blocks
from jnovelty.detectors.examples import NO_ROW, Examples, Features, KernelCache, Names
from jnovelty.detectors.geometry import FAR, whitener
from jnovelty.detectors.interface import (
    Adjusts,
    BaseDetector,
    ChecksLabels,
    KeepsPoints,
    LeavesOut,
    State,
    Updates,
)
from jnovelty.runtime import devices

__all__ = [
    "FAR",
    "NO_ROW",
    "BaseDetector",
    "Examples",
    "Features",
    "KernelCache",
    "Method",
    "Names",
    "State",
    "in_blocks",
    "whitener",
]


class Method(NamedTuple):
    """A method's name, and the one detector that it stands for in some model."""

    name: str
    detector: BaseDetector

    @property
    def needs(self) -> tuple[str, ...]:
        """The fields of `Features` and `Examples` that it reads."""
        return self.detector.needs

    @property
    def rejects(self) -> bool:
        """Whether it learns from rows of no class."""
        return self.detector.rejects

    @property
    def reads_requests(self) -> bool:
        """Whether it can tell the several requests of a message apart."""
        return self.detector.reads_requests

    @property
    def learns_from_names(self) -> bool:
        """Whether a class's name can be one more of its examples."""
        return self.detector.learns_from_names

    @property
    def published(self) -> bool:
        """Whether its authors gave a rule, which is to reject scores above 0."""
        return self.detector.published

    @property
    def needs_examples(self) -> bool:
        """Whether it needs calibration rows. If not, its published rule stands in for them."""
        return self.detector.needs_examples

    @property
    def leaves_out(self) -> bool:
        """Whether `fit_left_out` may be called."""
        return isinstance(self.detector, LeavesOut)

    @property
    def can_update(self) -> bool:
        """Whether `update` may be called."""
        return isinstance(self.detector, Updates)

    @property
    def ranks_classes(self) -> bool:
        """Whether `--top` shows its outputs. Otherwise it shows the head's probabilities."""
        return self.detector.ranks_classes

    @property
    def block_sizes(self) -> tuple[int, ...]:
        """The numbers of rows for which `predict` compiles a program."""
        return (*BLOCKS, self.detector.block)

    def fit(self, examples: Examples, config: DetectorConfig, seed: int) -> State:
        """Fit the detector, and return its state on the device."""
        devices.claim()
        return jax.device_put(self.detector.fit(examples, config, jax.random.key(seed)))

    def fit_left_out(self, examples: Examples, config: DetectorConfig) -> tuple[State, Prediction]:
        """Return the state, and each example's prediction had it and its duplicates been absent."""
        devices.claim()
        state, prediction = cast(LeavesOut, self.detector).fit_left_out(examples, config)
        return jax.device_put(state), prediction

    def outputs_left_out(self, examples: Examples, config: DetectorConfig) -> Outputs:
        """Return each example's outputs from a fit without it. Every form of `kernel` can."""
        return cast(ChecksLabels, self.detector).outputs_left_out(examples, config)

    def update(self, state: State, examples: Examples) -> State:
        """Return the state for other examples of the same encoder, with no training."""
        devices.claim()
        return jax.device_put(cast(Updates, self.detector).update(state, examples))

    def adjusted(self, state: State, held_out: Features) -> State:
        """Make the detector's last change, if it has one, by known rows that it has not seen."""
        if not isinstance(self.detector, Adjusts) or not len(held_out.ids):
            return state
        novelty = self.predict(state, held_out).novelty
        return jax.device_put(self.detector.adjust(state, novelty))

    def predict(self, state: State, features: Features, with_outputs: bool = False) -> Prediction:
        """Return each row's novelty and nearest class, as NumPy arrays.

        The outputs are None unless they are asked for, the method `ranks_classes` and there are
        rows.
        """
        if not len(features.ids):
            return Prediction(np.empty(0, np.float32), np.empty(0, np.int32))
        with_outputs = with_outputs and self.ranks_classes
        if self.detector.jitted:
            prediction = _predict_compiled(self.detector, state, features, with_outputs)
        else:
            prediction = self.detector.predict(state, features)
        self._check_finite(prediction.novelty)
        return prediction if with_outputs else prediction._replace(outputs=None)

    def compact(self, state: State) -> State:
        """Return the arrays to save: the state, less what the model's embeddings give back.

        A state with no row numbers, such as one that an earlier release saved, stays whole.
        """
        if isinstance(self.detector, KeepsPoints) and "row_numbers" in state:
            return {name: array for name, array in state.items() if name != "points"}
        return state

    def restore(self, arrays: State, embeddings: Float[np.ndarray, "rows width"]) -> State:
        """Return the state that `compact` was given, from the embeddings of all the rows."""
        devices.claim()
        if isinstance(self.detector, KeepsPoints) and "points" not in arrays:
            row_numbers = np.asarray(arrays["row_numbers"])
            row_numbers = row_numbers[row_numbers != -1]
            kept_embeddings = embeddings[np.maximum(row_numbers, 0)]
            if "name_embeddings" in arrays:
                kept_embeddings[row_numbers == NO_ROW] = arrays["name_embeddings"]
            arrays = arrays | {"points": self.detector.points(arrays, kept_embeddings)}
        return jax.device_put(arrays)

    def _check_finite(self, novelty: Float[np.ndarray, " rows"]) -> None:
        """Refuse NaN, which compares as false with any threshold and would pass for known."""
        bad_rows = np.flatnonzero(~np.isfinite(novelty))
        if bad_rows.size:
            raise InputError(
                f"the method {self.name!r} gave no finite score for row {bad_rows[0]}. "
                "Check the size of the numbers in its vector"
            )


def _predict_compiled(
    detector: BaseDetector, state: State, features: Features, with_outputs: bool
) -> Prediction:
    """Predict under jit, block by block."""
    arrays = Features(features.embeddings, features.logits, features.ids)  # all that jit can pass
    return in_blocks(_predict_function(detector, with_outputs), state, arrays, detector.block)


# It is cached because compiled programs are found by the identity of their function.
@cache
def _predict_function(
    detector: BaseDetector, with_outputs: bool
) -> Callable[[State, Features], Prediction]:
    """Return the function to compile. Outputs that no one asked for are never copied back."""

    def predict(state: State, features: Features) -> Prediction:
        prediction = detector.predict(state, features)
        return prediction if with_outputs else prediction._replace(outputs=None)

    return predict
