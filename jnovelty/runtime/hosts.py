"""Training on several hosts, under `jax.distributed`. One host is the case of one process.

Every process must make these calls in the same order.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import Shaped

from jnovelty.core.errors import InputError

T = TypeVar("T")


def several() -> bool:
    """Return whether the job has more than one process."""
    return jax.process_count() > 1


def is_leader() -> bool:
    """Return whether this is the process that writes."""
    return jax.process_index() == 0


def from_leader(tree: T) -> T:
    """Return the leader's `tree` in every process."""
    return multihost_utils.broadcast_one_to_all(tree) if several() else tree


def check_same(digest: str) -> None:
    """Raise `InputError` unless every process has the same digest of its data and settings."""
    local = np.frombuffer(digest.encode(), np.uint8)
    if several() and (multihost_utils.process_allgather(local) != local).any():
        raise InputError("the processes differ in data or settings. Give each the same")


def shared(
    work: Callable[[slice], Shaped[np.ndarray, "share width"]], rows: int
) -> Shaped[np.ndarray, "rows width"]:
    """Return the result of `work` on all rows. Each process does a share, and gets the others'."""
    if not several():
        return work(slice(None))
    processes = jax.process_count()
    share = work(slice(jax.process_index(), None, processes))
    largest_share = math.ceil(rows / processes)
    padded = np.pad(share, ((0, largest_share - len(share)), (0, 0)))
    interleaved = np.stack(multihost_utils.process_allgather(padded), axis=1)
    return interleaved.reshape(-1, share.shape[1])[:rows]
