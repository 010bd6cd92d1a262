"""What the user's cache keeps of a model: detectors fitted on demand, and pools' embeddings."""

import hashlib
import json
from typing import TYPE_CHECKING, Any

import numpy as np

import jnovelty
from jnovelty.core.erasure import Erasures
from jnovelty.core.inputs import Inputs, check_size
from jnovelty.core.rows import Encoded
from jnovelty.detectors.base import Method
from jnovelty.detectors.kernel import core_fit
from jnovelty.encoders.base import Encoder
from jnovelty.fitting.state import Fitted, ModelState
from jnovelty.runtime import compiled, files, user_cache
from jnovelty.store import contents, shared

if TYPE_CHECKING:
    from jnovelty.actions.start import Start

KEPT_DETECTORS = 32
KEPT_POOLS = 4
_OTHER_TEXTS = 50_000  # of earlier pools, that stay beside the latest


def fitted_detector(model: ModelState, method: Method) -> Fitted:
    """Fit a method that the model was not saved with, or read that fit from the cache.

    A cache that cannot be read or written only costs time.
    """
    name = f"{model.identity}-{jnovelty.__version__}-{method.name}.npz"
    path = user_cache.root() / "detectors" / name
    packed = files.read_sealed(path)
    if packed:
        return contents.unpack_detector(method, packed, model.rows)
    from jnovelty.fitting import refit  # a model that only answers starts quicker without it

    fitted = refit.fit_detector(model, method)
    user_cache.keep(path, contents.pack_detector(fitted), KEPT_DETECTORS)
    return fitted


def encode_pool(model: ModelState, inputs: Inputs, source: str, keep: bool = False) -> Encoded:
    """Encode accepted inputs, and look up the texts that the same encoder has met before.

    With `keep`, these texts' embeddings are kept for the next time.
    """
    check_size(source, len(inputs), 0)
    name = f"{model.training_id}-{shared.weights_digest(model.encoder.tuned_weights())}"
    return _encode(model.encoder, inputs, name, model.rows.embeddings.shape[1], keep, model.erased)


def encode_first_pool(start: "Start", inputs: Inputs) -> Encoded:
    """Encode a pool with no model, and keep its embeddings for a start with the same encoder."""
    saved = start.encoder.save()
    # The gate decides which tokens a text has, and not what they are embedded as.
    weights = {name: tree for name, tree in saved.weights.items() if name != "gate"}
    settings = saved.settings, saved.tokenizer_json, start.config.model_dump(mode="json")
    digest = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:16]
    name = f"{digest}-{shared.weights_digest(weights)}"
    return _encode(
        start.encoder, inputs, name, start.examples.embeddings.shape[1], True, Erasures()
    )


def _encode(
    encoder: Encoder, inputs: Inputs, name: str, width: int, keep: bool, erased: Erasures
) -> Encoded:
    """Encode inputs by way of the cache's file of this name. No erased text's embedding is kept."""
    if encoder.takes != "texts":  # nothing is left to compute
        return encoder.encode(inputs)
    path = user_cache.root() / "pools" / f"{name}-{jnovelty.__version__}.npz"
    nothing = {"copies": np.empty(0, np.uint64), "embeddings": np.empty((0, width), np.float32)}
    cached: dict[str, Any] = files.read_sealed(path) or nothing

    reading = encoder.read(inputs)
    new = reading.take(~np.isin(reading.copies, cached["copies"]))
    known = dict(zip(cached["copies"].tolist(), cached["embeddings"], strict=True))
    if len(new):
        known.update(zip(new.copies.tolist(), encoder.embed(new), strict=True))
    embeddings = np.array([known[key] for key in reading.copies.tolist()], np.float32)
    pool = reading.with_embeddings(embeddings.reshape(-1, width))
    if keep and len(new):
        latest = pool.take(~erased.texts.contains(pool.ids))
        others = np.flatnonzero(~np.isin(cached["copies"], pool.copies))[:_OTHER_TEXTS]
        both = {key: np.concatenate([getattr(latest, key), cached[key][others]]) for key in cached}
        user_cache.keep(path, both, KEPT_POOLS)
    return pool


def purge() -> None:
    """Delete what can hold texts or their traces. Any model's may, since they can share a text."""
    for kind in ("detectors", "pools", core_fit.KIND):
        user_cache.delete(kind)
    user_cache.delete_generated()
    compiled.prune(most_bytes=0)  # a program can have rows as its constants
