"""Fitting and calibrating detectors on a model's rows. It follows training and every edit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy import sparse

from jnovelty.core.errors import counted, listing
from jnovelty.core.notices import notify
from jnovelty.core.predictions import Prediction
from jnovelty.core.rows import Mask, Role
from jnovelty.detectors.base import Examples, Method, State
from jnovelty.fitting import coverage, features, guesses, probes, pseudo_labels, several_labels
from jnovelty.fitting.cache import RefitCache
from jnovelty.fitting.calibrating import calibration_of
from jnovelty.fitting.name_examples import name_examples, with_names
from jnovelty.fitting.plan import RowPlan, plan_rows
from jnovelty.fitting.probes import Probes
from jnovelty.fitting.pseudo_labels import PseudoLabels
from jnovelty.fitting.state import Fitted, ModelState
from jnovelty.runtime import devices

_FOLDS = 3  # to score taught traffic as unseen, where there is no closed form


class _Material(NamedTuple):
    """All that a detector is fitted and calibrated on."""

    rows: Examples  # all the model's
    names: Examples | None  # the classes' names, where they teach
    probes: Probes | None


def refit(model: ModelState, cache: RefitCache | None = None) -> ModelState:
    """Fit the model's own detectors anew, and drop any others."""
    methods = (model.method(name) for name in model.config.methods)
    fitted = {method.name: fit_detector(model, method, cache) for method in methods}
    return replace(model, detectors=fitted)


def fit_detector(model: ModelState, method: Method, cache: RefitCache | None = None) -> Fitted:
    """Fit one detector on the labelled rows, and then once more with the traffic that can teach.

    A state that the model has for the method is carried over, if the detector can do that.
    """
    devices.claim()
    plan = plan_rows(model, method)
    material = _material(model, method, plan, cache or RefitCache())
    no_traffic = np.zeros(len(model.rows), bool)
    fitted, prediction = _fit_and_calibrate(model, method, plan, material, no_traffic)
    _note_unused_rows(model, method)
    _note_coverage(model, fitted, plan)
    if not plan.traffic.any():
        return fitted

    guessed = pseudo_labels.for_traffic(model, plan, fitted.calibration, prediction)
    teaching = guessed.weights > 0
    if not teaching.any():
        return fitted
    material = _with_traffic(material, guessed)
    fitted, prediction = _fit_and_calibrate(model, method, plan, material, teaching)
    is_covered = guessed.cross_fitted is not None and guessed.cross_fitted.is_covered
    if not is_covered or fitted.calibration.on_audit or model.has_validation:
        return fitted
    of_traffic = prediction.novelty[plan.traffic]
    scores = coverage.known_scores(model, of_traffic, len(fitted.calibration))
    return replace(fitted, calibration=replace(fitted.calibration, scores=scores, on_traffic=True))


def _with_traffic(material: _Material, guessed: PseudoLabels) -> _Material:
    """Give the traffic that teaches its labels and weights, and every example its fold."""
    rows, names, drawn = material
    teaching = guessed.weights > 0
    labels = np.where(teaching, guessed.labels, rows.labels)
    rows = rows._replace(labels=labels, weights=np.where(teaching, guessed.weights, 1), core=None)
    if guessed.cross_fitted is None:
        return _Material(rows, names, drawn)

    rows = rows._replace(guesses=guessed.cross_fitted.targets, folds=guessed.cross_fitted.folds)
    if names:
        names = _unguessed(names, np.full(len(names.labels), -1))
    if drawn and drawn.sides:  # a side is scored as its message is
        sides = _unguessed(drawn.sides, guessed.cross_fitted.folds[drawn.sides.rows])
        drawn = drawn._replace(sides=sides)
    return _Material(rows, names, drawn)


def _unguessed(examples: Examples, folds: Int[np.ndarray, " rows"]) -> Examples:
    """Put examples into folds, and give them no guess, so that they can join guessed rows."""
    shape = len(folds), (1 + guesses.FOLDS) * examples.classes
    return examples._replace(guesses=sparse.csr_array(shape), folds=folds)


def _material(model: ModelState, method: Method, plan: RowPlan, cache: RefitCache) -> _Material:
    rows = features.examples(model, method, with_other_rows=True, maxima=cache.maxima)._replace(
        weights=np.ones(len(model.rows)),
        core=plan.core,
        choosing=plan.choosing,
        cache=cache.kernel,
        are_tags=model.has_tags,
    )
    names = name_examples(model, method, rows)
    if model.has_several_labels:
        rows = several_labels.with_targets(model, method, rows, names)
    return _Material(rows, names, probes.draw(model, method, plan, rows, cache))


def _fit_and_calibrate(
    model: ModelState, method: Method, plan: RowPlan, material: _Material, traffic: Mask
) -> tuple[Fitted, Prediction]:
    """Fit on the plan's rows and on this `traffic`. Also return the prediction for each row."""
    rows = material.rows
    taught, left_out = plan.taught | traffic, plan.left_out | traffic
    examples = with_names(rows if taught.all() else rows.take(taught), material.names)
    sides = material.probes and material.probes.sides
    prediction = _no_prediction(len(taught), rows.classes)
    of_sides = _no_prediction(0, rows.classes)

    if method.leaves_out and left_out.any():
        given = examples.extended(sides) if sides else examples
        state, found = method.fit_left_out(given, model.config.detectors)
        found = features.with_outputs(method, found, given.features)
        _fill(prediction, left_out, found.take(np.flatnonzero(left_out[taught])))
        of_sides = found.take(slice(len(examples.labels), None))
    else:
        state = _fit(model, method, examples)
        state = method.adjusted(state, rows.features.take(plan.calibrating))
        if sides:
            of_sides = features.predict(model, method, state, sides.features)

    scored = plan.scored & ~traffic
    _fill(prediction, scored, features.predict(model, method, state, rows.features.take(scored)))
    if traffic.any() and not method.leaves_out:
        _cross_fit(model, method, plan, rows, traffic, prediction)

    probed = (material.probes, of_sides) if material.probes else None
    calibration = calibration_of(model, method, plan, traffic, prediction, probed)
    unseen_nearest = np.where(model.is_example, prediction.nearest, -1).astype(np.int32)
    novelty = np.where(unseen_nearest >= 0, prediction.novelty, np.nan)[: model.example_count]
    return Fitted(method, state, calibration, unseen_nearest, novelty), prediction


def _no_prediction(rows: int, classes: int) -> Prediction:
    """Return the prediction of rows that are not scored yet."""
    outputs = np.zeros((rows, classes), np.float32)
    return Prediction(np.zeros(rows), np.full(rows, -1, np.int32), outputs)


def _fill(prediction: Prediction, rows: Mask, found: Prediction) -> None:
    """Write what was found for some rows into the prediction of all."""
    assert prediction.outputs is not None
    prediction.novelty[rows], prediction.nearest[rows], prediction.outputs[rows] = found


def _fit(model: ModelState, method: Method, examples: Examples) -> State:
    if method.can_update and method.name in model.detectors:
        return method.update(model.detectors[method.name].state, examples)
    return method.fit(examples, model.config.detectors, model.config.seed)


def _cross_fit(
    model: ModelState,
    method: Method,
    plan: RowPlan,
    examples: Examples,
    traffic: Mask,
    prediction: Prediction,
) -> None:
    """Score each fold of the taught traffic by a fit without it, into the rows' prediction."""
    folds = model.rows.duplicates % _FOLDS
    for fold in np.unique(folds[traffic]):
        held = traffic & (folds == fold)
        rest = examples.take((plan.taught | traffic) & ~held)
        state = method.fit(rest, model.config.detectors, model.config.seed)
        _fill(
            prediction, held, features.predict(model, method, state, examples.features.take(held))
        )
        if plan.calibrating.any():  # less traffic makes all scores lower
            lower = method.predict(state, examples.features.take(plan.calibrating)).novelty
            prediction.novelty[held] += np.mean(prediction.novelty[plan.calibrating] - lower)


def _note_unused_rows(model: ModelState, method: Method) -> None:
    """Tell of rows of no class that this method cannot learn from."""
    if model.has_tags and model.rows.of_role(Role.TRAFFIC).any():
        notify("ignored", "a model with many rows of several labels ignores its traffic")
    if method.rejects:
        return
    unused = []
    if model.is_out_of_scope.any():
        unused.append("what is out of scope")
    if model.rows.of_role(Role.TRAFFIC).any():
        unused.append("traffic")
    if unused:
        notify(
            "ignored", f"{method.name} cannot learn from {' or '.join(unused)}, and ignores that"
        )


def _note_coverage(model: ModelState, fitted: Fitted, plan: RowPlan) -> None:
    """Tell where the calibration does not keep the false-alarm promise."""
    name, calibration = fitted.method.name, fitted.calibration
    if calibration.on_audit:  # its rate is for the traffic, whichever classes that has
        return
    if calibration.on_feedback:
        _note_calibrated_on_feedback(model, name, int(plan.calibrating.sum()))
    if not plan.calibrating.any():
        if fitted.method.needs_examples:
            notify(
                "uncalibrated", f"{name} has no calibration texts, so it can flag only by a budget"
            )
        return
    rows, promised = model.example_members
    covered = model.members.classes[plan.calibrating[model.members.rows]]
    if not calibration.on_feedback:
        promised = promised[model.rows.roles[rows] != Role.FEEDBACK]
    uncovered = promised[~np.isin(promised, covered)]
    if uncovered.size:
        classes = [model.classes[number] for number in np.unique(uncovered)]
        notify(
            "uncalibrated",
            f"{name} has no calibration text of {listing(classes)} "
            f"({uncovered.size / promised.size:.1%} of the rows). Their texts may be flagged more "
            "often than the false-alarm rate: give those classes more rows",
        )


def _note_calibrated_on_feedback(model: ModelState, method: str, texts: int) -> None:
    if model.embeddings_know_labels:
        caveat = (
            "The tuned layers may have seen those texts, and then more known ones are flagged "
            "than the rate says: accommodate with the retrain strategy"
        )
    else:
        caveat = (
            "The rate holds for texts like those. Feedback that was picked for looking "
            "novel lets more novel texts pass: train on a random sample when you have one"
        )
    notify(
        "calibrated-on-feedback",
        f"too few training texts are left, so {method} is calibrated on feedback "
        f"({counted(texts, 'text')}). {caveat}",
    )
