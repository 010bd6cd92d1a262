"""Measuring, by leaving rows out, what a class gains from its name as one more example."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jnovelty.core import sampling
from jnovelty.core.config import DetectorConfig
from jnovelty.core.predictions import Outputs
from jnovelty.core.rows import Embeddings, Keys
from jnovelty.detectors.kernel import ridge
from jnovelty.detectors.kernel.points import Points, scaling

_CLASS_ROWS = 5  # of each class, on which the names are tried


class Labelled(NamedTuple):
    """Embedded rows with one class each."""

    embeddings: Embeddings
    labels: sampling.Labels
    duplicates: Keys


def measure(
    rows: Labelled, names: Embeddings, classes: Int[np.ndarray, " names"], config: DetectorConfig
) -> Float[np.ndarray, " names"]:
    """Return how much more each name raises its class's output for that class's rows than others'.

    Each row is scored without itself. A name that says nothing gains about 0, and one that
    describes another class less.
    """
    sample = sampling.distinct(rows.labels, rows.duplicates)
    turns = sampling.rank_in_class(rows.labels[sample], np.arange(len(sample), dtype=float))
    sample = sample[turns < _CLASS_ROWS]
    embeddings, labels = rows.embeddings[sample].astype(float), rows.labels[sample]
    centre, scale = scaling(embeddings, config.kernel_gamma)
    points = (np.vstack([embeddings, names]) - centre) * scale
    is_own = np.append(labels, classes)[:, None] == classes

    count = len(sample)
    without_names = _left_out(points[:count], is_own[:count], config)
    rises = _left_out(points, is_own, config)[:count] - without_names
    return np.mean(rises, axis=0, where=is_own[:count]) - np.mean(
        rises, axis=0, where=~is_own[:count]
    )


def _left_out(
    points: Float[np.ndarray, "rows width"], targets: Outputs, config: DetectorConfig
) -> Outputs:
    """Return each row's outputs by a Gaussian kernel that lacks that row."""
    count = len(points)
    problem = ridge.Problem(
        points=Points(points, sparse.csr_array((count, 0))),
        targets=sparse.csr_array(targets.astype(float)),
        ridge=np.full(count, config.kernel_ridge),
        duplicates=np.arange(count, dtype=np.uint64),
    )
    outputs = np.empty(targets.shape)
    for batch, batch_outputs in ridge.solve(problem).left_out:
        outputs[batch] = batch_outputs
    return outputs
