"""A model measured on labelled rows. A label that it does not know counts as novel."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Shaped

from jnovelty.core.errors import counted
from jnovelty.core.inputs import Labelled, labelled, note_lookalikes, numbered
from jnovelty.core.metrics import open_set_metrics, routing_curve, share
from jnovelty.core.notices import notify
from jnovelty.inference import remarks
from jnovelty.inference.detections import Detections
from jnovelty.inference.rules import Rule
from jnovelty.inference.scorer import Scorer

_PRECISIONS = (0.8, 0.9, 0.95, 0.97, 0.99)  # at which the best coverage is reported


class Evaluation(NamedTuple):
    """A model's figures on labelled rows, with the decisions that they were computed from."""

    figures: dict[str, Any]
    found: Detections
    labels: Shaped[np.ndarray, " rows"]
    known: Bool[np.ndarray, " rows"]  # the label is a class of the model
    rule: Rule  # as resolved


def evaluate(scorer: Scorer, rows: Labelled, rule: Rule) -> Evaluation:
    """Decide on labelled rows by a rule, and measure the decisions against the labels."""
    rows = labelled(rows)
    rule = scorer.resolve(rule)
    note_lookalikes([*scorer.classes, *rows.labels])
    scored = scorer.score(rows.inputs)
    seen = int(np.isin(scored.copies, scorer.backend.labelled_copies).sum())
    if seen:
        notify(
            "seen",
            f"{rows.source}: the model has seen {counted(seen, 'row')} of these, which flatters it",
        )
    scorer.note_inputs(remarks.count(scored))
    detections = scorer.decide(scored, rule)
    targets = numbered(rows.labels, scorer.classes)
    known = targets >= 0
    if not known.any():
        notify(
            "all-novel",
            f"{rows.source}: no label is a class of the model, so every row counts as novel",
        )
    original = known & scorer.original[targets]
    figures = {"method": scorer.method, **_figures(detections, rows.labels, known, original)}
    return Evaluation(figures, detections, rows.labels, known, rule)


def _figures(
    detections: Detections,
    labels: Shaped[np.ndarray, " rows"],
    known: Bool[np.ndarray, " rows"],
    original: Bool[np.ndarray, " rows"],
) -> dict[str, Any]:
    """Compute the figures. `original` marks the rows of a class that the model was trained with."""
    truth = [label if is_known else None for label, is_known in zip(labels, known, strict=True)]
    predicted = np.where(detections.novel, np.array(None), detections.nearest)
    open_set = open_set_metrics(truth, predicted, detections.score)
    per_class = open_set.pop("per_class")  # it goes last
    right = detections.nearest == labels
    routed = np.not_equal(detections.prediction, np.array(None))
    figures = {
        "rows": len(labels),
        "novel_rows": int((~known).sum()),
        **open_set,
        "false_alarm_rate_original": share(detections.novel[original]),
        "false_alarm_rate_added": share(detections.novel[known & ~original]),
        "closed_set_accuracy": share(right[known]),
        "coverage": share(routed),
        "routed_precision": share(right[routed]),
    }
    if detections.doubtful is not None:
        figures["doubtful"] = share(detections.doubtful)
    coverage, precision = routing_curve(detections.score, right)
    figures["coverage_at_precision"] = {
        f"{least:g}": float(coverage[precision >= least].max(initial=0)) for least in _PRECISIONS
    }
    figures["per_class"] = per_class
    return figures
