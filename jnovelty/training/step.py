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


# Of the parameters, the head's fixed part, a batch and a key. It is compiled once for equal ones.
Loss: TypeAlias = Callable[[Weights, Weights, Batch, PRNGKeyArray], Float[Array, ""]]


class Rates(NamedTuple):
    head: float
    encoder: float
    decay: float


class TrainState(NamedTuple):
    params: Weights  # {"head": ..., "encoder": ...}
    optimiser: optax.OptState


def start(classifier: Weights, encoder: Weights) -> TrainState:
    devices.claim()
    trained = {name: array for name, array in classifier.items() if name not in head.FIXED}
    params = {"head": trained, "encoder": encoder}
    # On the host, so that donating the state cannot free the arrays of the model it came from.
    return jax.tree.map(np.array, TrainState(params, optimiser.start(params)))


def replicated(state: TrainState) -> TrainState:
    """On every device, as a step returns it. Else the second step would be compiled again."""
    mesh = Mesh(jax.local_devices(), ("devices",))
    return jax.device_put(state, NamedSharding(mesh, PartitionSpec()))


def _accumulated(
    params: Weights, fixed: Weights, passes: Batch, key: PRNGKeyArray, loss: Loss
) -> tuple[Float[Array, ""], Weights]:
    """The loss and its gradient, summed over the passes. Memory holds one pass at a time."""

    def one(at: int | Int[Array, ""]) -> tuple[Float[Array, ""], Weights]:
        batch = jax.tree.map(lambda field: field[at], passes)
        return jax.value_and_grad(loss)(params, fixed, batch, jax.random.fold_in(key, at))

    if len(passes.labels) == 1:
        return one(0)
    zeros = jax.tree.map(jnp.zeros_like, (0.0, params))
    return jax.lax.fori_loop(
        0, len(passes.labels), lambda at, sums: jax.tree.map(jnp.add, sums, one(at)), zeros
    )


@lru_cache(maxsize=8)
def compiled(loss: Loss) -> Any:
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
        after = optimiser.descend(state.params, gradients, state.optimiser, by_part, rates.decay)
        return TrainState(*after), value

    in_axes = (None, None, 0, None, None)
    return jax.pmap(step, "devices", in_axes=in_axes, out_axes=None, donate_argnums=0)


def take_step(
    loss: Loss,
    state: TrainState,
    fixed: Weights,
    batch: Batch,
    rates: Rates,
    seed: tuple[int, int],
) -> tuple[TrainState, Float[Array, ""]]:
    """Start one update, and give the loss before it. It consumes `state`.

    `seed` is the run's, and the step's number.
    """
    return compiled(loss)(state, fixed, batch, rates, np.array(seed, np.uint32))
