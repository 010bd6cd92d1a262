"""The losses of the head, alone and with the layers of a text encoder."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped

from jnovelty.core.config import Objective
from jnovelty.devices import FULL, Compute
from jnovelty.encoders import bert
from jnovelty.encoders.bert import Dropout, Layout, Pooling, Weights
from jnovelty.encoders.text import Shape
from jnovelty.training import head, placeholders
from jnovelty.training.step import Batch


@dataclass(frozen=True)
class Tuned:
    """The part of an encoder that is trained. Called, it is their loss."""

    shape: Shape
    blocks: tuple[str, ...]
    pooling: Pooling
    dropout: float
    objective: Objective = "plain"
    compute: Compute = FULL
    recompute: bool = False

    def __call__(
        self, params: Weights, fixed: Weights, batch: Batch, key: PRNGKeyArray
    ) -> Float[Array, ""]:
        classifier = fixed | params["head"]
        if self.objective == "placeholder":
            return _placeholder_loss(params["encoder"], classifier, batch, key, self)
        x = _through(params["encoder"], batch.inputs, batch.lengths, key, self, slice(None))
        if self.objective == "sigmoid":
            losses = head.one_vs_rest_losses(head.logits(classifier, x), batch.labels)
            return jnp.sum(losses * batch.shares)
        return of_head(params, fixed, batch._replace(inputs=x), key)


def of_head(params: Weights, fixed: Weights, batch: Batch, key: PRNGKeyArray) -> Float[Array, ""]:
    """On embeddings."""
    logits = head.logits(fixed | params["head"], batch.inputs)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
    return jnp.sum(losses * batch.shares)


def _placeholder_loss(
    weights: Weights, classifier: Weights, batch: Batch, key: PRNGKeyArray, tuned: Tuned
) -> Float[Array, ""]:
    """Manifold mixup: pairs of rows are also mixed, two thirds of the way up the tuned blocks."""
    middle, rows = 2 * len(tuned.blocks) // 3, len(batch.labels)
    first, second = slice(0, rows - 1, 2), slice(1, rows, 2)
    x = _through(weights, batch.inputs, batch.lengths, key, tuned, slice(middle))
    x = jnp.where(jnp.arange(x.shape[1])[None, :, None] < batch.lengths[:, None, None], x, 0)
    own = jax.random.fold_in(key, len(tuned.blocks) + 1)
    share = jax.random.beta(own, placeholders.CONCENTRATION, placeholders.CONCENTRATION)
    x = jnp.concatenate([x, share * x[first] + (1 - share) * x[second]])
    lengths = jnp.append(batch.lengths, jnp.maximum(batch.lengths[first], batch.lengths[second]))
    x = _through(weights, x, lengths, key, tuned, slice(middle, None))

    logits = head.logits(classifier, x)
    dummy = placeholders.best_dummy(classifier["dummies"], head.standardised(classifier, x))
    known = placeholders.known_losses(logits[:rows], dummy[:rows], batch.labels)
    pairs = batch.labels[first], batch.labels[second]
    mixed = placeholders.mixture_losses(logits[rows:], dummy[rows:], pairs)
    return jnp.sum(known * batch.shares) + 2 * jnp.sum(mixed * batch.shares[second])


def _through(
    weights: Weights,
    x: Shaped[Array, "rows tokens ..."],
    lengths: Int[Array, " rows"],
    key: PRNGKeyArray,
    tuned: Tuned,
    blocks: slice,
) -> Float[Array, "rows ... width"]:
    """Some of the tuned blocks. A slice that is open at the top ends in the pooled embeddings."""

    seeds = jax.random.bits(key, (len(tuned.blocks) + 1, 3))

    def dropout(index: int) -> Dropout | None:
        return Dropout(tuned.dropout, seeds[index]) if tuned.dropout else None

    rows, positions = jnp.indices(x.shape[:2])
    real = positions < lengths[:, None]
    layout = Layout(jnp.where(real, rows, -1), jnp.where(real, positions, 0), lengths)
    for index, name in list(enumerate(tuned.blocks))[blocks]:
        block = partial(tuned.shape.apply, dropout=dropout(index), compute=tuned.compute)
        x = (jax.checkpoint(block) if tuned.recompute else block)(weights[name], x, layout)
    if blocks.stop is not None:
        return x
    pooled = bert.pool_rows(x, layout, tuned.pooling, weights[tuned.blocks[-1]].get(bert.DENSE))
    return bert.drop(pooled, dropout(len(tuned.blocks)), 0)
