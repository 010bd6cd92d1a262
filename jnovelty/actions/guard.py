"""Giving a model tests: labelled texts that never teach, and that judge every later change."""

from dataclasses import replace
from numbers import Real

import numpy as np

from jnovelty.actions import erasing, judging, rename
from jnovelty.actions.label_check import check_labels
from jnovelty.core import sampling
from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.history import new_entry
from jnovelty.core.inputs import Labelled, check_size, ids_of, learnable, note_lookalikes, numbered
from jnovelty.core.kept import kept_of
from jnovelty.core.labels import all_names, with_any
from jnovelty.core.notices import notify
from jnovelty.core.rows import Role, Rows, as_rows
from jnovelty.fitting import arrange, edits, withholding
from jnovelty.fitting.cache import RefitCache
from jnovelty.fitting.guard import FEWEST_LOST, Guard
from jnovelty.fitting.refit import refit
from jnovelty.fitting.state import ModelState

_NO_GUARD = "the model has no guard. Give it tests first"


def guard(
    old: ModelState,
    given: Labelled | None = None,
    *,
    max_drop: float | None = None,
    replace_tests: bool = False,
    remove: bool = False,
    force: bool = False,
    cache: RefitCache | None = None,
) -> ModelState:
    """Add tests to the model, or put them in place of its own, set `max_drop`, or `remove` all.

    A test with the text of an earlier one corrects it. If nothing would change, it returns `old`
    itself, so that giving the same tests again does not reset the best version.
    """
    if max_drop is not None and not (isinstance(max_drop, Real) and 0 <= max_drop < 1):
        raise InputError(f"the largest drop is a share, as 0.02 for two points, not {max_drop!r}")
    if remove and (given is not None or max_drop is not None or replace_tests):
        raise InputError("to remove the guard, give no tests and no other setting")
    if replace_tests and given is None:
        raise InputError("give the tests that are to replace the model's")
    if given is None and old.guard is None:
        raise InputError(_NO_GUARD)

    earlier = old.guard.tests if old.guard else old.rows.take(slice(0))
    tests = earlier.take(slice(0)) if remove or replace_tests else earlier
    if given is not None:
        new = edits.with_values_of(_as_tests(old, given, force), earlier)
        tests = tests.take(~np.isin(tests.ids, new.ids)).extended(new)
    has_same_tests = _contents(tests) == _contents(earlier)
    settings = old.guard or Guard(tests)
    max_drop = settings.max_drop if max_drop is None else float(max_drop)
    if has_same_tests and max_drop == settings.max_drop:
        return old

    model = replace(old, guard=replace(settings, max_drop=max_drop))
    entry = new_entry("guard", tests=len(tests), max_drop=max_drop)
    if has_same_tests:
        return judging.judged(old, model.with_change(entry), force=True)
    removed = np.setdiff1d(earlier.ids, tests.ids)
    return judging.as_new_best(
        old, _with_tests(old, model, tests, cache).with_change(entry, removed)
    )


def _contents(tests: Rows) -> set[tuple[object, ...]]:
    return set(zip(tests.ids.tolist(), tests.labels, tests.kept, strict=True))


def _as_tests(model: ModelState, given: Labelled, force: bool) -> Rows:
    """Encode one test for each distinct text, and tell what is unusual about them."""
    if given.roles is not None:  # a file of `rows`, in which a line that was added is feedback
        if not (given.roles == Role.TEST).any():
            raise InputError(
                f"{given.source} lists a model's rows, and no test. To make tests of them, "
                "remove its role column"
            )
        given = given.without(given.roles != Role.TEST, "whose role is not test")
    given = _distinct(erasing.without_erased(learnable(given), model.erased))
    check_size(given.source, len(model.all_rows) + len(given.labels), 0)
    given = rename.with_present_names(model, given)
    note_lookalikes([*model.classes, *given.labels])
    tests = as_rows(model.encoder.encode(given.inputs), given.labels, Role.TEST, kept_of(given))
    if not force:
        check_labels(model, given, tests)
    if not with_any(tests.labels, model.classes).any():
        notify(
            "all-novel",
            f"{given.source}: no label is a class of the model, so every test counts as novel",
        )
    return tests


def _distinct(given: Labelled) -> Labelled:
    """Keep one row of each text, and none of a text that has two different labels."""
    labels = numbered(given.labels, sorted(set(given.labels)))
    is_disputed = sampling.disputed(labels, ids_of(given.inputs))
    if is_disputed.all():
        raise InputError(f"{given.source}: every text has two different labels. Give each one")
    given = given.without(is_disputed, "whose text has two different labels")
    return given.take(np.unique(ids_of(given.inputs), return_index=True)[1])


def _with_tests(
    old: ModelState, model: ModelState, tests: Rows, cache: RefitCache | None
) -> ModelState:
    """Give the model just these tests, and fit it again if that changes which rows teach."""
    if 0 < len(tests) < FEWEST_LOST:
        notify("few-tests", f"with under {FEWEST_LOST} tests, the guard can refuse nothing")
    model = withholding.with_guard_rows(model)
    others = model.rows.take(~model.rows.of_role(Role.TEST))
    guard, teaching = withholding.set_aside(model, others.extended(tests))
    if np.array_equal(teaching.ids, old.rows.ids):
        return replace(old, guard=guard)

    examples = teaching.take(~teaching.of_role(Role.AUDIT))
    emptied = sorted(set(old.classes) - all_names(examples.labels))
    if emptied:
        raise InputError(
            f"the tests repeat every text of {listing(emptied)}, and what repeats a test may not "
            "teach. Give texts that the model was not taught"
        )
    _note_lost_lessons(old, teaching)
    model = arrange.with_rows(replace(model, guard=None, detectors={}), teaching)
    model = arrange.with_new_head(arrange.with_new_gate(replace(model, guard=guard)))
    return refit(model, cache)


def _note_lost_lessons(old: ModelState, teaching: Rows) -> None:
    """Tell what it costs that some of the model's rows are now withheld."""
    is_lost = ~np.isin(old.rows.ids, teaching.ids)
    audited = int((is_lost & old.rows.of_role(Role.AUDIT)).sum())
    if audited:
        notify(
            "audit-spent",
            f"the audit gives up {counted(audited, 'text')} that the tests repeat, since an audit "
            "teaches too",
        )
    if (is_lost & old.is_example).any() and (old.encoder.is_tuned or old.encoder.trains_once):
        notify(
            "trace",
            "the encoder was trained on texts that the tests repeat, which flatters it. "
            "Train it again without them, as `train --from` does for texts",
        )
