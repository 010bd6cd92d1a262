"""DOC's text CNN (Shu, Xu and Liu, 2017): word vectors, then convolutions of several widths."""

from dataclasses import dataclass
from itertools import accumulate

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jnovelty.encoders.bert import Dropout, Layout, Stack, Weights, drop
from jnovelty.runtime.devices import FULL, Compute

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
        (rows, tokens, inputs), reach = x.shape, max(WINDOWS) - 1
        # One product gives what each token adds to a window, from each place in it.
        taps = jnp.concatenate([weights[f"window_{n}"].reshape(n, inputs, -1) for n in WINDOWS])
        flat = jnp.pad(x, ((0, 0), (0, reach), (0, 0))).reshape(-1, inputs)
        kernel = taps.transpose(1, 0, 2).reshape(inputs, -1)
        both = flat.astype(compute.dtype), kernel.astype(compute.dtype)
        precision = "highest" if compute == FULL else None
        added = jnp.matmul(*both, precision=precision, preferred_element_type=jnp.float32)
        added = added.reshape(rows, tokens + reach, len(taps), -1)
        segments = jnp.pad(layout.segments, ((0, 0), (0, reach)), constant_values=-2)

        def ahead(step: int, tap: int) -> Float[Array, "rows tokens filters"]:
            inside = segments[:, step : step + tokens] == layout.segments
            return jnp.where(inside[..., None], added[:, step : step + tokens, tap], 0)

        firsts = zip(WINDOWS, accumulate(WINDOWS, initial=0), strict=False)
        outputs = [sum(ahead(step, first + step) for step in range(n)) for n, first in firsts]
        return jax.nn.relu(jnp.dstack(outputs) + weights["bias"][None, None])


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
