"""Where a table comes from, and in which format."""

from pathlib import Path
from typing import NamedTuple

from jnovelty.core.errors import InputError

FORMATS = ("csv", "tsv", "jsonl", "json", "txt", "parquet", "xlsx", "npz", "rasa", "fasttext")
_SYNONYMS = {"ndjson": "jsonl", "xlsm": "xlsx", "pq": "parquet", "yml": "rasa", "yaml": "rasa"}


class Source(NamedTuple):
    path: str  # "-" is standard input
    text_column: str = "text"
    label_column: str = "label"
    encoding: str = "utf-8"
    format: str | None = None
    more_columns: tuple[str, ...] = ()  # of texts, to follow `text_column`'s
    usual: tuple[str, ...] = ()  # text columns that the user or the model names, if there are any

    @property
    def text_columns(self) -> tuple[str, ...]:
        return self.text_column, *self.more_columns

    def like(self, columns: tuple[str, ...]) -> "Source":
        """For a model that was trained on these columns, unless the user has named others."""
        return self._replace(usual=self.usual or columns)

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    def problem(self, row: int, message: object) -> InputError:
        return InputError(f"{self.name}, row {row}: {message}")


def extension(path: str) -> str:
    suffix = Path(path.lower().removesuffix(".gz")).suffix.removeprefix(".")
    return _SYNONYMS.get(suffix, suffix)


def format_of(source: Source) -> str:
    # What has no extension, as a pipe, is text: its first line says of which kind.
    name = source.format or extension(source.path) or "txt"
    if name not in FORMATS:
        raise InputError(
            f"{source.name}: cannot read .{name} files. Save it as one of {', '.join(FORMATS)}, "
            "or name its format with --input-format"
        )
    return name
