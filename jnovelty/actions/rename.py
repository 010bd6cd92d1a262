"""Giving a class another name, or merging it into another class."""

from dataclasses import replace

from jnovelty.actions import intake, judging
from jnovelty.core.errors import InputError
from jnovelty.core.history import new_entry, present_names
from jnovelty.core.inputs import Labelled, note_lookalikes
from jnovelty.core.labels import all_names, renamed
from jnovelty.core.notices import notify
from jnovelty.fitting import arrange
from jnovelty.fitting.cache import RefitCache
from jnovelty.fitting.refit import refit
from jnovelty.fitting.state import ModelState


def rename(
    model: ModelState,
    old: str,
    new: str,
    merge: bool = False,
    cache: RefitCache | None = None,
    force: bool = False,
) -> ModelState:
    """Call class `old` by the name `new`, or `merge` it into the class of that name.

    `force` overrules the guard.
    """
    _check(model, old, new, merge)
    intake.note_catch_alls([new])
    return judging.judged(model, _renamed(model, old, new, merge, cache), force)


def _renamed(
    model: ModelState, old: str, new: str, merge: bool, cache: RefitCache | None
) -> ModelState:
    def new_name(name: str) -> str:
        return new if name == old else name

    has_other_rows = new in all_names(model.rows.labels[~model.is_example])
    rows = replace(model.rows, labels=renamed(model.rows.labels, new_name))
    if model.guard:
        model = replace(model, guard=model.guard.with_new_names(new_name))
    # A class that is merged away takes the other's rate.
    rates = dict(model.rule.class_rates)
    if old in rates and not merge:
        rates[new] = rates[old]
    rates.pop(old, None)
    model = replace(model, rule=model.rule.with_class_rates(rates))
    model = model.with_change(new_entry("rename", old=old, new=new, merged=merge))
    if merge:
        return refit(arrange.with_new_head(arrange.with_rows(model, rows)), cache)
    classes = tuple(map(new_name, model.classes))
    note_lookalikes(classes)
    model = replace(model, rows=rows, classes=classes)
    # A rename changes no score, unless audit rows now join the class. Where names teach, the new
    # one does so from the next refit on.
    return refit(arrange.with_rows(model, rows), cache) if has_other_rows else model


def with_present_names(model: ModelState, rows: Labelled) -> Labelled:
    """Read a label that is no class now, but was before a rename, as that class."""
    unknown = all_names(rows.labels) - {*model.classes, *model.config.out_of_scope}
    names = present_names(unknown, model.history)
    new_names = {old: new for old, new in names.items() if new in model.classes}
    for old, new in sorted(new_names.items()):
        notify("renamed", f"{rows.source}: {old!r} is read as {new!r}, to which it was renamed")
    return rows._replace(labels=renamed(rows.labels, lambda name: new_names.get(name, name)))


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
