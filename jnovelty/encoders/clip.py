"""CLIP's two towers, on the layer that BERT uses."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from tokenizers import Tokenizer

from jnovelty.core.config import Config, Precision
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs
from jnovelty.encoders import batching
from jnovelty.encoders.base import Saved
from jnovelty.encoders.bert import Architecture, Layout, Weights, unit
from jnovelty.encoders.image import ImageEncoder
from jnovelty.encoders.text import apply_block
from jnovelty.runtime import devices, progress

if TYPE_CHECKING:
    from PIL.Image import Image

_TEXTS_AT_ONCE = 32  # in every batch: a shorter one is filled up
_MOST_RESIZED_PIXELS = 50_000_000  # of an image after resizing, and before cropping


@dataclass(frozen=True)
class Shape:
    """The sizes of the two towers, and how an image is prepared for its tower."""

    image: Architecture
    text: Architecture
    patch: int
    shortest_edge: int
    crop: int
    mean: Sequence[float]
    deviation: Sequence[float]


@dataclass(frozen=True, eq=False)
class Clip(ImageEncoder):
    """Embeds images and texts in one space, so that a class can be given by its name."""

    shape: Shape
    tokenizer_json: str
    weights: Weights  # "image" and "text", each with its blocks and "top"
    precision: Precision

    kind: ClassVar[str] = "clip"
    offers: ClassVar[tuple[str, ...]] = ("names",)
    loads_checkpoint: ClassVar[bool] = True

    @classmethod
    def create(cls, config: Config, inputs: Inputs) -> Self:
        from jnovelty.encoders.clip_checkpoint import load_clip  # which imports this module

        return cls(**vars(load_clip(config.encoder, config.precision)))

    @property
    def width(self) -> int:
        return len(self.weights["image"]["top"]["projection"])

    @cached_property
    def placed(self) -> dict[Any, Weights]:
        """Return the weights by device."""
        return devices.OnEach(self.weights)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """Return a tokenizer that pads nothing, and cuts at the text tower's length."""
        tokenizer = Tokenizer.from_str(self.tokenizer_json)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.shape.text.positions)
        return tokenizer

    def pixels(self, image: "Image") -> Float[np.ndarray, "crop crop 3"]:
        """Resize an image by its shorter side, crop it at the centre and standardise it."""
        from PIL.Image import Resampling

        shape = self.shape
        width, height = (shape.shortest_edge * side // min(image.size) for side in image.size)
        if width * height > _MOST_RESIZED_PIXELS:
            raise InputError(f"an image of {image.width} by {image.height} is too narrow. Crop it")
        left = (width - shape.crop) // 2
        top = (height - shape.crop) // 2
        resized = image.resize((width, height), Resampling.BICUBIC)
        cropped = np.asarray(resized.crop((left, top, left + shape.crop, top + shape.crop)))
        return ((cropped / 255 - shape.mean) / shape.deviation).astype(np.float32)

    def embed_pixels(
        self, device: Any, pixels: Float[np.ndarray, "rows crop crop 3"]
    ) -> Float[Array, "rows width"]:
        compute = devices.compute(self.precision)
        weights = self.placed[device]["image"]
        tower = self.shape.image
        x = _patches(weights["embeddings"], pixels, self.shape.patch, tower.epsilon)
        return _tower(tower, weights, x, np.zeros(len(pixels), np.int32), compute)

    def embed_texts(self, texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
        """Embed texts with the text tower.

        Padding needs no mask: a token sees only earlier ones, and the last real one is read.
        """
        ids = [np.array(encoding.ids) for encoding in self.tokenizer.encode_batch_fast(texts)]
        tables = self.weights["text"]["embeddings"]
        tower = self.shape.text

        def embed_batch(device: Any, start: int) -> Float[np.ndarray, "batch width"]:
            batch = ids[start : start + _TEXTS_AT_ONCE]
            filled = batch + batch[:1] * (_TEXTS_AT_ONCE - len(batch))
            lengths = np.array(list(map(len, filled)), np.int32)
            width = min(batching.bucket(int(lengths.max())), tower.positions)
            x = tables["words"][batching.one_a_row(filled, width)] + tables["positions"][:width]
            embeddings = _tower(tower, self.placed[device]["text"], x, lengths - 1, devices.FULL)
            return np.asarray(embeddings)[: len(batch)]

        parts = [np.empty((0, self.width), np.float32)]
        with progress.bar("encoding", len(ids), "text") as bar:
            for part in devices.spread(embed_batch, range(0, len(ids), _TEXTS_AT_ONCE)):
                parts.append(part)
                bar.update(len(part))
        return np.concatenate(parts)

    def save(self) -> Saved:
        return Saved(asdict(self.shape), {"vision": self.weights}, self.tokenizer_json)

    @classmethod
    def load(cls, saved: Saved, config: Config) -> Self:
        towers: dict[str, Any] = {
            name: Architecture(**saved.settings[name]) for name in ("image", "text")
        }
        shape = Shape(**saved.settings | towers)
        return cls(shape, saved.tokenizer_json, saved.weights["vision"], config.precision)


def _norm(weights: Weights, x: Float[Array, "*shape"], epsilon: float) -> Float[Array, "*shape"]:
    """Apply layer normalisation."""
    standard = jax.nn.standardize(x, variance=x.var(axis=-1, keepdims=True), epsilon=epsilon)
    scale = jax.lax.broadcast_to_rank(weights["scale"], x.ndim)
    bias = jax.lax.broadcast_to_rank(weights["bias"], x.ndim)
    return standard * scale + bias


@partial(jax.jit, static_argnums=(2, 3))
def _patches(
    weights: Weights, pixels: Float[Array, "rows crop crop 3"], patch: int, epsilon: float
) -> Float[Array, "rows tokens width"]:
    """Embed the class token, and then a token for each patch."""
    rows = len(pixels)
    side = pixels.shape[1] // patch
    grid = pixels[:, : side * patch, : side * patch].reshape(rows, side, patch, side, patch, 3)
    x = jnp.einsum("ryhxwc,dchw->ryxd", grid, weights["patches"], precision="highest")
    first = jnp.broadcast_to(weights["class"], (rows, 1, x.shape[-1]))
    x = jnp.concatenate([first, x.reshape(rows, side * side, -1)], axis=1)
    return _norm(weights["norm"], x + weights["positions"][None], epsilon)


@jax.jit
def _top(
    weights: Weights,
    x: Float[Array, "rows tokens inner"],
    read_at: Int[Array, " rows"],
    epsilon: float,
) -> Float[Array, "rows width"]:
    """Normalise one token of each row, and project it to a unit vector."""
    pooled = _norm(weights["norm"], x[jnp.arange(len(x)), read_at], epsilon)
    return unit(jnp.matmul(pooled, weights["projection"].T, precision="highest"))


def _tower(
    shape: Architecture,
    weights: Weights,
    x: Float[Any, "rows tokens inner"],
    read_at: Int[np.ndarray, " rows"],
    compute: devices.Compute,
) -> Float[Array, "rows width"]:
    """Run a tower's blocks, and return the embeddings, read at one token of each row."""
    layout = Layout(*np.indices(x.shape[:2], np.int32))
    for block in shape.blocks[1:]:
        x = apply_block(shape, compute, weights[block], x, layout)
    return _top(weights["top"], x, read_at, shape.epsilon)
