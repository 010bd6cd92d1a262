"""How well the texts of a file fit its labels, in the file's own order or in any other.

A text fits a label by its mean cosine to the label's *references*, which are the model's examples
of that class or else its name, and to its *peers*, which are nearby rows with the same label.
Cosines are taken around the mean of the model's examples, so that unrelated texts have about 0.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from jnovelty.core.labels import all_names, members
from jnovelty.core.rows import Embeddings
from jnovelty.fitting import names
from jnovelty.fitting.state import ModelState
from jnovelty.tables.classes import phrase

_PEERS = 2  # on each side of a row. Near ones, so that a part of a file is judged by that part
_NAMING = 0.6  # a name is a reference if some text has this share of the usual fit to it
_ASSUMED_FIT = 0.3  # in place of the usual fit, where the model has one example a class

Order: TypeAlias = Int[np.ndarray, " rows"]  # for each row's label, the row whose text it gets
Fits: TypeAlias = Float[np.ndarray, " rows"]


class Fit(NamedTuple):
    """Each row's fit to its label, which is 0 where there is nothing to compare it with."""

    to_references: Fits
    to_peers: Fits
    overall: Fits  # the mean of those of the two that the row has


@dataclass(frozen=True, eq=False)
class LabelledFile:
    """A file's rows in its own order, with all that the model knows of their labels."""

    vectors: Embeddings  # centred, and of unit length
    labels: Int[np.ndarray, " rows"]  # numbered
    references: Float[np.ndarray, "labels width"]  # their mean vector, or zeros if there are none
    is_known: Bool[np.ndarray, " labels"]  # it has a class of the model
    is_topic: Bool[np.ndarray, " labels"]  # its texts should be alike, unlike those out of scope
    usual_fit: float  # the mean cosine of two of the model's examples of one class
    is_measured: bool  # False if the usual fit is only assumed

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Int[np.ndarray, " chosen"]) -> "LabelledFile":
        """Return the file that has only these rows."""
        return replace(self, vectors=self.vectors[rows], labels=self.labels[rows])

    @cached_property
    def has_reference(self) -> Bool[np.ndarray, " rows"]:
        return np.asarray(self.references.any(axis=1))[self.labels]

    @cached_property
    def peers(self) -> sparse.csr_array:
        """The matrix that gives each row the mean over its peers."""
        by_label = np.argsort(self.labels, kind="stable")
        by_label = by_label[self.is_topic[self.labels[by_label]]]
        steps = range(1, _PEERS + 1)
        earlier = np.concatenate([by_label[:-step] for step in steps])
        later = np.concatenate([by_label[step:] for step in steps])
        is_pair = self.labels[earlier] == self.labels[later]
        rows = np.append(earlier[is_pair], later[is_pair])
        columns = np.append(later[is_pair], earlier[is_pair])
        weights = (1 / np.bincount(rows)[rows]).astype(np.float32)
        return sparse.csr_array((weights, (rows, columns)), (len(self), len(self)))

    @cached_property
    def has_peers(self) -> Bool[np.ndarray, " rows"]:
        return np.diff(self.peers.indptr) > 0

    def fit(self, order: Order) -> Fit:
        """Measure how well each row's label would fit, if the texts were in this order."""
        vectors = self.vectors[order]
        to_references = np.einsum("rw,rw->r", vectors, self.references[self.labels])
        to_peers = np.einsum("rw,rw->r", vectors, self.peers @ vectors)
        return Fit(to_references, to_peers, self._mean_of(to_references, to_peers))

    @cached_property
    def fit_by_chance(self) -> Fits:
        """The overall fit of each row's label to a text that is drawn from the file at random."""
        centre = self.vectors.mean(axis=0)
        return self._mean_of(
            self.references[self.labels] @ centre, self.has_peers * (centre @ centre)
        )

    @cached_property
    def reference_gains(self) -> Fits:
        """How much better each row's text fits its label's references than a random text does."""
        centred = self.vectors - self.vectors.mean(axis=0)
        return np.einsum("rw,rw->r", centred, self.references[self.labels])

    def _mean_of(self, to_references: Fits, to_peers: Fits) -> Fits:
        terms = self.has_reference.astype(int) + self.has_peers
        return (to_references + to_peers) / np.maximum(terms, 1)


def labelled_file(model: ModelState, embeddings: Embeddings, labels: np.ndarray) -> LabelledFile:
    """Gather what the model knows of the labels of these rows, which are in their file's order."""
    centre = model.examples.embeddings.mean(axis=0)
    vectors = _directions(embeddings, centre)
    class_means, measured_fit = _classes(model, centre)
    usual_fit = _ASSUMED_FIT if measured_fit is None else measured_fit

    distinct, numbers = np.unique(labels, return_inverse=True)
    no_class = set(model.config.out_of_scope)
    known = [name for name in model.classes if name not in no_class]
    new = sorted(all_names(distinct) - no_class - set(known))
    of_known = class_means[[name not in no_class for name in model.classes]]
    of_new = _name_vectors(model, new, centre)
    # A name such as `7` or `cluster b` says nothing of its texts.
    of_new[(of_new @ vectors.T).max(axis=1) < _NAMING * usual_fit] = 0

    has_name = members(distinct, [*known, *new]).as_matrix(len(distinct), len(known) + len(new))
    name_counts = np.maximum(has_name.sum(axis=1, keepdims=True), 1)
    references = (has_name / name_counts) @ np.concatenate([of_known, of_new])
    return LabelledFile(
        vectors=vectors,
        labels=numbers,
        references=references.astype(np.float32),
        is_known=has_name[:, : len(known)].sum(axis=1) > 0,
        is_topic=has_name.sum(axis=1) > 0,
        usual_fit=usual_fit,
        is_measured=measured_fit is not None,
    )


def _directions(embeddings: Embeddings, centre: Float[np.ndarray, " width"]) -> Embeddings:
    centred = embeddings - centre
    centred /= np.sqrt(np.vecdot(centred, centred)).clip(1e-12)[:, None]
    return centred


def _classes(
    model: ModelState, centre: Float[np.ndarray, " width"]
) -> tuple[Float[np.ndarray, "classes width"], float | None]:
    """Return each class's mean direction, and the mean cosine of two examples of one class."""
    rows, classes = model.example_members
    shape = len(model.classes), model.example_count
    membership = sparse.csr_array((np.ones(len(rows), np.float32), (classes, rows)), shape)
    sums, sizes = membership @ _directions(model.examples.embeddings, centre), model.class_sizes
    has_pairs = sizes > 1
    if not has_pairs.any():
        return sums, None
    # The squared length of a sum of unit vectors is their number plus the cosines of all pairs.
    cosines = (np.sum(sums**2, axis=1) - sizes)[has_pairs] / (sizes * (sizes - 1))[has_pairs]
    return sums / sizes[:, None], float(np.average(cosines, weights=sizes[has_pairs]))


def _name_vectors(
    model: ModelState, new: list[str], centre: Float[np.ndarray, " width"]
) -> Float[np.ndarray, "names width"]:
    """Embed the names of new classes. One that the encoder cannot read as words gets zeros."""
    vectors = np.zeros((len(new), len(centre)), np.float32)
    worded = [number for number, name in enumerate(new) if any(map(str.isalpha, name))]
    if worded and "names" in model.encoder.offers:
        phrases = [phrase(new[number]) for number in worded]
        embedded = names.embed_phrases(model.encoder, model.config, phrases)
        vectors[worded] = _directions(embedded, centre)
    return vectors
