"""The names of the files and folders inside a model's folder."""

from pathlib import Path
from zipfile import BadZipFile

FORMAT = 3
# What reading a damaged version's files can raise.
DAMAGE = (OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile)

POINTER = "jnovelty-model.json"
LOCK = "jnovelty.lock"
# It tells our folder from another while there is no pointer. Some systems delete a released lock.
MARKER = "jnovelty.folder"
VERSIONS = "versions"
SHARED = "shared"
WEIGHTS = "weights"
CHECKPOINTS = "checkpoints"
RESCUED = "rescued"
REVIEW = "review.json"  # the decisions of an unfinished review
REVIEW_LOCK = "review.lock"  # apart from the writers' lock, so that no answer waits for a refit


def version_folder(folder: Path, number: int) -> Path:
    """Return where the files of one version lie."""
    return folder / VERSIONS / str(number)


def first_review(folder: Path) -> Path:
    """Return where the decisions of a review lie, while the folder is yet to get its model."""
    folder = folder.absolute() if folder.name not in ("", "..") else folder.resolve()
    return folder.with_name(f"{folder.name}.{REVIEW}")


def numbered_folders(folder: Path) -> list[Path]:
    """List the versions on the disk, with any that a killed writer left."""
    return [path for path in (folder / VERSIONS).glob("*") if path.name.isdecimal()]
