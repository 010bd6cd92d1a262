"""The script that looks after a model each week. It does only what the commands advise."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jnovelty.actions import accommodate, adapt, ask, calibrate, guard, recipe, train
from jnovelty.core.config import Config
from jnovelty.core.errors import InputError, RefusedError
from jnovelty.core.inputs import Labelled, are_texts, learnable
from jnovelty.core.notices import muted
from jnovelty.encoders import kinds
from jnovelty.encoders.base import Encoder
from jnovelty.fitting.backend import scorer_of
from jnovelty.fitting.cache import RefitCache
from jnovelty.fitting.state import ModelState
from jnovelty.inference.rules import Rule
from jnovelty.inspection import listing
from jnovelty.inspection.drift import drift
from jnovelty.protocols import workspace
from jnovelty.protocols.open_set.data import DataSet
from jnovelty.protocols.weeks import scenario
from jnovelty.protocols.weeks.scenario import RUINED_WEEK, SETUP_TEXTS, SPLIT_WEEK, Scenario
from jnovelty.runtime.progress import log

_QUESTIONS = 50  # as `ask` has by default


class _Caretaker:
    """A model, with the labellers who answer for it, and what was done in the current week."""

    def __init__(self, plot: Scenario, model: ModelState) -> None:
        self.model = model
        self.week = 0
        self.labels = 0
        self.events: list[str] = []
        self._plot = plot
        self._cache = RefitCache()
        every_file = (plot.training, plot.audit, plot.tests, plot.split_examples, *plot.weeks)
        self._finest = {
            text: label
            for rows in every_file
            for text, label in zip(rows.inputs, rows.labels, strict=True)
        }

    def start(self, week: int) -> None:
        """Begin a week, with no labels spent."""
        self.week, self.labels, self.events = week, 0, []

    def labelled(self, texts: np.ndarray) -> Labelled:
        """Have some texts labelled, and count that."""
        self.labels += len(texts)
        finest = np.array([self._finest[text] for text in texts], object)
        labels = self._plot.labels_in(self.week, finest)
        return Labelled(texts, labels, np.arange(1, len(texts) + 1), f"week {self.week}")

    def change(self, name: str, action: Callable[..., ModelState], *given: Any) -> bool:
        """Apply an action, note how that went, and tell whether the model has changed."""
        old = self.model
        try:
            self.model = action(old, *given, cache=self._cache)
        except RefusedError:
            self.events.append(f"{name} refused")
        else:
            self.events.append(f"{name} declined" if self.model is old else name)
        return self.model is not old

    def learn(self, name: str, rows: Labelled) -> None:
        """Accommodate labels, and then relabel the old rows of any class that this splits."""
        if not self.change(name, accommodate.accommodate, rows):
            return
        for split in self.model.history[-1]["splits"]:
            alike = listing.by_likeness(self.model, split["label"])
            texts = np.array([row["text"] for row in alike], object)
            if len(texts):
                self.change("relabel", accommodate.accommodate, self.labelled(texts))

    def look_after(self, traffic: Labelled) -> dict[str, Any]:
        """Take the steps that `drift` advises for a week's traffic, and return its report."""
        pool = self.model.encoder.encode(traffic.inputs)
        report = drift(self.model, pool, traffic.source)
        if report["next"] == "calibrate":
            drawn = ask.at_random(self.model, traffic.inputs, SETUP_TEXTS).rows
            replacing = partial(calibrate.calibrate, replace_audit=True)
            self.change("calibrate", replacing, self.labelled(traffic.inputs[drawn]))
        # The ruined file must come, so that week has questions whatever the verdict.
        if report["next"] == "discover" or self.week == RUINED_WEEK:
            answers = self.labelled(traffic.inputs[ask.ask(self.model, pool, _QUESTIONS).rows])
            if self.week == RUINED_WEEK:
                slipped = answers._replace(labels=np.roll(answers.labels, 1))
                is_taken = self.change("ruined file", accommodate.accommodate, slipped)
                if is_taken:  # then no one knows that it needs mending
                    return report
            self.learn("accommodate", answers)
        if report["next"] == "discover":
            self.change("adapt", adapt.adapt, pool, traffic.source)
        return report


def run(data: DataSet, config: Config, texts_a_week: int, audit: bool, seed: int) -> dict[str, Any]:
    """Train a model, let the script look after it, and return the results in plain values."""
    if kinds.takes_images(config) or not are_texts(data.train.inputs):
        raise InputError("this benchmark is for texts")
    encoder = kinds.new_encoder(config, data.train.inputs)
    encoder = encoder.knowing(np.empty(0, np.uint64), np.empty((0, 0), np.float32))
    plot = scenario.make(data, encoder, texts_a_week, seed)
    with muted():  # the script reads the reports, and not the warnings
        caretaker = _set_up(plot, config, encoder, audit)
        first_model, setup_labels = caretaker.model, caretaker.labels
        weeks = [_one_week(plot, caretaker, first_model, week) for week in range(len(plot.weeks))]
    return {
        "benchmark": "weeks",
        "data": {"name": data.name, "digest": data.digest},
        "seed": seed,
        "texts_a_week": texts_a_week,
        "setup_labels": setup_labels,
        "topics": dict(zip(plot.topics, scenario.TOPIC_WEEKS, strict=True)),
        "split": {"class": plot.split, "from": plot.merged, "week": SPLIT_WEEK},
        "config": config.model_dump(mode="json"),
        "versions": workspace.versions(),
        "weeks": weeks,
    }


def _set_up(plot: Scenario, config: Config, encoder: Encoder, audit: bool) -> _Caretaker:
    """Train a model, and give it a guard and, if it is to have one, an audit."""
    log.info("training")
    rows = learnable(plot.as_in(0, plot.training))
    caretaker = _Caretaker(plot, train.train(recipe.Recipe(config, rows), encoder=encoder))
    if audit:
        caretaker.change("calibrate", calibrate.calibrate, caretaker.labelled(plot.audit.inputs))
    caretaker.change("guard", guard.guard, caretaker.labelled(plot.tests.inputs))
    return caretaker


def _one_week(
    plot: Scenario, caretaker: _Caretaker, first_model: ModelState, place: int
) -> dict[str, Any]:
    """Route a week's traffic by the model as it is, and then look after the model."""
    week = place + 1
    log.info("week %d", week)
    caretaker.start(week)
    if week == SPLIT_WEEK:
        outdated = plot.as_in(0, plot.tests).of_classes([plot.merged]).inputs
        if len(outdated):  # the manual asks for this before a split
            caretaker.change("relabel tests", guard.guard, caretaker.labelled(outdated))
        caretaker.learn("split", caretaker.labelled(plot.split_examples.inputs))
    traffic = plot.as_in(week, plot.weeks[place])
    figures = _routing(caretaker.model, traffic)
    report = caretaker.look_after(traffic)
    return {
        "week": week,
        "verdict": report["verdict"],
        "topics": len(report["topics"]),
        "labels": caretaker.labels,
        **figures,
        "left_alone": _routing(first_model, traffic),
        "events": caretaker.events,
        "learned": [topic for topic in plot.topics if topic in caretaker.model.classes],
    }


def _routing(model: ModelState, traffic: Labelled) -> dict[str, float | None]:
    """Measure the share of the texts that get a class, and the share of those that are right."""
    answers = scorer_of(model).detect(traffic.inputs, Rule()).prediction
    is_routed = np.array([answer is not None for answer in answers])
    is_right = (answers == traffic.labels)[is_routed]
    precision = float(is_right.mean()) if is_routed.any() else None
    return {"routed": float(is_routed.mean()), "precision": precision}
