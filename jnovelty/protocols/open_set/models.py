"""The models of one data set, for any known classes. Frozen layers see each text once."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Int

from jnovelty import detectors
from jnovelty.actions import accommodate, adapt, intake, recipe, train
from jnovelty.core.config import Config
from jnovelty.core.notices import muted
from jnovelty.core.rows import Encoded, Mask, Reading
from jnovelty.detectors.base import BaseDetector
from jnovelty.encoders.base import Encoder
from jnovelty.fitting import refit, strategies
from jnovelty.fitting.backend import scorer_of
from jnovelty.fitting.state import Fitted, ModelState
from jnovelty.protocols.open_set.data import DataSet
from jnovelty.protocols.workspace import Arrays, Workspace, digest
from jnovelty.runtime.progress import log
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.tuning import Frozen


class Models:
    """Trains and asks models of one data set. Its rows are numbered through all its splits."""

    def __init__(
        self, data: DataSet, config: Config, work: Workspace, custom: Mapping[str, BaseDetector]
    ) -> None:
        self._data = data
        self._config = config
        self._work = work
        self._key = data.digest
        self._encoder = recipe.plain_encoder(config, data.train.inputs)
        self.revision = self._encoder.save().settings.get("revision")
        if self._encoder.takes == "texts":
            work.require({"encoder revision": self.revision}, "revision")
        offers = detectors.offered(self._encoder.offers, config.detectors)
        self.methods = {
            name: detectors.resolve(name, offers, custom.get(name)) for name in config.methods
        }

    def trained(
        self, known: Sequence[str], seed: int, validated: bool = True, only: Mask | None = None
    ) -> ModelState:
        """Train a model, with no detector yet, on the known classes' training rows or `only` some.

        If it is `validated`, the validation split sets its threshold.
        """
        config, data = self._config.model_copy(update={"seed": seed}), self._data
        rows = data.train.of_classes(known) if only is None else data.train.take(only)
        validation = data.validation.of_classes(known) if validated else None
        with muted():  # they would repeat for every seed
            draft = train.read_and_split(self._encoder, rows, validation, config)
        if not config.tune_layers:
            return train.train_on(draft, self._untuned_encoder)
        variant: list[bool | int] = [] if validated else [False]
        if only is not None:
            variant.append(len(rows.labels))
        key = f"layers-{digest(self._key, sorted(known), seed, self._keeps_layers, *variant)}"
        return self._tuned(draft, key)

    def grown(self, model: ModelState, known: Sequence[str]) -> ModelState:
        """Add the known classes that the model lacks, as `instant` adds them."""
        rows = self._data.train.of_classes(set(known) - set(model.classes))
        if not len(rows.labels):
            return model
        with muted():
            model, trainable, _ = accommodate.with_feedback(model, rows)
            return strategies.learn(model, "instant", trainable)

    def with_state(self, model: ModelState, method: str) -> ModelState:
        """Prepare a model to be `grown`, by fitting a method that carries its state over."""
        if not self.methods[method].can_update:
            return model
        return replace(model, detectors={method: self._fit(model, method)})

    def encoded(self, model: ModelState, rows: Int[np.ndarray, " some"] | slice) -> Encoded:
        """Return some of the rows, as the model encodes them."""
        reading = self._reading.take(rows)
        return reading.with_embeddings(model.encoder.embed(reading))

    def answers(self, model: ModelState, method: str, traffic: bool = False) -> Arrays:
        """Return the method's scores of the test texts, and of the known texts that calibrate it.

        With `traffic`, the model first adapts to the validation split.
        """
        fitted = self._fit(model, method)
        if traffic:
            model = self._adapted(model, fitted)
            fitted = model.detectors[method]
        test = self.encoded(model, slice(-len(self._data.test.labels), None))
        scored = scorer_of(model, fitted).score_reading(test)
        return {
            "score": scored.score,
            "nearest": np.array(model.classes)[scored.nearest],
            "blank": scored.blank,
            "calibration": fitted.calibration.scores,
        }

    def _fit(self, model: ModelState, method: str) -> Fitted:
        with muted():
            return refit.fit_detector(model, self.methods[method])

    def _adapted(self, model: ModelState, fitted: Fitted) -> ModelState:
        name, first = fitted.method.name, len(self._data.train.labels)
        validation = self.encoded(model, slice(first, first + len(self._data.validation.labels)))
        config = model.config.model_copy(update={"methods": (name,)})
        model = replace(model, config=config, detectors={name: fitted})
        with muted("few", "truncated", "blank", "uncalibrated", "capped"):
            return adapt.adapt(model, validation, self._data.name)

    def _tuned(self, draft: train.Draft, key: str) -> ModelState:
        """Tune the layers on a draft, or read the result from the workspace."""
        start = train.untuned(draft, self._encoder)
        checkpoints = Checkpoints(self._work.folder / f"checkpoints-{key}", True, "run")
        # Without its layers, a model has to know every text that it may be given later.
        reading = self._reading
        if self._keeps_layers:
            reading = reading.take(slice(len(self._data.train.labels), None))

        def tune() -> Arrays:
            self._frozen.keep(reading.tokens)
            model = strategies.tuned(start, "retrain", ~draft.held_out, self._frozen, checkpoints)
            encoder = model.encoder.tunable()
            arrays = {
                "head": model.head.weights,
                "tuned": encoder.tuned if self._keeps_layers else {},
                "rows": model.rows.embeddings,
                "is_cross_fitted": model.is_cross_fitted,
                "embeddings": self._frozen.embed(encoder, reading.tokens),
            }
            return flatten_dict(arrays, sep=".")

        result = unflatten_dict(self._work.cached(key, tune), sep=".")
        shutil.rmtree(checkpoints.folder, ignore_errors=True)
        encoder = self._encoder.tunable().retuned(result.get("tuned", {}))
        knowing = encoder.knowing(reading.copies, result["embeddings"])
        model = train.assemble(draft, knowing, result["head"], result["rows"])
        return replace(model, is_cross_fitted=bool(result["is_cross_fitted"]))

    @property
    def _keeps_layers(self) -> bool:
        """Whether further texts get embedded, which needs the tuned layers. They are large."""
        needs = {need for method in self.methods.values() for need in method.needs}
        reads_names = any(method.learns_from_names for method in self.methods.values())
        return reads_names or bool(needs & {"shifted", "names"})

    @cached_property
    def _reading(self) -> Reading:
        """The rows of all the splits, in their order."""
        inputs = np.concatenate([split.inputs for split in self._data.splits.values()])
        reading = self._encoder.read(inputs)
        intake.note_unread(self._data.name, self._encoder, reading, self._config)
        return reading

    @cached_property
    def _untuned_encoder(self) -> Encoder:
        def embed() -> Arrays:
            log.info("encoding %s", self._data.name)
            return {"embeddings": self._encoder.embed(self._reading)}

        embeddings = self._work.cached(f"embeddings-{self._key}", embed)["embeddings"]
        return self._encoder.knowing(self._reading.copies, embeddings)

    @cached_property
    def _frozen(self) -> Frozen:
        return Frozen(self._encoder.tunable(), self._config)
