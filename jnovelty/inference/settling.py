"""From the rule that was asked for, or the model's own, to one that can be applied."""

from jnovelty.core.errors import InputError, counted
from jnovelty.core.notices import notify
from jnovelty.inference import rules
from jnovelty.inference.judge import Judge
from jnovelty.inference.p_values import DEFAULT_RATE
from jnovelty.inference.rules import Rule
from jnovelty.inference.standard import Outcome, Standard


def settled(asked: Rule, judge: Judge) -> Rule:
    """What is asked and cannot be kept is an error. The model's own rule gives way, and says so."""
    rules.check(asked)
    name, standard, own = judge.method, judge.standard, judge.rule
    if asked.published and name not in judge.published:
        others = f". These have: {', '.join(judge.published)}" * bool(judge.published)
        raise InputError(f"{name} has no published rule{others}")
    if precision := asked.precision or (asked == Rule() and own.precision):
        return _by_precision(precision, standard, insist=bool(asked.precision))
    by_rate = not asked.published and asked.budget is None
    if by_rate and not standard.calibration.size and not judge.needs_examples:
        problem = "the model has no calibration examples, so no false-alarm rate holds"
        if asked.rate is not None:
            raise InputError(f"{problem}. Use a budget, or train a model on examples")
        notify("rate", f"{problem}. Using {name}'s own rule")
        return Rule(published=True)
    return rules.usable(asked, len(standard.calibration), own.rate or DEFAULT_RATE)


def _by_precision(precision: float, standard: Standard, insist: bool) -> Rule:
    from jnovelty.inference import bounds  # and SciPy, without which an export starts quicker

    scores, right = standard.audit, standard.outcomes == Outcome.RIGHT
    cut = bounds.highest_routed(scores, right, precision)
    if cut is None:
        lower = bounds.highest_precision(scores, right, below=precision)
        problem = _unsupported(precision, len(scores), lower, bounds.faultless_needed(precision))
        if insist:
            raise InputError(problem)
        notify(
            "precision", f"{problem}. Until then, {'that is used' if lower else 'none is routed'}"
        )
        precision, cut = lower or precision, lower and bounds.highest_routed(scores, right, lower)
    rate = rules.usable(Rule(), len(standard.calibration)).rate
    return Rule(rate, precision=precision, cut=-float("inf") if cut is None else cut)


def _unsupported(precision: float, audited: int, lower: float | None, needed: int) -> str:
    if not audited:
        return (
            "a target precision needs an audit. "
            "Label a random sample of the traffic, and give it to `calibrate`"
        )
    return (
        f"an audit of {counted(audited, 'text')} cannot support a precision of {precision:g}. "
        + (f"It supports {lower:g}. " if lower else "It does not support even 0.5. ")
        + f"Label more of the traffic: that takes {needed:,} routed texts if none is wrong, "
        "and many more with each error"
    )
