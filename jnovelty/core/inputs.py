"""Texts or vectors with their labels: the one place where they are checked."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias
from unicodedata import normalize

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped, UInt8, UInt64

from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.labels import OUT_OF_SCOPE, all_names, has_several, label_of, with_any
from jnovelty.core.notices import notify

MAX_CHARACTERS = 1_000_000  # in a text or a label
MAX_CLASSES = 5_000  # in a model
MAX_ROWS = 1_000_000  # in a model
# It shows as an empty line, but people do not type it, so cleaning can find the columns again.
BETWEEN_COLUMNS = "\n \t \n"

# Texts, as a vector of Python strings, or precomputed embeddings, as a float32 matrix.
Inputs: TypeAlias = Shaped[np.ndarray, " rows"] | Float[np.ndarray, "rows width"]

# What a user may give: any column of strings, a matrix with one embedding a row, or images.
Texts: TypeAlias = Iterable[Any]
Labels: TypeAlias = Iterable[Any]

_SURROGATE = re.compile("[\ud800-\udfff]")


class Labelled(NamedTuple):
    """Inputs with their labels, and what a message needs to name each row."""

    inputs: Inputs
    labels: Shaped[np.ndarray, " rows"]  # Python strings, as `core.labels` makes them
    numbers: Int[np.ndarray, " rows"]  # with `source`, what a message calls each row
    source: str
    roles: UInt8[np.ndarray, " rows"] | None = None  # only if they come from a model's `rows`
    kept: Shaped[np.ndarray, " rows"] | None = None  # each row's values in the kept columns

    def take(self, which: Shaped[np.ndarray, " _"]) -> "Labelled":
        """Return the rows that a mask or an array of indices selects."""
        return self._replace(
            inputs=self.inputs[which],
            labels=self.labels[which],
            numbers=self.numbers[which],
            roles=None if self.roles is None else self.roles[which],
            kept=None if self.kept is None else self.kept[which],
        )

    def of_classes(self, classes: Iterable[str]) -> "Labelled":
        """Return the rows that have one of these classes."""
        return self.take(with_any(self.labels, classes))

    def without(
        self, unwanted: Bool[np.ndarray, " rows"], reason: str, show_texts: bool = True
    ) -> "Labelled":
        """Return the other rows, and count and name the unwanted ones in a warning."""
        if unwanted.any():
            numbers = np.sort(self.numbers[unwanted]).tolist()
            notify(
                "left-out",
                f"{self.source}: left out {counted(len(numbers), 'row')} {reason} "
                f"(row {listing(numbers)})",
                self.inputs[unwanted][np.argsort(self.numbers[unwanted])] if show_texts else (),
            )
        return self.take(~unwanted)


def among(labels: Iterable[str], classes: Iterable[str]) -> Bool[np.ndarray, " rows"]:
    """Tell which labels are among the classes. `np.isin` is quadratic on Python's strings."""
    return np.fromiter(map(set(classes).__contains__, labels), bool)


def numbered(labels: Iterable[str], classes: Sequence[str]) -> Int[np.ndarray, " rows"]:
    """Return each label's place among the classes, or -1."""
    index = {name: number for number, name in enumerate(classes)}
    return np.array([index.get(label, -1) for label in labels], np.int32)


def are_texts(inputs: Inputs) -> bool:
    """Tell whether the inputs are texts, and not vectors."""
    return inputs.ndim == 1


def has_surrogate(text: str) -> bool:
    """Tell whether the text holds half of a character, which UTF-8 cannot encode."""
    return not text.isascii() and bool(_SURROGATE.search(text))


def is_missing(value: object) -> bool:
    """Tell whether the value is None, NaN or pandas' NA."""
    nan = isinstance(value, float | np.floating) and np.isnan(value)
    return value is None or bool(nan) or type(value).__name__ == "NAType"


def plain_value(value: Any) -> Any:
    """Return a pyarrow scalar as a Python value, and any other value as it is."""
    return value.as_py() if hasattr(value, "as_py") else value


def spell(value: object) -> str:
    """Return a text or label as a string: 10 and 10.0 are "10", and a missing value is ""."""
    if type(value) is str and value.isascii() and len(value) <= MAX_CHARACTERS:
        return value
    value = plain_value(value)
    if is_missing(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))  # pandas turns a column of integers with a gap into floats
    if isinstance(value, bytes | list | tuple | set | dict | np.ndarray):
        raise InputError(f"it holds a {type(value).__name__} value, where a string should be")
    text = str(value)
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{len(text):,} characters is past the limit of {MAX_CHARACTERS:,}. Shorten or split it"
        )
    if has_surrogate(text):
        raise InputError("it holds half of a character (a lone surrogate). Repair or remove it")
    return text


def as_strings(
    values: Iterable[object], name: str, spelling: Callable[[Any], str] = spell
) -> Shaped[np.ndarray, " rows"]:
    """Check and spell a column of values. `name` is what a message calls the column."""
    if isinstance(values, str | bytes | dict | set) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, not a {type(values).__name__}")
    if getattr(values, "ndim", 1) != 1:
        raise InputError(f"{name} must be one column, not a table")
    strings = []
    for index, value in enumerate(values.tolist() if hasattr(values, "tolist") else values):
        try:
            strings.append(spelling(value))
        except InputError as error:
            raise InputError(f"{name}[{index}]: {error}") from None
    return np.array(strings, dtype=object)


def as_labels(values: Iterable[object], several: bool = False) -> Shaped[np.ndarray, " rows"]:
    """Check a column in which each row has a name, or a list of names, and return its labels.

    An empty list means none of the classes if some row has `several` names, here or in the model.
    Otherwise it is a missing label.
    """
    is_empty_list = []

    def spell_label(value: object) -> str:
        value = plain_value(value)
        if not isinstance(value, list | tuple | set | frozenset | np.ndarray):
            is_empty_list.append(False)
            return spell(value)
        is_empty_list.append(len(value) == 0)
        return label_of(name for name in map(spell, value) if name.strip())

    labels = as_strings(values, "labels", spell_label)
    if several or has_several(labels):
        labels[np.array(is_empty_list, bool)] = OUT_OF_SCOPE
    return labels


def as_vectors(values: Any, name: str, first: int = 0) -> Float[np.ndarray, "rows width"]:
    """Return the values as a finite float32 matrix. Messages count its rows from `first`."""
    try:
        with np.errstate(over="ignore"):
            vectors = np.asarray(values, dtype=np.float32)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one column of texts, or a matrix of numbers") from None
    if vectors.ndim != 2 or vectors.shape[1] == 0:
        raise InputError(f"{name} must have shape (rows, width), not {vectors.shape}")
    finite = np.isfinite(vectors)
    if not finite.all():
        row = first + finite.all(axis=1).argmin()
        raise InputError(f"{name}[{row}] holds NaN or infinity. Repair or remove that row")
    return vectors


def as_inputs(values: Any) -> Inputs:
    """Return texts for any column of strings, and vectors for any matrix."""
    if hasattr(values, "toarray"):
        raise InputError("a sparse matrix is not supported. Give a dense one, or the texts")
    if hasattr(values, "to_pylist"):
        values = values.to_pylist()
    elif getattr(values, "ndim", 0) == 1 and values.dtype == object:  # each may be a vector
        values = list(values)
    elif isinstance(values, Iterable) and not isinstance(values, str | bytes | dict | set):
        values = values if hasattr(values, "ndim") else list(map(plain_value, values))
    nested = isinstance(values, list | tuple) and values and np.ndim(values[0]) > 0
    if nested or getattr(values, "ndim", 1) > 1:
        return as_vectors(values, "embeddings")
    if isinstance(values, np.ndarray) and values.size and values.dtype.kind == "f":
        raise InputError("one vector must be given as a matrix of one row: use vector[None]")
    return as_strings(values, "texts")


def as_texts(values: Any, source: str) -> Inputs:
    """Check that the values are texts, and not vectors. `source` is what a message calls them."""
    inputs = as_inputs(values)
    check_kind(inputs, (), source)
    return inputs if len(inputs) else np.empty(0, object)


def one_or_several(given: Any) -> list[str]:
    """Return one label or value, or several, as a list of strings."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    return as_strings(list(given) if is_several else [given], "labels").tolist()


def as_labelled(
    inputs: Inputs, labels: Iterable[object], source: str, several: bool = False
) -> Labelled:
    """Pair the inputs with their labels, as `as_labels` reads them, and check their number."""
    spelled = as_labels(labels, several)
    check_counts(len(inputs), len(spelled), source)
    return Labelled(inputs, spelled, np.arange(len(spelled)), source)


def check_counts(rows: int, labels: int, source: str) -> None:
    """Raise InputError unless there is one label for each row."""
    if rows != labels:
        raise InputError(f"{source} has {counted(rows, 'row')} but {counted(labels, 'label')}")


def labelled(rows: Labelled) -> Labelled:
    """Leave out the rows that have no label, with a warning."""
    return _without_blank(rows, rows.labels, "label")


def learnable(rows: Labelled) -> Labelled:
    """Return the rows with a label and a text, in an order independent of the given one."""
    rows = labelled(rows)
    if are_texts(rows.inputs):
        rows = _without_blank(rows, rows.inputs, "text")
    check_size(rows.source, len(rows.labels), len(all_names(rows.labels)))
    return rows.take(np.argsort(fingerprints(rows.inputs), kind="stable"))


def _without_blank(rows: Labelled, column: Shaped[np.ndarray, " rows"], name: str) -> Labelled:
    blank = np.array([not cell.strip() for cell in column], bool)
    if blank.all():
        raise InputError(f"{rows.source}: no row has a {name}. Each needs a text and a label")
    return rows.without(blank, f"with no {name}")


def check_alike(rows: Labelled, others: Labelled) -> None:
    """Raise InputError unless both hold texts, or both hold vectors of one width."""
    if rows.inputs.shape[1:] != others.inputs.shape[1:]:
        raise InputError(
            f"{rows.source} and {others.source} must both hold texts, or vectors of one width"
        )


def check_kind(inputs: Inputs, expected: tuple[int, ...], source: str) -> None:
    """Raise InputError unless the inputs are of the kind that the model was trained on.

    `expected` is the shape of one input: empty for a text, and the width of a vector.
    """
    if len(inputs) and inputs.shape[1:] != expected:
        raise InputError(
            f"{source} holds {_kind_of(inputs.shape[1:])}, "
            f"but the model was trained on {_kind_of(expected)}. Give it those"
        )


def _kind_of(shape: tuple[int, ...]) -> str:
    return f"vectors of width {shape[0]}" if shape else "texts"


def check_size(source: str, rows: int, classes: int) -> None:
    """Raise InputError if a model cannot have so many rows or classes."""
    if rows > MAX_ROWS:
        raise InputError(f"{source}: past the limit of {MAX_ROWS:,} rows in a model. Use a sample")
    if classes > MAX_CLASSES:
        raise InputError(
            f"{source}: {classes:,} classes is past the limit of {MAX_CLASSES:,}. "
            "Check that the label column is the right one"
        )


def note_lookalikes(labels: Iterable[str]) -> None:
    """Warn of labels that look like several spellings of one class."""
    spellings = defaultdict(list)
    for label in sorted(all_names(labels)):
        simplified = normalize("NFKC", label).strip().casefold().removesuffix(".0")
        spellings[simplified].append(label)
    for alike in spellings.values():
        if len(alike) > 1:
            notify(
                "lookalike-labels",
                f"{listing(alike)} differ only in case, outer spaces, Unicode form or '.0', "
                "and are separate classes",
            )


def plain(text: str) -> str:
    """Remove what depends on how a file was saved: outer spaces, line ends and Unicode form."""
    return normalize("NFC", text.strip()).replace("\r\n", "\n").replace("\r", "\n")


def folded(text: str) -> str:
    """Fold a text's case and spacing, which most encoders ignore."""
    return " ".join(text.casefold().split())


def fingerprints(items: Iterable[str | Shaped[np.ndarray, " _"]]) -> UInt64[np.ndarray, " rows"]:
    """Hash each text, vector or list of token ids, the same way in every process."""
    contents = (item.encode() if isinstance(item, str) else item.tobytes() for item in items)
    digests = b"".join(hashlib.blake2b(content, digest_size=8).digest() for content in contents)
    return np.frombuffer(digests, "<u8").astype(np.uint64)


def text_ids(texts: Iterable[str]) -> UInt64[np.ndarray, " rows"]:
    """Return each text's identity, which does not depend on how its file was saved."""
    return fingerprints(map(plain, texts))


def ids_of(inputs: Inputs) -> UInt64[np.ndarray, " rows"]:
    """Return the identity of each text or vector."""
    return text_ids(inputs) if are_texts(inputs) else fingerprints(inputs)
