"""A model's linear head, which is trained only once something needs it.

The default detector does not read the head, so a change that is not saved never waits for it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Int

from jnovelty.core import sampling
from jnovelty.core.config import Config
from jnovelty.core.history import Entry
from jnovelty.core.metrics import share
from jnovelty.core.rows import Embeddings, Keys, Mask
from jnovelty.encoders.bert import Weights
from jnovelty.training import epochs, head


class TrainingSet(NamedTuple):
    """Which of some rows gradient training sees, and their classes."""

    targets: sampling.Labels
    copies: Keys
    chosen: Mask

    def distinct_rows(self) -> Int[np.ndarray, " trained"]:
        """Return the chosen rows with one of any copies, which could crowd out their class."""
        chosen = np.flatnonzero(self.chosen)
        return chosen[sampling.distinct(self.targets[chosen], self.copies[chosen])]


def train_head(
    training: TrainingSet, embeddings: Embeddings, config: Config, start: Weights | None = None
) -> Weights:
    """Train a head on fixed embeddings, afresh or from `start`."""
    if start is None:
        start = head.for_embeddings(embeddings[training.chosen], training.targets.max() + 1)
        if config.tuning.objective == "sigmoid":
            start = head.at_priors(start)
    rows = training.distinct_rows()
    return epochs.fit_head(start, embeddings[rows], training.targets[rows], config)


@dataclass(frozen=True, eq=False)
class TrainedHead:
    """A head whose weights are at hand."""

    weights: Weights

    is_trained = True


@dataclass(frozen=True, eq=False)
class PendingHead:
    """A head that is trained from these embeddings when its weights are first read."""

    training: TrainingSet
    embeddings: Embeddings
    config: Config

    @cached_property
    def weights(self) -> Weights:
        return train_head(self.training, self.embeddings, self.config)

    @property
    def is_trained(self) -> bool:
        return "weights" in vars(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the weights, and not what they are trained on."""
        return TrainedHead, (self.weights,)


Head: TypeAlias = TrainedHead | PendingHead


class HeadTest(NamedTuple):
    """A head, and the rows on which its accuracy is to be measured."""

    head: Head
    embeddings: Embeddings
    targets: sampling.Labels

    def accuracy(self) -> float | None:
        nearest = head.logits(self.head.weights, self.embeddings).argmax(axis=1)
        return share(nearest == self.targets)


class HeadComparison(NamedTuple):
    """The head's accuracy on the same old rows, before and after one change."""

    change: str  # the id of its entry in the history
    before: HeadTest
    after: HeadTest

    @property
    def is_ready(self) -> bool:
        """Whether its figures cost no training."""
        return self.before.head.is_trained and self.after.head.is_trained

    def figures(self) -> dict[str, Any]:
        rows = len(self.before.targets)
        return {"before": self.before.accuracy(), "after": self.after.accuracy(), "rows": rows}

    def filled_in(self, entry: Entry) -> Entry:
        """Return the change's entry in the history, with these figures in it."""
        return entry | {
            "old_class_accuracy": entry["old_class_accuracy"] | {"head": self.figures()}
        }
