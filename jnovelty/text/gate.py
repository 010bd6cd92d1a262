"""The gate, which tells a part that asks for something from filler."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from jaxtyping import Float, Int

from jnovelty.core.rows import Embeddings
from jnovelty.text import details, ngrams

Embed: TypeAlias = Callable[[Sequence[str]], Embeddings]
Scores: TypeAlias = Float[np.ndarray, " parts"]  # 1 for a request, and -1 for filler

# N-grams are hashed into so many columns. Saved gates have a weight for each.
NGRAM_COLUMNS = 1 << 16
# Only so much of a part is judged.
PART_CHARACTERS = 300
# So many parts are compared with the examples in one go, which bounds the memory used.
_PARTS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Gate:
    """A kernel ridge regression on a part's embedding and n-grams.

    The n-grams' weights and the openers come from the bundle alone, so they hold no user's word.
    """

    examples: Float[np.ndarray, "examples width"]  # embeddings in float16, the bundle's first
    example_weights: Float[np.ndarray, " examples"]
    bundle_checksum: int
    variance: float  # of the bundle's embeddings, which is the width of the Gaussian kernel
    ngram_weights: Float[np.ndarray, " columns"]
    openers: frozenset[str]  # words whose capital shows that a new sentence starts
    dropped_details: tuple[str, ...]  # the kinds that do not tell the classes apart

    @cached_property
    def _examples(self) -> Embeddings:
        return self.examples.astype(np.float32)

    def scores(self, parts: Sequence[str], embed: Embed) -> Scores:
        """Return for each part about 1 if it is a request, and about -1 if it is filler.

        A part with a detail that tells the classes apart is never taken for filler.
        """
        starts = [as_judged(part) for part in parts]
        scores = self._of_ngrams(starts) + self.of_embeddings(embed(starts))
        telling = [kind for kind in details.KINDS if kind not in self.dropped_details]
        is_telling = np.array([details.has_any(part, telling) for part in parts], bool)
        return np.where(is_telling, np.maximum(scores, 0), scores)

    def of_embeddings(self, embeddings: Embeddings) -> Scores:
        """Return the embeddings' part of the scores."""
        scores = np.empty(len(embeddings), np.float32)
        for first in range(0, len(scores), _PARTS_AT_ONCE):
            block = slice(first, first + _PARTS_AT_ONCE)
            kernel = gaussian(embeddings[block], self._examples, self.variance)
            scores[block] = kernel @ self.example_weights
        return scores

    def _of_ngrams(self, parts: Sequence[str]) -> Scores:
        """Return the n-grams' part of the scores."""
        scores = np.empty(len(parts), np.float32)
        for first in range(0, len(parts), _PARTS_AT_ONCE):
            block = slice(first, first + _PARTS_AT_ONCE)
            columns, starts = ngram_entries(parts[block])
            sums = np.add.reduceat(self.ngram_weights[columns], starts[:-1])
            scores[block] = sums / np.sqrt(np.diff(starts))
        return scores

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return all that `from_arrays` needs."""
        drops = [kind in self.dropped_details for kind in details.KINDS]
        return {
            "gate_examples": self.examples,
            "gate_example_weights": self.example_weights,
            "gate_bundle_checksum": np.array([self.bundle_checksum], np.uint32),
            "gate_variance": np.array([self.variance], np.float32),
            "gate_ngram_weights": self.ngram_weights,
            "gate_openers": np.frombuffer(f"{' '.join(sorted(self.openers))} ".encode(), np.uint8),
            "gate_drops": np.array(drops, np.uint8),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self | None:
        """Make the gate whose arrays are among these, if there is one."""
        if "gate_examples" not in arrays:
            return None
        drops = zip(details.KINDS, np.asarray(arrays["gate_drops"]), strict=True)
        return cls(
            examples=np.asarray(arrays["gate_examples"]),
            example_weights=np.asarray(arrays["gate_example_weights"]),
            bundle_checksum=int(arrays["gate_bundle_checksum"][0]),
            variance=float(arrays["gate_variance"][0]),
            ngram_weights=np.asarray(arrays["gate_ngram_weights"]),
            openers=frozenset(np.asarray(arrays["gate_openers"]).tobytes().decode().split()),
            dropped_details=tuple(kind for kind, is_dropped in drops if is_dropped),
        )


def as_judged(part: str) -> str:
    """Return what the gate sees of a part. An id says nothing of whether the rest is a request."""
    return details.without(part[:PART_CHARACTERS], details.KINDS)


def gaussian(
    embeddings: Embeddings, others: Embeddings, variance: float
) -> Float[np.ndarray, "rows others"]:
    """Return the Gaussian kernel between two sets of unit vectors."""
    kernel = embeddings @ others.T
    kernel -= 1
    kernel *= 2 / variance
    return np.exp(kernel, out=kernel)


def ngram_entries(
    parts: Sequence[str],
) -> tuple[Int[np.ndarray, " ngrams"], Int[np.ndarray, " starts"]]:
    """Return the hashed columns of each part's n-grams, and where each part's start and end."""
    # Case and the closing mark must not decide, since many people type neither.
    columns, starts = ngrams.entries([part.lower().rstrip(".!?") for part in parts])
    return columns % NGRAM_COLUMNS, starts
