"""Grouping texts into candidate classes. Arrays in, arrays out."""

from numbers import Integral

import numpy as np

from jnovelty.clustering import graph, kmeans, pcn
from jnovelty.clustering.base import Clusters, Known, Points
from jnovelty.core.errors import InputError, counted

MAX_CLUSTERS = 1_000  # the most groups that a user may ask for


METHODS = {"graph": graph.cluster, "pcn": pcn.cluster, "kmeans": kmeans.cluster}


def check(method: str, count: int | None, classes: int) -> None:
    """Raise `InputError` for settings that can be refused before any text is encoded."""
    if method not in METHODS:
        raise InputError(f"unknown discovery method {method!r}. Choose from: {', '.join(METHODS)}")
    if count is None and method == "kmeans":
        raise InputError("kmeans must be told how many clusters to make. Give a number of clusters")
    if count is not None and not (isinstance(count, Integral) and 1 <= count <= MAX_CLUSTERS):
        raise InputError(
            f"the number of clusters must be from 1 to {MAX_CLUSTERS:,}, not {count!r}"
        )
    if method == "pcn" and classes < pcn.FEWEST_CLASSES:
        raise InputError(
            f"pcn needs {pcn.FEWEST_CLASSES} known classes, and the model has "
            f"{counted(classes, 'class')}. Use the default method"
        )


def cluster(
    method: str, pool: Points, known: Known, count: int | None, rng: np.random.Generator
) -> Clusters:
    """Group a pool of distinct rows by the named method.

    With a `count`, there are that many groups at most, and every row is in one.
    """
    if len(pool.vectors) <= (count or 1):
        return np.arange(len(pool.vectors))
    return METHODS[method](pool, known, count, rng)
