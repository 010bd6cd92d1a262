"""A few more labels cost no whole refit, and give nearly the same model."""

import numpy as np
import pytest
import toy
from helpers import spy
from scipy import linalg, sparse

import jnovelty
from jnovelty.detectors.base import KernelCache
from jnovelty.detectors.kernel import extension, ridge
from jnovelty.detectors.kernel.points import Points, gram
from jnovelty.fitting import heads, plan


@pytest.fixture(scope="module")
def large(config):
    return jnovelty.train(*toy.mixed(toy.OLD, 340), config=config)


@pytest.mark.parametrize(("least", "tolerance"), [(1e-3, 1e-8), (2e-3, 1e-3)])
def test_the_extension_solves_the_same_system(least, tolerance):
    rng = np.random.default_rng(0)
    (x, y), bags = toy.blobs(range(4), 150, spread=0.2), sparse.random_array((600, 40), rng=rng)
    targets, duplicates = sparse.csr_array(np.eye(4)[y]), rng.integers(500, size=600)
    problem = ridge.Problem(
        Points(x.astype(float), bags.tocsr()), targets, np.full(600, least), duplicates
    )

    def outputs(solution):
        basis, weights, left_out = solution
        found = np.empty((600, 4))
        for rows, own in left_out:
            found[rows] = own
        return gram(problem.points, problem.points.take(basis)) @ weights, found

    quick = extension.solve(problem, rng.random(600) < 0.9, KernelCache())
    np.testing.assert_allclose(outputs(quick), outputs(ridge.solve(problem)), atol=tolerance)


def test_an_update_stays_near_a_whole_refit(large, monkeypatch):
    feedback, test = toy.mixed(["tree", "fruit"], 40, seed=1), toy.mixed(toy.TOPICS, 100, seed=2)[0]
    calls = spy(monkeypatch, extension, "solve")
    quick = large.accommodate(*feedback).detect(test)
    monkeypatch.setattr(plan, "QUICK_FROM", 10**6)
    whole = large.accommodate(*feedback).detect(test)
    assert len(calls) == 1
    assert np.abs(quick.score - whole.score).mean() < 0.01
    assert np.abs(quick.score - whole.score).max() < 0.05
    assert (quick.prediction == whole.prediction).mean() > 0.98


def test_later_rounds_reuse_the_factor_and_that_changes_no_answer(large, monkeypatch):
    first, second = toy.mixed(["tree"], 10, seed=1), toy.mixed(["bird"], 10, seed=1)
    model, test = large.accommodate(*first), toy.mixed(toy.TOPICS, 20, seed=2)[0]
    model.save("model")
    factored = spy(monkeypatch, linalg, "cholesky")
    kept = model.accommodate(*second)
    assert not factored
    afresh = jnovelty.load("model").accommodate(*second)
    sample_rows = 1000  # on which each mix is tried again
    assert [len(system) for (system,) in factored] == [*[sample_rows] * 4, len(large.rows())]
    np.testing.assert_array_equal(kept.detect(test).score, afresh.detect(test).score)


def test_the_head_is_trained_only_when_something_needs_it(model, monkeypatch):
    trained = spy(monkeypatch, heads, "train_head")
    grown = model.accommodate(*toy.texts(["tree"], 10), max_drop=0.1)
    texts, labels = toy.texts([*toy.OLD, "tree"], 5, seed=1)
    assert grown.detect(texts, top=2).nearest.tolist() == labels
    assert not trained
    assert grown.detect(texts, "maxprob").nearest.tolist() == labels
    assert grown.info()["history"][-1]["old_class_accuracy"]["head"]["after"] == 1
    assert len(trained) == 1
