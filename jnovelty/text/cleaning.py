"""Take away what surrounds a message: HTML, and the frame of a mail.

A saved model names its steps, so a step that is to give other answers needs a new name.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from jaxtyping import Shaped
from numpy import ndarray

from jnovelty.core.inputs import BETWEEN_COLUMNS
from jnovelty.text.html import has_html, visible_text
from jnovelty.text.mail import is_mail, without_mail

# The most texts that are looked at to estimate how many have markup.
_SAMPLE_TEXTS = 200

# The cleaning steps by name, in the order in which they are applied.
STEPS: dict[str, Callable[[str], str]] = {"html": visible_text, "email": without_mail}


def cleaned(text: str, steps: Sequence[str]) -> str:
    """Apply the named steps to a text.

    Each column is cleaned on its own, or a subject would pass for the message and the body for a
    quote.
    """
    for name, step in STEPS.items():
        if name in steps:
            columns = text.split(BETWEEN_COLUMNS)
            text = BETWEEN_COLUMNS.join(step(column) for column in columns)
    return text


def markup(texts: Shaped[ndarray, " rows"]) -> Counter[str]:
    """Estimate from a sample how many of the texts each step would change much."""
    stride = len(texts) // _SAMPLE_TEXTS + 1
    sample = texts[::stride]
    estimates: Counter[str] = Counter()
    for name, needs_step in (("html", has_html), ("email", is_mail)):
        count = sum(needs_step(text) for text in sample)
        if count:
            estimates[name] = count * len(texts) // len(sample)
    return estimates
