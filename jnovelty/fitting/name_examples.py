"""Classes' names as further examples, where they help.

Such a name is no row of the model. It is embedded anew at each refit, and never calibrates.
"""

import re

import numpy as np
from jaxtyping import Int
from scipy import sparse

from jnovelty.core.inputs import fingerprints
from jnovelty.core.rows import Embeddings, Encoded, Mask
from jnovelty.detectors.base import NO_ROW, Examples, Method
from jnovelty.detectors.kernel import name_gains
from jnovelty.fitting import features
from jnovelty.fitting.state import THIN, ModelState
from jnovelty.tables.classes import phrase

# These were chosen on validation texts.
_LEAST_GAIN = 0.005  # in the output of a class's left-out rows, for its name to teach
_TAG_TARGET = 2.0  # a tag's name is its purest example, and far shorter than a text
_TELLING_RANK = 0.75  # the share of the other tags that names must put behind their own
_WORD = re.compile(r"[^\W\d_]{2}")


def helpful_names(model: ModelState) -> tuple[Encoded, Int[np.ndarray, " names"]]:
    """Return the encoded names that teach, and the numbers of their classes.

    One more example can matter only to a tag, or to a class with few rows.
    """
    none = model.rows.take(slice(0)), np.empty(0, int)
    reads_names = model.encoder.takes == "texts" and not model.config.detectors.ngrams
    classes = np.flatnonzero(model.has_tags | (model.class_sizes < THIN))
    if not (reads_names and len(classes)) or model.rows.has_names:
        return none
    phrases = np.array([phrase(model.classes[number]) for number in classes], object)
    reading = model.encoder.read_requests(phrases, phrases)
    has_word = np.array([bool(_WORD.search(words)) for words in phrases]) & ~reading.blank
    if not has_word.any():
        return none
    reading, classes = reading.take(has_word), classes[has_word]
    names = reading.with_embeddings(model.encoder.embed(reading))
    helps = _helps(model, names, classes)
    return names.take(helps), classes[helps]


def name_examples(model: ModelState, method: Method, like: Examples) -> Examples | None:
    """Make an example of each name that helps, with the same columns as `like`."""
    if not method.learns_from_names:
        return None
    names, classes = helpful_names(model)
    count = len(classes)
    if not count:
        return None
    keys = fingerprints(f"the name {name}" for name in names.texts)  # never merged with a row
    labels, target = classes.astype(np.int32), 1.0
    if model.has_tags:  # with no label, it has no part in evening out the outputs
        labels, target = np.full(count, -1, np.int32), _TAG_TARGET
    entries = np.full(count, target), (np.arange(count), classes)
    targets = sparse.csr_array(entries, (count, len(model.classes)))
    return like._replace(
        features=features.features(model, method, names),
        labels=labels,
        copies=keys,
        duplicates=keys,
        weights=np.ones(count),
        core=np.zeros(count, bool),
        choosing=np.zeros(count, bool),
        rows=np.full(count, NO_ROW),
        targets=targets if model.has_several_labels else None,
    )


def with_names(examples: Examples, names: Examples | None) -> Examples:
    """Add the names, if there are any, after the examples."""
    return examples if names is None else examples.extended(names)


def _helps(model: ModelState, names: Encoded, classes: Int[np.ndarray, " names"]) -> Mask:
    """Tell which of these classes' names help. Tags' names are judged all together."""
    if model.has_tags:
        return np.full(len(classes), _own_rank(model, names.embeddings, classes) >= _TELLING_RANK)
    rows, labels = model.example_members
    examples = name_gains.Labelled(model.rows.embeddings[rows], labels, model.rows.duplicates[rows])
    gains = name_gains.measure(examples, names.embeddings, classes, model.config.detectors)
    return gains > _LEAST_GAIN


def _own_rank(model: ModelState, names: Embeddings, named: Int[np.ndarray, " named"]) -> float:
    """Return the mean share of the other classes that lie further from a name than its own."""
    rows, classes = model.example_members
    centred = model.examples.embeddings - model.examples.embeddings.mean(axis=0)
    directions = sparse.csr_array((np.ones(len(rows)), (classes, rows))) @ centred
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-9)
    closeness = (names - names.mean(axis=0)) @ directions.T
    own = closeness[np.arange(len(named)), named]
    return float((closeness < own[:, None]).sum(axis=1).mean() / (len(model.classes) - 1))
