"""The one training step, data-parallel over all devices. `jax.pmap` appears only here."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped

from jnovelty.encoders.bert import Weights
from jnovelty.runtime import devices
from jnovelty.training import head, optimiser


class Batch(NamedTuple):
    """Embeddings or images, one a row, or else packed texts as they enter the lowest tuned block.

    A step takes it with two more leading axes: this host's devices, and the passes of each.
    """

    inputs: Shaped[Any, "rows ..."]
    labels: Int[Any, " texts"]
    shares: Float[Any, " texts"]  # of the loss; 0 for a filler
    layout: Any = None  # the `Layout` of packed texts


# A function of the parameters, the head's fixed part, a batch and a key.
# Equal losses share one compiled step.
Loss: TypeAlias = Callable[[Weights, Weights, Batch, PRNGKeyArray], Float[Array, ""]]


class Rates(NamedTuple):
    """The learning rates of the head and the encoder, and the weight decay and guards of both."""

    head: float
    encoder: float
    decay: float
    guards: optimiser.Guards = optimiser.USUAL


class TrainState(NamedTuple):
    """Everything that a step changes, and that a checkpoint holds."""

    params: Weights  # {"head": ..., "encoder": ...}
    optimiser: optax.OptState


def start(classifier: Weights, encoder: Weights) -> TrainState:
    """Return the state before the first step. The head's fixed part is left out of it."""
    devices.claim()
    trained = {name: array for name, array in classifier.items() if name not in head.FIXED}
    params = {"head": trained, "encoder": encoder}
    # On the host, so that donating the state cannot free the arrays of the model it came from.
    return jax.tree.map(np.array, TrainState(params, optimiser.start(params)))


def replicated(state: TrainState) -> TrainState:
    """Put the state on every device, as a step returns it.

    Otherwise the second step would be compiled again.
    """
    mesh = Mesh(jax.local_devices(), ("devices",))
    return jax.device_put(state, NamedSharding(mesh, PartitionSpec()))


def _accumulated(
    params: Weights, fixed: Weights, passes: Batch, key: PRNGKeyArray, loss: Loss
) -> tuple[Float[Array, ""], Weights]:
    """Sum the loss and its gradient over the passes. Memory holds one pass at a time."""

    def of_pass(index: int | Int[Array, ""]) -> tuple[Float[Array, ""], Weights]:
        batch = jax.tree.map(lambda field: field[index], passes)
        return jax.value_and_grad(loss)(params, fixed, batch, jax.random.fold_in(key, index))

    def add_pass(
        index: Int[Array, ""], sums: tuple[Float[Array, ""], Weights]
    ) -> tuple[Float[Array, ""], Weights]:
        return jax.tree.map(jnp.add, sums, of_pass(index))

    count = len(passes.labels)
    if count == 1:
        return of_pass(0)
    zeros = jax.tree.map(jnp.zeros_like, (0.0, params))
    return jax.lax.fori_loop(0, count, add_pass, zeros)


@lru_cache(maxsize=8)
def compiled(loss: Loss) -> Any:
    """Build the training step for a loss, mapped over the devices."""

    def step(
        state: TrainState, fixed: Weights, batch: Batch, rates: Rates, seed: Int[Array, "2"]
    ) -> tuple[TrainState, Float[Array, ""]]:
        key = jax.random.fold_in(jax.random.key(seed[0]), seed[1])
        key = jax.random.fold_in(key, jax.lax.axis_index("devices"))
        value, gradients = _accumulated(state.params, fixed, batch, key, loss)
        # The shares sum to 1 over all devices, so sums are the whole batch's loss and gradient.
        if jax.device_count() > 1:  # with one, XLA would still copy every gradient
            value, gradients = jax.lax.psum((value, gradients), "devices")
        by_part = {"head": rates.head, "encoder": rates.encoder}
        params, optimiser_state = optimiser.descend(
            state.params, gradients, state.optimiser, by_part, rates.decay, rates.guards
        )
        return TrainState(params, optimiser_state), value

    in_axes = (None, None, 0, None, None)  # only the batch is split over the devices
    return jax.pmap(step, "devices", in_axes=in_axes, out_axes=None, donate_argnums=0)


@lru_cache(maxsize=8)
def _compiled_loss(loss: Loss) -> Any:
    """Build the function that sums a loss over a batch's passes and over the devices."""

    def total(params: Weights, fixed: Weights, passes: Batch) -> Float[Array, ""]:
        values = jax.lax.map(lambda batch: loss(params, fixed, batch, jax.random.key(0)), passes)
        return jax.lax.psum(values.sum(), "devices")

    return jax.pmap(total, "devices", in_axes=(None, None, 0), out_axes=None)


def measure(loss: Loss, params: Weights, fixed: Weights, batch: Batch) -> float:
    """Return the loss on a batch, and change nothing."""
    return float(_compiled_loss(loss)(params, fixed, batch))


def take_step(
    loss: Loss,
    state: TrainState,
    fixed: Weights,
    batch: Batch,
    rates: Rates,
    seed: tuple[int, int],
) -> tuple[TrainState, Float[Array, ""]]:
    """Start one update, and return the new state and the loss before it.

    It consumes `state`. `seed` is the run's seed and the step's number.
    """
    return compiled(loss)(state, fixed, batch, rates, np.array(seed, np.uint32))
