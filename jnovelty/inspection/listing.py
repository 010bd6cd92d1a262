"""A model's rows as plain records, in their own order or by how doubtful their labels are."""

from typing import Any

import numpy as np

from jnovelty.core.errors import InputError
from jnovelty.core.notices import notify
from jnovelty.core.rows import Role, spelled_id
from jnovelty.fitting import duplicates, features
from jnovelty.fitting.state import Parts

# A right label near a similar class still gets some output, and a wrong one hardly any.
_OWN_WEIGHT = 4


def listed(parts: Parts) -> list[dict[str, Any]]:
    rows, roles = parts.all_rows, [role.name.lower() for role in Role]
    columns = rows.ids.tolist(), rows.texts, rows.labels, rows.roles.tolist()
    return [
        {"id": spelled_id(key), "text": text or None, "label": label or None, "role": roles[role]}
        for key, text, label, role in zip(*columns, strict=True)
    ]


def by_doubt(parts: Parts) -> list[dict[str, Any]]:
    """Each row is judged by `kernel`'s outputs in a fit without it."""
    detector, targets = parts.method("kernel"), parts.targets
    if (parts.rows.roles == Role.NAME).all():
        raise InputError("the model has only its classes' names, so no label can be in doubt")
    if parts.encoder.is_tuned:
        notify("tuned", "the tuned layers have learned these labels, so they hide some wrong ones")
    examples = features.examples(parts, detector)
    # Twins that share a wrong label would vouch for each other.
    examples = examples._replace(duplicates=duplicates.find(parts.rows, targets))
    outputs, at = (
        detector.outputs_left_out(examples, parts.config.detectors),
        np.arange(len(targets)),
    )
    own = outputs[at, targets]
    outputs[at, targets] = -np.inf
    best, rivals, records = outputs.max(axis=1), outputs.argmax(axis=1), listed(parts)
    doubts = best - _OWN_WEIGHT * own
    return [
        records[row]
        | {
            "suggestion": parts.classes[rivals[row]] if best[row] > own[row] else None,
            "doubt": round(float(doubts[row]), 4),
        }
        for row in np.argsort(-doubts, kind="stable")
    ]
