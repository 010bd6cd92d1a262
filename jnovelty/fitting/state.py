"""What a model is made of. The actions compute these values, and the store keeps them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from jnovelty import detectors
from jnovelty.core.config import Config
from jnovelty.core.erasure import Digests, Erasures
from jnovelty.core.history import Entry
from jnovelty.core.labels import Members, members
from jnovelty.core.rows import Keys, Mask, Role, Rows
from jnovelty.detectors.base import Method, State
from jnovelty.encoders.base import Encoder
from jnovelty.fitting.guard import Guard
from jnovelty.fitting.heads import Head, HeadComparison
from jnovelty.fitting.own_baseline import baseline_of
from jnovelty.inference import remarks
from jnovelty.inference.baseline import Baseline
from jnovelty.inference.calibration import Calibration
from jnovelty.inference.rules import Rule

THIN = 30  # rows, below which a class gains from its name and from guessed labels
TAGGED_SHARE = 0.15  # of the examples, from which their labels are learned as tags


@dataclass(frozen=True, eq=False)
class Fitted:
    """A detector that is fitted and calibrated on a model's rows."""

    method: Method
    state: State
    calibration: Calibration
    nearest: Int[np.ndarray, " rows"]  # its class for each example that it scored unseen; else -1
    novelty: Float[np.ndarray, " examples"]  # its score for each of those examples; else NaN


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelState:
    """A model: its rows, and what is fitted on them. It never changes; an edit makes a new one."""

    config: Config
    from_checkpoint: tuple[str, ...] = ()  # the settings in it that the encoder's checkpoint gave
    classes: tuple[str, ...]
    encoder: Encoder
    # The classes' examples come first. The audit, the traffic and the out-of-scope rows follow.
    rows: Rows
    example_count: int
    # Whether the rows are read and their duplicates found as `arrange.with_rows` would do that now.
    is_arranged: bool = True
    guard: Guard | None = None  # the tests and their duplicates, none of which is among `rows`
    head: Head
    detectors: Mapping[str, Fitted] = field(default_factory=dict)
    has_validation: bool = False  # the user chose the held-out rows, so only those calibrate
    is_cross_fitted: bool = False  # each example was embedded by tuned layers that lacked it
    rule: Rule = field(default_factory=Rule)
    history: tuple[Entry, ...]
    # Figures for the latest entries of the history, which `full_history` computes when asked.
    head_comparisons: tuple[HeadComparison, ...] = ()
    erased: Erasures = field(default_factory=Erasures)
    # By the id of a change, the texts and kept values that it was asked to forget or to correct.
    withdrawn: Mapping[str, Digests] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields alone, with nothing that was kept from an earlier model."""
        settled = self.with_full_history()
        return {part.name: getattr(settled, part.name) for part in fields(self)}

    @property
    def identity(self) -> str:
        """The id of its last change, which no other model has."""
        return self.history[-1]["id"]

    @cached_property
    def all_rows(self) -> Rows:
        """Its `rows`, and then those that the guard keeps from every fit."""
        return self.rows.extended(self.guard.rows) if self.guard else self.rows

    @cached_property
    def is_example(self) -> Mask:
        """Which rows are examples of a class."""
        return np.arange(len(self.rows)) < self.example_count

    @property
    def is_out_of_scope(self) -> Mask:
        """Which rows teach that their like is of no class. The audit's are not among them."""
        return ~self.is_example & self.rows.of_role(Role.TRAIN, Role.FEEDBACK)

    @cached_property
    def examples(self) -> Rows:
        """The first rows, which make the classes. Each has the same place here as in `rows`."""
        return self.rows.take(slice(self.example_count))

    @cached_property
    def members(self) -> Members:
        """Each pair of a row and one of its classes."""
        return members(self.rows.labels, self.classes)

    @cached_property
    def example_members(self) -> Members:
        count = np.searchsorted(self.members.rows, self.example_count)
        return Members(self.members.rows[:count], self.members.classes[:count])

    @property
    def has_several_labels(self) -> bool:
        """Whether some example has more than one class."""
        return len(self.example_members.rows) > self.example_count

    @property
    def shared_rows(self) -> Mask:
        """Which rows have more than one class."""
        return np.bincount(self.members.rows, minlength=len(self.rows)) > 1

    @cached_property
    def has_tags(self) -> bool:
        """Whether several labels are common. With only a few such rows, it learns as with none."""
        return bool(self.shared_rows[: self.example_count].mean() >= TAGGED_SHARE)

    @property
    def embeddings_know_labels(self) -> bool:
        """Whether the trained rows were embedded by layers that had learned their labels."""
        return self.encoder.is_tuned and not self.is_cross_fitted

    @property
    def cuts_messages(self) -> bool:
        """Whether it looks for several requests. That needs a gate, unless filler has labels."""
        return self.encoder.has_gate or (self.has_several_labels and bool(self.config.clean))

    @property
    def class_sizes(self) -> Int[np.ndarray, " classes"]:
        """The number of each class's examples."""
        return np.bincount(self.example_members.classes, minlength=len(self.classes))

    def is_right(self, answers: Int[np.ndarray, " rows"]) -> Mask:
        """Tell for each row whether the given class is one of its own."""
        rows, classes = self.members
        return np.bincount(rows, answers[rows] == classes, len(self.rows)) > 0

    @cached_property
    def targets(self) -> Int[np.ndarray, " rows"]:
        """The number of each row's class, the rarest if it has several, or -1 if it has none."""
        return self.members.rarest(len(self.rows))

    @property
    def example_targets(self) -> Int[np.ndarray, " examples"]:
        return self.targets[: self.example_count]

    @cached_property
    def original(self) -> Bool[np.ndarray, " classes"]:
        """Which classes have rows from training: the false-alarm promise covers those."""
        rows, classes = self.example_members
        trained = classes[self.rows.roles[rows] != Role.FEEDBACK]
        return np.isin(np.arange(len(self.classes)), trained)

    @cached_property
    def labelled_copies(self) -> Keys:
        """The `copies` of all the rows that have a label."""
        return self.rows.copies[~self.rows.of_role(Role.TRAFFIC)]

    @cached_property
    def markup(self) -> dict[str, float]:
        """For each step of cleaning that is off, the share of the examples that would need it."""
        return remarks.markup_shares(self.examples.inputs, self.config.clean)

    @cached_property
    def baseline(self) -> Baseline:
        """What steady traffic looks like to it."""
        found = baseline_of(
            self.rows,
            self.targets,
            len(self.classes),
            self.default_detector.novelty,
            self.config.out_of_scope,
        )
        return replace(found, shows_classes=not self.config.detectors.ngrams)

    @property
    def default_detector(self) -> Fitted:
        return self.detectors[self.config.methods[0]]

    @property
    def training_id(self) -> str:
        """The id of the last change that gave it an encoder."""
        trainings = [entry for entry in self.history if entry["action"] in ("train", "rebuild")]
        return trainings[-1]["id"]

    @property
    def withdrawn_since_purge(self) -> dict[str, Digests]:
        """The part of `withdrawn` that still matters.

        A purge deletes the versions before it, so of the earlier changes only the corrections of
        audits' rows do, which a repeated audit must not undo.
        """
        kept, is_purged = {}, False
        for entry in reversed(self.history):
            is_purged = is_purged or bool(entry.get("purged"))
            digests = self.withdrawn.get(entry["id"], Digests())
            if is_purged and entry["action"] == "accommodate":
                digests = digests.only(self.rows.ids[self.rows.audits > 0])
            elif is_purged:
                continue
            if digests:
                kept[entry["id"]] = digests
        return kept

    def method(self, name: str | None = None, custom: Any = None) -> Method:
        """Return what a name stands for in this model, or with none its default method.

        `custom` is a researcher's own detector of that name.
        """
        offers = detectors.offered(
            self.encoder.offers, self.config.detectors, self.has_several_labels
        )
        if not self.has_tags:
            offers.discard("token_maxima")
        return detectors.resolve(self.config.methods[0] if name is None else name, offers, custom)

    def full_history(self) -> list[Entry]:
        """Return the history with the heads' figures, which may have to train a head first."""
        comparisons = {comparison.change: comparison for comparison in self.head_comparisons}
        return [
            comparisons[entry["id"]].filled_in(entry) if entry["id"] in comparisons else entry
            for entry in self.history
        ]

    def with_full_history(self) -> "ModelState":
        """Return the model with every figure of its history computed."""
        return replace(self, history=tuple(self.full_history()), head_comparisons=())

    def as_best(self) -> "ModelState":
        """Return the model as the best version of its guard, if it has one."""
        return replace(self, guard=self.guard.as_best(self.identity)) if self.guard else self

    def with_change(self, entry: Entry, withdrawn: Keys | None = None) -> "ModelState":
        """Add a change to the history, with the ids of the texts whose labels it withdrew."""
        changed = replace(self, history=(*self.history, entry))
        if withdrawn is None or not len(withdrawn):
            return changed
        digests = {**self.withdrawn, entry["id"]: Digests().adding(withdrawn)}
        return replace(changed, withdrawn=digests)
