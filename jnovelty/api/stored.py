"""A model in its folder, as the commands use it: it reads tables, and changes under the lock."""

import shutil
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import numpy as np

from jnovelty.actions import accommodate, calibrate, discover, train
from jnovelty.actions.recipe import Recipe
from jnovelty.api.model import Model
from jnovelty.clustering.base import Vectors
from jnovelty.core.errors import InputError, ModelError, counted
from jnovelty.core.inputs import Inputs, Labelled, check_size
from jnovelty.core.notices import muted
from jnovelty.core.rows import Encoded
from jnovelty.detectors.base import Method
from jnovelty.fitting import refit, warming
from jnovelty.fitting.state import Fitted, Parts
from jnovelty.fitting.survey import is_labelled
from jnovelty.inference.standard import Outcome
from jnovelty.runtime import hosts
from jnovelty.runtime.progress import log
from jnovelty.store import cache, folder, layout, rescue
from jnovelty.store.pointer import Pointer, holds_model, read_pointer
from jnovelty.tables import reading
from jnovelty.tables.reading import Table
from jnovelty.tables.source import Source
from jnovelty.tables.spool import Spool
from jnovelty.training.checkpoints import Checkpoints


class Stored(Model):
    """One version. It adds to `Model` what is not for the public interface, which cannot shrink."""

    accept, judge = Model._accept, Model._judge

    def __init__(
        self, parts: Parts, path: Path, pointer: Pointer, version: int | None = None
    ) -> None:
        self.path, self.pointer, self.version = path, pointer, version or pointer.current
        super().__init__(parts, self.version, path)
        self.parts, self.config = parts, parts.config
        self.takes, self.history = parts.encoder.takes, parts.reports
        self.methods, self.of_sample = parts.config.methods, parts.history[0]["sample"]
        self._warm: Hashable = None

    def info(self) -> dict[str, Any]:
        place = {
            "format": self.pointer.format,
            "version": self.version,
            "versions": self.pointer.kept,
            "kept_versions": folder.kept_versions(self.path, self.pointer),
            "rescue_files": [path.name for path in rescue.rescue_files(self.path)],
        }
        return place | super().info()

    def read(self, source: Source, labelled: bool) -> Table:
        """Images become vectors here, so that a bad one is found before any result is given."""
        source = source.like(self.config.text_columns)
        table = reading.read_table(source, labelled, of_images=self.takes == "images")
        if self.takes != "images":
            return table
        accept = self._parts.encoder.accept
        chunks = (c._replace(inputs=accept(c.inputs, source.name, c.numbers)) for c in table.chunks)
        return table._replace(chunks=Spool(chunks))

    def warm_up(self, most_texts: int) -> None:
        self._warm = warming.encoder(self._parts, self._warm)
        warming.detectors(self._parts, most_texts)

    def discovery(
        self, table: Table, request: discover.Request
    ) -> tuple[Inputs, discover.Discovery, Vectors]:
        check_size(table.source.name, table.rows, 0)
        discover.check(self._parts, request)
        inputs = self._parts.encoder.accept(reading.inputs_of(table), table.source.name)
        given = self._pool(inputs, table.source.name)
        return inputs, *discover.discover(self._parts, given, request)

    def unlearned(self, source: Source) -> int:
        """Count the labelled texts of an output file that the model has no label for.

        Raises InputError if the file cannot be read, since it may hold someone's labels.
        """
        path = Path(source.path)
        if not path.is_file() or not path.stat().st_size:
            return 0
        written = source._replace(label_column="label", encoding="utf-8", format=None)
        try:
            with muted():
                table = self.read(written, labelled=False)
                labels = reading.labels_if_any(table) if table.rows else None
                if labels is None:
                    return 0
                given = self._parts.encoder.read(
                    self._accept(reading.inputs_of(table), source.name)
                )
        except InputError as error:
            raise InputError(
                f"{path} may hold labels, and cannot be read ({error}). Write to another file"
            ) from None
        has_label = np.array([bool(label.strip()) for label in labels], bool)
        return int((has_label & ~is_labelled(self._parts, given.ids, given.copies)).sum())

    def pool(self, inputs: Inputs, source: str) -> Encoded:
        return self._pool(inputs, source, keep=True)

    def accommodated(self, rows: Labelled, *settings: Any) -> Model:
        return Model(accommodate.accommodate(self._parts, self._accepted(rows), *settings))

    def calibrated(self, audit: Labelled | None, *settings: Any) -> Model:
        return Model(calibrate.calibrate(self._parts, audit and self._accepted(audit), *settings))

    def reads_logits(self) -> bool:
        return "logits" in self._parts.method().needs

    def calibration_accuracy(self) -> float:
        """Return the share of the calibration texts whose nearest class is right."""
        fitted = self._detector(None)
        if fitted.on_audit:
            known = fitted.outcomes[fitted.outcomes <= Outcome.WRONG]
            return float(np.mean(known == Outcome.RIGHT))
        rows = refit.calibrating(self._parts, fitted.method)
        return float((fitted.nearest == self._parts.targets)[rows[: len(self._parts.rows)]].mean())

    def _accepted(self, rows: Labelled) -> Labelled:
        return rows._replace(inputs=self._parts.encoder.accept(rows.inputs, rows.source))

    def _fit(self, method: Method) -> Fitted:
        return cache.cached(self._parts, method, refit.fit_detector)


def opened(path: Path, version: int | None = None, earlier: Stored | None = None) -> Stored:
    """What an `earlier` version has read and compiled is used again."""
    parts, pointer = folder.load(path, version, earlier.parts if earlier else None)
    model = Stored(parts, path, pointer, version)
    model._warm = earlier and earlier._warm
    return model


def update(path: Path, change: Callable[[Stored], Model], save_as: Path | None = None) -> Stored:
    """Save the changed model as the next version, or else in a new folder."""
    read_pointer(path)
    if save_as:
        folder.check_destination(save_as, overwrite=False)
        parts = change(opened(path))._parts
        return Stored(parts, save_as, folder.save(save_as, parts, overwrite=False))
    # Held from reading to writing, so that a second writer builds on this one's result.
    with folder.writing(path):
        parts = change(old := opened(path))._parts
        return old if parts is old._parts else Stored(parts, path, folder.commit(path, parts))


def create(
    path: Path, recipe: Callable[[], Recipe], overwrite: bool, resume: bool
) -> Stored | None:
    """Train into a folder, which is checked before the data is read. Of a job, one process does."""
    checkpoints = Checkpoints(path / layout.CHECKPOINTS, resume)
    if not hosts.is_leader():
        train.train(recipe()._replace(erased=folder.erased_in(path)), checkpoints)
        return None
    if resume and not overwrite and holds_model(path):
        raise ModelError(f"{path} holds a finished model. To replace it, add --overwrite")
    folder.check_destination(path, overwrite)
    given = recipe()
    with folder.writing(path):
        folder.check_destination(path, overwrite)  # another writer may have got there first
        if resume and not checkpoints.existing():
            log.info("There is no checkpoint, so training starts from the beginning.")
        log.info("Training on %s of %s.", counted(len(given.rows.labels), "row"), given.rows.source)
        parts = train.train(given._replace(erased=folder.erased_in(path)), checkpoints)
        pointer = folder.commit(path, parts)
        shutil.rmtree(checkpoints.folder, ignore_errors=True)
    return Stored(parts, path, pointer)


def rollback(path: Path, to: int | None = None) -> Stored:
    """Make version `to` current, or else the one that the current version was made from."""
    parts, pointer = folder.rollback(path, to)
    return Stored(parts, path, pointer)
