"""Teaching a static encoder a model's rows.

The table knows the texts that it has learned, so those could not calibrate it. It is therefore
trained once more without each fold, and each row is stored as embedded by the table that lacked it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from jnovelty.core import sampling
from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.core.rows import Embeddings, Mask, Role, Rows, unit
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.static import StaticEncoder
from jnovelty.fitting import cross_fitting
from jnovelty.fitting.state import ModelState
from jnovelty.runtime import hosts
from jnovelty.text import bundle
from jnovelty.text.static_reader import TokenVectors, pooled
from jnovelty.training import distilling, prototypes

_FOLDS = 4

# It trains a table on some of the rows that are being learned.
_Train = Callable[[Mask], TokenVectors]


def learning_encoder(model: ModelState) -> StaticEncoder | None:
    """Return the model's encoder if it has a table to train. One of class names has none."""
    return None if model.rows.has_names else model.encoder.static


def retrained(model: ModelState, encoder: StaticEncoder) -> ModelState:
    """Train the table afresh, on the bundle and then on the rows, and embed every row anew."""
    chosen, config = _may_teach(model), model.config
    if not chosen.any():
        raise InputError("no text has a word that the encoder knows. Choose another encoder")
    rows, labels = model.rows.take(chosen), _labels(model)[chosen]
    plain = encoder.plain.astype(np.float32)
    of_teacher = _teacher_embeddings(encoder, rows)
    projection = _projection(plain, of_teacher, config.table.width)
    targets = unit(of_teacher @ projection)
    means = _prototypes(targets, labels, len(model.classes))
    start = _after_bundle(encoder, plain @ projection, projection, means, config)
    used, lessons = distilling.lessons_of(rows.tokens, targets, labels)

    def train(some: Mask) -> TokenVectors:
        return distilling.trained(start, used, lessons.take(some), means, config, maps_all=True)

    table, embeddings = _cross_fitted(model, chosen, train)
    return replace(
        model,
        encoder=encoder.retrained({"table": table, "projection": projection}),
        rows=replace(model.rows, embeddings=embeddings),
        is_cross_fitted=True,
        detectors={},
    )


def with_rows_learned(model: ModelState, new: Mask) -> ModelState:
    """Refit the vectors of some new rows' tokens. A model with no table stays as it is.

    A token keeps as much of its change as the new rows have of the texts with it. So the words of a
    new class move freely, and those that all classes use stay put.
    """
    encoder, chosen = learning_encoder(model), new & _may_teach(model)
    if not (encoder and encoder.trained and chosen.any()):
        return model
    rows, labels, old = model.rows.take(chosen), _labels(model), encoder.table
    targets = unit(_teacher_embeddings(encoder, rows) @ encoder.trained["projection"])
    means = _prototypes(model.rows.embeddings, labels, len(model.classes))
    used, lessons = distilling.lessons_of(rows.tokens, targets, labels[chosen])
    has_token = encoder.feature("tokens", model.rows)[:, used]
    shares = (has_token[chosen].sum(axis=0) / has_token.sum(axis=0))[:, None]

    def train(some: Mask) -> TokenVectors:
        table = distilling.trained(
            old, used, lessons.take(some), means, model.config, maps_all=False
        ).copy()
        table[used] = old[used] + shares * (table[used] - old[used])
        return table

    # Each stored embedding moves as its text's does, and so stays one of a table that lacked it.
    table, after = _cross_fitted(model, chosen, train)
    embeddings = unit(model.rows.embeddings + after - pooled(old, model.rows.tokens))
    return replace(
        model,
        encoder=encoder.with_vectors(used, table[used]),
        rows=replace(model.rows, embeddings=embeddings),
        detectors={},
    )


def _cross_fitted(
    model: ModelState, chosen: Mask, train: _Train
) -> tuple[TokenVectors, Embeddings]:
    """Train on all the chosen rows, and embed every row with a table that has not learned it."""
    rows = np.flatnonzero(chosen)
    table = train(np.ones(len(rows), bool))
    embeddings = pooled(table, model.rows.tokens)
    classes = model.targets[rows] + 1  # rows of no class are dealt out as one more
    for in_fold in cross_fitting.folds(model.rows.duplicates[rows], classes, _FOLDS):
        embeddings[rows[in_fold]] = pooled(train(~in_fold), model.rows.tokens[rows[in_fold]])
    return table, embeddings


def _may_teach(model: ModelState) -> Mask:
    """Find the rows that the table may learn: all but the audit and the user's validation rows."""
    is_validation = model.is_example & model.rows.held_out & model.has_validation
    return ~model.rows.of_role(Role.AUDIT) & ~is_validation & ~model.rows.blank


def _labels(model: ModelState) -> sampling.Labels:
    """Return the class of each example with one label, and -1 for every other row."""
    return np.where(model.is_example & ~model.shared_rows, model.targets, -1)


def _prototypes(embeddings: Embeddings, labels: Int[np.ndarray, " rows"], classes: int) -> Weights:
    return prototypes.at_means(embeddings[labels >= 0], labels[labels >= 0], classes)


def _teacher_embeddings(encoder: StaticEncoder, rows: Rows) -> Embeddings:
    texts = rows.inputs.tolist()
    return hosts.shared(lambda share: encoder.teacher_embeddings(texts[share]), len(texts))


def _projection(
    plain: TokenVectors, texts: Embeddings, width: int
) -> Float[np.ndarray, "plain width"]:
    """Find the directions that keep most of the texts, and of the vocabulary as a whole."""
    moments = sum(part.T @ part / np.sum(part**2).clip(1e-9) for part in (plain, texts))
    directions = np.linalg.eigh(moments).eigenvectors[:, ::-1]
    return np.ascontiguousarray(directions[:, :width], np.float32)


def _after_bundle(
    encoder: StaticEncoder,
    table: TokenVectors,
    projection: Float[np.ndarray, "plain width"],
    means: Weights,
    config: Config,
) -> TokenVectors:
    """Teach a table the bundle's texts, so that it also knows filler and the requests of others."""
    if not encoder.teacher:
        return table
    texts = bundle.load().texts
    targets = unit(encoder.teacher_embeddings(texts) @ projection)
    no_labels = np.full(len(texts), -1)
    used, lessons = distilling.lessons_of(encoder.tokenize(texts).ids, targets, no_labels)
    return distilling.trained(table, used, lessons, means, config, maps_all=True)
