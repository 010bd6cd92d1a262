"""What a sample can promise: intervals for a share, and the scores that keep a precision."""

import math

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import bdtr, betaincinv

RISK = 0.10  # that an audit misleads, and a promise fails
# The precision's tests get half of it. The rest is for scores that come from leaving rows out,
# and for the chance in the finite batch by which a user judges the promise.
_TEST_RISK = RISK / 2
_PRECISIONS = (0.999, 0.995, *(percent / 100 for percent in range(99, 49, -1)))


def interval(count: int, of: int) -> list[float]:
    """Clopper and Pearson's."""
    low = betaincinv(count, of - count + 1, RISK / 2) if count else 0
    return [
        float(low),
        float(betaincinv(count + 1, of - count, 1 - RISK / 2)) if count < of else 1.0,
    ]


def rate_interval(rate: float, rows: int) -> list[float]:
    """Where the true false-alarm rate lies, once so many known texts have set the threshold."""
    above = int(rate * (rows + 1) + 1e-9)
    return betaincinv(above, rows + 1 - above, [RISK / 2, 1 - RISK / 2]).tolist()


def faultless_needed(precision: float, risk: float = _TEST_RISK) -> int:
    return math.ceil(math.log(risk) / math.log(precision))


def highest_routed(
    scores: Float[np.ndarray, " audited"], right: Bool[np.ndarray, " audited"], precision: float
) -> float | None:
    """The highest score up to which texts are right that often, but for `RISK`. None if none is.

    Each score in turn gets an exact binomial test, as in Learn then Test (Angelopoulos et al.).
    One early error would end a single run of tests, so several runs share the risk, and a run
    that reaches the next one's start hands its share on (Wiens's fallback procedure).
    """
    order = np.argsort(scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=np.inf))  # ties are routed together
    chances = bdtr(np.cumsum(~right[order])[ends], ends + 1, 1 - precision)
    runs = max(1, (len(scores) // faultless_needed(precision)).bit_length() - 1)
    starts = np.searchsorted(
        ends + 1, faultless_needed(precision, _TEST_RISK / runs) << np.arange(runs)
    )
    found, level = None, 0.0
    for end, chance, started in zip(
        ends, chances, np.bincount(starts, minlength=len(ends)), strict=False
    ):
        level += started * _TEST_RISK / runs
        if level and chance <= level:
            found = float(scores[order[end]])
        else:
            level = 0.0
    return found


def highest_precision(
    scores: Float[np.ndarray, " audited"], right: Bool[np.ndarray, " audited"], below: float = 1
) -> float | None:
    kept = (p for p in _PRECISIONS if p < below and highest_routed(scores, right, p) is not None)
    return next(kept, None)
