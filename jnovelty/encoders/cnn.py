"""DOC's text CNN (Shu, Xu and Liu, 2017): word vectors, then convolutions of several widths."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jnovelty.devices import FULL, Compute
from jnovelty.encoders.bert import Dropout, Layout, Stack, Weights, drop

WINDOWS = (3, 4, 5)
_FILTERS = 150


@dataclass(frozen=True)
class Architecture(Stack):
    vocabulary: int
    width: int  # the filters of all windows

    layers, projected = 1, 0

    def apply(
        self,
        weights: Weights,
        x: Int[Array, "rows tokens"] | Float[Array, "rows tokens inputs"],
        layout: Layout,
        dropout: Dropout | None = None,
        compute: Compute = FULL,
    ) -> Float[Array, "rows tokens outputs"]:
        """One block, given its own weights. A window that passes its text's end reads zeros."""
        if "words" in weights:
            return drop(weights["words"][x], dropout, 0)
        segments, ahead = layout.segments, []
        for step in range(max(WINDOWS)):
            inside = jnp.arange(segments.shape[1])[None] + step < segments.shape[1]
            inside &= jnp.roll(segments, -step, axis=1) == segments
            ahead.append(jnp.where(inside[..., None], jnp.roll(x, -step, axis=1), 0))
        windows, inputs = jnp.concatenate(ahead, axis=-1).reshape(segments.size, -1), x.shape[-1]
        product = partial(jnp.matmul, precision="highest" if compute == FULL else None)
        outputs = [product(windows[:, : n * inputs], weights[f"window_{n}"]) for n in WINDOWS]
        return jax.nn.relu(jnp.hstack(outputs) + weights["bias"][None]).reshape(*segments.shape, -1)


def untrained(words: Float[np.ndarray, "vocabulary inputs"]) -> tuple[Architecture, Weights]:
    """Random filters on these word vectors, which are scaled to about unit length."""
    rng, (vocabulary, inputs) = np.random.default_rng(0), words.shape
    shape = Architecture(vocabulary, _FILTERS * len(WINDOWS))
    centred = words - words.mean(axis=0)
    layer = {"bias": np.zeros(shape.width, np.float32)} | {
        f"window_{size}": rng.standard_normal((size * inputs, _FILTERS), np.float32)
        * (size * inputs) ** -0.5
        for size in WINDOWS
    }
    vectors = centred / np.linalg.norm(centred, axis=1).mean()
    return shape, {"embeddings": {"words": vectors}, "layer_0": layer}
