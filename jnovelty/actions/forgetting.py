"""How much accuracy a model's old classes lose when it learns from feedback."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Int

from jnovelty.core.errors import AccuracyDropError
from jnovelty.core.later import Later
from jnovelty.core.metrics import share
from jnovelty.fitting import refit
from jnovelty.fitting.state import Parts

_PENDING = 2  # changes before the latest, whose head can still be measured


def old_accuracy(old: Parts, new: Parts) -> dict[str, Any]:
    """Closed-set accuracy on the same old rows, before and after: default method, then head."""
    method = old.config.methods[0]
    bare = (replace(own, history=(), detectors={}, memo={}) for own in (old, new))
    return {
        method: _compared(old, new, old.detectors[method].nearest, new.detectors[method].nearest),
        "head": Later(partial(_of_heads, *bare)),
    }


def _of_heads(old: Parts, new: Parts) -> dict[str, Any]:
    return _compared(old, new, refit.head_nearest(old), refit.head_nearest(new))


def _compared(
    old: Parts, new: Parts, before: Int[np.ndarray, " old"], after: Int[np.ndarray, " new"]
) -> dict[str, Any]:
    keys = [list(zip(own.rows.ids.tolist(), own.rows.labels, strict=True)) for own in (old, new)]
    places = {key: at for at, key in reversed(list(enumerate(keys[1])))}
    now = np.array([places.get(key, -1) for key in keys[0]])
    both = (now >= 0) & (before >= 0) & (after[now] >= 0)
    right = (before == old.targets)[both], (after == new.targets)[now][both]
    return {"before": share(right[0]), "after": share(right[1]), "rows": int(both.sum())}


def lightened(history: tuple[dict[str, Any], ...]) -> list[dict[str, Any]]:
    """Older heads that nothing has needed stay unmeasured: each holds a copy of all the rows."""
    entries = list(history)
    for at, entry in enumerate(history[:-_PENDING]):
        figures = entry.get("old_class_accuracy", {})
        if isinstance(head := figures.get("head"), Later):
            found = head() if head.is_ready else {"before": None, "after": None, "rows": 0}
            entries[at] = entry | {"old_class_accuracy": figures | {"head": found}}
    return entries


def check_drop(accuracy: dict[str, Any], strategy: str, max_drop: float) -> None:
    for judge, own in accuracy.items():
        if judge == "head" and strategy == "instant":  # the head answers for the others only
            continue
        figures = own() if judge == "head" else own
        if figures["rows"] and figures["before"] - figures["after"] > max_drop + 1e-12:
            raise AccuracyDropError(
                f"the old classes' accuracy ({judge}) would fall from {figures['before']:.3f} to "
                f"{figures['after']:.3f}, by more than {max_drop:g}. The model is unchanged. "
                "Try another strategy, or check that the new classes differ from the old"
            )
