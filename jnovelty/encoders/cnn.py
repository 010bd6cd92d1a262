"""DOC's text CNN (Shu, Xu and Liu, 2017): word vectors, convolutions, and a hidden layer.

A text's embedding is the hidden layer with a 1 appended, scaled to unit length as every text
encoder's is. DOC's sigmoids read the layer at its true length, so their head divides by that entry.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jnovelty.encoders.bert import DENSE, Layout, Stack, Weights
from jnovelty.encoders.dropout import Dropout, drop
from jnovelty.runtime.devices import FULL, Compute

# The width of each convolution, in tokens.
WINDOWS = (3, 4, 5)
# The filters of each convolution.
_FILTERS = 150
# The units of the hidden layer, which follows the pooling.
_HIDDEN = 250
# How many tokens a window can pass the end of a row by.
_OVERHANG = max(WINDOWS) - 1
# The segment of the tokens past a row's end, which is neither a text's nor that of padding.
_PAST_THE_END = -2


@dataclass(frozen=True)
class Architecture(Stack):
    """The sizes of a text CNN, whose one layer holds all the convolutions."""

    vocabulary: int
    width: int  # the filters of all windows
    projected: int = 0  # 0 in a saved CNN that has no hidden layer

    layers = 1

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


def maxima(
    shape: Architecture,
    weights: Weights,
    x: Float[Array, "rows tokens inputs"],
    layout: Layout,
    texts: int,
    compute: Compute,
) -> Float[Array, "texts outputs"]:
    """Return each filter's largest output over each text, in a form that is quick to train.

    Only the window that gives a maximum has a gradient. So the convolutions just find those
    windows, which are then computed again, and the backward pass never visits the others.
    """
    outputs = jax.lax.stop_gradient(shape.apply(weights, x, layout, None, compute))
    starts = _strongest_tokens(outputs, layout, texts)
    # Padding after each row keeps a window from reading the next row.
    overhang = ((0, 0), (0, _OVERHANG))
    segments = jnp.pad(layout.segments, overhang, constant_values=_PAST_THE_END).ravel()
    vectors = jnp.pad(x, (*overhang, (0, 0))).reshape(len(segments), -1)
    starts += starts // x.shape[1] * _OVERHANG

    # The token that each filter reads at each tap of its strongest window.
    window_of_tap = np.repeat(range(len(WINDOWS)), WINDOWS)
    steps = np.concatenate([np.arange(size) for size in WINDOWS])
    places = starts.reshape(texts, len(WINDOWS), -1)[:, window_of_tap] + steps[None, :, None]
    kernel = _taps(weights).transpose(0, 2, 1)

    @jax.checkpoint  # to look the vectors up again is quicker than to keep them
    def products(places_in_text: Int[Array, "taps filters"]) -> Float[Array, "taps filters"]:
        return jnp.sum(vectors[places_in_text] * kernel, axis=2)

    in_text = segments[places] == jnp.arange(texts)[:, None, None]
    by_tap = jnp.where(in_text, jax.lax.map(products, places), 0)
    by_window = jnp.split(by_tap, np.cumsum(WINDOWS)[:-1], axis=1)
    convolved = jnp.hstack([taps.sum(axis=1) for taps in by_window])
    return jax.nn.relu(convolved + weights["bias"][None])


def _strongest_tokens(
    outputs: Float[Array, "rows tokens outputs"], layout: Layout, texts: int
) -> Int[Array, "texts outputs"]:
    """Find where each output first peaks in each text, counting tokens through all the rows."""
    segments = layout.segments.ravel()
    outputs = outputs.reshape(len(segments), -1)
    peaks = jax.ops.segment_max(outputs, segments, texts)
    last = len(segments) - 1
    tokens = jnp.where(outputs == peaks[segments], jnp.arange(len(segments))[:, None], last)
    return jnp.minimum(jax.ops.segment_min(tokens, segments, texts), last)  # a text may be empty


def _taps(weights: Weights) -> Float[Array, "taps inputs filters"]:
    """Stack the filters' weights for each place (tap) in each window."""
    windows = [jnp.split(weights[f"window_{size}"], size) for size in WINDOWS]
    return jnp.stack([tap for window in windows for tap in window])


def _tap_outputs(
    weights: Weights, x: Float[Array, "rows tokens inputs"], compute: Compute
) -> Float[Array, "rows padded_tokens taps filters"]:
    """Compute, in one product, what each token adds to a window from each tap in it."""
    rows, tokens, inputs = x.shape
    taps = _taps(weights)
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


def random_kernel(
    inputs: int, outputs: int, rng: np.random.Generator
) -> Float[np.ndarray, "inputs outputs"]:
    """Draw a layer's starting weights, evenly within 1 / sqrt(inputs) of zero."""
    return (rng.uniform(-1, 1, (inputs, outputs)) * inputs**-0.5).astype(np.float32)


def untrained(words: Float[np.ndarray, "vocabulary inputs"]) -> tuple[Architecture, Weights]:
    """Return a CNN with random filters on these word vectors, scaled to about unit length."""
    vocabulary, inputs = words.shape
    shape = Architecture(vocabulary, _FILTERS * len(WINDOWS), _HIDDEN + 1)
    rng = np.random.default_rng(0)
    layer: Weights = {"bias": np.zeros(shape.width, np.float32)}
    for size in WINDOWS:
        layer[f"window_{size}"] = random_kernel(size * inputs, _FILTERS, rng)
    kernel = random_kernel(shape.width, _HIDDEN, rng)
    layer[DENSE] = {"0_relu": {"kernel": kernel, "bias": np.zeros(_HIDDEN, np.float32)}}
    centred = words - words.mean(axis=0)
    vectors = centred / np.linalg.norm(centred, axis=1).mean()
    return shape, {"embeddings": {"words": vectors}, "layer_0": layer}
