"""The system under test. It is given the evaluation texts, and none of their labels."""

import shutil
import time
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Float, Int, Shaped

from jnovelty.actions import accommodate, intake, train
from jnovelty.actions.recipe import Recipe
from jnovelty.core.config import Config
from jnovelty.core.inputs import Inputs, Labelled
from jnovelty.core.notices import muted
from jnovelty.core.rows import Encoded, Mask, Reading
from jnovelty.detectors.base import BaseDetector, Method
from jnovelty.encoders.cached import cached
from jnovelty.encoders.text import TextEncoder
from jnovelty.fitting import features, strategies
from jnovelty.fitting.state import Parts
from jnovelty.protocols.own_detectors import identity
from jnovelty.protocols.workspace import Arrays, Workspace, digest
from jnovelty.runtime.progress import log
from jnovelty.store import folder
from jnovelty.store.pointer import holds_model
from jnovelty.training import head
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.tuning import Frozen


class Feedback(NamedTuple):
    rows: Int[np.ndarray, " earned"]  # of the detection part, ascending
    labels: Shaped[np.ndarray, " earned"]


class Answers(NamedTuple):
    labels: Shaped[np.ndarray, " rows"]  # one for each text of the accommodation part
    seconds: float


class Unlabelled:
    """One part's inputs, read and encoded by the starting model at most once."""

    def __init__(self, name: str, inputs: Inputs, model: Parts, work: Workspace) -> None:
        self._name, self._inputs, self._model, self._work = name, inputs, model, work

    @cached_property
    def reading(self) -> Reading:
        found = self._model.encoder.read(self._inputs)
        intake.note_unread(f"the {self._name} part", self._model.encoder, found, self._model.config)
        return found

    @cached_property
    def encoded(self) -> Encoded:
        def compute() -> Arrays:
            log.info("encoding the %s texts", self._name)
            return {"embeddings": self._model.encoder.embed(self.reading)}

        found = self._work.cached(f"{self._name}-embeddings", compute)
        return self.reading.with_embeddings(found["embeddings"])


class System:
    """One starting model, and what follows from it. No result is computed twice."""

    def __init__(
        self, training: Labelled, detection: Inputs, final: Inputs, config: Config, work: Workspace
    ) -> None:
        self._config, self._work = config, work
        self.start = replace(_starting_model(training, config, work), config=config)
        self._detection = Unlabelled("detection", detection, self.start, work)
        self._final = Unlabelled("accommodation", final, self.start, work)

    def detect(
        self, method: str, own: BaseDetector | None = None
    ) -> tuple[Float[np.ndarray, " rows"], Shaped[np.ndarray, " rows"]]:
        """Each detection text's novelty and best known class."""

        def compute() -> Arrays:
            log.info("detecting with %s", method)
            novelty, nearest = _scores(
                self.start, self.start.method(method, own), self._detection.encoded
            )
            return {"novelty": novelty, "nearest": nearest}

        found = self._work.cached(
            f"{identity(method)}-{digest(self._config.detector_settings)}", compute
        )
        return found["novelty"], np.array(self.start.classes, object)[found["nearest"]]

    def key(self, strategy: str, feedback: Feedback) -> str:
        """Equal for equal work, as when two detectors earn the same feedback."""
        if strategy == "instant":
            return f"instant-{digest(*feedback, self._config.detector_settings)}"
        return f"{strategy}-{digest(*feedback)}" if len(feedback.rows) else "unchanged"

    def is_done(self, strategy: str, feedback: Feedback) -> bool:
        return self._work.has(self.key(strategy, feedback))

    def accommodate(self, strategy: str, feedback: Feedback) -> Answers:
        """Learn the feedback, from the starting model, and classify the accommodation texts."""
        key = self.key(strategy, feedback)
        # A copy of a training text would overrule its label, and could empty a known class.
        new = ~np.isin(self._detection.reading.copies[feedback.rows], self.start.rows.copies)
        feedback = Feedback(feedback.rows[new], feedback.labels[new])
        checkpoints = Checkpoints(self._work.folder / f"checkpoints-{key}", True, "run")

        def compute() -> Arrays:
            # What every strategy shares is no one's cost.
            pool, tunes = (
                self._detection.encoded,
                self._config.tune_layers and strategy != "instant",
            )
            final = None if tunes and len(feedback.rows) else self._final.encoded
            started = time.monotonic()
            parts, chosen = self._with_feedback(pool, strategy, feedback)
            if final is None:
                nearest = self._after_tuning(parts, strategy, chosen, checkpoints)
            else:
                parts = strategies.learned(parts, strategy, chosen) if chosen.any() else parts
                nearest = head.logits(parts.head(), final.embeddings).argmax(1)
                if strategy == "instant":
                    nearest = _scores(parts, parts.method("kernel"), final)[1]
            return {"nearest": nearest, "seconds": time.monotonic() - started}

        found = self._work.cached(key, compute)
        shutil.rmtree(checkpoints.folder, ignore_errors=True)
        classes = np.array([*self.start.classes, *sorted(set(feedback.labels))], object)
        return Answers(classes[found["nearest"]], float(found["seconds"]))

    def _with_feedback(
        self, pool: Encoded, strategy: str, feedback: Feedback
    ) -> tuple[Parts, Mask]:
        """The starting model with these rows too, and those that the strategy trains on."""
        if not len(feedback.rows):
            return self.start, np.zeros(len(self.start.rows), bool)
        rows = Labelled(pool.inputs[feedback.rows], feedback.labels, feedback.rows, "the feedback")
        encoder = cached(self.start.encoder, pool.copies, pool.embeddings)
        with muted():  # they would repeat at every budget
            parts, fed, _ = accommodate.with_feedback(replace(self.start, encoder=encoder), rows)
        return parts, strategies.rows_for(parts, strategy, fed, len(self.start.classes))

    @cached_property
    def _frozen(self) -> Frozen:
        return Frozen(cast(TextEncoder, self.start.encoder), self._config)

    def _after_tuning(
        self, parts: Parts, strategy: str, chosen: Mask, checkpoints: Checkpoints
    ) -> Int[np.ndarray, " rows"]:
        """Only the head is asked, so the model's own rows need no new embeddings."""
        encoder, trained = strategies.tuned(parts, strategy, chosen, self._frozen, checkpoints)
        self._frozen.keep(tokens := self._final.reading.tokens)
        return head.logits(trained, self._frozen.embed(encoder, tokens)).argmax(1)


def _scores(parts: Parts, method: Method, given: Encoded) -> tuple[np.ndarray, np.ndarray]:
    examples, config = features.examples(parts, method), parts.config
    state = method.fit(examples, config.detectors, config.seed)
    return method.predict(state, features.features(parts, method, given))[:2]


def _starting_model(rows: Labelled, config: Config, work: Workspace) -> Parts:
    path, checkpoints = work.folder / "model", work.folder / "checkpoints"
    if not holds_model(path):
        log.info("training the starting model on %s rows", f"{len(rows.labels):,}")
        # Detectors are fitted when asked for, so the model saves only one that costs nothing.
        lean = config.model_copy(update={"methods": ("maxprob",), "mend_typos": False})
        with muted("uncalibrated"):
            parts = train.train(Recipe(lean, rows), Checkpoints(checkpoints, resume=True))
        with folder.writing(path):
            folder.commit(path, parts)
    shutil.rmtree(checkpoints, ignore_errors=True)
    return folder.load(path)[0]
