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
    """A method's name, the number of columns that it was fitted on, and its state."""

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
    resolved, features, vectors = _prepare(method, embeddings, logits)
    class_numbers = _class_numbers(labels, len(vectors))
    copies = fingerprints(vectors)
    examples = Examples(features, class_numbers, copies, copies, int(class_numbers.max()) + 1)
    state = resolved.fit(examples, config.detectors, config.seed)
    return FittedDetector(method, vectors.shape[1], state)


def score_detector(
    detector: FittedDetector,
    *,
    embeddings: ArrayLike | None = None,
    logits: ArrayLike | None = None,
) -> tuple[Float[np.ndarray, " rows"], Int[np.ndarray, " rows"]]:
    """Return each row's novelty, where higher is more novel, and its best known class."""
    method, fitted_width, state = detector
    resolved, features, vectors = _prepare(method, embeddings, logits)
    width = vectors.shape[1]
    if width != fitted_width:
        raise InputError(f"the detector was fitted on {fitted_width} columns, not on {width}")
    prediction = resolved.predict(state, features)
    return prediction.novelty, prediction.nearest


def _class_numbers(labels: ArrayLike, rows: int) -> Int[np.ndarray, " rows"]:
    """Check that the labels number the classes from 0, and return them as an array."""
    numbers = np.asarray(labels)
    if numbers.shape != (rows,) or not numbers.size or numbers.dtype.kind not in "iu":
        raise InputError(f"labels must be one class number for each of the {rows:,} rows")
    classes = np.unique(numbers)
    if classes[0] != 0 or classes[-1] != len(classes) - 1:
        raise InputError("labels must count from 0 without gaps: see np.unique's return_inverse")
    return numbers.astype(np.int32)


def _prepare(
    name: str, embeddings: ArrayLike | None, logits: ArrayLike | None
) -> tuple[Method, Features, Float[np.ndarray, "rows columns"]]:
    """Check the arrays, and return the method, its features and the one array that it reads."""
    arrays = {}
    if embeddings is not None:
        arrays["embeddings"] = as_vectors(embeddings, "embeddings")
    if logits is not None:
        arrays["logits"] = as_vectors(logits, "logits")
    method = detectors.resolve(name, {*arrays, "ids"})
    if len({len(array) for array in arrays.values()}) > 1:
        raise InputError("embeddings and logits must have the same number of rows")
    vectors = arrays[method.needs[0]]
    # Hashing every row takes longer than most scores.
    ids = fingerprints(vectors) if "ids" in method.needs else np.zeros(len(vectors))
    features = Features(arrays.get("embeddings"), arrays.get("logits"), ids.astype(np.uint32))
    return method, features, vectors
