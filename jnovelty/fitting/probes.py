"""The sides of the calibration's messages, which show what a cut gains where there is one request.

Each side is scored with its own message left out, as a new message's would be.
"""

from typing import NamedTuple

import numpy as np

from jnovelty.core.predictions import Prediction
from jnovelty.core.rows import Mask
from jnovelty.detectors.base import Examples, Method
from jnovelty.fitting import features
from jnovelty.fitting.cache import RefitCache, VectorCache
from jnovelty.fitting.plan import RowPlan
from jnovelty.fitting.state import ModelState
from jnovelty.inference import requests
from jnovelty.inference.requests import Cuts

# The most messages whose cuts are tried. Each side costs as much as one more row.
_MOST_EXAMPLES = 200
_MOST_AUDITED = 500
_MOST_READ = 5_000  # messages that are searched for cuts, where few have any


class Sample(NamedTuple):
    """The first of some rows by their hashes, up to the last whose cuts are tried."""

    rows: Mask
    cuts: Cuts


class Probes(NamedTuple):
    """The cuts of some of a model's rows, with their sides as a detector reads them."""

    cuts: Cuts
    sides: Examples | None  # None if there is no cut
    blank: Mask  # for each side
    samples: tuple[Mask, ...]  # of known texts, each of which the threshold has to suit


def draw(
    model: ModelState, method: Method, plan: RowPlan, examples: Examples, cache: RefitCache
) -> Probes | None:
    """Choose and encode the probes, if the model cuts messages. `examples` has all its rows."""
    if not (method.reads_requests and model.cuts_messages):
        return None
    of_examples = _sample(model, plan.unseen_examples, _MOST_EXAMPLES)
    of_audit = _sample(model, plan.audited, _MOST_AUDITED)
    cuts = Cuts(
        np.append(of_examples.cuts.rows, of_audit.cuts.rows),
        [*of_examples.cuts.cuts, *of_audit.cuts.cuts],
    )
    is_one_request = (model.targets >= 0) & (~model.shared_rows | model.has_tags)
    samples = of_examples.rows & is_one_request, of_audit.rows & is_one_request
    if not len(cuts.rows):
        return Probes(cuts, None, np.empty(0, bool), samples)

    reading = model.encoder.read_requests(cuts.sides, cuts.sides)
    sides_cache = VectorCache() if model.encoder.is_tuned else cache.sides
    encoded = reading.with_embeddings(sides_cache.get(model.encoder.embed, reading))
    owners = examples.take(np.repeat(cuts.rows, 2))
    sides = owners._replace(
        features=features.features(model, method, encoded, cache.side_maxima),
        labels=np.full(len(reading), -1, np.int32),
        copies=reading.copies,
        weights=np.zeros(len(reading)),
        targets=None if owners.targets is None else 0 * owners.targets,
    )
    return Probes(cuts, sides, reading.blank, samples)


def _sample(model: ModelState, rows: Mask, most: int) -> Sample:
    """Go through the rows by their hashes, until so many of them have had a cut."""
    candidates = np.flatnonzero(rows)
    candidates = candidates[np.argsort(model.rows.copies[candidates], kind="stable")]
    taken = np.zeros(len(rows), bool)
    cut_rows, cuts, messages = [], [], 0
    for row in candidates[:_MOST_READ].tolist():
        if messages == most:
            break
        found = requests.cuts_in(model.rows, row)
        taken[row] = True
        cut_rows += [row] * len(found)
        cuts += found
        messages += bool(found)
    return Sample(taken, Cuts(np.array(cut_rows, int), cuts))


def applied(
    probes: Probes, of_rows: Prediction, of_sides: Prediction, usual_output: float
) -> tuple[float, Prediction]:
    """Return the threshold for a cut, and the rows' predictions as the scorer would give them."""
    assert of_rows.outputs is not None and of_sides.outputs is not None
    gains = requests.gains(
        probes.cuts, of_rows.outputs, of_sides.outputs, probes.blank, usual_output
    )
    best = requests.best_cuts(probes.cuts, gains)
    threshold = max(
        requests.threshold(gains[best][sample[probes.cuts.rows[best]]], int(sample.sum()))
        for sample in probes.samples
    )

    made = best[gains[best] > threshold]
    surest_sides = 2 * made + of_sides.novelty.reshape(-1, 2)[made].argmin(axis=1)
    novelty, nearest, outputs = (
        of_rows.novelty.copy(),
        of_rows.nearest.copy(),
        of_rows.outputs.copy(),
    )
    rows = probes.cuts.rows[made]
    novelty[rows] = of_sides.novelty[surest_sides]
    nearest[rows] = of_sides.nearest[surest_sides]
    outputs[rows] = of_sides.outputs[surest_sides]
    return threshold, Prediction(novelty, nearest, outputs)
