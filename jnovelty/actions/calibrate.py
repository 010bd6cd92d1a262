"""Setting the threshold by an audit, which is a labelled random sample of the traffic."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jnovelty.actions import edit, erasing
from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.history import present_names
from jnovelty.core.inputs import Labelled, among, check_size, learnable, note_lookalikes
from jnovelty.core.notices import muted, notify
from jnovelty.core.rows import Role, Rows, as_rows
from jnovelty.encoders.base import encode
from jnovelty.fitting import audits, classifier, refit
from jnovelty.fitting.judging import judge_of, scored_with_notices
from jnovelty.fitting.state import Fitted, Parts, event
from jnovelty.inference import bounds, p_values, rules
from jnovelty.inference.deciding import flags
from jnovelty.inference.rules import Rule
from jnovelty.inference.settling import settled
from jnovelty.inference.standard import Outcome
from jnovelty.inspection import describe
from jnovelty.runtime.progress import log

_NATURAL_REPEATS = 0.5
_FINER = (0.05, 0.03, 0.02, 0.01, 0.005, 0.002, 0.001)  # half-widths of the rate's interval


def calibrate(
    old: Parts, audit: Labelled | None, rule: Rule, out_of_scope: Sequence[str], anew: bool
) -> Parts:
    """`anew` sets the earlier audit aside. The last history entry is the report."""
    rules.check(rule)
    if audit is None and (anew or (rule == Rule() and not out_of_scope)):
        raise InputError(
            "give an audit" + ", a false-alarm rate or a target precision" * (not anew)
        )
    coming = () if audit is None else audit.labels
    parts, report = edit.with_out_of_scope(old, out_of_scope, coming), {}
    rows = parts.all_rows
    if audit is not None:
        audit = erasing.without_erased(learnable(_drawn(audit)), parts.erased)
        given = _as_audit(parts, _with_present_names(parts, audit))
        rows = _with_audit(parts, given, anew)
        report = {"rows": len(given), "before": _before(old, given)}
    if audit is not None or out_of_scope:
        parts = edit.with_rows(parts, rows)
        if parts.classes != old.classes or anew:
            parts = classifier.with_new_head(replace(parts, detectors={}))
        parts = refit.refitted(parts)
    fitted = parts.detectors[parts.config.methods[0]]
    if audit is not None and not fitted.on_audit:
        needed = p_values.rows_needed(p_values.DEFAULT_RATE)
        notify(
            "few-audited",
            f"the audit needs {needed} unseen texts of known classes to set the threshold. It is "
            "kept, but until it has them the rate holds only for texts like the training table's",
        )
    parts = replace(parts, rule=old.rule if rule == Rule() else rule)
    report = {"rows": 0, "before": None} | report | _after(fitted, settled(rule, judge_of(parts)))
    entry = event("calibrate", rule=describe.spelled(parts.rule), **report)
    return replace(parts, history=(*old.history, entry))


def _drawn(audit: Labelled) -> Labelled:
    """Leave out the lines of a file of `rows` that were not drawn from the traffic."""
    if audit.roles is None:
        return audit
    taught = np.isin(audit.roles, [Role.TRAIN, Role.FEEDBACK, Role.NAME])
    if taught.all():
        raise InputError(
            f"{audit.source} lists rows that teach the model, and no audit. "
            "To correct their labels, give it to `accommodate`"
        )
    return audit.without(taught, "whose role is not audit")


def _with_present_names(parts: Parts, audit: Labelled) -> Labelled:
    """Read a label that is no class now, but was before a rename, as that class."""
    unknown = set(audit.labels) - {*parts.classes, *parts.config.out_of_scope}
    names = present_names(unknown, parts.history)
    renamed = {old: new for old, new in names.items() if new in parts.classes}
    for old, new in sorted(renamed.items()):
        notify("renamed", f"{audit.source}: {old!r} is read as {new!r}, to which it was renamed")
    return audit._replace(labels=np.array([renamed.get(y, y) for y in audit.labels], object))


def _with_audit(parts: Parts, given: Rows, anew: bool) -> Rows:
    """Return the model's rows with this audit, in place of any earlier one that it repeats."""
    is_repeated = audits.repeated_by(parts.all_rows, given)
    repeated, rows = parts.all_rows.take(is_repeated), parts.all_rows.take(~is_repeated)
    given = audits.in_place_of(audits.as_next_audit(given, parts.all_rows), repeated)
    if len(repeated):
        replaced = counted(len(repeated), "row")
        log.info("The file repeats an earlier audit, and takes the place of its %s.", replaced)
        given = _with_corrections(parts, given, repeated)
    if anew:
        rows = _retired(parts, rows)
    return rows.extended(given)


def _with_corrections(parts: Parts, given: Rows, repeated: Rows) -> Rows:
    """Keep the labels that feedback has since given to the draws that an older file repeats."""
    corrected = np.zeros(len(repeated), bool)
    for entry in parts.history:
        if entry["action"] == "accommodate" and entry["id"] in parts.withdrawn:
            corrected |= parts.withdrawn[entry["id"]].contains(repeated.ids)
    label_of = dict(zip(repeated.ids[corrected].tolist(), repeated.labels[corrected], strict=True))
    pairs = zip(given.ids.tolist(), given.labels, strict=True)
    labels = np.array([label_of.get(row_id, label) for row_id, label in pairs], object)
    kept = int((labels != given.labels).sum())
    if kept:
        notify(
            "corrected",
            f"the audit keeps the labels that feedback gave to {counted(kept, 'row')}, and not the "
            "file's. To change those, give them to `accommodate`",
        )
    return replace(given, labels=labels)


def _as_audit(parts: Parts, audit: Labelled) -> Rows:
    check_size(audit.source, len(parts.all_rows) + len(audit.labels), 0)
    note_lookalikes([*parts.classes, *audit.labels])
    given = as_rows(encode(parts.encoder, audit.inputs), audit.labels, Role.AUDIT)
    if (seen := np.isin(given.copies, parts.rows.copies).mean()) > _NATURAL_REPEATS:
        notify(
            "seen",
            f"{audit.source}: the model was taught {seen:.0%} of these texts. An audit must be a "
            "random sample of the traffic, or its promises do not hold for the traffic",
        )
    if unknown := sorted(set(audit.labels) - {*parts.classes, *parts.config.out_of_scope}):
        notify(
            "novel-labels",
            f"{audit.source}: {counted(int(among(audit.labels, unknown).sum()), 'text')} labelled "
            f"{listing(unknown)} count as novel, since the model has no such class",
        )
    return given


def _retired(parts: Parts, rows: Rows) -> Rows:
    """The audit's rows go on teaching, as feedback. Those of unknown classes go."""
    audit, kept = (
        rows.of_role(Role.AUDIT),
        among(rows.labels, [*parts.classes, *parts.config.out_of_scope]),
    )
    if dropped := int((audit & ~kept).sum()):
        notify("audit-dropped", f"dropped the earlier audit's {counted(dropped, 'novel text')}")
    roles = np.where(audit, Role.FEEDBACK, rows.roles).astype(np.uint8)
    return replace(rows, roles=roles, held_out=rows.held_out & ~audit).take(kept | ~audit)


def _before(old: Parts, given: Rows) -> dict[str, Any] | None:
    """The share of the audit's known texts that the model flagged, by its rule at that time."""
    fitted, known = old.detectors[old.config.methods[0]], among(given.labels, old.classes)
    with muted():
        rule = settled(Rule(), judge_of(old))
    scored = scored_with_notices(old, given)
    flagged, rows = int(flags(rule, fitted, scored)[known].sum()), int(known.sum())
    return (
        {"false_alarm_rate": flagged / rows, "interval": bounds.interval(flagged, rows)}
        if rows
        else None
    )


def _after(fitted: Fitted, rule: Rule) -> dict[str, Any]:
    rows, right = len(fitted.calibration), fitted.outcomes == Outcome.RIGHT
    report: dict[str, Any] = {
        "audit_rows": len(fitted.audit),
        "audit_novel": int((fitted.outcomes >= Outcome.OUT_OF_SCOPE).sum()),
        "highest_precision": bounds.highest_precision(fitted.audit, right),
        "routed": None
        if rule.cut is None
        else float(np.mean(fitted.audit <= rule.cut) if right.size else 0),
        "after": None,
        "finer": None,
    }
    if not rule.rate:
        return report
    # A precision may route texts that the rate would flag.
    held_back = (
        1.0 if rule.cut is None else (np.sum(fitted.calibration > rule.cut) + 1) / (rows + 1)
    )
    rate = min(int(rule.rate * (rows + 1) + 1e-9) / (rows + 1), float(held_back))
    low, high = bounds.rate_interval(rate, rows)
    report["after"] = {"false_alarm_rate": rate, "interval": [low, high]}
    within = next((own for own in _FINER if own < 0.8 * (high - low) / 2), None)
    if fitted.on_audit and within:  # the interval narrows with the root of the rows
        growth = ((high - low) / 2 / within) ** 2 - 1
        report["finer"] = {"within": within, "more_labels": math.ceil(len(fitted.audit) * growth)}
    return report
