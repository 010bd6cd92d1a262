"""Keeping a guard's tests, and their duplicates, out of the rows that a model is fitted on."""

from dataclasses import replace

import numpy as np

from jnovelty.core.labels import all_names, main_classes
from jnovelty.core.rows import Mask, Role, Rows
from jnovelty.fitting import duplicates, edits
from jnovelty.fitting.guard import Guard
from jnovelty.fitting.state import ModelState


def with_guard_rows(model: ModelState) -> ModelState:
    """Put the guard's rows among the model's own, for an edit that may touch any row.

    Nothing may be fitted on the result until `arrange.with_rows` has set them aside again.
    """
    if model.guard is None:
        return model
    emptied = replace(model.guard, rows=model.guard.rows.take(slice(0)))
    return replace(model, rows=model.all_rows, guard=emptied, is_arranged=False)


def set_aside(model: ModelState, rows: Rows) -> tuple[Guard | None, Rows]:
    """Divide the rows that a model is to have between its guard and its fit.

    Traffic that duplicates a test is dropped, since it has no label to keep. A guard that is left
    with no test ends.
    """
    guard = model.guard
    if guard is None:
        return None, rows
    if len(guard.rows):
        # The tests are as they were, so what taught before goes on teaching.
        tests, withheld = guard.tests, guard.withheld
        is_searched = ~edits.is_among(rows.ids, rows.labels, model.rows)
    else:
        is_test = rows.of_role(Role.TEST)
        tests, withheld, rows = rows.take(is_test), rows.take(slice(0)), rows.take(~is_test)
        is_searched = np.ones(len(rows), bool)
    if not len(tests):
        return None, rows

    is_copy = np.isin(rows.ids, tests.ids) | np.isin(rows.copies, tests.copies)
    is_duplicate = is_copy | _near_copies(rows, is_searched, tests, withheld)
    is_duplicate |= is_searched & np.isin(rows.ids, withheld.ids)
    is_duplicate &= ~rows.of_role(Role.NAME)
    more = rows.take(is_duplicate & ~rows.of_role(Role.TRAFFIC))
    withheld = edits.apply_feedback(withheld, more, listed=True) if len(withheld) else more
    return replace(guard, rows=tests.extended(withheld)), rows.take(~is_duplicate)


def _near_copies(rows: Rows, is_searched: Mask, tests: Rows, withheld: Rows) -> Mask:
    """Find the searched rows that nearly repeat a test of their class, or as traffic any test."""
    both = rows.extended(withheld).extended(tests)
    is_test, is_traffic = both.of_role(Role.TEST), both.of_role(Role.TRAFFIC)
    is_searched = np.pad(is_searched, (0, len(both) - len(rows)))
    classes = main_classes(both.labels, sorted(all_names(both.labels)))
    is_near = np.zeros(len(both), bool)

    def search(chosen: Mask, groups: np.ndarray) -> None:
        if chosen.any():
            keys = duplicates.find(both.take(chosen), groups[chosen])
            is_near[chosen] |= np.isin(keys, keys[is_test[chosen]])

    search(np.isin(classes, np.intersect1d(classes[is_test], classes[is_searched])), classes)
    if (is_traffic & is_searched).any():
        search(is_traffic | is_test, np.zeros_like(classes))
    return (is_near & is_searched)[: len(rows)]
