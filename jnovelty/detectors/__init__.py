"""The table of detectors, and how any of them is fitted and run. Arrays in, arrays out."""

from collections.abc import Iterable

import jax
import numpy as np

from jnovelty.core.config import DetectorConfig
from jnovelty.core.errors import InputError
from jnovelty.detectors import (
    adb,
    cbssvm,
    doc,
    fewshot,
    kernel,
    knn,
    l2ac,
    logits,
    means,
    openmax,
    placeholder,
    zeroshot,
)
from jnovelty.detectors.base import Detector, Examples, Features, Method, Scores, State, in_blocks
from jnovelty.runtime import devices

DETECTORS = {
    "kernel": kernel.KERNEL,
    "maxprob": logits.MAXPROB,
    "compmean": logits.COMPMEAN,
    "euclid": logits.EUCLID,
    "mahdist": logits.MAHDIST,
    "euclid-embedding": means.EUCLID,
    "mahdist-embedding": means.MAHDIST,
    "energy": logits.ENERGY,
    "knn": knn.KNN,
    "placeholder": placeholder.PLACEHOLDER,
    "fewshot": fewshot.FEWSHOT,
    "doc": doc.DOC,
    "doc-half": doc.DOC_HALF,
    "openmax": openmax.OPENMAX,
    "cbssvm": cbssvm.CBSSVM,
    "adb": adb.ADB,
    "odist": adb.ODIST,
    "l2ac": l2ac.L2AC,
    "zeroshot": zeroshot.ZEROSHOT,
    "random": logits.RANDOM,
}
_ALWAYS = ("embeddings", "logits", "ids")
_WORDED = {"names": "class names, and a model that can read them"}


def named(method: str) -> Detector:
    if method not in DETECTORS:
        raise InputError(f"unknown method {method!r}. Choose from: {', '.join(DETECTORS)}")
    return DETECTORS[method]


def offered(by_encoder: Iterable[str], config: DetectorConfig) -> set[str]:
    """What a model has for its detectors."""
    wanted = {"tokens": config.kernel_token_share, "ngrams": config.ngrams}
    return {*_ALWAYS, *(name for name in by_encoder if wanted.get(name, True))}


def resolve(method: str, offers: set[str], own: Detector | None = None) -> Method:
    """The detector of that name, or a user's `own`, in the richest form whose needs are met."""
    detector = own or named(method)
    for form in (*detector.richer, detector):
        if offers.issuperset(form.needs):
            return Method(method, form)
    need = next(need for need in detector.needs if need not in offers)
    raise InputError(f"the method {method!r} needs {_WORDED.get(need, need)}, and none were given")


def fit(method: Method, examples: Examples, config: DetectorConfig, seed: int) -> State:
    devices.claim()
    return jax.device_put(method.detector.fit(examples, config, jax.random.key(seed)))


def score(method: Method, state: State, features: Features) -> Scores:
    if not len(features.ids):
        return np.empty(0, np.float32), np.empty(0, np.int32)
    detector = method.detector
    novelty, nearest = (
        in_blocks(detector.score, state, features, detector.block)
        if detector.jitted
        else detector.score(state, features)
    )
    if (bad := np.flatnonzero(~np.isfinite(novelty))).size:
        # NaN compares as false with any threshold, and would pass for known.
        raise InputError(
            f"the method {method.name!r} gave no finite score for row {bad[0]}. "
            "Check the size of the numbers in its vector"
        )
    return novelty, nearest
