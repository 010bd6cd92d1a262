"""Guessing the traffic's labels, for a model whose training classes have few rows.

A guess is as strong as its text looks familiar, so a new topic is not learned as a known class.

The labelled rows also calibrate. A row's label shapes the guesses around it, which would then vouch
for the row when it is left out. So the rows are dealt into folds, the guesses are made once more
without each fold, and a row is scored against the guesses that never saw it.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.special import softmax

from jnovelty.clustering import base
from jnovelty.clustering.base import Points
from jnovelty.clustering.neighbours import neighbours, spread
from jnovelty.core import sampling
from jnovelty.core.config import DetectorConfig
from jnovelty.core.predictions import Outputs
from jnovelty.core.rows import Mask
from jnovelty.detectors.kernel import mixing
from jnovelty.detectors.kernel.posterior import Posterior
from jnovelty.fitting import coverage, space
from jnovelty.fitting.name_examples import helpful_names
from jnovelty.fitting.plan import RowPlan
from jnovelty.fitting.state import THIN, ModelState
from jnovelty.fitting.survey import margins_of, prior_outputs
from jnovelty.inference import surplus

FOLDS = 5

# These were chosen on validation texts, with even and with skewed traffic.
_MOST_LABELLED = 3_000  # rows that the guesses are made from
_FEWEST_PER_CLASS = 3  # texts of traffic. With fewer, a text's neighbours are of other classes
_TEMPERATURE = 0.1  # of the outputs, beside 1 for the median of the best ones
_EVEN = (0.35, 0.55)  # variations of the guessed class sizes: evened out in full, and not at all
_EVENING_ROUNDS = 20
_FULL_STRENGTH = 0.8  # the quantile of the best outputs at which a guess has the target 1
_WEAKEST_CLASS = 0.6  # of that output, which a class's own quantile counts as at least
_SHARE_ERROR = 0.1  # of the estimated share of novel texts, which is lowered by so much
_UNSURE = 0.1  # the share of the guesses that is left out


class Guesses(NamedTuple):
    """What the traffic is guessed to be. Every field has an entry for each of the model's rows."""

    labels: sampling.Labels  # -1 for a row with a label, or with no guess
    sure: Mask
    targets: sparse.csr_array  # as `Examples.guesses`
    folds: Int[np.ndarray, " rows"]  # of the rows that the guesses were made from, or else -1
    is_covered: bool  # whether the labels were chosen to cover the traffic


class _Graph(NamedTuple):
    """The labelled rows and then the traffic, with the names that teach."""

    points: Points
    links: sparse.csr_array
    labels: sampling.Labels  # of the labelled rows. Those of no class have the last number
    names: Points
    name_labels: sampling.Labels


def guess(model: ModelState, plan: RowPlan, traffic: Mask) -> Guesses | None:
    """Guess the `traffic` rows' classes from the labelled rows, unless that can teach nothing."""
    is_thin = model.original & (model.class_sizes < THIN)
    has_enough = traffic.sum() >= _FEWEST_PER_CLASS * len(model.classes)
    if not (is_thin.any() and has_enough) or model.config.detectors.ngrams:
        return None
    is_held_out = model.is_example & model.rows.held_out
    labelled, folds = _labelled_rows(model, plan.taught | is_held_out)
    graph = _graph(model, labelled, np.flatnonzero(traffic))
    classes, count = len(model.classes), len(labelled)
    fits = [plan.taught[labelled] & (folds != fold) for fold in range(-1, FOLDS)]
    config = mixing.for_class_sizes(model.config.detectors, graph.labels)
    with_no_class = np.array([_outputs(graph, used, classes, config) for used in fits])
    outputs = with_no_class[:, :, :classes]
    is_in_scope = with_no_class[:, count:].argmax(axis=2) < classes

    # Without their own labels, the labelled rows show how strong a known text's best output is.
    best = outputs[1:].max(axis=2)
    is_unseen = (plan.left_out | is_held_out)[labelled] & (graph.labels < classes)
    if not is_unseen.any():
        return None
    of_known = np.sort(best[folds, np.arange(count)][is_unseen])
    p_values = np.searchsorted(of_known, best[:, count:].ravel(), side="right") / len(of_known)
    is_covered = coverage.is_covered(model, plan.taught, traffic)
    novel_share = 0 if is_covered else max(surplus.novel_share(p_values) - _SHARE_ERROR, 0)

    rows, shape = np.flatnonzero(traffic), (len(model.rows), classes)
    logits = [_evened_logits(of_fit[count:]) for of_fit in outputs]
    targets = []
    for of_fit, labels, in_scope in zip(outputs, np.argmax(logits, 2), is_in_scope, strict=True):
        strengths = _strengths(of_fit[count:].max(axis=1), labels, of_known, novel_share)
        targets.append(sparse.csr_array((strengths * in_scope, (rows, labels)), shape))

    guessed, row_folds = np.full((2, len(model.rows)), -1)
    likeliest, margins = logits[0].argmax(axis=1), margins_of(logits[0])
    guessed[rows] = np.where(is_thin[likeliest], likeliest, -1)
    sure = guessed >= 0
    sure[rows] &= margins >= np.quantile(margins, _UNSURE)
    row_folds[labelled] = folds
    return Guesses(guessed, sure, sparse.hstack(targets, format="csr"), row_folds, is_covered)


def _labelled_rows(
    model: ModelState, candidates: Mask
) -> tuple[Int[np.ndarray, " labelled"], Int[np.ndarray, " labelled"]]:
    """Choose the rows to guess from, with the classes taking turns, and give each a fold.

    Of any duplicates one is chosen. Each class is spread evenly over the folds.
    """
    rows = np.flatnonzero(candidates)
    rows = rows[np.unique(model.rows.duplicates[rows], return_index=True)[1]]
    labels = model.targets[rows]
    turns = sampling.rank_in_class(labels + 1, np.arange(len(rows), dtype=float))
    chosen = np.argsort(turns, kind="stable")[: max(_MOST_LABELLED, len(model.classes))]
    return rows[chosen], sampling.dealt(labels[chosen], FOLDS)


def _graph(
    model: ModelState, labelled: Int[np.ndarray, " labelled"], traffic: Int[np.ndarray, " traffic"]
) -> _Graph:
    """Link each of these rows with its nearest neighbours."""
    rows = model.rows.take(np.append(labelled, traffic))
    names, name_labels = helpful_names(model)
    points, name_points = space.points(model, rows, names, np.random.default_rng(model.config.seed))
    directions = base.unit(points.vectors - points.vectors.mean(axis=0))
    bags = base.bags_of(points.terms)
    labels = np.where(model.targets[labelled] >= 0, model.targets[labelled], len(model.classes))
    return _Graph(points, neighbours(directions, bags).links(), labels, name_points, name_labels)


def _outputs(graph: _Graph, used: Mask, classes: int, config: DetectorConfig) -> Outputs:
    """Return every row's outputs by the `used` labels and the names, mixed with its neighbours'.

    The last column is for what is out of scope.
    """
    used_rows = np.flatnonzero(used)
    outputs = np.zeros((len(graph.points.vectors), classes + 1), np.float32)
    if len(used_rows):
        rows = graph.points.take(used_rows)
        known = Points(
            np.vstack([rows.vectors, graph.names.vectors]),
            sparse.vstack([rows.terms, graph.names.terms], format="csr"),
        )
        labels = np.append(graph.labels[used], graph.name_labels)
        found = prior_outputs(Posterior(known, labels, graph.points, config))
        outputs[:, : found.shape[1]] = found
    return spread(outputs, graph.links)


def _strengths(
    best: Float[np.ndarray, " rows"],
    labels: sampling.Labels,
    of_known: Float[np.ndarray, " labelled"],
    novel_share: float,
) -> Float[np.ndarray, " rows"]:
    """Return each guess's target, from its text's best output.

    That is measured against all familiar texts and against those of its class, in equal parts.
    The weakest `novel_share` of the texts get 0, and so teach that they are of no class.
    """
    floor = np.quantile(best, novel_share) if novel_share else 0.0
    best = np.maximum(best - floor, 0)
    full = max(
        np.quantile(best, _FULL_STRENGTH), np.quantile(of_known, _FULL_STRENGTH) - floor, 1e-6
    )
    of_class = np.empty(len(best))
    for label in np.unique(labels):
        of_class[labels == label] = np.quantile(best[labels == label], _FULL_STRENGTH)
    return best / np.sqrt(full * np.maximum(of_class, _WEAKEST_CLASS * full))


def _evened_logits(outputs: Outputs) -> Float[np.ndarray, "rows classes"]:
    """Turn outputs into logits that give every class as many texts, if their sizes seem even.

    A class whose few examples are untypical loses texts to its neighbours, and this gives them
    back. Where the sizes differ by more than such errors explain, they really differ.
    """
    logits = outputs / (_TEMPERATURE * max(np.median(outputs.max(axis=1)), 1e-6))
    sizes = np.bincount(logits.argmax(axis=1), minlength=logits.shape[1])
    evenness = np.interp(sizes.std() / sizes.mean(), _EVEN, (1, 0))
    biases = np.zeros(logits.shape[1], np.float32)
    for _ in range(_EVENING_ROUNDS if evenness else 0):  # Sinkhorn's iteration
        shares = softmax(logits + biases, axis=1).mean(axis=0)
        biases -= np.log(np.maximum(shares * len(shares), 1e-6))
    return logits + np.float32(evenness) * biases
