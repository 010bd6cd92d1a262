"""The joint discovery model's encoder and decoder (Shu, Xu and Liu, 2018)."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jnovelty.core.config import Config
from jnovelty.core.inputs import Inputs
from jnovelty.encoders.base import Saved
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.image import ImageEncoder
from jnovelty.runtime import devices

if TYPE_CHECKING:
    from PIL.Image import Image

SIDE = 28  # of an image, in pixels
WIDTH = 128  # of an embedding
_GRID = SIDE // 4, SIDE // 4, 32  # after the two blocks
_SHAPES = {
    "encoder": {"first": (5, 5, 1, 16), "second": (5, 5, 16, 32), "code": (7 * 7 * 32, WIDTH)},
    "decoder": {"grid": (WIDTH, 7 * 7 * 32), "first": (3, 3, 32, 32), "second": (3, 3, 8, 4)},
}


@dataclass(frozen=True, eq=False)
class ConvNet(ImageEncoder):
    """A small convolutional network that embeds grey images."""

    weights: Weights  # "encoder", "decoder" and, once trained, the heads "classes" and "pairs"

    kind: ClassVar[str] = "convnet"
    offers: ClassVar[tuple[str, ...]] = ()
    trains_once: ClassVar[bool] = True
    width = WIDTH

    @classmethod
    def create(cls, config: Config, inputs: Inputs) -> Self:
        """Make an untrained network. A first training trains it on the images."""
        return cls(untrained(np.random.default_rng(config.seed)).weights)

    @cached_property
    def placed(self) -> dict[Any, Weights]:
        """Return the encoder's weights by device."""
        return devices.OnEach(self.weights["encoder"])

    def pixels(self, image: "Image") -> Float[np.ndarray, "side side 1"]:
        return np.asarray(image.convert("L").resize((SIDE, SIDE)), np.float32)[..., None] / 255

    def embed_pixels(
        self, device: Any, pixels: Float[np.ndarray, "rows side side 1"]
    ) -> Float[Array, "rows width"]:
        return _encode(self.placed[device], pixels)

    def save(self) -> Saved:
        return Saved({}, {"vision": self.weights})

    @classmethod
    def load(cls, saved: Saved, config: Config) -> Self:
        return cls(saved.weights["vision"])


def untrained(rng: np.random.Generator) -> ConvNet:
    """Make a network with random kernels and zero biases."""

    def layer(shape: tuple[int, ...]) -> Weights:
        kernel = rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype(np.float32)
        return {"kernel": kernel, "bias": np.zeros(shape[-1], np.float32)}

    weights = {}
    for part, shapes in _SHAPES.items():
        weights[part] = {name: layer(shape) for name, shape in shapes.items()}
    return ConvNet(weights)


def _linear(weights: Weights, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
    """Apply a dense layer in full precision, since an accelerator would round the inputs."""
    product = jnp.matmul(x, weights["kernel"].reshape(x.shape[-1], -1), precision="highest")
    return product + jax.lax.broadcast_to_rank(weights["bias"], x.ndim)


def _convolved(weights: Weights, x: Float[Array, "n h w c"]) -> Float[Array, "n h w filters"]:
    """Convolve as one product with shifted copies, whose gradient XLA runs far faster on a CPU."""
    size = len(weights["kernel"])
    side = x.shape[1]
    margins = (size // 2, size // 2)
    padded = jnp.pad(x, ((0, 0), margins, margins, (0, 0)))
    shifts = [padded[:, y : y + side, z : z + side] for y in range(size) for z in range(size)]
    return _linear(weights, jnp.concatenate(shifts, axis=-1))


def encode(weights: Weights, x: Float[Array, "rows side side 1"]) -> Float[Array, "rows width"]:
    """Embed images as codes in which each coordinate is of about unit size."""
    for block in ("first", "second"):
        half = x.shape[1] // 2
        x = jax.nn.relu(_convolved(weights[block], x))
        x = x.reshape(len(x), half, 2, half, 2, -1).max(axis=(2, 4))
    return jax.nn.standardize(_linear(weights["code"], x.reshape(len(x), -1)))


_encode = jax.jit(encode)


def decode(weights: Weights, codes: Float[Array, "rows width"]) -> Float[Array, "rows side side 1"]:
    """Reconstruct images from their codes."""
    x = _linear(weights["grid"], codes).reshape(-1, *_GRID)
    for block in ("first", "second"):  # each doubles the side, with four filters to a pixel
        side = x.shape[1]
        x = _convolved(weights[block], jax.nn.relu(x))
        x = x.reshape(len(x), side, side, 2, 2, -1).swapaxes(2, 3)
        x = x.reshape(len(x), 2 * side, 2 * side, -1)
    return x
