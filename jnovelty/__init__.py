"""Open-world text classification: detect texts of unseen classes, then learn those classes.

The names in `__all__` are the public interface. Every submodule is private.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from jnovelty import gpu_memory
from jnovelty.core.errors import (
    AccuracyDropError,
    InputError,
    JnoveltyError,
    JnoveltyWarning,
    ModelError,
)

if TYPE_CHECKING:
    from jnovelty.answers.judge import Detections
    from jnovelty.core.calibration import p_values
    from jnovelty.core.metrics import auroc, open_set_metrics
    from jnovelty.detectors.base import Detector
    from jnovelty.estimator import NoveltyClassifier
    from jnovelty.exported import Export
    from jnovelty.loop.ask import Questions
    from jnovelty.loop.discover import Discovery, Group
    from jnovelty.model import Model, load, train
    from jnovelty.standalone import fit_detector, score_detector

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
    "InputError",
    "JnoveltyError",
    "JnoveltyWarning",
    "Model",
    "ModelError",
    "NoveltyClassifier",
    "Questions",
    "auroc",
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
    "Detections": "answers.judge",
    "Detector": "detectors.base",
    "Discovery": "loop.discover",
    "Export": "exported",
    "Group": "loop.discover",
    "Model": "model",
    "NoveltyClassifier": "estimator",
    "Questions": "loop.ask",
    "auroc": "core.metrics",
    "fit_detector": "standalone",
    "load": "model",
    "open_set_metrics": "core.metrics",
    "p_values": "core.calibration",
    "score_detector": "standalone",
    "train": "model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jnovelty' has no attribute {name!r}")
    return getattr(import_module(f"jnovelty.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
