import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import jnovelty
from jnovelty.core import sampling
from jnovelty.inference import rules

tied_scores = st.lists(st.integers(-3, 3).map(float), min_size=2, max_size=40)


@given(tied_scores, tied_scores)
def test_p_value_counts_the_scores_at_least_as_high(scores, known):
    expected = [(1 + sum(other >= score for other in known)) / (len(known) + 1) for score in scores]
    assert jnovelty.p_values(scores, known).tolist() == expected


@given(tied_scores, st.floats(0.01, 0.99))
def test_rate_is_never_exceeded_whichever_text_is_the_new_one(scores, rate):
    flags = [
        jnovelty.p_values(score, np.delete(scores, i)) <= rate for i, score in enumerate(scores)
    ]
    assert np.mean(flags) <= rate


@given(tied_scores, st.integers(0, 50))
def test_budget_takes_just_the_highest(scores, budget):
    flagged = rules.within_budget(np.array(scores), budget)
    assert sorted(np.array(scores)[flagged], reverse=True) == sorted(scores, reverse=True)[:budget]


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 60)), min_size=1, max_size=120),
    st.floats(0, 0.99),
)
def test_holding_out_keeps_copies_together_and_every_class_in_training(rows, share):
    labels, groups = np.array(rows).T
    held = sampling.hold_out(labels, groups.astype(np.uint64), share, seed=0)
    assert not set(groups[held]) & set(groups[~held])
    assert set(labels[~held]) == set(labels)


def test_nan_is_never_known():
    with pytest.raises(jnovelty.InputError, match="NaN"):
        jnovelty.p_values([np.nan], [1.0])


def validated(each):
    return jnovelty.train(
        *toy.blobs(range(4), 20), validation=toy.blobs(range(4), each, 1), config=toy.QUICK
    )


def test_a_rate_that_was_asked_for_and_cannot_be_kept_is_an_error():
    with pytest.raises(
        jnovelty.InputError, match="needs 99 calibration texts, and the model has 20"
    ):
        validated(5).detect(np.eye(12), false_alarm_rate=0.01)


def test_the_default_rate_gives_way_with_a_warning():
    with pytest.warns(jnovelty.JnoveltyWarning, match=r"Using a rate of 0\.2$"):
        assert validated(1).detect(np.eye(12)[[9]]).novel.all()


def test_without_calibration_rows_p_values_are_missing_and_a_budget_works():
    model = jnovelty.train(*toy.blobs(range(2), 2), methods=["knn"], config=toy.QUICK)
    with pytest.warns(jnovelty.JnoveltyWarning, match="no score is flagged"):
        found = model.detect(np.eye(12))
    assert np.isnan(found.p_value).all()
    assert not found.novel.any()
    assert model.detect(np.eye(12), budget=10).novel.tolist() == [False] * 2 + [True] * 10


def test_tuned_embeddings_are_calibrated_on_held_out_rows_only(model, tuned):
    assert model.info()["calibration_rows"] == {"kernel": 115}  # five of 120 are near-copies
    assert tuned.info()["calibration_rows"] == {"kernel": 12}


def test_novel_classes_in_the_validation_data_change_nothing():
    training, (vectors, labels) = toy.blobs(range(4), 20), toy.blobs(range(6), 10, 1)
    junk = np.where(labels[:, None] < 4, vectors, vectors * -7)
    found = []
    for validation in (vectors, junk):
        with pytest.warns(
            jnovelty.JnoveltyWarning, match="20 rows of classes that are not trained"
        ):
            model = jnovelty.train(*training, validation=(validation, labels), config=toy.QUICK)
        found.append([model.detect(vectors, method).p_value for method in ("kernel", "maxprob")])
    np.testing.assert_array_equal(*found)


def test_validation_rows_that_are_also_trained_on_do_not_calibrate():
    training = toy.blobs(range(4), 20)
    with pytest.raises(jnovelty.InputError, match="no row is left"):
        jnovelty.train(*training, validation=training)


@pytest.mark.parametrize(
    "rule",
    [
        {"false_alarm_rate": 5},
        {"false_alarm_rate": np.nan},
        {"budget": -1},
        {"budget": 1, "false_alarm_rate": 0.1},
    ],
)
def test_impossible_rules(rule, vector_model):
    with pytest.raises(jnovelty.InputError):
        vector_model.detect(np.eye(12), **rule)


def test_texts_that_the_encoder_cannot_tell_apart_are_duplicates(config):
    texts, labels = toy.mixed(toy.OLD, 20)
    texts = [f"{text} {'the ' * 12}" for text in texts]
    variants = [text.replace("a", "á").upper() + "oak" for text in texts]
    model = jnovelty.train(texts + variants, labels * 2, config=config | {"max_tokens": 14})
    assert model.info()["calibration_rows"] == {"kernel": 60}


def test_classes_that_the_rate_does_not_cover_are_named():
    vectors, labels = toy.blobs(range(3), 20)
    with pytest.warns(jnovelty.JnoveltyWarning, match=r"no calibration text of '2' \(4.8% of"):
        jnovelty.train(vectors[:42], labels[:42], methods=["knn"], config=toy.QUICK)


@pytest.mark.parametrize(
    ("sizes", "typical"), [([100] * 3 + [5] * 9, 100), ([9000] + [200] * 5, 200), ([8, 10, 12], 10)]
)
def test_the_typical_class_size_follows_neither_many_small_classes_nor_a_huge_one(sizes, typical):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    assert sampling.relative_sizes(labels, np.arange(len(labels)))[0] == sizes[0] / typical
