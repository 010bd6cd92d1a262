"""Two models' predictions for the same inputs: which changed, and which model is better."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Shaped
from scipy.special import bdtr

from jnovelty.core.errors import counted
from jnovelty.core.history import follow_renames
from jnovelty.core.inputs import Inputs, Labels, Texts, are_texts, as_labelled
from jnovelty.core.metrics import open_set_metrics
from jnovelty.core.notices import notify
from jnovelty.core.rows import Mask
from jnovelty.fitting.backend import scorer_of
from jnovelty.fitting.state import ModelState
from jnovelty.inference import remarks
from jnovelty.inference.rules import Rule

_FIGURES = ("accuracy", "macro_f1", "false_alarm_rate", "novel_recall")
_SIGNIFICANT = 0.05  # the sign test's p-value below which one model is called better


class _Answers(NamedTuple):
    predictions: Shaped[np.ndarray, " rows"]
    seen: Mask  # the inputs that the model has a label for


def compare(
    earlier: ModelState, later: ModelState, texts: Texts, labels: Labels | None
) -> dict[str, Any]:
    """Compare two models' predictions, and judge them if there are labels.

    A class that was renamed between the two counts as the same class.
    """
    earlier_inputs = earlier.encoder.accept(texts, "the input")
    inputs = later.encoder.accept(texts, "the input")
    given = None if labels is None else as_labelled(inputs, labels, "the input").labels
    before, after = _answers(earlier, earlier_inputs), _answers(later, inputs)
    names = follow_renames(earlier.classes, earlier.history, later.history)
    renamed = np.array([names.get(name) for name in before.predictions], object)

    changes = []
    for row in np.flatnonzero(renamed != after.predictions).tolist():
        change = {
            "row": row,
            "text": (inputs[row] or None) if are_texts(inputs) else None,
            "before": before.predictions[row],
            "after": after.predictions[row],
        }
        changes.append(change if given is None else change | {"label": given[row] or None})
    result: dict[str, Any] = {"rows": len(inputs), "changed": len(changes)}

    if given is not None and any(label.strip() for label in given):
        has_label = np.array([bool(label.strip()) for label in given], bool)
        _note_flattered(has_label & (before.seen != after.seen))
        # One truth for both, so that a model gains by a class that the other lacks.
        class_of = names | {name: name for name in later.classes}
        truth = np.array([class_of.get(label) for label in given], object)
        result |= _sign_test(truth[has_label], renamed[has_label], after.predictions[has_label])
    return result | {"changes": changes}


def _answers(model: ModelState, inputs: Inputs) -> _Answers:
    scorer = scorer_of(model)
    rule, scored = scorer.resolve(Rule()), scorer.score(inputs)
    scorer.note_inputs(remarks.count(scored))
    seen = np.isin(scored.copies, model.labelled_copies)
    return _Answers(scorer.decide(scored, rule).prediction, seen)


def _note_flattered(seen_by_one: Mask) -> None:
    if seen_by_one.any():
        rows = counted(int(seen_by_one.sum()), "row")
        notify("seen", f"only one of the models has seen {rows} of these, which flatters it")


def _sign_test(truth: np.ndarray, before: np.ndarray, after: np.ndarray) -> dict[str, Any]:
    """Measure both sides, and judge by an exact sign test on the rows that only one gets right."""
    was_right, is_right = before == truth, after == truth
    fixed, broken = int((is_right & ~was_right).sum()), int((was_right & ~is_right).sum())
    p_value = min(1.0, 2 * float(bdtr(min(fixed, broken), fixed + broken, 0.5)))
    better = None
    if p_value < _SIGNIFICANT:
        better = "after" if fixed > broken else "before"
    result: dict[str, Any] = {"labelled": len(truth)}
    for side, predictions in (("before", before), ("after", after)):
        figures = open_set_metrics(truth, predictions)
        result[side] = {name: figures[name] for name in _FIGURES}
    return result | {"fixed": fixed, "broken": broken, "p_value": p_value, "better": better}
