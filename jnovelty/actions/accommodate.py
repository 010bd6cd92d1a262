"""Learning from feedback: new classes, further examples of old ones, and corrections."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
from jaxtyping import UInt8

from jnovelty.actions import edit, erasing, forgetting, intake
from jnovelty.core import sampling
from jnovelty.core.config import TuneLayers
from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.inputs import Labelled, among, check_size, learnable, note_lookalikes
from jnovelty.core.notices import notify
from jnovelty.core.rows import Keys, Mask, Role, Rows, roles_of
from jnovelty.fitting import classifier, edits, refit, strategies
from jnovelty.fitting.state import Parts, event


def accommodate(
    old: Parts,
    feedback: Labelled,
    strategy: str,
    tune_layers: TuneLayers | None = None,
    max_drop: float | None = None,
    out_of_scope: Sequence[str] = (),
    restore_erased: bool = False,
) -> Parts:
    """Return the model that also knows the feedback. Its last history entry is the report.

    Texts that were erased are left out, unless it is to `restore_erased` ones.
    """
    if max_drop is not None and not (isinstance(max_drop, Real) and 0 <= max_drop < 1):
        raise InputError(f"the largest drop is a share, as 0.02 for two points, not {max_drop!r}")
    parts = strategies.configured(old, strategy, tune_layers)
    feedback = learnable(_without_plain_traffic(feedback))
    if restore_erased:
        restored = erasing.ids_with_cut_copies(feedback.inputs)
        parts = replace(parts, erased=parts.erased.without(restored))
    feedback = erasing.without_erased(feedback, parts.erased)
    parts = edit.with_out_of_scope(parts, out_of_scope, feedback.labels)
    parts, fed, corrected = with_feedback(parts, feedback)
    if lost := set(old.classes) - set(parts.classes):  # they are out of scope now
        parts = classifier.with_new_head(replace(parts, detectors={}))
    added = [name for name in parts.classes if name not in old.classes]
    intake.note_catch_alls(added)
    if fed.any() or strategy in ("instant", "retrain"):
        chosen = strategies.rows_for(parts, strategy, fed, len(old.classes) - len(lost))
        parts = strategies.learned(parts, strategy, chosen)
    elif not (len(corrected) or lost) and len(parts.all_rows) == len(old.all_rows):
        raise InputError("the feedback holds no text that may be trained on. Give new texts")
    parts = refit.refitted(parts)
    intake.note_rivals(parts, added)
    accuracy = forgetting.old_accuracy(old, parts)
    if max_drop is not None:
        forgetting.check_drop(accuracy, strategy, max_drop)
    report = event(
        "accommodate",
        strategy=strategy,
        rows=len(feedback.labels),
        added=added,
        corrected=len(corrected),
        old_class_accuracy=accuracy,
    )
    parts = replace(parts, history=tuple(forgetting.lightened(old.history)))
    return edit.with_change(parts, report, withdrawn=corrected)


def _without_plain_traffic(feedback: Labelled) -> Labelled:
    """Drop the traffic lines of a file of `rows` that still have no label, as is their due."""
    unlabelled = np.array([not label.strip() for label in feedback.labels], bool)
    return feedback.take(~(unlabelled & (roles_of(feedback) == Role.TRAFFIC)))


def _roles_in(old: Parts, feedback: Labelled) -> UInt8[np.ndarray, " rows"]:
    """Return the role of each row, should the model lack it. Traffic with a label is feedback."""
    roles = roles_of(feedback)
    kept_roles = [Role.AUDIT] if old.rows.has_names else [Role.AUDIT, Role.TRAIN]
    return np.where(np.isin(roles, kept_roles), roles, Role.FEEDBACK).astype(np.uint8)


def with_feedback(old: Parts, feedback: Labelled) -> tuple[Parts, Mask, Keys]:
    """The model with these `learnable` rows, not yet learned.

    Also which rows of its classes may be learned, and the id of each corrected row.
    """
    source, names = feedback.source, {*old.classes, *feedback.labels}
    check_size(source, len(old.all_rows) + len(feedback.labels), len(names))
    if len(names) > len(old.classes):
        note_lookalikes(names)
    given = replace(edit.as_lessons(old, feedback, Role.FEEDBACK), roles=_roles_in(old, feedback))
    lessons = given.take(~given.of_role(Role.AUDIT))
    intake.note_unread(source, old.encoder, given, old.config)
    before = old.all_rows.take(~_superseded(old, given, source))
    every = edits.with_feedback(before, given, listed=feedback.roles is not None)
    if emptied := sorted(set(old.classes) - set(every.labels[~every.of_role(Role.AUDIT)])):
        raise InputError(
            f"{source} relabels every training text of {listing(emptied)}. "
            "Rename or forget that class, or leave it a text"
        )
    parts = edit.with_rows(old, every)
    rows, kept = parts.rows, len(set(old.classes) & set(parts.classes))
    intake.note_single_examples(parts.targets, rows.copies, parts.classes, kept)
    disputed = rows.copies[sampling.disputed(parts.targets, rows.copies)]
    if (numbers := np.sort(feedback.numbers[np.isin(given.copies, disputed)])).size:
        notify(
            "disputed",
            f"{source}: the encoder cannot tell {counted(len(numbers), 'text')} from one with "
            f"another label (row {listing(numbers.tolist())}). Each label is kept. Only the very "
            "same text corrects a row",
        )
    fed, sets = np.isin(rows.ids, lessons.ids), parts.rows.duplicates
    held_before = np.isin(sets, sets[np.isin(rows.ids, old.rows.ids[old.rows.held_out])])
    if guarded := int((fed & held_before & parts.rows.held_out).sum()):
        notify(
            "held-out",
            f"{source}: {counted(guarded, 'text')} already held out, or nearly the same as one "
            "that is. They take these labels but stay held out, to keep the false-alarm rate true",
        )
    corrected = before.ids[every.labels[: len(before)] != before.labels]
    return parts, fed & ~rows.held_out, corrected


def _superseded(old: Parts, given: Rows, source: str) -> Mask:
    """Traffic that gets a label, and audit rows that start a class, become feedback."""
    rows, new = old.all_rows, ~among(given.labels, [*old.classes, *old.config.out_of_scope])
    staying = given.ids[given.of_role(Role.AUDIT)]  # they have a line of their own in the file
    leaving = rows.of_role(Role.AUDIT) & np.isin(rows.ids, np.setdiff1d(given.ids[new], staying))
    if leaving.any():
        notify(
            "audit-spent",
            f"{source}: {counted(int(leaving.sum()), 'text')} of the audit now teach a new class, "
            "and leave the audit. Its promises cover that class only after another audit",
        )
    return leaving | (rows.of_role(Role.TRAFFIC) & np.isin(rows.ids, given.ids))
