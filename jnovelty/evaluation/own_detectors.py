"""A researcher's own detectors, named as `FILE.py:NAME`, for the length of a benchmark."""

import runpy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from jnovelty.detectors import DETECTORS
from jnovelty.detectors.base import Detector
from jnovelty.errors import InputError, listing
from jnovelty.evaluation.workspace import digest

_NEEDS = {"embeddings", "logits", "texts"}


def _split(method: str) -> tuple[Path, str] | None:
    file, _, name = method.rpartition(":")
    return (Path(file), name) if file.endswith(".py") else None


def identity(method: str) -> str:
    """A name for its stored scores. That of an own detector changes when its file does."""
    if own := _split(method):
        return f"own-{digest(own[1], own[0].read_bytes().hex())}"
    return method


@contextmanager
def listed(methods: Sequence[str]) -> Iterator[None]:
    """With the own detectors among `methods` in the table of detectors."""
    own = {method: _load(*place) for method in methods if (place := _split(method))}
    DETECTORS.update(own)
    try:
        yield
    finally:
        for method in own:
            del DETECTORS[method]


def _load(file: Path, name: str) -> Detector:
    found = {k: v for k, v in runpy.run_path(str(file)).items() if isinstance(v, Detector)}
    if name not in found:
        raise InputError(
            f"{file} has no jnovelty.Detector named {name!r}. It has: {listing(found) or 'none'}"
        )
    detector = found[name]
    if not isinstance(detector.needs, tuple) or not _NEEDS.issuperset(detector.needs):
        raise InputError(f"{file}: needs must be a tuple of {listing(sorted(_NEEDS))}")
    if "texts" in detector.needs and detector.jitted:
        raise InputError(f"{file}: jit cannot pass texts to score. Add jitted=False")
    return detector
