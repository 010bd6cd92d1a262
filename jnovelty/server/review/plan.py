"""Finishing a review: the model that the work makes, and what a person should know of it."""

import uuid
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from jnovelty.actions import accommodate, calibrate, forgetting
from jnovelty.api.model import Model
from jnovelty.api.stored import Stored
from jnovelty.core import notices
from jnovelty.core.errors import AccuracyDropError, InputError, counted
from jnovelty.core.inputs import OUT_OF_SCOPE, Inputs, Labelled
from jnovelty.inference.rules import Rule
from jnovelty.server.guards import sentence
from jnovelty.server.review.labels import Labels, Pairs


class Plan(NamedTuple):
    id: str
    base: str  # the identity of the model that it changes
    model: Model
    refusal: str | None
    shown: dict[str, Any]


def planned(old: Stored, labels: Labels, adapt: bool, max_drop: float) -> Plan:
    """Try the labels on a copy of the model, and describe the result. Nothing is written."""
    texts, feedback, audit = labels.texts, labels.feedback, labels.audit
    if not (feedback or audit):
        reason = labels.notices[0] if labels.notices else "nothing is labelled yet"
        raise InputError(f"{reason}. Answer a question, or name a group")
    heard: list[notices.Notice] = []
    parts, refusal = old.parts, None
    with notices.sent_to(heard.append):
        if feedback:
            rows = _labelled(texts, feedback, "your labels")
            try:
                parts = accommodate.accommodate(parts, rows, "instant", max_drop=max_drop)
            except AccuracyDropError:  # once more, for the figures that say what to mend
                parts = accommodate.accommodate(parts, rows, "instant")
                refusal = _refusal(max_drop, "Check whether a new class is an old one renamed")
        if audit:
            parts = calibrate.calibrate(
                parts, _labelled(texts, audit, "the audit"), Rule(), (), False
            )
        model = Model(parts).adapt(texts) if adapt and not refusal else Model(parts)
    reports = {entry["action"]: entry for entry in model.info()["history"][len(old.history) :]}
    effects = _effects(old, reports)
    if "adapt" in reports:  # guessed labels can cost accuracy too
        accuracy = forgetting.old_accuracy(old.parts, model._parts)[old.config.methods[0]]
        effects.append(_accuracy("With the rest of the pool, the old classes'", accuracy))
        if accuracy["rows"] and accuracy["before"] - accuracy["after"] > max_drop + 1e-12:
            refusal = _refusal(max_drop, "Leave the rest of the pool out")
    counts = Counter(label for _, label in feedback).most_common()
    added = set(model.classes) - set(old.classes)
    # Where adapting declines, the other steps still change the model.
    said = [notice.message.replace("the model is unchanged", "not adapted") for notice in heard]
    shown = {
        "summary": _summary(old, reports, feedback, adapt and not refusal),
        "effects": effects,
        "added": [pair for pair in counts if pair[0] in added],
        "extended": [pair for pair in counts if pair[0] not in added],
        "conflicts": labels.conflicts,
        "notices": [sentence(message) for message in dict.fromkeys([*labels.notices, *said])],
    }
    return Plan(uuid.uuid4().hex, old.parts.identity, model, refusal, shown)


def _refusal(max_drop: float, advice: str) -> str:
    return (
        f"The old classes would lose more than {100 * max_drop:g} points of accuracy. Your work is "
        f"kept. {advice}, or run review again with a higher --max-drop."
    )


def _labelled(texts: Inputs, pairs: Pairs, source: str) -> Labelled:
    rows, labels = np.array([row for row, _ in pairs]), [label for _, label in pairs]
    return Labelled(texts[rows], np.array(labels, object), rows + 1, source)


def _summary(old: Stored, reports: dict[str, Any], feedback: Pairs, adapt: bool) -> list[str]:
    """Say in a sentence what each step does to the model."""
    lines = []
    if "accommodate" in reports:
        report = reports["accommodate"]
        out_of_scope = {OUT_OF_SCOPE, *old.config.out_of_scope}
        junk = sum(label in out_of_scope for _, label in feedback)
        line = f"The model learns from {counted(report['rows'], 'text')}"
        if junk:
            line += f", {junk:,} of them out of scope"
        line += f", and gains {counted(len(report['added']), 'class')}."
        if report["corrected"]:
            line += f" That corrects {counted(report['corrected'], 'row')}."
        lines.append(line)
    if "calibrate" in reports:
        report = reports["calibrate"]
        texts = counted(report["audit_rows"], "text")
        lines.append(f"Its audit then has {texts}, {report['audit_novel']:,} of them of no class.")
    if "adapt" in reports:
        report = reports["adapt"]
        lines.append(
            f"It holds {counted(report['kept'], 'unlabelled text')}, and learns from "
            f"{report['taught']:,}."
        )
    elif adapt:
        lines.append("It learns nothing from the rest of the pool. The reason is below.")
    return [*lines, f"This makes one new version. Version {old.version} stays, for rollback."]


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def _accuracy(whose: str, figures: dict[str, Any]) -> list[str]:
    name = f"{whose} accuracy, on {counted(figures['rows'], 'text')}"
    return [name, _percent(figures["before"]), _percent(figures["after"])]


def _effects(old: Stored, reports: dict[str, Any]) -> list[list[str]]:
    """Each a name, a figure before and one after."""
    effects = []
    if report := reports.get("accommodate"):
        own = report["old_class_accuracy"][old.config.methods[0]]
        effects.append(_accuracy("The old classes'", own))
    if report := reports.get("calibrate"):
        rates = [(report[when] or {}).get("false_alarm_rate") for when in ("before", "after")]
        effects.append(["False alarms, by the audit", *map(_percent, rates)])
    return effects
