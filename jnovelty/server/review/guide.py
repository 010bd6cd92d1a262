"""What one version of the model makes of a pool: groups, questions and the audit's order."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Int

from jnovelty.actions import ask, discover
from jnovelty.actions.adviser import UNEXPLAINED, Advice, Adviser, adviser_of
from jnovelty.clustering.base import Vectors
from jnovelty.core import notices
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs
from jnovelty.core.labels import OUT_OF_SCOPE, all_names, names_in
from jnovelty.core.rows import Encoded, Mask
from jnovelty.fitting.backend import scorer_of
from jnovelty.inference.detections import Scored
from jnovelty.inference.rules import Rule
from jnovelty.inference.verdicts import STEADY
from jnovelty.reports import review
from jnovelty.server.review.work import Journal, Work, subject_of
from jnovelty.store import cache
from jnovelty.store.handle import SavedModel

_OFFERED = 3  # suggestions for a text
_OFFERED_OF_SEVERAL = 6  # the same, in a model with several labels a text


class AbstractGuide:
    """Advises on one pool. It is not for several threads at once."""

    def __init__(
        self,
        texts: Inputs,
        pool: Encoded,
        journal: Journal,
        content: dict[str, Any],
        adviser: Adviser,
        *,
        audit_order: Int[np.ndarray, " draws"],
        likely_new: Mask,
        is_erased: Mask,
    ) -> None:
        """Take what is known of the pool. A new name is first for a text that is `likely_new`."""
        self.texts = texts
        self.pool = pool
        self.journal = journal
        self.content = content
        self.is_erased = is_erased
        self.classes = journal.subject.classes
        self.no_class = {*journal.names.out_of_scope, OUT_OF_SCOPE}
        self._likely_new = likely_new
        self._flagged = list(content["texts"])
        self._copies = Counter(journal.first)
        self._adviser = adviser
        self._audit_order = [journal.first[row] for row in audit_order.tolist()]
        self._advised: tuple[str, Advice] | None = None

    def advice(self, work: Work) -> Advice:
        """Work out what is left to ask and each text's likeliest labels, once for each revision."""
        if self._advised and self._advised[0] == work.revision:
            return self._advised[1]
        # A label that only the audit has starts no class, so its region still needs a question.
        taught = {*self.classes, *self.no_class}
        taught.update(all_names(work.labels.values()))
        labels = dict(work.labels)
        for row, label in work.audit.items():
            if taught.issuperset(names_in(label)):
                labels.setdefault(row, label)
        skipped = (work.skipped | work.audit.keys()) - labels.keys()
        with notices.muted():
            advice = self._adviser.advice(labels, skipped)
        self._advised = work.revision, advice
        return advice

    def next_question(self, work: Work) -> dict[str, Any] | None:
        """Give the text that is most worth a label, why it is asked, and suggestions for it.

        In a region that no label explains, one suggestion is a new name. It comes first only if
        the text is in a group, and the pool has more flagged texts than false alarms explain.
        Otherwise the region is more likely a hard part of a known class.
        """
        advice = self.advice(work)
        if not len(advice.rows):
            return None
        row = self.journal.first[advice.rows[0]]
        names = self._likeliest_names(work, row)
        suggested = self._adviser.suggestions(advice)[0]
        if advice.reasons[0] == UNEXPLAINED and suggested[0] not in names:
            names.insert(0 if self._likely_new[row] else 1, suggested[0])
        return {"row": row, "reason": advice.reasons[0]} | self._offer_of(row, names)

    def next_audit_text(self, work: Work) -> dict[str, Any] | None:
        """Give the audit's first text that has no answer, and suggestions for it."""
        done = self._audited(work)
        if done == len(self._audit_order):
            return None
        row = self._audit_order[done]
        return {"row": row} | self.offer(work, row, in_audit=True)

    def offer(self, work: Work, row: int, in_audit: bool) -> dict[str, list[str]]:
        """Suggest names for a text. An unreadable text gets none."""
        return self._offer_of(row, self._likeliest_names(work, row))

    def likeliest(self, work: Work) -> dict[str, list[int]]:
        """Sort the flagged texts by their likeliest label."""
        rows = defaultdict(list)
        best = self.advice(work).best(self._flagged, 1)
        for row, labels in zip(self._flagged, best, strict=True):
            if labels:
                rows[labels[0]].append(row)
        return rows

    def texts_of(self, wanted: Iterable[int]) -> dict[str, Any]:
        """Give those of the rows' texts that `content` lacks, and how often they come."""
        rows = set(wanted).difference(self._flagged)
        return {
            "texts": {row: self.texts[row] for row in rows},
            "copies": {row: self._copies[row] for row in rows if self._copies[row] > 1},
        }

    def audit_draws(self, work: Work) -> list[tuple[int, str]]:
        """List the audit's rows and labels.

        A text counts as often as it was drawn, and once if that was in another order.
        """
        drawn = self._audit_order[: self._audited(work)]
        rows = [*drawn, *sorted(work.audit.keys() - set(drawn))]
        return [(row, work.audit[row]) for row in rows if row in work.audit]

    def _likeliest_names(self, work: Work, row: int) -> list[str]:
        return self.advice(work).best([row], _OFFERED_OF_SEVERAL)[0]

    def _offer_of(self, row: int, names: list[str]) -> dict[str, list[str]]:
        """Make a text's `suggestions` from its likeliest names.

        If a text can have several labels, also give the `set` that is suggested as a whole. It has
        the classes that the model gives the text, and the likeliest name if that is new or the only
        one.
        """
        if self._adviser.label_sets is None:
            return {"suggestions": list(dict.fromkeys(names))[:_OFFERED]}
        if not names:
            return {"suggestions": [], "set": []}
        label_set = self.content["known"].get(row, self._adviser.label_sets[row])
        is_new = names[0] not in {*self.classes, *self.no_class}
        if is_new or not label_set:
            label_set = [*label_set, names[0]]
        suggestions = list(dict.fromkeys([*label_set, *names]))
        return {"suggestions": suggestions[:_OFFERED_OF_SEVERAL], "set": label_set}

    def _audited(self, work: Work) -> int:
        """Count the draws before the audit's first text that has no answer."""
        seen = work.audit.keys() | work.audit_skipped
        for count, row in enumerate(self._audit_order):
            if row not in seen:
                return count
        return len(self._audit_order)


class Guide(AbstractGuide):
    """Advises on one pool, by one version of the model."""

    def __init__(self, model: SavedModel, texts: Inputs, source: str) -> None:
        self.model = model
        pool = cache.encode_pool(model.state, texts, source, keep=True)
        journal = Journal(subject_of(model), pool.ids)
        journal.read()  # a damaged file is refused before the slow part
        discovery, vectors = _groups(model, pool)
        content = review.content(model.state, pool, journal.first, discovery, vectors)
        scored = scorer_of(model.state).score_reading(pool)
        self._nearest = scored.nearest
        steady = _is_steady(model, scored)
        content |= {"model": model.state.identity, "version": model.version, "steady": steady}
        adviser = adviser_of(model.state, pool)
        # A model that makes no groups can still ask about a message's novel request.
        for row in np.flatnonzero(adviser.parts.astype(bool)).tolist():
            content["requests"][journal.first[row]] = adviser.parts[row]
        super().__init__(
            texts,
            pool,
            journal,
            content,
            adviser,
            audit_order=ask.audit_order(model.state, pool),
            likely_new=(discovery.cluster >= 0) & (not steady),
            is_erased=model.state.erased.texts.contains(pool.ids),
        )

    def offer(self, work: Work, row: int, in_audit: bool) -> dict[str, list[str]]:
        """Suggest names for a text. An unreadable text gets none.

        A partly novel message is asked about for its novel request, but the audit takes it whole.
        """
        names = self._likeliest_names(work, row)
        if in_audit and row in self.content["requests"]:
            names.insert(0, self.classes[self._nearest[row]])
        return self._offer_of(row, names)


def _is_steady(model: SavedModel, scored: Scored) -> bool:
    """Tell whether false alarms and chatter explain the flagged texts, as `drift` judges it."""
    scorer = scorer_of(model.state)
    if not len(scorer.calibration):
        return False
    with notices.muted():
        rule = scorer.resolve(Rule())
    return scorer.drift(scorer.batch(scored, rule)).verdict == STEADY


def _groups(model: SavedModel, pool: Encoded) -> tuple[discover.Discovery, Vectors]:
    """Group the pool's flagged texts, or warn and make no groups if the model cannot."""
    try:
        return discover.discover(model.state, pool, discover.Request())
    except InputError:  # as for a model that was made from names
        notices.notify("no-groups", "this model has too few examples to make groups by")
        in_no_group = np.full(len(pool), -1)
        none_flagged = np.zeros(len(pool), bool)
        discovery = discover.Discovery(
            (), in_no_group, none_flagged, pool.texts, np.full(len(pool), None)
        )
        return discovery, np.zeros((0, 2), np.float32)
