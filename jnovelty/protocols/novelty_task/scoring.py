"""The paper's figures of merit, as its tables show them to have been computed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class PerClass(NamedTuple):
    """Each class's size, precision and recall. One that is never predicted has precision 0."""

    rows: Int[np.ndarray, " classes"]
    precision: Float[np.ndarray, " classes"]
    recall: Float[np.ndarray, " classes"]

    @property
    def f1(self) -> Float[np.ndarray, " classes"]:
        """Return each class's F1."""
        return harmonic(self.precision, self.recall)


def harmonic(precision: Any, recall: Any) -> Any:
    """Return the harmonic mean of two numbers or arrays, which is 0 where both are."""
    return 2 * precision * recall / np.maximum(precision + recall, np.finfo(float).tiny)


def per_class(
    truth: Int[np.ndarray, " rows"], predicted: Int[np.ndarray, " rows"], classes: int
) -> PerClass:
    """Compute each class's precision and recall."""
    correct = np.bincount(truth[truth == predicted], minlength=classes)
    rows = np.bincount(truth, minlength=classes)
    predictions = np.bincount(predicted, minlength=classes)
    precision = correct / np.maximum(predictions, 1)
    recall = correct / np.maximum(rows, 1)
    return PerClass(rows, precision, recall)


def by_group(classes: PerClass, novel: Bool[np.ndarray, " classes"]) -> dict[str, Any]:
    """Average the figures over the known, the novel and all classes that have rows.

    `f1` is the paper's: that of the mean precision and the mean recall. `macro_f1` is the usual
    mean of each class's F1, and is never larger.
    """

    def means(members: Bool[np.ndarray, " classes"]) -> dict[str, float]:
        precision = classes.precision[members].mean()
        recall = classes.recall[members].mean()
        return {
            "precision": float(precision),
            "recall": float(recall),
            "f1": float(harmonic(precision, recall)),
            "macro_f1": float(classes.f1[members].mean()),
        }

    present = classes.rows > 0
    groups = {"known": present & ~novel, "novel": present & novel, "overall": present}
    return {name: means(members) for name, members in groups.items()}


def area(budgets: Sequence[int], values: Sequence[float]) -> float | None:
    """Return the area under a curve, or None for a single point.

    The trapezoids are divided by the span of the budgets, so the area is in the values' own unit.
    """
    span = budgets[-1] - budgets[0]
    return float(np.trapezoid(values, budgets) / span) if span else None


def areas(points: Sequence[dict[str, Any]]) -> dict[str, dict[str, float | None]]:
    """Return the area under each curve of `by_group`'s figures."""
    budgets = [point["budget"] for point in points]
    areas_by_group: dict[str, dict[str, float | None]] = {}
    for group in ("known", "novel", "overall"):
        areas_by_group[group] = {}
        for name in points[0][group]:
            values = [point[group][name] for point in points]
            areas_by_group[group][name] = area(budgets, values)
    return areas_by_group
