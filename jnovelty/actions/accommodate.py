"""Learning from feedback: new classes, further examples of old ones, and corrections."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8

from jnovelty.actions import erasing, intake, judging
from jnovelty.actions.label_check import check_labels
from jnovelty.core import sampling
from jnovelty.core.config import TuneLayers
from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.history import new_entry
from jnovelty.core.inputs import Labelled, check_size, ids_of, learnable, note_lookalikes, numbered
from jnovelty.core.kept import kept_of
from jnovelty.core.labels import all_names, with_only
from jnovelty.core.notices import notify
from jnovelty.core.rows import Encoded, Keys, Mask, Role, Rows, as_rows, roles_of
from jnovelty.fitting import arrange, edits, novel_requests, old_accuracy, strategies
from jnovelty.fitting.cache import RefitCache
from jnovelty.fitting.refit import refit
from jnovelty.fitting.state import ModelState


class WithFeedback(NamedTuple):
    """A model that has the feedback's rows, and has yet to learn them."""

    model: ModelState
    trainable: Mask  # the examples that the feedback names, less those that are held out
    corrected: Keys  # the id of each row whose label it changed


def accommodate(
    old: ModelState,
    feedback: Labelled,
    strategy: str = "instant",
    *,
    tune_layers: TuneLayers | None = None,
    max_drop: float | None = None,
    out_of_scope: Sequence[str] = (),
    restore_erased: bool = False,
    force: bool = False,
    cache: RefitCache | None = None,
) -> ModelState:
    """Return the model that also knows the feedback. Its last history entry is the report.

    Rows that were erased are left out, unless it is to `restore_erased` ones. `force` overrules
    the check of the labels, and the guard.
    """
    if max_drop is not None and not (isinstance(max_drop, Real) and 0 <= max_drop < 1):
        raise InputError(f"the largest drop is a share, as 0.02 for two points, not {max_drop!r}")
    model = strategies.configure(old, strategy, tune_layers)
    feedback = learnable(_without_tests(old, _without_plain_traffic(feedback)))
    if restore_erased:
        model = replace(model, erased=erasing.restored(model.erased, feedback))
    feedback = erasing.without_erased(feedback, model.erased)
    model = intake.mark_out_of_scope(model, out_of_scope, feedback.labels)
    model, trainable, corrected = with_feedback(model, feedback, checked=not force)

    strategies.check_labels(model.config, strategy, model.has_several_labels)
    ended = set(old.classes) - set(model.classes)  # they are out of scope now
    if ended:
        model = arrange.with_new_head(replace(model, detectors={}))
    added = [name for name in model.classes if name not in old.classes]
    intake.note_catch_alls(added)
    intake.note_joined_classes(added, old.classes)
    # `sampled` and `finetune` train on the feedback, so they need a row that is not held out.
    # Without one, a correction or an audit's line is still worth saving.
    if trainable.any() or strategy in ("instant", "retrain") or model.encoder.static:
        chosen = strategies.rows_for(model, strategy, trainable, len(old.classes) - len(ended))
        model = strategies.learn(model, strategy, chosen)
    elif not (len(corrected) or ended) and len(model.rows) == len(old.rows):
        raise InputError("the feedback holds no text that may be trained on. Give new texts")
    model = refit(model, cache)
    intake.note_rivals(model, added)

    method, accuracy = old.config.methods[0], old_accuracy.compare_detectors(old, model)
    report = new_entry(
        "accommodate",
        strategy=strategy,
        rows=len(feedback.labels),
        added=added,
        corrected=len(corrected),
        splits=intake.note_splits(old, model),
        old_class_accuracy={method: accuracy, "head": old_accuracy.UNMEASURED},
    )
    if max_drop is not None:
        old_accuracy.check_drop(accuracy, method, max_drop)
    if model.has_several_labels or old.has_several_labels:  # nothing reads such a model's head
        report |= {"old_class_accuracy": {method: accuracy}}
        return judging.judged(old, model.with_change(report, corrected), force)
    heads = old_accuracy.compare_heads(old, model, report["id"])
    if max_drop is not None and strategy != "instant":  # these train the head, so it answers too
        old_accuracy.check_drop(heads.figures(), "head", max_drop)
    model = judging.judged(old, model.with_change(report, corrected), force)
    return old_accuracy.with_head_comparison(model, heads)


def with_feedback(old: ModelState, feedback: Labelled, checked: bool = False) -> WithFeedback:
    """Add `learnable` rows to the model, and correct those of its own that have the same text.

    If they are to be `checked`, labels that look wrong raise a LabelError.
    """
    source, labels = feedback.source, {*old.classes, *all_names(feedback.labels)}
    check_size(source, len(old.rows) + len(feedback.labels), len(labels))
    if len(labels) > len(old.classes):
        note_lookalikes(labels)
    encoded = old.encoder.encode(feedback.inputs)
    if feedback.roles is None:
        encoded = novel_requests.as_labelled(old, encoded, feedback.labels)
    if checked:
        check_labels(old, feedback, encoded)
    given = as_rows(encoded, feedback.labels, Role.FEEDBACK, kept_of(feedback))
    given = replace(given, roles=_roles_in(old, feedback))
    intake.note_unread(source, old.encoder, given, old.config)

    superseded = _superseded(old, given, source)
    before = old.rows.take(~superseded) if superseded.any() else old.rows
    given = edits.with_values_of(given, old.rows.take(superseded))
    after = edits.apply_feedback(before, given, listed=feedback.roles is not None)
    emptied = sorted(set(old.classes) - all_names(after.labels[~after.of_role(Role.AUDIT)]))
    if emptied:
        raise InputError(
            f"{source} relabels every training text of {listing(emptied)}. "
            "Rename or forget that class, or leave it a text"
        )
    corrected = np.flatnonzero(after.labels[: len(before)] != before.labels)
    model = arrange.with_rows(old, _read_as_given(after, corrected, encoded))

    named = np.isin(model.examples.ids, given.ids[~given.of_role(Role.AUDIT)])
    old_classes = len(set(old.classes) & set(model.classes))
    examples = model.examples
    intake.note_single_examples(model.example_members, examples.copies, model.classes, old_classes)
    _note_disputed(model, feedback, given)
    _note_held_out(old, model, named, source)
    if model.encoder.static:  # a table would learn again what it knows, and drift
        is_new = ~np.isin(examples.ids, before.ids)
        named &= is_new | np.isin(examples.ids, before.ids[corrected])
    return WithFeedback(model, named & ~examples.held_out, before.ids[corrected])


def _read_as_given(rows: Rows, corrected: Int[np.ndarray, " corrected"], given: Encoded) -> Rows:
    """Read a corrected row whole again, if only the request that its old label named was read."""
    place_of = {row_id: place for place, row_id in enumerate(given.ids.tolist())}
    places = np.array([place_of[row_id] for row_id in rows.ids[corrected].tolist()], int)
    is_part = [
        part != whole and part in whole
        for part, whole in zip(rows.requests[corrected], given.requests[places], strict=True)
    ]
    if not any(is_part):
        return rows
    return rows.updated(corrected[is_part], given.take(places[is_part]))


def _without_plain_traffic(feedback: Labelled) -> Labelled:
    """Drop the traffic lines of a file of `rows` that still have no label, as is their due."""
    unlabelled = np.array([not label.strip() for label in feedback.labels], bool)
    return feedback.take(~(unlabelled & (roles_of(feedback) == Role.TRAFFIC)))


def _without_tests(old: ModelState, feedback: Labelled) -> Labelled:
    """Drop the tests' lines of a file of `rows`, and tell of those that the model lacks."""
    is_test = roles_of(feedback) == Role.TEST
    if not is_test.any():
        return feedback
    if is_test.all():
        raise InputError(
            f"{feedback.source} lists only tests, which never teach. Give it to `guard`"
        )
    is_unchanged = is_test & edits.is_among(ids_of(feedback.inputs), feedback.labels, old.all_rows)
    feedback = feedback.take(~is_unchanged)
    return feedback.without(is_test[~is_unchanged], "of the role test, which only `guard` takes")


def _roles_in(old: ModelState, feedback: Labelled) -> UInt8[np.ndarray, " rows"]:
    """Return the role of each row, should the model lack it. Traffic with a label is feedback."""
    roles = roles_of(feedback)
    kept_roles = [Role.AUDIT] if old.rows.has_names else [Role.AUDIT, Role.TRAIN]
    return np.where(np.isin(roles, kept_roles), roles, Role.FEEDBACK).astype(np.uint8)


def _superseded(old: ModelState, given: Rows, source: str) -> Mask:
    """Find the rows that become feedback: traffic with a label, and audit rows of a new class."""
    rows = old.rows
    starts_class = ~with_only(given.labels, [*old.classes, *old.config.out_of_scope])
    staying = given.ids[given.of_role(Role.AUDIT)]  # they have a line of their own in the file
    teaching = np.setdiff1d(given.ids[starts_class], staying)
    leaving = rows.of_role(Role.AUDIT) & np.isin(rows.ids, teaching)
    if leaving.any():
        notify(
            "audit-spent",
            f"{source}: {counted(int(leaving.sum()), 'text')} of the audit now teach a new class, "
            "and leave the audit. Its promises cover that class only after another audit",
            rows.texts[leaving],
        )
    return leaving | (rows.of_role(Role.TRAFFIC) & np.isin(rows.ids, given.ids))


def _note_disputed(model: ModelState, feedback: Labelled, given: Rows) -> None:
    """Tell of given texts that the encoder cannot tell from one with another label."""
    copies, labels = model.examples.copies, model.examples.labels
    disputed = copies[sampling.disputed(numbered(labels, sorted(set(labels))), copies)]
    is_disputed = np.isin(given.copies, disputed)
    numbers = np.sort(feedback.numbers[is_disputed])
    if numbers.size:
        notify(
            "disputed",
            f"{feedback.source}: the encoder cannot tell {counted(len(numbers), 'text')} from one "
            f"with another label (row {listing(numbers.tolist())}). Each label is kept. Only the "
            "very same text corrects a row",
            given.texts[is_disputed][np.argsort(feedback.numbers[is_disputed])],
        )


def _note_held_out(old: ModelState, model: ModelState, named: Mask, source: str) -> None:
    """Tell of the named examples that stay held out, as they or their duplicates were before."""
    examples = model.examples
    was_held_out = np.isin(examples.ids, old.examples.ids[old.examples.held_out])
    with_duplicates = np.isin(examples.duplicates, examples.duplicates[was_held_out])
    count = int((named & with_duplicates & examples.held_out).sum())
    if count:
        notify(
            "held-out",
            f"{source}: {counted(count, 'text')} already held out, or nearly the same as one "
            "that is. They take these labels but stay held out, to keep the false-alarm rate true",
            examples.texts[named & with_duplicates & examples.held_out],
        )
