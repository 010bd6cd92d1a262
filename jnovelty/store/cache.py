"""What the user's cache keeps of a model: detectors fitted on demand, and pools' embeddings."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import jnovelty
from jnovelty.core.inputs import Inputs, check_size
from jnovelty.core.rows import Encoded
from jnovelty.detectors.base import Method
from jnovelty.fitting import refit
from jnovelty.fitting.state import Fitted, ModelState
from jnovelty.runtime import files, user_cache
from jnovelty.store import contents, shared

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
    fitted = refit.fit_detector(model, method)
    _keep(path, contents.pack_detector(fitted), KEPT_DETECTORS)
    return fitted


def encode_pool(model: ModelState, inputs: Inputs, source: str, keep: bool = False) -> Encoded:
    """Encode accepted inputs, and look up the texts that the same encoder has met before.

    With `keep`, these texts' embeddings are kept for the next time.
    """
    check_size(source, len(inputs), 0)
    encoder = model.encoder
    if encoder.takes != "texts":  # nothing is left to compute
        return encoder.encode(inputs)
    weights = f"{model.training_id}-{shared.weights_digest(encoder.tuned_weights())}"
    path = user_cache.root() / "pools" / f"{weights}-{jnovelty.__version__}.npz"
    nothing = {"copies": np.empty(0, np.uint64), "embeddings": model.rows.embeddings[:0]}
    cached = files.read_sealed(path) or nothing

    reading = encoder.read(inputs)
    new = reading.take(~np.isin(reading.copies, cached["copies"]))
    known = dict(zip(cached["copies"].tolist(), cached["embeddings"], strict=True))
    if len(new):
        known.update(zip(new.copies.tolist(), encoder.embed(new), strict=True))
    embeddings = np.array([known[key] for key in reading.copies.tolist()], np.float32)
    pool = reading.with_embeddings(embeddings.reshape(-1, model.rows.embeddings.shape[1]))
    if keep and len(new):
        latest = pool.take(~model.erased.texts.contains(pool.ids))
        others = np.flatnonzero(~np.isin(cached["copies"], pool.copies))[:_OTHER_TEXTS]
        both = {
            name: np.concatenate([getattr(latest, name), cached[name][others]]) for name in cached
        }
        _keep(path, both, KEPT_POOLS)
    return pool


def purge() -> None:
    """Delete what can hold texts or embeddings. Any model's may, since they can share a text."""
    for kind in ("detectors", "pools"):
        for path in (user_cache.root() / kind).glob("*.npz*"):
            path.unlink(missing_ok=True)
    user_cache.delete_generated()


def _keep(path: Path, arrays: dict[str, Any], most: int) -> None:
    """Write a file, and delete all but the newest `most` of its kind."""
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.write_sealed(path, arrays)
        for old in sorted(path.parent.glob("*-*-*.npz"), key=os.path.getmtime)[:-most]:
            old.unlink()
