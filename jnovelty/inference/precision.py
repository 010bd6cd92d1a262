"""Finding the highest score that can be routed at a target precision, by the audit."""

from jnovelty.core.errors import InputError, counted
from jnovelty.core.notices import notify
from jnovelty.inference import bounds, rules
from jnovelty.inference.calibration import Calibration
from jnovelty.inference.rules import Rule


def rule_for_precision(precision: float, calibration: Calibration, insist: bool) -> Rule:
    """Return the rule that keeps this precision.

    If the audit cannot support it, that is an error where the caller does `insist`. Otherwise the
    highest precision that it does support is used, with a notice.
    """
    scores, right = calibration.audit.scores, calibration.audit.is_right
    cut = bounds.highest_routed(scores, right, precision)
    if cut is None:
        lower = bounds.highest_precision(scores, right, below=precision)
        problem = _why_unsupported(precision, len(scores), lower)
        if insist:
            raise InputError(problem)
        if lower:
            notify("precision", f"{problem}. Until then, that is used")
            precision, cut = lower, bounds.highest_routed(scores, right, lower)
        else:
            notify("precision", f"{problem}. Until then, none is routed")
    rate = rules.usable(Rule(), len(calibration)).rate
    return Rule(rate, precision=precision, cut=-float("inf") if cut is None else cut)


def _why_unsupported(precision: float, audited: int, lower: float | None) -> str:
    if not audited:
        return (
            "a target precision needs an audit. "
            "Label a random sample of the traffic, and give it to `calibrate`"
        )
    supported = f"It supports {lower:g}" if lower else "It does not support even 0.5"
    return (
        f"an audit of {counted(audited, 'text')} cannot support a precision of {precision:g}. "
        f"{supported}. Label more of the traffic: that takes "
        f"{bounds.faultless_needed(precision):,} routed texts if none is wrong, and many more with "
        "each error"
    )
