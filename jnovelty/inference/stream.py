"""Detection over inputs of any length, a chunk at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np

from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs
from jnovelty.inference import deciding, remarks
from jnovelty.inference.judge import Detections, Judge, Scored
from jnovelty.inference.rules import Rule, within_budget
from jnovelty.tables.spool import Spool


class Extras(NamedTuple):
    explain: bool = False
    top: int | None = None


def check(judge: Judge, extras: Extras) -> None:
    if extras.top is not None and not (isinstance(extras.top, Integral) and extras.top > 0):
        raise InputError(f"top must be a number of classes, 1 or more, not {extras.top!r}")
    if extras.explain and not judge.explained:
        raise InputError("an export holds no examples to explain by. Use the model for that")


def detect(
    judge: Judge, chunks: Callable[[], Iterable[Inputs]], rule: Rule, extras: Extras
) -> Iterator[Detections]:
    """By a `settled` rule. The notices are of all the chunks, and come after the last."""
    check(judge, extras)
    scored: Iterable[Scored] = (judge.score(own, extras.top) for own in chunks())
    if rule.budget is not None:  # no row can be decided before the last is scored
        scored = Spool(scored)
        chosen = within_budget(np.concatenate([[], *(own.score for own in scored)]), rule.budget)
    counts: Counter[str] = Counter()
    for scores, inputs in zip(scored, chunks(), strict=True):
        if rule.budget is None:
            novel = deciding.flags(rule, judge.standard, scores)
        else:
            novel, chosen = np.split(chosen, [len(inputs)])
        counts += remarks.counted_in(scores) + Counter(flagged=int(novel.sum()))
        found = deciding.decided(judge, scores, rule, novel)
        yield judge.explained(inputs, found) if extras.explain and judge.explained else found
    remarks.on_inputs(judge, counts)
    remarks.on_flags(judge.standard, rule, counts["flagged"], counts["rows"])
