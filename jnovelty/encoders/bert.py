"""The blocks of BERT, RoBERTa, MPNet and CLIP, as NNX modules and as pure functions.

A row of tokens may hold several texts. `segments` gives each token's text (-1 for padding), and
a token attends only within its own.
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from jnovelty.encoders.attention import DISTANCE_BUCKETS, attend, same_text
from jnovelty.encoders.dropout import Dropout, drop
from jnovelty.runtime.devices import FULL, Compute, on_cpu

# Nested dicts of arrays. At the top: "embeddings", then "layer_0" and upwards.
Weights: TypeAlias = dict[str, Any]
Pooling: TypeAlias = Literal["mean", "cls", "max"]

# The key of the dense layers that follow the pooling. The top block holds them, so that they are
# tuned with it.
DENSE = "dense"
# From this many tokens a row, attention is worth a fused kernel, which has no dropout.
_FUSED_TOKENS = 128
# All weights come from a checkpoint, and tracing a random start would slow every command.
_UNSET = nnx.initializers.zeros


class Layout(NamedTuple):
    """Which text each token of a batch belongs to, and its position in that text."""

    segments: Int[Any, "rows tokens"]
    positions: Int[Any, "rows tokens"]


class Stack:
    """What the architectures of all text encoders share: embeddings, and layers on top."""

    width: int
    layers: int
    projected: int  # the width after any dense layers that follow the pooling, or else 0

    @property
    def blocks(self) -> tuple[str, ...]:
        """Return the names of the blocks, from the bottom up."""
        return ("embeddings", *(f"layer_{index}" for index in range(self.layers)))

    @property
    def outputs(self) -> int:
        """Return the width of a text's vector."""
        return self.projected or self.width


@dataclass(frozen=True)
class Architecture(Stack):
    """The sizes and options of a transformer of BERT's kind."""

    vocabulary: int
    positions: int
    width: int
    inner: int  # the width inside the feed-forward half of a layer
    layers: int
    heads: int
    epsilon: float  # of the layer norms
    relative: bool = False  # MPNet: attention also has a bias for each distance
    norm_first: bool = False  # CLIP: a norm comes before each half of a layer, and not after it
    quick_gelu: bool = False  # CLIP: a sigmoid approximates the GELU
    causal: bool = False  # a token attends only to those before it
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
        graph, _ = _abstract(self, "words" in weights, compute)
        parameters = {name: value for name, value in weights.items() if name != DENSE}
        block = nnx.merge(graph, parameters)
        return block(x, layout, dropout)


class Embeddings(nnx.Module):
    """The first block, which turns token ids and their positions into hidden states."""

    def __init__(self, shape: Architecture, compute: Compute, *, rngs: nnx.Rngs) -> None:
        self.words = nnx.Embed(shape.vocabulary, shape.width, embedding_init=_UNSET, rngs=rngs)
        self.positions = nnx.Embed(shape.positions, shape.width, embedding_init=_UNSET, rngs=rngs)
        self.token_type = nnx.Param(jnp.zeros(shape.width))  # single texts are all of type 0
        self.norm = _layer_norm(shape, rngs)

    def __call__(
        self, ids: Int[Array, "rows tokens"], layout: Layout, dropout: Dropout | None
    ) -> Float[Array, "rows tokens width"]:
        x = self.words(ids) + self.token_type[None, None] + self.positions(layout.positions)
        return drop(self.norm(x), dropout, 0)


class Layer(nnx.Module):
    """A transformer layer: attention and then a feed-forward half, each with a residual."""

    def __init__(self, shape: Architecture, compute: Compute, *, rngs: nnx.Rngs) -> None:
        self.shape = shape
        self.fused = compute.fused if _suits_fused_kernel(shape) else None
        # Unless told otherwise, an accelerator rounds float32 inputs.
        self.precision = "highest" if compute == FULL else None
        linear = partial(
            nnx.Linear,
            kernel_init=_UNSET,
            dtype=compute.dtype,
            precision=self.precision,
            # Only so does XLA use a CPU's bfloat16 units.
            preferred_element_type=jnp.float32 if on_cpu() and compute != FULL else None,
            rngs=rngs,
        )
        self.qkv = linear(shape.width, 3 * shape.width)
        self.mix = linear(shape.width, shape.width)
        self.attention_norm = _layer_norm(shape, rngs)
        self.up = linear(shape.width, shape.inner)
        self.down = linear(shape.inner, shape.width)
        self.output_norm = _layer_norm(shape, rngs)
        if shape.relative:
            self.distance_bias = nnx.Param(jnp.zeros((shape.heads, DISTANCE_BUCKETS)))

    def __call__(
        self, x: Float[Array, "rows tokens width"], layout: Layout, dropout: Dropout | None
    ) -> Float[Array, "rows tokens width"]:
        flat = x.reshape(-1, x.shape[-1])
        if self.shape.norm_first:
            flat = flat + self._attention(self.attention_norm(flat), layout, dropout)
            flat = flat + self._feed_forward(self.output_norm(flat), dropout)
        else:
            flat = self.attention_norm(flat + self._attention(flat, layout, dropout))
            flat = self.output_norm(flat + self._feed_forward(flat, dropout))
        return flat.reshape(x.shape)

    def _attention(
        self, flat: Float[Array, "all_tokens width"], layout: Layout, dropout: Dropout | None
    ) -> Float[Array, "all_tokens width"]:
        """Compute what attention adds to each token's state."""
        rows, tokens = layout.segments.shape
        qkv = self.qkv(flat).reshape(rows, tokens, 3, self.shape.heads, -1)
        allowed = same_text(layout.segments)
        if self.fused and tokens >= _FUSED_TOKENS:
            kernel = partial(jax.nn.dot_product_attention, implementation=self.fused)
            queries, keys, values = jnp.unstack(qkv, axis=2)
            attended = kernel(queries, keys, values, mask=allowed)
        else:
            if self.shape.causal:
                allowed = jnp.tril(allowed)
            bias = self.distance_bias[...] if self.shape.relative else None
            attended = attend(qkv, allowed, bias, dropout, self.precision)
        return drop(self.mix(attended.reshape(flat.shape)), dropout, 1)

    def _feed_forward(
        self, flat: Float[Array, "all_tokens width"], dropout: Dropout | None
    ) -> Float[Array, "all_tokens width"]:
        """Compute what the feed-forward half adds to each token's state."""
        inner = self.up(flat).astype(flat.dtype)
        if self.shape.quick_gelu:
            inner *= jax.nn.sigmoid(1.702 * inner)
        else:
            inner = gelu(inner)
        return drop(self.down(inner), dropout, 2)


def _layer_norm(shape: Architecture, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(shape.width, epsilon=shape.epsilon, use_fast_variance=False, rngs=rngs)


def _suits_fused_kernel(shape: Architecture) -> bool:
    if shape.relative or shape.causal:
        return False
    head_width = shape.width // shape.heads
    return head_width % 8 == 0 and head_width <= 128


@cache
def _abstract(
    shape: Architecture, embeddings: bool, compute: Compute
) -> tuple[nnx.GraphDef[Any], nnx.State]:
    """Return the structure of the embeddings or of a layer, without making any weights."""
    module = Embeddings if embeddings else Layer
    return nnx.split(nnx.eval_shape(lambda: module(shape, compute, rngs=nnx.Rngs(0))))


def gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Compute the exact GELU.

    jax.nn.gelu goes through erfc, which is slower on a CPU.
    """
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def pool(
    hidden: Float[Array, "rows tokens width"],
    layout: Layout,
    texts: int,
    pooling: Pooling,
    dense: Weights | None = None,
) -> Float[Array, "texts outputs"]:
    """Pool each segment's hidden states, apply any dense layers, and return unit vectors."""
    segments = layout.segments
    if pooling == "cls":
        segments = jnp.where(layout.positions == 0, segments, -1)
    reduce = jax.ops.segment_max if pooling == "max" else jax.ops.segment_sum
    pooled = reduce(hidden.reshape(segments.size, -1), segments.ravel(), texts)
    # Without dense layers the sum will do for the mean, since its length is normalised away.
    if dense and pooling == "mean":
        token_counts = reduce(jnp.ones((segments.size, 1)), segments.ravel(), texts)
        pooled /= jnp.maximum(token_counts, 1)
    pooled = jnp.where(jnp.isneginf(pooled), 0, pooled)  # the maximum of an empty segment
    for name, layer in sorted((dense or {}).items()):
        pooled = jnp.matmul(pooled, layer["kernel"], precision="highest") + layer["bias"][None]
        if name.endswith("tanh"):
            pooled = jnp.tanh(pooled)
        elif name.endswith("relu"):  # the CNN's. From the appended 1, a head can tell the length
            pooled = jnp.pad(jax.nn.relu(pooled), ((0, 0), (0, 1)), constant_values=1)
    return unit(pooled)


def unit(x: Float[Array, "rows width"]) -> Float[Array, "rows width"]:
    """Scale each row to length 1. A row of zeros stays as it is."""
    squared_lengths = jnp.sum(x**2, axis=1, keepdims=True)
    return x * jax.lax.rsqrt(jnp.maximum(squared_lengths, 1e-12))
