"""The losses of the head, alone and with the layers of a text encoder."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, Shaped, UInt32

from jnovelty.core.config import Objective
from jnovelty.encoders import bert
from jnovelty.encoders.bert import Dropout, Layout, Pooling, Weights
from jnovelty.encoders.text import Shape
from jnovelty.runtime.devices import FULL, Compute
from jnovelty.training import episodes, head, placeholders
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
        x = _through(params["encoder"], batch.inputs, batch.layout, key, self, slice(None))
        x = _pooled(params["encoder"], x, batch.layout, len(batch.labels), key, self)
        if self.objective == "sigmoid":
            losses = head.one_vs_rest_losses(head.logits(classifier, x), batch.labels)
            return jnp.sum(losses * batch.shares)
        loss = of_head(params, fixed, batch._replace(inputs=x), key)
        if self.objective == "fewshot":
            loss += jnp.sum(episodes.losses(x, batch.labels, batch.shares > 0) * batch.shares)
        return loss


def of_head(params: Weights, fixed: Weights, batch: Batch, key: PRNGKeyArray) -> Float[Array, ""]:
    """On embeddings."""
    logits = head.logits(fixed | params["head"], batch.inputs)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
    return jnp.sum(losses * batch.shares)


def _placeholder_loss(
    weights: Weights, classifier: Weights, batch: Batch, key: PRNGKeyArray, tuned: Tuned
) -> Float[Array, ""]:
    """Manifold mixup: two thirds of the way up, each text is also mixed with the one before it."""
    middle, texts, layout = 2 * len(tuned.blocks) // 3, len(batch.labels), batch.layout
    x = _through(weights, batch.inputs, layout, key, tuned, slice(middle))
    own = jax.random.fold_in(key, 1)
    share = jax.random.beta(own, placeholders.CONCENTRATION, placeholders.CONCENTRATION)
    x = jnp.concatenate([x, share * x + (1 - share) * of_text_before(x, layout, texts)])
    later = layout._replace(segments=jnp.where(layout.segments < 0, -1, layout.segments + texts))
    layout = jax.tree.map(lambda *both: jnp.concatenate(both), layout, later)
    x = _through(weights, x, layout, key, tuned, slice(middle, None))
    x = _pooled(weights, x, layout, 2 * texts, key, tuned)

    logits = head.logits(classifier, x)
    dummy = placeholders.best_dummy(classifier["dummies"], head.standardised(classifier, x))
    known = placeholders.known_losses(logits[:texts], dummy[:texts], batch.labels)
    pairs = batch.labels, jnp.roll(batch.labels, 1)
    mixed = placeholders.mixture_losses(logits[texts:], dummy[texts:], pairs)
    return jnp.sum((known + mixed * (jnp.roll(batch.shares, 1) > 0)) * batch.shares)


def of_text_before(
    x: Float[Array, "rows tokens width"], layout: Layout, texts: int
) -> Float[Array, "rows tokens width"]:
    """For each token, the one at its position in that text, which repeats if it is shorter."""
    member = layout.segments.ravel()[None] == jnp.arange(texts)[:, None]
    starts, lengths = member.argmax(axis=1), jnp.maximum(member.sum(axis=1), 1)
    before = (layout.segments - 1) % texts
    return x.reshape(-1, x.shape[-1])[starts[before] + layout.positions % lengths[before]]


def _through(
    weights: Weights,
    x: Shaped[Array, "rows tokens ..."],
    layout: Layout,
    key: PRNGKeyArray,
    tuned: Tuned,
    blocks: slice,
) -> Float[Array, "rows tokens width"]:
    """Some of the tuned blocks."""
    seeds = jax.random.bits(key, (len(tuned.blocks), 3))

    @jax.jit  # so that the layers are traced and differentiated once
    def block(own: Weights, x: Array, layout: Layout, seeds: Array) -> Array:
        return tuned.shape.apply(own, x, layout, _dropout(tuned, seeds), tuned.compute)

    apply = jax.checkpoint(block) if tuned.recompute else block
    for index, name in list(enumerate(tuned.blocks))[blocks]:
        x = apply(weights[name], x, layout, seeds[index])
    return x


def _pooled(
    weights: Weights,
    x: Float[Array, "rows tokens width"],
    layout: Layout,
    texts: int,
    key: PRNGKeyArray,
    tuned: Tuned,
) -> Float[Array, "texts outputs"]:
    pooled = bert.pool(x, layout, texts, tuned.pooling, weights[tuned.blocks[-1]].get(bert.DENSE))
    return bert.drop(
        pooled, _dropout(tuned, jax.random.bits(key, (len(tuned.blocks) + 1, 3))[-1]), 0
    )


def _dropout(tuned: Tuned, seeds: UInt32[Array, "3"]) -> Dropout | None:
    return Dropout(tuned.dropout, seeds) if tuned.dropout else None
