"""Cut HTML into its tags and the text between them, in linear time.

`html.parser` takes quadratic time on unclosed tags and comments, and raises on some declarations.
Like a browser, it also takes `<string>` and `<anna@example.com>` for tags. Here they stay text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


CELLS = _names("td th")
ROWS = _names("table tr")
BLOCKS = _names(
    "address article aside blockquote body caption center dd details dir div dl dt fieldset "
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr html legend li main menu nav ol "
    "option p pre section summary ul"
)
# Elements that have no closing tag.
VOID = _names("area base br col embed hr img input link meta source track wbr")
_INLINE = _names(
    "a abbr acronym audio b bdi bdo big button cite code colgroup del dfn em font head i iframe "
    "ins kbd label map mark nobr noscript object optgroup picture q s samp select small span "
    "strike strong sub sup tbody textarea tfoot thead time tt u var video"
)
_ELEMENTS = CELLS | ROWS | BLOCKS | VOID | _INLINE
# Elements whose content is not for the reader, each with the pattern of its closing tag.
_UNSEEN_ENDS = {
    name: re.compile(rf"</{name}\s*+>", re.IGNORECASE)
    for name in ("script", "style", "svg", "template", "title", "xml")
}
_COMMENT_END = re.compile("-->")
# Attributes that are written with no value. Any other bare word, as in `a<b and c>d`, is text.
_FLAGS = _names(
    "allowfullscreen border checked compact controls disabled download hidden itemscope multiple "
    "noshade nowrap open readonly required reversed selected"
)

# No attempt at a match reads past the next "<", but for one like alt="<logo.png>". So a search
# through the whole text is linear.
_MARKUP = re.compile(
    r"""
    <!--
    | <(?: !doctype | !\[if | !\[endif | \?xml ) [^<>]*+ >
    | <(?P<slash>/?) (?P<name>[a-z][a-z0-9]*+ (?::[a-z][a-z0-9]*+)?) (?=[\s/>])
      (?P<attributes>
          (?: [^<>"']++ | "(?:[^<"]++|<[^<>"']*+>)*+" | '[^<']*+' )*+
          | [^<>]*+
      )>
    """,
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|\S*+))?""")
_HIDING_STYLE = re.compile(r"(?:^|;)(?:display:none|visibility:hidden|opacity:0(?![.\d]))")


class Tag(NamedTuple):
    """An opening or a closing tag, with the attributes that bear on how its text is shown."""

    name: str
    closes: bool
    is_empty: bool  # no closing tag is to follow
    is_hidden: bool
    keeps_lines: bool
    marks: frozenset[str]  # its classes and its id, in lower case


def tokens(text: str) -> Iterator[Tag | str]:
    """Yield the tags and the texts between them, without comments, scripts and styles.

    What is no tag of HTML stays in the text, as does a comment or a script that never ends.
    """
    tags: dict[str, Tag | None] = {}  # by how they are written, since most come many times
    never_found: set[re.Pattern[str]] = set()

    def end_of(closing: re.Pattern[str], start: int) -> int | None:
        found = None if closing in never_found else closing.search(text, start)
        if found is None:
            never_found.add(closing)
            return None
        return found.end()

    text_start = 1 if text.startswith("\ufeff") else 0
    match = _MARKUP.search(text)
    while match:
        tag = None
        name = (match["name"] or "").lower()
        end: int | None = match.end()
        if match[0] == "<!--":
            end = end_of(_COMMENT_END, match.start() + len("<!"))  # "<!-->" is a whole comment
        elif name in _UNSEEN_ENDS and not match[0].endswith("/>"):
            end = None if match["slash"] else end_of(_UNSEEN_ENDS[name], match.end())
        elif name and name not in _UNSEEN_ENDS:
            if match[0] not in tags:
                tags[match[0]] = _tag(match)
            tag = tags[match[0]]
            if tag is None:
                end = None

        if end is not None:
            if match.start() > text_start:
                yield text[text_start : match.start()]
            if tag:
                yield tag
            text_start = end
        match = _MARKUP.search(text, end or match.end())
    if text_start < len(text):
        yield text[text_start:]


def _tag(match: re.Match[str]) -> Tag | None:
    """Return the tag that was matched, or None if it only looks like one."""
    written = match["name"]
    name = written.lower()
    is_of_office = ":" in name  # as Word's <o:p> is
    # A name such as <Button> is of some other language.
    if not (is_of_office or (name in _ELEMENTS and written in (name, name.upper()))):
        return None

    attributes = {
        attribute: value.strip("\"'")
        for attribute, value in _ATTRIBUTE.findall(match["attributes"].lower())
    }
    if "=" not in match["attributes"] and not _FLAGS.issuperset(attributes):
        return None
    style = "".join(attributes.get("style", "").split())
    return Tag(
        name=name,
        closes=bool(match["slash"]),
        is_empty=name in VOID or match["attributes"].endswith("/"),
        is_hidden="hidden" in attributes or bool(_HIDING_STYLE.search(style)),
        keeps_lines=name in ("pre", "textarea") or "white-space:pre" in style,
        marks=frozenset([*attributes.get("class", "").split(), *attributes.get("id", "").split()]),
    )
