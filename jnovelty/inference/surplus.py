"""Reading a batch's p-values, which are flat for known texts like the calibration's.

New topics pile them up near 0 and leave the rest flat. Rewording tilts all of them.
"""

from typing import TypeAlias

import numpy as np
from jaxtyping import Float

from jnovelty.inference.calibration import Calibration, Outcome

PValues: TypeAlias = Float[np.ndarray, " rows"]

VERDICTS = STEADY, NEW_TOPICS, REWORDED = "steady", "new-topics", "reworded"
# Levels of p, each with the least share of texts by which it must be passed to matter. Two
# splits of one data set can differ by about half of that.
_LEVELS = {0.02: 0.035, 0.1: 0.08}
_CHANCE = 0.005
_KNOWN_FROM = 0.2  # few novel texts lie above, and a higher cut magnifies any slight lean
_TILT_FROM = 0.15
# New topics near known ones tilt the p-values too, the more so the more texts are flagged.
_TILT, _TILT_PER_FLAGGED, _TILT_ERRORS = 0.045, 0.11, 2.5


def chance(count: int, of: int, share: float, rows: int) -> float:
    """Of so many or more, where `share` was expected from a sample of `rows` (beta-binomial)."""
    from scipy.special import betaln, gammaln, logsumexp  # an export starts quicker without

    a, b, k = share * rows + 0.5, (1 - share) * rows + 0.5, np.arange(count, of + 1)
    ways = gammaln(of + 1) - gammaln(k + 1) - gammaln(of - k + 1)
    return float(np.exp(logsumexp(ways + betaln(k + a, of - k + b) - betaln(a, b))))


def has_surplus(p: PValues, known: int, usual: PValues | None = None) -> bool:
    """More low values than `known` calibration texts explain, beside `usual` ones of no class."""
    usual = np.empty(0) if usual is None else usual
    for level, least in _LEVELS.items() if known and len(p) else ():
        level, rows = max(level, 1 / (known + 1)), known + len(usual)
        count, share = int((p <= level).sum()), (level * known + (usual <= level).sum()) / rows
        if count / len(p) >= share + least and chance(count, len(p), share, rows) < _CHANCE:
            return True
    return False


def is_tilted(p: PValues, known: int) -> bool:
    if not (upper := p[p > _TILT_FROM]).size:
        return False
    tilt = 0.5 - np.mean(upper - _TILT_FROM) / (1 - _TILT_FROM)
    error = np.sqrt((1 / len(upper) + 1 / (known * (1 - _TILT_FROM))) / 12)
    allowed = _TILT + _TILT_PER_FLAGGED * max(np.mean(p <= 0.1) - 0.1, 0)
    return bool(tilt > max(allowed, _TILT_ERRORS * error))


def verdict(p: PValues, calibration: Calibration) -> str:
    out_of_scope = calibration.p_values(calibration.usual_scores(Outcome.OUT_OF_SCOPE))
    if not has_surplus(p, len(calibration), out_of_scope):
        return STEADY
    return REWORDED if is_tilted(p, len(calibration)) else NEW_TOPICS


def novel_share(p: PValues) -> float:
    """Storey's estimate: the high values are the known texts' alone."""
    return max(0.0, 1 - float(np.mean(p > _KNOWN_FROM)) / (1 - _KNOWN_FROM))
