"""The batcher's work: scoring the texts of several requests at once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from jnovelty.inference.detections import Extras, Scored
from jnovelty.inference.rules import Rule
from jnovelty.inference.scorer import Scorer
from jnovelty.reports.records import results
from jnovelty.tables.records import Record


class Row(NamedTuple):
    """One scored text."""

    scored: Scored  # its whole batch
    place: int  # in that
    # Deciding costs about as much for a batch as for one text, so these two are made at once.
    record: Record | None  # its result by the stored rule
    for_window: tuple[Any, ...] | None  # whether it is flagged, and then the fields of `Batch`


@dataclass(frozen=True)
class Scoring:
    """The work of scoring texts. Requests with equal work can share a batch."""

    scorer: Scorer
    top: int | None
    stored_rule: Rule | None  # resolved, if the scorer is the default one

    def __call__(self, texts: list[str]) -> list[Row]:
        scorer, rule = self.scorer, self.stored_rule
        scored = scorer.score(np.array(texts, object), self.top)
        if rule is None:
            return [Row(scored, place, None, None) for place in range(len(texts))]
        detections = scorer.decide(scored, rule)
        records = results(detections, rule, Extras(top=self.top))
        for_window = zip(detections.novel, *scorer.batch(scored, rule), strict=True)
        pairs = zip(records, for_window, strict=True)
        return [Row(scored, place, *pair) for place, pair in enumerate(pairs)]

    def gathered(self, rows: Sequence[Row]) -> Scored:
        """Put one request's rows together again, from whichever batches they were in."""
        if not rows:
            return self.scorer.score(np.empty(0, object), self.top)
        # A request's texts stand side by side in each batch that has some of them.
        batches = [list(group) for _, group in groupby(rows, lambda row: id(row.scored))]
        pieces = [(some[0].scored, slice(some[0].place, some[-1].place + 1)) for some in batches]
        columns = {
            name: np.concatenate([getattr(scored, name)[places] for scored, places in pieces])
            for name in Scored._fields
            if name != "top"
        }
        rankings = [ranking for scored, places in pieces for ranking in (scored.top or [])[places]]
        return Scored(**columns, top=rankings if self.top else None)


def counts(rows: Sequence[Row]) -> Counter[str]:
    """Count the rows, and those of each kind that gets a notice."""
    found = Counter(rows=len(rows))
    for scored, place, _, _ in rows:
        for kind in ("truncated", "blank", "foreign"):
            if getattr(scored, kind)[place]:
                found[kind] += 1
    return found
