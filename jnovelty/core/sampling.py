"""Choosing and weighing rows. Rows with equal `keys` count once."""

import numpy as np
from jaxtyping import Bool, Float, Int

from jnovelty.core.rows import Keys

Labels = Int[np.ndarray, " rows"]

_AMPLE_ROWS = 100  # the most that large classes can raise the typical size to


def distinct(labels: Labels, keys: Keys) -> Int[np.ndarray, " distinct"]:
    """Return the first row of each pair of key and label, in the order of the keys."""
    order = np.lexsort((labels, keys))
    keys = keys[order]
    labels = labels[order]
    first = np.ones(len(order), bool)
    first[1:] = (keys[1:] != keys[:-1]) | (labels[1:] != labels[:-1])
    return order[first]


def disputed(labels: Labels, keys: Keys) -> Bool[np.ndarray, " rows"]:
    """Mark the rows whose key has more than one label."""
    unique, counts = np.unique(keys[distinct(labels, keys)], return_counts=True)
    return np.isin(keys, unique[counts > 1])


def rank_in_class(labels: Labels, priority: Float[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """Rank the rows within each class, from 0 for the one of lowest priority value."""
    order = np.lexsort((priority, labels))
    ranks = np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def dealt(labels: Labels, folds: int) -> Int[np.ndarray, " rows"]:
    """Deal the rows into folds, one class after another, so that each is spread evenly.

    Only the rows' order decides, and not the classes' numbers.
    """
    _, first_rows, class_of_row = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(first_rows[class_of_row], kind="stable")
    return np.argsort(order) % folds


def hold_out(labels: Labels, keys: Keys, share: float, seed: int) -> Bool[np.ndarray, " rows"]:
    """Mark about `share` of each class of three or more distinct texts, and their copies."""
    unique, key_of, copies = np.unique(keys, return_inverse=True, return_counts=True)
    rows = distinct(labels, keys)
    # A text with two labels says nothing about what is known, and may be a class's only row.
    rows = rows[~disputed(labels, keys)[rows]]
    # Repeated texts come last: they will come again, and the model should have seen them.
    priority = copies + np.random.default_rng(seed).random(len(unique))
    sizes = np.bincount(labels[rows])[labels[rows]]
    fewest = 1 if share > 0 else 0
    quota = np.clip(np.round(share * sizes), fewest, sizes - 1)
    quota[sizes < 3] = 0
    chosen = rows[rank_in_class(labels[rows], priority[key_of[rows]]) < quota]
    return np.isin(keys, keys[chosen])


def typical_size(labels: Labels) -> float:
    """Return the size of a typical class, given the labels of distinct rows."""
    sizes = np.bincount(labels)
    # The median class would not do alone: a run of few-shot classes would make that the norm.
    # Nor would the median row's class: one huge class would make all the others count as small.
    return max(np.median(sizes[sizes > 0]), min(np.median(sizes[labels]), _AMPLE_ROWS))


def relative_sizes(labels: Labels, keys: Keys) -> Float[np.ndarray, " rows"]:
    """Return the size of each row's class, over the size of a typical class."""
    distinct_labels = labels[distinct(labels, keys)]
    return np.bincount(distinct_labels)[labels] / typical_size(distinct_labels)
