"""What the review page needs to know of a model's labels, and of those that it gives each text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Shaped

from jnovelty.actions.discover import Discovery
from jnovelty.actions.recipe import check_takes_several_labels
from jnovelty.actions.start import Start
from jnovelty.core.errors import InputError
from jnovelty.core.labels import OUT_OF_SCOPE
from jnovelty.core.rows import Encoded
from jnovelty.fitting.backend import scorer_of
from jnovelty.fitting.state import ModelState


def content(
    model: ModelState | Start, pool: Encoded, discovery: Discovery, rows: Sequence[int]
) -> dict[str, Any]:
    """Describe the model's labels, and the novel requests and known classes of these rows."""
    described = {
        "classes": model.classes,
        "outOfScope": model.config.out_of_scope,
        "junk": OUT_OF_SCOPE,
        "refusesSeveral": _why_not_several(model),
        "first": isinstance(model, Start),
    }
    if isinstance(model, Start):
        no_labels = {"trained": [], "several": False, "requests": {}, "known": {}}
        return described | no_labels | {"mayAdapt": True}
    parts = discovery.part[list(rows)]
    known = {}
    if model.has_several_labels and rows:
        names = _known_classes(model, pool.take(np.array(rows)), parts)
        known = dict(zip(rows, names, strict=True))
    return described | {
        "trained": np.array(model.classes, object)[model.original].tolist(),
        "several": model.has_several_labels,
        "mayAdapt": not model.has_tags,
        "requests": {row: part for row, part in zip(rows, parts, strict=True) if part},
        "known": known,
    }


def _known_classes(
    model: ModelState, texts: Encoded, parts: Shaped[np.ndarray, " rows"]
) -> list[list[str]]:
    """List the classes that each text has, whatever is new in it.

    Even a novel text has a nearest class, so a class counts only if its output is enough for a
    label. A partly novel message also has the classes of its other requests.
    """
    scorer = scorer_of(model)
    prediction, _ = scorer.backend.predict(texts)
    outputs = np.asarray(prediction.outputs)
    has_class = outputs >= scorer.calibration.label_threshold
    partly_novel = np.flatnonzero(parts.astype(bool))
    if len(partly_novel):
        scored = scorer.score_reading(texts.take(partly_novel))
        for row, requests in zip(partly_novel, scored.requests, strict=True):
            for request in requests:
                if request.text != parts[row]:
                    has_class[row, list(request.classes)] = True
    classes = np.array(model.classes, object)
    return [classes[of_text].tolist() for of_text in has_class]


def _why_not_several(model: ModelState | Start) -> str | None:
    """Say why the model cannot learn a text with several labels, or return None if it can."""
    try:
        check_takes_several_labels(model.config, type(model.encoder))
    except InputError as error:
        return str(error)
    return None
