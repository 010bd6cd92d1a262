"""Fitting and calibrating detectors on a model's rows. It follows training and every edit."""

from dataclasses import replace

import numpy as np
from jaxtyping import Int

from jnovelty.core import sampling
from jnovelty.core.errors import counted, listing
from jnovelty.core.inputs import among
from jnovelty.core.notices import notify
from jnovelty.core.rows import Keys, Mask, Role
from jnovelty.detectors.base import Examples, KernelCache, Method
from jnovelty.fitting import detect, edits, guesses
from jnovelty.fitting.features import examples
from jnovelty.fitting.state import Fitted, Parts
from jnovelty.inference import p_values
from jnovelty.inference.standard import Outcome, overruled
from jnovelty.runtime import devices
from jnovelty.training import head

QUICK_FROM = 1_000  # rows. With fewer, a whole refit is quick
_GROWTH = 1.25
_REPEATS = 3
_FOLDS = 3  # to score taught traffic as unseen, where there is no closed form


def refitted(parts: Parts) -> Parts:
    """With the model's own detectors fitted anew, and no others."""
    fitted = {name: fit_detector(parts, parts.method(name)) for name in parts.config.methods}
    return replace(parts, detectors=fitted)


def fit_detector(parts: Parts, method: Method) -> Fitted:
    """A state that `parts` has for the method is carried over, if the detector can do that."""
    devices.claim()
    given, traffic = examples(parts, method, True), parts.all_rows.of_role(Role.TRAFFIC)
    guess = guesses.Guesses(np.full(len(traffic), -1), np.zeros(len(traffic)))
    fitted, (novelty, nearest) = _fitted(parts, method, given, guess)
    _note_coverage(parts, fitted)
    if not (method.rejects and traffic.any()):
        return fitted
    found = guesses.guesses(parts, fitted, (novelty[traffic], nearest[traffic]))
    guess.labels[traffic], guess.weights[traffic] = found
    return _fitted(parts, method, given, guess)[0] if guess.weights.any() else fitted


def _fitted(
    parts: Parts, method: Method, given: Examples, guess: guesses.Guesses
) -> tuple[Fitted, tuple[np.ndarray, np.ndarray]]:
    """With the scores of all rows that measure it."""
    guessed = guess.weights
    name, detector, config, rows = method.name, method, parts.config, parts.all_rows
    taught, left_out = (own | (guessed > 0) for own in _taught(parts, detector))
    trained = given._replace(
        labels=np.where(guessed > 0, guess.labels, given.labels),
        weights=np.where(guessed > 0, guessed, 1),
        core=None if guessed.any() else _core(parts),
        cache=parts.memo.setdefault("kernel", KernelCache()),
    ).take(taught)
    novelty, nearest = np.zeros(len(rows)), np.full(len(rows), -1, np.int32)
    chosen = calibrating(parts, detector)
    if detector.leaves_out and left_out.any():
        state, scores = detector.fit_left_out(trained, config.detectors)
        novelty[left_out], nearest[left_out] = (own[left_out[taught]] for own in scores[:2])
    else:
        if detector.can_update and name in parts.detectors:
            state = detector.update(parts.detectors[name].state, trained)
        else:
            state = method.fit(trained, config.detectors, config.seed)
        state = method.adjusted(state, given.features.take(chosen))
    wanted = parts.aside.of_role(Role.AUDIT, *[Role.TRAFFIC] * detector.rejects)
    others = np.append(_probed(parts), wanted) & ~left_out
    novelty[others], nearest[others], _ = method.predict(state, given.features.take(others))
    for fold in () if detector.leaves_out else np.unique(rows.duplicates[left_out] % _FOLDS):
        out = left_out & (rows.duplicates % _FOLDS == fold)
        rest = method.fit(trained.take(~out[taught]), config.detectors, config.seed)
        novelty[out], nearest[out], _ = method.predict(rest, given.features.take(out))
        if chosen.any():  # less traffic makes all scores lower
            lower = method.predict(rest, given.features.take(chosen))[0]
            novelty[out] += np.mean(novelty[chosen] - lower)

    traffic = np.flatnonzero(guessed)[np.argsort(rows.copies[guessed > 0])]
    repeated, repeated_as = _repeated(parts)
    fitted = Fitted(
        method,
        state,
        nearest[: len(parts.rows)].copy(),
        on_feedback=bool(rows.of_role(Role.FEEDBACK)[chosen].any()),
        calibration=np.sort(novelty[chosen]),
        repeated=repeated,
        repeated_as=repeated_as,
        on_audit=bool(rows.of_role(Role.AUDIT)[chosen].any()),
        guessed=rows.copies[traffic],
        guessed_scores=novelty[traffic],
        guessed_as=nearest[traffic],
    )
    return _with_audit(parts, fitted, given.labels, (novelty, nearest)), (novelty, nearest)


def _core(parts: Parts) -> Mask | None:
    """The oldest rows, which stay the same until the model has grown by a quarter."""
    size = max(int((parts.rows.roles != Role.FEEDBACK).sum()), QUICK_FROM)
    while size * _GROWTH < len(parts.rows):
        size = int(size * _GROWTH)
    return np.arange(len(parts.all_rows)) < size if size < len(parts.rows) else None


def _with_audit(
    parts: Parts, fitted: Fitted, labels: sampling.Labels, scores: tuple[np.ndarray, np.ndarray]
) -> Fitted:
    """Its rows are scored just as the traffic will be."""
    audited = _audited(parts, fitted.method)
    rows, labels = parts.all_rows.take(audited), labels[audited]
    blank = detect.unreadable(rows, "ngrams" in fitted.method.needs)
    novelty, nearest = overruled(fitted, rows.copies, blank, *(own[audited] for own in scores))
    outcomes = np.select(
        [labels == nearest, labels >= 0, among(rows.labels, parts.config.out_of_scope)],
        [Outcome.RIGHT, Outcome.WRONG, Outcome.OUT_OF_SCOPE],
        Outcome.NOVEL,
    )
    known = np.sort(novelty[labels >= 0]) if fitted.on_audit else fitted.calibration
    return replace(fitted, calibration=known, audit=novelty, outcomes=outcomes.astype(np.int8))


def _taught(parts: Parts, detector: Method) -> tuple[Mask, Mask]:
    """The labelled rows that it is fitted on, and those of them that it can score as unseen."""
    aside, leaves_out = parts.aside, detector.leaves_out and not parts.rows.has_names
    every = np.full(len(parts.rows), leaves_out and _may_leave_out(parts))
    usable = among(aside.labels, parts.classes) | detector.rejects
    more = usable & ~aside.of_role(Role.TRAFFIC) & leaves_out
    # With no way to leave them out, audit rows only calibrate. Out-of-scope rows still teach.
    blind = aside.of_role(Role.TRAIN, Role.FEEDBACK) & (
        detector.rejects and not detector.leaves_out
    )
    return np.append(~parts.rows.held_out | every, more | blind), np.append(every, more)


def _audited(parts: Parts, detector: Method) -> Mask:
    """The audit rows that count: not those whose duplicates cannot be left out with them."""
    rows, (taught, left_out) = parts.all_rows, _taught(parts, detector)
    return rows.of_role(Role.AUDIT) & ~np.isin(rows.duplicates, rows.duplicates[taught & ~left_out])


def _repeated(parts: Parts) -> tuple[Keys, sampling.Labels]:
    keys, first, counts = np.unique(parts.rows.copies, return_index=True, return_counts=True)
    often = (counts >= _REPEATS) & ~sampling.disputed(parts.targets, parts.rows.copies)[first]
    return keys[often], parts.targets[first[often]]


def _may_leave_out(parts: Parts) -> bool:
    # Tuned embeddings have seen their own labels, so leaving a row out would prove nothing.
    return not (parts.encoder.is_tuned or parts.own_validation or parts.rows.has_names)


def calibrating(parts: Parts, detector: Method) -> Mask:
    """Of all the model's rows. In an audit, a text counts as often as it came."""
    known = _audited(parts, detector) & among(parts.all_rows.labels, parts.classes)
    if known.sum() >= p_values.rows_needed(p_values.DEFAULT_RATE):
        return known
    unseen = parts.rows.held_out | _taught(parts, detector)[1][: len(parts.rows)]
    return np.pad(edits.calibrating(parts.rows, unseen), (0, len(parts.aside)))


def _note_coverage(parts: Parts, fitted: Fitted) -> None:
    method, on_feedback = fitted.method, fitted.on_feedback
    if not method.rejects and (unused := _unused(parts)):
        notify(
            "ignored", f"{method.name} cannot learn from {' or '.join(unused)}, and ignores that"
        )
    if fitted.on_audit:  # its rate is for the traffic, whichever classes that has
        return
    chosen = calibrating(parts, method)[: len(parts.rows)]
    labels = parts.targets[(parts.rows.roles != Role.FEEDBACK) | on_feedback]
    uncovered = labels[~np.isin(labels, parts.targets[chosen])]
    if on_feedback:
        caveat = (
            "The tuned layers may have seen those texts, and then more known ones are flagged "
            "than the rate says: accommodate with the retrain strategy"
            if parts.encoder.is_tuned
            else "The rate holds for texts like those. Feedback that was picked for looking "
            "novel lets more novel texts pass: train on a random sample when you have one"
        )
        notify(
            "calibrated-on-feedback",
            f"too few training texts are left, so {method.name} is calibrated on feedback "
            f"({counted(int(chosen.sum()), 'text')}). {caveat}",
        )
    if not chosen.any() and method.needs_examples:
        notify(
            "uncalibrated",
            f"{method.name} has no calibration texts, so it can flag only by a budget",
        )
    elif chosen.any() and uncovered.size:
        names = [parts.classes[label] for label in np.unique(uncovered)]
        notify(
            "uncalibrated",
            f"{method.name} has no calibration text of {listing(names)} "
            f"({uncovered.size / labels.size:.1%} of the rows). Their texts may be flagged more "
            "often than the false-alarm rate: give those classes more rows",
        )


def _unused(parts: Parts) -> list[str]:
    kinds = {"what is out of scope": (Role.TRAIN, Role.FEEDBACK), "traffic": (Role.TRAFFIC,)}
    return [kind for kind, roles in kinds.items() if parts.aside.of_role(*roles).any()]


def head_nearest(parts: Parts) -> Int[np.ndarray, " rows"]:
    """As `Fitted.nearest`, for the head."""
    best = head.logits(parts.head(), parts.rows.embeddings).argmax(axis=1)
    return np.where(_probed(parts), best, -1)


def _probed(parts: Parts) -> Mask:
    """The rows that measure accuracy. A class with none held out has to use its training rows."""
    held_out, targets = parts.rows.held_out, parts.targets
    return (held_out | ~np.isin(targets, targets[held_out])) & (parts.rows.roles != Role.NAME)
