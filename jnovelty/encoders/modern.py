"""The blocks of ModernBERT (Warner et al., 2024): rotary positions, local attention, gated layers.

A block's kind shows in its weights' names, so that layers of one kind share their compiled code.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jnovelty.encoders.attention import attend, same_text
from jnovelty.encoders.bert import Layout, Stack, Weights, gelu
from jnovelty.encoders.dropout import Dropout, drop
from jnovelty.runtime.devices import FULL, Compute


@dataclass(frozen=True)
class Architecture(Stack):
    """The sizes and options of a ModernBERT."""

    vocabulary: int
    positions: int
    width: int
    layers: int
    heads: int
    epsilon: float  # of the layer norms
    reach: int  # of local attention, in tokens to each side
    theta: float  # the base of the rotary positions, in layers with full attention
    local_theta: float  # the same, in layers with local attention
    projected: int = 0

    def apply(
        self,
        weights: Weights,
        x: Int[Array, "rows tokens"] | Float[Array, "rows tokens width"],
        layout: Layout,
        dropout: Dropout | None = None,
        compute: Compute = FULL,
    ) -> Float[Array, "rows tokens width"]:
        """Apply the block that has these weights: the embeddings to ids, or a layer to states."""
        if "words" in weights:
            return drop(self._norm(weights["words"][x], weights.get("norm")), dropout, 0)
        x += drop(self._attention(weights, x, layout, dropout, compute), dropout, 1)
        x += drop(self._feed_forward(weights, x, compute), dropout, 2)
        return self._norm(x, weights.get("final_norm"))

    def _attention(
        self,
        weights: Weights,
        x: Float[Array, "rows tokens width"],
        layout: Layout,
        dropout: Dropout | None,
        compute: Compute,
    ) -> Float[Array, "rows tokens width"]:
        """Compute what attention, local or full, adds to each token's state."""
        rows, tokens, _ = x.shape
        allowed = same_text(layout.segments)
        if "local_qkv" in weights:
            kernel = weights["local_qkv"]
            theta = self.local_theta
            columns = jnp.arange(tokens)
            distances = jnp.abs(columns[:, None] - columns[None])
            allowed &= (distances <= self.reach)[None, None]
        else:
            kernel = weights["qkv"]
            theta = self.theta
        qkv = _linear(self._norm(x, weights.get("attention_norm")), kernel, compute)
        qkv = qkv.reshape(rows, tokens, 3, self.heads, -1)
        queries_and_keys = _rotate(qkv[:, :, :2], layout.positions, theta)
        values = qkv[:, :, 2:]
        qkv = jnp.concatenate([queries_and_keys, values], axis=2).astype(compute.dtype)
        attended = attend(qkv, allowed, None, dropout, _precision(compute))
        return _linear(attended.reshape(x.shape), weights["mix"], compute)

    def _feed_forward(
        self, weights: Weights, x: Float[Array, "rows tokens width"], compute: Compute
    ) -> Float[Array, "rows tokens width"]:
        """Compute what the gated feed-forward half adds to each token's state."""
        widened = _linear(self._norm(x, weights.get("output_norm")), weights["up"], compute)
        inner, gate = jnp.split(widened, 2, axis=-1)
        return _linear(gelu(inner) * gate, weights["down"], compute)

    def _norm(
        self, x: Float[Array, "rows tokens width"], scale: Float[Array, " width"] | None
    ) -> Float[Array, "rows tokens width"]:
        """Apply a layer norm without a bias, or nothing if the block has no such norm."""
        if scale is None:
            return x
        x -= x.mean(axis=-1, keepdims=True)
        variance = jnp.mean(x**2, axis=-1, keepdims=True)
        return x * jax.lax.rsqrt(variance + self.epsilon) * scale[None, None]


def _precision(compute: Compute) -> str | None:
    """Return the precision of matrix products. Unless told, an accelerator rounds float32."""
    return "highest" if compute == FULL else None


def _linear(
    x: Float[Array, "rows tokens inputs"], kernel: Float[Array, "inputs outputs"], compute: Compute
) -> Float[Array, "rows tokens outputs"]:
    """Multiply by a kernel in the compute type, and return float32."""
    rows, tokens, inputs = x.shape
    product = jnp.matmul(
        x.reshape(-1, inputs).astype(compute.dtype),
        kernel.astype(compute.dtype),
        precision=_precision(compute),
        preferred_element_type=jnp.float32,
    )
    return product.reshape(rows, tokens, -1)


def _rotate(
    x: Float[Array, "rows tokens 2 heads head_width"],
    positions: Int[Array, "rows tokens"],
    theta: float,
) -> Float[Array, "rows tokens 2 heads head_width"]:
    """Turn pairs of channels of the queries and keys by angles that grow with the position."""
    first, second = jnp.split(x, 2, axis=-1)
    pairs = x.shape[-1] // 2
    frequencies = 1 / theta ** (jnp.arange(pairs) / pairs)
    angles = (positions[..., None] * frequencies[None, None])[:, :, None, None]
    cos = jnp.cos(angles)
    sin = jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
