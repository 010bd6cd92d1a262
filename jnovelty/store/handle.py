"""A model's folder as the commands use it: a handle that opens, creates and updates a model."""

import shutil
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from jnovelty.core.config import Config
from jnovelty.core.erasure import Erasures
from jnovelty.core.errors import ModelError
from jnovelty.core.history import Entry
from jnovelty.core.inputs import Inputs, Labelled
from jnovelty.fitting import backend
from jnovelty.fitting.state import Fitted, ModelState
from jnovelty.inference.scorer import Scorer
from jnovelty.inspection import describe, explain
from jnovelty.runtime import hosts
from jnovelty.runtime.progress import log
from jnovelty.store import cache, folder, known_captures, layout, rescue, versions
from jnovelty.store.contents import WeightsByName
from jnovelty.store.opening import Explainer, Opened, Purges
from jnovelty.store.pointer import Pointer, holds_model, read_pointer
from jnovelty.training.checkpoints import Checkpoints

# It trains a model, given the folder's erasures and where to keep its checkpoints.
Training: TypeAlias = Callable[[Erasures, Checkpoints], ModelState]


@dataclass(frozen=True, eq=False)
class SavedModel:
    """One version of a model, with its place in its folder."""

    state: ModelState
    path: Path
    pointer: Pointer
    version: int
    weights: WeightsByName = field(default_factory=dict)  # as read, for the next version to reuse

    @property
    def config(self) -> Config:
        return self.state.config

    @property
    def classes(self) -> tuple[str, ...]:
        return self.state.classes

    @property
    def history(self) -> list[Entry]:
        return self.state.full_history()

    @property
    def takes(self) -> str:
        return self.state.encoder.takes

    @property
    def methods(self) -> tuple[str, ...]:
        return self.config.methods

    @property
    def text_columns(self) -> tuple[str, ...]:
        return self.config.text_columns

    @property
    def has_several_labels(self) -> bool:
        return self.state.has_several_labels

    @property
    def of_sample(self) -> bool:
        return self.state.history[0]["sample"]

    def info(self) -> dict[str, Any]:
        """Describe the folder, and then the model."""
        place = {
            "format": self.pointer.format,
            "version": self.version,
            "versions": self.pointer.kept,
            "kept_versions": versions.kept_versions(self.path, self.pointer),
            "rescue_files": [path.name for path in rescue.rescue_files(self.path)],
        }
        return place | describe.describe(self.state)

    def accept(self, given: Any, source: str, numbers: Sequence[int] | None = None) -> Inputs:
        return self.state.encoder.accept(given, source, numbers)

    def detector(self, name: str | None) -> Fitted:
        """Return a saved detector, or fit another, by way of the user's cache."""
        method = self.state.method(name)
        return self.state.detectors.get(method.name) or cache.fitted_detector(self.state, method)

    def scorer(self, method: str | None) -> Scorer:
        return backend.scorer_of(self.state, self.detector(method))

    def explainer(self, method: str | None) -> Explainer:
        return partial(explain.explain, self.state, self.detector(method))

    def warm_up(self, most_texts: int, done: Hashable) -> Hashable:
        compiled = self.state.encoder.warm_up(done)
        backend.warm_up_detectors(self.state, most_texts)
        return compiled


@dataclass(frozen=True)
class ModelFolder:
    """The folder of a model's versions. It need not exist yet."""

    path: Path

    def open(self, version: int | None = None, earlier: Opened | None = None) -> SavedModel:
        """Read the current version, or another. An `earlier` one's weights are not read again."""
        held = earlier.weights if isinstance(earlier, SavedModel) else {}
        (state, weights), pointer = versions.load(self.path, version, held)
        return SavedModel(state, self.path, pointer, version or pointer.current, weights)

    def update(
        self, change: Callable[[SavedModel], ModelState], save_as: Path | None = None
    ) -> SavedModel:
        """Save a changed model as the next version, or else in a new folder.

        A change that returns the model's own state saves nothing.
        """
        read_pointer(self.path)  # before a lock file is made in a folder that is no model's
        if save_as:
            folder.check_destination(save_as, overwrite=False)
            state = change(self.open())
            return ModelFolder(save_as).save(state)
        # Held from reading to writing, so that a second writer builds on this one's result.
        with folder.writing(self.path):
            old = self.open()
            state = change(old)
            if state is old.state:
                return old
            return _current(state, self.path, folder.commit(self.path, state))

    def save(self, state: ModelState) -> SavedModel:
        """Save a model that is ready, and refuse a folder that holds another."""
        return _current(state, self.path, folder.save(self.path, state, overwrite=False))

    def create(
        self, prepare: Callable[[], Training], overwrite: bool, resume: bool
    ) -> SavedModel | None:
        """Train a model into the folder. Of a job's processes only the first writes and returns it.

        The folder is checked before `prepare` reads the data. The training runs under the lock.
        """
        checkpoints = Checkpoints(self.path / layout.CHECKPOINTS, resume)
        if not hosts.is_leader():
            prepare()(versions.erased_in(self.path), checkpoints)
            return None
        if resume and not overwrite and holds_model(self.path):
            raise ModelError(f"{self.path} holds a finished model. To replace it, add --overwrite")
        folder.check_destination(self.path, overwrite)
        training = prepare()
        with folder.writing(self.path):
            folder.check_destination(self.path, overwrite)  # another writer may have come first
            if resume and not checkpoints.existing():
                log.info("There is no checkpoint, so training starts from the beginning.")
            state = training(versions.erased_in(self.path), checkpoints)
            pointer = folder.commit(self.path, state)
            shutil.rmtree(checkpoints.folder, ignore_errors=True)
        return _current(state, self.path, pointer)

    def rollback(self, to: int | None = None) -> SavedModel:
        """Make version `to` current, or else the one that the current version was made from."""
        state, pointer = folder.rollback(self.path, to)
        return _current(state, self.path, pointer)

    def all_rows(self) -> list[Labelled]:
        """Read the rows of each kept version, each rescue file and each known capture."""
        history = versions.current_history(self.path)
        captured = known_captures.captured_rows(self.path, history[0]["id"] if history else None)
        return [*versions.all_rows_in(self.path), *captured]

    def stamp(self) -> bytes:
        return versions.stamp(self.path)

    def purges(self) -> Purges:
        return Purges(versions.erased_in(self.path), read_pointer(self.path).last_purge)


def _current(state: ModelState, path: Path, pointer: Pointer) -> SavedModel:
    return SavedModel(state, path, pointer, pointer.current)
