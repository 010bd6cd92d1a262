"""Epochs, batches and learning rates around the training step."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, Shaped

from jnovelty import hosts, progress
from jnovelty.core import sampling
from jnovelty.core.config import Config, Schedule
from jnovelty.core.errors import InputError
from jnovelty.encoders import batching
from jnovelty.encoders.bert import Weights
from jnovelty.training import optimiser, placeholders, step
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.head import narrowed, padded
from jnovelty.training.losses import Tuned, of_head
from jnovelty.training.step import Batch, Loss, Rates, TrainState

# Texts are sorted by length within this many batches: little padding, and still well mixed.
_SORTED_BATCHES = 50
_CHECKPOINT_SECONDS = 300


class Task(NamedTuple):
    """The rows to learn from. `fetch` gives the inputs of some, padded to so many tokens."""

    fetch: Callable[[Int[np.ndarray, " batch"], int], Shaped[np.ndarray, "batch ..."]]
    lengths: Int[np.ndarray, " rows"]
    labels: sampling.Labels
    pass_tokens: int = 2**31  # the most that a device takes at once


def fit_head(
    head: Weights,
    embeddings: Float[np.ndarray, "rows width"],
    labels: sampling.Labels,
    config: Config,
) -> Weights:
    task = Task(lambda rows, _: embeddings[rows], np.ones(len(labels), np.int32), labels)
    rates = Rates(config.head.learning_rate, 0.0, config.head.weight_decay)
    trained = run(of_head, padded(head), {}, task, config.head, rates, config.seed, None)["head"]
    return narrowed(head | trained, len(head["bias"]))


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
        head=schedule.head_learning_rate or 1 / tuned.shape.outputs,
        encoder=schedule.learning_rate or 0.04 / tuned.shape.width,
        decay=schedule.weight_decay,
    )
    blocks = {name: weights[name] for name in tuned.blocks}
    start = dict(head)
    if tuned.objective == "placeholder":  # they shape the encoder, and are then dropped
        rng = np.random.default_rng(config.seed)
        start["dummies"] = placeholders.untrained(tuned.shape.outputs, rng)
    params = run(tuned, start, blocks, task, schedule, rates, config.seed, checkpoints)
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
    lengths, length_of = np.unique(task.lengths[order], return_inverse=True)
    buckets = np.array([batching.bucket(length) for length in lengths.tolist()])[length_of]
    order = order[np.lexsort((buckets, np.arange(count) // (size * _SORTED_BATCHES)))]
    return [order[start : start + size] for start in rng.permutation(range(0, count, size))]


def dealt(task: Task, rows: Int[np.ndarray, " batch"], size: int) -> Batch:
    """This host's share of a batch. Rows repeat, at no share of the loss, to fill its shape."""
    width = batching.bucket(int(task.lengths[rows].max()))
    each = max(2, -(-size // jax.device_count()))  # some losses need a pair
    passes = -(-each // max(2, task.pass_tokens // width))
    shape = jax.process_count(), jax.local_device_count(), passes, -(-each // passes)
    places = np.arange(math.prod(shape)).reshape(shape)[jax.process_index()]
    own, shares = rows[places % len(rows)], (places < len(rows)) / np.float32(size)
    inputs = task.fetch(own.ravel(), width)
    inputs = inputs.reshape(own.shape + inputs.shape[1:])
    return Batch(inputs, task.lengths[own], task.labels[own], shares)


def _batches(task: Task, size: int, seed: int, first: int) -> Iterator[Batch]:
    """From this step on, without end."""
    start, skipped = divmod(first, math.ceil(len(task.labels) / size))
    epochs = (epoch_batches(task, size, seed, epoch) for epoch in itertools.count(start))
    for rows in itertools.islice(itertools.chain.from_iterable(epochs), skipped, None):
        yield dealt(task, rows, size)


def run(
    objective: Loss,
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
    done = 0
    if checkpoints:  # they are the leader's, so the hosts need no shared disk
        checkpoints = checkpoints if hosts.is_leader() else None
        done, state = hosts.from_leader(checkpoints.restore(state) if checkpoints else (0, state))
    state, batches = step.replicated(state), _batches(task, size, seed, done := int(done))
    batch = next(batches)
    saved_at, saving_took = time.monotonic(), 0.0

    with progress.bar("training", total, "step", done) as bar:
        for number in range(done, total):
            ramp = float(optimiser.warmed_up(number, total))
            rates = Rates(peak.head * ramp, peak.encoder * ramp, peak.decay)
            state, awaited = step.take_step(objective, state, head, batch, rates, (seed, number))
            if number + 1 < total:
                batch = next(batches)  # while the devices work
            loss = float(awaited)
            if not math.isfinite(loss):
                raise InputError(
                    f"the loss is {loss} at step {number + 1}. Lower the learning rate"
                )
            bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
            bar.update()

            # After each epoch and every few minutes, but for no more than a tenth of the time.
            waited = time.monotonic() - saved_at
            due = (number + 1) % per_epoch == 0 or waited > _CHECKPOINT_SECONDS
            if checkpoints and due and waited >= 10 * saving_took:
                checkpoints.save(number + 1, state)
                saving_took = time.monotonic() - saved_at - waited
                saved_at = time.monotonic()
                progress.log.info("checkpoint at step %d of %d, loss %.3f", number + 1, total, loss)
    return jax.tree.map(np.array, state.params)
