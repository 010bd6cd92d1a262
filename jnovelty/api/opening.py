"""What `detect`, `evaluate`, `info` and `serve` take: a model's folder, or an export's."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from jnovelty.api.export import Export
from jnovelty.core.erasure import Digests
from jnovelty.core.errors import ModelError
from jnovelty.core.inputs import Inputs
from jnovelty.export import layout
from jnovelty.inference import stream
from jnovelty.inference.judge import Detections, Judge
from jnovelty.inference.rules import Rule
from jnovelty.runtime import checksums, progress
from jnovelty.tables import reading
from jnovelty.tables.reading import Chunk, Table
from jnovelty.tables.source import Source


class Answering(Protocol):
    takes: str
    methods: tuple[str, ...]  # those that were saved with it, the default first
    of_sample: bool

    @property
    def version(self) -> int | None: ...

    def info(self) -> dict[str, Any]: ...

    def read(self, source: Source, labelled: bool) -> Table: ...

    def accept(self, given: Any, source: str) -> Inputs: ...

    def judge(self, method: str | None) -> Judge: ...

    def warm_up(self, most_texts: int) -> None:
        """So that no batch of up to so many texts waits for a compile."""


class StoredExport(Export):
    """As `Stored` is to `Model`."""

    takes, accept, judge = "texts", Export._accept, Export._judge

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        facts = self._opened.manifest
        self.version, self.of_sample = facts["version"], facts["sample"]
        self.methods: tuple[str, ...] = (facts["method"],)

    def read(self, source: Source, labelled: bool) -> Table:
        columns = tuple(self._opened.manifest["text_columns"])
        return reading.read_table(source.like(columns), labelled)

    def warm_up(self, most_texts: int) -> None:
        """Nothing is compiled."""


def opened(path: Path, version: int | None = None, earlier: Answering | None = None) -> Answering:
    """Weights that an `earlier` version has are not read again."""
    if not layout.holds_export(path):
        from jnovelty.api import stored

        return stored.opened(path, version, earlier if isinstance(earlier, stored.Stored) else None)
    export = StoredExport(path)
    if version not in (None, export.version):
        raise ModelError(
            f"{path} is an export, and has one version only. Leave out --model-version"
        )
    return export


def detections(
    model: Answering, judge: Judge, table: Table, rule: Rule, extras: stream.Extras
) -> Iterator[tuple[Chunk, Detections]]:
    """By a `settled` rule."""

    def inputs() -> Iterator[Inputs]:
        return (model.accept(chunk.inputs, table.source.name) for chunk in table.chunks)

    results = stream.detect(judge, inputs, rule, extras)
    with progress.bar("detecting", table.rows, "row") as bar:
        for found, chunk in zip(results, table.chunks, strict=True):
            bar.update(len(found))
            yield chunk, found


def stamp(path: Path) -> bytes:
    """It changes when `opened` would give another model."""
    if layout.holds_export(path):
        return checksums.stamp(path)
    from jnovelty.store import folder

    return folder.stamp(path)


class Purges(NamedTuple):
    """What has been purged from a model."""

    erased: Digests
    last_version: int  # the versions below it were deleted by a purge


def purges(path: Path) -> Purges:
    """Read what a model's folder or an export knows of purges, without opening the model."""
    if layout.holds_export(path):
        try:
            manifest = json.loads((path / layout.MANIFEST).read_bytes())
        except ValueError:
            raise ModelError(f"the export in {path} is damaged") from None
        return Purges(Digests.from_json(manifest.get("erased", {})), 0)
    from jnovelty.store import folder, pointer

    return Purges(folder.erased_in(path), pointer.read_pointer(path).last_purge)
