"""Dropout whose mask is a hash, and so needs no random key inside a block."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

# Spreads consecutive indices over all 32 bits, before they are mixed.
_INDEX_FACTOR = 0x9E3779B9
# The shifts and factors with which MurmurHash3 ends.
_MIXING_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))


class Dropout(NamedTuple):
    """The rate of a block's dropout, and a seed for each site in the block."""

    rate: float
    seeds: UInt32[Array, "3"]


def drop(x: Float[Array, "*shape"], dropout: Dropout | None, site: int) -> Float[Array, "*shape"]:
    """Zero a random share of the elements and scale up the rest, by the seed of this site.

    The mask is a hash of each element's index, which fuses with the operations around it as
    jax.random cannot.
    """
    if dropout is None:
        return x
    bits = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape) * np.uint32(_INDEX_FACTOR)
    bits += dropout.seeds[site]
    for shift, factor in _MIXING_ROUNDS:
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    kept = bits >= np.uint32(dropout.rate * 2**32)
    return jnp.where(kept, x / (1 - dropout.rate), 0)
