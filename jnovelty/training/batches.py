"""Which rows each step of a run takes, and how they are dealt to the devices.

Texts are packed, and every batch has about as many tokens. So a run has little padding, and one
shape to compile, or two if it has long texts too.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jaxtyping import Int

from jnovelty.core import sampling
from jnovelty.encoders import batching
from jnovelty.training import episodes
from jnovelty.training.step import Batch

# Rows by their numbers, in runs that stay together. A filler is -1.
Runs: TypeAlias = Int[np.ndarray, "runs shots"]

_LONG = 128  # tokens. Batches with a longer text have a shape of their own
_ATTENTION_DOUBLES = 1_024  # the cost of a token, in a row of about this many
_TRIED = 16  # passes, on which the number of rows is chosen


class Task(NamedTuple):
    """The rows to learn from. `fetch` gives the inputs of some: an array, or else sequences."""

    fetch: Callable[[Int[np.ndarray, " batch"]], Any]
    labels: sampling.Labels
    lengths: Int[np.ndarray, " rows"] | None = None  # of the sequences
    pass_tokens: int = 2**31  # about the most that a device takes at once
    shots: int = 1  # so many rows of a class come together


class Shape(NamedTuple):
    passes: int
    rows: int
    width: int


def of_epoch(task: Task, size: int, seed: int, epoch: int) -> list[Runs]:
    """As many rows as there are, but as many of each class: rows of small classes repeat.

    It depends on nothing else, so a resumed run takes the same steps. Weighing the loss instead
    would not do: gradient clipping takes a rare, heavy row's weight away again.
    """
    rng, count = np.random.default_rng([seed, epoch]), len(task.labels)
    shuffled = rng.permutation(count)
    edges = np.cumsum(1 / np.bincount(task.labels)[task.labels[shuffled]])
    marks = (np.arange(count) + 0.5) * edges[-1] / count
    runs = rng.permutation(shuffled[np.searchsorted(edges, marks)])[:, None]
    if task.shots > 1:
        by_class = runs[np.argsort(rng.permutation(count)[task.labels[runs[:, 0]]], kind="stable")]
        runs = rng.permutation(np.resize(by_class, (-(-count // task.shots), task.shots)))
        size = -(-size // task.shots)
    if task.lengths is not None and (full := len(runs) // size):
        runs[: full * size] = np.concatenate(evenly(task, runs[: full * size], full))
    return [runs[start : start + size] for start in rng.permutation(range(0, len(runs), size))]


def _lengths(task: Task, rows: Int[np.ndarray, "*shape"]) -> Int[np.ndarray, "*shape"]:
    return np.where(rows < 0, 0, 1 if task.lengths is None else task.lengths[rows])


def evenly(task: Task, runs: Runs, parts: int) -> Int[np.ndarray, "parts each shots"]:
    """In each round, the longest of the next runs goes to the part with the fewest tokens."""
    if parts == 1:
        return runs[None]
    lengths, sums, rounds = _lengths(task, runs).sum(axis=1), np.zeros(parts, int), []
    for chosen in np.argsort(-lengths, kind="stable").reshape(-1, parts):
        rounds.append(chosen[np.argsort(np.argsort(sums, kind="stable"))])
        sums += lengths[rounds[-1]]
    return runs[np.transpose(rounds)]


def _passes(task: Task, runs: Runs, size: int, passes: int) -> Int[np.ndarray, "parts texts"]:
    """Those of all devices, filled up to the size of a whole batch."""
    parts = jax.device_count() * passes
    each = -(-max(2 * parts, size) // (parts * task.shots))  # some losses need a pair
    filled = np.pad(runs, ((0, parts * each - len(runs)), (0, 0)), constant_values=-1)
    return evenly(task, filled, parts).reshape(parts, -1)


def _packed(lengths: Int[np.ndarray, " texts"], rows: int) -> tuple[list[list[int]], int]:
    """The texts of each row, and the width that they take. The longest goes to the emptiest."""
    heap: list[tuple[int, int, list[int]]] = [(0, row, []) for row in range(rows)]
    for at in np.argsort(-lengths, kind="stable").tolist():
        used, row, members = heap[0]
        heapq.heapreplace(heap, (used + int(lengths[at]), row, [*members, at]))
    return [members for *_, members in heap], -(-max(heap)[0] // 4) * 4


def shape_for(task: Task, batches: list[Runs], size: int) -> Shape:
    """The cheapest that holds any of these batches."""
    tokens = max(int(_lengths(task, runs).sum()) for runs in batches) / jax.device_count()
    fewest = 2 if task.shots == 1 else episodes.WAYS * task.shots  # texts that a pass needs
    most = max(1, size // jax.device_count() // fewest)
    passes = min(math.ceil(tokens / task.pass_tokens), most)
    every = np.concatenate([_lengths(task, _passes(task, runs, size, passes)) for runs in batches])
    tried = [*every[np.argsort(every.sum(axis=1))[-_TRIED:]], every[every.max(axis=1).argmax()]]

    def cost(rows: int) -> float:
        width = max(_packed(own, rows)[1] for own in tried)
        return rows * width * (1 + width / _ATTENTION_DOUBLES)

    rows = min(range(1, every.shape[1] + 1), key=cost)
    return Shape(passes, rows, max(_packed(own, rows)[1] for own in every))


def dealt(task: Task, runs: Runs, size: int, shape: Shape | None) -> Batch:
    """This host's share of a batch. Fillers have no share of the loss, and no tokens."""
    passes = _passes(task, runs, size, shape.passes if shape else 1)
    own = np.split(passes, jax.process_count())[jax.process_index()]

    def one(rows: Int[np.ndarray, " texts"]) -> Batch:
        inputs, layout = task.fetch(np.where(rows < 0, rows.max(), rows)), None
        if shape:
            lengths = _lengths(task, rows)
            plan = batching.Plan(_packed(lengths, shape.rows)[0], shape.width)
            cut = [sequence[:length] for sequence, length in zip(inputs, lengths, strict=True)]
            (inputs, layout), rows = batching.assemble(plan, cut), rows[plan.members]
        return Batch(inputs, task.labels[rows], (rows >= 0) / np.float32(size), layout)

    def stacked(*fields: np.ndarray) -> np.ndarray:
        return np.stack(fields).reshape(jax.local_device_count(), -1, *fields[0].shape)

    return jax.tree.map(stacked, *map(one, own))


def of_run(task: Task, size: int, seed: int, epochs: int, done: int) -> Iterator[Batch]:
    """Those that follow the steps that are `done`."""

    def steps() -> Iterator[Runs]:
        return (runs for epoch in range(epochs) for runs in of_epoch(task, size, seed, epoch))

    def is_long(runs: Runs) -> bool:
        return bool(_lengths(task, runs).max() > _LONG)

    shapes = {}
    if task.lengths is not None:
        kinds = itertools.groupby(sorted(steps(), key=is_long), is_long)
        shapes = {long: shape_for(task, list(own), size) for long, own in kinds}
    for runs in itertools.islice(steps(), done, None):
        yield dealt(task, runs, size, shapes.get(is_long(runs)))
