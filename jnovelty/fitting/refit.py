"""Fitting and calibrating detectors on a model's rows. It follows training and every edit."""

from dataclasses import replace

import numpy as np

from jnovelty.core import sampling
from jnovelty.core.errors import counted, listing
from jnovelty.core.inputs import among
from jnovelty.core.notices import notify
from jnovelty.core.predictions import Prediction
from jnovelty.core.rows import Keys, Mask, Role
from jnovelty.detectors.base import Examples, Method, State
from jnovelty.fitting import features, pseudo_labels
from jnovelty.fitting.cache import RefitCache
from jnovelty.fitting.plan import RowPlan, plan_rows
from jnovelty.fitting.state import Fitted, ModelState
from jnovelty.inference.calibration import Audit, Calibration, Outcome, Overrides
from jnovelty.inference.scorer import unreadable
from jnovelty.runtime import devices

_REPEATS = 3  # a text that came so often is known, whatever its score
_FOLDS = 3  # to score taught traffic as unseen, where there is no closed form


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
    examples = features.examples(model, method, with_other_rows=True)._replace(
        weights=np.ones(len(model.rows)),
        core=plan.core,
        choosing=plan.choosing,
        cache=(cache or RefitCache()).kernel,
    )
    no_traffic = np.zeros(len(model.rows), bool)
    fitted, prediction = _fit_and_calibrate(model, method, plan, examples, no_traffic)
    _note_unused_rows(model, method)
    _note_coverage(model, fitted, plan)
    if not plan.traffic.any():
        return fitted

    on_traffic = Prediction(prediction.novelty[plan.traffic], prediction.nearest[plan.traffic])
    guessed = pseudo_labels.for_traffic(model, fitted.calibration, on_traffic)
    teaching = plan.traffic.copy()
    teaching[plan.traffic] = guessed.weights > 0
    if not teaching.any():
        return fitted
    labels, weights = examples.labels.astype(int), np.ones(len(model.rows))
    labels[teaching] = guessed.labels[guessed.weights > 0]
    weights[teaching] = guessed.weights[guessed.weights > 0]
    examples = examples._replace(labels=labels, weights=weights, core=None)
    return _fit_and_calibrate(model, method, plan, examples, teaching)[0]


def _fit_and_calibrate(
    model: ModelState, method: Method, plan: RowPlan, examples: Examples, traffic: Mask
) -> tuple[Fitted, Prediction]:
    """Fit on the plan's rows and on this `traffic`. Also return the prediction for each row."""
    taught, left_out = plan.taught | traffic, plan.left_out | traffic
    novelty, nearest = np.zeros(len(taught)), np.full(len(taught), -1, np.int32)
    if method.leaves_out and left_out.any():
        state, found = method.fit_left_out(examples.take(taught), model.config.detectors)
        novelty[left_out] = found.novelty[left_out[taught]]
        nearest[left_out] = found.nearest[left_out[taught]]
    else:
        state = _fit(model, method, examples.take(taught))
        state = method.adjusted(state, examples.features.take(plan.calibrating))
    scored = plan.scored & ~traffic
    novelty[scored], nearest[scored], _ = method.predict(state, examples.features.take(scored))
    prediction = Prediction(novelty, nearest)
    if traffic.any() and not method.leaves_out:
        prediction = _cross_fitted(model, method, plan, examples, traffic, prediction)
    calibration = _calibrate(model, method, plan, traffic, prediction)
    unseen_nearest = np.where(model.is_example, prediction.nearest, -1).astype(np.int32)
    return Fitted(method, state, calibration, unseen_nearest), prediction


def _fit(model: ModelState, method: Method, examples: Examples) -> State:
    if method.can_update and method.name in model.detectors:
        return method.update(model.detectors[method.name].state, examples)
    return method.fit(examples, model.config.detectors, model.config.seed)


def _cross_fitted(
    model: ModelState,
    method: Method,
    plan: RowPlan,
    examples: Examples,
    traffic: Mask,
    prediction: Prediction,
) -> Prediction:
    """Score each fold of the taught traffic by a fit without it."""
    novelty, nearest = prediction.novelty.copy(), prediction.nearest.copy()
    folds = model.rows.duplicates % _FOLDS
    for fold in np.unique(folds[traffic]):
        held = traffic & (folds == fold)
        rest = examples.take((plan.taught | traffic) & ~held)
        state = method.fit(rest, model.config.detectors, model.config.seed)
        novelty[held], nearest[held], _ = method.predict(state, examples.features.take(held))
        if plan.calibrating.any():  # less traffic makes all scores lower
            lower = method.predict(state, examples.features.take(plan.calibrating)).novelty
            novelty[held] += np.mean(novelty[plan.calibrating] - lower)
    return Prediction(novelty, nearest)


def _calibrate(
    model: ModelState, method: Method, plan: RowPlan, traffic: Mask, prediction: Prediction
) -> Calibration:
    """Gather the scores that set the threshold, the audit's outcomes and the overrides."""
    rows = model.rows
    traffic_rows = np.flatnonzero(traffic)[np.argsort(rows.copies[traffic])]
    repeated, repeated_classes = _repeated_texts(model)
    order = np.argsort(prediction.novelty[plan.calibrating], kind="stable")
    calibration = Calibration(
        scores=prediction.novelty[plan.calibrating][order],
        classes=model.targets[plan.calibrating][order],
        on_audit=bool(rows.of_role(Role.AUDIT)[plan.calibrating].any()),
        on_feedback=bool(rows.of_role(Role.FEEDBACK)[plan.calibrating].any()),
        overrides=Overrides(
            repeated=repeated,
            repeated_classes=repeated_classes,
            traffic=rows.copies[traffic_rows],
            traffic_scores=prediction.novelty[traffic_rows],
            traffic_classes=prediction.nearest[traffic_rows],
        ),
    )
    audit = _score_audit(model, method, plan.audited, prediction, calibration)
    if not calibration.on_audit:
        return replace(calibration, audit=audit)
    known = np.flatnonzero(audit.classes >= 0)
    known = known[np.argsort(audit.scores[known], kind="stable")]
    return replace(
        calibration, scores=audit.scores[known], classes=audit.classes[known], audit=audit
    )


def _score_audit(
    model: ModelState,
    method: Method,
    audited: Mask,
    prediction: Prediction,
    calibration: Calibration,
) -> Audit:
    """Record the audit rows' scores and outcomes, with the overrides that traffic will get."""
    rows, classes = model.rows.take(audited), model.targets[audited]
    plain = Prediction(prediction.novelty[audited], prediction.nearest[audited])
    blank = unreadable(rows, by_ngrams="ngrams" in method.needs)
    novelty, nearest, _ = calibration.override(plain, rows.copies, blank)
    outcomes = np.select(
        [classes == nearest, classes >= 0, among(rows.labels, model.config.out_of_scope)],
        [Outcome.RIGHT, Outcome.WRONG, Outcome.OUT_OF_SCOPE],
        default=Outcome.NOVEL,
    )
    return Audit(novelty, classes, outcomes.astype(np.int8))


def _repeated_texts(model: ModelState) -> tuple[Keys, sampling.Labels]:
    """Return the examples that came often and always with one label, and their classes."""
    copies, targets = model.examples.copies, model.example_targets
    keys, first, counts = np.unique(copies, return_index=True, return_counts=True)
    often = (counts >= _REPEATS) & ~sampling.disputed(targets, copies)[first]
    return keys[often], targets[first[often]]


def _note_unused_rows(model: ModelState, method: Method) -> None:
    """Tell of rows of no class that this method cannot learn from."""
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
    promised = model.example_targets
    if not calibration.on_feedback:
        promised = promised[model.examples.roles != Role.FEEDBACK]
    uncovered = promised[~np.isin(promised, calibration.classes)]
    if uncovered.size:
        classes = [model.classes[number] for number in np.unique(uncovered)]
        notify(
            "uncalibrated",
            f"{name} has no calibration text of {listing(classes)} "
            f"({uncovered.size / promised.size:.1%} of the rows). Their texts may be flagged more "
            "often than the false-alarm rate: give those classes more rows",
        )


def _note_calibrated_on_feedback(model: ModelState, method: str, texts: int) -> None:
    if model.encoder.is_tuned:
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
