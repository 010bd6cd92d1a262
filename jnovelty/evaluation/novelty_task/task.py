"""The three labelled parts of a task, read from a folder and checked against each other."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped

from jnovelty.data import tables
from jnovelty.data.rows import Rows, fingerprints, learnable, warn_of_lookalikes
from jnovelty.data.source import FORMATS, Source, extension
from jnovelty.data.task_split import PARTS
from jnovelty.errors import InputError, counted, listing, warn


class Task(NamedTuple):
    """Rows are in the order of their hashes, so that a file grouped by class gives nothing away."""

    train: Rows
    detection: Rows
    accommodation: Rows
    known: list[str]
    novel: list[str]

    @property
    def parts(self) -> dict[str, Rows]:
        return dict(zip(PARTS, (self.train, self.detection, self.accommodation), strict=True))

    @property
    def is_novel(self) -> Bool[np.ndarray, " rows"]:
        """For each detection row."""
        return self.numbered(self.detection.labels) >= len(self.known)

    def numbered(self, labels: Shaped[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
        """The known classes first."""
        index = {name: number for number, name in enumerate(self.known + self.novel)}
        return np.array([index[label] for label in labels], int)


def read(source: Source) -> Task:
    """`source.path` is the folder."""
    paths = [_find(source, part) for part in PARTS]
    return checked(
        *(tables.rows_of(tables.read_table(source._replace(path=path), True)) for path in paths)
    )


def _find(source: Source, part: str) -> str:
    named = sorted(str(path) for path in Path(source.path).glob(f"{part}.*"))
    found = [path for path in named if source.format or extension(path) in FORMATS]
    if len(found) > 1:
        raise InputError(f"{listing(found)} could each be the {part} part. Keep one")
    if not found:
        raise InputError(
            f"{source.path} has no table named {part}, such as {part}.jsonl. "
            "Give a folder that `jnovelty split` made"
        )
    return found[0]


def checked(*parts: Rows) -> Task:
    train, detection, final = map(learnable, parts)
    known, seen = set(train.labels), fingerprints(train.inputs)
    for rows in (detection, final):
        if rows.inputs.shape[1:] != train.inputs.shape[1:]:
            raise InputError(
                f"{rows.source} and {train.source} must both hold texts, or vectors of one width"
            )
        if known.isdisjoint(rows.labels) or known.issuperset(rows.labels):
            raise InputError(
                f"{rows.source} must have rows both of classes in {train.source} and of others"
            )
        own = fingerprints(rows.inputs)
        if shared := int(np.isin(own, seen).sum()):
            warn(
                f"{rows.source}: {counted(shared, 'row')} also found in an earlier part, "
                "which flatters the results"
            )
        seen = np.concatenate([seen, own])
    novel = {*detection.labels, *final.labels} - known
    warn_of_lookalikes(known | novel)
    return Task(train, detection, final, sorted(known), sorted(novel))
