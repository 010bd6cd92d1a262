"""A model in plain values, ready for JSON."""

from typing import Any

import numpy as np

from jnovelty.core.rows import Role
from jnovelty.fitting.state import Fitted, Parts
from jnovelty.inference.p_values import DEFAULT_RATE
from jnovelty.inference.rules import Rule


def describe(parts: Parts) -> dict[str, Any]:
    rows, count, fitted = parts.rows, len(parts.classes), parts.detectors
    sizes = np.bincount(parts.targets, minlength=count).tolist()
    held_out = np.bincount(parts.targets[rows.held_out], minlength=count).tolist()
    return {
        "classes": list(parts.classes),
        "per_class": {
            name: {"rows": size, "held_out": held, "added": not original}
            for name, size, held, original in zip(
                parts.classes, sizes, held_out, parts.original, strict=True
            )
        },
        "rows": len(rows),
        "audit_rows": int(parts.aside.of_role(Role.AUDIT).sum()),
        "traffic_rows": int(parts.aside.of_role(Role.TRAFFIC).sum()),
        "out_of_scope_rows": int(parts.aside.of_role(Role.TRAIN, Role.FEEDBACK).sum()),
        "erased": len(parts.erased),
        "rule": spelled(parts.rule),
        "width": rows.embeddings.shape[1],
        "encoder": None,
        "images": None,
        **parts.encoder.facts(parts.config),
        "methods": list(parts.config.methods),
        "calibration_rows": {name: len(own.calibration) for name, own in fitted.items()},
        "calibrated_on": {name: basis(parts, own) for name, own in fitted.items()},
        "config": parts.config.model_dump(mode="json"),
        "history": parts.reports,
    }


def spelled(rule: Rule) -> dict[str, float]:
    if rule.precision:
        return {"target_precision": rule.precision}
    return {"false_alarm_rate": rule.rate or DEFAULT_RATE}


def basis(parts: Parts, fitted: Fitted) -> str | None:
    """The texts for whose like the false-alarm rate holds."""
    if not fitted.calibration.size:
        return None
    if fitted.on_audit:
        return "audit"
    return (
        "feedback" if fitted.on_feedback else "validation" if parts.own_validation else "training"
    )
