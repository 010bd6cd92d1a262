"""The plan of rows says who teaches, who is left out and who calibrates."""

import pickle

import numpy as np
import pytest
import toy

import jnovelty
from jnovelty.core.rows import Role
from jnovelty.fitting.plan import plan_rows


@pytest.fixture(scope="module")
def served():
    """Classes 0 to 2, rows of 3 out of scope, feedback of 4, an audit with 5, and traffic."""
    model = jnovelty.train(*toy.blobs(range(4), 30), config=toy.QUICK, out_of_scope=3)
    model = model.accommodate(*toy.blobs([4], 10, seed=1))
    model = model.calibrate(*toy.blobs([0, 1, 2, 5], 10, seed=2))
    return model.adapt(toy.blobs(range(7), 20, seed=3)[0], force=True)._state


def kinds(model, mask):
    """The pairs of a role and a label among the marked rows."""
    rows = model.rows.take(mask)
    return {(Role(role).name.lower(), y) for role, y in zip(rows.roles, rows.labels, strict=True)}


def test_kernel_learns_from_every_label_and_scores_each_row_without_it(served):
    plan = plan_rows(served, served.method("kernel"))
    is_traffic = served.rows.of_role(Role.TRAFFIC)
    np.testing.assert_array_equal([plan.taught, plan.left_out], [~is_traffic, ~is_traffic])
    np.testing.assert_array_equal(plan.traffic, is_traffic)
    assert kinds(served, plan.calibrating) == {("audit", "0"), ("audit", "1"), ("audit", "2")}
    assert plan.audited.sum() == 40


def test_a_detector_that_cannot_leave_rows_out_is_not_taught_those_that_calibrate(served):
    plan = plan_rows(served, served.method("maxprob"))
    assert kinds(served, plan.taught) == {*(("train", y) for y in "012"), ("feedback", "4")}
    assert not (plan.left_out.any() or plan.traffic.any())
    assert not (plan.taught & (plan.calibrating | served.rows.held_out)).any()
    assert not (plan.calibrating & ~plan.scored).any()


def test_with_no_audit_the_training_rows_calibrate_and_the_feedback_does_not(vector_model):
    model = vector_model.accommodate(*toy.blobs([4], 10, seed=1))._state
    for method, count in (("kernel", 200), ("maxprob", 20)):
        calibrating = plan_rows(model, model.method(method)).calibrating
        assert kinds(model, calibrating) == {("train", y) for y in "0123"}
        assert calibrating.sum() == count


def test_each_calibration_score_keeps_its_class():
    tight, loose = toy.blobs([0], 60, spread=0.02), toy.blobs([1], 40, spread=0.4)
    model = jnovelty.train(*map(np.concatenate, zip(tight, loose, strict=True)), config=toy.QUICK)
    model.save("model")
    calibration = jnovelty.load("model")._state.default_detector.calibration
    assert np.bincount(calibration.classes).tolist() == [60, 40]
    assert calibration.classes[-10:].tolist() == [1] * 10  # the most novel


def test_models_share_no_cache_and_a_pickle_has_none(config):
    first = jnovelty.train(*toy.mixed(toy.OLD, 340), config=config)
    second = first.accommodate(*toy.mixed(["tree"], 10, seed=1))
    assert vars(first._refit_cache.kernel) == vars(type(first._refit_cache.kernel)())
    assert any(value is not None for value in vars(second._refit_cache.kernel).values())
    pickled = pickle.dumps(second)
    assert b"Cache" not in pickled
    probes = toy.mixed(toy.TOPICS, 5, seed=2)[0]
    np.testing.assert_array_equal(
        pickle.loads(pickled).detect(probes).score, second.detect(probes).score
    )
