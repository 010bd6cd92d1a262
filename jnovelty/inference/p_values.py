"""What a score means, judged by those of known texts that the detector had not seen."""

import math

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from jnovelty.core.errors import InputError, counted
from jnovelty.core.notices import notify

DEFAULT_RATE = 0.10


def p_values(scores: ArrayLike, calibration: ArrayLike) -> Float[np.ndarray, " rows"]:
    """For each score, (1 + the calibration scores at least as high) / (their number + 1).

    With the scores of held-out known texts as `calibration`, flagging `p <= rate` raises false
    alarms at no more than that rate, ties included. With no calibration scores all are NaN.
    """
    given, known = np.asarray(scores, float), np.sort(np.asarray(calibration, float), axis=None)
    if np.isnan(given).any() or np.isnan(known).any():
        raise InputError("a score is NaN, and cannot be ranked")
    if not known.size:
        return np.full(given.shape, np.nan)
    return (1 + known.size - np.searchsorted(known, given)) / (known.size + 1)


def rows_needed(rate: float) -> int:
    return math.ceil(1 / max(rate, 1e-15)) - 1


def usable_rate(asked: float | None, rows: int, usual: float = DEFAULT_RATE) -> float:
    """The rate to use with so many calibration rows, whose smallest p-value is 1 / (rows + 1)."""
    rate = usual if asked is None else asked
    if rows and 1 / (rows + 1) <= rate:
        return rate
    problem = (
        f"a false-alarm rate of {rate:g} needs "
        f"{counted(rows_needed(rate), 'calibration text')}"
        f", and the model has {rows} for this method"
    )
    if asked is not None:
        raise InputError(f"{problem}. Ask for a higher rate or a budget, or give it more texts")
    if not rows:
        notify(
            "rate",
            f"{problem}. Using a rate of 0: no score is flagged. Use a budget, or more texts",
        )
        return 0.0
    notify("rate", f"{problem}. Using a rate of {1 / (rows + 1):.3g}")
    return 1 / (rows + 1)


def false_alarm_chances(
    scores: Float[np.ndarray, " rows"],
    calibration: Float[np.ndarray, " known"],
    nearest: Int[np.ndarray, " rows"],
    flagged: Bool[np.ndarray, " rows"],
) -> Float[np.ndarray, " rows"]:
    """Of the other rows that are as novel and near the same class, the share that is expected.

    The accepted rows tell how many known texts a class has. With none, nothing is expected.
    """
    if flagged.all() or not calibration.size:
        return np.zeros(len(scores))
    # A p-value cannot fall below 1 / (n + 1), which in a large input would explain any group.
    # Past the calibration scores it falls on as fast as it does among their top tenth.
    top = np.sort(calibration)[-max(2, len(calibration) // 10) :]
    beyond = np.maximum(scores - top[-1], 0) / (np.mean(top - top[0]) or np.inf)
    p = p_values(scores, calibration) * np.exp(-beyond)
    accepted = np.bincount(nearest, ~flagged)[nearest]
    known = accepted / (1 - min(p[flagged].max(initial=0), 0.5))
    keys = np.sort(2 * nearest + p)
    others = (
        np.searchsorted(keys, 2 * nearest + p, "right") - np.searchsorted(keys, 2 * nearest) - 1
    )
    return np.minimum(known * p / np.maximum(others, 0.5), 1)
