"""Loading a researcher's own detectors, named as `FILE.py:NAME`, for the benchmarks."""

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from jnovelty.core.errors import InputError, listing
from jnovelty.detectors.custom import Detector, adapted
from jnovelty.detectors.interface import BaseDetector
from jnovelty.protocols.workspace import digest

_NEEDS = {"embeddings", "logits", "texts", "ids", "tokens", "ngrams", "shifted", "names"}
_HOST_ONLY_NEEDS = {"texts", "tokens", "ngrams"}  # jit cannot pass these


def identity(method: str) -> str:
    """Return the name under which a method's scores are stored.

    That of a user's detector changes when its file does.
    """
    location = _file_and_name(method)
    if location is None:
        return method
    file, name = location
    return f"own-{digest(name, file.read_bytes().hex())}"


def loaded(methods: Sequence[str]) -> dict[str, BaseDetector]:
    """Load those of the methods that name a file, ready for `detectors.resolve`."""
    custom = {}
    for method in methods:
        location = _file_and_name(method)
        if location is not None:
            custom[method] = _load(*location)
    return custom


def _file_and_name(method: str) -> tuple[Path, str] | None:
    """Split `FILE.py:NAME`. Return None for any other name."""
    file, _, name = method.rpartition(":")
    return (Path(file), name) if file.endswith(".py") else None


def _load(file: Path, name: str) -> BaseDetector:
    """Run the file, and return its detector of that name."""
    folder = str(file.resolve().parent)
    if folder not in sys.path:
        sys.path.append(folder)  # it may import its neighbours, as a script can
    variables = runpy.run_path(str(file))
    defined = [key for key, value in variables.items() if isinstance(value, Detector)]
    if name not in defined:
        raise InputError(
            f"{file} has no jnovelty.Detector named {name!r}. It has: {listing(defined) or 'none'}"
        )
    _check_needs(variables[name], file)
    return adapted(variables[name], f"{file}:{name}")


def _check_needs(detector: Detector, file: Path) -> None:
    if not isinstance(detector.needs, tuple) or not _NEEDS.issuperset(detector.needs):
        raise InputError(f"{file}: needs must be a tuple of {listing(sorted(_NEEDS))}")
    host_only = _HOST_ONLY_NEEDS.intersection(detector.needs)
    if detector.jitted and host_only:
        raise InputError(f"{file}: jit cannot pass {min(host_only)} to score. Add jitted=False")
