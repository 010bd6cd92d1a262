"""Take away what surrounds a message: HTML, and the frame of a mail.

A saved model names its steps, so a step that is to give other answers needs a new name.
"""

import html
import re
from collections import Counter
from collections.abc import Callable, Sequence

from jaxtyping import Shaped
from numpy import ndarray

from jnovelty.core.inputs import BETWEEN_COLUMNS
from jnovelty.text.mail import is_mail, without_mail

# The most texts that are looked at to estimate how many have markup.
_SAMPLE_TEXTS = 200

_TAG = re.compile(r"(?i)</[a-z][\w:]*>|<(?:br|hr|p|div|span|img|html|body|meta|li|td)\b[^<>]*+>")
_ENTITY = re.compile(r"(?i)&(?:#\w+|[a-z]{2,6});")
# A "<" before a letter, with no ">" to close it.
_UNCLOSED = re.compile(r"(?i)<(?=[a-z][^<>]*+(?:<|\Z))")
_DOCUMENT_END = re.compile("(?i)</(?:body|html)>")
# An XPath of the elements whose text a reader does not see.
_UNSEEN = "//title | //body//*[contains(translate(@style, ' ', ''), 'display:none')]"


def without_html(text: str) -> str:
    """Return the text that a reader of this HTML would see."""
    if not _TAG.search(text):  # a plain text would lose its line breaks
        return html.unescape(text) if _ENTITY.search(text) else text
    import html_text

    # The parser would drop what follows the document's end, or a "<" that opens no tag.
    repaired = _DOCUMENT_END.sub("", _UNCLOSED.sub("&lt;", text))
    tree = html_text.parse_html(repaired)
    for element in tree.xpath(_UNSEEN):
        element.drop_tree()
    return html_text.extract_text(tree)


# The cleaning steps by name, in the order in which they are applied.
STEPS: dict[str, Callable[[str], str]] = {"html": without_html, "email": without_mail}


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


def _has_html(text: str) -> bool:
    return bool(_TAG.search(text) or _ENTITY.search(text))


def markup(texts: Shaped[ndarray, " rows"]) -> Counter[str]:
    """Estimate from a sample how many of the texts each step would change much."""
    stride = len(texts) // _SAMPLE_TEXTS + 1
    sample = texts[::stride]
    estimates: Counter[str] = Counter()
    for name, needs_step in (("html", _has_html), ("email", is_mail)):
        count = sum(needs_step(text) for text in sample)
        if count:
            estimates[name] = count * len(texts) // len(sample)
    return estimates
