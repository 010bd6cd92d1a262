"""Reading mails as a table: one mail's file, an mbox, or a folder of either."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import BinaryIO, cast

from jnovelty.core.errors import InputError, counted, listing
from jnovelty.core.notices import notify
from jnovelty.tables import images
from jnovelty.tables.folders import is_maildir, visible_files
from jnovelty.tables.mail_message import COLUMNS, read_mail
from jnovelty.tables.records import Numbered, Opened, Record
from jnovelty.tables.source import MAIL_FORMATS, Source, extension, open_bytes

# How much of a file is looked at to tell whether it holds mail.
_HEAD_BYTES = 32_768
# A file with no telling name is a mail if it starts with this many of `_USUAL_HEADERS`.
_MIN_USUAL_HEADERS = 3
_USUAL_HEADERS = frozenset(
    b"from to subject date message-id received return-path mime-version content-type".split()
)

_HEADER = re.compile(rb"([A-Za-z][\w.-]*+):")
# An mbox's line before each mail, as in "From anna@example.com Mon Mar  2 09:00:00 2026".
_DATED_SEPARATOR = re.compile(rb"From \S++ ++[A-Z][a-z]{2},? [\w ]{5,12} \d\d?:\d\d")
_BARE_SEPARATOR = re.compile(rb"From (?:-|MAILER-DAEMON|[^\s@]++@\S++)?\s*+$")
_ESCAPED_FROM = re.compile(rb">++From ")

# A mail's bytes, what a warning calls it, and its cells that do not come from those bytes.
_Found = tuple[bytes, str, Record]


def peekable(file: BinaryIO) -> io.BufferedReader:
    """Wrap a file or a pipe, so that its start can be looked at before it is read."""
    return io.BufferedReader(cast(io.RawIOBase, file), _HEAD_BYTES)


def starts_as_mail(file: io.BufferedReader) -> bool:
    """Tell whether a file starts as an mbox or as a mail does."""
    lines = file.peek().removeprefix(codecs.BOM_UTF8).lstrip().splitlines()
    if len(lines) > 1 and _is_separator(lines[0], lines[1]):
        return True
    names = set()
    for line in lines:
        header = _HEADER.match(line)
        if header:
            names.add(header[1].lower())
        elif not line.startswith((b" ", b"\t")):
            break
    return len(names & _USUAL_HEADERS) >= _MIN_USUAL_HEADERS


def _is_separator(line: bytes, next_line: bytes) -> bool:
    """Tell whether a line starts a mail in an mbox, and is no sentence that starts with "From"."""
    if not line.startswith(b"From ") or not _HEADER.match(next_line):
        return False
    return bool(_DATED_SEPARATOR.match(line) or _BARE_SEPARATOR.match(line))


def _is_binary(file: io.BufferedReader) -> bool:
    """Tell whether a file has bytes that no mail has where its headers would be."""
    return b"\0" in file.peek()[:100]


def _mails_in(file: io.BufferedReader) -> Iterator[tuple[bytes, bool]]:
    """Yield the bytes of each mail in a file, and whether the file is an mbox.

    `mailbox.mbox` cannot read a pipe, and cuts a mail at any line that starts with "From ".
    """
    lines: list[bytes] = []
    is_mbox = False
    for line, next_line in pairwise(chain(file, [b""])):
        if not lines:
            line = line.removeprefix(codecs.BOM_UTF8)
        if (is_mbox or not lines) and _is_separator(line, next_line):
            if lines:
                yield b"".join(lines), is_mbox
            lines = []
            is_mbox = True
        elif lines or line.strip():
            lines.append(line[1:] if is_mbox and _ESCAPED_FROM.match(line) else line)
    if lines:
        yield b"".join(lines), is_mbox


def open_file(source: Source, file: io.BufferedReader, labelled: bool) -> Opened:
    """Make a record for each mail in one file."""
    if _is_binary(file):
        raise InputError(f"{source.name} is not a mail. Save it from the mail program as .eml")
    if (source.format or extension(source.path)) == "mbox" and file.peek().strip():
        _check_is_mailbox(source, file)
    if labelled and source.label_column == "label":
        raise InputError(
            f"{source.name} holds mail, which has no labels. "
            "Name a folder that has a sub-folder or an mbox for each class"
        )
    mails: Iterator[_Found] = (
        (data, f"mail {number}", {}) for number, (data, _) in enumerate(_mails_in(file), start=1)
    )
    return Opened(list(COLUMNS), _records(source, mails), {})


def _check_is_mailbox(source: Source, file: io.BufferedReader) -> None:
    if not starts_as_mail(file):
        raise InputError(
            f"{source.name} is not an mbox, which starts with a line such as "
            "'From anna@example.com Mon Mar  2 09:00:00 2026'. Name its format with --input-format"
        )


def open_folder(source: Source, labelled: bool) -> Opened:
    """Make a record for each mail at any depth of a folder.

    A mail's `folder` is its sub-folder or its mbox. That is its label, where labels are needed.
    """
    root = Path(source.path)
    paths = _mail_paths(root)
    folder_columns = ["folder", "label"] if labelled else ["folder"]

    def mails() -> Iterator[_Found]:
        folders = set()
        for path in paths:
            for number, (data, is_mbox) in enumerate(_mails_at(path), start=1):
                folder = _folder_name(root, path, is_mbox)
                folders.add(folder)
                cells = {"file": _printable(path)} | dict.fromkeys(folder_columns, folder)
                yield data, f"mail {number} of {path}" if is_mbox else str(path), cells
        if labelled and source.label_column == "label" and not any(folders):
            raise InputError(f"{root} has no sub-folders. Name a folder with one for each class")

    return Opened([*COLUMNS, "file", *folder_columns], _records(source, mails()), {})


def _mails_at(path: Path) -> Iterator[tuple[bytes, bool]]:
    with open_bytes(str(path)) as file:
        yield from _mails_in(peekable(file))


def _mail_paths(root: Path) -> list[Path]:
    """List the files of mail below a folder, and warn of any other files."""
    mail_paths = []
    others = []
    for path in visible_files(root):
        if path.parent.name == "tmp" and is_maildir(path.parent.parent):
            continue  # a mail that is still being delivered
        if _holds_mail(path):
            mail_paths.append(path)
        else:
            others.append(str(path))
    if not mail_paths:
        raise InputError(
            f"{root} is not a table, and holds no mails. Name one of its files. "
            f"{images.MODEL_ADVICE}"
        )
    if others:
        files = counted(len(others), "file")
        notify("left-out", f"{root}: left out {files}, not mails: {listing(others)}")
    return mail_paths


def _holds_mail(path: Path) -> bool:
    """Tell by its name, its place or its start whether a file holds mail."""
    if not path.is_file() or path.suffix.lower() in images.SUFFIXES:
        return False
    is_in_maildir = path.parent.name in ("cur", "new") and is_maildir(path.parent.parent)
    is_named_as_mail = extension(path.name) in MAIL_FORMATS or is_in_maildir
    if path.suffix.lower() == ".gz" and not is_named_as_mail:
        return False
    with open_bytes(str(path)) as file:
        buffered = peekable(file)
        if _is_binary(buffered) or not buffered.peek().strip():
            return False
        return is_named_as_mail or starts_as_mail(buffered)


def _folder_name(root: Path, path: Path, is_mbox: bool) -> str:
    """Return the name of the sub-folder or mbox of `root` that has this file, or ""."""
    top, *below = path.relative_to(root).parts
    is_in_root_maildir = top in ("cur", "new") and is_maildir(root)
    # Some programs start a single mail's file with an mbox's separator.
    is_mailbox = is_mbox and extension(top) != "eml"
    if is_in_root_maildir or not (below or is_mailbox):
        return ""
    return _printable(top.removeprefix(".").removesuffix(".gz").removesuffix(".mbox"))


def _printable(name: str | Path) -> str:
    """Return a file's name with "?" for each byte that is not of its system's encoding."""
    return str(name).encode(errors="replace").decode()


def _records(source: Source, mails: Iterable[_Found]) -> Numbered:
    """Yield a record for each mail, and then give one warning for each kind of fault."""
    try:
        codecs.lookup(source.encoding)
    except LookupError:
        raise InputError(f"unknown encoding {source.encoding!r}. Try utf-8 or cp1252") from None

    first_mails: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for number, (data, name, more_cells) in enumerate(mails, start=1):
        mail = read_mail(data, source.encoding)
        for fault in mail.faults:
            first_mails.setdefault(fault, name)
            counts[fault] += 1
        yield number, mail.cells | more_cells
    for fault, name in first_mails.items():
        notify("table", f"{source.name}: {counted(counts[fault], 'mail')}, first {name}, {fault}")
