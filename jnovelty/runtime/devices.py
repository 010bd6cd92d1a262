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
from jnovelty.runtime import compiled
from jnovelty.runtime.cores import cores

compiled.start_if_wanted()  # whatever compiles a program imports this module first

T = TypeVar("T")
R = TypeVar("R")

_KEPT_PROGRAMS = 32  # the most compiled functions that `program` keeps


class Compute(NamedTuple):
    """How a device computes an encoder. Parameters, sums and norms are float32 in any case."""

    dtype: str = "float32"  # of the matrix products' inputs
    fused: Literal["cudnn", "xla"] | None = None  # the attention kernel for long texts


FULL = Compute()


@cache
def _first_process() -> int:
    """Return the id of the process that first called this. A forked child inherits the answer."""
    return os.getpid()


def claim() -> None:
    """Claim JAX for this process. Call it before using JAX.

    It raises `JnoveltyError` in a child that was forked after a claim: the child lacks JAX's
    threads, and would wait for them.
    """
    if _first_process() != os.getpid():
        raise JnoveltyError(
            "this process was forked after jnovelty had started JAX, which cannot work in it. "
            "Load the model after the fork (for gunicorn, leave out --preload), or use "
            "multiprocessing's 'spawn' start method"
        )


def on_cpu() -> bool:
    """Return whether JAX computes on the CPU."""
    return jax.default_backend() == "cpu"


def compute(precision: Precision) -> Compute:
    """Choose the number type and the attention kernel for a precision, on this host's devices."""
    device = jax.local_devices()[0]
    ampere = _is_ampere_or_later(device)
    has_bfloat16 = ampere or device.platform == "tpu"
    if precision == "float32" or (precision == "auto" and not has_bfloat16):
        return FULL
    return Compute("bfloat16", "cudnn" if ampere else None)


def _is_ampere_or_later(device: Any) -> bool:
    """Return whether this is one of NVIDIA's GPUs that have bfloat16 and fused attention.

    AMD's GPUs give no number as their compute capability.
    """
    major, _, _ = str(getattr(device, "compute_capability", "")).partition(".")
    return major.isdecimal() and int(major) >= 8


class OnEach(dict[Any, T]):
    """A copy of `tree` for each device. A pickle holds one, since it may open on other devices."""

    def __init__(self, tree: T) -> None:
        claim()
        super().__init__((device, jax.device_put(tree, device)) for device in jax.local_devices())
        self.tree = tree

    def __reduce__(self) -> tuple[Any, ...]:
        return OnEach, (self.tree,)


def program(function: Callable[..., R], state: Any, *shapes: tuple[int, ...]) -> Callable[..., R]:
    """Return `function` under jit, for a state and inputs of these shapes.

    Only the latest programs are kept. JAX itself would keep the code for every size that a
    changing model ever had, until the process runs out of mappings.
    """
    state_shapes = tuple(map(np.shape, jax.tree.leaves(state)))
    return _program(function, state_shapes, shapes)


@lru_cache(maxsize=_KEPT_PROGRAMS)
def _program(function: Callable[..., R], *_: object) -> Callable[..., R]:
    """Return `function` under jit. The other arguments are only the cache's key."""
    return jax.jit(partial(function))  # a new object, with which its code is freed


def spread(work: Callable[[Any, T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `work(device, item)` for each item, in order, with several under way at once.

    An accelerator gets two, so that one is prepared while the other runs. A CPU gets one for each
    core: that beats splitting every operation over the cores, and waiting for the slower half.
    """
    claim()
    devices = jax.local_devices()
    remaining = iter(items)
    first_items = list(islice(remaining, 2))
    if len(first_items) < 2:  # not worth starting threads
        for item in first_items:
            yield work(devices[0], item)
        return

    threads = cores() if on_cpu() else 2 * len(devices)
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for device, item in zip(cycle(devices), chain(first_items, remaining)):
            pending.append(pool.submit(work, device, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)
