"""The referee: it alone holds the evaluation labels, and hands out those that were earned."""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jnovelty import detectors
from jnovelty.config import Config
from jnovelty.detectors.calibration import within_budget
from jnovelty.errors import InputError, listing
from jnovelty.evaluation import workspace
from jnovelty.evaluation.metrics import auroc
from jnovelty.evaluation.novelty_task import scoring
from jnovelty.evaluation.novelty_task.system import Answers, Feedback, System
from jnovelty.evaluation.novelty_task.task import Task
from jnovelty.progress import log

PAPER_METHODS = ("maxprob", "compmean", "euclid", "mahdist", "placeholder", "fewshot")
PAPER_STRATEGIES = ("retrain", "finetune", "sampled")


class Plan(NamedTuple):
    methods: tuple[str, ...]
    feedback_methods: tuple[str, ...]  # those whose feedback is accommodated
    strategies: tuple[str, ...]
    detection_budgets: tuple[int, ...]
    budgets: tuple[int, ...]


class _Cell(NamedTuple):
    budget: int
    method: str
    strategy: str


def make_plan(
    task: Task,
    methods: Sequence[str],
    feedback_methods: Sequence[str],
    strategies: Sequence[str],
    budgets: Sequence[int],
) -> Plan:
    """Budgets default to the paper's: tenths of the number of novel detection rows."""
    for method in (*methods, *feedback_methods):
        detectors.find(method)
    rows = len(task.detection.labels)
    if beyond := [budget for budget in budgets if budget > rows]:
        raise InputError(
            f"a budget cannot exceed the {rows:,} rows of {task.detection.source}: "
            f"lower {listing(beyond)}"
        )
    tenths = {-(-step * int(task.is_novel.sum()) // 10) for step in range(1, 11)}
    return Plan(
        methods=tuple(dict.fromkeys([*methods, *feedback_methods])),
        feedback_methods=tuple(dict.fromkeys(feedback_methods or methods)) if strategies else (),
        strategies=tuple(dict.fromkeys(strategies)),
        detection_budgets=tuple(sorted({*tenths, *budgets})),
        budgets=tuple(sorted(set(budgets) or tenths)),
    )


def basis(task: Task, config: Config) -> dict[str, Any]:
    """What the starting model and the stored answers rest on."""
    settings = config.model_dump(
        exclude={"methods": True, "detectors": True, "tuning": {"cache_mb"}}
    )
    return settings | {
        f"{name} rows": workspace.digest(rows.inputs, rows.labels)
        for name, rows in task.parts.items()
    }


def run(task: Task, config: Config, plan: Plan, work: workspace.Workspace) -> dict[str, Any]:
    """The results, in plain values."""
    system = System(task.train, task.detection.inputs, task.accommodation.inputs, config, work)
    found = {method: system.detect(method) for method in plan.methods}
    earned = {
        (budget, method): feedback(task, flagged(found[method][0], budget, config.seed))
        for budget in plan.budgets
        for method in plan.feedback_methods
    }
    cells = {_Cell(*at, strategy): earned[at] for at in earned for strategy in plan.strategies}
    points = defaultdict(list)
    for cell, answers in _accommodate(system, cells).items():
        points[cell.strategy, cell.method].append(
            {"budget": cell.budget} | _accommodation(task, cells[cell], answers)
        )
    encoder = system.start.encoder
    return {
        "benchmark": "novelty-task",
        "seed": config.seed,
        "config": config.model_dump(mode="json"),
        "encoder": encoder and {"name": config.encoder, "revision": encoder.revision},
        "versions": workspace.versions(),
        "data": {
            "known": task.known,
            "novel": task.novel,
            "rows": {name: len(rows.labels) for name, rows in task.parts.items()},
            "novel_detection_rows": int(task.is_novel.sum()),
            "digest": workspace.digest(*(field for r in task.parts.values() for field in r[:2])),
        },
        "detection": {
            method: detection(
                task, novelty, task.numbered(nearest), plan.detection_budgets, config.seed
            )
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

    return {
        "auroc": auroc(truth == novel, novelty),
        "known_accuracy": float(np.mean((nearest == truth)[truth < novel])),
        **_curve([point(budget) for budget in budgets]),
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
            "f1": classes.f1[known:].round(4).tolist(),
        },
    }


def _curve(points: list[dict[str, Any]]) -> dict[str, Any]:
    return {"auc": scoring.areas(points), "budgets": points}


def _accommodate(system: System, cells: dict[_Cell, Feedback]) -> dict[_Cell, Answers]:
    """Every cell's answers, with a line of progress for each that takes work."""
    keys = {cell: system.key(cell.strategy, given) for cell, given in cells.items()}
    waiting = {
        keys[cell]: cell.strategy
        for cell, given in cells.items()
        if not system.is_done(cell.strategy, given)
    }
    total, answers, latest = len(waiting), {}, {}
    if cells:
        log.info("accommodating: %d to run, %d reused", total, len(cells) - total)
    for cell, given in cells.items():
        started = time.monotonic()
        answers[cell] = system.accommodate(cell.strategy, given)
        latest[cell.strategy] = answers[cell].seconds
        if waiting.pop(keys[cell], None):
            # Each strategy is expected to take as long as it last did.
            left = sum(latest.get(name, answers[cell].seconds) for name in waiting.values())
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
