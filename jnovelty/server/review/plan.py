"""Finishing a review: the model that the work makes, and what a person should know of it."""

import uuid
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from jnovelty.actions import accommodate, adapt, calibrate, judging
from jnovelty.core import notices
from jnovelty.core.config import Config
from jnovelty.core.errors import GuardError, InputError, LabelError, RefusedError, counted
from jnovelty.core.labels import OUT_OF_SCOPE, as_shown, names_in, with_only
from jnovelty.fitting import old_accuracy
from jnovelty.fitting.cache import RefitCache
from jnovelty.fitting.state import ModelState
from jnovelty.server.guards import sentence
from jnovelty.server.review import relabelling
from jnovelty.server.review.labels import Labels, Pairs
from jnovelty.server.review.relabelling import Ticks
from jnovelty.store.cache import encode_pool
from jnovelty.store.handle import SavedModel

_NOTHING_SHOWN: dict[str, Any] = dict.fromkeys(
    ("effects", "added", "extended", "splits", "conflicts", "notices"), ()
)


class Plan(NamedTuple):
    """The version that finishing would save, and what the page shows of it."""

    id: str
    base: str  # the identity of the model that it changes
    model: ModelState | None  # none if the labels were refused
    refusal: str | None  # why it may not be saved
    shown: dict[str, Any]


class _Taught(NamedTuple):
    """What became of the feedback, and of the old rows that were offered for relabelling."""

    model: ModelState
    report: dict[str, Any] | None  # `accommodate`'s, with the relabelled rows counted in
    splits: list[dict[str, Any]]
    refusal: str | None


def planned(
    old: SavedModel,
    labels: Labels,
    ticks: Ticks,
    with_traffic: bool,
    max_drop: float,
    force: bool = False,
) -> Plan:
    """Try the labels on a copy of the model, and describe the result. Nothing is written.

    `with_traffic` also adapts the model to the rest of the pool. `force` overrules the check of
    the labels, and the guard.
    """
    if not (labels.feedback or labels.audit):
        reason = labels.notices[0] if labels.notices else "nothing is labelled yet"
        raise InputError(f"{reason}. Answer a question, or name a group")
    heard: list[notices.Notice] = []
    cache = RefitCache()
    try:
        with notices.sent_to(heard.append):
            taught = _taught(judging.deferred(old.state), labels, ticks, max_drop, force, cache)
            refusal = taught.refusal
            adapts = with_traffic and not refusal
            model = _with_audit_and_traffic(taught.model, labels, adapts, force, cache)
    except LabelError as error:
        return refused(error)
    try:
        model = judging.concluded(old.state, model, force)
    except GuardError as error:  # its examples quote tests, which no server shows
        refusal = refusal or _worded(error)
    reports = {entry["action"]: entry for entry in model.history[len(taught.model.history) :]}
    if taught.report:
        reports["accommodate"] = taught.report
    effects = _effects(old, reports) + _guard_effects(old.state, model)
    if "adapt" in reports:  # guessed labels can cost accuracy too
        accuracy = old_accuracy.compare_detectors(old.state, model)
        effects.append(_accuracy("With the rest of the pool, the old classes'", accuracy))
        if old_accuracy.drops_too_far(accuracy, max_drop):
            refusal = _refusal(max_drop, "Leave the rest of the pool out")
    summary = _summary(old, reports, labels.feedback, with_traffic and not refusal)
    if model.has_several_labels and not old.has_several_labels:
        summary.insert(1, "It becomes a model with several labels a text.")
    shown = listed(labels, set(model.classes) - set(old.classes), heard)
    shown |= {"summary": summary, "effects": effects, "splits": taught.splits}
    return Plan(uuid.uuid4().hex, old.state.identity, model, refusal, shown)


def listed(
    labels: Labels, added: Collection[str], heard: Sequence[notices.Notice]
) -> dict[str, Any]:
    """List for the page how many texts each label has, the conflicts, and the warnings."""
    counts = Counter(name for _, label in labels.feedback for name in names_in(label)).most_common()
    # Where adapting declines, the other steps still change the model.
    said = [
        notice.message.replace("the model is unchanged", "not adapted")
        for notice in heard
        if notice.kind != "split"  # the page offers those rows itself
    ]
    return _NOTHING_SHOWN | {
        "added": [pair for pair in counts if pair[0] in added],
        "extended": [pair for pair in counts if pair[0] not in added],
        "conflicts": [
            (text, as_shown(audited, as_list=False), as_shown(other, as_list=False))
            for text, audited, other in labels.conflicts
        ],
        "notices": [sentence(message) for message in dict.fromkeys([*labels.notices, *said])],
    }


def refused(error: LabelError) -> Plan:
    """Make the plan that only says why the labels look wrong, with a few of the pool's rows."""
    shown = _NOTHING_SHOWN | {"summary": [sentence(line) for line in error.examples]}
    return Plan(uuid.uuid4().hex, "", None, _worded(error), shown)


def _worded(error: RefusedError) -> str:
    return (
        f"{sentence(error.reason)} Your work is kept. Check your labels and what you ticked or, if "
        "all is right, run review again with --force."
    )


def _taught(
    old: ModelState, labels: Labels, ticks: Ticks, max_drop: float, force: bool, cache: RefitCache
) -> _Taught:
    """Give the model the feedback, and then relabel the ticked rows."""
    if not labels.feedback:
        return _Taught(old, None, [], None)
    feedback = labels.rows(labels.feedback, "your labels")
    model = accommodate.accommodate(old, feedback, force=force, cache=cache)
    report = model.history[-1]
    offers = relabelling.offers(old, model)
    splits = [relabelling.shown(model, offer) for offer in offers]
    corrections = relabelling.corrections(model, offers, ticks)
    method = old.config.methods[0]
    if len(corrections.labels):
        with notices.muted("held-out"):  # some of any class's rows are, and that needs no action
            model = accommodate.accommodate(model, corrections, force=True, cache=cache)
        report = report | {
            "corrected": report["corrected"] + model.history[-1]["corrected"],
            "old_class_accuracy": {method: old_accuracy.compare_detectors(old, model)},
        }
    if not old_accuracy.drops_too_far(report["old_class_accuracy"][method], max_drop):
        return _Taught(model, report, splits, None)
    advice = "Check whether a new class is an old one renamed"
    if offers:
        advice = "Tick the old rows that belong to the new class"
    return _Taught(model, report, splits, _refusal(max_drop, advice))


def _with_audit_and_traffic(
    model: ModelState, labels: Labels, with_traffic: bool, force: bool, cache: RefitCache
) -> ModelState:
    """Give the model the audit, if there is one, and `with_traffic` the rest of the pool."""
    if labels.audit:
        model = calibrate.calibrate(
            model, labels.rows(labels.audit, "the audit"), force=force, cache=cache
        )
    if with_traffic:
        # The feedback may have taught the encoder new words, so the pool is read again.
        traffic = encode_pool(model, labels.texts, "the traffic")
        model = adapt.adapt(model, traffic, "the traffic", kept=labels.kept, cache=cache)
    return model


def _refusal(max_drop: float, advice: str) -> str:
    return (
        f"The old classes would lose more than {100 * max_drop:g} points of accuracy. Your work is "
        f"kept. {advice}, or run review again with a higher --max-drop."
    )


def _summary(
    old: SavedModel, reports: dict[str, Any], feedback: Pairs, with_traffic: bool
) -> list[str]:
    """Say in a sentence what each step does to the model."""
    lines = []
    if "accommodate" in reports:
        report = reports["accommodate"]
        line = learns_from(report["rows"], feedback, old.config)
        line += f", and gains {counted(len(report['added']), 'class')}."
        if report["corrected"]:
            line += f" That corrects {counted(report['corrected'], 'row')}."
        lines.append(line)
    lines += later_steps(reports, with_traffic)
    return [*lines, f"This makes one new version. Version {old.version} stays, for rollback."]


def learns_from(texts: int, feedback: Pairs, config: Config) -> str:
    """Start the sentence on how many texts teach the model."""
    out_of_scope = {OUT_OF_SCOPE, *config.out_of_scope}
    junk = int(with_only((label for _, label in feedback), out_of_scope).sum())
    line = f"The model learns from {counted(texts, 'text')}"
    return f"{line}, {junk:,} of them out of scope" if junk else line


def later_steps(reports: dict[str, Any], with_traffic: bool) -> list[str]:
    """Say in a sentence each what the audit and the rest of the pool give the model."""
    lines = []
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
    elif with_traffic:
        lines.append("It learns nothing from the rest of the pool. The reason is below.")
    return lines


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def _accuracy(whose: str, figures: dict[str, Any]) -> list[str]:
    name = f"{whose} accuracy, on {counted(figures['rows'], 'text')}"
    return [name, _percent(figures["before"]), _percent(figures["after"])]


def _effects(old: SavedModel, reports: dict[str, Any]) -> list[list[str]]:
    """List what the changes do to the figures: each a name, the figure before and the one after."""
    effects = []
    if "accommodate" in reports:
        accuracy = reports["accommodate"]["old_class_accuracy"][old.config.methods[0]]
        effects.append(_accuracy("The old classes'", accuracy))
    if "calibrate" in reports:
        report = reports["calibrate"]
        rates = [(report[when] or {}).get("false_alarm_rate") for when in ("before", "after")]
        effects.append(["False alarms, by the audit", *map(_percent, rates)])
    return effects


def _guard_effects(old: ModelState, model: ModelState) -> list[list[str]]:
    """Give the line of the guard's tests, if there are any. Today's classes mark both sides."""
    if old.guard is None or model.guard is None:
        return []
    before, after = (
        float(model.guard.is_right(guard.answers, model.classes).mean())
        for guard in (old.guard, model.guard)
    )
    figures = {"rows": len(model.guard.tests), "before": before, "after": after}
    return [_accuracy("The guard's", figures)]
