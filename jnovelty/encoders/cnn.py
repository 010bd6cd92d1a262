"""DOC's text CNN (Shu, Xu and Liu, 2017): word vectors, then convolutions of several widths."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jnovelty.encoders.bert import Layout, Stack, Weights
from jnovelty.encoders.dropout import Dropout, drop
from jnovelty.runtime.devices import FULL, Compute

# The width of each convolution, in tokens.
WINDOWS = (3, 4, 5)
# The filters of each convolution.
_FILTERS = 150
# How many tokens a window can pass the end of a row by.
_OVERHANG = max(WINDOWS) - 1
# The segment of the tokens past a row's end, which is neither a text's nor that of padding.
_PAST_THE_END = -2


@dataclass(frozen=True)
class Architecture(Stack):
    """The sizes of a text CNN, whose one layer holds all the convolutions."""

    vocabulary: int
    width: int  # the filters of all windows

    layers = 1
    projected = 0

    def apply(
        self,
        weights: Weights,
        x: Int[Array, "rows tokens"] | Float[Array, "rows tokens inputs"],
        layout: Layout,
        dropout: Dropout | None = None,
        compute: Compute = FULL,
    ) -> Float[Array, "rows tokens outputs"]:
        """Apply the block that has these weights: the word vectors, or the convolutions."""
        if "words" in weights:
            return drop(weights["words"][x], dropout, 0)
        convolved = _sum_windows(_tap_outputs(weights, x, compute), layout)
        return jax.nn.relu(convolved + weights["bias"][None, None])


def _tap_outputs(
    weights: Weights, x: Float[Array, "rows tokens inputs"], compute: Compute
) -> Float[Array, "rows padded_tokens taps filters"]:
    """Compute, in one product, what each token adds to a window from each place (tap) in it."""
    rows, tokens, inputs = x.shape
    windows = [weights[f"window_{size}"].reshape(size, inputs, -1) for size in WINDOWS]
    taps = jnp.concatenate(windows)
    flat = jnp.pad(x, ((0, 0), (0, _OVERHANG), (0, 0))).reshape(-1, inputs)
    kernel = taps.transpose(1, 0, 2).reshape(inputs, -1)
    product = jnp.matmul(
        flat.astype(compute.dtype),
        kernel.astype(compute.dtype),
        precision="highest" if compute == FULL else None,
        preferred_element_type=jnp.float32,
    )
    return product.reshape(rows, tokens + _OVERHANG, len(taps), -1)


def _sum_windows(
    tap_outputs: Float[Array, "rows padded_tokens taps filters"], layout: Layout
) -> Float[Array, "rows tokens outputs"]:
    """Add up the taps of the windows that start at each token.

    A window that passes its text's end reads zeros.
    """
    tokens = layout.segments.shape[1]
    segments = jnp.pad(layout.segments, ((0, 0), (0, _OVERHANG)), constant_values=_PAST_THE_END)

    def from_token_ahead(step: int, tap: int) -> Float[Array, "rows tokens filters"]:
        ahead = slice(step, step + tokens)
        in_same_text = segments[:, ahead] == layout.segments
        return jnp.where(in_same_text[..., None], tap_outputs[:, ahead, tap], 0)

    outputs = []
    first_tap = 0
    for size in WINDOWS:
        outputs.append(sum(from_token_ahead(step, first_tap + step) for step in range(size)))
        first_tap += size
    return jnp.dstack(outputs)


def untrained(words: Float[np.ndarray, "vocabulary inputs"]) -> tuple[Architecture, Weights]:
    """Return a CNN with random filters on these word vectors, scaled to about unit length."""
    vocabulary, inputs = words.shape
    shape = Architecture(vocabulary, _FILTERS * len(WINDOWS))
    rng = np.random.default_rng(0)
    layer: Weights = {"bias": np.zeros(shape.width, np.float32)}
    for size in WINDOWS:
        fan_in = size * inputs
        layer[f"window_{size}"] = rng.standard_normal((fan_in, _FILTERS), np.float32) * fan_in**-0.5
    centred = words - words.mean(axis=0)
    vectors = centred / np.linalg.norm(centred, axis=1).mean()
    return shape, {"embeddings": {"words": vectors}, "layer_0": layer}
