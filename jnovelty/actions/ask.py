"""Choosing the texts of a pool that are most worth a label.

Each text counts by the doubt about its class, and a label settles the texts near it. The next
question is the one that settles most, and regions that no label explains go first.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped
from scipy import sparse

from jnovelty.clustering import base, keywords
from jnovelty.clustering.neighbours import neighbours
from jnovelty.core import sampling
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs, are_texts, numbered
from jnovelty.core.predictions import Outputs, Prediction
from jnovelty.core.rows import Encoded, Mask, Reading
from jnovelty.fitting.backend import score_with_notices, scorer_of
from jnovelty.fitting.state import ModelState
from jnovelty.fitting.survey import familiar, is_labelled, survey

UNEXPLAINED, DOUBTFUL, RANDOM = "unexplained", "doubtful", "random"
_REACH = 30  # texts that one label can settle. So few, that a rare class is worth as much as any
_FADING = 0.15  # the distance (1 - cosine) at which a label settles a text by 1 / e
_MARGIN = 0.25  # between the best two outputs, at which the doubt is 1 / e
_IN_DOUBT = 0.15  # a smaller margin is counted as doubtful
_FAMILIAR_ODDS = 4  # against a familiar text, in the sample of a large pool
_MOST_LABELS = 800  # that move the belief


@dataclass(frozen=True, eq=False)
class Questions:
    """Texts to label, the most useful first."""

    rows: Int[np.ndarray, " asked"]
    """Their places in the pool."""
    suggestion: Shaped[np.ndarray, " asked"]
    """The likeliest label, or a name made of keywords for a region that nothing explains."""
    reason: Shaped[np.ndarray, " asked"]
    """Why each is asked: `unexplained`, `doubtful` or `random`."""
    left: dict[str, int] | None
    """Before these are answered: the `regions` of the pool that no label explains, the
    `unexplained` texts in them, and the other texts that are `doubtful`. None for an audit."""

    def __len__(self) -> int:
        return len(self.rows)


class Advice(NamedTuple):
    rows: Int[np.ndarray, " asked"]
    reasons: list[str]
    left: dict[str, int]
    names: Sequence[str]
    outputs: Outputs
    places: Int[np.ndarray, " pool"]

    def best(self, rows: Any, count: int = 3) -> list[list[str]]:
        """The likeliest labels of any rows of the pool. An unreadable text has none."""
        places = self.places[np.asarray(rows, int)]
        order = np.argsort(-self.outputs[places[places >= 0]], axis=1)[:, :count]
        found = iter(np.array(self.names, object)[order].tolist())
        return [next(found) if place >= 0 else [] for place in places]


class Adviser:
    """What to ask of one pool, given any answers. Not for several threads at once."""

    def __init__(self, model: ModelState, pool: Encoded) -> None:
        scored = score_with_notices(model, pool)
        known = familiar(
            model, model.default_detector.calibration, Prediction(scored.score, scored.nearest)
        )
        self._model, self._pool = model, pool
        self._rows, self._places, weights = _sample(pool, ~scored.blank, known)
        if not len(self._rows):
            return
        self._survey = found = survey(model, pool.take(self._rows), known[self._rows], weights)
        self._sizes = np.bincount(self._places[self._places >= 0])
        near, count = neighbours(found.x, k=_REACH), len(self._rows)
        settles = np.exp((np.minimum(near.cosines, 1) - 1) / _FADING).ravel()
        starts = np.arange(count + 1) * near.rows.shape[1]
        # A row for each text that could be asked, with how far it would settle others.
        settled_by = sparse.csr_array((settles, near.rows.ravel(), starts), (count, count))
        self._settles = (settled_by.T + sparse.eye_array(count)).tocsr()

    def advice(
        self, labels: Mapping[int, str], skipped: Collection[int] = (), count: int = 1
    ) -> Advice:
        """`labels` are by row of the pool. If there are many, the first of each class count."""
        if not len(self._rows):
            left = {"regions": 0, UNEXPLAINED: 0, DOUBTFUL: 0}
            return Advice(self._rows, [], left, (), np.empty((0, 1)), self._places)
        found, given = self._survey, self._places[list(labels)]
        names = list(dict.fromkeys([*found.names, *labels.values()]))
        outputs = self._outputs(given, numbered(labels.values(), names))
        labelled = found.labelled.copy()
        labelled[given[given >= 0]] = True
        done = labelled | np.isin(np.arange(len(labelled)), self._places[list(skipped)])
        open_regions = ~found.explained & (base.group_means(labelled, found.regions) == 0)
        unexplained = np.append(open_regions, False)[found.regions]
        best = np.partition(outputs, -2, axis=1)[:, -2:]
        margins = np.where(labelled | found.noise, np.inf, best[:, 1] - best[:, 0])
        left = {
            "regions": int(open_regions.sum()),
            UNEXPLAINED: int(self._sizes[unexplained].sum()),
            DOUBTFUL: int(self._sizes[~unexplained & (margins < _IN_DOUBT)].sum()),
        }
        # A region whose question was skipped waits, or it would be asked about again and again.
        waiting = np.where(unexplained, found.regions, -1)
        waiting[np.isin(waiting, waiting[done])] = -1
        chosen = self._chosen(np.exp(-margins / _MARGIN), done, waiting, count)
        reasons = [UNEXPLAINED if own else DOUBTFUL for own in unexplained[chosen]]
        return Advice(self._rows[chosen], reasons, left, names, found.spread(outputs), self._places)

    def _outputs(self, places: Int[np.ndarray, " given"], labels: sampling.Labels) -> Outputs:
        first = np.sort(np.unique(places, return_index=True)[1])
        first = first[places[first] >= 0]
        turns = sampling.rank_in_class(labels[first], first.astype(float))
        first = first[np.sort(np.argsort(turns, kind="stable")[:_MOST_LABELS])]
        return self._survey.belief.outputs(places[first], labels[first])

    def _chosen(
        self, doubt: Float[np.ndarray, " rows"], done: Mask, waiting: base.Clusters, count: int
    ) -> list[int]:
        table, chosen = self._settles, []
        settled = table[done].max(axis=0).toarray() if done.any() else np.zeros(len(done))
        asked = np.repeat(np.arange(len(done)), np.diff(table.indptr))
        sizes = np.append(np.bincount(waiting[waiting >= 0], self._sizes[waiting >= 0]), 0)
        free = ~done
        for _ in range(min(count, int(free.sum()))):
            more = np.maximum(table.data - settled[table.indices], 0) * doubt[table.indices]
            options = waiting == sizes.argmax() if sizes.any() else free
            chosen.append(at := int(np.where(options, np.bincount(asked, more), -1).argmax()))
            free[at], sizes[waiting[at]] = False, 0
            settled = np.maximum(settled, table[[at]].toarray()[0])
        return chosen

    @cached_property
    def _region_names(self) -> list[str]:
        regions, texts = self._survey.regions, self._pool.inputs[self._rows]
        words = keywords.keywords(texts, regions)
        typical = [texts[regions == at][:10].tolist() for at in range(len(words))]
        return keywords.names(words, typical, self._survey.names)

    def suggestions(self, advice: Advice) -> list[str]:
        """For each question."""
        named = are_texts(self._pool.inputs)
        return [
            self._region_names[self._survey.regions[self._places[row]]]
            if named and reason == UNEXPLAINED
            else best[0]
            for row, reason, best in zip(
                advice.rows, advice.reasons, advice.best(advice.rows, 1), strict=True
            )
        ]


def _sample(
    pool: Encoded, readable: Mask, known: Mask
) -> tuple[Int[np.ndarray, " sample"], Int[np.ndarray, " pool"], Float[np.ndarray, " sample"]]:
    """Distinct rows, for every readable row the place of its copy or nearest among them, and how
    many distinct rows each stands for.

    They are drawn by their hashes, so that neither the pool's order nor the round matters.
    """
    rows, places = np.flatnonzero(readable), np.full(len(pool), -1)
    keys, first, copy_of = np.unique(pool.copies[rows], return_index=True, return_inverse=True)
    first, lots = rows[first], keys * np.where(known[rows[first]], _FAMILIAR_ODDS, 1.0)
    drawn = np.isin(np.arange(len(keys)), np.argsort(lots, kind="stable")[: base.SAMPLE])
    nearest = np.cumsum(drawn) - 1
    if not drawn.all():
        x = pool.embeddings[first] - pool.embeddings[first[drawn]].mean(axis=0)
        nearest[~drawn] = base.nearest(x[~drawn], x[drawn])
    places[rows] = nearest[copy_of]
    kinds = known[first].astype(int)
    weights = np.bincount(kinds, minlength=2) / np.bincount(kinds[drawn], minlength=2).clip(1)
    return first[drawn], places, weights[kinds[drawn]]


def check(count: int) -> None:
    if isinstance(count, bool) or not (isinstance(count, Integral) and 1 <= count <= base.SAMPLE):
        raise InputError(f"ask for 1 to {base.SAMPLE:,} texts, not {count!r}")


def ask(model: ModelState, pool: Encoded, count: int) -> Questions:
    advice = (adviser := Adviser(model, pool)).advice({}, count=count)
    columns = adviser.suggestions(advice), advice.reasons
    suggestion, reason = (np.array(own, object) for own in columns)
    return Questions(advice.rows, suggestion, reason, advice.left)


def audit_order(model: ModelState, pool: Reading) -> Int[np.ndarray, " rows"]:
    """The rows with no label yet, at random. A text that came often is drawn as often."""
    free = ~is_labelled(model, pool.ids, pool.copies)
    if are_texts(pool.inputs):
        free &= np.array([bool(text.strip()) for text in pool.texts], bool)
    order = np.random.default_rng(model.config.seed).permutation(len(pool))
    return order[free[order]]


def at_random(model: ModelState, inputs: Inputs, count: int) -> Questions:
    """Only the chosen texts are encoded."""
    rows = audit_order(model, pool := model.encoder.read(inputs))[:count]
    nearest = scorer_of(model).score_reading(pool.take(rows)).nearest
    suggestion = np.array(model.classes, object)[nearest]
    return Questions(rows, suggestion, np.full(len(rows), RANDOM, object), None)
