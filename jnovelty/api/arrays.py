"""The detectors as pure functions on arrays, for people who bring their own network."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from jnovelty import detectors
from jnovelty.core.config import load_config
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import as_vectors, fingerprints
from jnovelty.detectors.base import Examples, Features, Method, State


class FittedDetector(NamedTuple):
    method: str
    width: int
    state: State


def fit_detector(
    method: str,
    labels: ArrayLike,
    *,
    embeddings: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> FittedDetector:
    """Fit a detector on training rows, for `score_detector`.

    `labels` are class numbers from 0, each in use. Give `embeddings` or `logits`, as the method
    needs. `options` are keys of the config's `detectors` section.
    """
    config = load_config({"detectors": options or {}}, seed=seed)
    if config.detectors.ngrams:
        raise InputError("n-grams need texts: give them to `train`")
    resolved, features, read = _given(method, embeddings, logits)
    copies = fingerprints(read)
    ids = np.asarray(labels)
    if ids.shape != copies.shape or not ids.size or ids.dtype.kind not in "iu":
        raise InputError(f"labels must be one class number for each of the {len(copies):,} rows")
    classes = np.unique(ids)
    if classes[0] != 0 or classes[-1] != len(classes) - 1:
        raise InputError("labels must count from 0 without gaps: see np.unique's return_inverse")
    examples = Examples(features, ids.astype(np.int32), copies, copies, len(classes))
    state = detectors.fit(resolved, examples, config.detectors, config.seed)
    return FittedDetector(method, read.shape[1], state)


def score_detector(
    detector: FittedDetector,
    *,
    embeddings: ArrayLike | None = None,
    logits: ArrayLike | None = None,
) -> tuple[Float[np.ndarray, " rows"], Int[np.ndarray, " rows"]]:
    """Each row's novelty, where higher is more novel, and its best known class."""
    method, fitted_width, state = detector
    resolved, features, read = _given(method, embeddings, logits)
    if (width := read.shape[1]) != fitted_width:
        raise InputError(f"the detector was fitted on {fitted_width} columns, not on {width}")
    return detectors.score(resolved, state, features)


def _given(
    method: str, embeddings: ArrayLike | None, logits: ArrayLike | None
) -> tuple[Method, Features, Float[np.ndarray, "rows columns"]]:
    """The last is the array that the method reads."""
    given = {"embeddings": embeddings, "logits": logits}
    arrays = {name: as_vectors(own, name) for name, own in given.items() if own is not None}
    resolved = detectors.resolve(method, {*arrays, "ids"})
    if len(set(map(len, arrays.values()))) > 1:
        raise InputError("embeddings and logits must have the same number of rows")
    read = arrays[resolved.detector.needs[0]]
    # Hashing every row takes longer than most scores.
    ids = fingerprints(read) if "ids" in resolved.detector.needs else np.zeros(len(read))
    return (
        resolved,
        Features(arrays.get("embeddings"), arrays.get("logits"), ids.astype(np.uint32)),
        read,
    )
