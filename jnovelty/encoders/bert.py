"""The two kinds of block of BERT, RoBERTa and MPNet, as NNX modules and as pure functions.

A row of tokens may hold several texts. `segments` gives each token's text (-1 for padding), and
a token attends only within its own.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

# Nested dicts of arrays. At the top: "embeddings", then "layer_0" and upwards.
Weights: TypeAlias = dict[str, Any]
Pooling: TypeAlias = Literal["mean", "cls", "max"]

DISTANCE_BUCKETS = 32


@dataclass(frozen=True)
class Architecture:
    vocabulary: int
    positions: int
    width: int
    inner: int
    layers: int
    heads: int
    epsilon: float
    relative: bool = False  # MPNet: attention also has a bias for each distance

    @property
    def blocks(self) -> tuple[str, ...]:
        return ("embeddings", *(f"layer_{index}" for index in range(self.layers)))

    def apply(
        self,
        weights: Weights,
        x: Int[Array, "rows tokens"] | Float[Array, "rows tokens width"],
        layout: "Layout",
        dropout: "Dropout | None" = None,
    ) -> Float[Array, "rows tokens width"]:
        """One block, given its own weights: the embeddings on ids, or a layer on hidden states."""
        graph, _ = _abstract(self, "words" in weights)
        return nnx.merge(graph, weights)(x, layout, dropout)


class Layout(NamedTuple):
    """Where each token stands."""

    segments: Int[Any, "rows tokens"]
    positions: Int[Any, "rows tokens"]


class Dropout(NamedTuple):
    rate: float
    key: PRNGKeyArray


def drop(x: Float[Array, "*shape"], dropout: Dropout | None, site: int) -> Float[Array, "*shape"]:
    if dropout is None:
        return x
    key = jax.random.fold_in(dropout.key, site)
    return nnx.Dropout(dropout.rate)(x, deterministic=False, rngs=key)


def _norm(shape: Architecture, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(shape.width, epsilon=shape.epsilon, use_fast_variance=False, rngs=rngs)


class Embeddings(nnx.Module):
    def __init__(self, shape: Architecture, *, rngs: nnx.Rngs) -> None:
        self.words = nnx.Embed(shape.vocabulary, shape.width, rngs=rngs)
        self.positions = nnx.Embed(shape.positions, shape.width, rngs=rngs)
        self.token_type = nnx.Param(jnp.zeros(shape.width))  # single texts are all of type 0
        self.norm = _norm(shape, rngs)

    def __call__(
        self, ids: Int[Array, "rows tokens"], layout: Layout, dropout: Dropout | None
    ) -> Float[Array, "rows tokens width"]:
        x = self.words(ids) + self.token_type[...] + self.positions(layout.positions)
        return drop(self.norm(x), dropout, 0)


def _distance_buckets(tokens: int) -> Int[np.ndarray, "queries keys"]:
    """Half for each direction: exact up to 8 tokens apart, then two to each doubling."""
    offsets, half = np.arange(tokens) - np.arange(tokens)[:, None], DISTANCE_BUCKETS // 2
    distances = np.abs(offsets)
    coarse = (2 + np.log2(np.maximum(distances, 1) ** 2)).astype(int)
    return np.where(distances < 8, distances, np.minimum(coarse, half - 1)) + half * (offsets > 0)


class Layer(nnx.Module):
    def __init__(self, shape: Architecture, *, rngs: nnx.Rngs) -> None:
        self.heads = shape.heads
        self.qkv = nnx.Linear(shape.width, 3 * shape.width, rngs=rngs)
        self.mix = nnx.Linear(shape.width, shape.width, rngs=rngs)
        self.attention_norm = _norm(shape, rngs)
        self.up = nnx.Linear(shape.width, shape.inner, rngs=rngs)
        self.down = nnx.Linear(shape.inner, shape.width, rngs=rngs)
        self.output_norm = _norm(shape, rngs)
        self.relative = shape.relative
        if shape.relative:
            self.distance_bias = nnx.Param(jnp.zeros((shape.heads, DISTANCE_BUCKETS)))

    def __call__(
        self, x: Float[Array, "rows tokens width"], layout: Layout, dropout: Dropout | None
    ) -> Float[Array, "rows tokens width"]:
        flat = x.reshape(-1, x.shape[-1])
        attended = self.attend(self.qkv(flat), layout.segments, dropout)
        flat = self.attention_norm(flat + drop(self.mix(attended), dropout, 1))
        inner = self.up(flat)
        # Exact GELU. jax.nn.gelu goes through erfc, which is slower on a CPU.
        inner = 0.5 * inner * (1 + jax.lax.erf(inner * 0.5**0.5))
        return self.output_norm(flat + drop(self.down(inner), dropout, 2)).reshape(x.shape)

    def attend(
        self,
        qkv: Float[Array, "rows*tokens 3*width"],
        segments: Int[Array, "rows tokens"],
        dropout: Dropout | None,
    ) -> Float[Array, "rows*tokens width"]:
        q, k, v = qkv.reshape(*segments.shape, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        scores = jnp.einsum("rhqd,rhkd->rhqk", q * q.shape[-1] ** -0.5, k)
        if self.relative:
            scores += self.distance_bias[...][:, _distance_buckets(segments.shape[1])]
        together = segments[:, None, :, None] == segments[:, None, None, :]
        shares = jax.nn.softmax(scores + jnp.where(together, 0.0, -1e30))
        attended = jnp.einsum("rhqk,rhkd->rhqd", drop(shares, dropout, 0), v)
        return attended.transpose(0, 2, 1, 3).reshape(segments.size, -1)


@cache
def _abstract(shape: Architecture, embeddings: bool) -> tuple[nnx.GraphDef[Any], nnx.State]:
    module = Embeddings if embeddings else Layer
    return nnx.split(nnx.eval_shape(lambda: module(shape, rngs=nnx.Rngs(0))))


def pool(
    hidden: Float[Array, "rows tokens width"], layout: Layout, texts: int, pooling: Pooling
) -> Float[Array, "texts width"]:
    """One unit vector for each segment; zero for a segment with no tokens."""
    segments = layout.segments
    if pooling == "cls":
        segments = jnp.where(layout.positions == 0, segments, -1)
    reduce = jax.ops.segment_max if pooling == "max" else jax.ops.segment_sum
    pooled = reduce(hidden.reshape(segments.size, -1), segments.ravel(), texts)
    return _unit(jnp.where(jnp.isneginf(pooled), 0, pooled))


def pool_rows(
    hidden: Float[Array, "rows tokens width"], layout: Layout, pooling: Pooling
) -> Float[Array, "rows width"]:
    """As `pool`, with one text a row. Its gradient needs no scatter."""
    real = layout.segments[..., None] >= 0
    if pooling == "max":
        return _unit(jnp.max(hidden, axis=1, where=real, initial=-1e9))
    return _unit(hidden[:, 0] if pooling == "cls" else jnp.sum(hidden, axis=1, where=real))


def _unit(x: Float[Array, "rows width"]) -> Float[Array, "rows width"]:
    return x * jax.lax.rsqrt(jnp.maximum(jnp.sum(x**2, axis=1, keepdims=True), 1e-12))
