"""The paper's three scores and the best class, as one would write them without jnovelty."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.covariance import ShrunkCovariance
from workload import logits


def _fitted(rows: int) -> tuple[ShrunkCovariance, np.ndarray]:
    training, given = logits(rows)
    return ShrunkCovariance(shrinkage=1e-4).fit(softmax(training.astype(float), axis=1)), given


def with_libraries(method: str, rows: int) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
    model, given = _fitted(rows)
    scores = {
        "mahdist": lambda p: -np.sqrt(model.mahalanobis(p)),
        "euclid": lambda p: -cdist(p, model.location_[None])[:, 0],
        "compmean": lambda p: (1 - p.max(axis=1)) / 99,
    }
    return lambda: (scores[method](softmax(given, axis=1)), given.argmax(axis=1))


def with_numpy(method: str, rows: int) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
    model, given = _fitted(rows)
    mean = model.location_.astype(np.float32)
    whitener = np.linalg.cholesky(model.precision_).astype(np.float32)

    def score() -> np.ndarray:
        p = given - given.max(axis=1, keepdims=True)
        np.exp(p, out=p)
        if method == "compmean":
            return (1 - 1 / p.sum(axis=1)) / 99
        p /= p.sum(axis=1, keepdims=True)
        p -= mean
        p = p @ whitener if method == "mahdist" else p
        return -np.sqrt(np.einsum("ij,ij->i", p, p))

    return lambda: (score(), given.argmax(axis=1))
