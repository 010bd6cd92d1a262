"""From scores to decisions. The commands and the benchmarks share these rules."""

from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jnovelty.core.errors import InputError
from jnovelty.core.rows import Mask
from jnovelty.inference.p_values import DEFAULT_RATE, p_values, usable_rate


class Rule(NamedTuple):
    """With none of the first four, the model's own rule decides, or else the default rate."""

    rate: float | None = None
    budget: int | None = None
    published: bool = False
    precision: float | None = None
    cut: float | None = None  # the highest score that is routed, once an audit has settled that


def check(rule: Rule) -> None:
    rate, budget, published, precision, _ = rule
    if precision is not None and not (isinstance(precision, Real) and 0 < precision < 1):
        raise InputError(
            f"the target precision must lie between 0 and 1, as 0.97, not {precision!r}"
        )
    if precision is not None and (published or (rate, budget) != (None, None)):
        raise InputError("a target precision takes no false-alarm rate, budget or published rule")
    if rate is not None and budget is not None:
        raise InputError("give a false-alarm rate or a budget, not both")
    if rate is not None and not (isinstance(rate, Real) and 0 < rate < 1):
        raise InputError(f"the false-alarm rate must lie between 0 and 1, as 0.05, not {rate!r}")
    if budget is not None and not (isinstance(budget, Integral) and budget >= 0):
        raise InputError(f"the budget must be a number of texts, 0 or more, not {budget!r}")
    if published and (rate, budget) != (None, None):
        raise InputError("the published rule takes no false-alarm rate and no budget")


def usable(rule: Rule, calibration_rows: int, usual: float = DEFAULT_RATE) -> Rule:
    """With the rate that will be used, unless it goes by something else."""
    by_rate = not rule.published and rule.budget is None
    return Rule(usable_rate(rule.rate, calibration_rows, usual)) if by_rate else rule


def flags(
    rule: Rule,
    scores: Float[np.ndarray, " rows"],
    calibration: Float[np.ndarray, " known"],
    blank: Mask,
) -> Mask:
    """Which rows are novel, by a `usable` rule."""
    if rule.budget is not None:
        return within_budget(scores, rule.budget)
    novel = scores > 0 if rule.rate is None else p_values(scores, calibration) <= rule.rate
    return blank | (novel if rule.cut is None else novel & (scores > rule.cut))


def within_budget(scores: Float[np.ndarray, " rows"], budget: int) -> Bool[np.ndarray, " rows"]:
    """The `budget` highest scores. Among equal ones, the earlier rows."""
    flagged = np.zeros(len(scores), bool)
    flagged[np.argsort(-scores, kind="stable")[:budget]] = True
    return flagged
