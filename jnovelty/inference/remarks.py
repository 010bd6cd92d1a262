"""The notices that a user should get of a batch that was scored."""

from collections import Counter
from collections.abc import Mapping, Sequence

from jnovelty.core.errors import counted
from jnovelty.core.inputs import Inputs, are_texts
from jnovelty.core.notices import notify
from jnovelty.inference.detections import Scored
from jnovelty.inference.verdicts import NEW_TOPICS, REWORDED, Drift
from jnovelty.text import cleaning

_MARKUP = {"html": "HTML markup", "email": "signatures or quoted mails"}
_FEWEST_TEXTS = 3  # that are worth a notice
_NOTABLE_SHARE = 0.1  # of a batch's texts


def count(scored: Scored) -> Counter[str]:
    """Count the rows, and those of each kind that gets a notice. The counts of chunks add up."""
    counts = Counter(
        rows=len(scored.score),
        truncated=int(scored.truncated.sum()),
        blank=int(scored.blank.sum()),
        foreign=int(scored.foreign.sum()),
    )
    if are_texts(scored.inputs) and counts["rows"] >= _FEWEST_TEXTS:
        counts += cleaning.markup(scored.inputs)
    return counts


def markup_shares(inputs: Inputs, clean: Sequence[str]) -> dict[str, float]:
    """Return for each step that is not in `clean` the share of the inputs that would need it."""
    counts = cleaning.markup(inputs) if are_texts(inputs) else Counter()
    return {step: counts[step] / len(inputs) for step in _MARKUP if step not in clean}


def on_inputs(counts: Counter[str], most_tokens: int | None) -> None:
    """Tell of texts that were cut, are blank, or are in another language."""
    if counts["truncated"]:
        notify(
            "truncated",
            f"{counted(counts['truncated'], 'text')} cut to the model's {most_tokens} tokens, "
            "and marked as truncated",
        )
    if counts["blank"]:
        notify(
            "blank",
            f"{counted(counts['blank'], 'text')} empty or with no word that the encoder knows, "
            "and scored as novel",
        )
    on_foreign(counts["foreign"], counts["rows"])


def on_foreign(texts: int, rows: int) -> None:
    """Tell if so many of the rows are too foreign for the encoder."""
    if texts >= max(min(_FEWEST_TEXTS, rows), _NOTABLE_SHARE * rows, 1):
        notify(
            "foreign",
            f"much of {texts:,} of the {counted(rows, 'text')} is unknown to the encoder. "
            "For languages other than English, train with --config multilingual",
        )


def has_much_markup(counts: Counter[str]) -> bool:
    """Tell whether a notable share of the texts need some step of cleaning."""
    return any(_is_notable(counts, step) for step in _MARKUP)


def on_markup(counts: Counter[str], training_shares: Mapping[str, float]) -> None:
    """Tell of markup that many of these texts have, and few of the training texts had."""
    for step, what in _MARKUP.items():
        share = counts[step] / counts["rows"]
        if _is_notable(counts, step) and training_shares.get(step, 1) < share / 2:
            notify(
                "markup",
                f"about {share:.0%} of the texts have {what}, unlike the training texts. That "
                f"makes known texts look novel: train with --clean {step}",
            )


def on_drift(drift: Drift) -> None:
    """Tell of a batch that is not steady."""
    if drift.verdict == REWORDED:
        notify(
            "drift",
            "known classes are worded differently in these texts, so the false-alarm rate does "
            "not hold. `drift` tells what to do",
        )
    elif drift.verdict == NEW_TOPICS:
        topics = int(drift.topics.max()) + 1
        what = f"have {counted(topics, 'new topic')}" if topics else "are unusually often novel"
        notify("drift", f"these texts {what}. `drift` tells more")


def _is_notable(counts: Counter[str], kind: str) -> bool:
    return counts[kind] >= max(_FEWEST_TEXTS, _NOTABLE_SHARE * counts["rows"])
