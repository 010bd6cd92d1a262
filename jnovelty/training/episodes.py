"""PEELER's loss (Liu et al., 2020), for the `fewshot` training objective.

A pass is one episode. Each text is a query twice: among the prototypes of the other texts, where
it should find its class, and among those of the other classes, where it should find none.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

SHOTS = 4  # texts of a class that come together
WAYS = 3  # the fewest classes of an episode: with one rival, the open loss is always 0
OPEN_WEIGHT = 0.5  # of the open loss, beside the closed one
SHARPNESS = 10  # of squared distances between unit vectors: FEAT's 1/64 at a width of 640


def losses(
    embeddings: Float[Array, "texts width"],
    labels: Int[Array, " texts"],
    real: Bool[Array, " texts"],
) -> Float[Array, " texts"]:
    """Compute each text's closed loss plus its open loss. Texts that are not `real` are fillers."""
    same_class = (labels[:, None] == labels[None]) & real[None]
    class_sums = jnp.matmul(same_class.astype(float), embeddings, precision="highest")
    class_sizes = same_class.sum(axis=1, keepdims=True)

    # The prototype of a text's true class leaves that text out.
    true_prototypes = (class_sums - embeddings) / jnp.maximum(class_sizes - 1, 1)
    true_logits = -SHARPNESS * jnp.sum((embeddings - true_prototypes) ** 2, axis=1)

    # A class's first text stands for it.
    is_first = real & (same_class.argmax(axis=1) == jnp.arange(len(embeddings)))
    prototypes = class_sums / jnp.maximum(class_sizes, 1)
    distances = jnp.sum((embeddings[:, None] - prototypes[None]) ** 2, axis=-1)
    is_rival = is_first[None] & ~same_class
    rival_logits = jnp.where(is_rival, -SHARPNESS * distances, -1e9)

    closed_losses = jax.nn.softplus(jax.nn.logsumexp(rival_logits, axis=1) - true_logits)
    closed_losses *= class_sizes[:, 0] > 1  # a text alone in its class has no prototype to find
    log_shares = jax.nn.log_softmax(rival_logits)
    negative_entropies = jnp.sum(jnp.exp(log_shares) * log_shares, axis=1, where=is_rival)
    return closed_losses + OPEN_WEIGHT * negative_entropies
