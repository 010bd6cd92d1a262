"""PROSER's losses (Zhou et al., 2021), for the `placeholder` detector and training objective.

Dummy classes stand in for the novel ones. They learn to come second on known texts, and first on
mixtures of two texts of different classes.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

DUMMIES = 5  # dummy classes, of which each row's best one counts
# A mixture's shares are drawn from Beta(CONCENTRATION, CONCENTRATION).
CONCENTRATION = 2.0
_MIXTURE_WEIGHT = 0.1  # of the mixtures' loss, beside that of the known texts


def untrained(width: int, rng: np.random.Generator) -> Float[np.ndarray, "width+1 dummies"]:
    """Draw the dummies' first weights, with their biases as the last row.

    They are not zeros, since equal dummies would stay equal.
    """
    return rng.normal(0, 0.01 / width**0.5, (width + 1, DUMMIES)).astype(np.float32)


def best_dummy(
    dummies: Float[Array, "width+1 dummies"], embeddings: Float[Array, "rows width"]
) -> Float[Array, " rows"]:
    """Compute each row's highest logit among the dummies."""
    logits = jnp.matmul(embeddings, dummies[:-1], precision="highest") + dummies[-1:]
    return jnp.max(logits, axis=1)


def _dummy_wins(
    logits: Float[Array, "rows classes"], dummy: Float[Array, " rows"]
) -> Float[Array, " rows"]:
    """Compute the cross-entropy with the dummy as the right answer."""
    return jax.nn.softplus(jax.nn.logsumexp(logits, axis=1) - dummy)


def known_losses(
    logits: Float[Array, "rows classes"], dummy: Float[Array, " rows"], labels: Int[Array, " rows"]
) -> Float[Array, " rows"]:
    """Compute the losses by which the true class beats the dummy, and the dummy the others."""
    is_true = jnp.arange(logits.shape[1])[None] == labels[:, None]
    log_total = jnp.logaddexp(jax.nn.logsumexp(logits, axis=1), dummy)
    true_class_wins = log_total - jnp.sum(logits, axis=1, where=is_true)
    return true_class_wins + _dummy_wins(jnp.where(is_true, -1e9, logits), dummy)


def mixture_losses(
    logits: Float[Array, "pairs classes"],
    dummy: Float[Array, " pairs"],
    labels: tuple[Int[Array, " pairs"], Int[Array, " pairs"]],
) -> Float[Array, " pairs"]:
    """Compute the losses by which the dummy beats every class, unless both texts are of one."""
    of_two_classes = labels[0] != labels[1]
    return _MIXTURE_WEIGHT * _dummy_wins(logits, dummy) * of_two_classes
