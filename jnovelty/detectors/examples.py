"""What a detector is given: the features of rows, and the labelled examples to fit on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, UInt32
from scipy import sparse

from jnovelty.core.rows import Keys

NO_ROW = -2  # in `Examples.rows`, for a class's name


class Features(NamedTuple):
    """What is known about each row. A field that no one supplied is None."""

    embeddings: Float[Any, "rows width"]
    logits: Float[Any, "rows classes"]
    ids: UInt32[Any, " rows"]  # a hash of the content, to draw random numbers from
    ngrams: Any = None  # a sparse matrix, rows by hashed n-grams
    texts: Any = None  # a vector of strings, given only to a detector that needs them
    tokens: Any = None  # a sparse matrix, rows by the encoder's vocabulary: 1 where a row has one
    token_maxima: Any = None  # rows by directions, only in a model with several labels a text

    def take(self, which: Any) -> "Features":
        """Return the rows that a mask, a slice or an array of indices picks."""
        return jax.tree.map(lambda field: field[which], self)

    def extended(self, more: "Features") -> "Features":
        """Return these rows, and then those of `more`."""
        return jax.tree.map(_stacked, self, more)


def _stacked(first: Any, second: Any) -> Any:
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    return None if first is None else np.concatenate([first, second])


class CoreFactor(NamedTuple):
    """The inverse of `kernel`'s system on the core rows, in factored form. It never changes."""

    inputs: tuple[np.ndarray, ...]  # all that it depends on
    root: Float[np.ndarray, "core core"]  # upper triangular; times its transpose, the inverse
    diagonal: Float[np.ndarray, " core"]  # of the inverse


class Mix(NamedTuple):
    """How much each kind of term counts in `kernel`, beside 1 for the embeddings."""

    tokens: float
    text: float  # the n-grams of the whole text
    subject: float  # those of its first column


class ChosenMix(NamedTuple):
    """The candidate that `kernel` chose among its mixes."""

    digest: bytes  # of all that the choice depends on
    mix: Mix


@dataclass(eq=False)
class KernelCache:
    """The place where `kernel` keeps its factor and its mix for the next fit. It changes no result.

    A fit replaces them and never alters them, so `copy.copy` gives an independent cache.
    """

    factor: CoreFactor | None = None
    mix: ChosenMix | None = None


# The fields of `Examples` that have an entry for each row, beside its features.
_COLUMNS = (
    "labels",
    "copies",
    "duplicates",
    "weights",
    "core",
    "rows",
    "choosing",
    "targets",
    "folds",
    "guesses",
)


class Examples(NamedTuple):
    """Labelled rows. Every class from 0 up to `classes` has at least one."""

    features: Features
    labels: Int[np.ndarray, " rows"]
    copies: Keys  # equal where the model cannot tell rows apart
    duplicates: Keys  # equal for those, and for near-copies
    classes: int
    shifted: Float[np.ndarray, "others width"] | None = None  # embedded texts of no class
    names: "Names | None" = None
    # For a detector that `rejects`: how much a row counts. One of no class has the label -1.
    # One of weight 0 is a probe: it teaches nothing, and is scored with its duplicates left out.
    weights: Float[np.ndarray, " rows"] | None = None
    core: Bool[np.ndarray, " rows"] | None = None  # rows that later fits are likely to have too
    cache: KernelCache | None = None  # where the work done on the core is kept
    rows: Int[np.ndarray, " rows"] | None = None  # each one's place among the model's rows
    choosing: Bool[np.ndarray, " rows"] | None = None  # rows to choose settings on, if not all
    # Rows by classes, if a text can have several labels. `labels` then has one of each row's.
    targets: sparse.csr_array | None = None
    are_tags: bool = False  # whether so many rows have several labels that the classes overlap
    # Guessed targets, for rows with the label -1. It has a column for each class, and then one
    # more for each class and fold, with the target as guessed without that fold's labels.
    guesses: sparse.csr_array | None = None
    folds: Int[np.ndarray, " rows"] | None = None  # a left-out row gets its fold's guesses; or -1

    def take(self, which: Any) -> "Examples":
        """Return the rows that a mask, a slice or an array of indices picks."""
        columns = {name: getattr(self, name) for name in _COLUMNS}
        taken = {name: column[which] for name, column in columns.items() if column is not None}
        return self._replace(features=self.features.take(which), **taken)

    def extended(self, more: "Examples") -> "Examples":
        """Return these rows, and then those of `more`, which has the same columns."""
        columns = {name: _stacked(getattr(self, name), getattr(more, name)) for name in _COLUMNS}
        return self._replace(features=self.features.extended(more.features), **columns)


class Names(NamedTuple):
    """What `zeroshot` is fitted on. The first two fields are unit vectors."""

    seen: Float[np.ndarray, "names width"]
    words: Float[np.ndarray, "words width"]  # from which each input gets its candidate labels
    feedback: Examples
    owners: Int[np.ndarray, " names"]  # the class of each name: merged classes have several
