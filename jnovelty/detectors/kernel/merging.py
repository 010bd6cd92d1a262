"""The rows of `kernel`'s regression: the examples, weighed, with their copies merged."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jnovelty.core import sampling
from jnovelty.core.rows import Mask
from jnovelty.detectors.examples import Examples
from jnovelty.detectors.kernel import ridge


class Merged(NamedTuple):
    """The examples, with each set of copies merged into one row of their total weight.

    The core's rows come first, and no later copy joins them, so that they stay put. The probes come
    last, and are never merged.
    """

    first_copy: Int[np.ndarray, " merged"]  # the first example of each merged row
    merged_row: Int[np.ndarray, " rows"]  # the merged row of each example
    embeddings: Float[np.ndarray, "merged width"]
    targets: sparse.csr_array  # merged rows by classes, and then by classes again for each fold
    weights: Float[np.ndarray, " merged"]
    core: Mask

    @property
    def teaches(self) -> Mask:
        """Which rows are no probes."""
        return self.weights > 0


def merge_copies(examples: Examples) -> Merged:
    """Weigh the examples, those of small classes more, and merge their copies."""
    rows = np.arange(len(examples.labels))
    core = np.ones(len(rows), bool) if examples.core is None else examples.core
    targets, weights = examples.targets, np.ones(len(rows))
    if targets is None or not examples.are_tags:
        targets, weights = _balanced(examples, core)
    if examples.guesses is not None:
        repeats = examples.guesses.shape[1] // examples.classes
        targets = sparse.hstack([targets] * repeats, format="csr") + examples.guesses
    if examples.weights is not None:
        weights = weights * examples.weights

    teaches = weights > 0
    merged_row, count = np.empty(len(rows), int), 0
    for group in (teaches & core, teaches & ~core):
        keys, places = np.unique(examples.copies[group], return_inverse=True)
        merged_row[group] = count + places
        count += len(keys)
    merged_row[~teaches] = count + np.arange((~teaches).sum())
    first_copy = np.unique(merged_row, return_index=True)[1]
    totals = np.bincount(merged_row, weights)
    shares = np.divide(weights, totals[merged_row], out=np.ones(len(rows)), where=teaches)
    average = sparse.csr_array((shares, (merged_row, rows)))
    embeddings = examples.features.embeddings
    embeddings = average.astype(np.result_type(embeddings, np.float32)) @ embeddings
    return Merged(first_copy, merged_row, embeddings, average @ targets, totals, core[first_copy])


def _balanced(
    examples: Examples, core: Mask
) -> tuple[sparse.csr_array, Float[np.ndarray, " rows"]]:
    """Return the targets and weights that favour the small classes."""
    labels = examples.labels
    known = labels >= 0
    sizes = np.ones(len(labels))
    sizes[known] = sampling.relative_sizes(labels[known], examples.copies[known])
    targets = sparse.csr_array(
        (ridge.boosted_targets(sizes[known]), (np.flatnonzero(known), labels[known])),
        shape=(len(labels), examples.classes),
    )
    if examples.targets is not None:  # a further class has the plain target
        targets = targets.maximum(examples.targets)
    # The core alone sets its own weights, so that its part of the system stays put.
    known_core = core & known
    sizes[known_core] = sampling.relative_sizes(labels[known_core], examples.copies[known_core])
    return targets, 1 / sizes
