"""A model past the exact solve: float32 where it is safe, and a kept fit that feedback corrects."""

import numpy as np
import pytest
import toy
from helpers import spy
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import jnovelty
from jnovelty.detectors.kernel import correction, ridge
from jnovelty.detectors.kernel.points import Points, gram, weighted_sums
from jnovelty.fitting import plan
from jnovelty.runtime import user_cache

FEEDBACK = toy.mixed(["tree", "fruit"], 15, seed=1)
TEST = toy.mixed(toy.TOPICS, 30, seed=2)[0]


@pytest.fixture(autouse=True)
def few_landmarks(monkeypatch):
    for name, value in {"EXACT_ROWS": 250, "LANDMARKS": 150, "WORK": 0}.items():
        monkeypatch.setattr(ridge, name, value)
    monkeypatch.setattr(correction, "_MOVED_ROWS", 40)
    monkeypatch.setattr(correction, "_SPREAD_ROWS", 40)


@pytest.fixture
def large(config):
    return jnovelty.train(*toy.mixed(toy.OLD, 100), config=config, clean="none")


def kept_fits():
    return sorted(path.name for path in (user_cache.root() / "cores").glob("*"))


def problem_of(width, rows=600):
    """The last 40 rows are of a class of their own, and the first few have a very small ridge."""
    rng = np.random.default_rng(0)
    labels = np.append(rng.integers(3, size=rows - 40), [3] * 40)
    x = 0.7 * np.eye(max(width, 4))[labels, :width] + rng.normal(0, width**-0.5, (rows, width))
    points = Points(x.astype(np.float32), sparse.csr_array((rows, 0), dtype=np.float32))
    ridges = np.where(np.arange(rows) < 4, 0.005, 0.3)
    return ridge.Problem(
        points, sparse.csr_array(np.eye(4)[labels]), ridges, rng.integers(2 * rows, size=rows)
    )


def outputs(problem, solution):
    """Each row's outputs, and those had it been left out."""
    left_out = np.empty(problem.targets.shape)
    for rows, batch in solution.left_out:
        left_out[rows] = batch
    return gram(problem.points, problem.points.take(solution.basis)) @ solution.weights, left_out


def test_the_kernel_sums_common_terms_rare_terms_and_features():
    rng = np.random.default_rng(0)
    bags = rng.random((90, 40)) * (rng.random((90, 40)) < np.linspace(0, 0.15, 40))
    x, linear, weights = rng.normal(size=(90, 3)), rng.normal(size=(90, 2)), rng.random((60, 4))
    points = Points(x, sparse.csr_array(bags), linear)
    expected = (rbf_kernel(x, gamma=1) + bags @ bags.T + linear @ linear.T)[:, :60]
    np.testing.assert_allclose(gram(points, points.take(slice(60))), expected, atol=1e-12)
    sums = weighted_sums(points, points.take(slice(60)), weights)
    np.testing.assert_allclose(sums, expected @ weights, atol=1e-10)


def test_float32_gives_what_float64_does(monkeypatch):
    problem = problem_of(width=48)
    precise = outputs(problem, ridge.solve(problem))
    monkeypatch.setattr(ridge, "_FLOAT32_WORK", 0)
    quick = ridge.solve(problem)
    assert quick.weights.dtype == np.float32
    np.testing.assert_allclose(outputs(problem, quick), precise, atol=5e-3)


def test_float64_takes_over_where_rounding_breaks_the_system(monkeypatch):
    problem = problem_of(width=1)._replace(ridge=np.full(600, 1e-4))
    precise = ridge.solve(problem)
    monkeypatch.setattr(ridge, "_FLOAT32_WORK", 0)
    np.testing.assert_array_equal(ridge.solve(problem).weights, precise.weights)


def test_a_correction_that_every_row_holds_down_is_the_exact_solve(monkeypatch):
    problem, core = problem_of(width=48), np.arange(600) < 560
    monkeypatch.setattr(ridge, "EXACT_ROWS", 600)
    monkeypatch.setattr(ridge, "LANDMARKS", 600)
    monkeypatch.setattr(correction, "_MOVED_ROWS", 600)
    fitted, left_out = outputs(problem, correction.solve(problem, core))
    exact_fitted, exact_left_out = outputs(problem, ridge.solve(problem))
    np.testing.assert_allclose(fitted, exact_fitted, atol=1e-3)
    # A row of the core that is left out has still helped to set the later rows' errors.
    is_alone = ~np.isin(problem.duplicates, problem.duplicates[core])
    np.testing.assert_allclose(left_out[is_alone], exact_left_out[is_alone], atol=1e-3)
    assert np.abs(left_out - exact_left_out).mean() < 0.003


def test_a_correction_is_as_near_the_exact_solve_as_new_landmarks_are(monkeypatch):
    problem, core = problem_of(width=48), np.arange(600) < 560
    corrected = outputs(problem, correction.solve(problem, core))
    whole = outputs(problem, ridge.solve(problem))
    monkeypatch.setattr(ridge, "EXACT_ROWS", 600)
    exact = np.array(outputs(problem, ridge.solve(problem)))
    assert np.abs(corrected - exact).mean() < 1.1 * np.abs(whole - exact).mean()


def test_feedback_reuses_the_kept_fit_and_that_changes_no_answer(large, monkeypatch, tmp_path):
    texts, labels = FEEDBACK
    copy = large.rows()[0]
    feedback = [*texts, copy["text"], copy["text"].upper()], [*labels, *[copy["label"]] * 2]
    fits = spy(monkeypatch, ridge, "fit_landmarks")
    kept = large.accommodate(*feedback).calibrate(*toy.mixed(toy.OLD, 10, seed=3))
    assert not fits
    assert kept.detect(toy.texts(["tree"], 5, seed=4)[0]).nearest.tolist() == ["tree"] * 5

    (tmp_path / "file").touch()
    monkeypatch.setenv("JNOVELTY_CACHE", str(tmp_path / "file"))  # so no cache can be had
    afresh = large.accommodate(*feedback).calibrate(*toy.mixed(toy.OLD, 10, seed=3))
    assert len(fits) == 2
    for field in ("score", "p_value", "probability"):
        found = (getattr(model.detect(TEST), field) for model in (kept, afresh))
        np.testing.assert_array_equal(*found)


def test_the_latest_changes_join_the_core_once_they_are_many(large, monkeypatch):
    monkeypatch.setattr(plan, "MOST_LATER", 40)
    model, core_sizes = large, []
    for seed in (1, 2, 3):
        model = model.accommodate(*toy.mixed(["tree"], 30, seed=seed))
        state = model._state
        core_sizes.append(plan.plan_rows(state, state.method()).core.sum() - len(large.rows()))
    assert core_sizes == [0, 60, 60]


def test_new_words_leave_the_core_as_it_was_read_until_it_changes(config):
    texts, labels = toy.mixed(toy.OLD, 100)
    typo = f"{texts[0]} sycamroe"
    model = jnovelty.train([typo, *texts[1:]], labels, config=config, clean="none")
    grown = model.accommodate([f"{tree} sycamore" for tree in ("oak", "elm", "ash")], ["tree"] * 3)
    assert typo in grown._state.rows.inputs
    assert f"{texts[0]} sycamore" in grown.forget(texts=[texts[1]])._state.rows.inputs


def test_the_kept_fit_goes_with_what_is_forgotten(large):
    [before] = kept_fits()
    first, second = (row["text"] for row in large.rows()[:2])
    smaller = large.forget(texts=[first])
    assert before not in kept_fits()
    smaller.save("model")
    smaller.forget(texts=[second], purge=True).save("model")
    assert not kept_fits()
