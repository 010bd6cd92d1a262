"""Epochs and learning rates around the training step."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jnovelty.core import sampling
from jnovelty.core.config import Config, Schedule
from jnovelty.core.errors import InputError
from jnovelty.encoders.bert import Weights
from jnovelty.runtime import hosts, progress
from jnovelty.training import batches, optimiser, placeholders, prototypes, step
from jnovelty.training.batches import Task
from jnovelty.training.checkpoints import Checkpoints, Progress
from jnovelty.training.head import narrowed, padded
from jnovelty.training.losses import Tuned, of_head, of_sigmoid_head
from jnovelty.training.step import Loss, Rates
from jnovelty.training.stopping import Best, EarlyStopping

_CHECKPOINT_SECONDS = 300  # within an epoch, a checkpoint is due after this long


def fit_head(
    head: Weights,
    embeddings: Float[np.ndarray, "rows width"],
    labels: sampling.Labels,
    config: Config,
) -> Weights:
    """Train the head on embeddings that do not change, and return it."""
    task = Task(embeddings.__getitem__, labels)
    rates = Rates(config.head.learning_rate, 0.0, config.head.weight_decay)
    loss = of_sigmoid_head if config.tuning.objective == "sigmoid" else of_head
    params = run(loss, padded(head), {}, task, config.head, rates, config.seed, None)
    return narrowed(head | params["head"], len(head["bias"]))


def fit_tuned(
    tuned: Tuned,
    head: Weights,
    weights: Weights,
    task: Task,
    config: Config,
    checkpoints: Checkpoints | None,
    validation: Task | None = None,
) -> tuple[Weights, Weights]:
    """Train the head with the tuned blocks of `weights`, and return the head and those blocks.

    The loss on any `validation` rows stops the training early.
    """
    schedule = config.tuning
    rates = Rates(
        head=schedule.head_learning_rate or 1 / tuned.shape.outputs,
        encoder=schedule.learning_rate or 0.04 / tuned.shape.width,
        decay=schedule.weight_decay,
        guards=optimiser.PLAIN if config.network == "cnn" else optimiser.USUAL,
    )
    blocks = {name: weights[name] for name in tuned.blocks}
    first_head = dict(head)
    if tuned.objective == "placeholder":  # they shape the encoder, and are then dropped
        rng = np.random.default_rng(config.seed)
        first_head["dummies"] = placeholders.untrained(tuned.shape.outputs, rng)
    stopping = None
    if validation is not None:
        stopping = EarlyStopping(replace(tuned, dropout=0), validation, schedule.patience)
    params = run(
        tuned, first_head, blocks, task, schedule, rates, config.seed, checkpoints, stopping
    )
    params["head"].pop("dummies", None)
    head = head | params["head"]
    if schedule.has_prototypes:
        head = prototypes.as_head(head["kernel"])
    return head, _blended(blocks, params["encoder"], schedule.blend)


def _blended(before: Weights, after: Weights, share: float) -> Weights:
    """Keep a share of each weight's change, and with the rest what the encoder knew before."""
    if share == 1:
        return after
    return jax.tree.map(lambda old, new: np.asarray(old + share * (new - old)), before, after)


def run(
    objective: Loss,
    head: Weights,
    blocks: Weights,
    task: Task,
    schedule: Schedule,
    peak: Rates,
    seed: int,
    checkpoints: Checkpoints | None,
    stopping: EarlyStopping | None = None,
) -> Weights:
    """Train `head` and `blocks` on the task, and return them under "head" and "encoder".

    The learning rates rise to `peak` and then fall. With `stopping` the run's length is not known,
    so they stay at `peak`, and the weights are those of the best epoch from `min_steps` on.
    A loss that is not finite raises `InputError`.
    """
    size = schedule.batch_size
    steps_per_epoch = len(batches.of_epoch(task, size, seed, 0))
    epochs = max(schedule.epochs, math.ceil(schedule.min_steps / steps_per_epoch))
    total = steps_per_epoch * epochs
    state = step.start(head, blocks)
    best = Best.of(state.params, math.inf) if stopping else None
    done, (state, best) = _resume((state, best), checkpoints)
    state = step.replicated(state)
    upcoming = batches.of_run(task, size, seed, epochs, done)
    batch: Any = next(upcoming, None)
    timer = _CheckpointTimer()

    with progress.bar("training", total, "step", done) as bar:
        for number in range(done, total):
            if stopping and best and stopping.has_stopped(best):
                break
            ramp = 1.0 if stopping else float(optimiser.warmed_up(number, total))
            rates = peak._replace(head=peak.head * ramp, encoder=peak.encoder * ramp)
            state, pending = step.take_step(objective, state, head, batch, rates, (seed, number))
            batch = next(upcoming, batch)  # prepared while the devices work
            loss = float(pending)
            done = number + 1
            if not math.isfinite(loss):
                raise InputError(f"the loss is {loss} at step {done}. Lower the learning rate")
            bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
            bar.update()

            ends_epoch = done % steps_per_epoch == 0
            if stopping and best and ends_epoch and done >= schedule.min_steps:
                best = stopping.after_epoch(best, state.params, head, size)
            if checkpoints and hosts.is_leader() and timer.is_due(ends_epoch):
                with timer.saving():
                    checkpoints.save(done, (state, best))
                progress.log.info("checkpoint at step %d of %d, loss %.3f", done, total, loss)
    return jax.tree.map(np.array, best.params if best else state.params)


def _resume(state: Progress, checkpoints: Checkpoints | None) -> tuple[int, Progress]:
    """Return the steps done and the state to go on from, which is `state` without a checkpoint.

    The checkpoints are the leader's, so the hosts need no shared disk.
    """
    if not checkpoints:
        return 0, state
    done = 0
    if hosts.is_leader():
        done, state = checkpoints.restore(state)
    done, state = hosts.from_leader((done, state))
    return int(done), state


class _CheckpointTimer:
    """When to save: after each epoch and every few minutes, but for at most a tenth of the time."""

    def __init__(self) -> None:
        self._last_saved = time.monotonic()
        self._seconds_to_save = 0.0

    def is_due(self, ends_epoch: bool) -> bool:
        """Return whether to save after the step that has just ended."""
        waited = time.monotonic() - self._last_saved
        wanted = ends_epoch or waited > _CHECKPOINT_SECONDS
        return wanted and waited >= 10 * self._seconds_to_save

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Time the block, in which a checkpoint is saved."""
        started = time.monotonic()
        yield
        self._last_saved = time.monotonic()
        self._seconds_to_save = self._last_saved - started
