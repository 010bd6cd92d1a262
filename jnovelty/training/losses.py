"""The losses of the head, alone and with the layers of a text encoder."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, Shaped, UInt32

from jnovelty.core.config import Objective
from jnovelty.encoders import bert, cnn
from jnovelty.encoders.bert import Dropout, Layout, Pooling, Weights
from jnovelty.encoders.text import Shape
from jnovelty.runtime.devices import FULL, Compute
from jnovelty.training import episodes, head, placeholders, prototypes
from jnovelty.training.step import Batch


@dataclass(frozen=True)
class Tuned:
    """The blocks of an encoder that are trained, and how. Calling it computes their loss."""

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
        """Compute the objective's loss on one pass of packed texts."""
        weights = params["encoder"]
        classifier = fixed | params["head"]
        if self.objective == "placeholder":
            return _placeholder_loss(weights, classifier, batch, key, self)

        states, layout = _states_to_pool(weights, batch, key, self)
        if self.objective == "sigmoid":
            embeddings = _pool(
                weights, states, layout, len(batch.labels), key, replace(self, dropout=0)
            )
            return _sigmoid_loss(classifier, batch._replace(inputs=embeddings), key, self)
        embeddings = _pool(weights, states, layout, len(batch.labels), key, self)
        if self.objective == "prototype":
            logits = prototypes.logits(classifier, embeddings)
            losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
            return jnp.sum(losses * batch.shares)

        loss = of_head(params, fixed, batch._replace(inputs=embeddings), key)
        if self.objective == "fewshot":
            episode_losses = episodes.losses(embeddings, batch.labels, batch.shares > 0)
            loss += jnp.sum(episode_losses * batch.shares)
        return loss


def of_head(params: Weights, fixed: Weights, batch: Batch, key: PRNGKeyArray) -> Float[Array, ""]:
    """Compute the softmax cross-entropy of the head on a batch of embeddings."""
    logits = head.logits(fixed | params["head"], batch.inputs)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
    return jnp.sum(losses * batch.shares)


def of_sigmoid_head(
    params: Weights, fixed: Weights, batch: Batch, key: PRNGKeyArray
) -> Float[Array, ""]:
    """Compute the one-vs-rest loss of the head on a batch of embeddings."""
    logits = head.logits(fixed | params["head"], batch.inputs)
    return jnp.sum(head.one_vs_rest_losses(logits, batch.labels) * batch.shares)


def _sigmoid_loss(
    classifier: Weights, batch: Batch, key: PRNGKeyArray, tuned: Tuned
) -> Float[Array, ""]:
    """Compute DOC's loss on embeddings, with dropout before the head and on its logits."""
    dropout = _dropout(tuned, jax.random.bits(jax.random.fold_in(key, 1), (3,)))
    hidden = bert.drop(head.standardised(classifier, batch.inputs), dropout, 0)
    products = jnp.matmul(hidden, classifier["kernel"], precision="highest")
    logits = bert.drop(products + classifier["bias"][None], dropout, 1)
    return jnp.sum(head.one_vs_rest_losses(logits, batch.labels) * batch.shares)


def _placeholder_loss(
    weights: Weights, classifier: Weights, batch: Batch, key: PRNGKeyArray, tuned: Tuned
) -> Float[Array, ""]:
    """Compute PROSER's loss, with manifold mixup.

    Two thirds of the way up the tuned blocks, each text is also mixed with the one before it.
    """
    middle = 2 * len(tuned.blocks) // 3
    texts = len(batch.labels)
    states = _run_blocks(weights, batch.inputs, batch.layout, key, tuned, slice(middle))
    states, layout = _append_mixtures(states, batch.layout, texts, jax.random.fold_in(key, 1))
    states = _run_blocks(weights, states, layout, key, tuned, slice(middle, None))
    embeddings = _pool(weights, states, layout, 2 * texts, key, tuned)

    logits = head.logits(classifier, embeddings)
    standardised = head.standardised(classifier, embeddings)
    dummy = placeholders.best_dummy(classifier["dummies"], standardised)
    known_losses = placeholders.known_losses(logits[:texts], dummy[:texts], batch.labels)
    mixed_labels = (batch.labels, jnp.roll(batch.labels, 1))
    mixture_losses = placeholders.mixture_losses(logits[texts:], dummy[texts:], mixed_labels)
    mixture_losses *= jnp.roll(batch.shares, 1) > 0  # a mixture with a filler does not count
    return jnp.sum((known_losses + mixture_losses) * batch.shares)


def _append_mixtures(
    states: Float[Array, "rows tokens width"], layout: Layout, texts: int, key: PRNGKeyArray
) -> tuple[Float[Array, "2*rows tokens width"], Layout]:
    """Append each text's mixture with the text before it, as a further text."""
    share = jax.random.beta(key, placeholders.CONCENTRATION, placeholders.CONCENTRATION)
    mixtures = share * states + (1 - share) * of_text_before(states, layout, texts)
    states = jnp.concatenate([states, mixtures])
    mixture_segments = jnp.where(layout.segments < 0, -1, layout.segments + texts)
    mixture_layout = layout._replace(segments=mixture_segments)
    return states, jax.tree.map(lambda *fields: jnp.concatenate(fields), layout, mixture_layout)


def of_text_before(
    states: Float[Array, "rows tokens width"], layout: Layout, texts: int
) -> Float[Array, "rows tokens width"]:
    """Return, for each token, the state at its position in the text before.

    That text repeats if it is shorter.
    """
    in_text = layout.segments.ravel()[None] == jnp.arange(texts)[:, None]
    starts = in_text.argmax(axis=1)
    lengths = jnp.maximum(in_text.sum(axis=1), 1)
    before = (layout.segments - 1) % texts
    token_states = states.reshape(-1, states.shape[-1])
    return token_states[starts[before] + layout.positions % lengths[before]]


def _states_to_pool(
    weights: Weights, batch: Batch, key: PRNGKeyArray, tuned: Tuned
) -> tuple[Float[Array, "rows tokens width"], Layout]:
    """Run packed texts through all the tuned blocks, and return the states with their layout.

    Of a CNN with max pooling only the maxima matter, so each text comes back as one token.
    """
    if not isinstance(tuned.shape, cnn.Architecture) or tuned.pooling != "max":
        states = _run_blocks(weights, batch.inputs, batch.layout, key, tuned, slice(None))
        return states, batch.layout
    texts = len(batch.labels)
    words = _run_blocks(weights, batch.inputs, batch.layout, key, tuned, slice(-1))
    filters = weights[tuned.blocks[-1]]
    maxima = cnn.maxima(tuned.shape, filters, words, batch.layout, texts, tuned.compute)
    return maxima[:, None], Layout(jnp.arange(texts)[:, None], jnp.zeros((texts, 1), int))


def _run_blocks(
    weights: Weights,
    states: Shaped[Array, "rows tokens ..."],
    layout: Layout,
    key: PRNGKeyArray,
    tuned: Tuned,
    blocks: slice,
) -> Float[Array, "rows tokens width"]:
    """Run packed texts through a slice of the tuned blocks."""
    seeds = jax.random.bits(key, (len(tuned.blocks), 3))

    @jax.jit  # so that the layers are traced and differentiated once
    def block(block_weights: Weights, states: Array, layout: Layout, seeds: Array) -> Array:
        dropout = _dropout(tuned, seeds)
        return tuned.shape.apply(block_weights, states, layout, dropout, tuned.compute)

    apply = jax.checkpoint(block) if tuned.recompute else block
    for index in range(len(tuned.blocks))[blocks]:
        states = apply(weights[tuned.blocks[index]], states, layout, seeds[index])
    return states


def _pool(
    weights: Weights,
    states: Float[Array, "rows tokens width"],
    layout: Layout,
    texts: int,
    key: PRNGKeyArray,
    tuned: Tuned,
) -> Float[Array, "texts outputs"]:
    """Pool the tokens' states into an embedding for each text, and apply dropout to it."""
    dense = weights[tuned.blocks[-1]].get(bert.DENSE)
    embeddings = bert.pool(states, layout, texts, tuned.pooling, dense)
    seeds = jax.random.bits(key, (len(tuned.blocks) + 1, 3))[-1]
    return bert.drop(embeddings, _dropout(tuned, seeds), 0)


def _dropout(tuned: Tuned, seeds: UInt32[Array, "3"]) -> Dropout | None:
    """Return the dropout for these seeds, or None if its rate is 0."""
    return Dropout(tuned.dropout, seeds) if tuned.dropout else None
