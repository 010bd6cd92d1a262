"""Epochs, batches and learning rates around the training step."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, Shaped

from jnovelty import progress
from jnovelty.config import Config, Schedule
from jnovelty.data import splits
from jnovelty.encoders import batching
from jnovelty.encoders.bert import Weights
from jnovelty.errors import InputError
from jnovelty.training import placeholders, step
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.step import Batch, Rates, TrainState, Tuned

_WARM_UP = 0.1
# Texts are sorted by length within this many batches: little padding, and still well mixed.
_SORTED_BATCHES = 50
_CHECKPOINT_SECONDS = 300


class Task(NamedTuple):
    """The rows to learn from. `fetch` gives the inputs of some, as one array a row."""

    fetch: Callable[[Int[np.ndarray, " batch"]], Shaped[np.ndarray, "batch ..."]]
    lengths: Int[np.ndarray, " rows"]
    labels: splits.Labels


def fit_head(
    head: Weights,
    embeddings: Float[np.ndarray, "rows width"],
    labels: splits.Labels,
    config: Config,
) -> Weights:
    task = Task(embeddings.__getitem__, np.ones(len(labels), np.int32), labels)
    rates = Rates(config.head.learning_rate, 0.0, config.head.weight_decay)
    return head | _run(None, head, {}, task, config.head, rates, config.seed, None)["head"]


def fit_tuned(
    tuned: Tuned,
    head: Weights,
    weights: Weights,
    task: Task,
    config: Config,
    checkpoints: Checkpoints | None,
) -> tuple[Weights, Weights]:
    """The trained head, and the trained blocks of `weights`."""
    schedule = config.tuning
    rates = Rates(
        head=schedule.head_learning_rate or 1 / tuned.shape.width,
        encoder=schedule.learning_rate or 0.04 / tuned.shape.width,
        decay=schedule.weight_decay,
    )
    blocks = {name: weights[name] for name in tuned.blocks}
    start = dict(head)
    if tuned.objective == "placeholder":  # they shape the encoder, and are then dropped
        rng = np.random.default_rng(config.seed)
        start["dummies"] = placeholders.untrained(tuned.shape.width, rng)
    params = _run(tuned, start, blocks, task, schedule, rates, config.seed, checkpoints)
    params["head"].pop("dummies", None)
    return head | params["head"], params["encoder"]


def epoch_batches(task: Task, size: int, seed: int, epoch: int) -> list[Int[np.ndarray, " batch"]]:
    """As many rows as there are, but as many of each class: rows of small classes repeat.

    It depends on nothing else, so a resumed run takes the same steps. Weighing the loss instead
    would not do: gradient clipping takes a rare, heavy row's weight away again.
    """
    rng, count = np.random.default_rng([seed, epoch]), len(task.labels)
    shuffled = rng.permutation(count)
    edges = np.cumsum(1 / np.bincount(task.labels)[task.labels[shuffled]])
    marks = (np.arange(count) + 0.5) * edges[-1] / count
    order = rng.permutation(shuffled[np.searchsorted(edges, marks)])
    # By bucket rather than exact length, so that batches differ between epochs.
    buckets = np.ceil(np.log2(np.maximum(task.lengths[order], batching.bucket(1))))
    order = order[np.lexsort((buckets, np.arange(count) // (size * _SORTED_BATCHES)))]
    return [order[start : start + size] for start in rng.permutation(range(0, count, size))]


def _batch(task: Task, rows: Int[np.ndarray, " batch"], size: int) -> Batch:
    filled = np.resize(rows, size)  # a short batch repeats rows, at no share, to keep its shape
    shares = (np.arange(size) < len(rows)) / np.float32(size)
    return Batch(task.fetch(filled), task.lengths[filled], task.labels[filled], shares)


def _ramp(number: int, total: int) -> float:
    """The learning rate at a step, as a share of its peak."""
    return min((number + 1) / (_WARM_UP * total), (total - number) / ((1 - _WARM_UP) * total), 1.0)


def _run(
    tuned: Tuned | None,
    head: Weights,
    blocks: Weights,
    task: Task,
    schedule: Schedule,
    peak: Rates,
    seed: int,
    checkpoints: Checkpoints | None,
) -> Weights:
    size = schedule.batch_size
    per_epoch = math.ceil(len(task.labels) / size)
    total = per_epoch * max(schedule.epochs, math.ceil(schedule.min_steps / per_epoch))
    state: TrainState = step.start(head, blocks)
    done, state = checkpoints.restore(state) if checkpoints else (0, state)
    state = step.replicated(state)
    saved_at, saving_took = time.monotonic(), 0.0

    with progress.bar("training", total, "step", done) as bar:
        for number in range(done, total):
            epoch, index = divmod(number, per_epoch)
            if index == 0 or number == done:
                batches = epoch_batches(task, size, seed, epoch)
            ramp = _ramp(number, total)
            rates = Rates(peak.head * ramp, peak.encoder * ramp, peak.decay)
            batch = _batch(task, batches[index], size)
            state, loss = step.take_step(tuned, state, head, batch, rates, (seed, number))
            if not math.isfinite(loss):
                raise InputError(
                    f"the loss is {loss} at step {number + 1}. Lower the learning rate"
                )
            bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
            bar.update()

            # After each epoch and every few minutes, but for no more than a tenth of the time.
            waited = time.monotonic() - saved_at
            due = index == per_epoch - 1 or waited > _CHECKPOINT_SECONDS
            if checkpoints and due and waited >= 10 * saving_took:
                checkpoints.save(number + 1, state)
                saving_took = time.monotonic() - saved_at - waited
                saved_at = time.monotonic()
                progress.log.info("checkpoint at step %d of %d, loss %.3f", number + 1, total, loss)
    return jax.tree.map(np.array, state.params)
