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

_PRECISIONS = (0.8, 0.9, 0.95, 0.97, 0.99)


class Evaluation(NamedTuple):
    figures: dict[str, Any]
    found: Detections
    labels: Shaped[np.ndarray, " rows"]
    known: Bool[np.ndarray, " rows"]
    rule: Rule  # as settled


def evaluate(scorer: Scorer, rows: Labelled, rule: Rule) -> Evaluation:
    rows, rule = labelled(rows), scorer.resolve(rule)
    note_lookalikes([*scorer.classes, *rows.labels])
    scored = scorer.score(rows.inputs)
    if seen := int(np.isin(scored.copies, scorer.backend.labelled_copies).sum()):
        notify(
            "seen",
            f"{rows.source}: the model has seen {counted(seen, 'row')} of these, which flatters it",
        )
    scorer.note_inputs(remarks.count(scored))
    found, ids = scorer.decide(scored, rule), numbered(rows.labels, scorer.classes)
    known = ids >= 0
    if not known.any():
        notify(
            "all-novel",
            f"{rows.source}: no label is a class of the model, so every row counts as novel",
        )
    original = known & scorer.original[ids]
    truth = [label if own else None for label, own in zip(rows.labels, known, strict=True)]
    figures = open_set_metrics(
        truth, np.where(found.novel, np.array(None), found.nearest), found.score
    )
    right, routed = found.nearest == rows.labels, np.not_equal(found.prediction, np.array(None))
    coverage, precision = routing_curve(found.score, right)
    per_class = figures.pop("per_class")
    figures = {
        "method": scorer.method,
        "rows": len(ids),
        "novel_rows": int((~known).sum()),
        **figures,
        "false_alarm_rate_original": share(found.novel[original]),
        "false_alarm_rate_added": share(found.novel[known & ~original]),
        "closed_set_accuracy": share(right[known]),
        "coverage": share(routed),
        "routed_precision": share(right[routed]),
        **({} if found.doubtful is None else {"doubtful": share(found.doubtful)}),
        "coverage_at_precision": {
            f"{least:g}": float(coverage[precision >= least].max(initial=0))
            for least in _PRECISIONS
        },
        "per_class": per_class,
    }
    return Evaluation(figures, found, rows.labels, known, rule)
