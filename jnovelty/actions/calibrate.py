"""Setting the threshold by an audit, which is a labelled random sample of the traffic."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jnovelty.actions import erasing, intake, judging, rename
from jnovelty.actions.label_check import check_labels
from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.history import new_entry
from jnovelty.core.inputs import Labelled, check_size, learnable, note_lookalikes
from jnovelty.core.kept import kept_of
from jnovelty.core.labels import all_names, has_several, renamed, with_any
from jnovelty.core.notices import notify
from jnovelty.core.rows import Role, Rows, as_rows
from jnovelty.fitting import arrange, audits, edits
from jnovelty.fitting.backend import scorer_of
from jnovelty.fitting.cache import RefitCache
from jnovelty.fitting.refit import refit
from jnovelty.fitting.state import ModelState
from jnovelty.inference import rules
from jnovelty.inference.p_values import DEFAULT_RATE, rows_needed
from jnovelty.inference.rules import Rule
from jnovelty.inspection import class_costs, promises
from jnovelty.runtime.progress import log

_NATURAL_REPEATS = 0.5  # a random sample has no greater share of texts that the model was taught


def calibrate(
    old: ModelState,
    audit: Labelled | None,
    rule: Rule | None = None,
    *,
    classes: Sequence[str] = (),
    out_of_scope: Sequence[str] = (),
    replace_audit: bool = False,
    force: bool = False,
    cache: RefitCache | None = None,
) -> ModelState:
    """Add an audit to the model, store a rule, or both. The last history entry is the report.

    The rule's rate is for these `classes` alone, if any are named. With no rate, they lose theirs.
    With `replace_audit`, the earlier audits no longer set the threshold. `force` overrules the
    check of the labels, and the guard.
    """
    rule = rule or Rule()
    rules.check(rule)
    if audit is None and replace_audit:
        raise InputError("give an audit")
    if audit is None and rule == Rule() and not (out_of_scope or classes):
        raise InputError("give an audit, a false-alarm rate or a target precision")
    stored_rule = _stored_rule(old, rule, classes)
    model = replace(old, rule=stored_rule)
    model = intake.mark_out_of_scope(model, out_of_scope, () if audit is None else audit.labels)
    rows = model.rows
    report: dict[str, Any] = {"rows": 0, "before": None}
    if audit is not None:
        audit = erasing.without_erased(learnable(_drawn(audit)), model.erased)
        given = _as_audit(model, rename.with_present_names(model, audit), force)
        rows = _with_audit(model, given, replace_audit)
        report |= {"rows": len(given), "before": promises.rate_before(old, given)}
    if audit is not None or out_of_scope:
        has_other_examples = replace_audit or not set(old.classes).isdisjoint(out_of_scope)
        model = arrange.with_rows(model, rows)
        if has_other_examples or model.example_count != old.example_count:
            model = arrange.with_new_head(replace(model, detectors={}))
        model = refit(model, cache)
    elif classes and not len(model.default_detector.calibration.class_sizes):
        model = refit(model, cache)  # release 0.2 did not keep the class of each score
    calibration = model.default_detector.calibration
    if audit is not None and not calibration.on_audit:
        notify(
            "few-audited",
            f"the audit needs {rows_needed(DEFAULT_RATE)} unseen texts of known classes to set the "
            "threshold. It is kept, but until it has them the rate holds only for texts like the "
            "training table's",
        )
    _check_kept(model, rule, has_audit=audit is not None)
    promised = promises.after(calibration, scorer_of(model).resolve(Rule()))
    if model.rule.class_rates:
        report["class_rates"] = class_costs.report(model)
    model = model.with_change(
        new_entry("calibrate", rule=model.rule.described(), **report, **promised)
    )
    if stored_rule.described() == old.rule.described():
        return judging.judged(old, model, force)
    # A change of rule is never refused, so what comes with it is judged by the old rule.
    if (audit is not None or out_of_scope) and not force:
        rates = {name: rate for name, rate in old.rule.class_rates if name in model.classes}
        judging.check(old, replace(model, rule=old.rule.with_class_rates(rates)))
    return judging.as_new_best(old, model)


def _stored_rule(model: ModelState, asked: Rule, classes: Sequence[str]) -> Rule:
    """Return the model's rule with what was asked. The classes keep the rates of their own."""
    rates = dict(model.rule.class_rates)
    if not classes:
        return (model.rule if asked == Rule() else asked).with_class_rates(rates)
    intake.check_known(model, classes)
    if asked.precision:
        raise InputError("a class can have a false-alarm rate of its own, but no target precision")
    if asked.rate:
        return model.rule.with_class_rates(rates | dict.fromkeys(classes, float(asked.rate)))
    without_rate = sorted(set(classes) - set(rates))
    if without_rate:
        raise InputError(f"give the false-alarm rate that {listing(without_rate)} is to have")
    return model.rule.with_class_rates({name: rates[name] for name in set(rates) - set(classes)})


def _check_kept(model: ModelState, asked: Rule, has_audit: bool) -> None:
    """Refuse a rate or a precision that the calibration cannot keep."""
    try:
        if asked != Rule():
            scorer_of(model).resolve(asked)
    except InputError as error:
        if not has_audit:
            raise
        raise InputError(f"{error}. The audit is not saved: to keep it, ask for less") from None


def _drawn(audit: Labelled) -> Labelled:
    """Leave out the lines of a file of `rows` that were not drawn from the traffic."""
    if audit.roles is None:
        return audit
    taught = np.isin(audit.roles, [Role.TRAIN, Role.FEEDBACK, Role.NAME, Role.TEST])
    if taught.all():
        raise InputError(
            f"{audit.source} lists rows that teach the model, and no audit. "
            "To correct their labels, give it to `accommodate`"
        )
    return audit.without(taught, "whose role is not audit")


def _as_audit(model: ModelState, audit: Labelled, force: bool) -> Rows:
    """Encode an audit's texts, check their labels, and tell what is unusual about it."""
    check_size(audit.source, len(model.rows) + len(audit.labels), 0)
    note_lookalikes([*model.classes, *audit.labels])
    given = as_rows(model.encoder.encode(audit.inputs), audit.labels, Role.AUDIT, kept_of(audit))
    if not force:
        check_labels(model, audit, given)
    seen = np.isin(given.copies, model.examples.copies).mean()
    if seen > _NATURAL_REPEATS:
        notify(
            "seen",
            f"{audit.source}: the model was taught {seen:.0%} of these texts. An audit must be a "
            "random sample of the traffic, or its promises do not hold for the traffic",
        )
    unknown = sorted(all_names(audit.labels) - {*model.classes, *model.config.out_of_scope})
    if unknown:
        texts = counted(int(with_any(audit.labels, unknown).sum()), "text")
        unless = ", unless they also have one that it knows" if has_several(audit.labels) else ""
        notify(
            "novel-labels",
            f"{audit.source}: {texts} labelled {listing(unknown)} count as novel, since the model "
            f"has no such class{unless}",
        )
    return given


def _with_audit(model: ModelState, given: Rows, replace_audit: bool) -> Rows:
    """Return the model's rows with this audit, in place of any earlier one that it repeats."""
    is_repeated = audits.repeated_by(model.rows, given)
    repeated, rows = model.rows.take(is_repeated), model.rows.take(~is_repeated)
    given = audits.in_place_of(audits.as_next_audit(given, model.rows), repeated)
    if len(repeated):
        replaced = counted(len(repeated), "row")
        log.info("The file repeats an earlier audit, and takes the place of its %s.", replaced)
        given = edits.with_values_of(_with_corrections(model, given, repeated), repeated)
    if replace_audit:
        rows = _retired(model, rows)
    return rows.extended(edits.as_labelled_next(given, model.rows))


def _with_corrections(model: ModelState, given: Rows, repeated: Rows) -> Rows:
    """Keep the labels that feedback has since given to the draws that an older file repeats."""
    corrected = np.zeros(len(repeated), bool)
    for entry in model.history:
        if entry["action"] == "accommodate" and entry["id"] in model.withdrawn:
            corrected |= model.withdrawn[entry["id"]].contains(repeated.ids)
    label_of = dict(zip(repeated.ids[corrected].tolist(), repeated.labels[corrected], strict=True))
    pairs = zip(given.ids.tolist(), given.labels, strict=True)
    labels = np.array([label_of.get(row_id, label) for row_id, label in pairs], object)
    kept = int((labels != given.labels).sum())
    if kept:
        notify(
            "corrected",
            f"the audit keeps the labels that feedback gave to {counted(kept, 'row')}, and not the "
            "file's. To change those, give them to `accommodate`",
            given.texts[labels != given.labels],
        )
    return replace(given, labels=labels)


def _retired(model: ModelState, rows: Rows) -> Rows:
    """Make feedback of the audit's rows, which go on teaching. Those of unknown classes go."""
    is_audit = rows.of_role(Role.AUDIT)
    in_use = {*model.classes, *model.config.out_of_scope}
    is_novel = is_audit & ~with_any(rows.labels, in_use)
    if is_novel.any():
        dropped = counted(int(is_novel.sum()), "novel text")
        notify("audit-dropped", f"dropped the earlier audit's {dropped}")
    roles = np.where(is_audit, Role.FEEDBACK, rows.roles).astype(np.uint8)
    labels = rows.labels.copy()  # a novel name beside a known one must start no class
    labels[is_audit] = renamed(labels[is_audit], lambda name: name if name in in_use else "")
    return replace(rows, labels=labels, roles=roles, held_out=rows.held_out & ~is_audit).take(
        ~is_novel
    )
