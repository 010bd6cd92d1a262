"""Open-world text classification: detect texts of unseen classes, then learn those classes.

The names in `__all__` are the public interface. Every submodule is private.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from jnovelty.core.errors import (
    AccuracyDropError,
    GuardError,
    InputError,
    JnoveltyError,
    JnoveltyWarning,
    LabelError,
    ModelError,
    RefusedError,
)
from jnovelty.runtime import gpu_memory

if TYPE_CHECKING:
    from jnovelty.actions.ask import Questions
    from jnovelty.actions.discover import Discovery, Group
    from jnovelty.api.arrays import fit_detector, score_detector
    from jnovelty.api.estimator import NoveltyClassifier
    from jnovelty.api.export import Export
    from jnovelty.api.model import Model, load
    from jnovelty.api.start import ask, discover
    from jnovelty.api.train import train
    from jnovelty.core.metrics import auroc, open_set_metrics
    from jnovelty.detectors.custom import Detector
    from jnovelty.inference.detections import Detections
    from jnovelty.inference.p_values import p_values

# ONNX Runtime starts its telemetry as it is imported, unless this is set. It is set here, and not
# beside our own import of the runtime, because a program may import the runtime before we do.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.3.0"
__all__ = [
    "AccuracyDropError",
    "Detections",
    "Detector",
    "Discovery",
    "Export",
    "Group",
    "GuardError",
    "InputError",
    "JnoveltyError",
    "JnoveltyWarning",
    "LabelError",
    "Model",
    "ModelError",
    "NoveltyClassifier",
    "Questions",
    "RefusedError",
    "ask",
    "auroc",
    "discover",
    "fit_detector",
    "load",
    "open_set_metrics",
    "p_values",
    "score_detector",
    "train",
]

gpu_memory.allocate_on_demand()  # here, since any of the names below may be the one to start JAX

# Imported on first use, so that `--help` does not wait for JAX.
_HOMES = {
    "Detections": "inference.detections",
    "Detector": "detectors.custom",
    "Discovery": "actions.discover",
    "Export": "api.export",
    "Group": "actions.discover",
    "Model": "api.model",
    "NoveltyClassifier": "api.estimator",
    "Questions": "actions.ask",
    "ask": "api.start",
    "auroc": "core.metrics",
    "discover": "api.start",
    "fit_detector": "api.arrays",
    "load": "api.model",
    "open_set_metrics": "core.metrics",
    "p_values": "inference.p_values",
    "score_detector": "api.arrays",
    "train": "api.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jnovelty' has no attribute {name!r}")
    return getattr(import_module(f"jnovelty.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
