"""The detectors that have a decision rule of their own, against independent references."""

import jax
import numpy as np
import pytest
import toy
from helpers import detected, refused, reported, run
from scipy import sparse, stats
from scipy.spatial import distance
from scipy.special import expit, logsumexp, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import jnovelty
from jnovelty.detectors import cbssvm, descent, l2ac, with_published_rule
from jnovelty.detectors.examples import Examples, Features

X, Y = toy.blobs(range(4), 50, spread=0.25)
PROBES = toy.blobs(range(6), 10, seed=1, spread=0.25)[0]


def fitted(method):
    detector = jnovelty.fit_detector(method, Y, embeddings=X, logits=6 * X[:, :4])
    scores = jnovelty.score_detector(detector, embeddings=PROBES, logits=6 * PROBES[:, :4])
    return {name: np.asarray(value, np.float64) for name, value in detector.state.items()}, *scores


def hidden(state, x):
    x = (x - state["centre"]) * state["scale"]
    x /= np.maximum(np.sqrt(np.mean(x**2, axis=1, keepdims=True)), 1)
    return np.maximum(x @ state["up"] + state["shift"], 0)


def test_more_epochs_raise_docs_thresholds():
    vectors, labels = toy.blobs(range(4), 250, spread=0.25)
    short, long = (
        jnovelty.fit_detector("doc", labels, embeddings=vectors, options={"doc_epochs": epochs})
        for epochs in (10, 100)
    )
    assert (long.state["thresholds"] > short.state["thresholds"]).all()


@pytest.mark.parametrize("method", ["doc", "doc-half"])
def test_doc_rejects_when_every_class_is_under_its_threshold(method):
    vectors, labels = toy.blobs(range(4), 50)
    detector = jnovelty.fit_detector(method, labels, embeddings=vectors)
    state = {name: np.asarray(value, np.float64) for name, value in detector.state.items()}
    own, new = (
        expit(hidden(state, x) @ state["kernel"] + state["offsets"]) for x in (vectors, PROBES)
    )
    deviations = np.array(
        [stats.norm.fit([*p, *(2 - p)])[1] for p in (own[labels == c, c] for c in range(4))]
    )
    cuts = 1 - 3 * deviations if method == "doc" else np.full(4, 0.5)
    assert cuts.min() >= 0.5
    np.testing.assert_allclose(expit(state["thresholds"]), cuts, atol=1e-5)
    scores, _ = jnovelty.score_detector(detector, embeddings=PROBES)
    np.testing.assert_array_equal(scores > 0, (new < cuts).all(axis=1))


def test_adb_tests_the_nearest_ball():
    state, scores, nearest = fitted("adb")
    z = hidden(state, X)
    centroids = np.array([z[label == Y].mean(axis=0) for label in range(4)])
    distances = distance.cdist(hidden(state, PROBES), centroids)
    np.testing.assert_array_equal(nearest, distances.argmin(axis=1))
    np.testing.assert_allclose(scores, distances.min(axis=1) - state["radii"][nearest], atol=1e-3)
    noisy = z * np.random.default_rng(0).binomial(1, 0.9, z.shape) / 0.9
    inside = np.linalg.norm(noisy - centroids[Y], axis=1) < state["radii"][Y]
    assert inside.mean() == pytest.approx(0.5, abs=0.06)  # where the boundary loss is level


def test_openmax_agrees_with_a_shifted_weibull_fit():
    state, scores, _ = fitted("openmax")
    known, new = (6 * x[:, :4].astype(float) for x in (X, PROBES))

    def far(v, mean):
        return np.array([distance.euclidean(a, mean) / 200 + distance.cosine(a, mean) for a in v])

    shares = np.empty_like(new)
    for label in range(4):
        v = known[(label == Y) & (known.argmax(axis=1) == label)]
        tail = np.sort(far(v, v.mean(axis=0)))[-(len(v) // 10) :]
        logs, shapes = np.log1p((tail - tail[0]) / 10_000), np.geomspace(1e4, 1e8, 40_000)
        scales = logsumexp(np.outer(shapes, logs), axis=1, b=1 / len(logs)) / shapes
        likelihood = np.log(shapes) - shapes * scales + (shapes - 1) * logs.mean()
        best = likelihood.argmax()
        weibull = stats.weibull_min(shapes[best], scale=10_000 * np.exp(scales[best]))
        with np.errstate(over="ignore"):
            shares[:, label] = weibull.cdf(far(new, v.mean(axis=0)) - tail[0] + 10_000)
    taken = new * shares * np.array([1, 0.5, 0, 0])[np.argsort(np.argsort(-new, axis=1), axis=1)]
    top = softmax(np.column_stack([new - taken, taken.sum(axis=1)]), axis=1)[:, :4].max(axis=1)
    farness = [far([v], state["means"][v.argmax()])[0] for v in new]
    np.testing.assert_allclose(
        expit(-scores), np.maximum(top, expit(-np.array(farness))), atol=2e-3
    )


def test_openmax_accepts_known_rows_among_many_classes():
    vectors, labels = toy.blobs(range(30), 100, width=32, spread=0.1)
    logits = 6 * vectors[:, :30] + 1  # the runners-up are positive, as a real head's are
    detector = jnovelty.fit_detector("openmax", labels[::2], logits=logits[::2])
    assert np.mean(jnovelty.score_detector(detector, logits=logits[1::2])[0] > 0) < 0.15


def test_the_ranker_gives_each_classes_nearest_but_not_the_text_itself():
    state = fitted("l2ac")[0]
    points, labels = state["points"][:200], state["labels"][:200]
    neighbours, classes = l2ac._ranked(state, points[[60]], np.array([1]))
    assert (classes[0, 0], sorted(classes[0])) == (1, [0, 1, 2, 3])
    for found, label in zip(neighbours[0], classes[0], strict=True):
        others = points[(labels == label) & (np.arange(200) != 60)]
        np.testing.assert_allclose(found, others[np.argsort(others @ points[60])[-5:]], atol=1e-6)


def test_the_aggregator_is_an_lstm():
    torch = pytest.importorskip("torch")
    lstm, scores = torch.nn.LSTM(1, 1).requires_grad_(False), np.linspace(0, 1, 15).reshape(5, 3)
    gates = np.random.default_rng(0).normal(0, 1, (3, 4))
    values = [*gates[:, [0, 1, 3, 2]], np.zeros(4)]
    for parameter, value in zip(lstm.parameters(), values, strict=True):
        parameter.copy_(torch.tensor(value).reshape(parameter.shape))
    expected = lstm(torch.tensor(scores[..., None], dtype=torch.float32))[0][-1, :, 0]
    np.testing.assert_allclose(l2ac._lstm(gates, scores), expected, atol=1e-5)


def test_l2ac_adds_and_removes_classes_with_no_training(monkeypatch):
    model = jnovelty.train(*toy.blobs(range(8), 30), config=toy.QUICK, methods=["l2ac"])
    monkeypatch.delattr(descent, "minimise")
    model = model.accommodate(*toy.blobs([8], 10)).forget(["0"])
    figures = model.evaluate(*toy.blobs(range(9), 20, seed=1))
    assert figures["per_class"]["8"]["recall"] > 0.7
    assert figures["auroc"] > 0.9
    with pytest.raises(AttributeError, match="minimise"):
        model.accommodate(*toy.blobs([9], 10), "retrain")


def test_the_five_similarities():
    rng = np.random.default_rng(0)
    x, c = rng.random((4, 30)) * (rng.random((4, 30)) < 0.3), rng.normal(0, 1, 30)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    expected = [
        [
            1 - distance.cosine(a, c),
            1 - np.mean(np.abs(a - c / np.linalg.norm(c))),
            1 - np.sum(np.log(1 + np.abs(a - c))),
            2 * a @ c / (a @ a + c @ c),
            a @ c / (a @ a + c @ c - a @ c),
        ]
        for a in x
    ]
    np.testing.assert_allclose(cbssvm.similarities(sparse.csr_array(x), c), expected)


def test_a_machine_is_an_svm_with_platt_scaling():
    machine = cbssvm._machine(X, Y == 0, np.random.default_rng(0), gamma=0.1)
    points = (X - X.mean(axis=0)) / X.std(axis=0)
    margins = SVC(gamma=0.1).fit(points, Y == 0).decision_function(points)[:, None]
    nearness = np.exp(-0.1 * distance.cdist(points, machine["supports"]) ** 2)
    np.testing.assert_allclose(
        nearness @ machine["weights"] + machine["offsets"],
        LogisticRegression().fit(margins, Y == 0).decision_function(margins),
        atol=1e-4,
    )


def test_cbssvm_also_compares_short_texts_with_their_means_and_takes_three_rounds():
    def rounds(padding):
        texts = np.array([f"card {word} {padding}" for word in ("lost", "fee")], object)
        rows = np.arange(2)
        examples = Examples(Features(None, None, None, texts=texts), rows, rows, rows, 2)
        return cbssvm._rounds(cbssvm.CbsSvm().fit(examples, None, jax.random.key(0)))

    short, long = rounds(""), rounds(" ".join(f"w{number}" for number in range(60)))
    assert (len(short), len(long)) == (3, 1)
    assert "word_means" not in long[0]
    [found] = next(cbssvm._similarities_by_class(short[2], np.array(["card"], object)))
    rarity = 1 + np.log(3 / 2)  # of "lost", beside 1 for "card"
    # The cosines to the centres of words and of pairs, which lack the shared word, and to the mean.
    np.testing.assert_allclose(found[::5], [0, 0, 1 / np.hypot(1, rarity)])


def test_cbssvm_through_the_loop(files):
    run("train", "old.csv", "--config", "quick.yaml", "--method", "cbssvm")
    figures = reported("evaluate", "test.csv", "--published-rule")
    assert (figures["auroc"], figures["closed_set_accuracy"], figures["novel_recall"]) == (1, 1, 1)
    run("accommodate", "new.csv")
    assert reported("evaluate", "test.csv")["closed_set_accuracy"] == 1


def test_cbssvm_on_long_texts_of_rare_words(config):
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 3001)

    def written(classes, each):
        labels = np.repeat(range(classes), each)
        words = rng.choice(3000, (len(labels), 100), p=shares / shares.sum())
        starts = rng.choice(toy.FILLERS, (len(labels), 10))  # so that the toy tokens differ
        words[:, :15] += 3000 * (1 + labels[:, None])
        return [
            " ".join([*starts[row], *(f"w{w}" for w in text)]) for row, text in enumerate(words)
        ], labels

    model = jnovelty.train(*written(4, 60), config=config, methods=["cbssvm"])
    figures = model.evaluate(*written(6, 20))
    assert figures["closed_set_accuracy"] > 0.9
    assert figures["auroc"] > 0.8


def test_cbssvm_with_one_text_a_class_and_no_words(config):
    model = jnovelty.train(["a", "oak"], ["x", "y"], config=config, methods=["cbssvm"])
    assert np.isfinite(model.detect(["a", "elm ash"], budget=1).score).all()
    with pytest.raises(jnovelty.InputError, match="'cbssvm' needs texts"):
        jnovelty.train(X, Y, methods=["cbssvm"])


@pytest.mark.parametrize("method", with_published_rule())
def test_a_published_rule_rejects_scores_above_zero(model, method):
    texts, labels = toy.texts(toy.TOPICS, 20, seed=1)
    found = model.detect(texts, method, published_rule=True)
    np.testing.assert_array_equal(found.novel, found.score > 0)
    known = np.isin(labels, toy.OLD)
    if method != "zeroshot":  # which reads the classes' names, unknown to the toy encoder
        assert found.novel[known].mean() < min(0.35, found.novel[~known].mean())


def test_the_published_rule_on_the_command_line(saved):
    rows = detected("test.csv", "--method", "adb", "--published-rule")
    assert [row["novel"] for row in rows] == [row["score"] > 0 for row in rows]
    assert "kernel has no published rule" in refused("detect", "test.csv", "--published-rule")
    assert "no budget" in refused("detect", "test.csv", "--published-rule", "--budget", 3)
