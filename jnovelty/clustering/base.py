"""What the clustering methods work on, and the space in which texts are compared."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from jnovelty.detectors import terms
from jnovelty.detectors.base import whitener

# Each row's group, or -1 for none.
Clusters: TypeAlias = Int[np.ndarray, " rows"]
Vectors: TypeAlias = Float[np.ndarray, "rows width"]

# Trees are built on this many rows at most, so that time and memory are linear in the rest.
SAMPLE = 8_000
SMALLEST = 3  # texts in a group
_SHRINKAGE = 0.7
_ROWS_AT_ONCE = 4_096


class Points(NamedTuple):
    vectors: Vectors
    terms: sparse.csr_array  # 1 where a row has a term; vectors have no such columns

    def take(self, which: Any) -> "Points":
        return Points(self.vectors[which], self.terms[which])


class Known(NamedTuple):
    """Distinct rows of the known classes, which count from 0 without gaps."""

    points: Points
    labels: Int[np.ndarray, " rows"]


def bags_of(has: sparse.csr_array) -> sparse.csr_array:
    return terms.tfidf(has, *terms.commonest(has, has.shape[1])).astype(np.float32)


def unit(x: Vectors) -> Vectors:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-20)


def sums(x: Float[Any, "rows width"], clusters: Clusters) -> Float[Any, "groups width"]:
    """Of a dense or a sparse matrix."""
    rows = np.flatnonzero(clusters >= 0)
    shape = clusters.max(initial=-1) + 1, len(clusters)
    return sparse.csr_array((np.ones(len(rows), x.dtype), (clusters[rows], rows)), shape=shape) @ x


def renumbered(clusters: Clusters) -> Clusters:
    """From 0 without gaps."""
    return np.unique(np.append(clusters, -1), return_inverse=True)[1][:-1] - 1


def without(clusters: Clusters, dropped: Bool[np.ndarray, " groups"]) -> Clusters:
    return renumbered(np.where(np.append(dropped, True)[clusters], -1, clusters))


def directions(pool: Vectors, known: Known) -> tuple[Vectors, Vectors]:
    """Both as unit vectors, in a space that plays down what varies within the known classes."""
    x, labels = known.points.vectors.astype(np.float64), known.labels
    means = sums(x, labels) / np.bincount(labels)[:, None]
    white = whitener(x - means[labels], _SHRINKAGE).astype(np.float32)
    share = min(len(pool) / len(x), 1) / 2  # a few texts must not be centred on themselves
    centre = (1 - share) * means.mean(axis=0) + share * pool.mean(axis=0, dtype=np.float64)
    pool, x = (unit((v - centre.astype(np.float32)) @ white) for v in (pool, known.points.vectors))
    return pool, x


def compared(pool: Points, known: Known) -> tuple[Points, Known]:
    """Both, with their `directions`."""
    x, seen = directions(pool.vectors, known)
    return pool._replace(vectors=x), known._replace(points=known.points._replace(vectors=seen))


def nearest(x: Vectors, centres: Float[np.ndarray, "groups width"]) -> Clusters:
    """By cosine."""
    starts, axes = range(0, len(x), _ROWS_AT_ONCE), unit(centres).T
    return np.concatenate([(x[at : at + _ROWS_AT_ONCE] @ axes).argmax(axis=1) for at in starts])


def closeness(x: Vectors, clusters: Clusters) -> Float[np.ndarray, " rows"]:
    """Each unit vector's mean cosine with the others of its group. NaN where there are none."""
    found, rows = np.full(len(x), np.nan), np.flatnonzero(clusters >= 0)
    others = np.bincount(clusters[rows])[clusters[rows]] - 1
    total = np.einsum("ij,ij->i", x[rows], sums(x, clusters)[clusters[rows]] - x[rows])
    found[rows] = np.where(others > 0, total / np.maximum(others, 1), np.nan)
    return found


def group_means(values: Float[np.ndarray, " rows"], clusters: Clusters) -> Float[np.ndarray, " n"]:
    rows = clusters >= 0
    return np.bincount(clusters[rows], values[rows]) / np.maximum(np.bincount(clusters[rows]), 1)
