"""An unlabelled pool, as a model sees it: its regions, and the likely class of each text.

`ask` and the labels that `adapt` guesses both rest on it.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from jnovelty.clustering import base, graph, keywords
from jnovelty.clustering.base import Clusters, Known, Points, Vectors
from jnovelty.clustering.neighbours import smoothed, spread
from jnovelty.core import sampling
from jnovelty.core.config import DetectorConfig
from jnovelty.core.inputs import Inputs, among, are_texts
from jnovelty.core.labels import OUT_OF_SCOPE, all_names, main_classes
from jnovelty.core.predictions import Outputs, Prediction
from jnovelty.core.rows import Encoded, Keys, Mask, Role, Rows
from jnovelty.detectors.kernel.posterior import Posterior
from jnovelty.fitting import space
from jnovelty.fitting.state import ModelState
from jnovelty.inference.calibration import Calibration

_LABELLED_ROWS = 4_000  # the most that the posterior starts from
_SMOOTHINGS = 2  # times that each vector is averaged with its neighbours
_FAMILIAR = 0.2  # a p-value that most known texts pass, and few novel ones
_SURE_OUTSIDE = 0.5  # a text with more output for the out-of-scope labels is taken to be so


class PoolPosterior(Protocol):
    """The classes' outputs on a pool, as its texts get labels."""

    def outputs(self, rows: Int[np.ndarray, " labelled"], labels: sampling.Labels) -> Outputs: ...


class _AnswersAlone(NamedTuple):
    """The posterior where no row is known beforehand. It is fitted anew on the answers."""

    pool: Points
    config: DetectorConfig

    def outputs(self, rows: Int[np.ndarray, " labelled"], labels: sampling.Labels) -> Outputs:
        if not len(rows):
            return np.zeros((len(self.pool.vectors), 0), np.float32)
        return prior_outputs(Posterior(self.pool.take(rows), labels, self.pool, self.config))


class Survey(NamedTuple):
    """The regions of a pool of distinct texts, and the posterior over their classes."""

    directions: Vectors  # in the space where the texts are compared
    links: sparse.csr_array  # between neighbours
    regions: Clusters
    explained: Bool[np.ndarray, " regions"]  # the model's labels account for these regions
    noise: Mask  # the texts of the regions that were dropped as noise
    labelled: Mask  # the texts that the model has a label for
    names: tuple[str, ...]  # of the posterior's classes: the model's, then the labels of no class
    posterior: PoolPosterior

    @property
    def vectors(self) -> Vectors:
        """The texts' directions, averaged with their neighbours'."""
        return smoothed(self.directions, self.links, _SMOOTHINGS)

    def spread(self, outputs: Outputs) -> Outputs:
        """Mix each text's outputs with its neighbours', so that a label reaches all its region."""
        return spread(outputs, self.links)


def familiar(model: ModelState, calibration: Calibration, prediction: Prediction) -> Mask:
    """Tell which texts look much like a class that the model was trained with."""
    p_values = calibration.p_values(prediction.novelty)
    return (p_values > _FAMILIAR) & model.original[prediction.nearest]


def is_labelled(model: ModelState, ids: Keys, copies: Keys) -> Mask:
    """Tell which texts the model has a labelled row or a labelled copy of."""
    labelled_ids = model.all_rows.ids[~model.all_rows.of_role(Role.TRAFFIC)]
    return np.isin(ids, labelled_ids) | np.isin(copies, model.labelled_copies)


def in_regions(chosen: Bool[np.ndarray, " regions"], regions: Clusters) -> Mask:
    """Tell which texts lie in one of the `chosen` regions."""
    # A text in no region has the number -1, which picks the appended False.
    return np.append(chosen, False)[regions]


def margins_of(outputs: Outputs) -> Float[np.ndarray, " rows"]:
    """Compute how far each text's best output lies above its second best, or above 0 if alone."""
    if outputs.shape[1] < 2:
        return outputs.sum(axis=1)
    best_two = np.partition(outputs, -2, axis=1)[:, -2:]
    return best_two[:, 1] - best_two[:, 0]


def prior_outputs(posterior: PoolPosterior) -> Outputs:
    """Return the pool's outputs by the model's labels alone, before any answer."""
    return posterior.outputs(np.empty(0, int), np.empty(0, int))


def survey(
    model: ModelState,
    pool: Encoded,
    are_familiar: Mask,
    weights: Float[np.ndarray, " rows"] | float = 1.0,
) -> Survey:
    """Find the regions of a pool of distinct texts, and which of them the model explains.

    If the pool is a sample, `weights` undo its bias.
    """
    rng = np.random.default_rng(model.config.seed)
    names = (*model.classes, *sorted(all_names(model.rows.labels).difference(model.classes)))
    labels = np.where(model.targets >= 0, model.targets, main_classes(model.rows.labels, names))
    # Some of the model's rows teach the posterior, and others show grouping how fine a class is.
    taught = _taught_rows(model.rows, labels, max(_LABELLED_ROWS, len(names)), rng)
    known_rows = space.known_rows(model, len(pool), rng)
    both = model.rows.take(np.append(taught, known_rows))
    pool_points, both_points = space.points(model, pool, both, rng)
    taught_points = both_points.take(slice(len(taught)))
    posterior = Posterior(taught_points, labels[taught], pool_points, model.config.detectors)

    known_classes = model.example_targets[known_rows]
    known = Known(both_points.take(slice(len(taught), None)), base.renumbered(known_classes))
    regions, seeds, joint_graph = graph.regions(*base.compared(pool_points, known))
    links = joint_graph.near.links()[: len(pool), : len(pool)]
    sizes = base.group_sizes(regions)

    # Scores tell whether a region is of an original class. An added one has too few rows for that,
    # so it explains the region that grew from it. The regions that grew from a class come first.
    seed_classes = np.unique(known_classes)[seeds]
    of_added_class = np.isin(np.arange(len(sizes)), np.flatnonzero(~model.original[seed_classes]))
    labelled = is_labelled(model, pool.ids, pool.copies)
    has_label = base.group_means(labelled, regions) > 0
    recognised = are_familiar | _surely_out_of_scope(model, posterior, names)
    mostly_recognised = base.group_means(np.where(recognised, weights, -weights), regions) > 0
    explained = of_added_class | has_label | mostly_recognised

    kept, noise = _kept_regions(pool, regions, model.examples.inputs[known_rows])
    return Survey(
        directions=joint_graph.vectors[: len(pool)],
        links=links,
        regions=base.without(regions, ~kept),
        explained=explained[kept],
        noise=noise,
        labelled=labelled,
        names=names,
        posterior=posterior,
    )


def first_survey(start: space.KnownClasses, pool: Encoded) -> Survey:
    """Find the regions of a pool of distinct texts, with no class to explain any of them."""
    rng = np.random.default_rng(start.config.seed)
    points, no_points = space.points(start, pool, start.examples, rng)
    regions, _, pool_graph = graph.regions(
        *base.compared(points, Known(no_points, start.example_targets))
    )
    kept, noise = _kept_regions(pool, regions, start.examples.inputs)
    return Survey(
        directions=pool_graph.vectors,
        links=pool_graph.near.links(),
        regions=base.without(regions, ~kept),
        explained=np.zeros(kept.sum(), bool),
        noise=noise,
        labelled=np.zeros(len(pool), bool),
        names=(),
        posterior=_AnswersAlone(points, start.config.detectors),
    )


def _kept_regions(
    pool: Encoded, regions: Clusters, known: Inputs
) -> tuple[Bool[np.ndarray, " regions"], Mask]:
    """Tell which regions are neither tiny nor noise, and which texts are in those of noise."""
    sizes = base.group_sizes(regions)
    is_noise = np.zeros(len(sizes), bool)
    if are_texts(pool.inputs):
        is_noise = keywords.are_noise(pool.inputs, regions, known)
    return (sizes >= base.SMALLEST) & ~is_noise, in_regions(is_noise, regions)


def _taught_rows(
    rows: Rows, labels: sampling.Labels, most: int, rng: np.random.Generator
) -> Int[np.ndarray, " taught"]:
    """Choose the distinct, labelled rows that the posterior starts from.

    Classes take turns, and feedback goes first, since those rows were picked for their worth.
    """
    candidates = sampling.distinct(labels, rows.copies)
    candidates = candidates[labels[candidates] >= 0]
    priority = rng.random(len(candidates)) - rows.of_role(Role.FEEDBACK)[candidates]
    turns = sampling.rank_in_class(labels[candidates], priority)
    return candidates[np.argsort(turns, kind="stable")[:most]]


def _surely_out_of_scope(model: ModelState, posterior: Posterior, names: Sequence[str]) -> Mask:
    """Tell which texts the posterior puts firmly with the labels of no class."""
    columns = among(names, [*model.config.out_of_scope, OUT_OF_SCOPE])
    return prior_outputs(posterior)[:, columns].sum(axis=1) > _SURE_OUTSIDE
