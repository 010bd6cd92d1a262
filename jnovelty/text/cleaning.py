"""Taking away what surrounds a message: HTML, and the frame of a mail.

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

_SAMPLE = 200

_TAG = re.compile(r"(?i)</[a-z][\w:]*>|<(?:br|hr|p|div|span|img|html|body|meta|li|td)\b[^<>]*+>")
_ENTITY = re.compile(r"(?i)&(?:#\w+|[a-z]{2,6});")
_UNCLOSED = re.compile(r"(?i)<(?=[a-z][^<>]*+(?:<|\Z))")
_UNSEEN = "//title | //body//*[contains(translate(@style, ' ', ''), 'display:none')]"


def without_html(text: str) -> str:
    if not _TAG.search(text):  # a plain text would lose its line breaks
        return html.unescape(text) if _ENTITY.search(text) else text
    import html_text

    # The parser would drop what follows the document's end, or a "<" that opens no tag.
    tree = html_text.parse_html(re.sub("(?i)</(?:body|html)>", "", _UNCLOSED.sub("&lt;", text)))
    for element in tree.xpath(_UNSEEN):
        element.drop_tree()
    return html_text.extract_text(tree)


STEPS: dict[str, Callable[[str], str]] = {"html": without_html, "email": without_mail}


def cleaned(text: str, steps: Sequence[str]) -> str:
    """Each column on its own, or a subject would pass for the message and the body for a quote."""
    for name, step in STEPS.items():
        if name in steps:
            text = BETWEEN_COLUMNS.join(map(step, text.split(BETWEEN_COLUMNS)))
    return text


def markup(texts: Shaped[ndarray, " rows"]) -> Counter[str]:
    """About how many of the texts each step would change much."""
    sample = texts[:: len(texts) // _SAMPLE + 1]
    found = {
        "html": sum(bool(_TAG.search(text) or _ENTITY.search(text)) for text in sample),
        "email": sum(map(is_mail, sample)),
    }
    return Counter(
        {name: count * len(texts) // len(sample) for name, count in found.items() if count}
    )
