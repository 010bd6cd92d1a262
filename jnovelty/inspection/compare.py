"""Two models' predictions for the same inputs: which changed, and which model is better."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Shaped
from scipy.special import bdtr

from jnovelty.core.errors import counted
from jnovelty.core.history import follow_renames
from jnovelty.core.inputs import Inputs, are_texts
from jnovelty.core.metrics import open_set_metrics
from jnovelty.core.notices import notify
from jnovelty.core.rows import Mask
from jnovelty.fitting.judging import judge_of
from jnovelty.fitting.state import Parts
from jnovelty.inference.deciding import detections
from jnovelty.inference.rules import Rule
from jnovelty.inference.settling import settled

_FIGURES = ("accuracy", "macro_f1", "false_alarm_rate", "novel_recall")
_SURE = 0.05


def compare(
    sides: Sequence[tuple[Parts, Inputs]], labels: Shaped[np.ndarray, " rows"] | None
) -> dict[str, Any]:
    """Compare two models' predictions, and judge them if there are labels.

    The model to compare against comes first. Each has the inputs as it accepted them. A class that
    was renamed between the two counts as the same class.
    """
    predictions, seen = [], []
    for parts, inputs in sides:
        rule, scored = settled(Rule(), judge := judge_of(parts)), judge.score(inputs, None)
        predictions.append(detections(judge, scored, rule).prediction)
        seen.append(np.isin(scored.copies, judge.seen))
    (earlier, _), (later, _) = sides
    names = follow_renames(earlier.classes, earlier.history, later.history)
    as_predicted, after = predictions
    before = np.array([names.get(name) for name in as_predicted], object)
    texts = inputs if are_texts(inputs) else [""] * len(inputs)
    changes = [
        {"row": row, "text": texts[row] or None, "before": as_predicted[row], "after": after[row]}
        | ({} if labels is None else {"label": labels[row] or None})
        for row in np.flatnonzero(before != after).tolist()
    ]
    found: dict[str, Any] = {"rows": len(before), "changed": len(changes)}
    if labels is not None and (rows := np.array([bool(y.strip()) for y in labels], bool)).any():
        if flattering := int((rows & (seen[0] != seen[1])).sum()):
            notify(
                "seen",
                f"only one of the models has seen {counted(flattering, 'row')} of these, "
                "which flatters it",
            )
        # One truth for both, so that a model gains by a class that the other lacks.
        class_of = names | {name: name for name in later.classes}
        truth = np.array([class_of.get(label) for label in labels], object)
        found |= _judged(truth, before, after, rows)
    return found | {"changes": changes}


def _judged(truth: np.ndarray, before: np.ndarray, after: np.ndarray, rows: Mask) -> dict[str, Any]:
    """By an exact sign test on the rows that only one of the models gets right."""
    truth, sides = truth[rows], {"before": before[rows], "after": after[rows]}
    was, now = (own == truth for own in sides.values())
    fixed, broken = int((now & ~was).sum()), int((was & ~now).sum())
    chance = min(1.0, 2 * float(bdtr(min(fixed, broken), fixed + broken, 0.5)))
    figures = {side: open_set_metrics(truth, own) for side, own in sides.items()}
    return {
        "labelled": len(truth),
        **{side: {name: own[name] for name in _FIGURES} for side, own in figures.items()},
        "fixed": fixed,
        "broken": broken,
        "p_value": chance,
        "better": None if chance >= _SURE else "after" if fixed > broken else "before",
    }
