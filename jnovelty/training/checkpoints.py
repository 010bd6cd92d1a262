"""Checkpoints of a run in progress, so that it can go on after a kill."""

import shutil
from pathlib import Path
from typing import NamedTuple, TypeAlias

import jax
import numpy as np

from jnovelty.core.errors import InputError, ModelError
from jnovelty.core.notices import notify
from jnovelty.runtime import files
from jnovelty.runtime.progress import log
from jnovelty.training.step import TrainState
from jnovelty.training.stopping import Best

# What a checkpoint holds: the last step's state, and the best epoch of a run that stops early.
Progress: TypeAlias = tuple[TrainState, Best | None]


class Checkpoints(NamedTuple):
    """The checkpoints of a run. Each is a folder `RUN-STEP`, which appears whole or not at all."""

    folder: Path
    resume: bool
    run: str = ""  # a digest of the data and settings

    def existing(self) -> list[tuple[int, str]]:
        """Return the step and the run of each checkpoint, the latest step last."""
        checkpoints = []
        for path in self.folder.glob("*-*"):
            run, _, step = path.name.partition("-")
            if step.isdigit():
                checkpoints.append((int(step), run))
        return sorted(checkpoints)

    def of_run(self, run: str) -> "Checkpoints":
        """Return the checkpoints for the run with this digest.

        Resuming from another run's checkpoint raises `InputError`.
        """
        existing = self.existing()
        if existing and not self.resume:
            notify(
                "checkpoint",
                f"starting afresh. To go on from the checkpoint in {self.folder}, "
                "stop now and add --resume",
            )
        elif existing and existing[-1][1] != run:
            raise InputError(
                f"the checkpoint in {self.folder} comes from other data or settings. "
                "Repeat the first command with --resume, or leave --resume out to start afresh"
            )
        return self._replace(run=run)

    def restore(self, fresh: Progress) -> tuple[int, Progress]:
        """Return the steps done and the state after them, or else 0 and `fresh`."""
        existing = self.existing() if self.resume else []
        if not existing:
            return 0, fresh
        step, _ = existing[-1]
        try:
            saved = files.load_tree(self.folder / f"{self.run}-{step}")
        except ModelError as error:
            raise ModelError(f"{error}. Leave --resume out to start afresh") from None
        log.info("resuming after step %d", step)
        leaves, structure = jax.tree.flatten(fresh)
        restored = [np.asarray(saved[str(i)], leaf.dtype) for i, leaf in enumerate(leaves)]
        return step, jax.tree.unflatten(structure, restored)

    def save(self, step: int, state: Progress) -> None:
        """Write the state after `step` steps, and then delete all other checkpoints."""
        path = self.folder / f"{self.run}-{step}"
        earlier = [self.folder / f"{run}-{number}" for number, run in self.existing()]
        if path in earlier:  # from the run that this one starts over
            self._discard(path)
        leaves = {str(i): leaf for i, leaf in enumerate(jax.tree.leaves(state))}
        files.save_tree(path, leaves)
        for other in set(earlier) - {path}:
            self._discard(other)

    def _discard(self, path: Path) -> None:
        """Delete a checkpoint.

        It is renamed first, so that a kill cannot leave half of one under a whole one's name.
        """
        trash = self.folder / "trash"
        shutil.rmtree(trash, ignore_errors=True)
        shutil.rmtree(path.rename(trash))
