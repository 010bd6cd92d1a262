"""Images as inputs: paths, arrays or Pillow's images, each opened only when it is needed."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from jaxtyping import Shaped

from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.notices import notify
from jnovelty.tables.folders import visible_files
from jnovelty.tables.records import Opened
from jnovelty.tables.source import Source

if TYPE_CHECKING:
    from PIL.Image import Image

Images: TypeAlias = Shaped[np.ndarray, " rows"]  # of objects

COLUMN = "image"
SUFFIXES = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MODEL_ADVICE = "Images need a model that was trained with --config clip or joint"

_CHANNEL_AXES = ((1,), (3,), (4,))  # what may follow height and width in an image's shape


def as_images(values: Any) -> Images:
    """Put a list of images into an array of objects, and refuse a single image."""
    shape = getattr(values, "shape", ())
    is_one_image = len(shape) == 2 or shape[2:] in _CHANNEL_AXES
    if is_one_image or isinstance(values, str | os.PathLike) or not isinstance(values, Iterable):
        raise InputError("images must be a list of paths or arrays: for one image, use [image]")
    return np.fromiter(values, object)


def open_files(source: Source, labelled: bool) -> Opened:
    """Make a record for one image, or for each below a folder, labelled with its sub-folder."""
    root = Path(source.path)
    parts_by_path = {path: path.relative_to(root).parts for path in _image_files(root)}
    if labelled:
        _check_class_folders(root, list(parts_by_path.values()))
    records = (
        {COLUMN: str(path), source.label_column: parts[0] if len(parts) > 1 else None}
        for path, parts in parts_by_path.items()
    )
    return Opened([COLUMN, source.label_column], enumerate(records, 1), {})


def _image_files(root: Path) -> list[Path]:
    """List the images at or below a path, and warn of any other files."""
    paths = list(visible_files(root)) if root.is_dir() else [root]
    image_paths = [path for path in paths if path.suffix.lower() in SUFFIXES]
    if not image_paths:
        raise InputError(f"{root} is a folder with no images. Name one of its files")
    others = [str(path) for path in paths if path.suffix.lower() not in SUFFIXES]
    if others:
        notify(
            "left-out",
            f"{root}: left out {counted(len(others), 'file')}, not images: {listing(others)}",
        )
    return image_paths


def _check_class_folders(root: Path, relative_paths: list[tuple[str, ...]]) -> None:
    """Refuse a folder with no sub-folders, and warn if the classes may lie a level deeper."""
    depths = [len(parts) for parts in relative_paths]
    if max(depths) < 2:
        raise InputError(f"{root} has no sub-folders. Name a folder with one for each class")
    if min(depths) > 2:
        classes = listing(sorted({parts[0] for parts in relative_paths}))
        notify(
            "table",
            f"{root}: the classes are {classes}. To take the folders in one of them, name that one",
        )


def opened(item: Any) -> "Image":
    """Open a path, an array or an image in RGB, and upright as a viewer would show it."""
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
    has_image_shape = array.ndim == 2 or array.shape[2:] in _CHANNEL_AXES
    if array.dtype != np.uint8 or not array.size or not has_image_shape:
        raise InputError(
            "an image must be uint8, of shape (height, width) or (height, width, channels), "
            f"not {array.dtype} of shape {array.shape}"
        )
    if array.shape[2:] == (1,):
        array = array[..., 0]
    return _rgb(Image.fromarray(array))


def _rgb(image: "Image") -> "Image":
    """Convert an image to 8-bit RGB, on a white background."""
    from PIL import Image

    if image.mode in ("I", "F"):
        raise InputError("its 32-bit pixels have no fixed range. Save it with 8 or 16 bits")
    if image.mode.startswith("I;16"):  # converting would clip it to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # what lies under the transparent parts is arbitrary
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
