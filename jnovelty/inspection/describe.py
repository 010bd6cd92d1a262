"""A model in plain values, ready for JSON."""

import json
from typing import Any

import numpy as np

from jnovelty.core.rows import Role
from jnovelty.fitting.plan import plan_rows
from jnovelty.fitting.state import ModelState
from jnovelty.inference.calibration import Calibration
from jnovelty.inspection import standing


def describe(model: ModelState) -> dict[str, Any]:
    """Return the facts of `info`. The caller may change them."""
    rows, sizes = model.rows, model.class_sizes.tolist()
    members = model.example_members
    held_out = np.bincount(
        members.classes[rows.held_out[members.rows]], minlength=len(sizes)
    ).tolist()
    calibrations = {name: fitted.calibration for name, fitted in model.detectors.items()}
    return {
        "classes": list(model.classes),
        "per_class": {
            name: {"rows": sizes[number], "held_out": held_out[number], "added": not original}
            for number, (name, original) in enumerate(
                zip(model.classes, model.original, strict=True)
            )
        },
        "rows": model.example_count,
        "several_labels": model.has_several_labels,
        "tags": model.has_tags,
        "audit_rows": int(rows.of_role(Role.AUDIT).sum()),
        "traffic_rows": int(rows.of_role(Role.TRAFFIC).sum()),
        "out_of_scope_rows": int(model.is_out_of_scope.sum()),
        "guard": standing.figures(model),
        "erased": len(model.erased.texts),
        "erased_values": len(model.erased.values),
        "rule": model.rule.described(),
        "width": rows.embeddings.shape[1],
        "encoder": None,
        "images": None,
        **model.encoder.facts(model.config),
        "methods": list(model.config.methods),
        "calibration_rows": {name: len(calibration) for name, calibration in calibrations.items()},
        "calibrated_on": {
            name: calibrated_on(model, calibration) for name, calibration in calibrations.items()
        },
        "config": model.config.model_dump(mode="json"),
        "history": json.loads(json.dumps(model.full_history())),
    }


def calibrated_on(model: ModelState, calibration: Calibration) -> str | None:
    """Name the texts for whose like the false-alarm rate holds."""
    if not len(calibration):
        return None
    if calibration.on_audit:
        return "audit"
    if calibration.on_traffic:
        return "traffic"
    if calibration.on_feedback:
        return "feedback"
    return "validation" if model.has_validation else "training"


def calibration_accuracy(model: ModelState) -> float:
    """Measure how often the default detector's nearest class is right for a calibration text."""
    fitted = model.default_detector
    if fitted.calibration.on_audit:
        audit = fitted.calibration.audit
        return float(audit.is_right[~audit.is_novel].mean())
    calibrating = plan_rows(model, fitted.method).calibrating
    return float(model.is_right(fitted.nearest)[calibrating].mean())
