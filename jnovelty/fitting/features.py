"""Making what a detector reads, from encoded rows."""

import numpy as np

from jnovelty.core.rows import Encoded
from jnovelty.detectors.base import Examples, Features, Method
from jnovelty.fitting.names import names_of
from jnovelty.fitting.shifted import shifted_embeddings
from jnovelty.fitting.state import ModelState
from jnovelty.training import head

_FROM_THE_ENCODER = ("texts", "ngrams", "tokens")


def features(model: ModelState, method: Method, given: Encoded) -> Features:
    """Return what the method needs to know of each row."""
    needed = [name for name in method.needs if name in _FROM_THE_ENCODER]
    from_encoder = {name: model.encoder.feature(name, given) for name in needed}
    # Reading the head may train it, so the logits are made only where they can be of use.
    logits = None
    if "logits" in method.needs or not method.ranks_classes:
        logits = head.logits(model.head.weights, given.embeddings)
    return Features(given.embeddings, logits, given.copies.astype(np.uint32), **from_encoder)


def examples(model: ModelState, method: Method, with_other_rows: bool = False) -> Examples:
    """Return the classes' examples as the method reads them, or `with_other_rows` all the rows."""
    rows = model.rows if with_other_rows else model.examples
    found = Examples(
        features=features(model, method, rows),
        labels=model.targets[: len(rows)],
        copies=rows.copies,
        duplicates=rows.duplicates,
        classes=len(model.classes),
        rows=np.arange(len(rows)),
    )
    if "names" in method.needs:
        found = found._replace(names=names_of(model, found.take(slice(model.example_count))))
    if "shifted" in method.needs:
        found = found._replace(shifted=shifted_embeddings(model))
    return found
