"""The NoveltyTask's metrics and its rules of feedback, with no model involved."""

import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from jnovelty.core.inputs import as_labelled
from jnovelty.protocols.novelty_task import protocol, scoring, task

FIGURES = ("precision", "recall", "f1")


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 6)), max_size=60))
def test_figures_agree_with_scikit_learn(pairs):
    truth, predicted = np.array([*pairs, (0, 6), (5, 0)]).T
    ours = scoring.by_group(scoring.per_class(truth, predicted, 7), np.arange(7) >= 3)
    present = np.unique(truth)
    groups = {"known": present[present < 3], "novel": present[present >= 3], "overall": present}
    for name, labels in groups.items():
        p, r, f1, _ = metrics.precision_recall_fscore_support(
            truth, predicted, labels=labels, average="macro", zero_division=0
        )
        of_means = 2 * p * r / (p + r) if p + r else 0
        expected = {"precision": p, "recall": r, "f1": of_means, "macro_f1": f1}
        assert ours[name] == pytest.approx(expected)


def test_a_row_of_the_papers_first_table():
    classes = scoring.PerClass(
        np.full(200, 500), np.repeat([0.7392, 0.8608], 100), np.repeat([0.8911, 0.64], 100)
    )
    figures = scoring.by_group(classes, np.arange(200) >= 100)
    row = [100 * group[name] for group in figures.values() for name in FIGURES]
    published = [73.92, 89.11, 80.81, 86.08, 64.00, 73.42, 80.00, 76.55, 78.24]
    assert row == pytest.approx(published, abs=0.006)


def test_area_is_a_curves_mean_height():
    budgets, values = [1000, 2000, 6000], [0.2, 0.6, 0.7]
    assert scoring.area(budgets, values) == pytest.approx(metrics.auc(budgets, values) / 5000)
    assert scoring.area([1000], [0.2]) is None


@pytest.fixture(scope="module")
def data():
    parts = [(range(10), 5, 0), (range(20), 10, 1), (range(20), 5, 2)]
    return task.checked(*(as_labelled(*toy.blobs(*part, width=20), "rows") for part in parts))


def test_flagging_everything_scores_badly(data):
    truth = data.numbered(data.detection.labels)
    found = protocol.detection(data, 1.0 * data.is_novel, truth % 10, [0, 100, 200], seed=0)
    nothing, *_, exactly, everything = found["budgets"]
    assert found["auc"] == protocol.detection(data, 1.0 * data.is_novel, truth % 10, [], 0)["auc"]
    assert found["auroc"] == found["known_accuracy"] == exactly["overall"]["f1"] == 1
    assert everything["known"]["f1"] == nothing["novel"]["f1"] == 0
    assert everything["novel"]["recall"] == 1
    assert everything["overall"]["f1"] == pytest.approx(2 / 3 / 11)


@given(st.integers(0, 200), st.integers(0, 9))
def test_feedback_is_the_flagged_novel_rows(data, budget, seed):
    novelty = np.random.default_rng(seed).integers(0, 5, 200).astype(float)
    flags = protocol.flagged(novelty, budget, seed)
    assert flags.sum() == budget
    assert novelty[flags].min(initial=9) >= novelty[~flags].max(initial=-1)
    assert protocol.flagged(novelty, budget + 1, seed)[flags].all()
    rows, labels = protocol.feedback(data, flags)
    earned = [row for row in range(200) if flags[row] and int(data.detection.labels[row]) >= 10]
    assert (rows.tolist(), labels.tolist()) == (earned, data.detection.labels[earned].tolist())


def test_ties_do_not_follow_a_file_that_is_grouped_by_class(data):
    flags = protocol.flagged(np.zeros(200), 60, seed=0)
    assert len(set(data.detection.labels[flags])) >= 17


def test_budgets_default_to_tenths_of_the_novel_rows(data):
    plan = protocol.make_plan(data, ["knn", "knn"], [], ["instant"], [])
    assert plan.budgets == tuple(range(10, 101, 10))
    assert plan.methods == plan.feedback_methods == ("knn",)
