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
from jnovelty.core.rows import Mask
from jnovelty.detectors.descent import generator
from jnovelty.detectors.examples import Examples, Features
from jnovelty.detectors.interface import ClassOutputs, OutputDetector, State
from jnovelty.detectors.terms import commonest, tfidf
from jnovelty.runtime import progress

_NGRAM_SIZES = (1, 2)  # in words; each size has centres of its own
# Rocchio's weights. With the usual 16 and 4, what all classes share makes up most of each centre.
_POSITIVE_WEIGHT = 16
_NEGATIVE_WEIGHT = 32
# Those weights also drop the words that a few related classes share, and a short text has few
# others. So texts of up to this many distinct words are also compared with their classes' means.
_SHORT = 50
_MOST_WEIGHTS = 20_000_000  # of the centres of one size; the rarest terms go first
_MOST_ROWS = 4_000  # on each side of an SVM
_GAMMA = 0.1  # 1 / the number of similarities
_SHORT_GAMMA = 1 / 60  # for short texts. Chosen on the validation splits of the intent sets


class CbsSvm(OutputDetector):
    """A class's output is the log-odds that its SVM gives, averaged over the rounds."""

    needs = ("texts",)
    jitted = False
    published = True
    ranks_classes = False

    def fit(self, examples: Examples, config: DetectorConfig, key: PRNGKeyArray) -> State:
        examples = examples.take(sampling.distinct(examples.labels, examples.copies))
        rng = generator(key)
        thirds = sampling.rank_in_class(examples.labels, rng.random(len(examples.labels))) % 3
        short = _are_short(examples)
        state = _fit_round(examples, thirds == 0, short, rng)
        if not short:
            return state
        # A third of a class's short texts makes a noisy machine, so each third has its round.
        for third in (1, 2):
            further = _fit_round(examples, thirds == third, short, rng)
            state |= {f"round{third}_{name}": array for name, array in further.items()}
        return state

    def outputs(self, state: State, features: Features) -> ClassOutputs:
        rounds = _rounds(jax.device_get(state))
        return np.mean([_log_odds(arrays, features.texts) for arrays in rounds], axis=0)


def _are_short(examples: Examples) -> bool:
    """Tell whether most of the texts have few distinct words."""
    words = np.diff(_ngram_counts(examples.features.texts, 1).indptr)
    return bool(np.median(words) <= _SHORT)


def _fit_round(examples: Examples, third: Mask, short: bool, rng: np.random.Generator) -> State:
    """Fit the machines on a third of each class, and the centres on the rest.

    A text is far more like a centre that it is part of than any new text will be, so the two get
    different rows. Only a tiny class has to serve both with the same.
    """
    in_tiny_class = np.bincount(examples.labels)[examples.labels] < 3
    centres = _fit_centres(examples.take(~third | in_tiny_class), short)
    return centres | _fit_machines(centres, examples.take(third | in_tiny_class), rng)


def _rounds(state: State) -> list[State]:
    """Split a state into the arrays of each round. The first round's names have no prefix."""
    first = {name: array for name, array in state.items() if not name.startswith("round")}
    prefixes = [prefix for prefix in ("round1_", "round2_") if f"{prefix}offsets" in state]
    return [first, *({name: state[prefix + name] for name in first} for prefix in prefixes)]


def _log_odds(state: State, texts: Shaped[np.ndarray, " rows"]) -> ClassOutputs:
    """Compute each class's log-odds by the centres and machines of one round."""
    log_odds = np.empty((len(texts), len(state["offsets"])))
    for label, points in enumerate(_similarities_by_class(state, texts)):
        standardised = (points - state["means"][label]) / state["deviations"][label]
        of_class = state["owners"] == label
        distances = cdist(standardised, state["supports"][of_class], "sqeuclidean")
        kernel = np.exp(-_gamma(state) * distances)
        log_odds[:, label] = kernel @ state["weights"][of_class] + state["offsets"][label]
    return log_odds


def _gamma(state: State) -> float:
    """Return the RBF kernel's gamma for these centres."""
    return _SHORT_GAMMA if "word_means" in state else _GAMMA


def _ngram_counts(texts: Shaped[np.ndarray, " rows"], size: int) -> sparse.csr_array:
    from sklearn.feature_extraction.text import HashingVectorizer  # takes a second to import

    hashing = HashingVectorizer(
        ngram_range=(size, size), n_features=2**24, alternate_sign=False, norm=None
    )
    return sparse.csr_array(hashing.transform(texts))


def _fit_centres(examples: Examples, short: bool) -> State:
    """Return the vocabulary and the classes' centres, for each size of n-gram.

    For `short` texts, "word_means" has one more centre for each class.
    """
    state: State = {}
    for size in _NGRAM_SIZES:
        counts = _ngram_counts(examples.features.texts, size)
        terms, idf = commonest(counts, _MOST_WEIGHTS // examples.classes)
        bags = tfidf(counts, terms, idf)
        centres = _rocchio_centres(bags, examples.labels, examples.classes, _NEGATIVE_WEIGHT)
        state |= {f"terms{size}": terms, f"idf{size}": idf, f"centres{size}": centres}
        if short and size == 1:
            state["word_means"] = _rocchio_centres(bags, examples.labels, examples.classes, 0)
    return state


def _rocchio_centres(
    x: sparse.csr_array, labels: sampling.Labels, classes: int, negative_weight: float
) -> Float[np.ndarray, "classes terms"]:
    """Return each class's weighted mean, less the weighted mean of the other rows."""
    rows = len(labels)
    members = sparse.csr_array((np.ones(rows), (labels, np.arange(rows))), shape=(classes, rows))
    sums = (members @ x).toarray()
    sizes = np.bincount(labels, minlength=classes)[:, None]
    others_means = (sums.sum(axis=0) - sums) / np.maximum(rows - sizes, 1)
    centres = _POSITIVE_WEIGHT * sums / np.maximum(sizes, 1) - negative_weight * others_means
    # With negative weights, a text unlike every class would lie between the two sides.
    return np.maximum(centres, 0)


def similarities(
    x: sparse.csr_array, centre: Float[np.ndarray, " terms"]
) -> Float[np.ndarray, "rows 5"]:
    """Return the cosine, Gower, Lorentzian, Dice and Jaccard similarities of TF-IDF rows."""

    def row_sums(values: Float[np.ndarray, " entries"]) -> Float[np.ndarray, " rows"]:
        return sparse.csr_array((values, x.indices, x.indptr), shape=x.shape).sum(axis=1)

    length = np.linalg.norm(centre) + 1e-12
    products = x @ centre
    squares = row_sums(x.data**2) + length**2

    # A sum over all terms is that for an empty text, corrected where this text has a term.
    centre_entries = centre[x.indices]
    manhattan_corrections = np.abs(x.data * length - centre_entries) - np.abs(centre_entries)
    manhattan = np.abs(centre).sum() + row_sums(manhattan_corrections)
    log_corrections = np.log1p(np.abs(x.data - centre_entries)) - np.log1p(np.abs(centre_entries))
    log_distance = np.log1p(np.abs(centre)).sum() + row_sums(log_corrections)

    cosine = products / length
    gower = 1 - manhattan / length / max(len(centre), 1)
    lorentzian = 1 - log_distance
    dice = 2 * products / squares
    jaccard = products / (squares - products)
    return np.column_stack([cosine, gower, lorentzian, dice, jaccard])


def _similarities_by_class(
    state: State, texts: Shaped[np.ndarray, " rows"]
) -> Iterator[Float[np.ndarray, "rows similarities"]]:
    """Yield the texts' similarities to the centres of each class in turn."""
    bags = {
        size: tfidf(_ngram_counts(texts, size), state[f"terms{size}"], state[f"idf{size}"])
        for size in _NGRAM_SIZES
    }
    for label in range(len(state["centres1"])):
        columns = []
        for size in _NGRAM_SIZES:
            centre = state[f"centres{size}"][label].astype(float)
            columns.append(similarities(bags[size], centre))
        if "word_means" in state:
            columns.append(similarities(bags[1], state["word_means"][label].astype(float)))
        yield np.hstack(columns)


def _fit_machines(centres: State, examples: Examples, rng: np.random.Generator) -> State:
    """Fit each class's SVM, and join their arrays. "owners" gives each support vector's class."""
    machines = []
    with progress.bar("fitting", examples.classes, "class") as bar:
        for label, points in enumerate(_similarities_by_class(centres, examples.features.texts)):
            machines.append(_machine(points, examples.labels == label, rng, _gamma(centres)))
            bar.update()
    state: State = {}
    for name in machines[0]:
        state[name] = np.concatenate([machine[name] for machine in machines])
    support_counts = [len(machine["weights"]) for machine in machines]
    state["owners"] = np.repeat(np.arange(examples.classes), support_counts)
    return state


def _machine(
    points: Float[np.ndarray, "rows similarities"],
    members: Bool[np.ndarray, " rows"],
    rng: np.random.Generator,
    gamma: float,
) -> State:
    """Fit an RBF machine for one class, with Platt's scaling folded into its weights."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import SVC

    sample = sampling.rank_in_class(members.astype(int), rng.random(len(members))) < _MOST_ROWS
    mean = points.mean(axis=0)
    deviation = points.std(axis=0) + 1e-12
    standardised = (points[sample] - mean) / deviation
    svm = SVC(gamma=gamma).fit(standardised, members[sample])
    margins = svm.decision_function(standardised)
    platt = LogisticRegression().fit(margins[:, None], members[sample])
    return {
        "means": mean[None],
        "deviations": deviation[None],
        "supports": svm.support_vectors_,
        "weights": platt.coef_[0] * svm.dual_coef_[0],
        "offsets": platt.coef_[0] * svm.intercept_ + platt.intercept_,
    }
