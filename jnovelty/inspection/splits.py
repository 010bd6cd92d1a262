"""Finding the rows of other classes that look like a class, as after it was split from them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jnovelty.clustering.base import Vectors
from jnovelty.clustering.carving import carve
from jnovelty.core import sampling
from jnovelty.core.errors import InputError, listing
from jnovelty.core.labels import all_names, label_of, names_in
from jnovelty.core.rows import Role, unit
from jnovelty.fitting.state import ModelState

FEWEST_TEXTS = 3  # of a class, to tell that it was split from another
FEWEST_ROWS = 5  # of that other class that look like it


class Alike(NamedTuple):
    """The rows of other classes that look like one class, the most alike first."""

    label: str
    rows: Int[np.ndarray, " alike"]  # places in the model's rows, one for each text and class
    likeness: Float[np.ndarray, " alike"]
    split_from: str | None  # the class that it seems to have been a part of


class _Candidates(NamedTuple):
    """A model's rows, as they are searched for any class."""

    vectors: Vectors  # of unit length
    classes: sampling.Labels  # -1 for a row that is ignored


def rows_like(model: ModelState, label: str) -> Alike:
    """Find the examples and audit rows that are more like this class than like their own."""
    if label not in model.classes:
        raise InputError(
            f"the model has no class {listing([label])}. It has {listing(model.classes)}"
        )
    return _rows_like(model, label, _candidates(model))


def _candidates(model: ModelState) -> _Candidates:
    """Prepare the model's rows to be searched: one for each text and class, and no names."""
    rows = model.rows
    is_first = np.zeros(len(rows), bool)
    is_first[sampling.distinct(model.targets, rows.ids)] = True
    classes = np.where(is_first & ~rows.of_role(Role.NAME), model.targets, -1)
    return _Candidates(unit(rows.embeddings), classes)


def _rows_like(model: ModelState, label: str, candidates: _Candidates) -> Alike:
    rows, vectors = model.rows, candidates.vectors
    has_label = np.zeros(len(rows), bool)
    has_label[model.members.rows[model.members.classes == model.classes.index(label)]] = True
    _, first_copies = np.unique(rows.copies[has_label], return_index=True)
    members = np.flatnonzero(has_label)[np.sort(first_copies)]
    carvings = carve(vectors[members], vectors, np.where(has_label, -1, candidates.classes))
    if not carvings:
        return Alike(label, np.zeros(0, int), np.zeros(0), None)
    found = np.concatenate([carving.rows for carving in carvings])
    likeness = np.concatenate([carving.likeness for carving in carvings])
    order = np.argsort(-likeness, kind="stable")

    # Whoever labelled a row when the class already existed has chosen against it.
    nearest = carvings[0]
    older = rows.labelled_in[nearest.rows] < rows.labelled_in[has_label].min()
    is_split = nearest.is_split and len(members) >= FEWEST_TEXTS and older.sum() >= FEWEST_ROWS
    split_from = model.classes[nearest.source] if is_split else None
    return Alike(label, found[order], likeness[order], split_from)


def find_splits(old: ModelState, model: ModelState) -> list[Alike]:
    """Find the classes that seem to be split from an older one, among those taught since `old`.

    Those are the new classes, and the ones made of feedback alone that have gained a text. So
    relabelling the rows settles the matter, whichever of them were left as they were.
    """
    # Older rows do not contradict a new tag, and the embeddings do not show a class of n-grams.
    if model.has_tags or model.config.detectors.ngrams:
        return []
    grown = all_names(model.examples.labels[~np.isin(model.examples.ids, old.examples.ids)])
    taught = [
        name
        for name, is_original in zip(model.classes, model.original, strict=True)
        if name not in old.classes or (name in grown and not is_original)
    ]
    if not taught:
        return []
    candidates = _candidates(model)
    found = [_rows_like(model, name, candidates) for name in taught]
    return [alike for alike in found if alike.split_from is not None]


def relabelled(model: ModelState, row: int, label: str) -> str:
    """Return the label that a row has once `label` takes the place of the class it was found in."""
    source = model.classes[model.targets[row]]
    return label_of({*names_in(model.rows.labels[row]), label} - {source})
