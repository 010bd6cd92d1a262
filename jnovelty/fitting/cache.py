"""Work that one refit leaves for the next, so that a small change to a large model is quick."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, fields

import numpy as np
from jaxtyping import Float

from jnovelty.core.rows import Reading
from jnovelty.detectors.base import KernelCache


@dataclass(eq=False)
class VectorCache:
    """The vectors that a frozen encoder last gave for some texts, by their `copies`."""

    by_copies: dict[int, Float[np.ndarray, " width"]] = field(default_factory=dict)

    def get(
        self, encode: Callable[[Reading], Float[np.ndarray, "rows width"]], reading: Reading
    ) -> Float[np.ndarray, "rows width"]:
        """Return the vectors of one text or more, encoding only those that the last call lacked."""
        keys = reading.copies.tolist()
        vectors = {key: self.by_copies[key] for key in keys if key in self.by_copies}
        new = reading.take(np.array([key not in vectors for key in keys], bool))
        if len(new):
            vectors.update(zip(new.copies.tolist(), encode(new), strict=True))
        stacked = np.array([vectors[key] for key in keys])
        self.by_copies = dict(zip(keys, stacked, strict=True))
        return stacked


@dataclass(eq=False)
class RefitCache:
    """What a refit may reuse. It changes no result, and is never saved or pickled.

    Whoever makes a series of changes owns one, as each `Model` does, and passes it to every action.
    """

    kernel: KernelCache = field(default_factory=KernelCache)
    maxima: VectorCache = field(default_factory=VectorCache)  # the rows' token maxima
    sides: VectorCache = field(default_factory=VectorCache)  # the probes' embeddings
    side_maxima: VectorCache = field(default_factory=VectorCache)

    def copy(self) -> "RefitCache":
        """Return a cache with the same entries, which a refit can replace without touching ours."""
        return RefitCache(*(copy(getattr(self, part.name)) for part in fields(self)))
