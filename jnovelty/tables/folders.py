"""Listing the files of a folder that holds one input a file."""

import os
from collections.abc import Iterator
from pathlib import Path


def is_maildir(folder: Path) -> bool:
    """Tell whether a folder keeps mails in the Maildir way."""
    return os.path.isdir(folder / "cur") and os.path.isdir(folder / "new")


def visible_files(folder: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the visible files at any depth. Links are followed, but not in circles.

    A Maildir counts as visible, since a mail server starts its name with a dot.
    """
    real_folder = folder.resolve()
    if real_folder in ancestors:
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")) and not is_maildir(path):
            continue
        if path.is_dir():
            yield from visible_files(path, ancestors | {real_folder})
        else:
            yield path
