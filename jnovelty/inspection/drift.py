"""Whether unlabelled traffic is still what the model was calibrated for."""

from typing import Any

import numpy as np
from scipy.special import bdtrc

from jnovelty.core.errors import InputError, counted
from jnovelty.core.notices import notify
from jnovelty.core.rows import Encoded, Mask
from jnovelty.fitting.backend import score_with_notices, scorer_of
from jnovelty.fitting.plan import plan_rows
from jnovelty.fitting.state import ModelState
from jnovelty.inference import surplus
from jnovelty.inference.calibration import Outcome
from jnovelty.inference.detections import Scored
from jnovelty.inference.rules import Rule
from jnovelty.inference.surplus import NEW_TOPICS, REWORDED, STEADY
from jnovelty.inspection import describe

_NEXT = {STEADY: None, NEW_TOPICS: "discover", REWORDED: "calibrate"}
_ENOUGH = 200
_BINS = 10
_CHANCE, _FACTOR = 0.01, 1.5  # for a class to have moved


def drift(model: ModelState, given: Encoded, source: str) -> dict[str, Any]:
    """By the model's default method and rule, in plain values."""
    scorer = scorer_of(model)
    calibration = scorer.calibration
    if not len(given):
        raise InputError(f"{source} has no rows")
    if not (known := len(calibration)):
        raise InputError(
            "the model has no calibration texts to compare with. Give `calibrate` an audit"
        )
    if len(given) < _ENOUGH:
        notify("few", f"{source}: {counted(len(given), 'text')} show only a large drift. Give 500")
    rule, scored = scorer.resolve(Rule()), score_with_notices(model, given)
    p, flagged = calibration.p_values(scored.score), scorer.flags(scored, rule)
    verdict, outside = (
        surplus.verdict(p, calibration),
        calibration.usual_scores(Outcome.OUT_OF_SCOPE),
    )
    expected, usual = calibration.expected_share(rule, Outcome.OUT_OF_SCOPE)[0], len(outside)
    return {
        "verdict": verdict,
        "next": _NEXT[verdict],
        "rows": len(given),
        "flagged_share": float(flagged.mean()),
        "expected_share": expected,
        "novel_share": max(0.0, surplus.novel_share(p) - usual / (known + usual)),
        "calibrated_on": describe.calibrated_on(model, calibration),
        "p_values": np.bincount(
            np.ceil(p * _BINS - 1e-9).astype(int) - 1, minlength=_BINS
        ).tolist(),
        "moved": _moved(model, scored, flagged, expected),
    }


def _moved(
    model: ModelState, scored: Scored, flagged: Mask, expected: float
) -> list[dict[str, Any]]:
    """Classes with more flagged texts near them, or another share of the accepted texts."""
    count = len(model.classes)
    usual = model.targets[plan_rows(model, model.default_detector.method).calibrating]
    had, near, alarms = (
        np.bincount(x, minlength=count) for x in (usual, scored.nearest, scored.nearest[flagged])
    )
    accepted, total, level = near - alarms, int((~flagged).sum()), _CHANCE / count
    found = []
    for at in np.argsort(-alarms, kind="stable"):
        share, before = accepted[at] / max(total, 1), had[at] / len(usual)
        changes = {
            "flagged": alarms[at] > _FACTOR * expected * near[at]
            and bdtrc(alarms[at] - 1, near[at], expected) < level,
            # A class that was added later has no share to compare with.
            "grew": had[at]
            and share > _FACTOR * before
            and surplus.chance(accepted[at], total, before, len(usual)) < level,
            "shrank": share * _FACTOR < before
            and surplus.chance(total - accepted[at], total, 1 - before, len(usual)) < level,
        }
        if any(changes.values()):
            found.append(
                {
                    "class": model.classes[at],
                    "changes": [name for name, holds in changes.items() if holds],
                    "nearest": int(near[at]),
                    "flagged": int(alarms[at]),
                    "share": float(share),
                    "expected_share": float(before),
                }
            )
    return found
