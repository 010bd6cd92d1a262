"""An encoder that looks up the texts it has met, for work that meets them often."""

from dataclasses import dataclass, field, fields

import numpy as np

from jnovelty.core.rows import Embeddings, Keys, Reading
from jnovelty.encoders.base import Encoder
from jnovelty.encoders.text import TextEncoder


@dataclass(frozen=True, eq=False)
class Cached(TextEncoder):
    known: dict[int, np.ndarray] = field(default_factory=dict)  # embeddings, by `Reading.copies`

    def embed(self, reading: Reading) -> Embeddings:
        new = reading.take(
            np.array([key not in self.known for key in reading.copies.tolist()], bool)
        )
        self.known.update(zip(new.copies.tolist(), super().embed(new), strict=True))
        rows = [self.known[key] for key in reading.copies.tolist()]
        return np.array(rows, np.float32).reshape(-1, self.shape.outputs)


def cached(encoder: Encoder, copies: Keys, embeddings: Embeddings) -> Encoder:
    if not isinstance(encoder, TextEncoder):  # the others have nothing to compute
        return encoder
    own = {field.name: getattr(encoder, field.name) for field in fields(TextEncoder)}
    return Cached(**own, known=dict(zip(copies.tolist(), embeddings, strict=True)))
