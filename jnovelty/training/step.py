"""The one training step, data-parallel over all devices. `jax.pmap` appears only here."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped

from jnovelty.config import Objective
from jnovelty.devices import FULL, Compute
from jnovelty.encoders import bert
from jnovelty.encoders.bert import Dropout, Layout, Pooling, Weights
from jnovelty.encoders.encoder import Shape
from jnovelty.training import head, placeholders

_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(eps=1e-6))


class Tuned(NamedTuple):
    """The part of an encoder that is trained."""

    shape: Shape
    blocks: tuple[str, ...]
    pooling: Pooling
    dropout: float
    objective: Objective = "plain"
    compute: Compute = FULL
    recompute: bool = False


class Batch(NamedTuple):
    """One text a row: its embedding, or what enters the lowest tuned block.

    A step takes it with two more leading axes: this host's devices, and the passes of each.
    """

    inputs: Shaped[Any, "rows ..."]
    lengths: Int[Any, " rows"]
    labels: Int[Any, " rows"]
    shares: Float[Any, " rows"]  # of the loss; 0 for a filler row


class Rates(NamedTuple):
    head: float
    encoder: float
    decay: float


class TrainState(NamedTuple):
    params: Weights  # {"head": ..., "encoder": ...}
    optimiser: optax.OptState


def start(classifier: Weights, encoder: Weights) -> TrainState:
    trained = {name: array for name, array in classifier.items() if name not in head.FIXED}
    params = {"head": trained, "encoder": encoder}
    # On the host, so that donating the state cannot free the arrays of the model it came from.
    return jax.tree.map(np.array, TrainState(params, _ADAM.init(params)))


def replicated(state: TrainState) -> TrainState:
    """On every device, as a step returns it. Else the second step would be compiled again."""
    mesh = Mesh(jax.local_devices(), ("devices",))
    return jax.device_put(state, NamedSharding(mesh, PartitionSpec()))


def loss(
    params: Weights, fixed: Weights, batch: Batch, key: PRNGKeyArray, tuned: Tuned | None
) -> Float[Array, ""]:
    classifier = fixed | params["head"]
    if tuned and tuned.objective == "placeholder":
        return _placeholder_loss(params["encoder"], classifier, batch, key, tuned)
    x = batch.inputs
    if tuned:
        x = _through(params["encoder"], x, batch.lengths, key, tuned, slice(None))
    logits = head.logits(classifier, x)
    if tuned and tuned.objective == "sigmoid":
        losses = head.one_vs_rest_losses(logits, batch.labels)
    else:
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
    return jnp.sum(losses * batch.shares)


def _placeholder_loss(
    weights: Weights, classifier: Weights, batch: Batch, key: PRNGKeyArray, tuned: Tuned
) -> Float[Array, ""]:
    """Manifold mixup: pairs of rows are also mixed, two thirds of the way up the tuned blocks."""
    middle, rows = 2 * len(tuned.blocks) // 3, len(batch.labels)
    first, second = slice(0, rows - 1, 2), slice(1, rows, 2)
    x = _through(weights, batch.inputs, batch.lengths, key, tuned, slice(middle))
    x = jnp.where(jnp.arange(x.shape[1])[:, None] < batch.lengths[:, None, None], x, 0)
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
    return bert.drop(bert.pool_rows(x, layout, tuned.pooling), dropout(len(tuned.blocks)), 0)


def _accumulated(
    params: Weights, fixed: Weights, passes: Batch, key: PRNGKeyArray, tuned: Tuned | None
) -> tuple[Float[Array, ""], Weights]:
    """The loss and its gradient, summed over the passes. Memory holds one pass at a time."""

    def one(at: int | Int[Array, ""]) -> tuple[Float[Array, ""], Weights]:
        batch = Batch(*(field[at] for field in passes))
        return jax.value_and_grad(loss)(params, fixed, batch, jax.random.fold_in(key, at), tuned)

    if len(passes.labels) == 1:
        return one(0)
    zeros = jax.tree.map(jnp.zeros_like, (0.0, params))
    return jax.lax.fori_loop(
        0, len(passes.labels), lambda at, sums: jax.tree.map(jnp.add, sums, one(at)), zeros
    )


@lru_cache(maxsize=8)
def _compiled(tuned: Tuned | None) -> Callable[..., tuple[TrainState, Float[Array, ""]]]:
    def step(
        state: TrainState, fixed: Weights, batch: Batch, rates: Rates, seed: Int[Array, "2"]
    ) -> tuple[TrainState, Float[Array, ""]]:
        key = jax.random.fold_in(jax.random.key(seed[0]), seed[1])
        key = jax.random.fold_in(key, jax.lax.axis_index("devices"))
        value, gradients = _accumulated(state.params, fixed, batch, key, tuned)
        # The shares sum to 1 over all devices, so sums are the whole batch's loss and gradient.
        if jax.device_count() > 1:  # with one, XLA would still copy every gradient
            value, gradients = jax.lax.psum((value, gradients), "devices")
        updates, optimiser = _ADAM.update(gradients, state.optimiser)
        params = {
            part: jax.tree.map(
                partial(_descend, rate, rates.decay), state.params[part], updates[part]
            )
            for part, rate in (("head", rates.head), ("encoder", rates.encoder))
        }
        return TrainState(params, optimiser), value

    in_axes = (None, None, 0, None, None)
    return jax.pmap(step, "devices", in_axes=in_axes, out_axes=None, donate_argnums=0)


def _descend(
    rate: float, decay: float, param: Float[Array, "*shape"], update: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """AdamW's update. Biases and norms do not decay."""
    return param - rate * (update + decay * param if param.ndim > 1 else update)


def take_step(
    tuned: Tuned | None,
    state: TrainState,
    fixed: Weights,
    batch: Batch,
    rates: Rates,
    seed: tuple[int, int],
) -> tuple[TrainState, Float[Array, ""]]:
    """Start one update, and give the loss before it. It consumes `state`.

    `seed` is the run's, and the step's number.
    """
    return _compiled(tuned)(state, fixed, batch, rates, np.array(seed, np.uint32))
