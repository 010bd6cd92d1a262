"""One live review: a model, a pool, and the work on it. It knows nothing of HTTP."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jnovelty import stored
from jnovelty.clustering.base import Vectors
from jnovelty.core import notices
from jnovelty.core.errors import AccuracyDropError, InputError, ModelError, counted
from jnovelty.core.inputs import OUT_OF_SCOPE, Inputs
from jnovelty.core.rows import Encoded
from jnovelty.loop import ask, discover
from jnovelty.model import Model
from jnovelty.reports import review
from jnovelty.server.review.plan import Pairs, Plan, planned
from jnovelty.server.review.work import Change, Journal, Work

_OFFERED = 3  # suggestions for a text


class Desk:
    """Any thread may call it."""

    def __init__(self, model: stored.Stored, texts: Inputs, source: str, max_drop: float) -> None:
        if not any(text.strip() for text in texts):
            raise InputError(f"{source} has no text, so there is nothing to review")
        pool = model.pool(texts, source)
        self.journal = Journal(model.path, pool.ids)
        self.journal.read()  # a damaged file is refused before the slow part
        first = self.journal.first
        content = review.content(model.classes, texts, first, *_groups(model, pool))
        self.page = review.rendered(Path(source).name, content, live=True)
        self.finished = threading.Event()
        self.saved: stored.Stored | None = None
        self._model, self._texts, self._max_drop = model, texts, max_drop
        self._flagged, self._copies = list(content["texts"]), Counter(first)
        self._adviser = ask.Adviser(model.parts, pool)
        order = ask.audit_order(model.parts, pool).tolist()
        self._audit_order = [first[row] for row in order]
        self._advised: tuple[str, ask.Advice] | None = None
        self._planned: tuple[Work, Plan] | None = None
        self._lock = threading.Lock()

    def sync(
        self, known: str | None, add: Change[int] | None, undo: str | None, likeliest: bool
    ) -> dict[str, Any]:
        """Take a step, if there is one, and tell a page that has revision `known` what it lacks."""
        with self._turn():
            if add or undo:
                before, work = self.journal.step(add, undo)
            else:
                before = (work := self.journal.read()).revision
            advice = self._advice(work)
            asked = {"questions": self._question(advice), "audit": self._drawn(advice, work)}
            answer: dict[str, Any] = {"revision": work.revision, "left": advice.left, **asked}
            rows = {own["row"] for own in asked.values() if own}
            if before != known:
                answer["changes"] = work.changes
                rows |= {*work.labels, *work.skipped, *work.audit, *work.audit_skipped}
            if likeliest:
                answer["likeliest"] = self._likeliest(advice)
            return answer | self._texts_of(rows)

    def preview(self, adapt: bool) -> Plan:
        """On the folder's current version, which may be later than the one that gave the advice."""
        with self._turn():
            work, self._planned = self.journal.read(), None
            rows = enumerate(self.journal.first)
            feedback = [(row, work.labels[first]) for row, first in rows if first in work.labels]
            old = stored.opened(self._model.path)
            plan = planned(old, self._texts, feedback, self._audit(work), adapt, self._max_drop)
            self._planned = work, plan
            return plan

    def finish(self, plan_id: str) -> str:
        """Write just what was shown, or nothing."""
        with self._turn():
            if not self._planned or self._planned[1].id != plan_id:
                raise ModelError("another tab has looked at the changes since. Look again")
            work, plan = self._planned
            if plan.refusal:
                raise AccuracyDropError(plan.refusal.removesuffix("."))

            def change(old: stored.Stored) -> Model:
                if old.parts.identity != plan.base:
                    raise ModelError("the model has changed meanwhile. Look again")
                if self.journal.read().revision != work.revision:
                    raise ModelError("the labels have changed meanwhile. Look again")
                return plan.model

            self.saved = saved = stored.update(self._model.path, change)
            try:
                self.journal.drop(set(work.ids))
            finally:
                self.finished.set()
            return f"Saved version {saved.version}, with {counted(len(saved.classes), 'class')}."

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock:
            if self.saved:
                raise ModelError(f"this review is finished, as version {self.saved.version}")
            yield

    def _advice(self, work: Work) -> ask.Advice:
        if not self._advised or self._advised[0] != work.revision:
            # A label that only the audit has starts no class, so its region still needs a question.
            taught = {*self._model.classes, OUT_OF_SCOPE, *work.labels.values()}
            audit = {row: label for row, label in work.audit.items() if label in taught}
            labels = work.labels | {row: y for row, y in audit.items() if row not in work.labels}
            skipped = (work.skipped | work.audit.keys()) - labels.keys()
            with notices.muted():
                self._advised = work.revision, self._adviser.advice(labels, skipped)
        return self._advised[1]

    def _question(self, advice: ask.Advice) -> dict[str, Any] | None:
        if not len(advice.rows):
            return None
        # For a region that nothing explains, the first is a new name.
        labels = [self._adviser.suggestions(advice)[0], *advice.best(advice.rows)[0]]
        row, offered = self.journal.first[advice.rows[0]], list(dict.fromkeys(labels))[:_OFFERED]
        return {"row": row, "reason": advice.reasons[0], "suggestions": offered}

    def _drawn(self, advice: ask.Advice, work: Work) -> dict[str, Any] | None:
        if (at := self._audited(work)) == len(self._audit_order):
            return None
        row = self._audit_order[at]
        return {"row": row, "suggestions": advice.best([row], _OFFERED)[0]}

    def _likeliest(self, advice: ask.Advice) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, labels in zip(self._flagged, advice.best(self._flagged, 1), strict=True):
            if labels:  # an unreadable text has none
                rows[labels[0]].append(row)
        return rows

    def _texts_of(self, given: Iterable[int]) -> dict[str, Any]:
        rows = set(given).difference(self._flagged)  # the page has those
        return {
            "texts": {row: self._texts[row] for row in rows},
            "copies": {row: self._copies[row] for row in rows if self._copies[row] > 1},
        }

    def _audited(self, work: Work) -> int:
        """How far the audit has come in its order."""
        seen = work.audit.keys() | work.audit_skipped
        order = self._audit_order
        return next((at for at, row in enumerate(order) if row not in seen), len(order))

    def _audit(self, work: Work) -> Pairs:
        """A text counts as often as it was drawn, and once if that was in another order."""
        drawn = self._audit_order[: self._audited(work)]
        rows = [*drawn, *sorted(work.audit.keys() - set(drawn))]
        return [(row, work.audit[row]) for row in rows if row in work.audit]


def _groups(model: stored.Stored, pool: Encoded) -> tuple[discover.Discovery, Vectors]:
    try:
        return discover.discover(model.parts, pool, discover.Request())
    except InputError:  # as for a model that was made from names
        notices.notify("no-groups", "this model has too few examples to make groups by")
        nothing = np.full(len(pool), -1), np.zeros(len(pool), bool)
        return discover.Discovery((), *nothing, pool.texts), np.zeros((0, 2), np.float32)
