import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import jnovelty

label = st.sampled_from(["a", "b", "c", None])


def test_six_rows_worked_out_by_hand():
    figures = jnovelty.open_set_metrics(
        ["a", "a", "b", "b", None, None],
        ["a", None, "b", "a", None, "b"],
        [0.1, 0.8, 0.2, 0.4, 0.8, 0.4],
    )
    assert figures["auroc"] == (3.5 + 2.5) / 8
    assert figures["false_alarm_rate"] == 1 / 4
    assert [figures[name] for name in ("accuracy", "macro_f1", "known_f1", "novel_f1")] == [0.5] * 4
    assert figures["per_class"]["a"] == {
        "rows": 2,
        "precision": 0.5,
        "recall": 0.5,
        "f1": 0.5,
        "false_alarms": 1,
        "false_alarm_rate": 0.5,
    }


def test_undefined_figures_are_none():
    known = jnovelty.open_set_metrics(["a"], ["a"], [0.1])
    assert (known["auroc"], known["novel_f1"], known["novel_recall"]) == (None, None, None)
    novel = jnovelty.open_set_metrics([None], [None], [0.1])
    assert (novel["auroc"], novel["known_f1"], novel["false_alarm_rate"]) == (None, None, None)


@given(st.lists(st.tuples(label, label, st.integers(0, 4)), min_size=1, max_size=40))
def test_agreement_with_scikit_learn(rows):
    truth, guesses, scores = zip(*rows, strict=True)
    figures = jnovelty.open_set_metrics(truth, guesses, scores)
    y, predicted = ([name or "novel" for name in names] for names in (truth, guesses))
    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(y, predicted))
    present = {*y, *predicted}
    for name, classes in (
        ("macro_f1", present),
        ("known_f1", present - {"novel"}),
        ("novel_f1", present & {"novel"}),
    ):
        expected = (
            metrics.f1_score(y, predicted, labels=sorted(classes), average="macro")
            if classes
            else None
        )
        assert figures[name] == pytest.approx(expected)
    novel = [name is None for name in truth]
    expected = metrics.roc_auc_score(novel, scores) if len(set(novel)) == 2 else None
    assert figures["auroc"] == pytest.approx(expected)


def test_numbers_against_strings_are_refused():
    with pytest.raises(jnovelty.InputError, match="nothing would match"):
        jnovelty.open_set_metrics([1, None], ["1", None])
