"""One live review: a model's folder, a pool, and the work on it. It knows nothing of HTTP."""

import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

from jnovelty.core import notices
from jnovelty.core.errors import AccuracyDropError, InputError, ModelError, counted, listing
from jnovelty.core.inputs import Inputs
from jnovelty.core.kept import Kept, nothing_kept
from jnovelty.fitting.state import ModelState
from jnovelty.reports import review
from jnovelty.server.review.guide import AbstractGuide, Guide
from jnovelty.server.review.labels import Labels, divided
from jnovelty.server.review.plan import Plan, planned
from jnovelty.server.review.relabelling import Ticks
from jnovelty.server.review.renames import changed_names
from jnovelty.server.review.work import Change, Journal, Strict, Work
from jnovelty.store.handle import ModelFolder, SavedModel

AnyGuide = TypeVar("AnyGuide", bound=AbstractGuide)


class Sync(Strict):
    """What a page has, what it wants, and the step that it asks to save, if any."""

    known: str | None = None  # its revision of the work
    model: str | None = None  # the identity of the version that it shows
    likeliest: bool = False  # whether it wants the flagged texts' likeliest labels
    suggest: int | None = None  # a row for which it wants suggestions
    in_audit: bool = False  # whether that row is shown in the audit
    add: Change[int] | None = None
    undo: str | None = None


class FinishedError(ModelError):
    """The review was asked for more after it had saved. `saved` says what it saved."""

    def __init__(self, saved: str) -> None:
        super().__init__("this review is finished")
        self.saved = saved


class AbstractDesk(ABC, Generic[AnyGuide]):
    """Answers the pages of one review. Any thread may call it."""

    def __init__(self, guide: AnyGuide, source: str, kept: Kept) -> None:
        self.finished = threading.Event()
        self.saved: SavedModel | None = None
        self._guide = guide
        self._source = source
        self._kept = kept
        self._key = uuid.uuid4().hex  # tells this review's tabs and drafts from another's
        self._shown_models = {self.journal.subject.identity: self.journal.names}
        self._planned: tuple[Work, Plan] | None = None
        self._saved_message = ""
        self._lock = threading.Lock()

    @property
    def journal(self) -> Journal:
        return self._guide.journal

    def page(self) -> str:
        """Make the page. Its first `sync` brings it up to date."""
        content = self._guide.content | {"key": self._key}
        return review.rendered(Path(self._source).name, content, live=True)

    def sync(self, request: Sync) -> dict[str, Any]:
        """Save the page's step, if it has one, and tell the page what it lacks."""
        with self._turn() as guide:
            if request.suggest is not None and not 0 <= request.suggest < len(guide.texts):
                raise InputError("the pool has no such row")
            refusal = guide.content["refusesSeveral"]
            if refusal and request.add and request.add.teaches_several:
                raise InputError(refusal)
            if request.add or request.undo:
                before, work = guide.journal.step(request.add, request.undo, self._shown_models)
            else:
                work = guide.journal.read()
                before = work.revision
            asked = {"questions": guide.next_question(work), "audit": guide.next_audit_text(work)}
            left = guide.advice(work).left
            answer: dict[str, Any] = {"revision": work.revision, "left": left, **asked}
            rows = {text["row"] for text in asked.values() if text}
            if request.model not in (None, guide.journal.subject.identity):
                answer["content"] = guide.content
                then = self._shown_models.get(request.model or "", self.journal.names)
                answer["renamed"] = changed_names(then, self.journal.names, guide.classes)
            if before != request.known:
                answer["changes"] = work.changes
                answer["forgotten"] = sorted(work.forgotten)
                rows |= {*work.labels, *work.skipped, *work.audit, *work.audit_skipped}
            if request.likeliest:
                answer["likeliest"] = guide.likeliest(work)
            if request.suggest is not None:
                answer |= guide.offer(work, request.suggest, request.in_audit)
                rows.add(request.suggest)
            return answer | guide.texts_of(rows)

    def preview(self, adapt: bool, ticks: Ticks) -> Plan:
        """Work out the version that finishing would save, with the ticked old rows relabelled."""
        with self._turn() as guide:
            self._planned = None
            work = guide.journal.read()
            plan = self._plan(divided(guide, work, self._kept), adapt, ticks)
            self._planned = work, plan
            return plan

    def finish(self, plan_id: str) -> str:
        """Save just what the preview showed, or nothing. Say what was saved."""
        with self._turn() as guide:
            if not self._planned or self._planned[1].id != plan_id:
                raise ModelError("another tab has looked at the changes since. Look again")
            work, plan = self._planned
            if plan.refusal or plan.model is None:
                raise AccuracyDropError(str(plan.refusal).removesuffix("."))
            self.saved, self._saved_message = self._save(plan.model, plan.base, work)
            try:
                guide.journal.drop(set(work.ids))
            finally:
                self.finished.set()
            return self._saved_message

    @contextmanager
    def _turn(self) -> Iterator[AnyGuide]:
        """Keep other threads out, and give the guide for the folder's current version."""
        with self._lock:
            if self.saved:
                raise FinishedError(self._saved_message)
            self._follow_model()
            yield self._guide

    def _check_unchanged(self, work: Work) -> None:
        if self.journal.read().revision != work.revision:
            raise ModelError("the labels have changed meanwhile. Look again")

    @abstractmethod
    def _plan(self, labels: Labels, adapt: bool, ticks: Ticks) -> Plan:
        """Work out the model that these labels make. Nothing is written."""

    @abstractmethod
    def _save(self, model: ModelState, base: str, work: Work) -> tuple[SavedModel, str]:
        """Save what this work made of the model `base`, unless either has changed, and say so."""

    @abstractmethod
    def _follow_model(self) -> None:
        """Take up what other commands have done to the folder."""


class Desk(AbstractDesk[Guide]):
    """Answers the pages of a model's review, by the folder's current version."""

    def __init__(
        self,
        model: SavedModel,
        texts: Inputs,
        source: str,
        max_drop: float,
        kept: Kept | None = None,
        force: bool = False,
    ) -> None:
        """Open a review of these texts. `kept` has their values in the model's kept columns.

        `force` overrules the check of the labels, and the guard.
        """
        if not any(text.strip() for text in texts):
            raise InputError(f"{source} has no text, so there is nothing to review")
        kept = nothing_kept(len(texts)) if kept is None else kept
        super().__init__(Guide(model, texts, source), source, kept)
        self._folder = ModelFolder(model.path)
        self._max_drop = max_drop
        self._force = force
        self._stamp: bytes | None = None  # the folder's, when it was last compared with the guide

    def _plan(self, labels: Labels, adapt: bool, ticks: Ticks) -> Plan:
        return planned(self._guide.model, labels, ticks, adapt, self._max_drop, self._force)

    def _save(self, model: ModelState, base: str, work: Work) -> tuple[SavedModel, str]:
        def change(old: SavedModel) -> ModelState:
            if old.state.identity != base:
                raise ModelError("the model has changed meanwhile. Look again")
            self._check_unchanged(work)
            return model

        saved = self._folder.update(change)
        return saved, _saved_message(self._guide.model, saved)

    def _follow_model(self) -> None:
        """Take up the folder's current version, if another command has changed it."""
        shown = self._guide.model
        stamp = self._folder.stamp()  # before the load, so that no change is missed
        if stamp == self._stamp:
            return
        model = self._folder.open(earlier=shown)
        if model.takes != "texts":
            raise ModelError(f"the model in {model.path} now takes {model.takes}, and not texts")
        if (model.state.identity, model.version) != (shown.state.identity, shown.version):
            with notices.muted():  # they are about the pool, and were given at the start
                self._guide = Guide(model, self._guide.texts, self._source)
            self._shown_models[model.state.identity] = self.journal.names
        self._stamp = stamp


def _saved_message(old: SavedModel, new: SavedModel) -> str:
    message = f"Saved version {new.version}, with {counted(len(new.classes), 'class')}."
    added = [name for name in new.classes if name not in old.classes]
    return f"{message} New: {listing(added)}." if added else message
