"""What unlabelled traffic teaches. It is worked out anew at each refit.

Where labels of added classes explain the traffic, it is taught with guessed labels. Every other
traffic row is taught as one of no class. Where a class has labelled rows they outweigh it,
and where there are none, novelty rises. Picking only the flagged rows would do less, and would
bend the calibration, since each labelled row shields its own neighbours from being picked.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jnovelty.core import sampling
from jnovelty.core.predictions import Prediction
from jnovelty.core.rows import Mask, Role
from jnovelty.fitting.state import ModelState
from jnovelty.fitting.survey import familiar, survey
from jnovelty.inference import surplus
from jnovelty.inference.calibration import Calibration

_WEIGHT = 0.3  # beside 1 for a labelled row
_OF_A_CLASS = 0.1  # its own traffic counts as no more rows than this share of its labelled ones
_THIN = 50  # rows, below which an added class cannot tell its own traffic from novel texts
_NEGLIGIBLE = 0.02
_GUESS_WEIGHT = 0.5
_FEEDBACK = 1_500  # rows at most
_UNSURE = 0.15  # the share of the guesses that is left out


class PseudoLabels(NamedTuple):
    labels: sampling.Labels  # -1 for no class
    weights: Float[np.ndarray, " rows"]  # 0 for a row that is not taught


def for_traffic(
    model: ModelState, calibration: Calibration, prediction: Prediction
) -> PseudoLabels:
    """For each traffic row, from its scores by a fit without the traffic."""
    labels, sure = of_added_classes(model, calibration, prediction)
    p = calibration.p_values(prediction.novelty)
    free = _free(model) & (labels < 0)
    weights = _of_no_class(model, p, prediction.nearest, free, len(calibration))
    return PseudoLabels(labels, np.where(sure, _GUESS_WEIGHT, weights))


def _free(model: ModelState) -> Mask:
    """The traffic that may be taught: readable, and no duplicate of a labelled row."""
    rows, traffic = model.rows, model.rows.of_role(Role.TRAFFIC)
    return ~(rows.blank | np.isin(rows.duplicates, rows.duplicates[~traffic]))[traffic]


def of_added_classes(
    model: ModelState, calibration: Calibration, prediction: Prediction
) -> tuple[sampling.Labels, Mask]:
    """Each traffic row's class, if feedback added that, or else -1. And whether it is sure."""
    labels, sure = np.full(len(free := _free(model)), -1), np.zeros(len(free), bool)
    if free.any() and not model.original.all():
        rows = np.flatnonzero(model.rows.of_role(Role.TRAFFIC))
        labels[free], sure[free] = _spread(
            model, rows[free], familiar(model, calibration, prediction)[free]
        )
    return labels, sure


def _spread(
    model: ModelState, traffic: Int[np.ndarray, " some"], are_familiar: Mask
) -> tuple[sampling.Labels, Mask]:
    # The feedback joins the traffic, to show which of its regions have a label.
    fed = np.flatnonzero(model.examples.of_role(Role.FEEDBACK))
    turns = sampling.rank_in_class(
        model.example_targets[fed], model.examples.ids[fed].astype(float)
    )
    fed = fed[np.argsort(turns, kind="stable")[:_FEEDBACK]]
    pool = model.rows.take(np.append(traffic, fed))
    found = survey(model, pool, np.pad(are_familiar, (0, len(fed))))
    spread = found.spread(found.belief.outputs(fed[:0], fed[:0]))
    labels, best = spread.argmax(axis=1), np.partition(spread, -2, axis=1)[:, -2:]
    added = np.pad(~model.original, (0, len(found.names) - len(model.classes)))[labels]
    added = (added & np.append(found.explained, False)[found.regions])[: len(traffic)]
    margins = (best[:, 1] - best[:, 0])[: len(traffic)]
    least = np.quantile(margins[added], _UNSURE) if added.any() else 0
    return np.where(added, labels[: len(traffic)], -1), added & (margins >= least)


def _of_no_class(
    model: ModelState, p: surplus.PValues, nearest: sampling.Labels, free: Mask, known: int
) -> Float[np.ndarray, " traffic"]:
    sizes = np.bincount(model.example_targets)
    free = free & (model.original | (sizes >= _THIN))[nearest]
    if not surplus.has_surplus(p[free], known):
        return np.zeros(len(p))
    # Half of a class's own texts have a p-value above a half, and hardly any novel ones do.
    own = 2 * np.bincount(nearest, free & (p > 0.5), len(sizes))
    lighter = np.minimum(_OF_A_CLASS * sizes / np.maximum(own, 1e-9), 1)[nearest]
    found = np.where(p > lighter / 2, lighter, 1)  # few of its own texts are that novel
    return _WEIGHT * found * (free & (found > _NEGLIGIBLE))
