"""Embedding a small model's examples with tuned layers that have not seen them.

Tuning draws each example towards its class, so it would look more familiar than any new text, and
could not calibrate. A large model holds some rows out. A small one can spare none. Its layers are
tuned on all the rows, and once more without each fold, and each row is stored as embedded by the
layers that lacked it. The detector can then leave rows out, as it does on a frozen encoder.
"""

from collections.abc import Iterator

import numpy as np

from jnovelty.core import sampling
from jnovelty.core.rows import Keys, Mask
from jnovelty.fitting.state import ModelState

_FOLDS = 3
_SMALL = 2_000  # examples. With more, the held-out ones are enough to calibrate


def suits(model: ModelState) -> bool:
    """Tell whether a model whose layers are tuned afresh is to be cross-fitted."""
    is_small = model.example_count < _SMALL
    return model.config.tuning.has_prototypes and is_small and not model.has_validation


def folds(duplicates: Keys, labels: sampling.Labels, count: int = _FOLDS) -> Iterator[Mask]:
    """Yield the rows of each fold, with each class dealt out evenly. Duplicates stay together."""
    _, first, set_of_row = np.unique(duplicates, return_index=True, return_inverse=True)
    fold_of_row = sampling.dealt(labels[first], count)[set_of_row]
    for fold in np.unique(fold_of_row):
        yield fold_of_row == fold
