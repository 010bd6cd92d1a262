"""Accuracy against the number of labels: chosen by `ask`, or drawn from the flagged texts."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Int, Shaped

from jnovelty.actions import accommodate, adapt, ask
from jnovelty.core.inputs import Labelled
from jnovelty.core.metrics import share
from jnovelty.core.notices import muted
from jnovelty.core.rows import Mask
from jnovelty.fitting.backend import scorer_of
from jnovelty.fitting.cache import RefitCache
from jnovelty.fitting.refit import refit
from jnovelty.fitting.state import ModelState
from jnovelty.inference import rules
from jnovelty.protocols.discovery.plan import Run
from jnovelty.protocols.discovery.pools import SMALL, long_tail
from jnovelty.protocols.workspace import Arrays
from jnovelty.runtime.progress import log

RowNumbers: TypeAlias = Int[np.ndarray, " some"]

PLACE = ("pool", "method", "labels")
FIGURES = ("classes_found", "small_found", "accuracy", "adapted_accuracy")
_ROUND = 50  # labels that one round asks for
_GROWTH = 0.25  # or this share of the labels so far, if that is more
_MORE = 2.5  # random labelling is also measured with so many times the labels
_PER_CLASS = 3  # labels, in the long tail


def runs(run: Run) -> list[dict[str, Any]]:
    """Label two pools in both ways, and return the figures at each number of labels.

    The whole pool is the novel classes' training texts, and the validation split.
    """
    test = np.flatnonzero(run.split("test") & run.of_a_class)
    validation = run.split("validation") & run.of_a_class
    novel = run.novel & run.split("train")
    pools = {
        "whole": np.flatnonzero(novel | validation),
        "long-tail": long_tail(run.labels, novel, validation & ~run.novel, run.seed),
    }
    # It is trained on first use, since the workspace may have every result already.
    first_model = cache(lambda: refit(run.models.trained(run.known, run.seed, False)))

    def curve(pool: str, method: str, marks: list[int]) -> Arrays:
        """Return at each mark the labelled rows, and which test texts are classified right."""
        log.info("%s, seed %d: labelling the %s pool by %s", run.data.name, run.seed, pool, method)
        arrays: Arrays = {}
        with muted():
            stages = _stages(first_model(), run, pools[pool], method, marks)
            for mark, (model, rows) in zip(marks, stages, strict=True):
                arrays[f"rows-{mark}"] = rows
                arrays[f"accuracy-{mark}"] = _detect(model, run, test)[1] == run.labels[test]
                if (pool, method) == ("whole", "ask"):
                    traffic = run.models.encoded(model, pools[pool])
                    nearest = _detect(adapt.adapt(model, traffic, run.data.name), run, test)[1]
                    arrays[f"adapted_accuracy-{mark}"] = nearest == run.labels[test]
        return arrays

    results = []
    for pool, rows in pools.items():
        classes, sizes = np.unique(run.labels[rows[run.novel[rows]]], return_counts=True)
        for method in ("ask", "random"):
            marks = _marks(run, method) if pool == "whole" else [_PER_CLASS * len(classes)]
            arrays = run.cached(curve, pool, method, marks)
            for mark in marks:
                is_found = np.isin(classes, run.labels[arrays[f"rows-{mark}"]])
                results.append(
                    {
                        "pool": pool,
                        "method": method,
                        "labels": mark if pool == "whole" else None,
                        "classes_found": share(is_found),
                        "small_found": share(is_found[sizes <= SMALL]),
                        "accuracy": share(arrays[f"accuracy-{mark}"]),
                        "adapted_accuracy": share(
                            arrays.get(f"adapted_accuracy-{mark}", np.empty(0, bool))
                        ),
                    }
                )
    return results


def _marks(run: Run, method: str) -> list[int]:
    """Return the numbers of labels at which the whole pool is measured."""
    marks = set(run.plan.labels)
    if method == "random":
        marks |= {round(_MORE * mark) for mark in run.plan.labels}
    return sorted(marks)


def _stages(
    model: ModelState, run: Run, pool: RowNumbers, method: str, marks: Sequence[int]
) -> Iterator[tuple[ModelState, RowNumbers]]:
    """Yield the model and its labelled rows at each mark. The pool may run out before."""
    encoded = run.models.encoded(model, pool)
    flagged, _ = _detect(model, run, pool)
    random_order = np.random.default_rng(run.seed).permutation(pool[flagged])
    refit_cache = RefitCache()
    labelled, asked = pool[:0], 0
    for mark in marks:
        while asked < mark:
            if method == "random":
                count = mark - asked
                rows = random_order[asked:mark]
            else:
                round_size = max(min(_ROUND, marks[-1] // _PER_CLASS), int(_GROWTH * asked), 1)
                count = min(round_size, mark - asked)
                rows = pool[ask.ask(model, model.encoder.refreshed(encoded), count).rows]
            model = _taught(model, run, rows, refit_cache)
            labelled = np.append(labelled, rows)
            asked += count
        yield model, labelled


def _detect(
    model: ModelState, run: Run, rows: RowNumbers
) -> tuple[Mask, Shaped[np.ndarray, " some"]]:
    """Return which rows the default rule flags, and their nearest classes."""
    scorer = scorer_of(model)
    scored = scorer.score_reading(run.models.encoded(model, rows))
    flagged = scorer.flags(scored, rules.usable(rules.Rule(), len(scorer.calibration)))
    return flagged, np.array(model.classes, object)[scored.nearest]


def _taught(model: ModelState, run: Run, rows: RowNumbers, refit_cache: RefitCache) -> ModelState:
    """Return the model that has learned the true labels of these rows."""
    if not len(rows):
        return model
    encoded = run.models.encoded(model, rows)
    inputs = encoded.texts if model.encoder.takes == "texts" else encoded.inputs
    feedback = Labelled(inputs, run.labels[rows], rows, "")
    return accommodate.accommodate(model, feedback, force=True, cache=refit_cache)
