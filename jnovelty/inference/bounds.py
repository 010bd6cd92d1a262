"""What a sample can promise: intervals for a share, and the scores that keep a precision."""

import math

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import bdtr, betaincinv

RISK = 0.10  # that an audit misleads, and a promise fails
# The precision's tests get half of it. The rest is for scores that come from leaving rows out,
# and for the chance in the finite batch by which a user judges the promise.
_TEST_RISK = RISK / 2
# The precisions that `highest_precision` tries: 0.999, 0.995, then 0.99 down to 0.50.
_PRECISIONS = (0.999, 0.995, *(percent / 100 for percent in range(99, 49, -1)))


def interval(count: int, of: int) -> list[float]:
    """Compute Clopper and Pearson's interval for the share `count / of`, at a risk of `RISK`."""
    low = betaincinv(count, of - count + 1, RISK / 2) if count else 0
    high = betaincinv(count + 1, of - count, 1 - RISK / 2) if count < of else 1
    return [float(low), float(high)]


def rate_interval(rate: float, rows: int) -> list[float]:
    """Compute where the true false-alarm rate lies, once `rows` known texts set the threshold."""
    threshold_rank = int(rate * (rows + 1) + 1e-9)  # from the highest calibration score
    quantiles = [RISK / 2, 1 - RISK / 2]
    return betaincinv(threshold_rank, rows + 1 - threshold_rank, quantiles).tolist()


def faultless_needed(precision: float, risk: float = _TEST_RISK) -> int:
    """Return the fewest routed texts that can show a precision, if none of them is wrong."""
    return math.ceil(math.log(risk) / math.log(precision))


def highest_routed(
    scores: Float[np.ndarray, " audited"], right: Bool[np.ndarray, " audited"], precision: float
) -> float | None:
    """Return the highest score up to which texts are right that often, or None if there is none.

    The promise fails with a chance of `RISK` at most.

    Each score in turn gets an exact binomial test, as in Learn then Test (Angelopoulos et al.).
    One early error would end a single run of tests, so several runs share the risk, and a run
    that reaches the next one's start hands its share on (Wiens's fallback procedure).
    """
    order = np.argsort(scores, kind="stable")
    # Ties are routed together, so only the last of equal scores is tested.
    tested = np.flatnonzero(np.diff(scores[order], append=np.inf))
    routed = tested + 1
    errors = np.cumsum(~right[order])[tested]
    chances = bdtr(errors, routed, 1 - precision)

    # The first run starts where a faultless audit would pass, and each next at twice the texts.
    runs = max(1, (len(scores) // faultless_needed(precision)).bit_length() - 1)
    start_sizes = faultless_needed(precision, _TEST_RISK / runs) * 2 ** np.arange(runs)
    runs_starting = np.bincount(np.searchsorted(routed, start_sizes), minlength=len(tested))

    highest = None
    level = 0.0
    # A run that would start after the last test is left over.
    for position, chance, new_runs in zip(tested, chances, runs_starting, strict=False):
        level += new_runs * _TEST_RISK / runs
        if level and chance <= level:
            highest = float(scores[order[position]])
        else:
            level = 0.0
    return highest


def highest_precision(
    scores: Float[np.ndarray, " audited"], right: Bool[np.ndarray, " audited"], below: float = 1
) -> float | None:
    """Return the highest precision under `below` that the audit can promise, or None."""
    for precision in _PRECISIONS:
        if precision < below and highest_routed(scores, right, precision) is not None:
            return precision
    return None
