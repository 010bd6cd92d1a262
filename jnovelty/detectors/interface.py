"""What a detector implements: `OutputDetector` as a rule, and any of the abilities below it."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from jnovelty.core.config import DetectorConfig
from jnovelty.core.predictions import Outputs, Prediction
from jnovelty.detectors.blocks import LARGE_BLOCK
from jnovelty.detectors.examples import Examples, Features

# A fitted detector's arrays by name. It is flat, so that it is saved without pickle.
State: TypeAlias = dict[str, Any]
# Each class's output, higher for a likelier class: a JAX array under jit, and else NumPy's.
ClassOutputs: TypeAlias = Float[Any, "rows classes"]
Novelty: TypeAlias = Float[Any, " rows"]
Classes: TypeAlias = Int[Any, " rows"]


class BaseDetector(ABC):
    """A way to fit a state on examples, and to judge rows by that state.

    A detector holds nothing that it has learned. Most derive from `OutputDetector`.
    """

    needs: tuple[str, ...] = ("embeddings",)  # the fields of Features and Examples that it reads
    jitted = True  # False if it predicts on the host, as it must to read texts or sparse features
    block = LARGE_BLOCK  # the most rows that it is given at once under jit
    rejects = False  # whether it learns from rows of no class
    takes_several_labels = False  # whether it learns from `Examples.targets`
    reads_requests = False  # whether it scores probes, and has outputs on the scale of `kernel`'s
    learns_from_names = False  # whether a class's name can be one more of its examples
    published = False  # whether its authors gave a rule, which is to reject scores above 0
    needs_examples = True  # False if its published rule can stand in for calibration rows
    ranks_classes = False  # whether `--top` shows its outputs, and not the head's probabilities

    @abstractmethod
    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        """Return the state for these examples. It runs once, on NumPy arrays."""

    @abstractmethod
    def predict(self, state: State, features: Features) -> Prediction:
        """Return each row's novelty and nearest class, and each class's output if it has one."""

    def richer_forms(self) -> tuple["BaseDetector", ...]:
        """Return forms that need more. The first whose needs a model meets takes its place."""
        return ()

    def __eq__(self, other: object) -> bool:
        """Treat copies as one detector, so that they share their compiled programs."""
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))


class OutputDetector(BaseDetector):
    """A detector whose main result is each class's output. The rest derives from that.

    Under jit, work that `novelty` or `nearest` repeats from `outputs` is done only once, and a
    result that no one asked for is not computed.
    """

    ranks_classes = True

    @abstractmethod
    def outputs(self, state: State, features: Features) -> ClassOutputs:
        """Return each row's output for every class, higher for a likelier class."""

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        """Return each row's novelty, higher for more novel: by default, minus its best output."""
        return -outputs.max(axis=1)

    def nearest(self, state: State, features: Features, outputs: ClassOutputs) -> Classes:
        """Return each row's best known class: by default, the first with the best output."""
        return outputs.argmax(axis=1)

    def predict(self, state: State, features: Features) -> Prediction:
        """Compute the outputs, and derive the novelty and the nearest class from them."""
        outputs = self.outputs(state, features)
        novelty = self.novelty(state, features, outputs)
        return Prediction(novelty, self.nearest(state, features, outputs), outputs)


class LeavesOut(ABC):
    """The ability to score its own examples as unseen, so that none has to be held out."""

    @abstractmethod
    def fit_left_out(self, examples: Examples, config: DetectorConfig) -> tuple[State, Prediction]:
        """Return the state, and each example's prediction had it and its duplicates been absent."""


class ChecksLabels(ABC):
    """The ability to judge each example without it, which finds doubtful labels."""

    @abstractmethod
    def outputs_left_out(self, examples: Examples, config: DetectorConfig) -> Outputs:
        """Return each example's output for every class, from a fit without it."""


class Updates(ABC):
    """The ability to take other examples of the same encoder with no training."""

    @abstractmethod
    def update(self, state: State, examples: Examples) -> State:
        """Return the state for these examples, keeping what `state` has learned."""


class Adjusts(ABC):
    """The ability to make a last change to the state, by known texts that it has not seen."""

    @abstractmethod
    def adjust(self, state: State, novelty: Float[np.ndarray, " held_out"]) -> State:
        """Return the changed state, given the novelty that `state` gave those texts."""


class KeepsPoints(ABC):
    """The ability to rebuild its "points" from the model's embeddings, so as not to save them.

    Where the examples are a model's rows, its state also holds "row_numbers": each point's place
    among those rows, padded with -1. The points at `NO_ROW` are classes' names, and their
    embeddings are in "name_embeddings".
    """

    @abstractmethod
    def points(
        self, state: State, embeddings: Float[np.ndarray, "points width"]
    ) -> Float[np.ndarray, "padded width"]:
        """Return the state's "points" for these embeddings, bit for bit as `fit` made them."""
