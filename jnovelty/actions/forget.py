"""Removing classes, single texts, one customer's rows or the stored traffic from a model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from jnovelty.actions import erasing, intake, judging
from jnovelty.actions.erasing import RowsElsewhere, Where
from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.history import new_entry
from jnovelty.core.inputs import Inputs
from jnovelty.core.kept import as_value, find_column
from jnovelty.core.labels import all_names, renamed, with_any, with_only
from jnovelty.core.notices import notify
from jnovelty.core.rows import Mask, Role, Rows
from jnovelty.detectors.kernel import core_fit
from jnovelty.fitting import arrange, strategies, withholding
from jnovelty.fitting.refit import refit
from jnovelty.fitting.state import ModelState
from jnovelty.runtime.progress import log


def forget(
    old: ModelState,
    labels: Sequence[str] = (),
    *,
    texts: Inputs | None = None,
    where: Sequence[tuple[str, str]] = (),
    traffic: bool = False,
    purge: bool = False,
    force: bool = False,
    elsewhere: RowsElsewhere = list,
) -> ModelState:
    """Remove the rows with these labels, texts or kept values, and with `traffic` the traffic.

    `where` has pairs of a kept column and a value. With `purge` the texts and values are remembered
    as erased, and saving the result deletes the earlier versions. A purge may also name what only
    those versions or a server's capture hold, and with `force` a value that no known row has.
    """
    if not (labels or traffic or where) and texts is None:
        raise InputError("name at least one class to forget, or give texts")
    if where and labels:  # it could mean their rows of that class, or both in full
        raise InputError("forget either classes or the rows that have a value, one at a time")
    if force and not (where and purge):
        raise InputError("--force only goes with --where and --purge")
    elsewhere = cache(elsewhere)
    guarded, old = old, withholding.with_guard_rows(old)
    _check_labels(old, labels, purge, elsewhere)
    rows = old.rows
    is_traffic = rows.of_role(Role.TRAFFIC)
    if traffic and not (is_traffic.any() or purge):
        raise InputError("the model holds no traffic")
    # The pending figures were made from the old rows, and hold their embeddings.
    model = old.with_full_history()

    dropped = _of_labels(old, labels, purge)
    withdrawn = rows.ids[dropped]
    dropped |= is_traffic & traffic
    if where:
        if purge:
            columns = {erasing.find_field(old, name, elsewhere, force) for name, _ in where}
        else:
            columns = {find_column(name, old.config.keep_columns) for name, _ in where}
        selection = _as_where(columns, [as_value(value) for _, value in where])
        dropped |= erasing.find_values(old, selection, purge)
        withdrawn = np.append(withdrawn, selection.ids)
        if purge:
            model = replace(model, erased=erasing.erase_values(model, selection, elsewhere, force))
            erasing.note_if_not_kept(model, selection.column)
            dropped |= _other_rows_of_erased_texts(model, dropped)
    if texts is not None:
        matched = erasing.find_texts(old, texts, dropped)
        if purge:
            model = replace(model, erased=erasing.erase_texts(model, texts, elsewhere))
        else:
            erasing.check_held(old, texts, others_go=bool(dropped.any()))
        dropped |= matched
        withdrawn = np.append(withdrawn, rows.ids[matched])

    still_marked = [label for label in old.config.out_of_scope if label not in labels]
    rows = _without_names(rows.take(~dropped), labels, purge)
    model = arrange.with_rows(arrange.with_out_of_scope(model, still_marked), rows)
    removed = sorted(set(old.classes) - set(model.classes))
    emptied = [name for name in removed if name not in labels]
    if emptied:
        notify("emptied", f"no text of {listing(emptied)} is left, so the class is forgotten too")
    # Neither the texts, their ids nor the values, which would show that they were here.
    entry = new_entry(
        "forget", removed=removed, rows=int(dropped.sum()), purged=purge, labels=list(labels)
    )
    model = model.with_change(entry, withdrawn)
    core_fit.delete_all()  # one of them may rest on what is now forgotten
    model = _fit_without_trace(model, of_texts=texts is not None or bool(where), purge=purge)
    if guarded.guard and not model.guard:
        notify("unguarded", "no test is left, so the model has no guard any more")
    return judging.as_new_best(guarded, model)


def _as_where(columns: set[str], values: list[str]) -> Where:
    if len(columns) > 1:
        raise InputError(f"forget by one column at a time, not by {listing(sorted(columns))}")
    if not all(values):
        raise InputError("give the value whose rows are to be forgotten, and not an empty one")
    return Where(columns.pop(), list(dict.fromkeys(values)))


def _check_labels(
    model: ModelState, labels: Sequence[str], purge: bool, elsewhere: RowsElsewhere
) -> None:
    """Refuse a label that the model does not have or, for a purge, never had."""
    known = {*all_names(model.rows.labels), *model.config.out_of_scope}
    if purge:
        for entry in model.history:
            known.update(entry.get("removed", ()), entry.get("labels", ()))
        if not known.issuperset(labels):
            known.update(*(all_names(rows.labels) for rows in elsewhere()))
    intake.check_known(model, labels, known)


def _of_labels(model: ModelState, labels: Sequence[str], purge: bool) -> Mask:
    """Find the rows that go with these labels, since they have no other.

    The audit rows of a class or an out-of-scope label stay, as novel, unless it is purged. Without
    them the audit would be no fair sample of the traffic. Its tests stay likewise.
    """
    rows = model.rows
    labelled = with_only(rows.labels, labels)
    if purge:
        return labelled
    in_use = with_any(rows.labels, [*model.classes, *model.config.out_of_scope])
    spared = labelled & in_use & rows.of_role(Role.AUDIT, Role.TEST)
    for keeper, role in (("audit", Role.AUDIT), ("guard", Role.TEST)):
        count = int((spared & rows.of_role(role)).sum())
        if count:
            notify(
                f"{keeper}-kept",
                f"the {keeper} keeps {counted(count, 'text')} of what is forgotten, "
                "which now count as novel. To remove those too, forget the label again",
            )
    return labelled & ~spared


def _without_names(rows: Rows, names: Sequence[str], purge: bool) -> Rows:
    """Take the forgotten names from the rows that stay for their other labels."""
    staying = with_any(rows.labels, names) & ~with_only(rows.labels, names)
    if not staying.any():
        return rows
    advice = " To erase such a text, forget it by its text" if purge else ""
    notify(
        "other-labels",
        f"the model keeps {counted(int(staying.sum()), 'row')} of {listing(names)}, "
        f"with only their other labels.{advice}".rstrip("."),
    )
    labels = rows.labels.copy()
    labels[staying] = renamed(labels[staying], lambda name: "" if name in names else name)
    return replace(rows, labels=labels)


def _other_rows_of_erased_texts(model: ModelState, dropped: Mask) -> Mask:
    """Find the rows with no value of their own whose text is now erased, and tell of them."""
    others = model.erased.texts.contains(model.rows.ids) & ~dropped
    if others.any():
        notify(
            "same-text",
            f"also erased {counted(int(others.sum()), 'row')} with one of their texts, and no "
            "value in that column",
        )
    return others


def _fit_without_trace(model: ModelState, of_texts: bool, purge: bool) -> ModelState:
    """Fit the model again, with nothing carried over that was trained on forgotten texts."""
    if purge and model.encoder.is_tuned and (of_texts or model.encoder.static):
        log.info("the encoder has learned from these texts, so it is trained afresh")
        return refit(strategies.learn(model, "retrain", ~model.examples.held_out))
    if purge and (model.encoder.is_tuned or model.encoder.trains_once):
        notify(
            "trace",
            "the encoder was trained on what is now forgotten, and keeps a trace of it. "
            "To remove that too, train a new model without it",
        )
    model = arrange.with_new_gate(model)  # the old one has embeddings of what is forgotten
    if of_texts or purge:
        model = replace(model, detectors={})
    return refit(arrange.with_new_head(model))
