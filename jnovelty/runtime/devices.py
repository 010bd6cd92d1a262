"""This host's devices: what they compute in, and keeping all of them busy."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, lru_cache, partial
from itertools import chain, cycle, islice
from typing import Any, Literal, NamedTuple, TypeVar

import jax
import numpy as np

from jnovelty.core.config import Precision
from jnovelty.core.errors import JnoveltyError
from jnovelty.runtime.cores import cores

T = TypeVar("T")
R = TypeVar("R")

_KEPT_PROGRAMS = 32


class Compute(NamedTuple):
    """Parameters, sums and norms are float32 in any case."""

    dtype: str = "float32"  # of the matrix products' inputs
    fused: Literal["cudnn", "xla"] | None = None  # the attention kernel for long texts


FULL = Compute()


@cache
def _first_process() -> int:
    return os.getpid()


def claim() -> None:
    """Call it before using JAX. A forked child lacks JAX's threads, and would wait for them."""
    if _first_process() != os.getpid():
        raise JnoveltyError(
            "this process was forked after jnovelty had started JAX, which cannot work in it. "
            "Load the model after the fork (for gunicorn, leave out --preload), or use "
            "multiprocessing's 'spawn' start method"
        )


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def compute(precision: Precision) -> Compute:
    device = jax.local_devices()[0]
    # NVIDIA's GPUs have bfloat16 and fused attention from Ampere on. AMD's give no number here.
    major = str(getattr(device, "compute_capability", "")).partition(".")[0]
    ampere = major.isdecimal() and int(major) >= 8
    if precision == "float32" or (precision == "auto" and not ampere and device.platform != "tpu"):
        return FULL
    return Compute("bfloat16", "cudnn" if ampere else None)


class OnEach(dict[Any, T]):
    """A copy of `tree` for each device. A pickle holds one, since it may open on other devices."""

    def __init__(self, tree: T) -> None:
        claim()
        super().__init__((device, jax.device_put(tree, device)) for device in jax.local_devices())
        self.tree = tree

    def __reduce__(self) -> tuple[Any, ...]:
        return OnEach, (self.tree,)


def program(function: Callable[..., R], state: Any, *shapes: tuple[int, ...]) -> Callable[..., R]:
    """`function` under jit, for a state of these shapes. JAX itself would keep the code for every
    size that a changing model ever had, until the process runs out of mappings.
    """
    return _program(function, tuple(map(np.shape, jax.tree.leaves(state))), shapes)


@lru_cache(maxsize=_KEPT_PROGRAMS)
def _program(function: Callable[..., R], *_: object) -> Callable[..., R]:
    return jax.jit(partial(function))  # a new object, with which its code is freed


def spread(work: Callable[[Any, T], R], items: Iterable[T]) -> Iterator[R]:
    """`work(device, item)` for each item, in order, with several under way at once.

    An accelerator gets two, so that one is prepared while the other runs. A CPU gets one for each
    core: that beats splitting every operation over the cores, and waiting for the slower half.
    """
    claim()
    devices, remaining = jax.local_devices(), iter(items)
    first = list(islice(remaining, 2))
    if len(first) < 2:
        yield from (work(devices[0], item) for item in first)
        return
    threads = cores() if on_cpu() else 2 * len(devices)
    pool, pending = ThreadPoolExecutor(threads), deque[Future[R]]()
    try:
        for device, item in zip(cycle(devices), chain(first, remaining)):
            pending.append(pool.submit(work, device, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)
