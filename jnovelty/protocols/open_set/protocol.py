"""Every data set, known ratio, seed and method, and the means over the seeds."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.core.metrics import open_set_metrics
from jnovelty.detectors.base import BaseDetector, Method
from jnovelty.fitting.state import Parts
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
    ratios: Sequence[float]  # ascending
    seeds: Sequence[int]
    methods: Sequence[str]
    rates: Sequence[float]
    growing: bool  # train at the smallest ratio, and add the other classes to that model
    traffic: bool = False  # each model adapts to the validation split, and sees none of its labels


def check(sets: Sequence[DataSet], plan: Plan) -> None:
    """Whatever would otherwise stop a long run halfway."""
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
    own: Mapping[str, BaseDetector],
) -> dict[str, Any]:
    """The results, in plain values."""
    keys = {
        (data.name, ratio, seed, method): _key(digest, config, plan, ratio, seed, method)
        for data, digest in ((data, data.digest) for data in sets)
        for ratio, seed, method in product(plan.ratios, plan.seeds, plan.methods)
    }
    waiting = {key for key in keys.values() if not work.has(key)}
    total, started, revision = len(waiting), time.monotonic(), None
    runs: list[dict[str, Any]] = []
    log.info("%d to run, %d reused", total, len(keys) - total)
    for data in sets:
        models = Models(data, config, work, own)
        revision = models.revision or revision
        for seed in plan.seeds:
            for ratio, method, compute in _steps(models, data, plan, seed):
                place, key = (data.name, ratio, seed, method), keys[data.name, ratio, seed, method]
                runs += _runs(
                    data, plan, ratio, seed, models.methods[method], work.cached(key, compute)
                )
                if key in waiting:
                    waiting.remove(key)
                    done = total - len(waiting)
                    left = timedelta(0, round((time.monotonic() - started) / done * len(waiting)))
                    line = "[%d/%d] %s, ratio %g, seed %d, %s. About %s left"
                    log.info(line, done, total, *place, left)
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


def _key(data: str, config: Config, plan: Plan, ratio: float, seed: int, method: str) -> str:
    start = plan.ratios[0] if plan.growing else ratio
    facts = data, config.detector_settings, start, ratio, seed, *["traffic"] * plan.traffic
    return f"{own_detectors.identity(method)}-{workspace.digest(*facts)}"


def _steps(
    models: Models, data: DataSet, plan: Plan, seed: int
) -> Iterator[tuple[float, str, Any]]:
    """Each ratio and method, with the function that gives its answers. Models are made at need."""

    @cache
    def trained(ratio: float) -> Parts:
        return models.trained(known_classes(data, ratio, seed), seed, not plan.traffic)

    @cache
    def start(method: str) -> Parts:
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
    known, scores = set(known_classes(data, ratio, seed)), answers["score"]
    truth = [label if label in known else None for label in data.test.labels]
    calibration, wanted = answers["calibration"], [(rate, Rule(rate)) for rate in plan.rates]
    for name, rule in [*wanted, *[(PUBLISHED, Rule(published=True))] * method.published]:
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
