"""Every data set, known ratio, seed and method, and the means over the seeds."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.core.metrics import open_set_metrics
from jnovelty.detectors.base import BaseDetector, Method
from jnovelty.fitting.state import ModelState
from jnovelty.inference import rules
from jnovelty.inference.rules import Rule
from jnovelty.protocols import own_detectors, workspace
from jnovelty.protocols.open_set.data import DataSet, check_names, known_classes
from jnovelty.protocols.open_set.models import Models
from jnovelty.protocols.seeds import spread
from jnovelty.protocols.workspace import Arrays
from jnovelty.runtime.progress import log

FIGURES = ("accuracy", "macro_f1", "known_f1", "novel_f1", "auroc", "false_alarm_rate")
PUBLISHED = "published"


class Plan(NamedTuple):
    """What the benchmark is asked to run."""

    ratios: Sequence[float]  # ascending
    seeds: Sequence[int]
    methods: Sequence[str]
    rates: Sequence[float]
    growing: bool  # train at the smallest ratio, and add the other classes to that model
    traffic: bool = False  # each model adapts to the validation split, and sees none of its labels


def check(sets: Sequence[DataSet], plan: Plan) -> None:
    """Refuse whatever would otherwise stop a long run halfway."""
    check_names(sets)
    for rate in plan.rates:
        rules.check(Rule(rate))
    for data, ratio, seed in product(sets, plan.ratios, plan.seeds):
        known = known_classes(data, plan.ratios[0] if plan.growing else ratio, seed)
        rows = int(np.isin(data.validation.labels, known).sum())
        if not plan.traffic and 1 / (rows + 1) > min(plan.rates):
            raise InputError(
                f"{data.name} has {rows:,} validation texts of the classes that seed {seed} draws "
                f"at a ratio of {ratio:g}: too few for a false-alarm rate of {min(plan.rates):g}. "
                "Give more texts, or a higher rate or ratio"
            )


def run(
    sets: Sequence[DataSet],
    config: Config,
    plan: Plan,
    work: workspace.Workspace,
    custom: Mapping[str, BaseDetector],
) -> dict[str, Any]:
    """Run whatever the workspace lacks, and return all the results in plain values."""
    keys = {}
    for data in sets:
        data_digest = data.digest
        for cell in product(plan.ratios, plan.seeds, plan.methods):
            keys[data.name, *cell] = _key(data_digest, config, plan, *cell)
    progress = _Progress({key for key in keys.values() if not work.has(key)})
    log.info("%d to run, %d reused", progress.total, len(keys) - progress.total)

    runs: list[dict[str, Any]] = []
    revision = None
    for data in sets:
        models = Models(data, config, work, custom)
        revision = models.revision or revision
        for seed in plan.seeds:
            for ratio, method, compute in _steps(models, data, plan, seed):
                key = keys[data.name, ratio, seed, method]
                answers = work.cached(key, compute)
                runs += _runs(data, plan, ratio, seed, models.methods[method], answers)
                progress.finish(key, f"{data.name}, ratio {ratio:g}, seed {seed}, {method}")
    return {
        "benchmark": "open-set",
        **plan._asdict(),
        "config": config.model_dump(mode="json", exclude={"seed", "holdout"}),
        "encoder_revision": revision,
        "versions": workspace.versions(),
        "data": {data.name: data.described(plan.ratios, plan.seeds) for data in sets},
        "cells": spread(runs, ("data", "ratio", "method", "rule"), FIGURES),
        "overall": spread(runs, ("method", "rule"), FIGURES),
        "runs": runs,
    }


class _Progress:
    """Logs a line, with the time that is left, for each piece of work that had to be done."""

    def __init__(self, waiting: set[str]) -> None:
        self.total = len(waiting)
        self._waiting = waiting
        self._started = time.monotonic()

    def finish(self, key: str, description: str) -> None:
        if key not in self._waiting:
            return
        self._waiting.remove(key)
        done = self.total - len(self._waiting)
        seconds_each = (time.monotonic() - self._started) / done
        left = timedelta(seconds=round(seconds_each * len(self._waiting)))
        log.info("[%d/%d] %s. About %s left", done, self.total, description, left)


def _key(data: str, config: Config, plan: Plan, ratio: float, seed: int, method: str) -> str:
    """Return the name under which the workspace keeps one method's answers."""
    first_ratio = plan.ratios[0] if plan.growing else ratio
    facts = [data, config.detector_settings, first_ratio, ratio, seed]
    if plan.traffic:
        facts.append("traffic")
    return f"{own_detectors.identity(method)}-{workspace.digest(*facts)}"


def _steps(
    models: Models, data: DataSet, plan: Plan, seed: int
) -> Iterator[tuple[float, str, Callable[[], Arrays]]]:
    """Yield each ratio and method, with a function that trains what it needs and answers."""

    @cache
    def trained(ratio: float) -> ModelState:
        return models.trained(known_classes(data, ratio, seed), seed, not plan.traffic)

    @cache
    def start(method: str) -> ModelState:
        return models.with_state(trained(plan.ratios[0]), method)

    def answers(ratio: float, method: str) -> Arrays:
        known = known_classes(data, ratio, seed)
        model = models.grown(start(method), known) if plan.growing else trained(ratio)
        return models.answers(model, method, plan.traffic)

    for ratio, method in product(plan.ratios, plan.methods):
        yield ratio, method, partial(answers, ratio, method)


def _runs(
    data: DataSet, plan: Plan, ratio: float, seed: int, method: Method, answers: Arrays
) -> Iterator[dict[str, Any]]:
    """Yield the figures of one method's answers, for each rule."""
    known = set(known_classes(data, ratio, seed))
    truth = [label if label in known else None for label in data.test.labels]
    scores, calibration = answers["score"], answers["calibration"]
    asked: dict[float | str, Rule] = {rate: Rule(rate) for rate in plan.rates}
    if method.published:
        asked[PUBLISHED] = Rule(published=True)
    for name, rule in asked.items():
        rule = rules.usable(rule, len(calibration))
        predictions = answers["nearest"].astype(object)
        predictions[rules.flags(rule, scores, calibration, answers["blank"])] = None
        figures = open_set_metrics(truth, predictions, scores)
        place = {
            "data": data.name,
            "ratio": ratio,
            "method": method.name,
            "rule": name,
            "seed": seed,
        }
        yield place | {name: figures[name] for name in FIGURES}
