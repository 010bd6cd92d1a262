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
from jnovelty.encoders import bert
from jnovelty.encoders.bert import Dropout, Layout, Pooling, Weights
from jnovelty.encoders.encoder import Shape
from jnovelty.training import head, placeholders

_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(eps=1e-6))
# From this many tokens a text, recompute each layer in the backward pass rather than keep it.
_RECOMPUTE_TOKENS = 256


class Tuned(NamedTuple):
    """The part of an encoder that is trained."""

    shape: Shape
    blocks: tuple[str, ...]
    pooling: Pooling
    dropout: float
    objective: Objective = "plain"


class Batch(NamedTuple):
    """One text a row: its embedding, or what enters the lowest tuned block."""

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

    def dropout(index: int) -> Dropout | None:
        return Dropout(tuned.dropout, jax.random.fold_in(key, index)) if tuned.dropout else None

    rows, positions = jnp.indices(x.shape[:2])
    real = positions < lengths[:, None]
    layout = Layout(jnp.where(real, rows, -1), jnp.where(real, positions, 0))
    for index, name in list(enumerate(tuned.blocks))[blocks]:
        block = partial(tuned.shape.apply, dropout=dropout(index))
        deep = tuned.shape.layers > 1
        run = jax.checkpoint(block) if deep and x.shape[1] >= _RECOMPUTE_TOKENS else block
        x = run(weights[name], x, layout)
    if blocks.stop is not None:
        return x
    return bert.drop(bert.pool_rows(x, layout, tuned.pooling), dropout(len(tuned.blocks)), 0)


@lru_cache(maxsize=8)
def _compiled(tuned: Tuned | None) -> Callable[..., tuple[TrainState, Float[Array, ""]]]:
    def step(
        state: TrainState, fixed: Weights, batch: Batch, rates: Rates, seed: Int[Array, "2"]
    ) -> tuple[TrainState, Float[Array, ""]]:
        key = jax.random.fold_in(jax.random.key(seed[0]), seed[1])
        key = jax.random.fold_in(key, jax.lax.axis_index("devices"))
        # The shares sum to 1 over all devices, so sums are the whole batch's loss and gradient.
        value, gradients = jax.lax.psum(
            jax.value_and_grad(loss)(state.params, fixed, batch, key, tuned), "devices"
        )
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
) -> tuple[TrainState, float]:
    """One update, and the loss before it. Consumes `state`. `seed` is the run's, and the step."""
    devices = jax.local_device_count()

    def deal(field: Shaped[np.ndarray, "rows ..."]) -> Shaped[np.ndarray, "devices each ..."]:
        filler = np.zeros((-len(field) % devices, *field.shape[1:]), field.dtype)
        return np.concatenate([field, filler]).reshape(devices, -1, *field.shape[1:])

    state, value = _compiled(tuned)(
        state, fixed, Batch(*map(deal, batch)), rates, np.array(seed, np.uint32)
    )
    return state, float(value)
