"""A model's rows as plain records, in their own order or by how doubtful their labels are."""

from typing import Any

import numpy as np

from jnovelty.core.errors import InputError
from jnovelty.core.kept import as_fields
from jnovelty.core.notices import notify
from jnovelty.core.rows import Role, spelled_id
from jnovelty.fitting import duplicates, features
from jnovelty.fitting.state import ModelState

# The weight of a row's output for its own class, beside 1 for its best rival's. A right label near
# a similar class still gets some output, and a wrong one hardly any.
_LABEL_WEIGHT = 4


def listed(model: ModelState) -> list[dict[str, Any]]:
    """Return each row's id, text, label and role, and then its kept columns."""
    rows = model.rows
    columns = rows.ids.tolist(), rows.texts, rows.labels, rows.roles.tolist(), rows.kept
    return [
        {
            "id": spelled_id(row_id),
            "text": text or None,
            "label": label or None,
            "role": Role(role).name.lower(),
            **as_fields(kept, model.config.keep_columns),
        }
        for row_id, text, label, role, kept in zip(*columns, strict=True)
    ]


def by_doubt(model: ModelState) -> list[dict[str, Any]]:
    """List the classes' examples, the likeliest wrong labels first.

    Each row is judged by `kernel`'s outputs in a fit without it.
    """
    if model.examples.of_role(Role.NAME).all():
        raise InputError("the model has only its classes' names, so no label can be in doubt")
    if model.encoder.is_tuned:
        notify("tuned", "the tuned layers have learned these labels, so they hide some wrong ones")
    kernel, targets = model.method("kernel"), model.example_targets
    # Twins that share a wrong label would vouch for each other.
    twins = duplicates.find(model.examples, targets)
    examples = features.examples(model, kernel)._replace(duplicates=twins)
    outputs = kernel.outputs_left_out(examples, model.config.detectors)

    places = np.arange(len(targets))
    for_label = outputs[places, targets]
    outputs[places, targets] = -np.inf
    for_rival, rivals = outputs.max(axis=1), outputs.argmax(axis=1)
    doubts = for_rival - _LABEL_WEIGHT * for_label
    records, ranked = listed(model), []
    for row in np.argsort(-doubts, kind="stable"):
        suggestion = model.classes[rivals[row]] if for_rival[row] > for_label[row] else None
        ranked.append(
            records[row] | {"suggestion": suggestion, "doubt": round(float(doubts[row]), 4)}
        )
    return ranked
