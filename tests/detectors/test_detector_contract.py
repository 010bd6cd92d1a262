"""What every detector in the table promises. Listing a new one is enough to cover it."""

import numpy as np
import pytest
import toy

import jnovelty
from jnovelty import detectors
from jnovelty.core.config import load_config
from jnovelty.core.inputs import fingerprints
from jnovelty.detectors.base import Examples, Features, in_blocks
from jnovelty.detectors.interface import OutputDetector

DETECTORS = {name: detectors.built_in(name) for name in detectors.names()}
EVERY = pytest.mark.parametrize("method", DETECTORS)
# These train a network in every test on arrays, each time with other shapes to compile.
TRAINED = ("placeholder", "fewshot", "doc", "doc-half", "adb", "odist", "l2ac")
ON_ARRAYS = pytest.mark.parametrize(
    "method",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name in TRAINED else [])
        for name, detector in DETECTORS.items()
        if {"texts", "names"}.isdisjoint(detector.needs)
    ],
)
TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}


def features(vectors, classes=4, scale=1.0):
    """With the logits of a network that knows the first classes."""
    return {"embeddings": vectors * scale, "logits": 6 * vectors[:, :classes]}


def fitted(method, scale=1.0):
    vectors, labels = toy.blobs(range(4), 50)
    return jnovelty.fit_detector(method, labels, **features(vectors, scale=scale))


@ON_ARRAYS
def test_higher_is_more_novel_at_any_scale(method):
    vectors, labels = toy.blobs(range(6), 60, seed=1)
    rankings = []
    for scale in (0.001, 1.0, 1000.0):
        scores, nearest = jnovelty.score_detector(
            fitted(method, scale), **features(vectors, scale=scale)
        )
        area = jnovelty.auroc(labels >= 4, scores)
        least, most = (0.4, 0.6) if method == "random" else (0.99, 1)
        assert least < area <= most
        np.testing.assert_array_equal(nearest[labels < 4], labels[labels < 4])
        rankings.append(np.argsort(np.argsort(scores)))
    assert np.ptp(rankings, axis=0).max() <= 1  # rounding may swap two neighbours


@ON_ARRAYS
def test_extreme_rows_score_finitely(method):
    logits = np.array([[1000, -1000, 0, 0], [0, 0, 0, 0], [-1000] * 4])
    embeddings = np.array([[0.0] * 12, [1000.0] * 12, [-1e-20] * 12])
    scores, nearest = jnovelty.score_detector(fitted(method), embeddings=embeddings, logits=logits)
    assert np.isfinite(scores).all()
    assert set(nearest) <= {0, 1, 2, 3}


@ON_ARRAYS
def test_six_rows_in_768_dimensions(method):
    vectors, labels = toy.blobs(range(2), 3, width=768, spread=0.01)
    vectors[:, 5] = 0.5
    state = jnovelty.fit_detector(method, labels, **features(vectors, 2))
    probes = np.stack([vectors[0] + 0.001, np.eye(768)[100] * 10])
    (near, far), _ = jnovelty.score_detector(state, **features(probes, 2))
    assert np.isfinite([near, far]).all()
    assert method == "random" or near < far


@ON_ARRAYS
def test_identical_rows(method):
    state = jnovelty.fit_detector(method, [0, 1] * 5, **features(np.ones((10, 3)), 2))
    scores, _ = jnovelty.score_detector(state, **features(np.eye(3), 2))
    assert np.isfinite(scores).all()


@ON_ARRAYS
def test_the_nearest_class_has_the_best_output(method):
    vectors, labels = toy.blobs([2, 0, 3, 1], 20)  # a pool numbers these classes otherwise
    copies = fingerprints(vectors)
    rows = Features(**features(vectors), ids=copies.astype(np.uint32))
    resolved = detectors.resolve(method, {"embeddings", "logits", "ids"})
    state = resolved.fit(Examples(rows, labels, copies, copies, 4), load_config().detectors, 0)
    prediction = resolved.predict(state, rows, with_outputs=True)
    assert (prediction.outputs is not None) == resolved.ranks_classes
    assert resolved.predict(state, rows).outputs is None
    if isinstance(resolved.detector, OutputDetector):
        outputs = in_blocks(resolved.detector.predict, state, rows).outputs
        np.testing.assert_array_equal(outputs.argmax(axis=1), prediction.nearest)


@EVERY
def test_no_rows(method, model):
    assert len(model.detect([], method)) == 0


@EVERY
def test_unmet_need(method):
    with pytest.raises(jnovelty.InputError, match=f"needs {DETECTORS[method].needs[0]}"):
        jnovelty.fit_detector(method, [0, 1])


@EVERY
def test_a_text_scores_the_same_in_any_batch(method, model):
    texts = toy.texts(toy.TOPICS, 11, seed=2)[0]
    expected = model.detect(texts, method)
    variants = [
        model.detect(texts[::-1], method).score[::-1],
        model.detect([*texts, "oak gold " * 250], method).score[:-1],
    ]
    for size in (1, 7, 64):
        batches = (texts[start : start + size] for start in range(0, len(texts), size))
        variants.append(np.concatenate([model.detect(batch, method).score for batch in batches]))
    for scores in variants:
        np.testing.assert_allclose(scores, expected.score, **TOLERANCE)


@pytest.fixture(scope="module")
def reordered():
    vectors, labels = toy.blobs(range(4), 50)
    order = np.random.default_rng(0).permutation(len(labels))
    return jnovelty.train(vectors[order], 9 - labels[order], config=toy.QUICK)


@ON_ARRAYS
def test_row_order_and_class_names_do_not_matter(method, vector_model, reordered):
    probes = toy.blobs(range(6), 10, seed=1)[0]
    first, second = vector_model.detect(probes, method), reordered.detect(probes, method)
    np.testing.assert_allclose(first.score, second.score, **TOLERANCE)
    assert [9 - int(name) for name in first.nearest] == [int(name) for name in second.nearest]


@ON_ARRAYS
def test_saving_changes_nothing(method):
    model = jnovelty.train(*toy.blobs(range(4), 30), config=toy.QUICK, methods=[method])
    model = model.accommodate(*toy.blobs([4], 5))
    model.save("model")
    pairs = [(model, jnovelty.load("model"))]
    pairs.append(tuple(each.accommodate(*toy.blobs([5], 5)) for each in pairs[0]))
    probes = toy.blobs(range(7), 10, seed=1)[0]
    for kept, loaded in pairs:
        for field in ("score", "p_value", "prediction", "nearest"):
            np.testing.assert_array_equal(
                getattr(kept.detect(probes), field), getattr(loaded.detect(probes), field)
            )


@EVERY
def test_meaningless_text(method, model):
    texts = ["", "   ", "fgergq", "🙂", "ᚠᚢᚦᚨᚱᚲ"]
    with pytest.warns(jnovelty.JnoveltyWarning, match="5 texts empty or with no word"):
        found = model.detect(texts, method)
    assert np.isfinite(found.score).all()
    assert found.novel.all()
    assert (found.p_value <= 0.1).all()


@pytest.fixture(scope="module")
def many_splits():
    """Overlapping classes. The feedback is picked for looking novel, as it is in use."""
    models = []
    for seed in range(30):
        before = jnovelty.train(
            *toy.blobs(range(4), 80, seed, spread=0.3), config=toy.QUICK, seed=seed
        )
        pool, labels = toy.blobs(range(5), 30, seed + 100, spread=0.3)
        flagged = before.detect(pool, false_alarm_rate=0.2).novel
        models.append((before, before.accommodate(pool[flagged], labels[flagged])))
    return models


@pytest.mark.parametrize("rate", [0.05, 0.1])
@ON_ARRAYS
def test_false_alarm_rate_holds_before_and_after_accommodating(method, rate, many_splits):
    rates = []
    for seed, pair in enumerate(many_splits[: 8 if method == "l2ac" else None]):  # slow to fit
        known = toy.blobs(range(4), 64, seed + 200, spread=0.3)[0]
        rates.append(
            [each.detect(known, method, false_alarm_rate=rate).novel.mean() for each in pair]
        )
    mean, error = np.mean(rates, axis=0), np.std(rates, axis=0, ddof=1) / np.sqrt(len(rates))
    assert (mean <= rate + 3 * error).all()
    assert (mean >= rate / 3).all()  # and not by flagging nothing
