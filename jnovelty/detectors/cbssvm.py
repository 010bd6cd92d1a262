"""cbsSVM (Fei and Liu, 2016): for each class, an SVM on a text's similarities to its centre.

It reads words, not embeddings, and runs on the host. Novelty is minus the best class's log-odds.
"""

from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Bool, Float, PRNGKeyArray, Shaped
from scipy import sparse
from scipy.spatial.distance import cdist

from jnovelty.core import sampling
from jnovelty.core.config import DetectorConfig
from jnovelty.detectors.base import Detector, Examples, Features, Scores, State
from jnovelty.detectors.descent import generator
from jnovelty.detectors.terms import commonest, tfidf
from jnovelty.runtime import progress

_SIZES = (1, 2)  # of the word n-grams; each size has centres of its own
# Rocchio's weights. With the usual 16 and 4, what all classes share makes up most of each centre.
_POSITIVE, _NEGATIVE = 16, 32
_MOST_WEIGHTS = 20_000_000  # of the centres of one size; the rarest terms go first
_MOST_ROWS = 4_000  # on each side of an SVM
_GAMMA = 0.1  # 1 / the number of similarities


def _counts(texts: Shaped[np.ndarray, " rows"], size: int) -> sparse.csr_array:
    from sklearn.feature_extraction.text import HashingVectorizer  # takes a second to import

    hashing = HashingVectorizer(
        ngram_range=(size, size), n_features=2**24, alternate_sign=False, norm=None
    )
    return sparse.csr_array(hashing.transform(texts))


def _centres(
    x: sparse.csr_array, labels: sampling.Labels, classes: int
) -> Float[np.ndarray, "classes terms"]:
    rows = np.arange(len(labels))
    members = sparse.csr_array((np.ones(len(rows)), (labels, rows)), shape=(classes, len(rows)))
    sums, sizes = (members @ x).toarray(), np.bincount(labels, minlength=classes)[:, None]
    others = (sums.sum(axis=0) - sums) / np.maximum(len(rows) - sizes, 1)
    # With negative weights, a text unlike every class would lie between the two sides.
    return np.maximum(_POSITIVE * sums / np.maximum(sizes, 1) - _NEGATIVE * others, 0)


def similarities(
    x: sparse.csr_array, centre: Float[np.ndarray, " terms"]
) -> Float[np.ndarray, "rows 5"]:
    """Cosine, Gower, Lorentzian, Dice and Jaccard, for rows that `tfidf` has scaled."""

    def summed(values: Float[np.ndarray, " entries"]) -> Float[np.ndarray, " rows"]:
        return sparse.csr_array((values, x.indices, x.indptr), shape=x.shape).sum(axis=1)

    length = np.linalg.norm(centre) + 1e-12
    product, squares, c = x @ centre, summed(x.data**2) + length**2, centre[x.indices]
    # A sum over all terms is that for an empty text, corrected where this text has a term.
    manhattan = np.abs(centre).sum() + summed(np.abs(x.data * length - c) - np.abs(c))
    logs = np.log1p(np.abs(centre)).sum() + summed(np.log1p(abs(x.data - c)) - np.log1p(abs(c)))
    gower = 1 - manhattan / length / max(len(centre), 1)
    dice, jaccard = 2 * product / squares, product / (squares - product)
    return np.column_stack([product / length, gower, 1 - logs, dice, jaccard])


def _points(
    state: State, texts: Shaped[np.ndarray, " rows"]
) -> Iterator[Float[np.ndarray, "rows 10"]]:
    """For each class in turn, the texts' similarities to its centres."""
    views = [tfidf(_counts(texts, n), state[f"terms{n}"], state[f"idf{n}"]) for n in _SIZES]
    for centres in zip(*(state[f"centres{n}"] for n in _SIZES), strict=True):
        yield np.hstack(
            [similarities(x, c.astype(float)) for x, c in zip(views, centres, strict=True)]
        )


def _fit(examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
    examples, rng = (
        examples.take(sampling.distinct(examples.labels, examples.copies)),
        generator(key),
    )
    labels, classes = examples.labels, examples.classes
    # A text is far more like a centre that it is part of than any new text will be, so the centres
    # and the machines get different rows. Only a tiny class has to serve both with the same.
    turn, tiny = sampling.rank_in_class(labels, rng.random(len(labels))), np.bincount(labels) < 3
    centring, judging = (turn % 3 > 0) | tiny[labels], (turn % 3 == 0) | tiny[labels]
    state: State = {}
    for size in _SIZES:
        counts = _counts(examples.features.texts[centring], size)
        terms, idf = commonest(counts, _MOST_WEIGHTS // classes)
        centres = _centres(tfidf(counts, terms, idf), labels[centring], classes)
        state |= {f"terms{size}": terms, f"idf{size}": idf, f"centres{size}": centres}
    machines = []
    with progress.bar("fitting", classes, "class") as bar:
        for label, points in enumerate(_points(state, examples.features.texts[judging])):
            machines.append(_machine(points, labels[judging] == label, rng))
            bar.update()
    sizes = [len(machine["weights"]) for machine in machines]
    stacked = {
        name: np.concatenate([machine[name] for machine in machines]) for name in machines[0]
    }
    return state | stacked | {"owners": np.repeat(np.arange(classes), sizes)}


def _machine(
    points: Float[np.ndarray, "rows 10"],
    members: Bool[np.ndarray, " rows"],
    rng: np.random.Generator,
) -> State:
    """An RBF machine for one class, with Platt's scaling folded into its weights."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import SVC

    rows = sampling.rank_in_class(members.astype(int), rng.random(len(members))) < _MOST_ROWS
    mean, deviation = points.mean(axis=0), points.std(axis=0) + 1e-12
    points, members = (points[rows] - mean) / deviation, members[rows]
    svm = SVC(gamma=_GAMMA).fit(points, members)
    platt = LogisticRegression().fit(svm.decision_function(points)[:, None], members)
    return {
        "means": mean[None],
        "deviations": deviation[None],
        "supports": svm.support_vectors_,
        "weights": platt.coef_[0] * svm.dual_coef_[0],
        "offsets": platt.coef_[0] * svm.intercept_ + platt.intercept_,
    }


def _score(state: State, features: Features) -> Scores:
    state = jax.device_get(state)
    logits = np.empty((len(features.texts), len(state["offsets"])))
    for label, raw in enumerate(_points(state, features.texts)):
        points, own = (
            (raw - state["means"][label]) / state["deviations"][label],
            state["owners"] == label,
        )
        nearness = np.exp(-_GAMMA * cdist(points, state["supports"][own], "sqeuclidean"))
        logits[:, label] = nearness @ state["weights"][own] + state["offsets"][label]
    return -logits.max(axis=1), logits.argmax(axis=1)


CBSSVM = Detector(("texts",), _fit, _score, jitted=False, published=True)
