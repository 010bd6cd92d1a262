"""What a user should know of a batch that the model has judged."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from jnovelty.core.errors import counted
from jnovelty.core.inputs import Inputs, are_texts
from jnovelty.core.notices import notify
from jnovelty.inference import rules, surplus
from jnovelty.inference.judge import Judge, Scored
from jnovelty.inference.rules import Rule
from jnovelty.inference.standard import Outcome, Standard
from jnovelty.text import cleaning

_MARKUP = {"html": "HTML markup", "email": "signatures or quoted mails"}
_MANY, _FEWEST = 0.1, 3  # of the texts
_FAR_MORE, _CHANCE = 0.1, 0.001


def counted_in(scored: Scored, markup: bool = True) -> Counter[str]:
    """Counts, so that those of a stream's chunks add up. Looking for `markup` takes a while."""
    rows, texts = len(scored.score), scored.inputs
    marks = {name: int(getattr(scored, name).sum()) for name in ("truncated", "blank", "foreign")}
    looked_at = markup and are_texts(texts) and rows >= _FEWEST
    return Counter(rows=rows, **marks) + (cleaning.markup(texts) if looked_at else Counter())


def markup_shares(inputs: Inputs, clean: Sequence[str]) -> dict[str, float]:
    """See `Judge.markup`."""
    counts = cleaning.markup(inputs) if are_texts(inputs) else Counter()
    return {step: counts[step] / len(inputs) for step in _MARKUP if step not in clean}


def on_foreign(texts: int, rows: int) -> None:
    if texts >= max(min(_FEWEST, rows), _MANY * rows, 1):
        notify(
            "foreign",
            f"much of {texts:,} of the {counted(rows, 'text')} is unknown to the encoder. "
            "For languages other than English, train with --config multilingual",
        )


def on_inputs(judge: Judge, counts: Counter[str]) -> None:
    if counts["truncated"]:
        notify(
            "truncated",
            f"{counted(counts['truncated'], 'text')} cut to the model's {judge.max_tokens} tokens, "
            "and marked as truncated",
        )
    if counts["blank"]:
        notify(
            "blank",
            f"{counted(counts['blank'], 'text')} empty or with no word that the encoder knows, "
            "and scored as novel",
        )
    on_foreign(counts["foreign"], counts["rows"])
    for step, what in _MARKUP.items():
        if counts[step] < max(_FEWEST, _MANY * counts["rows"]):
            continue
        share = counts[step] / counts["rows"]
        if judge.markup().get(step, 1) < share / 2:
            notify(
                "markup",
                f"about {share:.0%} of the texts have {what}, unlike the training texts. That "
                f"makes known texts look novel: train with --clean {step}",
            )


def expected_share(standard: Standard, rule: Rule, *outcomes: Outcome) -> tuple[float, int]:
    """Of flagged texts, and the rows that it rests on. The audit's of these kinds count too."""
    known = standard.calibration
    usual = standard.audit[np.isin(standard.outcomes, outcomes) & standard.on_audit]
    flagged = rules.flags(
        rule, scores := np.append(known, usual), known, np.zeros(len(scores), bool)
    )
    # Each calibration score has itself above it, which a new text has not.
    alarms = (
        len(known) * rule.rate if rule.rate and rule.cut is None else flagged[: len(known)].sum()
    )
    return float(alarms + flagged[len(known) :].sum()) / len(scores), len(scores)


def on_flags(standard: Standard, rule: Rule, flagged: int, rows: int) -> None:
    if not rule.rate or flagged < _FEWEST:
        return
    expected, basis = expected_share(standard, rule, Outcome.OUT_OF_SCOPE, Outcome.NOVEL)
    if (
        flagged / rows > expected + _FAR_MORE
        and surplus.chance(flagged, rows, expected, basis) < _CHANCE
    ):
        notify(
            "drift",
            f"{flagged / rows:.0%} of the texts are flagged, where {expected:.0%} is expected. "
            "There are new topics, or known ones are worded differently and the false-alarm "
            "rate does not hold. `drift` tells which",
        )
