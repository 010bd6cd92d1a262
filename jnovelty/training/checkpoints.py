"""Checkpoints of a run in progress, so that it can go on after a kill."""

import shutil
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jnovelty.core.errors import InputError, ModelError
from jnovelty.core.notices import notify
from jnovelty.runtime import files
from jnovelty.runtime.progress import log
from jnovelty.training.step import TrainState


class Checkpoints(NamedTuple):
    """Each is the folder `RUN-STEP`, which appears whole or not at all."""

    folder: Path
    resume: bool
    run: str = ""  # a digest of the data and settings

    def existing(self) -> list[tuple[int, str]]:
        names = (path.name.partition("-") for path in self.folder.glob("*-*"))
        return sorted((int(step), run) for run, _, step in names if step.isdigit())

    def of_run(self, run: str) -> "Checkpoints":
        found = self.existing()
        if found and not self.resume:
            notify(
                "checkpoint",
                f"starting afresh. To go on from the checkpoint in {self.folder}, "
                "stop now and add --resume",
            )
        elif found and found[-1][1] != run:
            raise InputError(
                f"the checkpoint in {self.folder} comes from other data or settings. "
                "Repeat the first command with --resume, or leave --resume out to start afresh"
            )
        return self._replace(run=run)

    def restore(self, fresh: TrainState) -> tuple[int, TrainState]:
        """The steps done and the state after them."""
        if not self.resume or not (found := self.existing()):
            return 0, fresh
        step = found[-1][0]
        try:
            saved = files.load_tree(self.folder / f"{self.run}-{step}")
        except ModelError as error:
            raise ModelError(f"{error}. Leave --resume out to start afresh") from None
        log.info("resuming after step %d", step)
        leaves, structure = jax.tree.flatten(fresh)
        restored = [np.asarray(saved[str(i)], leaf.dtype) for i, leaf in enumerate(leaves)]
        return step, jax.tree.unflatten(structure, restored)

    def save(self, step: int, state: TrainState) -> None:
        path = self.folder / f"{self.run}-{step}"
        earlier = [self.folder / f"{run}-{number}" for number, run in self.existing()]
        if path in earlier:  # from the run that this one starts over
            self._discard(path)
        files.save_tree(path, {str(i): leaf for i, leaf in enumerate(jax.tree.leaves(state))})
        for other in set(earlier) - {path}:
            self._discard(other)

    def _discard(self, path: Path) -> None:
        """Renamed first, so that a kill cannot leave half a checkpoint under a whole one's name."""
        trash = self.folder / "trash"
        shutil.rmtree(trash, ignore_errors=True)
        shutil.rmtree(path.rename(trash))
