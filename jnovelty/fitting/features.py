"""Making what a detector reads, from encoded rows."""

from functools import partial

import numpy as np

from jnovelty.core.predictions import Prediction
from jnovelty.core.rows import Encoded
from jnovelty.detectors.base import Examples, Features, Method, State
from jnovelty.fitting.cache import VectorCache
from jnovelty.fitting.names import names_of
from jnovelty.fitting.state import ModelState
from jnovelty.training import head

_FROM_THE_ENCODER = ("texts", "ngrams", "tokens")


def features(
    model: ModelState, method: Method, given: Encoded, maxima: VectorCache | None = None
) -> Features:
    """Return what the method needs to know of each row. `maxima` can spare the encoder work."""
    needed = [name for name in method.needs if name in _FROM_THE_ENCODER]
    from_encoder = {name: model.encoder.feature(name, given) for name in needed}
    if "token_maxima" in method.needs:
        encode = partial(model.encoder.feature, "token_maxima")
        from_encoder["token_maxima"] = maxima.get(encode, given) if maxima else encode(given)
    # Reading the head may train it, so the logits are made only where they can be of use.
    logits = None
    if "logits" in method.needs or not method.ranks_classes:
        logits = head.logits(model.head.weights, given.embeddings)
    return Features(given.embeddings, logits, given.copies.astype(np.uint32), **from_encoder)


def predict(model: ModelState, method: Method, state: State, given: Features) -> Prediction:
    """Run a detector, for a prediction that always has outputs."""
    if not len(given.ids):
        outputs = np.empty((0, len(model.classes)), np.float32)
        return method.predict(state, given)._replace(outputs=outputs)
    return with_outputs(method, method.predict(state, given, with_outputs=True), given)


def with_outputs(method: Method, prediction: Prediction, given: Features) -> Prediction:
    """Give the head's probabilities as the outputs of a detector that does not rank the classes."""
    if method.ranks_classes:
        return prediction
    from scipy.special import softmax  # the default detector starts quicker without it

    return prediction._replace(outputs=softmax(given.logits, axis=1))


def examples(
    model: ModelState,
    method: Method,
    with_other_rows: bool = False,
    maxima: VectorCache | None = None,
) -> Examples:
    """Return the classes' examples as the method reads them, or `with_other_rows` all the rows."""
    rows = model.rows if with_other_rows else model.examples
    found = Examples(
        features=features(model, method, rows, maxima),
        labels=model.targets[: len(rows)],
        copies=rows.copies,
        duplicates=rows.duplicates,
        classes=len(model.classes),
        rows=np.arange(len(rows)),
    )
    if "names" in method.needs:
        found = found._replace(names=names_of(model, found.take(slice(model.example_count))))
    if "shifted" in method.needs:
        from jnovelty.fitting.shifted import shifted_embeddings  # and its language models

        found = found._replace(shifted=shifted_embeddings(model))
    return found
