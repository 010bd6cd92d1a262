"""What a detector reads: each of its needs, made from the encoded record."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from jnovelty.core.inputs import numbered
from jnovelty.core.rows import Encoded
from jnovelty.detectors.base import Examples, Features, Method
from jnovelty.encoders.text import TextEncoder, embed, token_sets
from jnovelty.fitting.names import names_of
from jnovelty.fitting.shifted import shifted_ids
from jnovelty.fitting.state import Parts
from jnovelty.text.ngrams import ngrams
from jnovelty.training import head


def _shifted(parts: Parts, examples: Examples) -> Any:
    encoder, rows = cast(TextEncoder, parts.encoder), parts.rows
    return embed(encoder, shifted_ids(encoder, parts.config.shifts, rows, ~rows.held_out))


# A need is met only in a model whose encoder offers it.
_OF_ANY_ROW: dict[str, Callable[[Any, Encoded], Any]] = {
    "texts": lambda encoder, given: given.inputs,
    "ngrams": lambda encoder, given: ngrams(given.inputs),
    "tokens": token_sets,
}
_OF_THE_EXAMPLES: dict[str, Callable[[Parts, Examples], Any]] = {
    "shifted": _shifted,
    "names": names_of,
}


def features(parts: Parts, detector: Method, given: Encoded) -> Features:
    needed = (need for need in detector.needs if need in _OF_ANY_ROW)
    more = {need: _OF_ANY_ROW[need](parts.encoder, given) for need in needed}
    # Where a detector has no outputs of its own, the head's stand in.
    wanted = "logits" in detector.needs or not detector.ranks_classes
    logits = head.logits(parts.head(), given.embeddings) if wanted else None
    return Features(given.embeddings, logits, given.copies.astype(np.uint32), **more)


def examples(parts: Parts, detector: Method, aside: bool = False) -> Examples:
    """The rows of the classes and, with `aside`, the model's other rows after them."""
    rows = parts.all_rows if aside else parts.rows
    known, labels = features(parts, detector, rows), numbered(rows.labels, parts.classes)
    found = Examples(known, labels, rows.copies, rows.duplicates, len(parts.classes))
    needed = (need for need in detector.needs if need in _OF_THE_EXAMPLES)
    more = {n: _OF_THE_EXAMPLES[n](parts, found.take(slice(len(parts.rows)))) for n in needed}
    return found._replace(**more)
