"""The few-shot benchmark: a few examples of every class, and accuracy on the whole test split."""

import time
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from jnovelty.actions import adapt, recipe, train
from jnovelty.core import sampling
from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Labelled, ids_of, numbered
from jnovelty.core.metrics import auroc
from jnovelty.core.notices import muted
from jnovelty.core.rows import Mask
from jnovelty.encoders.base import Encoder
from jnovelty.fitting.backend import scorer_of
from jnovelty.inference import rules
from jnovelty.inference.detections import Detections
from jnovelty.inference.rules import Rule
from jnovelty.protocols import workspace
from jnovelty.protocols.open_set.data import DataSet
from jnovelty.protocols.seeds import spread
from jnovelty.runtime.progress import log

FIGURES = ("accuracy", "false_alarm_rate", "auroc", "seconds")


class Plan(NamedTuple):
    """What the benchmark is asked to run."""

    shots: int  # examples of each class, which each seed draws anew
    examples: Labelled | None  # a fixed set, in place of those draws
    seeds: Sequence[int]
    rate: float
    traffic: bool  # each model adapts to the training split, and sees none of its labels
    on_validation: bool  # measure on the validation split, as when choosing settings


def run(data: DataSet, config: Config, plan: Plan, work: workspace.Workspace) -> dict[str, Any]:
    """Run whatever the workspace lacks, and return all the results in plain values."""
    rules.check(Rule(plan.rate))
    trials = _Trials(data, config, plan, work)
    runs = []
    for seed in plan.seeds:
        examples = plan.examples or _draw(data.train, plan.shots, seed)
        settings = config.methods, config.detector_settings, plan.rate, seed
        key = workspace.digest(
            data.digest,
            examples.inputs,
            examples.labels,
            settings,
            plan.traffic,
            plan.on_validation,
        )
        figures = work.cached(f"figures-{key}", partial(trials.measure, examples, seed))
        defined = {name: float(figures[name]) if name in figures else None for name in FIGURES}
        runs.append({"seed": seed} | defined)
    sizes = np.unique(examples.labels, return_counts=True)[1]
    return {
        "benchmark": "few-shot",
        "data": {"name": data.name, "classes": len(sizes), "digest": data.digest},
        "shots": int(np.median(sizes)),
        "fixed_examples": plan.examples is not None,
        "traffic": plan.traffic,
        "split": "validation" if plan.on_validation else "test",
        "rate": plan.rate,
        "config": config.model_dump(mode="json", exclude={"seed"}),
        "versions": workspace.versions(),
        "overall": spread(runs, (), FIGURES)[0],
        "runs": runs,
    }


def _draw(rows: Labelled, shots: int, seed: int) -> Labelled:
    """Draw up to so many rows of each class."""
    classes = numbered(rows.labels, sorted(set(rows.labels)))
    priority = np.random.default_rng(seed).random(len(classes))
    return rows.take(sampling.rank_in_class(classes, priority) < shots)


class _Trials:
    """Trains and measures models of one data set. A frozen encoder sees each text once."""

    def __init__(
        self, data: DataSet, config: Config, plan: Plan, work: workspace.Workspace
    ) -> None:
        self._data = data
        self._config = recipe.as_published(config)
        self._plan = plan
        self._work = work
        self._test = data.validation if plan.on_validation else data.test

    def measure(self, examples: Labelled, seed: int) -> workspace.Arrays:
        """Train on the examples, and return the figures. Only the training is timed."""
        test = self._test
        if self._plan.on_validation:  # a fixed set may have been drawn from it too
            test = test.take(~np.isin(ids_of(test.inputs), ids_of(examples.inputs)))
        is_known = np.isin(test.labels, examples.labels)
        if not is_known.any():
            raise InputError(f"{test.source} has no label of {examples.source}. Spell them alike")

        log.info("training on %d texts, with seed %d", len(examples.labels), seed)
        config, encoder = self._config.model_copy(update={"seed": seed}), self._encoder
        with muted():  # they would repeat for every seed
            started = time.perf_counter()
            model = train.train(recipe.Recipe(config, examples), encoder=encoder)
            seconds = time.perf_counter() - started
            if self._plan.traffic:
                traffic = model.encoder.encode(self._data.train.inputs)
                model = adapt.adapt(model, traffic, self._data.name)
            found = scorer_of(model).detect(test.inputs, Rule(self._plan.rate))
        return {"seconds": seconds} | _figures(found, test, is_known)

    @cached_property
    def _encoder(self) -> Encoder:
        """The encoder. If it is frozen, it knows the texts that every seed is measured on."""
        encoder = recipe.plain_encoder(self._config, self._data.train.inputs)
        if self._config.tune_layers:
            return encoder
        splits = [self._test, self._data.train] if self._plan.traffic else [self._test]
        inputs = np.concatenate([split.inputs for split in splits])
        reading = encoder.read(inputs)
        name = f"embeddings-{workspace.digest(inputs)}"
        cached = self._work.cached(name, lambda: {"embeddings": encoder.embed(reading)})
        return encoder.knowing(reading.copies, cached["embeddings"])


def _figures(found: Detections, test: Labelled, is_known: Mask) -> dict[str, Any]:
    """Measure the known texts' answers, and the AUROC if some test texts are of no class."""
    figures = {
        "accuracy": np.mean((found.nearest == test.labels)[is_known]),
        "false_alarm_rate": np.mean(found.novel[is_known]),
    }
    return figures if is_known.all() else figures | {"auroc": auroc(~is_known, found.score)}
