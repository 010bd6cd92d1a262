"""Take the visible text of a message, and estimate how many texts would need cleaning."""

from collections import Counter

from jaxtyping import Shaped
from numpy import ndarray

from jnovelty.core.inputs import BETWEEN_COLUMNS
from jnovelty.text.html import has_html, visible_text

# The most texts that are looked at to estimate how many have markup.
_SAMPLE_TEXTS = 200
# A greeting, a request and a signature take at least so many lines.
_MAIL_LINES = 3


def visible(text: str) -> str:
    """Return the text that a reader sees. Each column is a document of its own."""
    if "<" not in text and "&" not in text:
        return text
    return BETWEEN_COLUMNS.join(map(visible_text, text.split(BETWEEN_COLUMNS)))


def markup(texts: Shaped[ndarray, " rows"]) -> Counter[str]:
    """Estimate from a sample how many of the texts each step of cleaning would change much."""
    stride = len(texts) // _SAMPLE_TEXTS + 1
    sample = texts[::stride]
    estimates: Counter[str] = Counter()
    for name, needs_step in (("html", has_html), ("email", _looks_like_mail)):
        count = sum(needs_step(text) for text in sample)
        if count:
            estimates[name] = count * len(texts) // len(sample)
    return estimates


def _looks_like_mail(text: str) -> bool:
    lines = text.rpartition(BETWEEN_COLUMNS)[2].splitlines()
    return sum(bool(line.strip()) for line in lines) >= _MAIL_LINES
