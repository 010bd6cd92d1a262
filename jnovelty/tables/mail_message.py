"""Read one mail's bytes into its headers and the text of its body.

The parser's older policy is used, since the newer one raises on many broken headers.
"""

import codecs
import re
from collections.abc import Iterator
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from email.utils import parsedate_to_datetime
from typing import NamedTuple, cast

from jnovelty.core.inputs import MAX_CHARACTERS, has_surrogate
from jnovelty.text.html_layout import laid_out

COLUMNS = ("subject", "body", "from", "to", "date", "message_id", "attachments")

# The most characters of a header that are read. The parser is quadratic in their number.
_HEADER_CHARACTERS = 10_000
# The most characters of a body that are kept, so that it makes one text with its subject.
_BODY_CHARACTERS = MAX_CHARACTERS - 2 * _HEADER_CHARACTERS

# Mail programs name these character sets, and write the wider ones.
_WIDER_CHARSETS = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc_kr": "cp949",
    "shift_jis": "cp932",
}
_CHARSET_SYNONYMS = {"windows-874": "cp874", "iso-8859-8-i": "iso8859-8", "windows-31j": "cp932"}
_ENCODED_WORD = r"=\?[\w*:.-]++\?[BbQq]\?[ ->@-~]*+\?="
_ENCODED_WORDS = re.compile(rf"{_ENCODED_WORD}(?:\s*+{_ENCODED_WORD})*+")

# What may be amiss with a mail, as a warning says it.
_BROKEN = "with a broken or cut-off structure, read as far as possible"
_MISDECODED = "not in the encoding that is named, so some letters may be wrong"
_NO_HEADERS = "with no headers, read as a body alone"
_NO_TEXT = "with no text in the body. Attachments and encrypted parts are not read"
_TOO_LONG = f"cut to {_BODY_CHARACTERS:,} characters of body, or {_HEADER_CHARACTERS:,} of subject"


class Mail(NamedTuple):
    """A mail's value in each of `COLUMNS`, and what was amiss with it."""

    cells: dict[str, str]
    faults: list[str]


class _ShortHeaders(Compat32):
    """The parser's policy, with a bound on each header's length."""

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, value = super().header_source_parse(sourcelines)
        return name, value[:_HEADER_CHARACTERS]


def read_mail(data: bytes, encoding: str) -> Mail:
    """Read a mail, however broken. `encoding` is for text whose own is not named."""
    data = data.removeprefix(codecs.BOM_UTF8).lstrip()
    parser = BytesParser(policy=_ShortHeaders())
    reader = _Reader(encoding)
    try:
        message = parser.parsebytes(data)
        body = reader.body(message, is_whole_mail=True)
    # Parts that are nested too deep, or parameters that the parser cannot take apart.
    except (RecursionError, TypeError, ValueError):
        reader.faults.append(_BROKEN)
        message = parser.parsebytes(data, headersonly=True)
        body = reader.decoded(cast(bytes, message.get_payload(decode=True)), None)

    headers = {name.lower(): value for name, value in reversed(list(message.raw_items()))}
    body = body.strip()
    if not headers:
        reader.faults.append(_NO_HEADERS)
    if not body:
        reader.faults.append(_NO_TEXT)
    if len(body) > _BODY_CHARACTERS or len(headers.get("subject", "")) == _HEADER_CHARACTERS:
        reader.faults.append(_TOO_LONG)
    cells = {
        "subject": reader.header(headers.get("subject", "")),
        "body": body[:_BODY_CHARACTERS],
        "from": reader.header(headers.get("from", "")),
        "to": reader.header(headers.get("to", "")),
        "date": _iso_date(reader.header(headers.get("date", ""))),
        "message_id": reader.header(headers.get("message-id", "")),
        "attachments": ", ".join(reader.attachments),
    }
    return Mail(cells, list(dict.fromkeys(reader.faults)))


class _Reader:
    """Decodes one mail's headers and parts, and notes its attachments and faults."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self.attachments: list[str] = []
        self.faults: list[str] = []

    def header(self, raw: str) -> str:
        """Return a header's value on one line, with its encoded words decoded."""
        if has_surrogate(raw):  # the parser's way to hold bytes that are not ASCII
            raw = self.decoded(raw.encode("utf-8", "surrogateescape"), None)
        return " ".join(_ENCODED_WORDS.sub(self._decoded_words, raw).split())

    def _decoded_words(self, match: re.Match[str]) -> str:
        try:
            chunks = decode_header(match[0])
        except HeaderParseError:
            self.faults.append(_MISDECODED)
            return match[0]
        return "".join(self.decoded(data, charset) for data, charset in chunks)

    def decoded(self, data: bytes, charset: str | None) -> str:
        """Decode bytes by the character set that is named, or else by the likeliest one."""
        named = _codec(charset)
        if named is None or named == "cp1252":
            # Bytes that are valid UTF-8 are hardly ever meant as anything else.
            candidates = ["utf-8", named or self._encoding]
        else:
            candidates = [named, "utf-8"]
        for codec in candidates:
            text = _try_decoding(data, codec, "strict")
            if text is not None:
                return text
        self.faults.append(_MISDECODED)
        return _try_decoding(data, named or "cp1252", "replace") or data.decode("latin-1")

    def body(self, part: Message, is_whole_mail: bool = False) -> str:
        """Return the text of a part, or of the parts inside it that are no attachments."""
        filename = part.get_filename()
        is_attached = part.get_content_disposition() == "attachment" or bool(filename)
        kind = part.get_content_type()
        # A multipart whose boundary is missing holds its text itself.
        is_text = kind in ("text/plain", "text/html") or kind.startswith("multipart/")
        is_readable = is_text or (kind == "message/rfc822" and part.is_multipart())
        if not is_readable or (is_attached and not is_whole_mail):
            self.attachments.append(self.header(filename or kind))
            return ""

        text = self._text_of_parts(part) if part.is_multipart() else self._text(part)
        if part.defects and part.keys():
            self.faults.append(_BROKEN)
        return text

    def _text_of_parts(self, part: Message) -> str:
        """Join the texts of a part's parts, or choose one if they are alternatives."""
        children = cast(list[Message], part.get_payload())
        if part.get_content_subtype() == "alternative":
            children = sorted(children, key=lambda child: child.get_content_type() != "text/plain")
        texts = [text for text in map(self.body, children) if text.strip()]
        if part.get_content_subtype() == "alternative":
            texts = texts[:1]
        joined = "\n\n".join(text.strip() for text in texts)
        if part.get_content_type() == "message/rfc822":  # a forwarded mail
            return "\n".join("> " + line.removeprefix("> ") for line in joined.splitlines())
        return joined

    def _text(self, part: Message) -> str:
        """Return the text of a part that has no parts."""
        data = cast(bytes, part.get_payload(decode=True))
        text = self.decoded(data, part.get_content_charset()).removeprefix("\ufeff")
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if part.get_content_type() == "text/html":
            return laid_out(text)
        if str(part.get_param("format")).lower() == "flowed":
            deletes_space = str(part.get_param("delsp")).lower() == "yes"
            return "\n".join(_paragraphs(text, deletes_space))
        return text


def _codec(charset: str | None) -> str | None:
    """Return Python's name for a character set, or None if it has none."""
    name = (charset or "").partition("*")[0]  # a language may follow the star
    try:
        codec = codecs.lookup(_CHARSET_SYNONYMS.get(name, name)).name
    except (LookupError, ValueError):
        return None
    return _WIDER_CHARSETS.get(codec, codec)


def _try_decoding(data: bytes, codec: str, errors: str) -> str | None:
    """Return the text that a codec gives, or None if it gives none that can be written again."""
    try:
        text = data.decode(codec, errors)
    except (UnicodeError, LookupError):
        return None
    return None if has_surrogate(text) else text


def _paragraphs(text: str, deletes_space: bool) -> Iterator[str]:
    """Join the lines of `format=flowed`, in which one that ends in a space runs on (RFC 3676)."""
    quote_marks = ""
    pieces: list[str] = []

    def paragraph() -> str:
        return (quote_marks + " " if quote_marks else "") + "".join(pieces)

    for line in text.split("\n"):
        content = line.lstrip(">")
        marks = line[: len(line) - len(content)]
        content = content.removeprefix(" ")
        starts_signature = content == "-- "
        if pieces and (marks != quote_marks or starts_signature):
            yield paragraph()
            pieces.clear()
        quote_marks = marks
        runs_on = content.endswith(" ") and not starts_signature
        pieces.append(content[:-1] if runs_on and deletes_space else content)
        if not runs_on:
            yield paragraph()
            pieces.clear()
    if pieces:
        yield paragraph()


def _iso_date(date: str) -> str:
    """Write a header's date in ISO format, or as it is if it is no date."""
    try:
        return parsedate_to_datetime(date).isoformat()
    except (ValueError, OverflowError):
        return date
