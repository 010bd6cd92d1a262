"""An unlabelled pool, as a model sees it: its regions, and the likely class of each text.

`ask` and the labels that `adapt` guesses both rest on it.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool
from scipy import sparse

from jnovelty.clustering import base, graph, keywords
from jnovelty.clustering.base import Clusters, Known, Vectors
from jnovelty.clustering.neighbours import smoothed
from jnovelty.core import sampling
from jnovelty.core.inputs import OUT_OF_SCOPE, among, are_texts, numbered
from jnovelty.core.predictions import Outputs, Prediction
from jnovelty.core.rows import Encoded, Mask, Role
from jnovelty.detectors.kernel.posterior import Posterior
from jnovelty.fitting import space
from jnovelty.fitting.state import ModelState
from jnovelty.inference.calibration import Calibration

_LABELLED_ROWS = 4_000  # at most, that the belief starts from
_SMOOTHINGS = 2
_SPREADS, _OF_NEIGHBOURS = 3, 0.6
_FAMILIAR = 0.2  # a p-value that most known texts pass, and few novel ones
_SURE_OUTSIDE = 0.5


class Survey(NamedTuple):
    """Of distinct texts."""

    x: Vectors  # averaged with their neighbours
    links: sparse.csr_array
    regions: Clusters
    explained: Bool[np.ndarray, " regions"]
    noise: Mask
    labelled: Mask
    names: tuple[str, ...]  # of the belief's classes: the model's, then the labels of no class
    belief: Posterior

    def spread(self, outputs: Outputs) -> Outputs:
        """Mixed with the neighbours', so that a label reaches all of its region."""
        found, degrees = outputs, np.maximum(self.links.sum(axis=1), 1)[:, None]
        for _ in range(_SPREADS):
            found = (1 - _OF_NEIGHBOURS) * outputs + _OF_NEIGHBOURS / degrees * (self.links @ found)
        return found


def familiar(model: ModelState, calibration: Calibration, prediction: Prediction) -> Mask:
    """The texts that look well like a class that the model was trained with."""
    p = calibration.p_values(prediction.novelty)
    return (p > _FAMILIAR) & model.original[prediction.nearest]


def is_labelled(model: ModelState, ids: np.ndarray, copies: np.ndarray) -> Mask:
    own = model.rows.ids[~model.rows.of_role(Role.TRAFFIC)]
    return np.isin(ids, own) | np.isin(copies, model.labelled_copies)


def survey(model: ModelState, pool: Encoded, are_familiar: Mask, weights: Any = 1.0) -> Survey:
    """`weights` undo the bias of a sample."""
    rng, rows = np.random.default_rng(model.config.seed), model.rows
    names = (*model.classes, *sorted(set(rows.labels) - {"", *model.classes}))
    labels = numbered(rows.labels, names)
    # Classes take turns, and the rows that were picked for their worth go first.
    taught = sampling.distinct(labels, rows.copies)
    taught = taught[labels[taught] >= 0]
    priority = rng.random(len(taught)) - rows.of_role(Role.FEEDBACK)[taught]
    turns = sampling.rank_in_class(labels[taught], priority)
    taught = taught[np.argsort(turns, kind="stable")[: max(_LABELLED_ROWS, len(names))]]
    lesson = space.known_rows(model, len(pool), rng)

    points, both = space.points(model, pool, rows.take(np.append(taught, lesson)), rng)
    belief = Posterior(
        both.take(slice(len(taught))), labels[taught], points, model.config.detectors
    )
    known = Known(
        both.take(slice(len(taught), None)), base.renumbered(model.example_targets[lesson])
    )
    regions, seeds, joint = graph.regions(*base.compared(points, known))
    links = joint.near.links()[: len(pool), : len(pool)]

    labelled = is_labelled(model, pool.ids, pool.copies)
    outputs = belief.outputs(np.empty(0, int), np.empty(0, int))
    outside = outputs[:, among(names, [*model.config.out_of_scope, OUT_OF_SCOPE])].sum(axis=1)
    sizes = np.bincount(regions[regions >= 0])
    noise = np.zeros(len(sizes), bool)
    if are_texts(pool.inputs):
        noise = keywords.are_noise(pool.inputs, regions, model.examples.inputs[lesson])
    # Scores tell whether a region is of an original class. An added one has too few rows for that.
    added = np.flatnonzero(~model.original[np.unique(model.example_targets[lesson])[seeds]])
    explained = np.isin(np.arange(len(sizes)), added) | (base.group_means(labelled, regions) > 0)
    votes = np.where(are_familiar | (outside > _SURE_OUTSIDE), weights, -weights)
    explained |= base.group_means(votes, regions) > 0
    kept = (sizes >= base.SMALLEST) & ~noise
    return Survey(
        smoothed(joint.x[: len(pool)], links, _SMOOTHINGS),
        links,
        base.without(regions, ~kept),
        explained[kept],
        np.append(noise, False)[regions],
        labelled,
        names,
        belief,
    )
