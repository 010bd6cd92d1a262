"""The models of one data set, for any known classes. Frozen layers see each text once."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Int

from jnovelty import detectors
from jnovelty.actions import accommodate, adapt, intake, recipe, train
from jnovelty.core.config import Config
from jnovelty.core.notices import muted
from jnovelty.core.rows import Embeddings, Encoded, Mask, Reading
from jnovelty.detectors.base import BaseDetector
from jnovelty.encoders.base import Encoder
from jnovelty.encoders.cached import cached
from jnovelty.encoders.text import TextEncoder
from jnovelty.fitting import classifier, detect, refit
from jnovelty.fitting.state import Parts
from jnovelty.protocols.open_set.data import DataSet
from jnovelty.protocols.workspace import Arrays, Workspace, digest
from jnovelty.runtime.progress import log
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.tuning import Frozen


class Models:
    def __init__(
        self, data: DataSet, config: Config, work: Workspace, own: Mapping[str, BaseDetector]
    ) -> None:
        self._data, self._config, self._work, self._key = data, config, work, data.digest
        self._encoder = recipe.encoder_for(data.train, config)
        self.revision = self._encoder.save().settings.get("revision")
        if self._encoder.takes == "texts":
            work.require({"encoder revision": self.revision}, "revision")
        offers = detectors.offered(self._encoder.offers, config.detectors)
        self.methods = {n: detectors.resolve(n, offers, own.get(n)) for n in config.methods}

    @cached_property
    def _reading(self) -> Reading:
        """Of all the splits, in their order."""
        found = self._encoder.read(
            np.concatenate([own.inputs for own in self._data.splits.values()])
        )
        intake.note_unread(self._data.name, self._encoder, found, self._config)
        return found

    def _knowing(self, encoder: Encoder, embeddings: Embeddings) -> Encoder:
        return cached(encoder, self._reading.copies, embeddings)

    @cached_property
    def _untuned(self) -> Encoder:
        def compute() -> Arrays:
            log.info("encoding %s", self._data.name)
            return {"embeddings": self._encoder.embed(self._reading)}

        found = self._work.cached(f"embeddings-{self._key}", compute)
        return self._knowing(self._encoder, found["embeddings"])

    @cached_property
    def _frozen(self) -> Frozen:
        return Frozen(cast(TextEncoder, self._encoder), self._config)

    def trained(
        self, known: Sequence[str], seed: int, validated: bool = True, only: Mask | None = None
    ) -> Parts:
        """On the known classes' training rows, or `only` some. `validated` adds validation."""
        config, data = self._config.model_copy(update={"seed": seed}), self._data
        rows = data.train.of_classes(known) if only is None else data.train.take(only)
        validation = data.validation.of_classes(known)
        with muted():  # they would repeat for every seed
            draft = train.drafted(self._encoder, rows, validation if validated else None, config)
        if not config.tune_layers:
            return train.trained(draft, self._untuned)
        # The layers are large, so they are kept only for a method that embeds texts of its own.
        needs = {need for method in self.methods.values() for need in method.needs}
        whole, start = bool(needs & {"shifted", "names"}), cast(TextEncoder, self._encoder)
        unusual = [False] * (not validated) + [len(rows.labels)] * (only is not None)
        key = f"tuned-{digest(self._key, sorted(known), seed, whole, *unusual)}"
        checkpoints = Checkpoints(self._work.folder / f"checkpoints-{key}", True, "run")

        def compute() -> Arrays:
            tuned, head = classifier.tuned(start, draft.lesson, config, self._frozen, checkpoints)
            self._frozen.keep(self._reading.tokens)
            embeddings = self._frozen.embed(tuned, self._reading.tokens)
            kept = {"head": head, "tuned": tuned.tuned if whole else {}, "embeddings": embeddings}
            return flatten_dict(kept, sep=".")

        found = unflatten_dict(self._work.cached(key, compute), sep=".")
        shutil.rmtree(checkpoints.folder, ignore_errors=True)
        encoder = self._knowing(start.retuned(found.get("tuned", {})), found["embeddings"])
        return train.assembled(draft, encoder, found["head"], encoder.embed(draft.reading))

    def grown(self, model: Parts, known: Sequence[str]) -> Parts:
        """With further classes, added as `instant` adds them."""
        rows = self._data.train.of_classes(set(known) - set(model.classes))
        if not len(rows.labels):
            return model
        with muted():
            return classifier.with_new_head(accommodate.with_feedback(model, rows)[0])

    def encoded(self, model: Parts, rows: Int[np.ndarray, " some"] | slice) -> Encoded:
        """Some rows, counted through all the splits."""
        reading = self._reading.take(rows)
        return reading.with_embeddings(model.encoder.embed(reading))

    def answers(self, model: Parts, method: str, traffic: bool = False) -> Arrays:
        """The method's scores of the test texts, and of the known texts that calibrate it."""
        with muted():
            fitted = refit.fit_detector(model, self.methods[method])
        if traffic:
            first, config = (
                len(self._data.train.labels),
                model.config.model_copy(update={"methods": (method,)}),
            )
            given = self.encoded(model, slice(first, first + len(self._data.validation.labels)))
            with muted("few", "truncated", "blank", "uncalibrated", "capped"):
                model = adapt.adapt(
                    replace(model, config=config, detectors={method: fitted}),
                    given,
                    self._data.name,
                )
            fitted = model.detectors[method]
        test = self.encoded(model, slice(-len(self._data.test.labels), None))
        scored = detect.score(model, fitted, test)
        return {
            "score": scored.score,
            "nearest": np.array(model.classes)[scored.nearest],
            "blank": scored.blank,
            "calibration": fitted.calibration,
        }

    def with_state(self, model: Parts, method: str) -> Parts:
        """Ready to be grown: with the state of a method that carries it over."""
        if not self.methods[method].can_update:
            return model
        with muted():
            return replace(
                model, detectors={method: refit.fit_detector(model, self.methods[method])}
            )
