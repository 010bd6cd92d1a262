"""A review that starts from no model, and ends by training one."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np
from jaxtyping import Int

from jnovelty.actions import ask, calibrate, discover, start, traffic, train
from jnovelty.actions.adviser import first_adviser
from jnovelty.actions.recipe import Recipe
from jnovelty.core import notices
from jnovelty.core.config import Config
from jnovelty.core.errors import InputError, LabelError, ModelError, counted
from jnovelty.core.inputs import Inputs, text_ids
from jnovelty.core.kept import Kept
from jnovelty.core.labels import OUT_OF_SCOPE, all_names
from jnovelty.encoders import kinds
from jnovelty.fitting.state import ModelState
from jnovelty.reports import review
from jnovelty.server.review import plan as plans
from jnovelty.server.review.desk import AbstractDesk
from jnovelty.server.review.guide import AbstractGuide
from jnovelty.server.review.labels import Labels
from jnovelty.server.review.plan import Plan
from jnovelty.server.review.relabelling import Ticks
from jnovelty.server.review.renames import NameHistory
from jnovelty.server.review.work import Journal, Subject, Work
from jnovelty.store import cache, folder, layout
from jnovelty.store.handle import ModelFolder, SavedModel
from jnovelty.store.pointer import holds_model

_NO_MODEL = "new"  # in place of a model's identity


class StartGuide(AbstractGuide):
    """Advises on one pool, by its texts alone."""

    def __init__(self, begun: start.Start, texts: Inputs, subject: Subject) -> None:
        pool = cache.encode_first_pool(begun, texts)
        journal = Journal(subject, pool.ids)
        discovery, vectors = discover.discover_first(begun, pool, discover.Request())
        content = review.content(begun, pool, journal.first, discovery, vectors)
        super().__init__(
            texts,
            pool,
            journal,
            content | {"model": _NO_MODEL},
            first_adviser(begun, pool),
            audit_order=ask.shuffled(start.has_content(texts), begun.config.seed),
            likely_new=discovery.cluster >= 0,
            is_erased=np.zeros(len(texts), bool),
        )


class StartDesk(AbstractDesk[StartGuide]):
    """Answers the pages of a review with no model. Only finishing writes to the model's folder."""

    def __init__(
        self,
        path: Path,
        config: Config,
        texts: Inputs,
        source: str,
        kept: Kept,
        force: bool = False,
    ) -> None:
        """Open a review of these texts, or of a sample of very many, for a model in `path`.

        `kept` has their values in the config's kept columns. `force` overrules the check of the
        audit's labels.
        """
        subject = _subject(path, config)
        rows = _reviewed_rows(texts, subject, source)
        texts = texts[rows]
        encoder = kinds.new_encoder(config, texts)
        guide = StartGuide(start.begin(config, texts, encoder), texts, subject)
        super().__init__(guide, source, kept[rows])
        self._path = path
        self._config = config
        # Each look at the result trains a model and reads the pool again, so it remembers.
        self._encoder = encoder.knowing(guide.pool.copies, guide.pool.embeddings)
        self._force = force

    def finish(self, plan_id: str) -> str:
        message = super().finish(plan_id)
        with suppress(OSError):
            self.journal.subject.lock.unlink()
        return message

    def _plan(self, labels: Labels, adapt: bool, ticks: Ticks) -> Plan:
        check_free(self._path)
        self._check_classes(labels)
        heard: list[notices.Notice] = []
        try:
            with notices.sent_to(heard.append):
                model = self._trained(labels, adapt)
        except LabelError as error:
            return plans.refused(error)
        shown = plans.listed(labels, model.classes, heard) | {
            "summary": _summary(model, labels, adapt, self._path),
            "offersAudit": not model.default_detector.calibration.on_audit,
        }
        return Plan(uuid.uuid4().hex, _NO_MODEL, model, None, shown)

    def _check_classes(self, labels: Labels) -> None:
        names = all_names(label for _, label in labels.feedback)
        classes = names - {OUT_OF_SCOPE, *self._config.out_of_scope}
        if len(classes) < 2:
            audit = " The audit starts no class." if labels.audit else ""
            raise InputError(
                f"a model needs two classes, and you have named {len(classes)}.{audit} "
                "Answer more questions, or name a group"
            )

    def _trained(self, labels: Labels, adapt: bool) -> ModelState:
        """Train on the answers, calibrate on any audit, and then learn from the pool."""
        recipe = Recipe(self._config, labels.rows(labels.feedback, "your labels"))
        model = train.train(recipe, encoder=self._encoder)
        if labels.audit:
            audit = labels.rows(labels.audit, "the audit")
            model = calibrate.calibrate(model, audit, force=self._force)
        if adapt:
            model = traffic.learn(model, traffic.Traffic(labels.texts, "the pool", labels.kept))
        return model

    def _save(self, model: ModelState, base: str, work: Work) -> tuple[SavedModel, str]:
        check_free(self._path)
        self._check_unchanged(work)
        saved = ModelFolder(self._path).save(model)
        return saved, f"Saved a model of {counted(len(model.classes), 'class')} to {self._path}."

    def _follow_model(self) -> None:
        """Ignore any model that has come meanwhile, so that the work can go on."""


def check_free(path: Path) -> None:
    """Raise a ModelError unless a new model, and until then the work on it, can be saved."""
    journal = layout.first_review(path)
    if holds_model(path):
        message = (
            f"{path} already holds a model, which --new never replaces. Name another folder with "
            "--model, or leave out --new to teach this model"
        )
        if journal.exists():
            message += (
                f". Your decisions are kept in {journal}. To go on with them in the folder NAME, "
                f"rename that file to NAME.{layout.REVIEW}"
            )
        raise ModelError(message)
    folder.check_destination(path, overwrite=False)
    for needed in (journal.parent, *([path] if path.exists() else [])):
        if not (needed.is_dir() and os.access(needed, os.W_OK)):
            raise ModelError(
                f"the review saves its work in {needed}, which is no folder that you can write to. "
                "Name another --model"
            )


def _subject(path: Path, config: Config) -> Subject:
    names = NameHistory(training=_NO_MODEL, changes=[], out_of_scope=list(config.out_of_scope))
    journal = layout.first_review(path)
    lock = journal.with_name(f".{journal.stem}.lock")
    return Subject(journal, lock, _NO_MODEL, (), names)


def _reviewed_rows(texts: Inputs, subject: Subject, source: str) -> Int[np.ndarray, " rows"]:
    """Choose all the rows, or a sample with every text that has a decision already."""
    changes = Journal(subject, text_ids(texts)).read().changes  # a damaged file is refused here
    decided = [row for change in changes for edit in change["edits"] for row in edit["rows"]]
    rows = np.union1d(start.sample_rows(texts), np.array(decided, int))
    if len(rows) < len(texts):
        notices.notify(
            "sampled",
            f"{source}: the review is of a random {len(rows):,} of its {len(texts):,} texts",
        )
    return rows


def _summary(model: ModelState, labels: Labels, adapt: bool, path: Path) -> list[str]:
    """Say in a sentence what each step gives the model, and what its false-alarm rate rests on."""
    reports = {entry["action"]: entry for entry in model.history}
    line = plans.learns_from(len(labels.feedback), labels.feedback, model.config)
    lines = [f"{line}, and has {counted(len(model.classes), 'class')}."]
    lines += [*plans.later_steps(reports, adapt), *traffic.how_much_is_flagged(model)]
    if model.default_detector.calibration.on_audit:
        lines.append("Its false-alarm rate rests on the audit.")
    elif model.default_detector.calibration.on_traffic:
        lines.append(traffic.RESTS_ON_POOL)
    else:
        lines.append(
            "Its false-alarm rate rests on the texts that you labelled. Those were chosen, and are "
            "no random sample, so it may flag far more or far fewer known texts than the rate "
            "says. An audit sets that right."
        )
    return [*lines, f"This makes a new model in {path}."]
