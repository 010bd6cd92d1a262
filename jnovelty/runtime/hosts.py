"""Training on several hosts, under `jax.distributed`. One host is the case of one process.

Every process must make these calls in the same order.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import Shaped

from jnovelty.core.errors import InputError

T = TypeVar("T")


def several() -> bool:
    return jax.process_count() > 1


def is_leader() -> bool:
    """Whether this is the process that writes."""
    return jax.process_index() == 0


def from_leader(tree: T) -> T:
    return multihost_utils.broadcast_one_to_all(tree) if several() else tree


def check_same(digest: str) -> None:
    own = np.frombuffer(digest.encode(), np.uint8)
    if several() and (multihost_utils.process_allgather(own) != own).any():
        raise InputError("the processes differ in data or settings. Give each the same")


def shared(
    work: Callable[[slice], Shaped[np.ndarray, "some width"]], rows: int
) -> Shaped[np.ndarray, "rows width"]:
    """`work` on all rows. Each process does its own share, and gets the others'."""
    if not several():
        return work(slice(None))
    count = jax.process_count()
    own = work(slice(jax.process_index(), None, count))
    padded = np.pad(own, ((0, -(-rows // count) - len(own)), (0, 0)))
    return np.stack(multihost_utils.process_allgather(padded), 1).reshape(-1, own.shape[1])[:rows]
