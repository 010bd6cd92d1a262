"""Arrays by name as the bytes of an .npz, which never holds a pickle."""

import io
import zipfile
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from jaxtyping import Int, Shaped


def to_bytes(arrays: Mapping[str, Any], compress: bool = False) -> bytes:
    """Pack arrays under any names. The same arrays always give the same bytes.

    `compress` leaves out arrays of floats, which would take long and hardly shrink.
    """
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, values in arrays.items():
            array, entry = np.asanyarray(values), zipfile.ZipInfo(f"{name}.npy")
            if compress and array.dtype.kind != "f":
                entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return buffer.getvalue()


def from_bytes(content: bytes) -> dict[str, Any]:
    """Unpack what `to_bytes` or NumPy's `savez` gave."""
    return dict(np.load(io.BytesIO(content), allow_pickle=False))


def joined(pieces: Iterable[np.ndarray]) -> tuple[np.ndarray, Int[np.ndarray, " pieces"]]:
    """Join arrays of different lengths into one, and return it with each one's length."""
    listed = list(pieces)
    return np.concatenate(listed), np.array([len(piece) for piece in listed], np.int32)


def split(whole: np.ndarray, lengths: Int[np.ndarray, " pieces"]) -> Shaped[np.ndarray, " pieces"]:
    """Undo `joined`, and return the pieces as a vector of arrays."""
    bounds = pairwise([0, *np.cumsum(lengths).tolist()])
    return np.fromiter((whole[start:stop] for start, stop in bounds), object)
