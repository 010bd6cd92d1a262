"""AdamW and its schedules, for every gradient method."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float

# The schedules count thousandths of a run, so that a run of any length needs the same code.
_WHOLE = 1000
_WARM_UP = 100  # the thousandths in which the learning rate rises
_RISE = optax.linear_schedule(0.0, 1.0, _WARM_UP)
_FALL = optax.linear_schedule(1.0, 0.0, _WHOLE - _WARM_UP, transition_begin=_WARM_UP)
_FALL_AT_ONCE = optax.linear_schedule(1.0, 0.0, _WHOLE)


class Guards(NamedTuple):
    """What keeps Adam's steps small: against very large gradients, and against very small ones."""

    largest_norm: float  # to which the whole gradient is clipped
    epsilon: float


USUAL = Guards(largest_norm=1.0, epsilon=1e-6)
# Adam as DOC trains its CNN. The usual epsilon would hold back the vectors of rare words.
PLAIN = Guards(largest_norm=np.inf, epsilon=1e-8)


@jax.jit
def warmed_up(step: int, steps: int) -> Float[Array, ""]:
    """Return the learning rate as a share of its peak.

    It rises for a tenth of the run, and then falls.
    """
    rise = _RISE((step + 1) / steps * _WHOLE)
    fall = _FALL(step / steps * _WHOLE)
    return jax.numpy.minimum(rise, fall)


def falling(step: int, steps: int) -> Any:
    """Return the learning rate as a share of its peak, falling from the first step."""
    return _FALL_AT_ONCE(step / steps * _WHOLE)


def _adamw(decay: float, guards: Guards = USUAL) -> optax.GradientTransformation:
    """Build AdamW with clipped gradients and a learning rate of 1, which `descend` scales."""

    def decaying(params: Any) -> Any:
        return jax.tree.map(lambda param: param.ndim > 1, params)  # not biases and norms

    adamw = optax.adamw(1.0, eps=guards.epsilon, weight_decay=decay, mask=decaying)
    return optax.chain(optax.clip_by_global_norm(guards.largest_norm), adamw)


_INIT = jax.jit(_adamw(0.0).init)


def start(params: Any) -> optax.OptState:
    """Return the optimiser's first state, on the host, where new shapes need no compiling."""
    shapes = _INIT.eval_shape(params)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def descend(
    params: Any,
    gradients: Any,
    state: optax.OptState,
    rates: Any,
    decay: float = 0.0,
    guards: Guards = USUAL,
) -> tuple[Any, optax.OptState]:
    """Take one step, and return the new parameters and the optimiser's new state.

    `rates` is one learning rate, or a dict with one for each part of `params`.
    """
    updates, state = _adamw(decay, guards).update(gradients, state, params)
    updates = jax.tree.map(optax.tree.scale, rates, updates)
    return optax.apply_updates(params, updates), state
