"""A calibration as named arrays, in which saved models and exports hold it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jnovelty.inference.calibration import NO_CLASS, Audit, Calibration, Overrides

# Each array's name, and the field that it holds.
_OWN = {
    "calibration": "scores",
    "calibration_classes": "classes",
    "calibration_nearest": "nearest",
    "calibration_probabilities": "probabilities",
    "on_audit": "on_audit",
    "on_feedback": "on_feedback",
    "on_traffic": "on_traffic",
    "example_scores": "example_scores",
    "class_sizes": "class_sizes",
    "probability_weights": "probability_weights",
    "label_threshold": "label_threshold",
    "usual_output": "usual_output",
    "cut_threshold": "cut_threshold",
}
_OF_AUDIT = {
    "audit": "scores",
    "audit_classes": "classes",
    "outcomes": "outcomes",
    "audit_nearest": "nearest",
    "audit_probabilities": "probabilities",
}
_OF_OVERRIDES = {
    "repeated": "repeated",
    "repeated_as": "repeated_classes",
    "usual_margin": "usual_margin",
    "guessed": "traffic",
    "guessed_scores": "traffic_scores",
    "guessed_as": "traffic_classes",
    "guessed_margins": "traffic_margins",
}
# The columns that earlier formats lack, each with an array of its length and what fills it.
_LATER_COLUMNS = {
    "calibration_classes": ("calibration", NO_CLASS),
    "calibration_nearest": ("calibration", NO_CLASS),
    "calibration_probabilities": ("calibration", np.nan),
    "audit_classes": ("audit", NO_CLASS),
    "audit_nearest": ("audit", NO_CLASS),
    "audit_probabilities": ("audit", np.nan),
    "guessed_margins": ("guessed", 0.0),
}


def to_arrays(calibration: Calibration) -> dict[str, Any]:
    """Return all of a calibration's arrays, by their names."""
    parts = (
        (calibration, _OWN),
        (calibration.audit, _OF_AUDIT),
        (calibration.overrides, _OF_OVERRIDES),
    )
    arrays = {name: getattr(part, field) for part, names in parts for name, field in names.items()}
    if not calibration.ranks_by_probability:  # then nothing reads them
        del arrays["calibration_probabilities"]
    return arrays


def from_arrays(saved: Mapping[str, Any]) -> Calibration:
    """Read what `to_arrays` gave. What an earlier format did not keep is empty or unknown."""
    arrays = {name: saved[name] for name in _OWN | _OF_AUDIT | _OF_OVERRIDES if name in saved}
    for name, (like, value) in _LATER_COLUMNS.items():
        arrays.setdefault(name, np.full(len(arrays.get(like, ())), value))

    def fields(names: Mapping[str, str]) -> dict[str, Any]:
        found = {field: np.asarray(arrays[name]) for name, field in names.items() if name in arrays}
        return {field: array if array.ndim else array.item() for field, array in found.items()}

    return Calibration(
        **fields(_OWN),
        audit=Audit(**fields(_OF_AUDIT)),
        overrides=Overrides(**fields(_OF_OVERRIDES)),
    )
