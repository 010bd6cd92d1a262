"""The rows as `kernel` compares them, and the kernel's values between two sets of such rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

_CHUNK = 512  # rows of the kernel's matrix that are computed at once
_COMMON_SHARE = 0.05  # of the rows. Terms that so many have are quicker to multiply densely


class Points(NamedTuple):
    """Rows, scaled for the kernel exp(-|dense - dense'| ** 2) + bag . bag' + linear . linear'."""

    dense: Float[np.ndarray, "rows width"]
    bags: sparse.csr_array  # rows by terms, of which there may be none
    linear: Float[np.ndarray, "rows features"] | None = None  # it stays in float32, for its size

    def take(self, which: Any) -> "Points":
        """Return the rows that a mask, a slice or an array of indices picks."""
        linear = None if self.linear is None else self.linear[which]
        return Points(self.dense[which], self.bags[which], linear)

    def astype(self, dtype: Any) -> "Points":
        """Return the points in another precision. What has it already is not copied."""
        dense = self.dense.astype(dtype, copy=False)
        return Points(dense, self.bags.astype(dtype, copy=False), self.linear)

    def contents(self) -> tuple[np.ndarray, ...]:
        """Return arrays that are equal only for rows with the same kernel among them.

        Terms get other numbers as the vocabulary grows but keep their order, so their ranks count.
        """
        is_used = np.bincount(self.bags.indices, minlength=self.bags.shape[1]) > 0
        term_ranks = np.cumsum(is_used, dtype=np.int32)[self.bags.indices]
        arrays = self.dense, self.bags.data, term_ranks, np.diff(self.bags.indptr).astype(np.int32)
        return arrays if self.linear is None else (*arrays, self.linear)


class Columns:
    """Points that are prepared to be the columns of the kernel's matrix, for any rows."""

    def __init__(self, points: Points) -> None:
        self._points = points
        rows_with_term = np.bincount(points.bags.indices, minlength=points.bags.shape[1])
        is_common = rows_with_term > _COMMON_SHARE * len(points.dense)
        self._common_terms = np.flatnonzero(is_common)
        self._common = points.bags[:, self._common_terms].toarray()
        rare = points.bags.copy()
        rare.data[is_common[rare.indices]] = 0
        rare.eliminate_zeros()
        self._rare_by_term = rare.T.tocsr()

    def gram(self, x: Points, upper: bool = False) -> Float[np.ndarray, "rows columns"]:
        """Compute the kernel between each row of `x` and each of these points.

        With `upper`, `x` is these points, and what lies below the diagonal may be left 0.
        """
        z = self._points
        matrix = np.zeros((len(x.dense), len(z.dense)), x.dense.dtype)
        for rows, columns, block in _gaussian_blocks(x, z, upper):
            chunk = x.take(rows)
            if chunk.bags.nnz:
                block += chunk.bags[:, self._common_terms].toarray() @ self._common[columns].T
                block += (chunk.bags @ self._rare_by_term).toarray()[:, columns]
            if chunk.linear is not None and z.linear is not None:
                block += chunk.linear @ z.linear[columns].T
            matrix[rows, columns] = block
        return matrix


def scaling(
    x: Float[np.ndarray, "rows width"], gamma: float
) -> tuple[Float[np.ndarray, " width"], float]:
    """Return the centre, and the factor that makes the Gaussian exp(-squared distance)."""
    centre = x.mean(axis=0, dtype=np.float64)
    squares = sum(np.square(x[rows] - centre).sum() for rows in _chunks(len(x)))
    variance = squares / len(x) or 1.0
    return centre.astype(x.dtype), float(np.sqrt(gamma / variance))


def gram(x: Points, z: Points, upper: bool = False) -> Float[np.ndarray, "n m"]:
    """Compute the kernel between each row of `x` and each row of `z`, as `Columns.gram` does."""
    return Columns(z).gram(x, upper)


def weighted_sums(
    x: Points, z: Points, weights: Float[np.ndarray, "m classes"]
) -> Float[np.ndarray, "n classes"]:
    """Return `gram(x, z) @ weights`, without the matrix. The linear parts are summed up first."""
    sums = x.bags @ (z.bags.T @ weights)
    if x.linear is not None and z.linear is not None:
        sums += x.linear @ (z.linear.T @ weights)
    for rows, _, block in _gaussian_blocks(x, z):
        sums[rows] += block @ weights
    return sums


def _gaussian_blocks(
    x: Points, z: Points, upper: bool = False
) -> Iterator[tuple[slice, slice, Float[np.ndarray, "chunk columns"]]]:
    """Yield the Gaussian's matrix in blocks, each after its rows and its columns."""
    squared_lengths = np.einsum("ij,ij->i", z.dense, z.dense)
    for rows in _chunks(len(x.dense)):
        columns = slice(rows.start if upper else 0, None)
        chunk = x.dense[rows]
        block = (2 * chunk) @ z.dense[columns].T
        block -= np.einsum("ij,ij->i", chunk, chunk)[:, None]
        block -= squared_lengths[columns]
        yield rows, columns, np.exp(block, out=block)


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, count, _CHUNK))
