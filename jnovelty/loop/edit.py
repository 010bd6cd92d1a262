"""What follows any change to a model's rows, and the changes that bring no new ones."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from jnovelty.core import edits
from jnovelty.core.config import load_config
from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.inputs import OUT_OF_SCOPE, Inputs, Labelled, among, note_lookalikes, numbered
from jnovelty.core.notices import notify
from jnovelty.core.rows import Mask, Reading, Role, Rows, as_rows, spelled_id
from jnovelty.encoders.base import encode
from jnovelty.encoders.text import TextEncoder
from jnovelty.loop import classifier, duplicates, intake, refit, strategies, vocabulary
from jnovelty.parts import Parts, event
from jnovelty.progress import log


def with_rows(parts: Parts, rows: Rows) -> Parts:
    """`rows` are all that it now has. The head and detectors are then stale.

    Old classes keep their order, and new ones follow.
    """
    config = parts.config
    aside = rows.of_role(Role.AUDIT, Role.TRAFFIC) | among(rows.labels, config.out_of_scope)
    present = set(rows.labels[~aside])
    kept = [name for name in parts.classes if name in present]
    classes = (*kept, *sorted(present.difference(kept)))
    if len(classes) < 2:
        raise InputError("a model needs two classes or more. Keep more, or train a new one")
    encoder = parts.encoder
    if isinstance(encoder, TextEncoder) and encoder.spelling is not None:
        encoder, rows = vocabulary.learn_again(encoder, rows, ~aside)
    # The user's own validation rows are a sample of what comes, with its share of near-copies.
    sets, free = rows.copies.copy(), aside | (not parts.own_validation)
    if free.any():
        targets = numbered(rows.labels[free], classes)
        sets[free] = duplicates.find(rows.take(free), targets, parts.memo)
    rows = replace(rows, duplicates=sets)
    own = edits.with_holdout(rows.take(~aside), config.holdout, config.seed)
    others = replace(rows, held_out=aside).take(aside)
    return replace(parts, classes=classes, encoder=encoder, rows=own, aside=others)


def as_lessons(parts: Parts, given: Labelled, role: Role) -> Rows:
    """Return the labelled texts as rows of this role, read as the model now reads any text."""
    return as_rows(encode(parts.encoder, given.inputs), given.labels, role)


def with_out_of_scope(parts: Parts, labels: Sequence[str], coming: Iterable[str]) -> Parts:
    """It takes effect with the next `with_rows`, which brings rows with the `coming` labels."""
    present = {*parts.all_rows.labels, *coming}
    intake.note_out_of_scope(labels, present)
    if ended := [name for name in parts.classes if name in labels]:
        notify("out-of-scope", f"{listing(ended)} is no class any more: its rows are out of scope")
    built_in = present.difference(parts.classes) & {OUT_OF_SCOPE}
    return _marking(parts, [*parts.config.out_of_scope, *labels, *built_in])


def _marking(parts: Parts, out_of_scope: Iterable[str]) -> Parts:
    if (labels := tuple(dict.fromkeys(out_of_scope))) == parts.config.out_of_scope:
        return parts
    return replace(parts, config=load_config(parts.config.model_dump(), out_of_scope=labels))


def _check_known(parts: Parts, labels: Sequence[str], others: Iterable[str] = ()) -> None:
    if unknown := sorted(set(labels) - {*parts.classes, *filter(None, others)}):
        raise InputError(
            f"the model has no class {listing(unknown)}. It has {listing(parts.classes)}"
        )


def rename(parts: Parts, old: str, new: str, merge: bool) -> Parts:
    _check_known(parts, [old, new] if merge else [old])
    if not new.strip() or new == old:
        raise InputError(f"give {old!r} another name, and not an empty one")
    if new in parts.classes and not merge:
        raise InputError(
            f"the model has a class {new!r} already. To join the two, merge them (--merge)"
        )
    if new in parts.config.out_of_scope:
        raise InputError(
            f"{new!r} marks what is out of scope. Forget it first, or use another name"
        )
    intake.note_catch_alls([new])
    labels = parts.all_rows.labels.copy()
    labels[among(labels, [old])] = new
    rows, first_aside = replace(parts.all_rows, labels=labels), len(parts.rows)
    parts = replace(
        parts, history=(*parts.history, event("rename", old=old, new=new, merged=merge))
    )
    if merge:
        return refit.refitted(classifier.with_new_head(with_rows(parts, rows)))
    classes = tuple(new if name == old else name for name in parts.classes)
    note_lookalikes(classes)
    own, aside = rows.take(slice(first_aside)), rows.take(slice(first_aside, None))
    # All that is fitted knows only the classes' numbers, unless audit rows now join one.
    renamed = replace(parts, rows=own, aside=aside, classes=classes)
    return refit.refitted(with_rows(renamed, rows)) if new in parts.aside.labels else renamed


def forget(
    old: Parts, labels: Sequence[str], texts: Inputs | None, purge: bool, traffic: bool
) -> Parts:
    """With `purge`, what an earlier change forgot may be named again."""
    if not (labels or traffic) and texts is None:
        raise InputError("name at least one class to forget, or give texts")
    gone = [name for entry in old.history for name in entry.get("removed", ())] if purge else []
    marks = old.config.out_of_scope
    _check_known(old, [name for name in labels if name not in gone], [*old.aside.labels, *marks])
    rows = old.all_rows
    if traffic and not (rows.of_role(Role.TRAFFIC).any() or purge):
        raise InputError("the model holds no traffic")
    # Without its audit rows, the audit would be no fair sample of the traffic.
    spared = rows.of_role(Role.AUDIT) & among(rows.labels, set(labels) & set(old.classes))
    if spared.any() and not purge:
        notify(
            "audit-kept",
            f"the audit keeps {counted(int(spared.sum()), 'text')} of what is forgotten, which now "
            "count as novel. To remove those too, forget the label again",
        )
    dropped = among(rows.labels, labels) & ~(spared & (not purge))
    dropped |= rows.of_role(Role.TRAFFIC) & traffic
    if texts is not None:
        again = purge and any(entry["action"] == "forget" for entry in old.history)
        dropped |= _matching(rows, old.encoder.read(texts), dropped, purge, again)
    parts = with_rows(
        _marking(old, (own for own in marks if own not in labels)), rows.take(~dropped)
    )
    removed = sorted(set(old.classes) - set(parts.classes))
    if emptied := [name for name in removed if name not in labels]:
        notify("emptied", f"no text of {listing(emptied)} is left, so the class is forgotten too")
    # Neither the texts nor their ids, which would show that a text was here.
    entry = event("forget", removed=removed, rows=int(dropped.sum()), purged=purge)
    parts = replace(parts, history=(*old.history, entry))
    if texts is not None and purge and parts.encoder.is_tuned:
        log.info("the tuned layers have learned from these texts, so they are trained afresh")
        return refit.refitted(strategies.learned(parts, "retrain", ~parts.rows.held_out))
    if purge and (parts.encoder.is_tuned or parts.config.network == "joint"):
        notify(
            "trace",
            "the encoder was trained on what is now forgotten, and keeps a trace of it. "
            "To remove that too, train a new model without it",
        )
    if texts is not None or purge:  # a state that is carried over was trained on them
        parts = replace(parts, detectors={})
    return refit.refitted(classifier.with_new_head(parts))


def _matching(rows: Rows, given: Reading, others: Mask, purge: bool, again: bool) -> Mask:
    """The rows that are the given inputs. `others` go anyway, and `again` they may be gone."""
    found, absent = np.isin(rows.ids, given.ids), int(np.sum(~np.isin(given.ids, rows.ids)))
    alike = np.isin(rows.copies, given.copies) | duplicates.much_like(rows.inputs, given.inputs)
    advice = "Only the very same text is forgotten: `rows` lists the model's own spellings"
    if not len(given):
        raise InputError("no text to forget was given")
    # A mistyped text must not cost the earlier versions, and pass for purged.
    if not (found.any() or others.any() or again or (purge and not alike.any())):
        raise InputError(f"the model has none of these texts. {advice}")
    if absent:
        notify("absent", f"the model lacks {absent:,} of the {len(given):,} texts. {advice}")
    if left := np.unique(rows.ids[alike & ~found & ~others]).tolist():
        notify(
            "alike",
            f"the model keeps {counted(len(left), 'text')} much like these "
            f"(id {listing(map(spelled_id, left))}). {advice}",
        )
    return found
