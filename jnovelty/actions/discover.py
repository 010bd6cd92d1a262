"""From flagged texts to ranked groups that a person can name."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jnovelty import clustering
from jnovelty.actions.start import Start
from jnovelty.clustering import base, keywords
from jnovelty.clustering.base import Clusters, Known, Vectors
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs, are_texts, spell
from jnovelty.core.rows import Encoded
from jnovelty.fitting import novel_requests, space
from jnovelty.fitting.backend import score_with_notices, scorer_of
from jnovelty.fitting.space import KnownClasses
from jnovelty.fitting.state import ModelState
from jnovelty.inference import rules
from jnovelty.inference.rules import Rule
from jnovelty.inference.scorer import unreadable

TYPICAL = 10  # a group shows so many of its most typical texts
BORDERLINE = 5  # and so many of its least typical
_FALSE_ALARMS = 0.4  # a group is dropped if a greater share of it is likely to be false alarms


@dataclass(frozen=True, eq=False)
class Group:
    """Texts that may be a new class."""

    cluster: int
    """Its number and rank, from 0."""
    name: str
    """A suggestion."""
    keywords: tuple[str, ...]
    rows: Int[np.ndarray, " members"]
    """Its places among the inputs, the most typical first."""
    typical: tuple[str, ...]
    borderline: tuple[str, ...]
    tightness: float
    """The mean cosine of two of its texts."""
    nearest: str | None
    """The known class that is nearest to most of its texts. None if there is no model."""

    @property
    def size(self) -> int:
        """The number of its texts."""
        return len(self.rows)


@dataclass(frozen=True, eq=False)
class Discovery:
    """A sequence of groups, the biggest and tightest first. It is empty if nothing is new."""

    groups: tuple[Group, ...]
    cluster: Int[np.ndarray, " rows"]
    """Each input's group, or -1."""
    flagged: Bool[np.ndarray, " rows"]
    """The inputs that took part."""
    _inputs: Inputs = field(repr=False)
    part: Shaped[np.ndarray, " rows"] = field(repr=False)
    """For a partly novel message, the novel request by which it was grouped. Otherwise None."""

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Group]:
        return iter(self.groups)

    def __getitem__(self, cluster: int) -> Group:
        return self.groups[cluster]

    def feedback(self, names: Mapping[int, object]) -> tuple[Inputs, Shaped[np.ndarray, " _"]]:
        """Return the texts and labels of the named groups, for `accommodate` or `train`."""
        for cluster in names:
            if cluster not in range(len(self)):
                raise InputError(f"there is no group {cluster!r} among these {len(self):,}")
        rows = np.flatnonzero(np.isin(self.cluster, list(names)))
        labels = {
            cluster: name if isinstance(name, list | tuple | set) else spell(name)
            for cluster, name in names.items()
        }
        return self._inputs[rows], np.fromiter(map(labels.get, self.cluster[rows]), object)


class Request(NamedTuple):
    """What to group, and how."""

    method: str = "graph"
    clusters: int | None = None  # None lets the method find their number
    everything: bool = False  # and not only the flagged texts
    rate: float | None = None  # the false-alarm rate at which texts are flagged


def check(model: ModelState, request: Request) -> None:
    """Raise an InputError for a request that this model cannot serve."""
    clustering.check(request.method, request.clusters, len(model.classes))
    if request.clusters is None:
        class_sizes = np.bincount(model.example_targets)
        if np.median(class_sizes[model.example_targets]) < 2:
            raise InputError(
                "most known classes have no two examples to show how fine a class is. "
                "Give a number of clusters"
            )
    if request.everything and request.rate is not None:
        raise InputError("all texts are to be grouped, so no false-alarm rate applies")
    rules.check(Rule(request.rate))


def discover(model: ModelState, pool: Encoded, request: Request) -> tuple[Discovery, Vectors]:
    """Return the groups, and the flagged texts in the space in which they were compared."""
    check(model, request)
    scorer = scorer_of(model)
    rule = None if request.everything else scorer.resolve(Rule(request.rate))
    scored = score_with_notices(model, pool)
    flagged = np.ones(len(pool), bool)
    parts = np.full(len(pool), None, object)
    if rule is not None:
        flagged = scorer.flags(scored, rule)
        scorer.note_drift(scorer.batch(scored, rule), rule)
        pool, scored, partly_novel = novel_requests.in_focus(model, pool, scored, rule)
        flagged |= partly_novel
        parts[partly_novel] = pool.requests[partly_novel]
    chances = scorer.calibration.false_alarm_chances(scored.score, scored.nearest, flagged)
    clusters, vectors = grouped(model, pool, flagged, chances, request)
    return _described(model, pool, flagged, clusters, vectors, scored.nearest, parts), vectors


def check_first(request: Request) -> None:
    """Raise an InputError for a request that cannot be served with no model."""
    if request.method == "pcn":
        raise InputError(
            "pcn learns from a model's classes, and there is none. Use graph or kmeans"
        )
    clustering.check(request.method, request.clusters, classes=0)
    if request.rate is not None:
        raise InputError("with no model all texts are grouped, so no false-alarm rate applies")


def discover_first(start: Start, pool: Encoded, request: Request) -> tuple[Discovery, Vectors]:
    """Group all of a pool with no model. Also return its texts in the space of the groups."""
    check_first(request)
    everything = np.ones(len(pool), bool)
    clusters, vectors = grouped(start, pool, everything, np.zeros(len(pool)), request)
    parts = np.full(len(pool), None, object)
    return _described(start, pool, everything, clusters, vectors, None, parts), vectors


def grouped(
    model: KnownClasses,
    pool: Encoded,
    flagged: Bool[np.ndarray, " rows"],
    false_alarm_chances: Float[np.ndarray, " rows"],
    request: Request,
) -> tuple[Clusters, Vectors]:
    """Return each input's group, and the flagged inputs as unit vectors.

    Unless the request gives their number, groups that are tiny, likely false alarms or noise are
    dropped. An unreadable input is in no group, and its vector is 0.
    """
    clusters = np.full(len(flagged), -1)
    blank = unreadable(pool, model.config.detectors.ngrams)
    rows = np.flatnonzero(flagged & ~blank)
    if not rows.size:
        return clusters, np.zeros((flagged.sum(), 2), np.float32)

    # Copies count once, and are sorted by their hash, so the order of the inputs cannot matter.
    _, first, copy_of = np.unique(pool.copies[rows], return_index=True, return_inverse=True)
    distinct = pool.take(rows[first])
    rng = np.random.default_rng(model.config.seed)
    known_rows = space.known_rows(model, len(distinct), rng)
    examples = model.examples.take(known_rows)
    points, known_points = space.points(model, distinct, examples, rng)
    known = Known(known_points, base.renumbered(model.example_targets[known_rows]))
    distinct_clusters = clustering.cluster(request.method, points, known, request.clusters, rng)
    clusters[rows] = distinct_clusters[copy_of]

    directions, _ = base.directions(points.vectors, known)
    vectors = np.zeros((flagged.sum(), points.vectors.shape[1]), np.float32)
    vectors[~blank[flagged]] = directions[copy_of]

    if request.clusters is None:
        dropped = base.group_sizes(clusters) < base.SMALLEST
        dropped |= base.group_means(false_alarm_chances, clusters) > _FALSE_ALARMS
        if are_texts(pool.inputs):
            dropped |= keywords.are_noise(distinct.inputs, distinct_clusters, examples.inputs)
        clusters = base.without(clusters, dropped)
    return clusters, vectors


def _described(
    model: KnownClasses,
    pool: Encoded,
    flagged: Bool[np.ndarray, " rows"],
    clusters: Clusters,
    vectors: Vectors,
    nearest: Int[np.ndarray, " rows"] | None,
    parts: Shaped[np.ndarray, " rows"],
) -> Discovery:
    """Rank the groups, and give each its name, keywords and texts to show."""
    closeness = np.zeros(len(clusters))
    closeness[flagged] = np.nan_to_num(base.closeness(vectors, clusters[flagged]))
    clusters, tightness = _ranked(clusters, closeness)
    members = _members(clusters, closeness)

    has_texts = are_texts(pool.inputs)
    words: list[list[str]] = [[] for _ in members]
    texts: list[tuple[str, ...]] = [() for _ in members]  # distinct, the most typical first
    if has_texts and members:
        words = _keywords(model, pool.inputs[flagged], clusters[flagged])
        shown = np.where(parts.astype(bool), parts, pool.texts)
        texts = [tuple(dict.fromkeys(shown[rows])) for rows in members]
    typical = [group_texts[:TYPICAL] for group_texts in texts]

    groups = []
    for cluster, name in enumerate(keywords.names(words, typical, model.classes)):
        rows = members[cluster]
        group = Group(
            cluster=cluster,
            name=name,
            keywords=tuple(words[cluster]),
            rows=rows,
            typical=typical[cluster],
            borderline=texts[cluster][TYPICAL:][-BORDERLINE:],
            tightness=float(tightness[cluster]),
            nearest=None if nearest is None else model.classes[np.bincount(nearest[rows]).argmax()],
        )
        groups.append(group)
    return Discovery(
        tuple(groups), clusters, flagged, pool.texts if has_texts else pool.inputs, parts
    )


def _ranked(
    clusters: Clusters, closeness: Float[np.ndarray, " rows"]
) -> tuple[Clusters, Float[np.ndarray, " groups"]]:
    """Renumber the groups by size times tightness, and return their tightness in that order."""
    tightness = base.group_means(closeness, clusters)
    order = np.argsort(-base.group_sizes(clusters) * tightness, kind="stable")
    # A row in no group has the number -1, which picks the appended -1.
    ranks = np.append(np.argsort(order), -1)
    return ranks[clusters], tightness[order]


def _members(
    clusters: Clusters, closeness: Float[np.ndarray, " rows"]
) -> list[Int[np.ndarray, " members"]]:
    """List the rows of each group, the most typical first."""
    ungrouped = np.sum(clusters < 0)
    by_group = np.lexsort((-closeness, clusters))[ungrouped:]
    group_ends = np.cumsum(base.group_sizes(clusters))
    return np.split(by_group, group_ends)[:-1]  # nothing follows the last end


def _keywords(model: KnownClasses, texts: Inputs, clusters: Clusters) -> list[list[str]]:
    """Find the words that set each group apart from the other texts and the model's examples."""
    stride = max(math.ceil(len(model.examples) / base.SAMPLE), 1)
    contrast = model.examples.inputs[::stride]
    in_no_group = np.full(len(contrast), -1)
    return keywords.keywords([*texts, *contrast], np.append(clusters, in_no_group))
