"""Early stopping: keep the weights with the lowest loss on rows that no gradient sees."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from jnovelty.encoders.bert import Weights
from jnovelty.runtime.progress import log
from jnovelty.training import batches, step
from jnovelty.training.batches import Task
from jnovelty.training.step import Loss


class Best(NamedTuple):
    """The best epoch so far. It holds only arrays, so that a checkpoint can hold it."""

    params: Weights
    loss: Float[np.ndarray, ""]
    epochs_since: Int[np.ndarray, ""]

    @classmethod
    def of(cls, params: Weights, loss: float) -> "Best":
        """Record an epoch that has just ended. The weights are copied: a step consumes its own."""
        copied = jax.tree.map(np.array, params)
        return cls(copied, np.array(loss, np.float32), np.array(0, np.int32))


class EarlyStopping(NamedTuple):
    """The rule that ends a run once `patience` epochs have not lowered the loss on a task."""

    loss: Loss  # with no dropout
    task: Task
    patience: int

    def after_epoch(self, best: Best, params: Weights, fixed: Weights, batch_size: int) -> Best:
        """Measure the weights that an epoch has left, and return the best epoch."""
        in_order = batches.once_through(self.task, batch_size)
        total = sum(step.measure(self.loss, params, fixed, batch) for batch in in_order)
        loss = total * batch_size / len(self.task.labels)
        log.info("held-out loss %.4f", loss)
        if loss < best.loss:
            return Best.of(params, loss)
        return best._replace(epochs_since=np.array(best.epochs_since + 1, np.int32))

    def has_stopped(self, best: Best) -> bool:
        """Tell whether the patience has run out."""
        return bool(best.epochs_since >= self.patience)
