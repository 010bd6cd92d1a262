"""The system under test. It is given the evaluation texts, and none of their labels."""

import shutil
import time
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from jnovelty.actions import accommodate, intake, train
from jnovelty.actions.recipe import Recipe, as_published
from jnovelty.core.config import Config
from jnovelty.core.inputs import Inputs, Labelled
from jnovelty.core.notices import muted
from jnovelty.core.predictions import Prediction
from jnovelty.core.rows import Encoded, Mask, Reading
from jnovelty.detectors.base import BaseDetector, Method
from jnovelty.fitting import features, strategies
from jnovelty.fitting.state import ModelState
from jnovelty.protocols.own_detectors import identity
from jnovelty.protocols.workspace import Arrays, Workspace, digest
from jnovelty.runtime.progress import log
from jnovelty.store import folder
from jnovelty.store.handle import ModelFolder
from jnovelty.store.pointer import holds_model
from jnovelty.training import head
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.tuning import Frozen


class Feedback(NamedTuple):
    """The labels that a detector has earned."""

    rows: Int[np.ndarray, " earned"]  # of the detection part, ascending
    labels: Shaped[np.ndarray, " earned"]


class Answers(NamedTuple):
    """What a strategy predicts after the feedback, and how long it took to learn that."""

    labels: Shaped[np.ndarray, " rows"]  # one for each text of the accommodation part
    seconds: float


class Unlabelled:
    """One part's inputs, read and encoded by the starting model at most once."""

    def __init__(self, name: str, inputs: Inputs, model: ModelState, work: Workspace) -> None:
        self._name = name
        self._inputs = inputs
        self._model = model
        self._work = work

    @cached_property
    def reading(self) -> Reading:
        encoder = self._model.encoder
        reading = encoder.read(self._inputs)
        intake.note_unread(f"the {self._name} part", encoder, reading, self._model.config)
        return reading

    @cached_property
    def encoded(self) -> Encoded:
        def embed() -> Arrays:
            log.info("encoding the %s texts", self._name)
            return {"embeddings": self._model.encoder.embed(self.reading)}

        embeddings = self._work.cached(f"{self._name}-embeddings", embed)["embeddings"]
        return self.reading.with_embeddings(embeddings)


class System:
    """One starting model, and what follows from it. No result is computed twice."""

    def __init__(
        self, training: Labelled, detection: Inputs, final: Inputs, config: Config, work: Workspace
    ) -> None:
        self._config = config
        self._work = work
        self.start = replace(_starting_model(training, config, work), config=config)
        self._detection = Unlabelled("detection", detection, self.start, work)
        self._final = Unlabelled("accommodation", final, self.start, work)

    def detect(
        self, method: str, custom: BaseDetector | None = None
    ) -> tuple[Float[np.ndarray, " rows"], Shaped[np.ndarray, " rows"]]:
        """Return each detection text's novelty and best known class."""

        def compute() -> Arrays:
            log.info("detecting with %s", method)
            prediction = _predict(
                self.start, self.start.method(method, custom), self._detection.encoded
            )
            return {"novelty": prediction.novelty, "nearest": prediction.nearest}

        key = f"{identity(method)}-{digest(self._config.detector_settings)}"
        result = self._work.cached(key, compute)
        return result["novelty"], np.array(self.start.classes, object)[result["nearest"]]

    def key(self, strategy: str, feedback: Feedback) -> str:
        """Name a piece of work. Two detectors that earn the same feedback share it."""
        if strategy == "instant":
            return f"instant-{digest(*feedback, self._config.detector_settings)}"
        return f"{strategy}-{digest(*feedback)}" if len(feedback.rows) else "unchanged"

    def is_done(self, strategy: str, feedback: Feedback) -> bool:
        """Tell whether the workspace has the answers already."""
        return self._work.has(self.key(strategy, feedback))

    def accommodate(self, strategy: str, feedback: Feedback) -> Answers:
        """Learn the feedback, from the starting model, and classify the accommodation texts."""
        key = self.key(strategy, feedback)
        # A copy of a training text would overrule its label, and could empty a known class.
        is_new = ~np.isin(self._detection.reading.copies[feedback.rows], self.start.rows.copies)
        feedback = Feedback(feedback.rows[is_new], feedback.labels[is_new])
        checkpoints = Checkpoints(self._work.folder / f"checkpoints-{key}", True, "run")
        result = self._work.cached(key, lambda: self._learn(strategy, feedback, checkpoints))
        shutil.rmtree(checkpoints.folder, ignore_errors=True)
        classes = np.array([*self.start.classes, *sorted(set(feedback.labels))], object)
        return Answers(classes[result["nearest"]], float(result["seconds"]))

    def _learn(self, strategy: str, feedback: Feedback, checkpoints: Checkpoints) -> Arrays:
        """Return each accommodation text's class, and the seconds that the strategy took."""
        tunes = self._config.tune_layers and strategy != "instant" and len(feedback.rows)
        # Every strategy shares these encodings, so they are made before the clock starts.
        pool = self._detection.encoded
        final = None if tunes else self._final.encoded
        started = time.monotonic()
        model, chosen = self._with_feedback(pool, strategy, feedback)
        if final is None:
            nearest = self._classify_after_tuning(model, strategy, chosen, checkpoints)
        else:
            if chosen.any():
                model = strategies.learn(model, strategy, chosen)
                final = model.encoder.refreshed(final)
            if strategy == "instant":
                nearest = _predict(model, model.method("kernel"), final).nearest
            else:
                nearest = head.logits(model.head.weights, final.embeddings).argmax(axis=1)
        return {"nearest": nearest, "seconds": time.monotonic() - started}

    def _with_feedback(
        self, pool: Encoded, strategy: str, feedback: Feedback
    ) -> tuple[ModelState, Mask]:
        """Return the starting model with these rows too, and those that the strategy trains on."""
        if not len(feedback.rows):
            return self.start, np.zeros(self.start.example_count, bool)
        rows = Labelled(pool.inputs[feedback.rows], feedback.labels, feedback.rows, "the feedback")
        encoder = self.start.encoder.knowing(pool.copies, pool.embeddings)
        with muted():  # they would repeat at every budget
            model, given, _ = accommodate.with_feedback(replace(self.start, encoder=encoder), rows)
        return model, strategies.rows_for(model, strategy, given, len(self.start.classes))

    @cached_property
    def _frozen(self) -> Frozen:
        return Frozen(self.start.encoder.tunable(), self._config)

    def _classify_after_tuning(
        self, model: ModelState, strategy: str, chosen: Mask, checkpoints: Checkpoints
    ) -> Int[np.ndarray, " rows"]:
        """Tune the layers, and ask only the head, so that the model's rows need no embedding."""
        encoder, weights = strategies.tune(model, strategy, chosen, self._frozen, checkpoints)
        tokens = self._final.reading.tokens
        self._frozen.keep(tokens)
        return head.logits(weights, self._frozen.embed(encoder, tokens)).argmax(axis=1)


def _predict(model: ModelState, method: Method, given: Encoded) -> Prediction:
    """Fit a method on all the model's examples, with no calibration, and run it on these rows."""
    config = model.config
    state = method.fit(features.examples(model, method), config.detectors, config.seed)
    return method.predict(state, features.features(model, method, given))


def _starting_model(rows: Labelled, config: Config, work: Workspace) -> ModelState:
    """Train the model of the known classes, unless the workspace has it already."""
    path, checkpoints = work.folder / "model", work.folder / "checkpoints"
    if not holds_model(path):
        log.info("training the starting model on %s rows", f"{len(rows.labels):,}")
        # Detectors are fitted when asked for, so the model saves only one that costs nothing.
        lean = as_published(config).model_copy(update={"methods": ("maxprob",)})
        with muted("uncalibrated"):
            model = train.train(Recipe(lean, rows), Checkpoints(checkpoints, resume=True))
        with folder.writing(path):
            folder.commit(path, model)
    shutil.rmtree(checkpoints, ignore_errors=True)
    return ModelFolder(path).open().state
