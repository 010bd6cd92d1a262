"""Accuracy against the number of labels: chosen by `ask`, or drawn from the flagged texts."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from jaxtyping import Int

from jnovelty.actions import accommodate, adapt, ask
from jnovelty.core.inputs import Labelled
from jnovelty.core.metrics import share
from jnovelty.core.notices import muted
from jnovelty.fitting import detect, refit
from jnovelty.fitting.state import Parts
from jnovelty.inference import rules
from jnovelty.inference.deciding import flags
from jnovelty.protocols.discovery.plan import Run
from jnovelty.protocols.discovery.pools import SMALL, long_tail
from jnovelty.protocols.workspace import Arrays
from jnovelty.runtime.progress import log

PLACE = ("pool", "method", "labels")
FIGURES = ("classes_found", "small_found", "accuracy", "adapted_accuracy")
_ROUND, _GROWTH = 50, 0.25  # a round asks for so many, or for this share of the labels so far
_MORE = 2.5  # random labelling also gets so many times the labels
_PER_CLASS = 3  # labels, in the long tail


def _flags(parts: Parts, run: Run, rows: Int[np.ndarray, " some"]) -> tuple[Any, Any]:
    """Which rows are flagged, and their nearest classes."""
    fitted = parts.detectors[parts.config.methods[0]]
    scored = detect.score(parts, fitted, run.models.encoded(parts, rows))
    flagged = flags(rules.usable(rules.Rule(), len(fitted.calibration)), fitted, scored)
    return flagged, np.array(parts.classes, object)[scored.nearest]


def _taught(parts: Parts, run: Run, rows: Int[np.ndarray, " some"]) -> Parts:
    if not len(rows):
        return parts
    given = run.models.encoded(parts, rows)
    inputs = given.texts if parts.encoder.takes == "texts" else given.inputs
    return accommodate.accommodate(parts, Labelled(inputs, run.labels[rows], rows, ""), "instant")


def _stages(
    parts: Parts, run: Run, pool: Int[np.ndarray, " pool"], method: str, marks: Sequence[int]
) -> Iterator[tuple[Parts, Int[np.ndarray, " labelled"]]]:
    """The model and its labelled rows at each mark. A pool may run out before."""
    given, rng, rows = run.models.encoded(parts, pool), np.random.default_rng(run.seed), pool[:0]
    order, asked = rng.permutation(pool[_flags(parts, run, pool)[0]]), 0
    for mark in marks:
        while asked < mark:
            step = max(min(_ROUND, marks[-1] // _PER_CLASS), int(_GROWTH * asked), 1)
            count = mark - asked if method == "random" else min(step, mark - asked)
            more = (
                order[asked:mark] if method == "random" else pool[ask.ask(parts, given, count).rows]
            )
            parts, rows, asked = _taught(parts, run, more), np.append(rows, more), asked + count
        yield parts, rows


def runs(run: Run) -> list[dict[str, Any]]:
    """The pool is the novel classes' training texts, and the validation split."""
    test, validation = run.split("test") & run.of_a_class, run.split("validation") & run.of_a_class
    novel, truth = run.novel & run.split("train"), run.labels[test]
    pools = {
        "whole": np.flatnonzero(novel | validation),
        "long-tail": long_tail(run.labels, novel, validation & ~run.novel, run.seed),
    }
    model = cache(lambda: refit.refitted(run.models.trained(run.known, run.seed, False)))

    def curve(pool: str, method: str, marks: list[int]) -> Arrays:
        log.info("%s, seed %d: labelling the %s pool by %s", run.data.name, run.seed, pool, method)
        found: Arrays = {}
        with muted():
            stages = _stages(model(), run, pools[pool], method, marks)
            for mark, (parts, rows) in zip(marks, stages, strict=True):
                models = {"accuracy": parts}
                if (pool, method) == ("whole", "ask"):
                    given = run.models.encoded(parts, pools[pool])
                    models["adapted_accuracy"] = adapt.adapt(parts, given, run.data.name)
                found[f"rows-{mark}"] = rows
                for name, own in models.items():
                    found[f"{name}-{mark}"] = _flags(own, run, np.flatnonzero(test))[1] == truth
        return found

    results = []
    for pool, rows in pools.items():
        classes, sizes = np.unique(run.labels[rows[run.novel[rows]]], return_counts=True)
        for method in ("ask", "random"):
            marks = [_PER_CLASS * len(classes)]
            if pool == "whole":
                more = [round(_MORE * mark) for mark in run.plan.labels] * (method == "random")
                marks = sorted({*run.plan.labels, *more})
            found = run.cached(curve, pool, method, marks)
            for mark in marks:
                met = np.isin(classes, run.labels[found[f"rows-{mark}"]])
                results.append(
                    {"pool": pool, "method": method, "labels": mark if pool == "whole" else None}
                    | {"classes_found": share(met), "small_found": share(met[sizes <= SMALL])}
                    | {name: share(found.get(f"{name}-{mark}", met[:0])) for name in FIGURES[2:]}
                )
    return results
