"""The referee: it alone holds the evaluation labels, and hands out those that were earned."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jnovelty.core.config import Config
from jnovelty.core.errors import InputError, listing
from jnovelty.core.metrics import auroc
from jnovelty.detectors.base import BaseDetector
from jnovelty.inference.rules import within_budget
from jnovelty.protocols import workspace
from jnovelty.protocols.novelty_task import scoring
from jnovelty.protocols.novelty_task.system import Answers, Feedback, System
from jnovelty.protocols.novelty_task.task import Task
from jnovelty.runtime.progress import log


class Plan(NamedTuple):
    """What the benchmark is asked to run."""

    methods: tuple[str, ...]
    feedback_methods: tuple[str, ...]  # those whose feedback is accommodated
    strategies: tuple[str, ...]
    budgets: tuple[int, ...]


class _Cell(NamedTuple):
    budget: int
    method: str
    strategy: str


def defaults(config: Config) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the paper's methods and strategies or, if there are n-grams, those that read them."""
    if config.detectors.ngrams:
        return ("kernel",), ("instant",)
    methods = "maxprob", "compmean", "euclid", "mahdist", "placeholder", "fewshot", "random"
    return methods, ("retrain", "finetune", "sampled")


def _tenths(task: Task) -> set[int]:
    """Return the paper's budgets, which are tenths of the number of novel detection rows."""
    novel_rows = int(task.is_novel.sum())
    return {math.ceil(step * novel_rows / 10) for step in range(1, 11)}


def make_plan(
    task: Task,
    methods: Sequence[str],
    feedback_methods: Sequence[str],
    strategies: Sequence[str],
    budgets: Sequence[int],
) -> Plan:
    """Check what was asked against the task, and fill in the defaults."""
    rows = len(task.detection.labels)
    beyond = [budget for budget in budgets if budget > rows]
    if beyond:
        raise InputError(
            f"a budget cannot exceed the {rows:,} rows of {task.detection.source}: "
            f"lower {listing(beyond)}"
        )
    return Plan(
        methods=tuple(dict.fromkeys([*methods, *feedback_methods])),
        feedback_methods=tuple(dict.fromkeys(feedback_methods or methods)) if strategies else (),
        strategies=tuple(dict.fromkeys(strategies)),
        budgets=tuple(sorted(set(budgets) or _tenths(task))),
    )


def run(
    task: Task,
    config: Config,
    plan: Plan,
    work: workspace.Workspace,
    custom: Mapping[str, BaseDetector],
) -> dict[str, Any]:
    """Detect, hand out the feedback and accommodate. Return the results in plain values."""
    system = System(task.train, task.detection.inputs, task.accommodation.inputs, config, work)
    detected = {method: system.detect(method, custom.get(method)) for method in plan.methods}
    cells: dict[_Cell, Feedback] = {}
    for budget, method in product(plan.budgets, plan.feedback_methods):
        novelty, _ = detected[method]
        earned = feedback(task, flagged(novelty, budget, config.seed))
        cells |= {_Cell(budget, method, strategy): earned for strategy in plan.strategies}
    sizes = {cell: _trained_rows(task, cell.strategy, given) for cell, given in cells.items()}
    points = defaultdict(list)
    for cell, answers in _accommodate(system, cells, sizes).items():
        points[cell.strategy, cell.method].append(
            {"budget": cell.budget, "trained_rows": sizes[cell]}
            | _accommodation(task, cells[cell], answers)
        )
    encoder = system.start.encoder.facts(config).get("encoder")
    return {
        "benchmark": "novelty-task",
        "seed": config.seed,
        "config": config.model_dump(mode="json"),
        "encoder": encoder and {"name": encoder["name"], "revision": encoder.get("revision")},
        "versions": workspace.versions(),
        "data": {
            "known": task.known,
            "novel": task.novel,
            "rows": {name: len(rows.labels) for name, rows in task.parts.items()},
            "novel_detection_rows": int(task.is_novel.sum()),
            "digest": workspace.digest(task.digests),
        },
        "detection": {
            method: detection(task, novelty, task.numbered(nearest), plan.budgets, config.seed)
            for method, (novelty, nearest) in detected.items()
        },
        "accommodation": {
            strategy: {method: _curve(points[strategy, method]) for method in plan.feedback_methods}
            for strategy in plan.strategies
        },
    }


def flagged(
    novelty: Float[np.ndarray, " rows"], budget: int, seed: int
) -> Bool[np.ndarray, " rows"]:
    """Flag the most novel rows. Ties fall at random, alike at every budget."""
    order = np.random.default_rng(seed).permutation(len(novelty))
    return within_budget(novelty[order], budget)[np.argsort(order)]


def feedback(task: Task, flags: Bool[np.ndarray, " rows"]) -> Feedback:
    """Return the labels of the rows that are flagged and novel. A false alarm earns nothing."""
    rows = np.flatnonzero(flags & task.is_novel)
    return Feedback(rows, task.detection.labels[rows])


def detection(
    task: Task,
    novelty: Float[np.ndarray, " rows"],
    nearest: Int[np.ndarray, " rows"],
    budgets: Sequence[int],
    seed: int,
) -> dict[str, Any]:
    """Score a detector at each budget, over K + 1 classes: the novel ones count as one."""
    novel = len(task.known)
    truth = np.minimum(task.numbered(task.detection.labels), novel)

    def point(budget: int) -> dict[str, Any]:
        predicted = np.where(flagged(novelty, budget, seed), novel, nearest)
        classes = scoring.per_class(truth, predicted, novel + 1)
        return {"budget": budget} | scoring.by_group(classes, np.arange(novel + 1) == novel)

    points = {budget: point(budget) for budget in sorted({*budgets, *_tenths(task)})}
    return {
        "auroc": auroc(truth == novel, novelty),
        "known_accuracy": float(np.mean((nearest == truth)[truth < novel])),
        # Over the paper's budgets alone, so that asking for another does not move it.
        "auc": scoring.areas([points[budget] for budget in sorted(_tenths(task))]),
        "budgets": list(points.values()),
    }


def _accommodation(task: Task, given: Feedback, answers: Answers) -> dict[str, Any]:
    """Score a strategy's answers, over the known and the novel classes."""
    known, count = len(task.known), len(task.known) + len(task.novel)
    truth = task.numbered(task.accommodation.labels)
    classes = scoring.per_class(truth, task.numbered(answers.labels), count)
    earned = np.bincount(task.numbered(given.labels), minlength=count)
    return scoring.by_group(classes, np.arange(count) >= known) | {
        "feedback_rows": len(given.rows),
        "seconds": round(answers.seconds, 2),
        "per_novel_class": {
            "feedback_rows": earned[known:].tolist(),
            "f1": [
                round(f1, 4) if rows else None
                for f1, rows in zip(classes.f1.tolist(), classes.rows, strict=True)
            ][known:],
        },
    }


def _curve(points: list[dict[str, Any]]) -> dict[str, Any]:
    return {"auc": scoring.areas(points), "budgets": points}


def _trained_rows(task: Task, strategy: str, given: Feedback) -> int:
    """Count the rows that a strategy learns from, which measures its work on any machine."""
    if not len(given.rows):
        return 0
    known = np.unique(task.train.labels, return_counts=True)[1]
    largest = np.unique(given.labels, return_counts=True)[1].max()
    each = {"finetune": 0, "sampled": largest}.get(strategy, known)
    return len(given.rows) + int(np.minimum(known, each).sum())


def _accommodate(
    system: System, cells: dict[_Cell, Feedback], sizes: dict[_Cell, int]
) -> dict[_Cell, Answers]:
    """Return every cell's answers, with a line of progress for each that takes work."""
    keys = {cell: system.key(cell.strategy, given) for cell, given in cells.items()}
    waiting = {
        keys[cell]: cell
        for cell, given in cells.items()
        if not system.is_done(cell.strategy, given)
    }
    total = len(waiting)
    if cells:
        log.info("accommodating: %d to run, %d reused", total, len(cells) - total)
    answers = {}
    seconds_a_row = {}  # by strategy. One that has not run yet is taken to be like the latest
    for cell, given in cells.items():
        started = time.monotonic()
        answers[cell] = system.accommodate(cell.strategy, given)
        pace = answers[cell].seconds / sizes[cell] if sizes[cell] else 0
        seconds_a_row[cell.strategy] = pace
        if waiting.pop(keys[cell], None):
            left = sum(
                sizes[other] * seconds_a_row.get(other.strategy, pace) for other in waiting.values()
            )
            log.info(
                "[%d/%d] %s, %s, budget %s: %s. About %s left",
                total - len(waiting),
                total,
                cell.method,
                cell.strategy,
                f"{cell.budget:,}",
                timedelta(seconds=round(time.monotonic() - started)),
                timedelta(seconds=round(left)),
            )
    return answers
