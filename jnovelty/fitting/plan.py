"""The plan of rows: which of a model's rows teach a detector, and which calibrate it."""

from dataclasses import dataclass

import numpy as np

from jnovelty.core.rows import Mask, Role, Rows
from jnovelty.detectors.base import Method
from jnovelty.detectors.kernel import ridge
from jnovelty.fitting import edits
from jnovelty.fitting.state import ModelState
from jnovelty.inference.p_values import DEFAULT_RATE, rows_needed

QUICK_FROM = 1_000  # rows. With fewer, a whole refit is quick, and no core is kept
_CORE_GROWTH = 1.25
MOST_LATER = 1_000  # labelled rows outside a large model's core. With more, they join it
_FEWEST_CHOOSING = 100  # rows. With fewer, every example helps to choose the settings


@dataclass(frozen=True, eq=False)
class RowPlan:
    """The part that each row plays in one detector's fit. Every mask is over `ModelState.rows`."""

    taught: Mask  # the labelled rows that it is fitted on
    left_out: Mask  # those of them that it also scores as if it had lacked them
    scored: Mask  # the other rows that it scores once it is fitted
    calibrating: Mask  # known texts whose scores set the threshold
    unseen_examples: Mask  # those that would, were there no audit
    audited: Mask  # the audit's rows that it can score as unseen
    traffic: Mask  # rows that may teach it by a guessed label
    core: Mask | None  # the oldest rows, whose share of the work a later refit can reuse
    choosing: Mask  # the oldest examples, on which it chooses its settings, so that they stay put


def plan_rows(model: ModelState, method: Method) -> RowPlan:
    """Decide the part of each of the model's rows in this method's fit."""
    rows = model.rows
    is_audit, is_traffic = rows.of_role(Role.AUDIT), rows.of_role(Role.TRAFFIC)

    # A detector that can leave rows out learns from them, and still scores each as unseen.
    left_out = np.zeros(len(rows), bool)
    if method.leaves_out and not rows.has_names:
        if not model.has_validation:
            # Leaving out a row proves nothing if the layers that embedded it knew its label.
            left_out |= model.is_example & (rows.held_out | (not model.embeddings_know_labels))
        # An audit's message with two requests would blur a model that has one label a text.
        may_teach = is_audit & (~model.shared_rows | model.has_several_labels)
        left_out |= may_teach & (model.targets >= 0)
        if method.rejects:
            left_out |= may_teach | model.is_out_of_scope

    # With no way to leave them out, audit rows only calibrate. Out-of-scope rows still teach.
    taught = (model.is_example & ~rows.held_out) | left_out
    if method.rejects and not method.leaves_out:
        taught |= model.is_out_of_scope

    # An audit row is no fair test if its duplicate stays in the fit while it is scored.
    always_in_fit = taught & ~left_out
    audited = is_audit & ~np.isin(rows.duplicates, rows.duplicates[always_in_fit])
    traffic = is_traffic & (method.rejects and not model.has_tags)

    # In an audit a text counts as often as it came. Among examples, one of any duplicates counts.
    unseen_examples = edits.calibrating(rows, model.is_example & (rows.held_out | left_out))
    audited_known = audited & (model.targets >= 0)
    has_enough_audit = audited_known.sum() >= rows_needed(DEFAULT_RATE)
    return RowPlan(
        taught=taught,
        left_out=left_out,
        scored=(measuring_rows(model) | is_audit | traffic) & ~left_out,
        calibrating=audited_known if has_enough_audit else unseen_examples,
        unseen_examples=unseen_examples,
        audited=audited,
        traffic=traffic,
        core=_core(model),
        choosing=np.arange(len(rows)) < _oldest_count(model, _FEWEST_CHOOSING),
    )


def measuring_rows(model: ModelState) -> Mask:
    """Find the examples that measure accuracy: the held-out ones, or all of a class with none."""
    held_out = model.is_example & model.rows.held_out
    has_held_out = np.isin(model.targets, model.targets[held_out])
    return model.is_example & (held_out | ~has_held_out) & ~model.rows.of_role(Role.NAME)


def _core(model: ModelState) -> Mask | None:
    """Choose the oldest examples, unless those are all, or in a large model the oldest rows."""
    if is_large(model):
        return large_core(model.rows)
    size = _oldest_count(model, QUICK_FROM)
    if size == model.example_count:
        return None
    return np.arange(len(model.rows)) < size


def is_large(model: ModelState) -> bool:
    """Tell whether the model has more examples than `kernel` solves exactly."""
    return model.example_count > ridge.EXACT_ROWS


def large_core(rows: Rows) -> Mask:
    """Choose the training rows, and the other labelled rows of all but the latest changes."""
    came_later = ~rows.of_role(Role.TRAIN, Role.TRAFFIC)
    changes, sizes = np.unique(rows.labelled_in[came_later], return_counts=True)
    first_outside, outside = 0, 0
    for change, size in zip(changes, sizes, strict=True):
        outside += size
        if outside > MOST_LATER:
            first_outside, outside = change + 1, 0
    return rows.of_role(Role.TRAIN) | (came_later & (rows.labelled_in < first_outside))


def _oldest_count(model: ModelState, fewest: int) -> int:
    """Count the oldest examples, which stay the same until the model has grown by a quarter."""
    size = max(int((model.examples.roles != Role.FEEDBACK).sum()), fewest)
    while size * _CORE_GROWTH < model.example_count:
        size = int(size * _CORE_GROWTH)
    return min(size, model.example_count)
