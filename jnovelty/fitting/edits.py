"""Changes to a model's rows. Only `Rows.take` ever removes one."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain

import numpy as np
from jaxtyping import Shaped

from jnovelty.core import sampling
from jnovelty.core.kept import Kept, agree, filled_in
from jnovelty.core.labels import all_names, main_classes
from jnovelty.core.rows import Keys, Mask, Role, Rows
from jnovelty.fitting import audits
from jnovelty.inference import p_values


def apply_feedback(rows: Rows, given: Rows, listed: bool = False) -> Rows:
    """Apply feedback: the old rows stay in their places, and the new ones follow.

    Feedback overrules the label of the same text. A corrected row keeps its role: it was drawn as
    fairly as before, so it can still calibrate.

    `listed` rows are the lines of a file of `rows`, where a line that was not edited changes
    nothing. Those of the role `audit` correct or join the audit alone, and never teach a class.
    """
    given = as_labelled_next(given, rows)
    is_audit_line = given.of_role(Role.AUDIT)
    audit_lines, lessons = given.take(is_audit_line), given.take(~is_audit_line)
    audit_lines, apart = _audit_rows_apart(rows, audit_lines, lessons, listed)

    labels = rows.labels.copy()
    # Only the rows with a given text can change, and the others may be very many.
    is_named = np.isin(rows.ids, given.ids)
    together, apart = is_named & ~apart, is_named & apart
    labels[together], lessons = _corrected(rows.take(together), lessons)
    labels[apart] = _corrected(rows.take(apart), audit_lines)[0]
    # Feedback that confirms a label has checked it against the classes that came since.
    is_checked = labels != rows.labels if listed else is_named
    labelled_in = np.where(is_checked, rows.labelled_in.max() + 1, rows.labelled_in)
    rows, kept = replace(rows, labels=labels, labelled_in=labelled_in), rows.kept.copy()
    kept[together], new_lessons = _merged(rows.take(together), lessons)
    kept[apart] = _merged(rows.take(apart), audit_lines)[0]
    new_draws = audit_lines.take(~audits.draws_within(audit_lines.ids, rows.ids[apart]))
    new_draws = audits.as_next_audit(new_draws, rows)
    return replace(rows, kept=kept).extended(new_lessons.extended(new_draws))


def as_labelled_next(given: Rows, rows: Rows) -> Rows:
    """Mark the given rows as labelled after all of `rows`, when their classes were known."""
    return replace(given, labelled_in=np.full(len(given), rows.labelled_in.max() + 1, np.uint32))


def _audit_rows_apart(
    rows: Rows, audit_lines: Rows, lessons: Rows, listed: bool
) -> tuple[Rows, Mask]:
    """Return the audit's lines that count, and the audit rows that the other lines leave alone.

    A text can be both an audit row and a row that teaches. Its audit row follows its own line,
    unless only the other line was changed: that correction is then for both.
    """
    is_audit_row = rows.of_role(Role.AUDIT)
    teaching_rows = rows.take(~is_audit_row & np.isin(rows.ids, lessons.ids))
    changed_lessons = _changed_ids(teaching_rows, lessons)
    changed_audit_lines = _changed_ids(rows.take(is_audit_row), audit_lines)
    overruled = np.setdiff1d(changed_lessons, changed_audit_lines)
    audit_lines = audit_lines.take(~np.isin(audit_lines.ids, overruled))
    left_alone = audit_lines.ids
    if listed:  # a line that merely repeats a row corrects nothing
        repeated = np.setdiff1d(np.intersect1d(lessons.ids, teaching_rows.ids), changed_lessons)
        left_alone = np.append(left_alone, repeated)
    return audit_lines, is_audit_row & np.isin(rows.ids, left_alone)


def is_among(ids: Keys, labels: Shaped[np.ndarray, " rows"], rows: Rows) -> Mask:
    """Tell for each of these texts whether one of the rows has it, with the same label."""
    is_named = np.isin(rows.ids, ids)
    held = set(zip(rows.ids[is_named].tolist(), rows.labels[is_named], strict=True))
    return np.array([pair in held for pair in zip(ids.tolist(), labels, strict=True)], bool)


def _changed_ids(rows: Rows, given: Rows) -> Keys:
    """Return the ids of the given rows that give one of the rows' texts a label that it lacks."""
    return given.ids[~is_among(given.ids, given.labels, rows) & np.isin(given.ids, rows.ids)]


def _corrected(rows: Rows, given: Rows) -> tuple[Shaped[np.ndarray, " rows"], Rows]:
    """Return the rows' labels as the given rows correct them, and the given rows that count."""
    wanted = defaultdict(list)
    for row_id, label in zip(given.ids.tolist(), given.labels, strict=True):
        wanted[row_id].append(label)
    repeats = Counter(zip(rows.ids.tolist(), rows.labels, strict=True))
    for row_id, given_labels in wanted.items():
        # If one line of a repeated text was changed, that one counts.
        changed = [label for label in given_labels if repeats[row_id, label] < 2]
        wanted[row_id] = changed or given_labels

    labels = rows.labels.copy()
    for row in np.flatnonzero(np.isin(rows.ids, given.ids)):
        row_id = int(rows.ids[row])
        if labels[row] not in wanted[row_id]:
            labels[row] = min(wanted[row_id])
    pairs = zip(given.ids.tolist(), given.labels, strict=True)
    return labels, given.take(np.array([label in wanted[row_id] for row_id, label in pairs], bool))


def _merged(rows: Rows, given: Rows) -> tuple[Kept, Rows]:
    """Return the rows' kept values with those of the given rows, and the given rows that are new.

    A given row is an old one if it has its text and label, and no other value in a kept column.
    So the same text from another customer is another row.
    """
    kept, is_new = rows.kept.copy(), np.ones(len(given), bool)
    places = defaultdict(list)
    for row in np.flatnonzero(np.isin(rows.ids, given.ids)):
        places[int(rows.ids[row]), rows.labels[row]].append(row)
    for number, key in enumerate(zip(given.ids.tolist(), given.labels, strict=True)):
        values = given.kept[number]
        exact = (row for row in places[key] if set(values) <= set(kept[row]))
        compatible = (row for row in places[key] if agree(values, kept[row]))
        match = next(chain(exact, compatible), None)
        if match is not None:
            kept[match] = filled_in(kept[match], values)
            is_new[number] = False
    return kept, given.take(is_new)


def with_values_of(given: Rows, replaced: Rows) -> Rows:
    """Fill the given rows' empty kept columns from the rows of the same text that they replace."""
    waiting = defaultdict(list)
    for row_id, values in zip(replaced.ids.tolist(), replaced.kept, strict=True):
        if values:
            waiting[row_id].append(values)
    kept = given.kept.copy()
    for row, row_id in enumerate(given.ids.tolist()):
        match = next((values for values in waiting[row_id] if agree(kept[row], values)), None)
        if match is not None:
            waiting[row_id].remove(match)
            kept[row] = filled_in(kept[row], match)
    return replace(given, kept=kept)


def with_holdout(rows: Rows, share: float, seed: int) -> Rows:
    """Mend the held-out split after an edit.

    Duplicates end up on one side, each class has a row to train on, and some rows are left to
    calibrate with.
    """
    labels = main_classes(rows.labels, sorted(all_names(rows.labels)))
    sets = rows.duplicates
    held = np.isin(sets, sets[rows.held_out]) & ~sampling.disputed(labels, sets)
    held &= np.isin(labels, labels[~held])  # a class that is all held out goes back to training
    if not rows.has_names:
        class_has_none = ~np.isin(labels, labels[held])
        extra = sampling.hold_out(labels, sets, share, seed) & class_has_none
        held = _widened_if_too_few(rows, held, held | extra)
    return replace(rows, held_out=held)


def calibrating(rows: Rows, unseen: Mask) -> Mask:
    """Choose the rows that set a fit's threshold, among those that it has not seen.

    Training rows are preferred, and only one of any duplicates counts.
    """
    preferred = unseen & (rows.roles == Role.TRAIN)
    candidates = np.flatnonzero(_widened_if_too_few(rows, preferred, unseen))
    _, first_of_set = np.unique(rows.duplicates[candidates], return_index=True)
    chosen = np.zeros(len(rows), bool)
    chosen[candidates[first_of_set]] = True
    return chosen


def _widened_if_too_few(rows: Rows, preferred: Mask, wider: Mask) -> Mask:
    """Return the preferred rows, unless there are none or only the wider keep the default rate."""
    preferred_count = len(np.unique(rows.duplicates[preferred]))
    wider_count = len(np.unique(rows.duplicates[wider]))
    needed = p_values.rows_needed(p_values.DEFAULT_RATE)
    if preferred_count == 0 or preferred_count < needed <= wider_count:
        return wider
    return preferred
