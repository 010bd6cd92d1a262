"""Giving a class another name, or merging it into another class."""

from dataclasses import replace

from jnovelty.actions import intake
from jnovelty.core.errors import InputError
from jnovelty.core.history import new_entry
from jnovelty.core.inputs import among, note_lookalikes
from jnovelty.fitting import arrange
from jnovelty.fitting.cache import RefitCache
from jnovelty.fitting.refit import refit
from jnovelty.fitting.state import ModelState


def rename(
    model: ModelState, old: str, new: str, merge: bool = False, cache: RefitCache | None = None
) -> ModelState:
    """Call class `old` by the name `new`, or `merge` it into the class of that name."""
    _check(model, old, new, merge)
    intake.note_catch_alls([new])
    has_other_rows = new in model.rows.labels[~model.is_example]
    labels = model.rows.labels.copy()
    labels[among(labels, [old])] = new
    rows = replace(model.rows, labels=labels)
    model = model.with_change(new_entry("rename", old=old, new=new, merged=merge))
    if merge:
        return refit(arrange.with_new_head(arrange.with_rows(model, rows, cache)), cache)
    classes = tuple(new if name == old else name for name in model.classes)
    note_lookalikes(classes)
    renamed = replace(model, rows=rows, classes=classes)
    # All that is fitted knows only the classes' numbers, unless audit rows now join the class.
    return refit(arrange.with_rows(renamed, rows, cache), cache) if has_other_rows else renamed


def _check(model: ModelState, old: str, new: str, merge: bool) -> None:
    intake.check_known(model, [old, new] if merge else [old])
    if not new.strip() or new == old:
        raise InputError(f"give {old!r} another name, and not an empty one")
    if new in model.classes and not merge:
        raise InputError(
            f"the model has a class {new!r} already. To join the two, merge them (--merge)"
        )
    if new in model.config.out_of_scope:
        raise InputError(
            f"{new!r} marks what is out of scope. Forget it first, or use another name"
        )
