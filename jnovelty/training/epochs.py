"""Epochs and learning rates around the training step."""

import math
import time
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jnovelty.core import sampling
from jnovelty.core.config import Config, Schedule
from jnovelty.core.errors import InputError
from jnovelty.encoders.bert import Weights
from jnovelty.runtime import hosts, progress
from jnovelty.training import batches, optimiser, placeholders, step
from jnovelty.training.batches import Task
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.head import narrowed, padded
from jnovelty.training.losses import Tuned, of_head
from jnovelty.training.step import Loss, Rates, TrainState

_CHECKPOINT_SECONDS = 300


def fit_head(
    head: Weights,
    embeddings: Float[np.ndarray, "rows width"],
    labels: sampling.Labels,
    config: Config,
) -> Weights:
    task = Task(embeddings.__getitem__, labels)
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
    per_epoch = len(batches.of_epoch(task, size, seed, 0))
    epochs = max(schedule.epochs, math.ceil(schedule.min_steps / per_epoch))
    state: TrainState = step.start(head, blocks)
    done = 0
    if checkpoints:  # they are the leader's, so the hosts need no shared disk
        checkpoints = checkpoints if hosts.is_leader() else None
        done, state = hosts.from_leader(checkpoints.restore(state) if checkpoints else (0, state))
    state, done, total = step.replicated(state), int(done), per_epoch * epochs
    coming = batches.of_run(task, size, seed, epochs, done)
    batch: Any = next(coming, None)
    saved_at, saving_took = time.monotonic(), 0.0

    with progress.bar("training", total, "step", done) as bar:
        for number in range(done, total):
            ramp = float(optimiser.warmed_up(number, total))
            rates = Rates(peak.head * ramp, peak.encoder * ramp, peak.decay)
            state, awaited = step.take_step(objective, state, head, batch, rates, (seed, number))
            batch = next(coming, batch)  # while the devices work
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
