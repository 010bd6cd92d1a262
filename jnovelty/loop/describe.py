"""A model in plain values, ready for JSON."""

from copy import deepcopy
from typing import Any

import numpy as np

from jnovelty.parts import Parts


def describe(parts: Parts) -> dict[str, Any]:
    memory, encoder, count = parts.memory, parts.encoder, len(parts.classes)
    sizes = np.bincount(memory.labels, minlength=count).tolist()
    held_out = np.bincount(memory.labels[memory.held_out], minlength=count).tolist()
    return {
        "classes": list(parts.classes),
        "per_class": {
            name: {"rows": rows, "held_out": held, "added": not original}
            for name, rows, held, original in zip(
                parts.classes, sizes, held_out, parts.original, strict=True
            )
        },
        "rows": len(memory.labels),
        "width": memory.embeddings.shape[1],
        "encoder": encoder
        and {
            "name": parts.config.encoder,
            "revision": encoder.revision,
            "max_tokens": encoder.max_tokens,
            "tuned": [block for block in encoder.shape.blocks if block in encoder.tuned],
        },
        "images": parts.config.network if parts.vision else None,
        "methods": list(parts.config.methods),
        "calibration_rows": {
            name: len(parts.detectors[name].calibration) for name in parts.config.methods
        },
        "config": parts.config.model_dump(mode="json"),
        "history": deepcopy(list(parts.history)),
    }
