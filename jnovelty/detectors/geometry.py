"""Products and distances of vectors, computed so as to keep their digits."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

# A coordinate that no example comes near, and whose square float32 still holds. It pads points.
FAR = 1e15


def dot(a: Float[Array, "n k"], b: Float[Array, "k m"]) -> Float[Array, "n m"]:
    """Multiply two matrices in full precision.

    A GPU's default would blur the small differences that scores rest on.
    """
    return jnp.matmul(a, b, precision="highest")


def squared_distances(
    x: Float[Array, "n width"], z: Float[Array, "m width"]
) -> Float[Array, "n m"]:
    """Compute the squared distance from each row of `x` to each row of `z`.

    Centre both sides first, or the subtraction cancels digits.
    """
    squared_lengths = jnp.sum(x**2, axis=1)[:, None] + jnp.sum(z**2, axis=1)[None]
    return jnp.maximum(squared_lengths - 2 * dot(x, z.T), 0)


def distances_to(
    x: Float[Array, "n width"], z: Float[Array, "m width"], chosen: Int[Array, "n count"]
) -> Float[Array, "n count"]:
    """Measure the distances from each row of `x` to the rows of `z` that were chosen for it.

    The root of `squared_distances` would be poor near zero.
    """
    return jnp.linalg.norm(x[:, None] - z[chosen], axis=-1)


def closest(
    x: Float[Array, "n width"], z: Float[Array, "m width"], count: int
) -> tuple[Float[Array, "n count"], Int[Array, "n count"]]:
    """Return the distances to the `count` nearest rows of `z`, and which rows those are."""
    _, nearest = jax.lax.top_k(-squared_distances(x, z), count)
    return distances_to(x, z, nearest), nearest


def whitener(
    residuals: Float[np.ndarray, "rows width"], shrinkage: float
) -> Float[np.ndarray, "width width"]:
    """Return the matrix W for which |xW| is the Mahalanobis length of x.

    Shrinking the variances towards their mean makes a singular covariance usable.
    """
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    mean_variance = variances.mean() or 1.0
    shrunk = (1 - shrinkage) * np.maximum(variances, 0) + shrinkage * mean_variance
    return axes / np.sqrt(shrunk)
