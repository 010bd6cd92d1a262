"""What the clustering methods work on, and the space in which texts are compared."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from jnovelty.core.rows import unit
from jnovelty.detectors import terms
from jnovelty.detectors.base import whitener

# Each row's group, or -1 for none.
Clusters: TypeAlias = Int[np.ndarray, " rows"]
Vectors: TypeAlias = Float[np.ndarray, "rows width"]

# Trees are built on this many rows at most, so that time and memory are linear in the rest.
SAMPLE = 8_000
SMALLEST = 3  # the fewest texts in a group
_SHRINKAGE = 0.7  # of the covariance within the known classes
_ROWS_AT_ONCE = 4_096  # rows that are compared with the centres in one product
_AXES_FROM = 200  # the most rows from which principal axes are computed


class Points(NamedTuple):
    """Rows to group, each as a vector and as a set of terms."""

    vectors: Vectors
    terms: sparse.csr_array  # 1 where a row has a term; vectors have no such columns

    def take(self, which: Any) -> "Points":
        """Return the rows that a mask, a slice or an array of numbers selects."""
        return Points(self.vectors[which], self.terms[which])


class Known(NamedTuple):
    """Distinct rows of the known classes, which count from 0 without gaps. There may be none."""

    points: Points
    labels: Int[np.ndarray, " rows"]


def bags_of(has: sparse.csr_array) -> sparse.csr_array:
    """Compute the rows' TF-IDF vectors from the terms that each has."""
    return terms.tfidf(has, *terms.commonest(has, has.shape[1])).astype(np.float32)


def principal_axes(centred: Vectors) -> Float[np.ndarray, "axes width"]:
    """Compute the principal axes of centred vectors, from evenly spaced rows."""
    stride = math.ceil(len(centred) / _AXES_FROM)
    return np.linalg.svd(centred[::stride], full_matrices=False)[2]


def group_sizes(clusters: Clusters) -> Int[np.ndarray, " groups"]:
    """Count the rows of each group."""
    return np.bincount(clusters[clusters >= 0])


def group_means(
    values: Float[np.ndarray, " rows"], clusters: Clusters
) -> Float[np.ndarray, " groups"]:
    """Average the values of each group's rows. An empty group gets 0."""
    grouped = clusters >= 0
    return np.bincount(clusters[grouped], values[grouped]) / np.maximum(group_sizes(clusters), 1)


def sums(matrix: Float[Any, "rows width"], clusters: Clusters) -> Float[Any, "groups width"]:
    """Add up each group's rows of a dense or a sparse matrix."""
    rows = np.flatnonzero(clusters >= 0)
    groups = clusters.max(initial=-1) + 1
    ones = np.ones(len(rows), matrix.dtype)
    membership = sparse.csr_array((ones, (clusters[rows], rows)), shape=(groups, len(clusters)))
    return membership @ matrix


def renumbered(clusters: Clusters) -> Clusters:
    """Number the groups from 0 without gaps, in the same order. Rows in none keep -1."""
    # With one more -1, rank 0 always stands for no group.
    _, ranks = np.unique(np.append(clusters, -1), return_inverse=True)
    return ranks[:-1] - 1


def without(clusters: Clusters, dropped: Bool[np.ndarray, " groups"]) -> Clusters:
    """Dissolve the `dropped` groups, and renumber the others."""
    ungrouped = np.append(dropped, True)[clusters]  # -1 picks the appended entry
    return renumbered(np.where(ungrouped, -1, clusters))


def directions(pool: Vectors, known: Known) -> tuple[Vectors, Vectors]:
    """Return the pool's and the known rows as unit vectors, in the space where they are compared.

    That space plays down what varies within the known classes. With none, it is only centred.
    """
    if not len(known.labels):
        return unit(pool - pool.mean(axis=0)), known.points.vectors
    known_vectors = known.points.vectors.astype(np.float64)
    means = sums(known_vectors, known.labels) / np.bincount(known.labels)[:, None]
    whitening = whitener(known_vectors - means[known.labels], _SHRINKAGE).astype(np.float32)
    # A small pool has a small share in the centre: a few texts must not be centred on themselves.
    share = min(len(pool) / len(known_vectors), 1) / 2
    centre = (1 - share) * means.mean(axis=0) + share * pool.mean(axis=0, dtype=np.float64)
    centre = centre.astype(np.float32)
    return unit((pool - centre) @ whitening), unit((known.points.vectors - centre) @ whitening)


def compared(pool: Points, known: Known) -> tuple[Points, Known]:
    """Return the pool and the known rows with their `directions` as vectors."""
    pool_vectors, known_vectors = directions(pool.vectors, known)
    known_points = Points(known_vectors, known.points.terms)
    return Points(pool_vectors, pool.terms), Known(known_points, known.labels)


def nearest(vectors: Vectors, centres: Float[np.ndarray, "groups width"]) -> Clusters:
    """Return each row's nearest centre, by cosine."""
    axes = unit(centres).T
    chunks = []
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        chunk = vectors[start : start + _ROWS_AT_ONCE]
        chunks.append((chunk @ axes).argmax(axis=1))
    return np.concatenate(chunks)


def extend_to_all(
    vectors: Vectors, sample: Int[np.ndarray, " sample"], sample_clusters: Clusters
) -> Clusters:
    """Keep the groups of a sample, and put each other row in the nearest of them."""
    clusters = nearest(vectors, sums(vectors[sample], sample_clusters))
    clusters[sample] = sample_clusters
    return clusters


def closeness(vectors: Vectors, clusters: Clusters) -> Float[np.ndarray, " rows"]:
    """Compute each unit vector's mean cosine with the others of its group, or NaN without any."""
    rows = np.flatnonzero(clusters >= 0)
    groups = clusters[rows]
    others = np.bincount(groups)[groups] - 1
    sum_of_others = sums(vectors, clusters)[groups] - vectors[rows]
    totals = np.einsum("ij,ij->i", vectors[rows], sum_of_others)
    means = np.full(len(vectors), np.nan)
    means[rows] = np.where(others > 0, totals / np.maximum(others, 1), np.nan)
    return means
