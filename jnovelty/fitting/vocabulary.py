"""Learning the vocabulary for typos from a model's rows, and reading the rows by it."""

from collections.abc import Iterable
from itertools import compress

from jnovelty.core.rows import Mask, Rows
from jnovelty.encoders.base import encode
from jnovelty.encoders.text import TextEncoder
from jnovelty.text.cleaning import cleaned
from jnovelty.text.spelling import spelling_of


def learn(encoder: TextEncoder, texts: Iterable[str]) -> TextEncoder:
    """Return the encoder with the vocabulary of these texts, which are as the user gave them."""
    return encoder.respelled(spelling_of(cleaned(text, encoder.clean) for text in texts))


def learn_again(encoder: TextEncoder, rows: Rows, teaching: Mask) -> tuple[TextEncoder, Rows]:
    """Return the encoder with the vocabulary of the `teaching` rows, and all rows as it reads them.

    So a row is always read just as the same text would be in traffic. Only the rows whose reading
    has changed are embedded again.
    """
    texts = [cleaned(text, encoder.clean) for text in rows.texts]
    encoder = encoder.respelled(spelling_of(compress(texts, teaching)))
    stale = [at for at, text in enumerate(texts) if encoder.mended(text) != rows.inputs[at]]
    if not stale:
        return encoder, rows
    columns = {name: column.copy() for name, column in rows.columns().items()}
    for name, column in encode(encoder, rows.texts[stale]).columns().items():
        columns[name][stale] = column
    return encoder, Rows(**columns)
