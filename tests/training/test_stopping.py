"""Early stopping, on a head whose loss on other rows falls and then rises."""

import numpy as np
import pytest
from scipy.special import log_softmax

from jnovelty.core.config import Schedule
from jnovelty.training import epochs, head, step
from jnovelty.training.batches import Task
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.losses import of_head
from jnovelty.training.stopping import EarlyStopping

RNG = np.random.default_rng(0)
LABELS = np.arange(70) % 2
VECTORS = (RNG.normal(0, 1, (70, 20)) + 0.5 * LABELS[:, None] - 0.25).astype(np.float32)
START = head.for_embeddings(VECTORS, 2)
PATIENCE = 3


def trained(checkpoints=None, min_steps=0):
    """Train on 32 rows, in two steps an epoch, and stop by the other 38."""
    task = Task(VECTORS[:32].__getitem__, LABELS[:32])
    stopping = EarlyStopping(of_head, Task(VECTORS[32:].__getitem__, LABELS[32:]), PATIENCE)
    schedule = Schedule(epochs=100, min_steps=min_steps, batch_size=16, weight_decay=0)
    rates = step.Rates(0.05, 0.0, 0.0)
    return epochs.run(of_head, START, {}, task, schedule, rates, 0, checkpoints, stopping)


def held_out_loss(params):
    weights = START | {name: np.asarray(array) for name, array in params["head"].items()}
    logits = head.logits(weights, VECTORS[32:])
    return -log_softmax(logits, axis=1)[np.arange(38), LABELS[32:]].mean()


@pytest.fixture
def losses(monkeypatch):
    """The held-out loss after each step that is taken."""
    found, take_step = [], step.take_step

    def recording(*arguments):
        state, loss = take_step(*arguments)
        found.append(held_out_loss(state.params))
        return state, loss

    monkeypatch.setattr(step, "take_step", recording)
    return found


def test_it_keeps_the_best_epoch_and_stops_when_its_patience_ends(losses):
    kept = held_out_loss(trained())
    by_epoch = losses[1::2]
    assert kept == min(by_epoch) < by_epoch[0]
    assert len(by_epoch) == np.argmin(by_epoch) + 1 + PATIENCE


def test_no_epoch_before_the_fewest_steps_is_kept(losses):
    kept = held_out_loss(trained(min_steps=60))
    assert kept == min(losses[59::2]) > min(losses)


def test_a_resumed_run_remembers_its_best_epoch(losses, tmp_path, monkeypatch):
    monkeypatch.setattr(epochs._CheckpointTimer, "is_due", lambda timer, ends_epoch: ends_epoch)
    unbroken = trained()
    steps, save = len(losses), Checkpoints.save

    def save_an_epoch_before_the_end(checkpoints, done, progress):
        if done == steps - 2:
            save(checkpoints, done, progress)

    monkeypatch.setattr(Checkpoints, "save", save_an_epoch_before_the_end)
    checkpoints = Checkpoints(tmp_path / "checkpoints", True, "run")
    trained(checkpoints)
    losses.clear()
    assert held_out_loss(trained(checkpoints)) == held_out_loss(unbroken)
    assert len(losses) == 2
