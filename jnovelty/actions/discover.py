"""From flagged texts to ranked groups that a person can name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jnovelty import clustering
from jnovelty.clustering import base, keywords
from jnovelty.clustering.base import Clusters, Known, Vectors
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs, are_texts, spell
from jnovelty.core.rows import Encoded
from jnovelty.fitting import space
from jnovelty.fitting.backend import score_with_notices, scorer_of
from jnovelty.fitting.state import ModelState
from jnovelty.inference import remarks, rules
from jnovelty.inference.rules import Rule
from jnovelty.inference.scorer import unreadable

TYPICAL, BORDERLINE = 10, 5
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
    nearest: str
    """The known class that is nearest to most of its texts."""

    @property
    def size(self) -> int:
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

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Group]:
        return iter(self.groups)

    def __getitem__(self, cluster: int) -> Group:
        return self.groups[cluster]

    def feedback(self, names: Mapping[int, object]) -> tuple[Inputs, Shaped[np.ndarray, " _"]]:
        """The texts and labels of the named groups, for `Model.accommodate`."""
        for cluster in names:
            if cluster not in range(len(self)):
                raise InputError(f"there is no group {cluster!r} among these {len(self):,}")
        rows = np.flatnonzero(np.isin(self.cluster, list(names)))
        return self._inputs[rows], np.array([spell(names[c]) for c in self.cluster[rows]], object)


class Request(NamedTuple):
    method: str = "graph"
    clusters: int | None = None
    everything: bool = False  # and not only the flagged texts
    rate: float | None = None


def check(model: ModelState, request: Request) -> None:
    clustering.check(request.method, request.clusters, len(model.classes))
    if (
        request.clusters is None
        and np.median(np.bincount(model.example_targets)[model.example_targets]) < 2
    ):
        raise InputError(
            "most known classes have no two examples to show how fine a class is. "
            "Give a number of clusters"
        )
    if request.everything and request.rate is not None:
        raise InputError("all texts are to be grouped, so no false-alarm rate applies")
    rules.check(Rule(request.rate))


def discover(model: ModelState, given: Encoded, request: Request) -> tuple[Discovery, Vectors]:
    """The groups, and the flagged texts in the space in which they were compared."""
    check(model, request)
    scorer = scorer_of(model)
    rule = None if request.everything else scorer.resolve(Rule(request.rate))
    scored = score_with_notices(model, given)
    flagged = scorer.flags(scored, rule) if rule else np.ones(len(given), bool)
    if rule:
        remarks.on_flags(scorer.calibration, rule, int(flagged.sum()), len(flagged))
    doubts = scorer.calibration.false_alarm_chances(scored.score, scored.nearest, flagged)
    clusters, x = grouped(model, given, flagged, doubts, request)
    return _described(model, given, flagged, clusters, x, scored.nearest), x


def grouped(
    model: ModelState,
    given: Encoded,
    flagged: Bool[np.ndarray, " rows"],
    doubts: Float[np.ndarray, " rows"],
    request: Request,
) -> tuple[Clusters, Vectors]:
    """Each input's group, and the flagged inputs as unit vectors.

    `doubts` are the chances that they are false alarms.
    """
    clusters, rng = np.full(len(flagged), -1), np.random.default_rng(model.config.seed)
    blank = unreadable(given, model.config.detectors.ngrams)
    if not (rows := np.flatnonzero(flagged & ~blank)).size:
        return clusters, np.zeros((flagged.sum(), 2), np.float32)
    # Copies count once, and are sorted by their hash, so the order of the inputs cannot matter.
    _, first, copy_of = np.unique(given.copies[rows], return_index=True, return_inverse=True)
    lesson = space.known_rows(model, len(first), rng)
    pool, seen = space.points(model, given.take(rows[first]), model.examples.take(lesson), rng)
    known = Known(seen, base.renumbered(model.example_targets[lesson]))
    found = clustering.cluster(request.method, pool, known, request.clusters, rng)
    x = np.zeros((flagged.sum(), pool.vectors.shape[1]), np.float32)
    clusters[rows] = found[copy_of]
    x[~blank[flagged]] = base.directions(pool.vectors, known)[0][copy_of]
    if request.clusters is None:
        small = np.bincount(clusters[clusters >= 0]) < base.SMALLEST
        dropped = small | (base.group_means(doubts, clusters) > _FALSE_ALARMS)
        if are_texts(given.inputs):
            dropped |= keywords.are_noise(
                given.inputs[rows[first]], found, model.examples.inputs[lesson]
            )
        clusters = base.without(clusters, dropped)
    return clusters, x


def _described(
    model: ModelState,
    given: Encoded,
    flagged: Bool[np.ndarray, " rows"],
    clusters: Clusters,
    x: Vectors,
    nearest: Int[np.ndarray, " rows"],
) -> Discovery:
    close = np.zeros(len(clusters))
    close[flagged] = np.nan_to_num(base.closeness(x, clusters[flagged]))
    tightness, sizes = base.group_means(close, clusters), np.bincount(clusters[clusters >= 0])
    order = np.argsort(-sizes * tightness, kind="stable")
    clusters, tightness = np.append(np.argsort(order), -1)[clusters], tightness[order]
    by_group = np.lexsort((-close, clusters))[np.sum(clusters < 0) :]
    members = np.split(by_group, np.cumsum(sizes[order]))[:-1]

    texts = given.texts if are_texts(given.inputs) else None
    words: list[list[str]] = [[] for _ in members]
    if texts is not None and members:
        contrast = model.examples.inputs[:: -(-len(model.examples) // base.SAMPLE)]
        owners = np.append(clusters[flagged], np.full(len(contrast), -1))
        words = keywords.keywords([*given.inputs[flagged], *contrast], owners)
    shown = [() if texts is None else tuple(dict.fromkeys(texts[rows])) for rows in members]
    typical = [own[:TYPICAL] for own in shown]
    groups = (
        Group(
            cluster=at,
            name=name,
            keywords=tuple(words[at]),
            rows=members[at],
            typical=typical[at],
            borderline=shown[at][TYPICAL:][-BORDERLINE:],
            tightness=float(tightness[at]),
            nearest=model.classes[np.bincount(nearest[members[at]]).argmax()],
        )
        for at, name in enumerate(keywords.names(words, typical, model.classes))
    )
    return Discovery(tuple(groups), clusters, flagged, given.inputs if texts is None else texts)
