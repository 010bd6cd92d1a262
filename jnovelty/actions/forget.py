"""Removing whole classes, single texts or the stored traffic from a model."""

from collections.abc import Sequence
from dataclasses import replace

from jnovelty.actions import edit, erasing
from jnovelty.actions.erasing import RowsElsewhere
from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.inputs import Inputs, among
from jnovelty.core.notices import notify
from jnovelty.core.rows import Mask, Role
from jnovelty.fitting import classifier, refit, strategies
from jnovelty.fitting.state import Parts, event
from jnovelty.runtime.progress import log


def forget(
    old: Parts,
    labels: Sequence[str],
    texts: Inputs | None,
    purge: bool,
    traffic: bool,
    elsewhere: RowsElsewhere = list,
) -> Parts:
    """Remove the rows of these labels, those of these texts, and with `traffic` the traffic.

    With `purge` the texts are remembered as erased, and saving the result deletes the earlier
    versions. A purge may also name what only those versions still hold.
    """
    if not (labels or traffic) and texts is None:
        raise InputError("name at least one class to forget, or give texts")
    _check_labels(old, labels, purge, elsewhere)
    rows = old.all_rows
    is_traffic = rows.of_role(Role.TRAFFIC)
    if traffic and not (is_traffic.any() or purge):
        raise InputError("the model holds no traffic")
    named = _of_labels(old, labels, purge)
    dropped = named | (is_traffic & traffic)
    erased = old.erased
    if texts is not None:
        if not len(texts):
            raise InputError("no text to forget was given")
        matched = erasing.matching(old, texts, dropped)
        if purge:
            erasing.check_purgeable(old, texts, elsewhere)
            erased = erased.adding(erasing.ids_with_cut_copies(texts))
        else:
            erasing.check_held(old, texts, others_go=bool(dropped.any()))
        named, dropped = named | matched, dropped | matched

    # The memo and the history's pending figures were made from the old rows, and hold them.
    parts = replace(old, erased=erased, memo={}, history=tuple(old.reports))
    still_marked = [label for label in old.config.out_of_scope if label not in labels]
    parts = edit.with_rows(edit.marking_out_of_scope(parts, still_marked), rows.take(~dropped))
    removed = sorted(set(old.classes) - set(parts.classes))
    emptied = [name for name in removed if name not in labels]
    if emptied:
        notify("emptied", f"no text of {listing(emptied)} is left, so the class is forgotten too")
    # Neither the texts nor their ids, which would show that a text was here.
    entry = event(
        "forget", removed=removed, rows=int(dropped.sum()), purged=purge, labels=list(labels)
    )
    parts = edit.with_change(parts, entry, withdrawn=rows.ids[named])
    return _refitted(parts, of_texts=texts is not None, purge=purge)


def _check_labels(
    parts: Parts, labels: Sequence[str], purge: bool, elsewhere: RowsElsewhere
) -> None:
    """Refuse a label that the model does not have or, for a purge, never had."""
    known = {*parts.classes, *parts.aside.labels, *parts.config.out_of_scope}
    if purge:
        for entry in parts.history:
            known.update(entry.get("removed", ()), entry.get("labels", ()))
        if not known.issuperset(labels):
            known.update(label for rows in elsewhere() for label in rows.labels)
    edit.check_known(parts, labels, known)


def _of_labels(parts: Parts, labels: Sequence[str], purge: bool) -> Mask:
    """Find the rows that go with these labels.

    The audit rows of a class or an out-of-scope label stay, as novel, unless it is purged. Without
    them the audit would be no fair sample of the traffic.
    """
    rows = parts.all_rows
    labelled = among(rows.labels, labels)
    if purge:
        return labelled
    in_use = among(rows.labels, [*parts.classes, *parts.config.out_of_scope])
    spared = labelled & in_use & rows.of_role(Role.AUDIT)
    if spared.any():
        notify(
            "audit-kept",
            f"the audit keeps {counted(int(spared.sum()), 'text')} of what is forgotten, "
            "which now count as novel. To remove those too, forget the label again",
        )
    return labelled & ~spared


def _refitted(parts: Parts, of_texts: bool, purge: bool) -> Parts:
    """Fit the model again, with nothing carried over that was trained on forgotten texts."""
    if of_texts and purge and parts.encoder.is_tuned:
        log.info("the tuned layers have learned from these texts, so they are trained afresh")
        return refit.refitted(strategies.learned(parts, "retrain", ~parts.rows.held_out))
    if purge and (parts.encoder.is_tuned or parts.config.network == "joint"):
        notify(
            "trace",
            "the encoder was trained on what is now forgotten, and keeps a trace of it. "
            "To remove that too, train a new model without it",
        )
    if of_texts or purge:
        parts = replace(parts, detectors={})
    return refit.refitted(classifier.with_new_head(parts))
