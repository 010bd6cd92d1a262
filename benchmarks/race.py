"""Time contenders in turns, each in a process of its own."""

import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from typing import Any, NamedTuple

# Long enough for the last contender's threads to stop spinning.
_SETTLE_SECONDS = 0.2
_run: Callable[[], Any]


class Contender(NamedTuple):
    """Says what to time, and how often.

    `maker` is "module.function". Called on `arguments`, it gives the function to time. That gives
    its output, or a function that computes the output off the clock.
    """

    maker: str
    arguments: tuple[Any, ...]
    rounds: int
    warm_up: bool = True  # one more run first, which is reported apart


def _prepare(contender: Contender) -> None:
    global _run
    module, name = contender.maker.split(".")
    _run = getattr(import_module(module), name)(*contender.arguments)


def _timed() -> tuple[float, Any, float]:
    start = time.perf_counter()
    output = _run()
    seconds = time.perf_counter() - start
    output = output() if callable(output) else output
    whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return seconds, output, max(resource.getrusage(who).ru_maxrss for who in whose) * 1024 / 1e9


def process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))


def race(contenders: dict[str, Contender]) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
    """Time the contenders in turns, and return each one's figures and its last output."""
    runs: dict[str, list[tuple[float, Any, float]]] = {name: [] for name in contenders}
    with ExitStack() as stack:
        workers = {name: stack.enter_context(process()) for name in contenders}
        for name, contender in contenders.items():
            workers[name].submit(_prepare, contender).result()
        for turn in range(1 + max(contender.rounds for contender in contenders.values())):
            for name, contender in contenders.items():
                if turn < contender.rounds + contender.warm_up:
                    time.sleep(_SETTLE_SECONDS)
                    runs[name].append(workers[name].submit(_timed).result())
    figures = {name: _summary(runs[name], contenders[name].warm_up) for name in runs}
    last_outputs = {name: runs[name][-1][1] for name in runs}
    return figures, last_outputs


def _summary(runs: list[tuple[float, Any, float]], warm_up: bool) -> dict[str, Any]:
    seconds = [run[0] for run in runs]
    steady = seconds[warm_up:]
    median = statistics.median(steady)
    return {
        "median": median,
        "least": min(steady),
        "most": max(steady),
        "compiling": max(seconds[0] - median, 0) if warm_up else None,
        "peak_gb": runs[-1][2],
        "seconds": seconds,
    }
