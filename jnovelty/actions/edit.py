"""What follows any change to a model's rows, and the changes that bring no new ones."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from jnovelty.actions import intake
from jnovelty.core.config import load_config
from jnovelty.core.erasure import Digests
from jnovelty.core.errors import InputError, listing
from jnovelty.core.history import Entry
from jnovelty.core.inputs import OUT_OF_SCOPE, Labelled, among, note_lookalikes, numbered
from jnovelty.core.notices import notify
from jnovelty.core.rows import Keys, Role, Rows, as_rows
from jnovelty.encoders.base import encode
from jnovelty.encoders.text import TextEncoder
from jnovelty.fitting import classifier, duplicates, edits, refit, vocabulary
from jnovelty.fitting.state import Parts, event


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
    return marking_out_of_scope(parts, [*parts.config.out_of_scope, *labels, *built_in])


def marking_out_of_scope(parts: Parts, out_of_scope: Iterable[str]) -> Parts:
    if (labels := tuple(dict.fromkeys(out_of_scope))) == parts.config.out_of_scope:
        return parts
    return replace(parts, config=load_config(parts.config.model_dump(), out_of_scope=labels))


def check_known(parts: Parts, labels: Sequence[str], others: Iterable[str] = ()) -> None:
    if unknown := sorted(set(labels) - {*parts.classes, *filter(None, others)}):
        raise InputError(
            f"the model has no class {listing(unknown)}. It has {listing(parts.classes)}"
        )


def rename(parts: Parts, old: str, new: str, merge: bool) -> Parts:
    check_known(parts, [old, new] if merge else [old])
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


def with_change(parts: Parts, entry: Entry, withdrawn: Keys) -> Parts:
    """Add a change to the history, with the ids of the texts whose labels it withdrew."""
    parts = replace(parts, history=(*parts.history, entry))
    if not len(withdrawn):
        return parts
    return replace(parts, withdrawn={**parts.withdrawn, entry["id"]: Digests().adding(withdrawn)})
