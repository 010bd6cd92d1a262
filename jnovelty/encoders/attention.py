"""Multi-head attention over rows of tokens that may each hold several texts."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jnovelty.encoders.dropout import Dropout, drop
from jnovelty.runtime.devices import on_cpu

# How many biases a head of MPNet has for the distance from a query to a key.
DISTANCE_BUCKETS = 32
# Each distance below this has a bucket to itself.
_EXACT_DISTANCES = 8
# From this many tokens a row, a CPU encodes one head at a time, whose scores still fit its cache.
_BY_HEAD_TOKENS = 256


def same_text(segments: Int[Array, "rows tokens"]) -> Bool[Array, "rows 1 tokens tokens"]:
    """Tell for each pair of a row's tokens whether they belong to the same text."""
    return segments[:, None, :, None] == segments[:, None, None, :]


def distance_buckets(tokens: int) -> Int[np.ndarray, "queries keys"]:
    """Return the bucket of the distance from each query to each key.

    Each direction has half of the buckets: exact up to 8 tokens apart, then two to each doubling.
    """
    per_direction = DISTANCE_BUCKETS // 2
    offsets = np.arange(tokens) - np.arange(tokens)[:, None]
    distances = np.abs(offsets)
    coarse = (2 + np.log2(np.maximum(distances, 1) ** 2)).astype(int)
    coarse = np.minimum(coarse, per_direction - 1)
    buckets = np.where(distances < _EXACT_DISTANCES, distances, coarse)
    return np.where(offsets > 0, buckets + per_direction, buckets)


def attend(
    qkv: Float[Array, "rows tokens 3 heads head_width"],
    allowed: Bool[Array, "rows 1 tokens tokens"],
    bias: Float[Array, "heads buckets"] | None,
    dropout: Dropout | None,
    precision: str | None,
) -> Float[Array, "rows tokens heads head_width"]:
    """Compute scaled dot-product attention, from each query to the keys that it is allowed."""
    product = partial(jnp.einsum, precision=precision, preferred_element_type=jnp.float32)
    tokens = qkv.shape[1]
    mask = jnp.where(allowed, 0.0, -1e30)

    def attend_heads(
        projections: list[Float[Array, "rows *heads tokens head_width"]],
        head_bias: Float[Array, "*heads buckets"] | None,
    ) -> Float[Array, "rows *heads tokens head_width"]:
        """Attend with all heads at once, or with one if there is no axis of heads."""
        queries, keys, values = projections
        scores = product("...qd,...kd->...qk", queries * queries.shape[-1] ** -0.5, keys)
        if head_bias is not None:
            scores += head_bias[None, ..., distance_buckets(tokens)]
        has_head_axis = queries.ndim == 4
        scores += mask if has_head_axis else mask[:, 0]
        # A softmax, but divided after the product, where there are far fewer numbers.
        shares = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
        kept_shares = drop(shares, dropout, 0).astype(values.dtype)
        attended = product("...qk,...kd->...qd", kept_shares, values)
        return attended / shares.sum(axis=-1, keepdims=True)

    if on_cpu() and tokens >= _BY_HEAD_TOKENS and dropout is None:
        heads_first = list(qkv.transpose(2, 3, 0, 1, 4))
        by_head = jax.lax.map(lambda head: attend_heads(*head), (heads_first, bias))
        return by_head.transpose(1, 2, 0, 3)
    rows_first = list(qkv.transpose(2, 0, 3, 1, 4))
    return attend_heads(rows_first, bias).transpose(0, 2, 1, 3)
