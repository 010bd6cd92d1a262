"""A class that is split from another: python benchmarks/splits.py rows|accuracy [SET]...

`rows` merges each class into others, teaches it as new from a few of its texts, and counts what
`rows --like` finds and how often `accommodate` would warn. `accuracy` takes a few such splits
through `accommodate` before and after the listed rows are corrected, and tests on the dev set.
The settings were chosen on BANKING77's training set. Each set is encoded once, and cached.
"""

import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from common import known_classes, table

import jnovelty
from jnovelty.clustering.carving import carve
from jnovelty.core import sampling
from jnovelty.core.rows import spelled_id, unit
from jnovelty.inspection.splits import FEWEST_ROWS

MOST_ROWS = {"banking77": 200, "clinc150": 50, "stackoverflow": 200}  # of a class
FEW_ROWS = 25  # of a class, in a small model
SPLITS = 10  # that `accuracy` tries on each set


def encoded(name: str, part: str = "train") -> tuple[np.ndarray, np.ndarray]:
    """Return the default encoder's vectors of a shuffled sample, and their labels."""
    path = Path(tempfile.gettempdir(), f"jnovelty-splits-{name}-{part}.npz")
    if not path.exists():
        rows = table(f"{name}/{part}.tsv")
        rows = rows.take(np.random.default_rng(0).permutation(len(rows.labels)))
        rows = rows.take(first_of_each(rows.labels, MOST_ROWS[name]))
        model = jnovelty.train(rows.inputs[:300], rows.labels[:300])
        np.savez(path, x=model.embed(rows.inputs), y=rows.labels.astype(str))
    with np.load(path) as saved:
        return unit(saved["x"]), saved["y"]


def first_of_each(labels: np.ndarray, count: int) -> np.ndarray:
    numbers = np.unique(labels, return_inverse=True)[1]
    return sampling.rank_in_class(numbers, np.arange(len(labels))) < count


def by_nearness(vectors: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """List the other classes for each class, the nearest first."""
    names = np.unique(labels)
    means = unit(np.stack([vectors[labels == name].mean(axis=0) for name in names]))
    return dict(zip(names, names[np.argsort(-means @ means.T)[:, 1:]], strict=True))


def trial(
    vectors: np.ndarray, labels: np.ndarray, name: str, merged_with: np.ndarray, texts: int
) -> tuple[bool, float, float]:
    """Teach a class whose other rows are among `merged_with`, or with none are not in the model.

    Return whether that warns, the share of its old rows that is listed, and the list's purity.
    """
    own = np.flatnonzero(labels == name)
    classes = np.unique(labels, return_inverse=True)[1]
    classes[np.isin(labels, merged_with)] = classes[own[0]]
    classes[own[:texts] if len(merged_with) else own] = -1
    carvings = carve(vectors[own[:texts]], vectors, classes)
    is_right = labels[np.concatenate([carving.rows for carving in carvings])] == name
    warns = carvings[0].is_split and len(carvings[0].rows) >= FEWEST_ROWS
    return warns, is_right.sum() / (len(own) - texts), is_right.sum() / max(len(is_right), 1)


def oddest_first(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Order the rows so that each class starts with its least typical quarter, still shuffled."""
    is_usual = np.ones(len(labels), bool)
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        closeness = np.sort(vectors[own] @ vectors[own].T)[:, -4:-1].mean(axis=1)
        is_usual[own] = closeness > np.quantile(closeness, 0.25)
    return np.argsort(is_usual, kind="stable")


def rows(name: str) -> None:
    all_vectors, all_labels = encoded(name)
    cases = [
        ("5 texts", 5, slice(None)),
        ("15 texts", 15, slice(None)),
        ("8 untypical texts", 8, oddest_first(all_vectors, all_labels)),
        (f"5 texts, with {FEW_ROWS} rows a class", 5, first_of_each(all_labels, FEW_ROWS)),
    ]
    for case, texts, kept in cases:
        vectors, labels = all_vectors[kept], all_labels[kept]
        nearest, rng = by_nearness(vectors, labels), np.random.default_rng(0)
        merges = {
            "a random class": partial(rng.choice, size=1),
            "its nearest class": lambda others: others[:1],
            "its three nearest": lambda others: others[:3],
            "none": lambda others: others[:0],
        }
        print(f"{name}: taught from {case}")
        for title, choose in merges.items():
            trials = [
                trial(vectors, labels, label, choose(others), texts)
                for label, others in nearest.items()
            ]
            warns, found, pure = np.mean(trials, axis=0)
            listed = "" if title == "none" else f", found {found:.0%}, pure {pure:.0%}"
            print(f"  merged with {title}: warns {warns:.0%}{listed}", flush=True)


def accuracy(name: str) -> None:
    """Split a class from its nearest, from 10 texts, in a model of a quarter of the classes."""
    vectors, labels = encoded(name)
    known = np.isin(labels, known_classes(labels, seed=1, share=0.25))
    vectors, labels = vectors[known], labels[known]
    test_vectors, test_labels = encoded(name, "dev")
    results = []
    for label, others in list(by_nearness(vectors, labels).items())[:SPLITS]:
        is_taught = first_of_each(labels, 10) & (labels == label)
        merged = np.where(labels == label, others[0], labels)
        model = jnovelty.train(vectors[~is_taught], merged[~is_taught])
        taught = model.accommodate(vectors[is_taught], labels[is_taught])
        listed = {row["id"] for row in taught.rows(like=label)}
        ids = model._state.encoder.encode(vectors).ids.tolist()
        is_listed = np.array([spelled_id(key) in listed for key in ids])
        corrected = taught.accommodate(vectors[is_listed], labels[is_listed])
        pair = np.isin(test_labels, [label, others[0]])
        results.append(
            [
                np.mean(np.array(candidate.detect(test_vectors[pair]).nearest) == test_labels[pair])
                for candidate in (taught, corrected, jnovelty.train(vectors, labels))
            ]
        )
    before, after, best = np.mean(results, axis=0)
    print(
        f"{name}: the two classes' accuracy is {before:.0%} as taught, {after:.0%} with the list "
        f"corrected, and {best:.0%} with every label right"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)
    for data_set in sys.argv[2:] or MOST_ROWS:
        {"rows": rows, "accuracy": accuracy}[sys.argv[1]](data_set)
