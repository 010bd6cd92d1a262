"""What unlabelled traffic teaches. It is worked out anew at each refit.

Where the labels of added or thin classes explain the traffic, it is taught with guessed labels.
Every other traffic row is taught as one of no class. Where a class has labelled rows they outweigh
it, and where there are none, novelty rises. Picking only the flagged rows would do less, and would
bend the calibration, since each labelled row shields its own neighbours from being picked.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jnovelty.core import sampling
from jnovelty.core.predictions import Prediction
from jnovelty.core.rows import Mask, Role
from jnovelty.fitting import guesses
from jnovelty.fitting.guesses import Guesses
from jnovelty.fitting.plan import RowPlan
from jnovelty.fitting.state import ModelState
from jnovelty.fitting.survey import familiar, in_regions, margins_of, prior_outputs, survey
from jnovelty.inference import surplus
from jnovelty.inference.calibration import Calibration

_NO_CLASS_WEIGHT = 0.3  # of a row that is taught as of no class, beside 1 for a labelled row
_ADDED_WEIGHT = 0.5  # of a row that is guessed to be of an added class
_THIN_WEIGHT = 0.25  # of one that is guessed to be of a thin class from training
# A class's own traffic counts as no more rows than this share of its labelled ones.
_CLASS_TRAFFIC_SHARE = 0.1
_ESTABLISHED = 50  # rows, from which an added class can tell its own traffic from novel texts
_NEGLIGIBLE = 0.02  # a row with no more than this share of the full weight is not taught
_BY_CHANCE = 0.05  # how often traffic with nothing novel may seem to have a surplus
_MOST_FEEDBACK = 1_500  # rows that are surveyed with the traffic
_UNSURE = 0.15  # the share of the guesses that is left out


class PseudoLabels(NamedTuple):
    """How each of a model's rows is taught, if it is traffic."""

    labels: sampling.Labels  # -1 for no class, or for a guess in `cross_fitted`
    weights: Float[np.ndarray, " rows"]  # 0 for a row that is no traffic, or is not taught
    cross_fitted: Guesses | None  # for thin classes from training, whose rows also calibrate


def for_traffic(
    model: ModelState, plan: RowPlan, calibration: Calibration, prediction: Prediction
) -> PseudoLabels:
    """Give each traffic row a label and a weight.

    `prediction` is for all the model's rows, by a fit without the traffic.
    """
    labels, weights = np.full(len(model.rows), -1), np.zeros(len(model.rows))
    of_traffic = prediction.take(plan.traffic)
    labels[plan.traffic], sure = of_added_classes(model, calibration, of_traffic)
    p_values = calibration.p_values(of_traffic.novelty)
    unguessed = _teachable(model) & (labels[plan.traffic] < 0)
    of_no_class = _no_class_weights(
        model, p_values, of_traffic.nearest, unguessed, len(calibration)
    )
    weights[plan.traffic] = np.where(sure, _ADDED_WEIGHT, of_no_class)

    guessed = of_thin_classes(model, plan)
    if guessed is None:
        return PseudoLabels(labels, weights, None)
    if guessed.is_covered:  # the first fit's p-values, which found any surplus, meant nothing
        weights[labels < 0] = 0
    is_novel = weights >= _NO_CLASS_WEIGHT  # too novel to be any class's own
    is_guessed = (guessed.labels >= 0) & (labels < 0) & ~is_novel
    weights[is_guessed] = _THIN_WEIGHT * guessed.sure[is_guessed]
    targets = sparse.diags_array(is_guessed.astype(float)) @ guessed.targets
    return PseudoLabels(labels, weights, guessed._replace(targets=targets))


def of_thin_classes(model: ModelState, plan: RowPlan) -> Guesses | None:
    """Guess which traffic rows are of the thin classes that the model was trained with."""
    traffic = plan.traffic.copy()
    traffic[plan.traffic] = _teachable(model)
    return guesses.guess(model, plan, traffic)


def of_added_classes(
    model: ModelState, calibration: Calibration, prediction: Prediction
) -> tuple[sampling.Labels, Mask]:
    """Guess each traffic row's class, and tell whether the guess is sure.

    Only the classes that feedback added are guessed. Every other row gets -1.
    """
    teachable = _teachable(model)
    labels = np.full(len(teachable), -1)
    sure = np.zeros(len(teachable), bool)
    if teachable.any() and not model.original.all():
        traffic = np.flatnonzero(model.rows.of_role(Role.TRAFFIC))[teachable]
        are_familiar = familiar(model, calibration, prediction)[teachable]
        labels[teachable], sure[teachable] = _guess(model, traffic, are_familiar)
    return labels, sure


def _teachable(model: ModelState) -> Mask:
    """Tell which traffic rows may be taught: the readable ones that duplicate no labelled row."""
    rows = model.rows
    is_traffic = rows.of_role(Role.TRAFFIC)
    duplicates_labelled = np.isin(rows.duplicates, rows.duplicates[~is_traffic])
    return ~(rows.blank | duplicates_labelled)[is_traffic]


def _guess(
    model: ModelState, traffic: Int[np.ndarray, " traffic"], are_familiar: Mask
) -> tuple[sampling.Labels, Mask]:
    """Spread the added classes' labels over these rows, and tell which of the guesses are sure."""
    # The feedback joins the traffic, to show which of its regions have a label.
    feedback = _feedback_rows(model)
    pool = model.rows.take(np.append(traffic, feedback))
    surveyed = survey(model, pool, np.pad(are_familiar, (0, len(feedback))))
    outputs = surveyed.spread(prior_outputs(surveyed.posterior))[: len(traffic)]
    explained = in_regions(surveyed.explained, surveyed.regions)[: len(traffic)]

    labels = outputs.argmax(axis=1)
    # The labels of no class follow the classes, and none of them counts as added.
    is_added = np.pad(~model.original, (0, len(surveyed.names) - len(model.classes)))
    guessed = is_added[labels] & explained
    margins = margins_of(outputs)
    least_margin = np.quantile(margins[guessed], _UNSURE) if guessed.any() else 0
    return np.where(guessed, labels, -1), guessed & (margins >= least_margin)


def _feedback_rows(model: ModelState) -> Int[np.ndarray, " feedback"]:
    """Choose the feedback rows to survey, with the classes taking turns."""
    rows = np.flatnonzero(model.examples.of_role(Role.FEEDBACK))
    priority = model.examples.ids[rows].astype(float)
    turns = sampling.rank_in_class(model.example_targets[rows], priority)
    return rows[np.argsort(turns, kind="stable")[:_MOST_FEEDBACK]]


def _no_class_weights(
    model: ModelState,
    p_values: surplus.PValues,
    nearest: sampling.Labels,
    eligible: Mask,
    calibration_rows: int,
) -> Float[np.ndarray, " traffic"]:
    """Weigh the `eligible` traffic rows as examples of no class.

    All weights are 0 unless those rows have a surplus of novel texts.
    """
    class_sizes = np.bincount(model.example_targets)
    is_established = model.original | (class_sizes >= _ESTABLISHED)
    eligible = eligible & is_established[nearest]
    if not surplus.has_surplus(p_values[eligible], calibration_rows, _BY_CHANCE):
        return np.zeros(len(p_values))
    # Half of a class's own texts have a p-value above a half, and hardly any novel ones do.
    class_traffic = 2 * np.bincount(nearest, eligible & (p_values > 0.5), len(class_sizes))
    allowed = _CLASS_TRAFFIC_SHARE * class_sizes
    discounts = np.minimum(allowed / np.maximum(class_traffic, 1e-9), 1)[nearest]
    # The lowest p-values count in full, since few of a class's own texts are that novel.
    shares = np.where(p_values > discounts / 2, discounts, 1)
    return _NO_CLASS_WEIGHT * shares * (eligible & (shares > _NEGLIGIBLE))
