"""What encoders of images share. Images become vectors on the way in, and no model keeps one."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from jaxtyping import Array, Float

from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs
from jnovelty.core.rows import Embeddings, Reading
from jnovelty.encoders.base import Encoder
from jnovelty.encoders.vectors import VectorEncoder, read_vectors
from jnovelty.runtime import devices, progress
from jnovelty.tables.images import Images, as_images, opened

if TYPE_CHECKING:
    from PIL.Image import Image

# Always as many, so that an image's vector does not depend on its batch, and can identify it.
_AT_ONCE = 8


class ImageEncoder(Encoder):
    """An encoder of images. A subclass says how to prepare and embed their pixels."""

    takes: ClassVar[str] = "images"

    @property
    @abstractmethod
    def width(self) -> int:
        """Return the width of an embedding."""

    @abstractmethod
    def pixels(self, image: "Image") -> Float[np.ndarray, "side side channels"]:
        """Turn an image into the array that the network takes."""

    @abstractmethod
    def embed_pixels(self, device: Any, pixels: np.ndarray) -> Float[Array, "rows width"]:
        """Embed a batch of such arrays on one device."""

    def all_pixels(self, given: Images, source: str, numbers: Iterable[int]) -> list[np.ndarray]:
        """Open and prepare each image. An error names the source and the row's number."""
        arrays = []
        for item, number in zip(given, numbers, strict=True):
            try:
                arrays.append(self.pixels(opened(item)))
            except InputError as error:
                raise InputError(f"{source}, row {number}: {error}") from None
        return arrays

    def accept(self, given: Any, source: str, numbers: Sequence[int] | None = None) -> Inputs:
        """Embed the images, so that their vectors are the inputs from here on."""
        # `Discovery.feedback` gives images back as their vectors.
        if isinstance(given, np.ndarray) and given.ndim == 2 and given.dtype == "f4":
            return VectorEncoder(self.width).accept(given, source)
        images = as_images(given)
        row_numbers = range(len(images)) if numbers is None else numbers

        def embed_batch(device: Any, start: int) -> Float[np.ndarray, "batch width"]:
            batch = slice(start, start + _AT_ONCE)
            pixels = self.all_pixels(images[batch], source, row_numbers[batch])
            filled = np.stack(pixels + pixels[:1] * (_AT_ONCE - len(pixels)))
            return np.asarray(self.embed_pixels(device, filled))[: len(pixels)]

        parts = [np.empty((0, self.width), np.float32)]
        with progress.bar("encoding", len(images), "image") as bar:
            for part in devices.spread(embed_batch, range(0, len(images), _AT_ONCE)):
                parts.append(part)
                bar.update(len(part))
        return np.concatenate(parts)

    def read(self, inputs: Inputs) -> Reading:
        return read_vectors(inputs)

    def embed(self, reading: Reading) -> Embeddings:
        return reading.inputs

    def facts(self, config: Config) -> dict[str, Any]:
        return {"images": config.network}
