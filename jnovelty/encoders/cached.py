"""A text encoder that looks up the texts it has met, for work that meets them often."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float

from jnovelty.core.inputs import fingerprints
from jnovelty.core.rows import Embeddings, Keys, Reading
from jnovelty.encoders.text import TextEncoder, embed
from jnovelty.encoders.token_maxima import DIRECTIONS, token_maxima
from jnovelty.text.reader import Sequences

_Vectors: TypeAlias = Float[np.ndarray, "texts width"]
_Cache: TypeAlias = dict[int, Float[np.ndarray, " width"]]


@dataclass(frozen=True, eq=False)
class CachedTextEncoder(TextEncoder):
    """What `TextEncoder.knowing` returns. It is saved as a plain one, without what it knows."""

    known: _Cache = field(default_factory=dict)  # embeddings, by `Reading.copies`
    parts: _Cache = field(default_factory=dict)  # the embeddings that the gate has asked for
    maxima: _Cache = field(default_factory=dict)

    def embed(self, reading: Reading) -> Embeddings:
        found = self._looked_up(self.known, reading.copies, reading.tokens, embed)
        return found.reshape(-1, self.shape.outputs)

    def embed_tokens(self, tokens: Sequences) -> Embeddings:
        found = self._looked_up(self.parts, fingerprints(tokens), tokens, embed)
        return found.reshape(-1, self.shape.outputs)

    def feature(self, name: str, reading: Reading) -> Any:
        if name != "token_maxima":
            return super().feature(name, reading)
        found = self._looked_up(self.maxima, reading.copies, reading.tokens, token_maxima)
        return found.reshape(-1, DIRECTIONS)

    def _looked_up(
        self,
        cache: _Cache,
        keys: Keys,
        tokens: Sequences,
        encode: Callable[[TextEncoder, Sequences], _Vectors],
    ) -> _Vectors:
        """Return each text's vector from the cache, to which the missing ones are added first."""
        new = {key: ids for key, ids in zip(keys.tolist(), tokens, strict=True) if key not in cache}
        cache.update(zip(new, encode(self, list(new.values())), strict=True))
        return np.array([cache[key] for key in keys.tolist()], np.float32)
