"""Judging a change by the guard's tests. An action ends here, once its entry is in the history."""

from dataclasses import replace
from typing import Any

from jnovelty.core.errors import GuardError, counted, listing
from jnovelty.core.labels import all_names, has_several, label_of
from jnovelty.core.notices import muted, notify
from jnovelty.core.rows import Rows
from jnovelty.fitting.backend import scorer_of
from jnovelty.fitting.guard import Guard
from jnovelty.fitting.state import ModelState
from jnovelty.inference.evaluate import measured_answers
from jnovelty.inference.rules import Rule
from jnovelty.inspection import standing

_SHOWN_TESTS = 10


def judged(old: ModelState, model: ModelState, force: bool = False) -> ModelState:
    """Return the changed model with its answers to the tests, or raise a GuardError.

    A change that only `force` lets pass becomes the best version, or else every later one would
    be refused for the same loss.
    """
    if model.guard is None:
        return model
    before = model.guard.is_right(model.guard.answers, model.classes)
    guard = _answered(old, model, model.guard)
    lost = _lost(guard, model)
    if lost > guard.allowed_loss and not force:
        raise _refusal(guard, model)
    is_forced = lost > guard.allowed_loss
    if is_forced or lost <= 0:
        guard = guard.as_best(model.identity)
    earlier = old.guard.expected(old.classes) if old.guard else []
    pairs = zip(earlier, guard.expected(model.classes), strict=True)
    reclassed = sum(bool(then) != bool(now) for then, now in pairs)
    return _with_report(old, model, guard, float(before.mean()), is_forced, reclassed)


def as_new_best(old: ModelState, model: ModelState) -> ModelState:
    """Measure a change that is never refused, and make it the best version."""
    if model.guard is None:
        return model
    figures = standing.figures(old)
    before = figures["accuracy"] if figures else None
    guard = _answered(old, model, model.guard).as_best(model.identity)
    return _with_report(old, model, guard, before, is_reset=True)


def check(old: ModelState, model: ModelState) -> None:
    """Raise a GuardError if the model falls too far short of the best version."""
    if model.guard is not None:
        guard = _answered(old, model, model.guard)
        if _lost(guard, model) > guard.allowed_loss:
            raise _refusal(guard, model)


def deferred(model: ModelState) -> ModelState:
    """Let the guard refuse nothing, for several steps that `concluded` then judges as one."""
    return replace(model, guard=replace(model.guard, max_drop=1.0)) if model.guard else model


def concluded(old: ModelState, model: ModelState, force: bool) -> ModelState:
    """Judge the steps that led from `deferred(old)` to the model, or raise a GuardError."""
    if old.guard is None or model.guard is None:
        return model
    guard = replace(model.guard, max_drop=old.guard.max_drop)
    if _lost(guard, model) <= guard.allowed_loss:
        return replace(model, guard=guard)
    if not force:
        raise _refusal(guard, model)
    *earlier, entry = model.history
    report = entry["guard"] | {"best": entry["guard"]["after"], "reset": True}
    return replace(model, guard=guard, history=(*earlier, entry | {"guard": report})).as_best()


def _answered(old: ModelState, model: ModelState, guard: Guard) -> Guard:
    """Give the guard this model's answers, by its default method and its stored rule."""
    guard = replace(guard, rows=_encoded_anew(old, model, guard.rows))
    scorer, tests = scorer_of(model), guard.tests
    with muted():
        rule = scorer.resolve(Rule())
    several = scorer.takes_several or has_several(tests.labels)
    answers = measured_answers(scorer, scorer.score_reading(tests), rule, several)
    by_id = dict(zip(tests.ids.tolist(), map(label_of, answers), strict=True))
    return replace(guard, answers=by_id)


def _encoded_anew(old: ModelState, model: ModelState, rows: Rows) -> Rows:
    """Read the rows as the model would read traffic, and embed those whose vector has changed."""
    if model.encoder.takes != "texts":
        return rows
    reading = model.encoder.read(rows.texts)
    if model.training_id != old.training_id or model.encoder.is_tuned or old.encoder.is_tuned:
        return replace(rows, **reading.with_embeddings(model.encoder.embed(reading)).columns())
    is_stale, embeddings = reading.copies != rows.copies, rows.embeddings.copy()
    if is_stale.any():
        embeddings[is_stale] = model.encoder.embed(reading.take(is_stale))
    return replace(rows, **reading.with_embeddings(embeddings).columns())


def _lost(guard: Guard, model: ModelState) -> int:
    """Count the tests by which this version falls short of the best. It is negative for a gain."""
    best = guard.is_right(guard.best_answers, model.classes)
    return int(best.sum() - guard.is_right(guard.answers, model.classes).sum())


def _with_report(
    old: ModelState,
    model: ModelState,
    guard: Guard,
    before: float | None,
    is_reset: bool,
    reclassed: int = 0,
) -> ModelState:
    """Give the model this guard, and add figures with no text to its last change.

    `reclassed` counts the tests that gained or lost their class, if `before` is marked by that.
    """
    newly_withheld = len(guard.withheld) - (len(old.guard.withheld) if old.guard else 0)
    if newly_withheld > 0:
        notify(
            "withheld",
            f"withheld {counted(newly_withheld, 'labelled row')} for repeating a test, or nearly. "
            "Such a row is kept, but teaches nothing and changes no test's label",
        )
    report = {
        "tests": len(guard.tests),
        "before": before,
        "after": float(guard.is_right(guard.answers, model.classes).mean()),
        "best": float(guard.is_right(guard.best_answers, model.classes).mean()),
        "reset": is_reset,
        "reclassed": reclassed,
    }
    *earlier, entry = model.history
    return replace(model, guard=guard, history=(*earlier, entry | {"guard": report}))


def _refusal(guard: Guard, model: ModelState) -> GuardError:
    broken = standing.broken(replace(model, guard=guard))
    best = guard.is_right(guard.best_answers, model.classes).mean()
    accuracy = guard.is_right(guard.answers, model.classes).mean()
    examples = [_described(test) for test in broken[:_SHOWN_TESTS]]
    if len(broken) > _SHOWN_TESTS:
        examples.append(f"and {len(broken) - _SHOWN_TESTS:,} more")
    return GuardError(
        f"the guard refuses this change. Accuracy on its {counted(len(guard.tests), 'test')} "
        f"would be {accuracy:.1%}, and the best version has {best:.1%}. It breaks "
        f"{counted(len(broken), 'test')} and mends {len(broken) - _lost(guard, model):,}, where a "
        f"loss of {guard.allowed_loss:,} is allowed{_advice_on_new_classes(guard, model, broken)}",
        examples,
    )


def _advice_on_new_classes(guard: Guard, model: ModelState, broken: list[dict[str, Any]]) -> str:
    """Say how the tests may be out of date, if the change teaches a class that they lack."""
    entry, moves = model.history[-1], {(test["label"], test["answer"]) for test in broken}
    for split in entry.get("splits", ()):
        if (split["from"], split["label"]) in moves:
            return (
                f". {split['label']!r} seems to be split from {split['from']!r}. If that is meant, "
                "first give `guard` the tests that belong to it, with its label"
            )
    untested = sorted(set(entry.get("added", ())) - all_names(guard.tests.labels))
    if untested:
        return f". No test is of {listing(untested)}. Add some, so that the gain counts too"
    return ""


def _described(test: dict[str, Any]) -> str:
    name = listing([test["text"]]) if test["text"] else f"id {test['id']}"
    outcome = f"get {listing([test['answer']])}" if test["answer"] else "be flagged"
    return f"{name} is labelled {listing([test['label']])}, and would {outcome}"
