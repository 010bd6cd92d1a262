"""The referee: it alone holds the evaluation labels, and hands out those that were earned."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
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
    methods: tuple[str, ...]
    feedback_methods: tuple[str, ...]  # those whose feedback is accommodated
    strategies: tuple[str, ...]
    budgets: tuple[int, ...]


class _Cell(NamedTuple):
    budget: int
    method: str
    strategy: str


def defaults(config: Config) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Methods and strategies: the paper's, unless there are n-grams, which those would not read."""
    if config.detectors.ngrams:
        return ("kernel",), ("instant",)
    methods = "maxprob", "compmean", "euclid", "mahdist", "placeholder", "fewshot", "random"
    return methods, ("retrain", "finetune", "sampled")


def _tenths(task: Task) -> set[int]:
    """The paper's budgets: tenths of the number of novel detection rows."""
    return {-(-step * int(task.is_novel.sum()) // 10) for step in range(1, 11)}


def make_plan(
    task: Task,
    methods: Sequence[str],
    feedback_methods: Sequence[str],
    strategies: Sequence[str],
    budgets: Sequence[int],
) -> Plan:
    rows = len(task.detection.labels)
    if beyond := [budget for budget in budgets if budget > rows]:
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
    own: Mapping[str, BaseDetector],
) -> dict[str, Any]:
    """The results, in plain values."""
    system = System(task.train, task.detection.inputs, task.accommodation.inputs, config, work)
    found = {method: system.detect(method, own.get(method)) for method in plan.methods}
    earned = {
        (budget, method): feedback(task, flagged(found[method][0], budget, config.seed))
        for budget in plan.budgets
        for method in plan.feedback_methods
    }
    cells = {_Cell(*at, strategy): earned[at] for at in earned for strategy in plan.strategies}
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
        "encoder": encoder and {"name": encoder["name"], "revision": encoder["revision"]},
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
            for method, (novelty, nearest) in found.items()
        },
        "accommodation": {
            strategy: {method: _curve(points[strategy, method]) for method in plan.feedback_methods}
            for strategy in plan.strategies
        },
    }


def flagged(
    novelty: Float[np.ndarray, " rows"], budget: int, seed: int
) -> Bool[np.ndarray, " rows"]:
    """The most novel rows. Ties fall at random, alike at every budget."""
    order = np.random.default_rng(seed).permutation(len(novelty))
    return within_budget(novelty[order], budget)[np.argsort(order)]


def feedback(task: Task, flags: Bool[np.ndarray, " rows"]) -> Feedback:
    """The labels of the rows that are both flagged and novel. A false alarm earns nothing."""
    rows = np.flatnonzero(flags & task.is_novel)
    return Feedback(rows, task.detection.labels[rows])


def detection(
    task: Task,
    novelty: Float[np.ndarray, " rows"],
    nearest: Int[np.ndarray, " rows"],
    budgets: Sequence[int],
    seed: int,
) -> dict[str, Any]:
    """Scored over K + 1 classes: the novel ones count as one."""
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
    """How many rows a strategy learns from: its work, on any machine."""
    if not len(given.rows):
        return 0
    known = np.unique(task.train.labels, return_counts=True)[1]
    largest = np.unique(given.labels, return_counts=True)[1].max()
    each = {"finetune": 0, "sampled": largest}.get(strategy, known)
    return len(given.rows) + int(np.minimum(known, each).sum())


def _accommodate(
    system: System, cells: dict[_Cell, Feedback], sizes: dict[_Cell, int]
) -> dict[_Cell, Answers]:
    """Every cell's answers, with a line of progress for each that takes work."""
    keys = {cell: system.key(cell.strategy, given) for cell, given in cells.items()}
    waiting = {keys[c]: c for c, given in cells.items() if not system.is_done(c.strategy, given)}
    total, answers, pace = len(waiting), {}, {}
    if cells:
        log.info("accommodating: %d to run, %d reused", total, len(cells) - total)
    for cell, given in cells.items():
        started = time.monotonic()
        answers[cell] = system.accommodate(cell.strategy, given)
        # Seconds a row. A strategy that has not run yet is taken to be like this one.
        pace[cell.strategy] = own = answers[cell].seconds / sizes[cell] if sizes[cell] else 0
        if waiting.pop(keys[cell], None):
            left = sum(sizes[other] * pace.get(other.strategy, own) for other in waiting.values())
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
