"""A model's rows as plain records, in their own order, by doubt, or by likeness to a class."""

from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float
from scipy import sparse

from jnovelty.core.errors import InputError
from jnovelty.core.kept import as_fields
from jnovelty.core.labels import as_shown, has_several
from jnovelty.core.notices import notify
from jnovelty.core.rows import Role, spelled_id
from jnovelty.detectors.base import Examples
from jnovelty.fitting import duplicates, features
from jnovelty.fitting.state import ModelState
from jnovelty.inference.further_labels import further_classes
from jnovelty.inspection import splits

# The weight of a row's output for its own class, beside 1 for its best rival's. A right label near
# a similar class still gets some output, and a wrong one hardly any.
_LABEL_WEIGHT = 4

# Each example's doubt, and the label that fits it better, or None.
_Judged: TypeAlias = tuple[Float[np.ndarray, " examples"], list[Any]]


def chosen(model: ModelState, doubtful: bool, like: str | None) -> list[dict[str, Any]]:
    """Return the list that `rows` was asked for."""
    if doubtful and like is not None:
        raise InputError("ask for the doubtful rows or for those like a class, and not for both")
    if like is not None:
        return by_likeness(model, like)
    return by_doubt(model) if doubtful else listed(model)


def listed(model: ModelState) -> list[dict[str, Any]]:
    """Return each row's id, text, label and role, and then its kept columns.

    If some row has several labels, every label is a list.
    """
    rows, as_list = model.all_rows, has_several(model.all_rows.labels)
    columns = rows.ids.tolist(), rows.texts, rows.labels, rows.roles.tolist(), rows.kept
    return [
        {
            "id": spelled_id(row_id),
            "text": text or None,
            "label": as_shown(label, as_list),
            "role": Role(role).name.lower(),
            **as_fields(kept, model.config.keep_columns),
        }
        for row_id, text, label, role, kept in zip(*columns, strict=True)
    ]


def by_likeness(model: ModelState, label: str) -> list[dict[str, Any]]:
    """List the rows of other classes that look like this one, the most alike first."""
    alike = splits.rows_like(model, label)
    records, as_list = listed(model), has_several(model.all_rows.labels)
    return [
        records[row]
        | {
            "suggestion": as_shown(splits.relabelled(model, row, label), as_list),
            "likeness": round(likeness, 4),
        }
        for row, likeness in zip(alike.rows.tolist(), alike.likeness.tolist(), strict=True)
    ]


def by_doubt(model: ModelState) -> list[dict[str, Any]]:
    """List the classes' examples, the likeliest wrong labels first.

    Each row is judged by `kernel`'s outputs in a fit without it.
    """
    if model.examples.of_role(Role.NAME).all():
        raise InputError("the model has only its classes' names, so no label can be in doubt")
    if model.embeddings_know_labels:
        notify("tuned", "the tuned layers have learned these labels, so they hide some wrong ones")
    kernel, targets = model.method("kernel"), model.example_targets
    # Twins that share a wrong label would vouch for each other.
    twins = duplicates.find(model.examples, targets)
    examples = features.examples(model, kernel)._replace(duplicates=twins)
    if model.has_several_labels:
        doubts, suggestions = _judged_by_each_class(model, examples)
    else:
        doubts, suggestions = _judged_by_rival(model, examples)

    records = listed(model)
    return [
        records[row] | {"suggestion": suggestions[row], "doubt": round(float(doubts[row]), 4)}
        for row in np.argsort(-doubts, kind="stable")
    ]


def _judged_by_rival(model: ModelState, examples: Examples) -> _Judged:
    """Weigh each row's one class against its best rival, which is suggested if it fits better."""
    outputs = model.method("kernel").outputs_left_out(examples, model.config.detectors)
    places, targets = np.arange(len(outputs)), model.example_targets
    for_label = outputs[places, targets]
    outputs[places, targets] = -np.inf
    for_rival, rivals = outputs.max(axis=1), outputs.argmax(axis=1)
    as_list = has_several(model.all_rows.labels)
    suggestions = [
        as_shown(model.classes[rival], as_list) if fits_better else None
        for rival, fits_better in zip(rivals, for_rival > for_label, strict=True)
    ]
    return for_rival - _LABEL_WEIGHT * for_label, suggestions


def _judged_by_each_class(model: ModelState, examples: Examples) -> _Judged:
    """Find how far each row's worst class lies on the wrong side of the threshold for a label."""
    truth = model.example_members.as_matrix(model.example_count, len(model.classes))
    examples = examples._replace(
        targets=sparse.csr_array(truth.astype(float)), are_tags=model.has_tags
    )
    outputs = model.method("kernel").outputs_left_out(examples, model.config.detectors)
    threshold = model.default_detector.calibration.label_threshold
    doubts = np.where(truth, threshold - outputs, outputs - threshold).max(axis=1)
    nearest = outputs.argmax(axis=1)
    suggestions: list[Any] = []
    for row, further in enumerate(further_classes(outputs, nearest, threshold)):
        numbers = [nearest[row], *further]
        differs = set(numbers) != set(np.flatnonzero(truth[row]))
        suggestions.append([model.classes[number] for number in numbers] if differs else None)
    return doubts, suggestions
