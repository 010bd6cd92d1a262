"""Which text of a pool to ask about next, given the answers so far.

Each text counts by the doubt about its class, and a label settles the texts near it. The next
question is the one that settles most, and regions that no label explains go first.

The work is done on a sample of the pool's distinct texts. A *row* numbers a text in the pool, and
a *place* numbers one in the sample.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped
from numpy.typing import ArrayLike
from scipy import sparse

from jnovelty.actions.start import Start
from jnovelty.clustering import base, keywords, representatives
from jnovelty.clustering.base import Clusters, Vectors
from jnovelty.clustering.neighbours import neighbours
from jnovelty.core import sampling
from jnovelty.core.inputs import are_texts
from jnovelty.core.labels import names_in
from jnovelty.core.predictions import Outputs, Prediction
from jnovelty.core.rows import Encoded, Mask
from jnovelty.fitting import novel_requests
from jnovelty.fitting.backend import label_sets, score_with_notices, scorer_of
from jnovelty.fitting.state import ModelState
from jnovelty.fitting.survey import Survey, familiar, first_survey, in_regions, margins_of, survey
from jnovelty.inference.scorer import unreadable

# The reasons for a question.
UNEXPLAINED = "unexplained"
DOUBTFUL = "doubtful"

_REACH = 30  # texts that one label can settle. So few, that a rare class is worth as much as any
_FADING = 0.15  # the distance (1 - cosine) at which a label settles a text by 1 / e
_MARGIN = 0.25  # between the best two outputs, at which the doubt is 1 / e
_IN_DOUBT = 0.15  # a smaller margin is counted as doubtful
_FAMILIAR_ODDS = 4  # against a familiar text, in the sample of a large pool
_MOST_LABELS = 800  # answers that move the posterior
_NAMING_TEXTS = 10  # texts of a region that help to name it


class Advice(NamedTuple):
    """The next questions, and what the answers so far say about the whole pool."""

    rows: Int[np.ndarray, " asked"]
    reasons: list[str]  # for each question
    left: dict[str, int]  # as in `Questions`
    names: Sequence[str]  # the label of each column of the outputs
    outputs: Outputs  # for each place
    places: Int[np.ndarray, " pool"]  # for each row, or -1 if it is unreadable

    def best(self, rows: ArrayLike, count: int = 3) -> list[list[str]]:
        """Return the likeliest labels of any rows of the pool. An unreadable text has none."""
        places = self.places[np.asarray(rows, int)]
        ranked = np.argsort(-self.outputs[places[places >= 0]], axis=1)[:, :count]
        of_readable = iter(np.array(self.names, object)[ranked].tolist())
        return [next(of_readable) if place >= 0 else [] for place in places]


class _Sample(NamedTuple):
    """The distinct texts that stand for a pool."""

    rows: Int[np.ndarray, " sample"]
    places: Int[np.ndarray, " pool"]  # of each row's copy or nearest text; -1 if it is unreadable
    weights: Float[np.ndarray, " sample"]  # how many distinct texts each stands for


class _Surveyed(NamedTuple):
    """What is known of a sample's texts before any answer."""

    survey: Survey
    settles: sparse.csr_array  # how far a label for each text (a row) settles each (a column)
    is_settled: Mask  # the texts that are in no doubt, whatever their outputs
    label_margins: Float[np.ndarray, " sample"] | None = None  # only in a model of tags


class Adviser:
    """Chooses what to ask of one pool, given any answers.

    The pool is surveyed once, so that each `advice` is quick. It is not for several threads at
    once.
    """

    def __init__(
        self,
        pool: Encoded,
        sample: _Sample,
        surveyed: _Surveyed | None,
        parts: Shaped[np.ndarray, " pool"],
        label_sets: Sequence[list[str]] | None = None,
    ) -> None:
        """Take what `adviser_of` or `first_adviser` has found. An empty sample has no survey."""
        self.parts = parts  # for each row, the novel request by which it is judged, or None
        # For each row, all the classes that the model gives it, if a text can have several.
        self.label_sets = label_sets
        self._pool = pool
        self._rows = sample.rows
        self._places = sample.places
        self._rows_per_place = np.bincount(sample.places[sample.places >= 0])
        if surveyed:
            self._survey, self._settles, self._is_settled, self._label_margins = surveyed

    def advice(
        self, labels: Mapping[int, str], skipped: Collection[int] = (), count: int = 1
    ) -> Advice:
        """Choose up to `count` questions, given the rows that were labelled or skipped.

        `labels` are by row of the pool. If there are many, the first of each class count.
        """
        if not len(self._rows):
            left = {"regions": 0, UNEXPLAINED: 0, DOUBTFUL: 0}
            return Advice(self._rows, [], left, (), np.empty((0, 1)), self._places)
        labels = {row: label for row, label in labels.items() if self._places[row] >= 0}
        answered = self._places[list(labels)]
        names = list(dict.fromkeys([*self._survey.names, *chain(*map(names_in, labels.values()))]))
        # The posterior takes one name of a label. The newest says most about the text.
        numbers = {name: number for number, name in enumerate(names)}
        newest = [max(numbers[name] for name in names_in(label)) for label in labels.values()]
        outputs = self._outputs(answered, np.array(newest, np.int32))

        labelled = self._survey.labelled.copy()
        labelled[answered] = True
        done = labelled | np.isin(np.arange(len(labelled)), self._places[list(skipped)])

        regions = self._survey.regions
        open_regions = ~self._survey.explained & (base.group_means(labelled, regions) == 0)
        unexplained = in_regions(open_regions, regions)
        margins = margins_of(outputs) if self._label_margins is None else self._label_margins
        margins = np.where(labelled | self._survey.noise | self._is_settled, np.inf, margins)
        doubtful = ~unexplained & (margins < _IN_DOUBT)

        # A region whose question was skipped loses its priority, or it would be asked about again
        # and again.
        urgent = np.where(unexplained, regions, -1)
        urgent[np.isin(urgent, urgent[done])] = -1
        chosen = self._choose(np.exp(-margins / _MARGIN), done, urgent, count)
        return Advice(
            rows=self._rows[chosen],
            reasons=[UNEXPLAINED if unexplained[place] else DOUBTFUL for place in chosen],
            left={
                "regions": int(open_regions.sum()),
                UNEXPLAINED: int(self._rows_per_place[unexplained].sum()),
                DOUBTFUL: int(self._rows_per_place[doubtful].sum()),
            },
            names=names,
            outputs=self._survey.spread(outputs),
            places=self._places,
        )

    def opening(self, count: int) -> Advice:
        """Choose up to `count` texts that stand for the pool together, before it has any label."""
        advice = self.advice({}, count=0)
        if not len(self._rows):
            return advice
        found = self._survey
        places = np.flatnonzero(~found.noise)
        if len(places):
            links = found.links[places][:, places]
            places = places[representatives.representatives(found.directions[places], links, count)]
        return advice._replace(rows=self._rows[places], reasons=[UNEXPLAINED] * len(places))

    def suggestions(self, advice: Advice) -> list[list[str]]:
        """Suggest names for each question: the likeliest, or a new one for an unexplained region.

        Only a model with several labels a text suggests more than one. With no class yet, a
        text in no region gets none.
        """
        has_keywords = are_texts(self._pool.inputs)
        likeliest = advice.best(advice.rows, 1)
        suggestions = []
        for row, reason, names in zip(advice.rows, advice.reasons, likeliest, strict=True):
            region = self._survey.regions[self._places[row]]
            if has_keywords and reason == UNEXPLAINED and region >= 0:
                suggestions.append([self._region_names[region]])
            else:
                suggestions.append(names if self.label_sets is None else self.label_sets[row])
        return suggestions

    def _outputs(self, places: Int[np.ndarray, " answers"], labels: sampling.Labels) -> Outputs:
        """Return the posterior's outputs, given the first answer for each place.

        Of too many answers, the classes take turns to keep their earliest.
        """
        _, first_answers = np.unique(places, return_index=True)
        answers = np.sort(first_answers)
        turns = sampling.rank_in_class(labels[answers], answers.astype(float))
        answers = answers[np.sort(np.argsort(turns, kind="stable")[:_MOST_LABELS])]
        return self._survey.posterior.outputs(places[answers], labels[answers])

    def _choose(
        self, doubt: Float[np.ndarray, " sample"], done: Mask, urgent: Clusters, count: int
    ) -> list[int]:
        """Choose places one by one, each settling the most doubt that the earlier ones left.

        First each region in `urgent` gets one question, from the biggest down.
        """
        table = self._settles
        settled = table[done].max(axis=0).toarray() if done.any() else np.zeros(len(done))
        # Each stored entry of the table pairs a question with a text that it would settle.
        questions = np.repeat(np.arange(len(done)), np.diff(table.indptr))
        texts = table.indices
        is_urgent = urgent >= 0
        region_sizes = np.bincount(urgent[is_urgent], self._rows_per_place[is_urgent])
        available = ~done
        chosen = []
        for _ in range(min(count, int(available.sum()))):
            entry_gains = np.maximum(table.data - settled[texts], 0) * doubt[texts]
            gains = np.bincount(questions, entry_gains)
            candidates = available
            if region_sizes.any():
                biggest = region_sizes.argmax()
                candidates = urgent == biggest
                region_sizes[biggest] = 0
            place = int(np.where(candidates, gains, -1).argmax())
            chosen.append(place)
            available[place] = False
            settled = np.maximum(settled, table[[place]].toarray()[0])
        return chosen

    @cached_property
    def _region_names(self) -> list[str]:
        """A name for each region, made of its keywords."""
        regions = self._survey.regions
        texts = self._pool.inputs[self._rows]
        words = keywords.keywords(texts, regions)
        examples = [
            texts[regions == region][:_NAMING_TEXTS].tolist() for region in range(len(words))
        ]
        return keywords.names(words, examples, self._survey.names)


def adviser_of(model: ModelState, pool: Encoded) -> Adviser:
    """Survey a pool as the model sees it."""
    of_messages = score_with_notices(model, pool)
    pool, scored, partly_novel = novel_requests.in_focus(model, pool, of_messages)
    parts = np.where(partly_novel, pool.requests, np.array(None))
    sets = label_sets(model, of_messages) if model.has_several_labels else None
    prediction = Prediction(scored.score, scored.nearest)
    are_familiar = familiar(model, model.default_detector.calibration, prediction)
    sample = _draw_sample(
        pool, ~scored.blank & ~model.erased.texts.contains(pool.ids), are_familiar
    )
    if not len(sample.rows):
        return Adviser(pool, sample, None, parts, sets)
    texts = pool.take(sample.rows)
    found = survey(model, texts, are_familiar[sample.rows], sample.weights)
    # A message with two known requests lies between their classes, and is in no doubt.
    has_several = np.array([len(requests) > 1 for requests in of_messages.requests[sample.rows]])
    is_settled = has_several & ~partly_novel[sample.rows] & are_familiar[sample.rows]
    margins = _label_margins(model, texts) if model.has_tags else None
    surveyed = _Surveyed(found, _settling_table(found.vectors), is_settled, margins)
    return Adviser(pool, sample, surveyed, parts, sets)


def first_adviser(start: Start, pool: Encoded) -> Adviser:
    """Survey a pool with no model. A label then settles the texts of which it is typical."""
    readable = ~unreadable(pool, start.config.detectors.ngrams)
    sample = _draw_sample(pool, readable, np.zeros(len(pool), bool))
    parts = np.full(len(pool), None)
    if not len(sample.rows):
        return Adviser(pool, sample, None, parts)
    found = first_survey(start, pool.take(sample.rows))
    settles = representatives.covering_table(found.directions, found.links)
    return Adviser(pool, sample, _Surveyed(found, settles, np.zeros(len(sample.rows), bool)), parts)


def _label_margins(model: ModelState, texts: Encoded) -> Float[np.ndarray, " rows"]:
    """Measure how clearly each text has or lacks its most doubtful label.

    It is twice the distance to the threshold, as a margin is between two classes.
    """
    scorer = scorer_of(model)
    prediction, _ = scorer.backend.predict(texts)
    outputs = np.asarray(prediction.outputs)
    return 2 * np.abs(outputs - scorer.calibration.label_threshold).min(axis=1)


def _settling_table(vectors: Vectors) -> sparse.csr_array:
    """Compute how far a label for each text (a row) would settle each text (a column).

    A text is settled fully by its own label, and partly by those of its nearest neighbours.
    """
    near = neighbours(vectors, k=_REACH)
    count = len(vectors)
    strengths = np.exp((np.minimum(near.cosines, 1) - 1) / _FADING).ravel()
    row_starts = np.arange(count + 1) * near.rows.shape[1]
    settled_by = sparse.csr_array((strengths, near.rows.ravel(), row_starts), (count, count))
    return (settled_by.T + sparse.eye_array(count)).tocsr()


def _draw_sample(pool: Encoded, readable: Mask, are_familiar: Mask) -> _Sample:
    """Draw distinct, readable texts. Of a large pool, the unfamiliar ones are preferred.

    They are drawn by their hashes, so that neither the pool's order nor the round matters.
    """
    rows = np.flatnonzero(readable)
    keys, first, copy_of = np.unique(pool.copies[rows], return_index=True, return_inverse=True)
    distinct = rows[first]
    lots = keys * np.where(are_familiar[distinct], _FAMILIAR_ODDS, 1.0)  # the lowest are drawn
    drawn = np.isin(np.arange(len(keys)), np.argsort(lots, kind="stable")[: base.SAMPLE])

    distinct_places = np.cumsum(drawn) - 1
    if not drawn.all():
        centred = pool.embeddings[distinct] - pool.embeddings[distinct[drawn]].mean(axis=0)
        distinct_places[~drawn] = base.nearest(centred[~drawn], centred[drawn])
    places = np.full(len(pool), -1)
    places[rows] = distinct_places[copy_of]

    strata = are_familiar[distinct].astype(int)
    in_pool = np.bincount(strata, minlength=2)
    in_sample = np.bincount(strata[drawn], minlength=2)
    stratum_weights = in_pool / in_sample.clip(1)
    return _Sample(distinct[drawn], places, stratum_weights[strata[drawn]])
