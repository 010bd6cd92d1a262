"""The batcher's work: scoring the texts of several requests at once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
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
        places: dict[int, list[int]] = {}
        for row in rows:
            places.setdefault(id(row.scored), []).append(row.place)
        batches = {id(row.scored): row.scored for row in rows}
        pieces = [[column[places[key]] for column in batches[key][:-1]] for key in batches]
        columns = [np.concatenate(of_batches) for of_batches in zip(*pieces, strict=True)]
        rankings = [(row.scored.top or [])[row.place] for row in rows] if self.top else None
        return Scored._make([*columns, rankings])


def counts(rows: Sequence[Row]) -> Counter[str]:
    """Count the rows, and those of each kind that gets a notice."""
    found = Counter(rows=len(rows))
    for scored, place, _, _ in rows:
        for kind in ("truncated", "blank", "foreign"):
            if getattr(scored, kind)[place]:
                found[kind] += 1
    return found
