"""`kernel` where there are n-grams: ridge regression on their TF-IDF, joined with the embeddings.

The kernel is linear, so the features stay sparse and the cost is linear in rows. It runs in SciPy,
on the host.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Float, PRNGKeyArray
from scipy import linalg, sparse

from jnovelty.core import sampling
from jnovelty.core.config import DetectorConfig
from jnovelty.core.notices import notify
from jnovelty.detectors import terms
from jnovelty.detectors.base import Detector, Examples, Features, Outputs, Scores, State
from jnovelty.runtime import progress
from jnovelty.runtime.cores import cores
from jnovelty.text.ngrams import HASH_BITS, VIEWS

# Bounds on the weights, which are n-grams by classes. The rarest n-grams go first.
MOST_NGRAMS = 500_000
MOST_WEIGHTS = 100_000_000
# As in `kernel`: a class of relative size r < 1 gets the target r ** -_BOOST.
_BOOST = 0.5
_LACK = 0.25  # as in `kernel`, with rows of no class
_TOLERANCE = 3e-3
_MOST_ROUNDS = 500
_ROWS_AT_ONCE = 1024
# N-grams that this share of the texts have are quicker to multiply as a dense matrix.
_COMMON = 0.06


def _fit(examples: Examples, config: DetectorConfig, key: PRNGKeyArray | None = None) -> State:
    examples = examples.take(sampling.distinct(examples.labels, examples.copies))
    features, rows = examples.features, len(examples.labels)
    variance = features.embeddings.var(axis=0, dtype=np.float64).sum() or 1.0
    state = _vocabulary(features.ngrams, min(MOST_NGRAMS, MOST_WEIGHTS // examples.classes)) | {
        "centre": features.embeddings.mean(axis=0, dtype=np.float64).astype(np.float32),
        "scale": np.float32((config.ngram_embedding_share / variance) ** 0.5),
    }
    x, dense = _weighted(state, features.ngrams), _centred(state, features)
    known, sizes = examples.labels >= 0, np.ones(rows, np.float32)
    sizes[known] = sampling.relative_sizes(examples.labels[known], examples.copies[known])
    targets = np.zeros((rows, examples.classes), np.float32)
    targets[known, examples.labels[known]] = np.minimum(sizes[known], 1) ** -_BOOST
    sizes /= 1 if examples.weights is None else examples.weights
    state |= {} if known.all() else {"rejects": np.True_}
    dual = _dual(x, dense, config.ngram_ridge * sizes[:, None], targets)
    return state | {"weights": x.T @ dual, "embedding_weights": dense.T @ dual}


def _dual(
    x: sparse.csr_array,
    embeddings: Float[np.ndarray, "rows width"],
    ridge: Float[np.ndarray, "rows 1"],
    targets: Float[np.ndarray, "rows classes"],
) -> Float[np.ndarray, "rows classes"]:
    common = np.bincount(x.indices, minlength=x.shape[1]) > _COMMON * len(targets)
    dense, rare = np.hstack([x[:, common].toarray(), embeddings]), x[:, ~common]
    threads = min(cores(), -(-targets.shape[1] // 16))

    def system(p: Float[np.ndarray, "rows k"]) -> Float[np.ndarray, "rows k"]:
        # SciPy's sparse products use one core each.
        parts = pool.map(lambda part: rare @ (rare.T @ part), np.array_split(p, threads, axis=1))
        return np.hstack(list(parts)) + dense @ (dense.T @ p) + ridge * p

    # Where the solver stops depends on rounding, so its columns go by their rows and not by name.
    order = np.argsort(targets.argmax(axis=0), kind="stable")
    with ThreadPoolExecutor(threads) as pool:
        return solve(system, targets[:, order])[:, np.argsort(order)]


def _vocabulary(ngrams: sparse.csr_array, most: int) -> State:
    """The n-grams that two texts or more have, and their inverse document frequencies."""
    columns, idf = terms.commonest(ngrams, most, fewest_texts=2)
    # The last entry stands for every other n-gram.
    rarity = np.append(idf, terms.rarity(np.ones(1, int), ngrams.shape[0]))
    return {"vocabulary": columns, "rarity": rarity.astype(np.float32)}


def _weighted(state: State, ngrams: sparse.csr_array) -> sparse.csr_array:
    """Rows by vocabulary. Each view is scaled to its share of a unit length.

    N-grams outside the vocabulary count in that length, so an unfamiliar text has small outputs.
    """
    vocabulary, rarity = np.asarray(state["vocabulary"]), np.asarray(state["rarity"])
    ends = np.append(vocabulary, np.int32(-1))
    shares = np.array([view.share for view in VIEWS])

    def block(rows: sparse.csr_array) -> sparse.csr_array:
        place = np.searchsorted(vocabulary, rows.indices).astype(np.int32)
        known = ends[place] == rows.indices
        values = rarity[np.where(known, place, -1)]
        row = np.repeat(np.arange(rows.shape[0], dtype=np.int32), np.diff(rows.indptr))
        view = rows.indices >> HASH_BITS
        cell = row * len(VIEWS) + view
        values *= np.sqrt(shares[view] / np.bincount(cell, values**2)[cell])
        shape = rows.shape[0], len(vocabulary)
        return sparse.csr_array((values[known], (row[known], place[known])), shape=shape)

    starts = range(0, ngrams.shape[0], _ROWS_AT_ONCE)
    return sparse.vstack([block(ngrams[at : at + _ROWS_AT_ONCE]) for at in starts], format="csr")


def _centred(state: State, features: Features) -> Float[np.ndarray, "rows width"]:
    return (features.embeddings - np.asarray(state["centre"])) * np.asarray(state["scale"])


def solve(
    system: Callable[[Float[np.ndarray, "rows k"]], Float[np.ndarray, "rows k"]],
    targets: Float[np.ndarray, "rows k"],
) -> Float[np.ndarray, "rows k"]:
    """Block conjugate gradients. All classes share each step, so few are needed.

    The residual is kept as an orthonormal basis times a small factor, which is stable even when
    its columns become dependent.
    """
    basis, factor = linalg.qr(targets, mode="economic")
    directions, solution = basis, np.zeros_like(targets)
    enough = _TOLERANCE * np.linalg.norm(factor, axis=0)
    with progress.bar("solving", None, "round") as bar:
        for _ in range(_MOST_ROUNDS):
            pushed = system(directions)
            step = np.linalg.inv((directions.T @ pushed).astype(np.float64)).astype(targets.dtype)
            solution += directions @ (step @ factor)
            basis, turn = linalg.qr(basis - pushed @ step, mode="economic")
            directions, factor = basis + directions @ turn.T, turn @ factor
            bar.update()
            if (np.linalg.norm(factor, axis=0) <= enough).all():
                return solution
    notify(
        "solver", "the n-gram solver stopped short of its tolerance. Raise detectors.ngram_ridge"
    )
    return solution


def _outputs(state: State, features: Features) -> Outputs:
    outputs = _weighted(state, features.ngrams) @ np.asarray(state["weights"])
    return outputs + _centred(state, features) @ np.asarray(state["embedding_weights"])


def _score(state: State, features: Features) -> Scores:
    outputs = _outputs(state, features)
    lack = _LACK * (1 - outputs.sum(axis=1)) if "rejects" in state else 0
    return 1 - outputs.max(axis=1) + lack, outputs.argmax(axis=1)


def _outputs_left_out(examples: Examples, config: DetectorConfig) -> Outputs:
    """A fifth at a time, since this solver has no closed form for one row."""
    found = np.empty((len(examples.labels), examples.classes), np.float32)
    folds = np.unique(examples.duplicates, return_inverse=True)[1] % 5
    for out in (folds == fold for fold in np.unique(folds)):
        found[out] = _outputs(_fit(examples.take(~out), config), examples.features.take(out))
    return found


SPARSE_KERNEL = Detector(
    ("embeddings", "ngrams"),
    _fit,
    _score,
    jitted=False,
    outputs=_outputs,
    outputs_left_out=_outputs_left_out,
    rejects=True,
)
