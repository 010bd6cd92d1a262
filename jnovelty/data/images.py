"""Images as inputs: paths, arrays or Pillow's images, each opened only when it is needed."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from jaxtyping import Shaped

from jnovelty.data.records import Opened
from jnovelty.data.source import Source
from jnovelty.errors import InputError, counted, listing, warn

if TYPE_CHECKING:
    from PIL.Image import Image

Images: TypeAlias = Shaped[np.ndarray, " rows"]  # of objects

COLUMN = "image"
_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def as_images(values: Any) -> Images:
    if isinstance(values, str | os.PathLike) or not isinstance(values, Iterable):
        raise InputError("images must be a list of paths or arrays, even if there is only one")
    return np.fromiter(values, object)


def open_folder(source: Source) -> Opened:
    """A record for each image below the folder. Its label is the sub-folder that it is in."""
    root = Path(source.path)
    found = sorted(
        Path(folder, name).relative_to(root)
        for folder, _, names in os.walk(root, followlinks=True)
        for name in names
    )
    shown = [path for path in found if not any(part.startswith((".", "__")) for part in path.parts)]
    if others := [str(path) for path in shown if path.suffix.lower() not in _SUFFIXES]:
        if len(others) == len(shown):
            raise InputError(f"{root} is a folder with no images. Name one of its files")
        warn(f"{root}: left out {counted(len(others), 'file')}, not images: {listing(others)}")
    records = (
        {COLUMN: str(root / path), source.label_column: path.parts[0] if path.parts[1:] else None}
        for path in shown
        if path.suffix.lower() in _SUFFIXES
    )
    return Opened([COLUMN, source.label_column], enumerate(records, 1), {})


def opened(item: Any) -> "Image":
    """In RGB, and upright as a viewer would show it."""
    from PIL import Image, ImageOps

    if isinstance(item, str | os.PathLike):
        try:
            with Image.open(item) as file:
                return _rgb(ImageOps.exif_transpose(file))
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"cannot read the image {os.fspath(item)!r} ({error})") from None
    if isinstance(item, Image.Image):
        return _rgb(item)
    array = np.asarray(item)
    shaped = array.size and array.ndim >= 2 and array.shape[2:] in ((), (1,), (3,), (4,))
    if array.dtype != np.uint8 or not shaped:
        raise InputError(
            "an image must be uint8, of shape (height, width) or (height, width, channels), "
            f"not {array.dtype} of shape {array.shape}"
        )
    return _rgb(Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array))


def _rgb(image: "Image") -> "Image":
    from PIL import Image

    if image.mode.startswith("I;16"):  # converting would clip it to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # what lies under the transparent parts is arbitrary
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
