"""`kernel` where there are n-grams: ridge regression on their TF-IDF, joined with the embeddings.

The kernel is linear, so the features stay sparse and the cost is linear in rows. It runs in SciPy,
on the host.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import numpy as np
import scipy  # its `linalg` loads at first use, so a model that only answers does without it
from jaxtyping import Float, PRNGKeyArray
from scipy import sparse

from jnovelty.core import sampling
from jnovelty.core.config import DetectorConfig
from jnovelty.core.notices import notify
from jnovelty.core.predictions import Outputs
from jnovelty.detectors import terms
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.interface import ChecksLabels, ClassOutputs, Novelty, OutputDetector, State
from jnovelty.runtime import progress
from jnovelty.runtime.cores import cores
from jnovelty.text.ngrams import HASH_BITS, VIEWS

MOST_NGRAMS = 500_000  # in the vocabulary; the rarest go first
MOST_WEIGHTS = 100_000_000  # n-grams by classes
_BOOST = 0.5  # as in `ridge`: a class of relative size r < 1 gets the target r ** -_BOOST
_LACK = 0.25  # as in `gaussian`, with rows of no class
_TOLERANCE = 3e-3  # each class's residual, relative to its targets, at which the solver stops
_MOST_ROUNDS = 500  # of the solver
_ROWS_AT_ONCE = 1024  # whose n-grams are weighted together
_CLASSES_PER_THREAD = 16  # beyond which another thread is started, while there are cores
_FOLDS = 5  # in which the examples are left out
# N-grams that this share of the texts have are quicker to multiply as a dense matrix.
_COMMON_SHARE = 0.06

_Columns: TypeAlias = Float[np.ndarray, "rows columns"]


class NgramKernel(OutputDetector, ChecksLabels):
    """`kernel` on the n-grams and the embeddings."""

    needs = ("embeddings", "ngrams")
    jitted = False
    rejects = True

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        return _fit(examples, config)

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        of_ngrams = _weighted_ngrams(state, features.ngrams) @ np.asarray(state["weights"])
        of_embeddings = _scaled_embeddings(state, features) @ np.asarray(state["embedding_weights"])
        return of_ngrams + of_embeddings

    def novelty(self, state: State, features: Features, outputs: ClassOutputs) -> Novelty:
        """Return 1 - the best output, and more where rows of no class pull the outputs down."""
        novelty = 1 - outputs.max(axis=1)
        if "rejects" in state:
            return novelty + _LACK * (1 - outputs.sum(axis=1))
        return novelty

    def outputs_left_out(self, examples: Examples, config: DetectorConfig) -> Outputs:
        """Leave the examples out a fold at a time: this solver has no closed form for one row."""
        outputs = np.empty((len(examples.labels), examples.classes), np.float32)
        _, set_of_row = np.unique(examples.duplicates, return_inverse=True)
        folds = set_of_row % _FOLDS
        for fold in np.unique(folds):
            left_out = folds == fold
            state = _fit(examples.take(~left_out), config)
            outputs[left_out] = self.outputs(state, examples.features.take(left_out))
        return outputs


def _fit(examples: Examples, config: DetectorConfig) -> State:
    """Fit the weights of the n-grams and of the embeddings, on the distinct examples."""
    examples = examples.take(sampling.distinct(examples.labels, examples.copies))
    features = examples.features
    labels = examples.labels
    known = labels >= 0

    state = _vocabulary(features.ngrams, min(MOST_NGRAMS, MOST_WEIGHTS // examples.classes))
    variance = features.embeddings.var(axis=0, dtype=np.float64).sum() or 1.0
    state["centre"] = features.embeddings.mean(axis=0, dtype=np.float64).astype(np.float32)
    state["scale"] = np.float32((config.ngram_embedding_share / variance) ** 0.5)
    if not known.all():
        state["rejects"] = np.True_

    sizes = np.ones(len(labels), np.float32)
    sizes[known] = sampling.relative_sizes(labels[known], examples.copies[known])
    targets = np.zeros((len(labels), examples.classes), np.float32)
    targets[known, labels[known]] = np.minimum(sizes[known], 1) ** -_BOOST
    if examples.weights is not None:
        sizes /= examples.weights

    ngrams = _weighted_ngrams(state, features.ngrams)
    embeddings = _scaled_embeddings(state, features)
    dual = _dual_weights(ngrams, embeddings, config.ngram_ridge * sizes[:, None], targets)
    return state | {"weights": ngrams.T @ dual, "embedding_weights": embeddings.T @ dual}


def _dual_weights(
    ngrams: sparse.csr_array,
    embeddings: Float[np.ndarray, "rows width"],
    ridge: Float[np.ndarray, "rows 1"],
    targets: Float[np.ndarray, "rows classes"],
) -> Float[np.ndarray, "rows classes"]:
    """Solve for each row's weights, without ever forming the matrix of rows by rows."""
    texts_with_ngram = np.bincount(ngrams.indices, minlength=ngrams.shape[1])
    is_common = texts_with_ngram > _COMMON_SHARE * len(targets)
    dense = np.hstack([ngrams[:, is_common].toarray(), embeddings])
    rare = ngrams[:, ~is_common]
    threads = min(cores(), math.ceil(targets.shape[1] / _CLASSES_PER_THREAD))

    def apply_system(columns: _Columns) -> _Columns:
        # SciPy's sparse products use one core each.
        shares = np.array_split(columns, threads, axis=1)
        products = executor.map(lambda share: rare @ (rare.T @ share), shares)
        return np.hstack(list(products)) + dense @ (dense.T @ columns) + ridge * columns

    # Where the solver stops depends on rounding, so its columns go by their rows and not by name.
    order = np.argsort(targets.argmax(axis=0), kind="stable")
    with ThreadPoolExecutor(threads) as executor:
        solution = solve(apply_system, targets[:, order])
    return solution[:, np.argsort(order)]


def _vocabulary(ngrams: sparse.csr_array, most: int) -> State:
    """Return the n-grams that two texts or more have, and their inverse document frequencies.

    The frequencies have one more entry, which stands for every other n-gram.
    """
    columns, idf = terms.commonest(ngrams, most, fewest_texts=2)
    rarity = np.append(idf, terms.rarity(np.ones(1, int), ngrams.shape[0]))
    return {"vocabulary": columns, "rarity": rarity.astype(np.float32)}


def _weighted_ngrams(state: State, ngrams: sparse.csr_array) -> sparse.csr_array:
    """Return the TF-IDF, rows by vocabulary, with each view scaled to its share of a unit length.

    N-grams outside the vocabulary count in that length, so an unfamiliar text has small outputs.
    """
    vocabulary = np.asarray(state["vocabulary"])
    rarity = np.asarray(state["rarity"])
    with_sentinel = np.append(vocabulary, np.int32(-1))  # for n-grams that sort after the last
    view_shares = np.array([view.share for view in VIEWS])

    def weigh(block: sparse.csr_array) -> sparse.csr_array:
        # Each of these arrays has one entry for each n-gram of each row.
        columns = np.searchsorted(vocabulary, block.indices).astype(np.int32)
        known = with_sentinel[columns] == block.indices
        values = rarity[np.where(known, columns, -1)]
        rows = np.repeat(np.arange(block.shape[0], dtype=np.int32), np.diff(block.indptr))
        views = block.indices >> HASH_BITS
        row_views = rows * len(VIEWS) + views
        squared_lengths = np.bincount(row_views, values**2)[row_views]
        values *= np.sqrt(view_shares[views] / squared_lengths)
        shape = (block.shape[0], len(vocabulary))
        return sparse.csr_array((values[known], (rows[known], columns[known])), shape=shape)

    starts = range(0, ngrams.shape[0], _ROWS_AT_ONCE)
    blocks = [weigh(ngrams[start : start + _ROWS_AT_ONCE]) for start in starts]
    return sparse.vstack(blocks, format="csr")


def _scaled_embeddings(state: State, features: Features) -> Float[np.ndarray, "rows width"]:
    return (features.embeddings - np.asarray(state["centre"])) * np.asarray(state["scale"])


def solve(apply_system: Callable[[_Columns], _Columns], targets: _Columns) -> _Columns:
    """Solve a positive definite system by block conjugate gradients.

    All classes share each step, so few are needed. The residual is kept as an orthonormal basis
    times a small factor, which is stable even when its columns become dependent.
    """
    basis, factor = scipy.linalg.qr(targets, mode="economic")
    directions = basis
    solution = np.zeros_like(targets)
    small_enough = _TOLERANCE * np.linalg.norm(factor, axis=0)
    with progress.bar("solving", None, "round") as bar:
        for _ in range(_MOST_ROUNDS):
            images = apply_system(directions)
            curvature = (directions.T @ images).astype(np.float64)
            step = np.linalg.inv(curvature).astype(targets.dtype)
            solution += directions @ (step @ factor)
            basis, shrinkage = scipy.linalg.qr(basis - images @ step, mode="economic")
            directions = basis + directions @ shrinkage.T
            factor = shrinkage @ factor
            bar.update()
            if (np.linalg.norm(factor, axis=0) <= small_enough).all():
                return solution
    notify(
        "solver", "the n-gram solver stopped short of its tolerance. Raise detectors.ngram_ridge"
    )
    return solution
