"""The blocks of ModernBERT (Warner et al., 2024): rotary positions, local attention, gated layers.

A block's kind shows in its weights' names, so that layers of one kind share their compiled code.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jnovelty.encoders import bert
from jnovelty.encoders.bert import Dropout, Layout, Weights, drop
from jnovelty.runtime.devices import FULL, Compute


@dataclass(frozen=True)
class Architecture(bert.Stack):
    vocabulary: int
    positions: int
    width: int
    layers: int
    heads: int
    epsilon: float
    reach: int  # of local attention, to each side
    theta: float
    local_theta: float
    projected: int = 0

    def apply(
        self,
        weights: Weights,
        x: Int[Array, "rows tokens"] | Float[Array, "rows tokens width"],
        layout: Layout,
        dropout: Dropout | None = None,
        compute: Compute = FULL,
    ) -> Float[Array, "rows tokens width"]:
        precision = "highest" if compute == FULL else None

        def norm(
            x: Float[Array, "rows tokens width"], name: str
        ) -> Float[Array, "rows tokens width"]:
            if name not in weights:
                return x
            x -= x.mean(axis=-1, keepdims=True)
            size = jax.lax.rsqrt(jnp.mean(x**2, axis=-1, keepdims=True) + self.epsilon)
            return x * size * weights[name][None, None]

        def linear(
            x: Float[Array, "rows tokens inputs"], name: str
        ) -> Float[Array, "rows tokens n"]:
            both = (
                x.reshape(-1, x.shape[-1]).astype(compute.dtype),
                weights[name].astype(compute.dtype),
            )
            found = jnp.matmul(*both, precision=precision, preferred_element_type=jnp.float32)
            return found.reshape(*x.shape[:2], -1)

        if "words" in weights:
            return drop(norm(weights["words"][x], "norm"), dropout, 0)
        local, allowed = "local_qkv" in weights, bert.together(layout.segments)
        if local:
            places = jnp.arange(x.shape[1])
            allowed &= (jnp.abs(places[:, None] - places[None]) <= self.reach)[None, None]
        qkv = linear(norm(x, "attention_norm"), "local_qkv" if local else "qkv")
        qkv = qkv.reshape(*x.shape[:2], 3, self.heads, -1)
        turned = _rotated(
            qkv[:, :, :2], layout.positions, self.local_theta if local else self.theta
        )
        qkv = jnp.concatenate([turned, qkv[:, :, 2:]], axis=2).astype(compute.dtype)
        attended = bert.attend(qkv, allowed, None, dropout, precision)
        x += drop(linear(attended.reshape(x.shape), "mix"), dropout, 1)
        inner, gate = jnp.split(linear(norm(x, "output_norm"), "up"), 2, axis=-1)
        return norm(x + drop(linear(bert.gelu(inner) * gate, "down"), dropout, 2), "final_norm")


def _rotated(
    x: Float[Array, "rows tokens 2 heads each"], positions: Int[Array, "rows tokens"], theta: float
) -> Float[Array, "rows tokens 2 heads each"]:
    (first, second), half = jnp.split(x, 2, axis=-1), x.shape[-1] // 2
    speeds = 1 / theta ** (jnp.arange(half) / half)
    angles = (positions[..., None] * speeds[None, None])[:, :, None, None]
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)
