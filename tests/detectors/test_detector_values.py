"""Each detector's numbers against float64 NumPy, SciPy or scikit-learn."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
import toy
from helpers import evened_out
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn.covariance import ShrunkCovariance
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier

import jnovelty
from jnovelty.core.config import load_config
from jnovelty.core.inputs import fingerprints
from jnovelty.detectors import kernel
from jnovelty.detectors.base import Examples, Features, KernelCache
from jnovelty.detectors.kernel import ridge as solver
from jnovelty.detectors.kernel import scales
from jnovelty.detectors.kernel.points import Points

SETTINGS = load_config().detectors
X, Y = toy.blobs(range(4), 30, spread=0.3)
X, Y = X[20:].astype(float), Y[20:]  # class 0 is small
PROBES = toy.blobs(range(6), 10, seed=1, spread=0.3)[0].astype(float)


def ours(method, scale=1.0):
    state = jnovelty.fit_detector(method, Y, embeddings=X * scale, logits=3 * X[:, :4])
    return jnovelty.score_detector(state, embeddings=PROBES * scale, logits=3 * PROBES[:, :4])


def test_scores_from_logits():
    logits = 3 * PROBES[:, :4]
    p, trained = softmax(logits, axis=1), softmax(3 * X[:, :4], axis=1)
    balanced = np.r_[trained, trained[Y == 0], trained[Y == 0]]  # 30 rows of every class
    mean, precision = balanced.mean(0)[None], np.linalg.pinv(np.cov(balanced.T, bias=True), 1e-8)
    expected = {
        "maxprob": 1 - p.max(1),
        "compmean": np.sort(p)[:, :-1].mean(1),
        "energy": -logsumexp(logits, axis=1),
        "euclid": -cdist(p, mean)[:, 0],
        "mahdist": -cdist(p, mean, "mahalanobis", VI=precision)[:, 0],
    }
    for method, scores in expected.items():
        np.testing.assert_allclose(ours(method)[0], scores, rtol=1e-4, err_msg=method)
        np.testing.assert_array_equal(ours(method)[1], p.argmax(1))


def test_maxprob_still_ranks_very_confident_rows():
    state = jnovelty.fit_detector("maxprob", [0, 1], logits=np.eye(2))
    scores, _ = jnovelty.score_detector(state, logits=[[20, 0], [30, 0]])
    np.testing.assert_allclose(scores, np.exp([-20, -30]), rtol=1e-5)


def ridge_outputs(keep, probes, x=X, y=Y):
    sizes = np.bincount(Y)[y] / np.median(np.bincount(Y))
    targets = np.eye(4)[y] * np.minimum(sizes, 1)[:, None] ** -0.3
    ridge = KernelRidge(
        alpha=SETTINGS.kernel_ridge, kernel="rbf", gamma=SETTINGS.kernel_gamma / X.var(0).sum()
    )
    return ridge.fit(x[keep], targets[keep], sample_weight=1 / sizes[keep]).predict(probes)


@cache
def divisors():
    return evened_out(
        np.vstack([ridge_outputs(np.arange(100) != row, X[[row]]) for row in range(100)]), Y
    )[0]


@pytest.mark.parametrize("scale", [0.001, 1.0, 1000.0])
def test_scores_from_embeddings(scale):
    means = np.stack([X[c == Y].mean(0) for c in range(4)])
    precision = ShrunkCovariance(shrinkage=SETTINGS.shrinkage).fit(X - means[Y]).precision_
    by_class = {
        "euclid-embedding": cdist(PROBES, means) * scale,
        "mahdist-embedding": cdist(PROBES, means, "mahalanobis", VI=precision),
        "kernel": 1 - ridge_outputs(slice(None), PROBES) / divisors(),
    }
    expected = {method: (table.min(1), table.argmin(1)) for method, table in by_class.items()}
    knn = KNeighborsClassifier(SETTINGS.neighbours, weights="distance").fit(X, Y)
    expected["knn"] = knn.kneighbors(PROBES)[0].mean(1) * scale, knn.predict(PROBES)
    for method, (scores, nearest) in expected.items():
        rounding = 1e-6 if method == "kernel" else 0  # its score is 1 less an output in float32
        np.testing.assert_allclose(ours(method, scale)[0], scores, 1e-4, rounding, err_msg=method)
        np.testing.assert_array_equal(ours(method, scale)[1], nearest)


def left_out(x, y):
    return kernel.Kernel().fit_left_out(
        Examples(Features(x, None, None), y, fingerprints(x), fingerprints(x), 4), SETTINGS
    )


@pytest.mark.parametrize("exact_rows", [1000, 0])
def test_leaving_out_equals_refitting_without_every_copy(exact_rows, monkeypatch):
    monkeypatch.setattr(solver, "EXACT_ROWS", exact_rows)  # with every row a landmark, it is exact
    monkeypatch.setattr(solver, "_CHUNK", 32)
    monkeypatch.setattr(solver, "_SUMMED_ROWS", 32)
    monkeypatch.setattr("jnovelty.detectors.kernel.points._CHUNK", 32)
    copies = np.r_[np.arange(len(Y)), [3] * 5]
    _, (novelty, nearest, _) = left_out(X[copies], Y[copies])
    refitted = [ridge_outputs(copies != row, X[[row]], X[copies], Y[copies]) for row in range(100)]
    expected = evened_out(np.vstack(refitted), Y)[1][copies]
    np.testing.assert_allclose(novelty, 1 - expected.max(axis=1), atol=1e-4)
    np.testing.assert_array_equal(nearest, expected.argmax(axis=1))


@pytest.mark.parametrize("way", ["exact", "landmarks", "extension"])
def test_a_probe_teaches_nothing_and_is_scored_without_its_row(way, monkeypatch):
    monkeypatch.setattr(solver, "EXACT_ROWS", 0 if way == "landmarks" else 1000)
    keys, owners = fingerprints(X), [3, 3, 50, 99]
    core = np.arange(100) < 90 if way == "extension" else np.ones(100, bool)
    rows = Examples(
        Features(X, None, None),
        Y,
        keys,
        keys,
        4,
        weights=np.ones(100),
        core=core,
        cache=KernelCache(),
    )
    sides = X[owners] + np.random.default_rng(0).normal(0, 0.1, (4, 12))
    probes = rows.take(owners)._replace(
        features=Features(sides, None, None), labels=np.full(4, -1), weights=np.zeros(4)
    )

    plain_state, plain = kernel.Kernel().fit_left_out(rows, SETTINGS)
    state, found = kernel.Kernel().fit_left_out(rows.extended(probes), SETTINGS)
    np.testing.assert_allclose(found.outputs[:100], plain.outputs, atol=1e-4)
    assert state.keys() == plain_state.keys()
    np.testing.assert_array_equal(state["points"], plain_state["points"])
    expected = [
        ridge_outputs(np.arange(100) != row, [side])[0]
        for row, side in zip(owners, sides, strict=True)
    ]
    tolerance = 0.03 if way == "extension" else 1e-4  # there the core alone sets the kernel
    np.testing.assert_allclose(found.outputs[100:], expected / divisors(), atol=tolerance)


def test_landmarks_keep_the_ranking_and_the_false_alarm_rate(monkeypatch):
    training, (probes, labels) = (
        toy.blobs(range(4), 500, spread=0.25),
        toy.blobs(range(6), 1000, 1, spread=0.25),
    )
    exact = jnovelty.train(*training, config=toy.QUICK).evaluate(probes, labels)
    monkeypatch.setattr(solver, "EXACT_ROWS", 1000)
    monkeypatch.setattr(solver, "LANDMARKS", 600)
    monkeypatch.setattr(solver, "WORK", 0)
    approximate = jnovelty.train(*training, config=toy.QUICK).evaluate(probes, labels)
    assert approximate["auroc"] == pytest.approx(exact["auroc"], abs=0.01)
    assert approximate["false_alarm_rate"] == pytest.approx(0.1, abs=0.02)


def test_kernel_names_the_nearest_class_of_a_very_far_row():
    state = jnovelty.fit_detector("kernel", [0, 1, 2], embeddings=np.eye(3))
    scores, nearest = jnovelty.score_detector(state, embeddings=[[0, 0, 100]])
    assert (scores[0], nearest[0]) == (1, 2)


def test_knn_on_100000_vectors_goes_block_by_block():
    vectors, labels = toy.blobs(range(4), 25_000, width=4)
    state = jnovelty.fit_detector("knn", labels, embeddings=vectors)
    tracemalloc.start()
    _, nearest = jnovelty.score_detector(state, embeddings=vectors[::50])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(nearest, labels[::50])
    assert peak < 50e6  # all the distances would take 800 MB


def test_a_score_that_overflows_raises():
    state = jnovelty.fit_detector("knn", Y, embeddings=X)
    with pytest.raises(jnovelty.InputError, match="no finite score for row 1"):
        jnovelty.score_detector(state, embeddings=[[0] * 12, [1e38] * 12])
    with pytest.raises(jnovelty.InputError, match=r"embeddings\[0\] holds NaN"):
        jnovelty.score_detector(state, embeddings=[[np.nan] * 12])
    with pytest.raises(jnovelty.InputError, match="fitted on 12 columns, not on 1"):
        jnovelty.score_detector(state, embeddings=[[0]])


@pytest.mark.parametrize("landmarks", [60, 25])
def test_duplicates_leave_the_fit_and_the_landmarks_together(landmarks, monkeypatch):
    for name, value in {"EXACT_ROWS": landmarks, "LANDMARKS": landmarks, "WORK": 0}.items():
        monkeypatch.setattr(solver, name, value)
    rng, x = np.random.default_rng(0), X[:60]
    targets, ridge, sets = np.eye(4)[Y[:60]], rng.uniform(0.1, 1, 60), rng.integers(30, size=60)
    points = Points(x, sparse.csr_array((60, 0)))
    basis, _, batches = solver.solve(solver.Problem(points, sparse.csr_array(targets), ridge, sets))
    found = {row: own for batch in batches for row, own in zip(*batch, strict=True)}
    gram, is_basis = rbf_kernel(x, gamma=1), cdist(x, x[basis]).min(axis=1) == 0
    assert is_basis.sum() == landmarks
    for row in range(60):
        stay = sets != sets[row]
        k = gram[stay][:, stay & is_basis]
        system = k.T @ (k / ridge[stay, None]) + k[is_basis[stay]]
        weights = np.linalg.solve(system, k.T @ (targets / ridge[:, None])[stay])
        np.testing.assert_allclose(found[row], gram[row, stay & is_basis] @ weights, atol=1e-4)


def test_outputs_are_not_evened_out_where_that_costs_accuracy():
    labels = np.repeat([0, 1], [200, 20])
    keys = np.arange(len(labels), dtype=np.uint64)
    examples = Examples(Features(X[:0], None, None), labels, keys, keys, 2)

    def divisors_if(second_output_of_first_class):
        outputs = np.where(labels[:, None], [0.0, 0.1], [1.0, second_output_of_first_class])
        return scales.evened_out(examples, outputs)[0]

    assert divisors_if(0.1)[1] < 0.5
    assert divisors_if(0.6).tolist() == [1, 1]
