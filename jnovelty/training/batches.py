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

# Rows by their numbers, in runs of `Task.shots` that stay together. A filler is -1.
Runs: TypeAlias = Int[np.ndarray, "runs shots"]

_LONG = 128  # tokens. Batches with a longer text have a shape of their own
_ATTENTION_DOUBLES = 1_024  # the cost of a token, in a row of about this many
_TRIED = 16  # the fullest passes, on which the number of rows is chosen


class Task(NamedTuple):
    """The rows to learn from. `fetch` gives their inputs by number, as an array or sequences."""

    fetch: Callable[[Int[np.ndarray, " batch"]], Any]
    labels: sampling.Labels
    lengths: Int[np.ndarray, " rows"] | None = None  # of the sequences
    pass_tokens: int = 2**31  # about the most that a device takes at once
    shots: int = 1  # so many rows of a class come together


class Shape(NamedTuple):
    """How a device takes a batch: in so many passes, each of `rows` by `width` tokens."""

    passes: int
    rows: int
    width: int


def of_run(task: Task, size: int, seed: int, epochs: int, done: int) -> Iterator[Batch]:
    """Yield this host's batches for a whole training run, after the steps that are `done`."""

    def steps() -> Iterator[Runs]:
        for epoch in range(epochs):
            yield from of_epoch(task, size, seed, epoch)

    def is_long(runs: Runs) -> bool:
        return bool(_lengths(task, runs).max() > _LONG)

    shapes = {}
    if task.lengths is not None:
        for long, batches in itertools.groupby(sorted(steps(), key=is_long), is_long):
            shapes[long] = shape_for(task, list(batches), size)
    for runs in itertools.islice(steps(), done, None):
        yield dealt(task, runs, size, shapes.get(is_long(runs)))


def once_through(task: Task, size: int) -> Iterator[Batch]:
    """Yield this host's batches, all of one shape, that together hold each row once."""
    task = task._replace(shots=1)
    count = math.ceil(len(task.labels) / size)
    rows = np.arange(len(task.labels))[:, None]
    batches = [rows[first::count] for first in range(count)]
    shape = None if task.lengths is None else shape_for(task, batches, size)
    for runs in batches:
        yield dealt(task, runs, size, shape)


def of_epoch(task: Task, size: int, seed: int, epoch: int) -> list[Runs]:
    """Draw an epoch's batches of `size` rows.

    They depend on the arguments alone, so a resumed run takes the same steps.
    """
    rng = np.random.default_rng([seed, epoch])
    runs = _balanced_rows(task.labels, rng)[:, None]
    runs_per_batch = size
    if task.shots > 1:
        runs = _runs_by_class(task, runs, rng)
        runs_per_batch = math.ceil(size / task.shots)

    full_batches = len(runs) // runs_per_batch
    if task.lengths is not None and full_batches:
        end = full_batches * runs_per_batch
        runs[:end] = np.concatenate(evenly(task, runs[:end], full_batches))
    starts = rng.permutation(range(0, len(runs), runs_per_batch))
    return [runs[start : start + runs_per_batch] for start in starts]


def _balanced_rows(labels: sampling.Labels, rng: np.random.Generator) -> Int[np.ndarray, " rows"]:
    """Draw as many rows as there are, but as many of each class: rows of small classes repeat.

    Weighing the loss instead would not do: gradient clipping takes a rare, heavy row's weight
    away again.
    """
    count = len(labels)
    shuffled = rng.permutation(count)
    # Each class covers the same length of a line, on which evenly spaced marks pick the rows.
    edges = np.cumsum(1 / np.bincount(labels)[labels[shuffled]])
    marks = (np.arange(count) + 0.5) * edges[-1] / count
    return rng.permutation(shuffled[np.searchsorted(edges, marks)])


def _runs_by_class(task: Task, rows: Int[np.ndarray, "rows 1"], rng: np.random.Generator) -> Runs:
    """Sort the rows by class, cut them into runs of `task.shots`, and shuffle the runs."""
    class_order = rng.permutation(len(rows))
    by_class = rows[np.argsort(class_order[task.labels[rows[:, 0]]], kind="stable")]
    count = math.ceil(len(rows) / task.shots)
    return rng.permutation(np.resize(by_class, (count, task.shots)))


def _lengths(task: Task, rows: Int[np.ndarray, "*shape"]) -> Int[np.ndarray, "*shape"]:
    """Count each row's tokens. A filler has none, and a row that is no sequence has one."""
    lengths = 1 if task.lengths is None else task.lengths[rows]
    return np.where(rows < 0, 0, lengths)


def evenly(task: Task, runs: Runs, parts: int) -> Int[np.ndarray, "parts each shots"]:
    """Deal the runs into parts with about as many tokens each.

    In each round, the longest of the next runs goes to the part with the fewest tokens.
    """
    if parts == 1:
        return runs[None]
    lengths = _lengths(task, runs).sum(axis=1)
    tokens = np.zeros(parts, int)
    rounds = []
    for longest_first in np.argsort(-lengths, kind="stable").reshape(-1, parts):
        fullness_ranks = np.argsort(np.argsort(tokens, kind="stable"))
        run_of_part = longest_first[fullness_ranks]
        rounds.append(run_of_part)
        tokens += lengths[run_of_part]
    return runs[np.transpose(rounds)]


def _split_into_passes(
    task: Task, runs: Runs, size: int, passes: int
) -> Int[np.ndarray, "parts texts"]:
    """Split a batch into the passes of all devices, filled up to the size of a whole batch."""
    parts = jax.device_count() * passes
    texts = max(2 * parts, size)  # some losses need a pair in each pass
    runs_per_part = math.ceil(texts / (parts * task.shots))
    fillers = parts * runs_per_part - len(runs)
    filled = np.pad(runs, ((0, fillers), (0, 0)), constant_values=-1)
    return evenly(task, filled, parts).reshape(parts, -1)


def _pack(lengths: Int[np.ndarray, " texts"], rows: int) -> batching.Plan:
    """Pack texts into so many rows. The longest text that is left goes to the emptiest row."""
    heap: list[tuple[int, int, list[int]]] = [(0, row, []) for row in range(rows)]
    for text in np.argsort(-lengths, kind="stable").tolist():
        tokens, row, texts = heap[0]
        heapq.heapreplace(heap, (tokens + int(lengths[text]), row, [*texts, text]))
    most_tokens = max(heap)[0]
    width = math.ceil(most_tokens / 4) * 4
    return batching.Plan([texts for _, _, texts in heap], width)


def shape_for(task: Task, batches: list[Runs], size: int) -> Shape:
    """Return the cheapest shape that holds any of these batches."""
    passes = _count_passes(task, batches, size)
    pass_lengths = np.concatenate(
        [_lengths(task, _split_into_passes(task, runs, size, passes)) for runs in batches]
    )
    fullest = pass_lengths[np.argsort(pass_lengths.sum(axis=1))[-_TRIED:]]
    with_longest_text = pass_lengths[pass_lengths.max(axis=1).argmax()]
    tried = [*fullest, with_longest_text]

    def cost(rows: int) -> float:
        width = max(_pack(lengths, rows).width for lengths in tried)
        return rows * width * (1 + width / _ATTENTION_DOUBLES)

    texts_per_pass = pass_lengths.shape[1]
    rows = min(range(1, texts_per_pass + 1), key=cost)
    width = max(_pack(lengths, rows).width for lengths in pass_lengths)
    return Shape(passes, rows, width)


def _count_passes(task: Task, batches: list[Runs], size: int) -> int:
    """Count the passes that a device needs for the fullest batch, as far as its texts allow."""
    tokens = max(int(_lengths(task, runs).sum()) for runs in batches) / jax.device_count()
    fewest_texts = 2 if task.shots == 1 else episodes.WAYS * task.shots
    most_passes = max(1, size // jax.device_count() // fewest_texts)
    return min(math.ceil(tokens / task.pass_tokens), most_passes)


def dealt(task: Task, runs: Runs, size: int, shape: Shape | None) -> Batch:
    """Fetch this host's share of a batch, with leading axes for its devices and their passes."""
    all_passes = _split_into_passes(task, runs, size, shape.passes if shape else 1)
    local_passes = np.split(all_passes, jax.process_count())[jax.process_index()]
    fetched = [_fetch_pass(task, rows, size, shape) for rows in local_passes]

    def stack(*fields: np.ndarray) -> np.ndarray:
        return np.stack(fields).reshape(jax.local_device_count(), -1, *fields[0].shape)

    return jax.tree.map(stack, *fetched)


def _fetch_pass(
    task: Task, rows: Int[np.ndarray, " texts"], size: int, shape: Shape | None
) -> Batch:
    """Fetch the rows of one pass, packed if there is a `shape`.

    Fillers have no share of the loss, and no tokens.
    """
    inputs = task.fetch(np.where(rows < 0, rows.max(), rows))
    layout = None
    if shape:
        lengths = _lengths(task, rows)
        plan = _pack(lengths, shape.rows)._replace(width=shape.width)
        sequences = [sequence[:length] for sequence, length in zip(inputs, lengths, strict=True)]
        inputs, layout = batching.assemble(plan, sequences)
        rows = rows[plan.members]
    shares = (rows >= 0) / np.float32(size)
    return Batch(inputs, task.labels[rows], shares, layout)
