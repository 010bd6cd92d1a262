"""The encoder that takes a user's own embeddings as they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from jnovelty.core.config import Config
from jnovelty.core.inputs import Inputs, as_inputs, check_kind, fingerprints
from jnovelty.core.rows import Embeddings, Reading, untokenized
from jnovelty.encoders.base import Encoder, Saved


def read_vectors(vectors: Embeddings) -> Reading:
    """Give each vector its identity. It has no text, and is never blank."""
    count = len(vectors)
    return untokenized(
        vectors, np.full(count, "", object), fingerprints(vectors), np.zeros(count, bool)
    )


@dataclass(frozen=True)
class VectorEncoder(Encoder):
    """Passes on vectors of one width."""

    width: int

    kind: ClassVar[str] = "vectors"
    takes: ClassVar[str] = "vectors"
    offers: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def create(cls, config: Config, inputs: Inputs) -> Self:
        return cls(inputs.shape[1])

    def accept(self, given: Any, source: str, numbers: Sequence[int] | None = None) -> Inputs:
        inputs = as_inputs(given)
        check_kind(inputs, (self.width,), source)
        return inputs.reshape(-1, self.width)

    def read(self, inputs: Inputs) -> Reading:
        return read_vectors(inputs)

    def embed(self, reading: Reading) -> Embeddings:
        return reading.inputs

    def facts(self, config: Config) -> dict[str, Any]:
        return {}

    def save(self) -> Saved:
        return Saved({"width": self.width}, {})

    @classmethod
    def load(cls, saved: Saved, config: Config) -> Self:
        return cls(**saved.settings)
