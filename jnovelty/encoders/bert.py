"""The blocks of BERT, RoBERTa, MPNet and CLIP, as NNX modules and as pure functions.

A row of tokens may hold several texts. `segments` gives each token's text (-1 for padding), and
a token attends only within its own.
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, UInt32

from jnovelty.runtime.devices import FULL, Compute, on_cpu

# Nested dicts of arrays. At the top: "embeddings", then "layer_0" and upwards.
Weights: TypeAlias = dict[str, Any]
Pooling: TypeAlias = Literal["mean", "cls", "max"]

DISTANCE_BUCKETS = 32
# The top block holds the dense layers that follow the pooling, so they are tuned with it.
DENSE = "dense"
# From this many tokens a row, attention is worth a fused kernel, which has no dropout.
_FUSED_TOKENS = 128
# From this many, a CPU encodes with one head at a time, whose scores still fit in its cache.
_BY_HEAD_TOKENS = 256


class Stack:
    """What the shapes of all text encoders have."""

    width: int
    layers: int
    projected: int  # the width after any dense layers that follow the pooling, or else 0

    @property
    def blocks(self) -> tuple[str, ...]:
        return ("embeddings", *(f"layer_{index}" for index in range(self.layers)))

    @property
    def outputs(self) -> int:
        return self.projected or self.width


@dataclass(frozen=True)
class Architecture(Stack):
    vocabulary: int
    positions: int
    width: int
    inner: int
    layers: int
    heads: int
    epsilon: float
    relative: bool = False  # MPNet: attention also has a bias for each distance
    norm_first: bool = False  # CLIP: a norm comes before each half of a layer, and not after it
    quick_gelu: bool = False
    causal: bool = False  # a token attends only to those before it
    projected: int = 0

    def apply(
        self,
        weights: Weights,
        x: Int[Array, "rows tokens"] | Float[Array, "rows tokens width"],
        layout: "Layout",
        dropout: "Dropout | None" = None,
        compute: Compute = FULL,
    ) -> Float[Array, "rows tokens width"]:
        """One block, given its own weights: the embeddings on ids, or a layer on hidden states."""
        graph, _ = _abstract(self, "words" in weights, compute)
        return nnx.merge(graph, {name: own for name, own in weights.items() if name != DENSE})(
            x, layout, dropout
        )


class Layout(NamedTuple):
    """Where each token stands."""

    segments: Int[Any, "rows tokens"]
    positions: Int[Any, "rows tokens"]


class Dropout(NamedTuple):
    rate: float
    seeds: UInt32[Array, "3"]  # one for each site in a block


def drop(x: Float[Array, "*shape"], dropout: Dropout | None, site: int) -> Float[Array, "*shape"]:
    """The mask is a hash of each place, which fuses with its neighbours as jax.random cannot."""
    if dropout is None:
        return x
    bits = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape) * np.uint32(0x9E3779B9)
    bits += dropout.seeds[site]
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):  # as MurmurHash3 ends
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return jnp.where(bits >= np.uint32(dropout.rate * 2**32), x / (1 - dropout.rate), 0)


def _norm(shape: Architecture, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(shape.width, epsilon=shape.epsilon, use_fast_variance=False, rngs=rngs)


class Embeddings(nnx.Module):
    def __init__(self, shape: Architecture, compute: Compute, *, rngs: nnx.Rngs) -> None:
        self.words = nnx.Embed(shape.vocabulary, shape.width, rngs=rngs)
        self.positions = nnx.Embed(shape.positions, shape.width, rngs=rngs)
        self.token_type = nnx.Param(jnp.zeros(shape.width))  # single texts are all of type 0
        self.norm = _norm(shape, rngs)

    def __call__(
        self, ids: Int[Array, "rows tokens"], layout: Layout, dropout: Dropout | None
    ) -> Float[Array, "rows tokens width"]:
        x = self.words(ids) + self.token_type[None, None] + self.positions(layout.positions)
        return drop(self.norm(x), dropout, 0)


def distance_buckets(tokens: int) -> Int[np.ndarray, "queries keys"]:
    """Half for each direction: exact up to 8 tokens apart, then two to each doubling."""
    offsets, half = np.arange(tokens) - np.arange(tokens)[:, None], DISTANCE_BUCKETS // 2
    distances = np.abs(offsets)
    coarse = (2 + np.log2(np.maximum(distances, 1) ** 2)).astype(int)
    return np.where(distances < 8, distances, np.minimum(coarse, half - 1)) + half * (offsets > 0)


class Layer(nnx.Module):
    def __init__(self, shape: Architecture, compute: Compute, *, rngs: nnx.Rngs) -> None:
        # Unless told otherwise, an accelerator rounds float32 inputs.
        self.precision = "highest" if compute == FULL else None
        linear = partial(
            nnx.Linear,
            dtype=compute.dtype,
            precision=self.precision,
            # Only so does XLA use a CPU's bfloat16 units.
            preferred_element_type=jnp.float32 if on_cpu() and compute != FULL else None,
            rngs=rngs,
        )
        head_width = shape.width // shape.heads
        suits = not (shape.relative or shape.causal) and head_width % 8 == 0 and head_width <= 128
        self.shape, self.fused = shape, compute.fused if suits else None
        self.qkv = linear(shape.width, 3 * shape.width)
        self.mix = linear(shape.width, shape.width)
        self.attention_norm = _norm(shape, rngs)
        self.up = linear(shape.width, shape.inner)
        self.down = linear(shape.inner, shape.width)
        self.output_norm = _norm(shape, rngs)
        if shape.relative:
            self.distance_bias = nnx.Param(jnp.zeros((shape.heads, DISTANCE_BUCKETS)))

    def __call__(
        self, x: Float[Array, "rows tokens width"], layout: Layout, dropout: Dropout | None
    ) -> Float[Array, "rows tokens width"]:
        def attention(flat: Float[Array, "all width"]) -> Float[Array, "all width"]:
            qkv = self.qkv(flat).reshape(*x.shape[:2], 3, self.shape.heads, -1)
            fused, same = self.fused and x.shape[1] >= _FUSED_TOKENS, together(layout.segments)
            if fused:
                kernel = partial(jax.nn.dot_product_attention, implementation=self.fused)
                attended = kernel(*jnp.unstack(qkv, axis=2), mask=same)
            else:
                allowed = jnp.tril(same) if self.shape.causal else same
                bias = self.distance_bias[...] if self.shape.relative else None
                attended = attend(qkv, allowed, bias, dropout, self.precision)
            return drop(self.mix(attended.reshape(flat.shape)), dropout, 1)

        def dense(flat: Float[Array, "all width"]) -> Float[Array, "all width"]:
            inner = self.up(flat).astype(flat.dtype)
            if self.shape.quick_gelu:
                inner *= jax.nn.sigmoid(1.702 * inner)
            else:
                inner = gelu(inner)
            return drop(self.down(inner), dropout, 2)

        flat = x.reshape(-1, x.shape[-1])
        for half, norm in ((attention, self.attention_norm), (dense, self.output_norm)):
            flat = flat + half(norm(flat)) if self.shape.norm_first else norm(flat + half(flat))
        return flat.reshape(x.shape)


def attend(
    qkv: Float[Array, "rows tokens 3 heads each"],
    allowed: Bool[Array, "rows 1 tokens tokens"],
    bias: Float[Array, "heads buckets"] | None,
    dropout: Dropout | None,
    precision: str | None,
) -> Float[Array, "rows tokens heads each"]:
    product = partial(jnp.einsum, precision=precision, preferred_element_type=jnp.float32)
    tokens, mask = qkv.shape[1], jnp.where(allowed, 0.0, -1e30)

    def heads(
        qkv: list[Float[Array, "rows *heads tokens each"]],
        bias: Float[Array, "*heads buckets"] | None,
    ) -> Float[Array, "rows *heads tokens each"]:
        q, k, v = qkv
        scores = product("...qd,...kd->...qk", q * q.shape[-1] ** -0.5, k)
        if bias is not None:
            scores += bias[None, ..., distance_buckets(tokens)]
        scores += mask if q.ndim == 4 else mask[:, 0]
        # A softmax, but divided after the product, where there are far fewer numbers.
        shares = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
        attended = product("...qk,...kd->...qd", drop(shares, dropout, 0).astype(v.dtype), v)
        return attended / shares.sum(axis=-1, keepdims=True)

    if on_cpu() and tokens >= _BY_HEAD_TOKENS and dropout is None:
        by_head = list(qkv.transpose(2, 3, 0, 1, 4)), bias
        return jax.lax.map(lambda own: heads(*own), by_head).transpose(1, 2, 0, 3)
    return heads(list(qkv.transpose(2, 0, 3, 1, 4)), bias).transpose(0, 2, 1, 3)


def gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Exact. jax.nn.gelu goes through erfc, which is slower on a CPU."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def together(segments: Int[Array, "rows tokens"]) -> Bool[Array, "rows 1 tokens tokens"]:
    return segments[:, None, :, None] == segments[:, None, None, :]


@cache
def _abstract(
    shape: Architecture, embeddings: bool, compute: Compute
) -> tuple[nnx.GraphDef[Any], nnx.State]:
    module = Embeddings if embeddings else Layer
    return nnx.split(nnx.eval_shape(lambda: module(shape, compute, rngs=nnx.Rngs(0))))


def pool(
    hidden: Float[Array, "rows tokens width"],
    layout: Layout,
    texts: int,
    pooling: Pooling,
    dense: Weights | None = None,
) -> Float[Array, "texts outputs"]:
    """One unit vector for each segment."""
    segments = layout.segments
    if pooling == "cls":
        segments = jnp.where(layout.positions == 0, segments, -1)
    reduce = jax.ops.segment_max if pooling == "max" else jax.ops.segment_sum
    pooled = reduce(hidden.reshape(segments.size, -1), segments.ravel(), texts)
    if dense and pooling == "mean":  # else the length goes anyway
        pooled /= jnp.maximum(reduce(jnp.ones((segments.size, 1)), segments.ravel(), texts), 1)
    x = jnp.where(jnp.isneginf(pooled), 0, pooled)
    for name, own in sorted((dense or {}).items()):
        x = jnp.matmul(x, own["kernel"], precision="highest") + own["bias"][None]
        x = jnp.tanh(x) if name.endswith("tanh") else x
    return unit(x)


def unit(x: Float[Array, "rows width"]) -> Float[Array, "rows width"]:
    return x * jax.lax.rsqrt(jnp.maximum(jnp.sum(x**2, axis=1, keepdims=True), 1e-12))
