"""Reading texts with a table of one vector a token. A text's embedding is its tokens' mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from jaxtyping import Float, Shaped

from jnovelty.core.inputs import Inputs
from jnovelty.core.rows import Embeddings, Mask, Reading, unit
from jnovelty.text.gate import Gate
from jnovelty.text.reader import Sequences, TextReader, Tokens

if TYPE_CHECKING:
    from model2vec_rs import StaticModel

TokenVectors: TypeAlias = Float[np.ndarray, "vocabulary width"]

# The gate keeps so many of its examples. With all of them it would cost more than the detector.
_GATE_EXAMPLES = 1_536


@dataclass(frozen=True, eq=False, kw_only=True)
class StaticReader(TextReader):
    """Tokenizes and pools with model2vec's runtime, which leaves unknown tokens out."""

    table: TokenVectors
    # The tokens that the tokenizer puts at a text's start and end. Their vectors are zeros.
    frame: tuple[int, int]

    @cached_property
    def runtime(self) -> "StaticModel":
        from model2vec_rs import StaticModel

        return StaticModel.from_arrays(self.tokenizer_json, self.table, True, max_length=None)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle it without the runtime, which cannot be, and is made again when needed."""
        return {name: value for name, value in vars(self).items() if name != "runtime"}

    @property
    def lead(self) -> int:
        return 1

    @property
    def most_tokens(self) -> int:
        return 2 + self.max_windows * (self.max_tokens - 2)

    def tokenize(self, texts: Sequence[str] | Shaped[np.ndarray, " texts"]) -> Tokens:
        limit, room = self.most_characters, self.most_tokens - 2
        stripped = [text.strip() for text in texts]
        ids, offsets = self.runtime.tokenizer.tokenize([text[:limit] for text in stripped])
        counts = np.diff(offsets)
        truncated = (counts > room) | (np.fromiter(map(len, stripped), int) > limit)
        if truncated.any():
            ids = ids[np.arange(len(ids)) - np.repeat(offsets[:-1], counts) < room]

        # All the texts lie in one array, each between the two tokens of the frame.
        edges = np.append(0, np.cumsum(np.minimum(counts, room) + 2))
        framed = np.full(edges[-1], -1, np.int32)
        framed[edges[:-1]], framed[edges[1:] - 1] = self.frame
        framed[framed < 0] = ids
        of_texts = [framed[start:end] for start, end in pairwise(edges.tolist())]
        blank = counts == 0
        for row, text in enumerate(stripped):
            if not text.isascii():  # SentencePiece keeps its mark of a space for an unknown word
                blank[row] = self.unknown.issuperset(of_texts[row][1:-1].tolist())
        return Tokens(of_texts, truncated, blank)

    def embed_tokens(self, tokens: Sequences) -> Embeddings:
        return pooled(self.table, tokens)

    def foreign(self, reading: Reading) -> Mask:
        """Find the texts in an unknown script. Their own tokens lack the unknown ones."""
        if self.whole:
            return super().foreign(reading)
        return ~self._can_judge(reading.inputs)

    def fitted_gate(self, texts: Inputs, labels: Shaped[np.ndarray, " rows"]) -> Gate:
        from jnovelty.text import gate_fitting  # an export starts quicker without SciPy

        return gate_fitting.thinned(super().fitted_gate(texts, labels), _GATE_EXAMPLES)

    def _embed_parts(self, parts: Sequence[str]) -> Embeddings:
        return self.runtime.encode(self._with_emoji_read(parts))


def pooled(table: TokenVectors, tokens: Sequences) -> Embeddings:
    """Return the direction of each text's mean vector. A text with no vector gets zeros."""
    from scipy import sparse  # an export pools in its graph, and starts quicker without SciPy

    starts = np.cumsum([0, *map(len, tokens)])
    ids = np.concatenate([*tokens, np.empty(0, np.int32)])
    shape = len(tokens), len(table)
    return unit(sparse.csr_array((np.ones(len(ids), np.float32), ids, starts), shape) @ table)
