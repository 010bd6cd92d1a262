"""Measure the joint discovery model on MNIST and EMNIST, as in the four tables of Shu's slides.

JNOVELTY_DATA must hold images/mnist.npz and images/emnist.npz (Balanced): `images` and `labels`.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from common import data_file
from scipy.cluster.hierarchy import complete, fcluster
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score as nmi

import jnovelty
from jnovelty.clustering import pcn
from jnovelty.detectors import doc
from jnovelty.training import head, pairs

SEEDS, SEEN, VALIDATION_CLASSES, PAIRS = range(3), {"mnist": 6, "emnist": 33}, 4, 10_000
Figures = Iterator[tuple[str, float]]


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(data_file(f"images/{name}.npz")) as arrays:
        return arrays["images"], arrays["labels"].astype(str)


def rejection(name: str, truth: np.ndarray, predicted: np.ndarray) -> Figures:
    figures = jnovelty.open_set_metrics(truth, predicted)
    for figure in ("macro_f1", "novel_precision", "novel_recall", "novel_f1"):
        yield f"1. {name}: {figure}", figures[figure] or 0


def pairwise(params: dict, x: np.ndarray, y: np.ndarray, seen: np.ndarray) -> Figures:
    """Measure the pair network's accuracy on each kind of pair.

    Where a kind of pair can be of one class, those count for half.
    """
    rng = np.random.default_rng(0)
    kinds = {"seen-seen": (seen, seen), "seen-unseen": (seen, ~seen), "unseen-unseen": (~seen,) * 2}
    for kind, sides in kinds.items():
        a, b = (rng.choice(np.flatnonzero(side), 10 * PAIRS) for side in sides)
        a, b = a[a != b], b[a != b]
        said = np.asarray(pairs.logits(params, x[a] @ params["first"], x[b] @ params["second"])) > 0
        same = y[a] == y[b]
        accuracies = [np.mean(said[same == truth] == truth) for truth in set(same)]
        yield f"2. {kind}", np.mean(accuracies)


def clustering(params: dict, x: np.ndarray, y: np.ndarray, guide: np.ndarray, true: int) -> Figures:
    trees = {"encoder + HC": complete, "PCN + HC": lambda rows: pcn.tree_of(params, rows)}
    for name, tree in trees.items():
        found = fcluster(tree(x), pcn.cut(tree(guide), VALIDATION_CLASSES), "distance")
        yield from ((f"{name}: clusters", found.max()), (f"{name}: NMI", nmi(y, found)))
    for name, count in (("true count", true), ("PCN's count", found.max())):
        yield (
            f"K-means, {name}: NMI",
            nmi(y, KMeans(count, n_init=10, random_state=0).fit_predict(x)),
        )


def run(name: str, seed: int) -> Figures:
    rng, (letters, letter_labels) = np.random.default_rng(seed), load("emnist")
    # MNIST borrows them too, so they must not be digits.
    guides = rng.choice(
        [y for y in np.unique(letter_labels) if y.isalpha()], VALIDATION_CLASSES, False
    )
    images, labels = load(name)
    classes = rng.permutation(np.setdiff1d(labels, guides))
    seen, test = np.isin(labels, classes[: SEEN[name]]), rng.random(len(labels)) < 0.25
    # As in the paper, the autoencoder also gets images of the other classes, without labels.
    given = np.where(seen, labels, "")[~test]
    model = jnovelty.train(images[~test], given, config="joint", seed=seed)
    test &= np.isin(labels, classes)
    state, y, seen = model._state, labels[test], seen[test]
    x = state.encoder.accept(images[test], name)
    guide = state.encoder.accept(letters[np.isin(letter_labels, guides)], name)
    weights, trained = state.encoder.weights, ~state.examples.held_out
    targets = state.example_targets[trained]

    training_logits = head.logits(weights["classes"], state.examples.embeddings[trained])
    target_logits = training_logits[range(len(targets)), targets]
    logits, truth = head.logits(weights["classes"], x), np.where(seen, y, None)
    rejected = (logits < doc.thresholds(target_logits.astype(float), targets)).all(axis=1)
    yield from rejection(
        "OCN", truth, np.where(rejected, None, np.array(model.classes)[logits.argmax(1)])
    )
    for method in ("doc", "openmax"):
        yield from rejection(method, truth, model.detect(x, method, published_rule=True).prediction)
    yield from pairwise(weights["pairs"], x, y, seen)
    for table, rows in (("3. unseen", ~seen), ("4. rejected", rejected)):
        named, found = np.where(seen, "seen", y)[rows], model.discover(x[rows], all_texts=True)
        figures = clustering(weights["pairs"], x[rows], named, guide, len(classes) - SEEN[name])
        graph = ("graph: clusters", len(found)), ("graph: NMI", nmi(named, found.cluster))
        yield from ((f"{table}, {figure}", value) for figure, value in (*figures, *graph))


if __name__ == "__main__":
    for name in sys.argv[1:] or SEEN:
        values = defaultdict(list)
        for seed in SEEDS:
            for figure, value in run(name, seed):
                values[figure].append(value)
        for figure, by_seed in values.items():
            print(
                f"{name} {figure}: {np.mean(by_seed):.3f} ± {np.std(by_seed, ddof=1):.3f}",
                flush=True,
            )
