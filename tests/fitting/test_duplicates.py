import numpy as np
import pytest
import toy

import jnovelty
from jnovelty.core.inputs import fingerprints
from jnovelty.core.rows import Reading
from jnovelty.detectors.kernel import ridge
from jnovelty.fitting import duplicates


def sets(texts, labels=None):
    texts = np.array(texts, object)
    keys = fingerprints(texts)
    reading = Reading(texts, texts, texts, keys, keys, None, None, None)
    found = duplicates.find(reading, np.array(labels or [0] * len(texts))).tolist()
    return [found.index(key) for key in found]


def test_numbers_case_and_punctuation_do_not_tell_texts_apart():
    texts = ["INC0042: my card is lost", "inc7 - My card is lost!", "where is my card", "🙂", "🎉"]
    assert sets([*texts, "工单12我的卡丢了", "工单977我的卡丢了"]) == [0, 0, 2, 3, 4, 5, 5]
    assert sets(texts[:2], [0, 1]) == [0, 1]


def test_what_a_whole_class_shares_makes_no_duplicates():
    footer = " ".join(f"legal{letter} word{letter}" for letter in "abcdefghijklmnopqrst")
    texts = [f"{text} {footer}" for text in toy.mixed(["fruit"], 40)[0]]
    assert len(set(sets(texts))) >= 38
    assert len(set(sets([f"error {code}" for code in range(40)]))) == 40


def test_twins_are_found_in_a_class_of_many_blocks():
    rng, letters = np.random.default_rng(0), list("abcdefghij")
    texts = [" ".join(map("".join, rng.choice(letters, (8, 3)))) for _ in range(3000)]
    found = np.array(sets([*texts, *(f"re {text}" for text in texts)]))
    assert np.mean(found[:3000] == found[3000:]) > 0.95


def test_the_rate_holds_with_every_vector_nearly_twice():
    vectors, labels = toy.blobs(range(4), 150, width=32, spread=0.2)
    twins = vectors + np.random.default_rng(1).normal(0, 0.01, vectors.shape)
    model = jnovelty.train(np.r_[vectors, twins], np.r_[labels, labels], config=toy.QUICK)
    assert model.info()["calibration_rows"] == {"kernel": 600}
    known = toy.blobs(range(4), 500, 2, width=32, spread=0.2)[0]
    assert model.detect(known).novel.mean() == pytest.approx(0.1, abs=0.03)


def test_validation_rows_that_repeat_the_training_rows_get_a_warning(config):
    texts, labels = toy.mixed(toy.OLD, 20)
    with pytest.warns(jnovelty.JnoveltyWarning, match="100% of the rows nearly repeat"):
        jnovelty.train(texts, labels, validation=([f"{t}." for t in texts], labels), config=config)


@pytest.mark.parametrize("method", ["maxprob", "energy", "knn", "euclid-embedding"])
def test_a_ticket_that_was_trained_fifty_times_is_known(method, config):
    texts, labels = toy.texts(toy.OLD, 30)
    model = jnovelty.train(
        texts + ["oak gold owl"] * 50, labels + ["fruit"] * 50, config=config, methods=[method]
    )
    model.save("model")
    found = jnovelty.load("model").detect(["Oak gold owl", "oak gold hawk"], false_alarm_rate=0.2)
    assert found.prediction[0] == "fruit"
    assert found.score[0] < found.score[1]


def test_every_class_has_a_landmark(monkeypatch):
    for name, value in {"EXACT_ROWS": 100, "LANDMARKS": 40, "WORK": 0}.items():
        monkeypatch.setattr(ridge, name, value)
    vectors, labels = toy.blobs(range(60), 3, width=64, spread=0.01)
    model = jnovelty.train(vectors, labels, config=toy.QUICK)
    assert model.evaluate(*toy.blobs(range(60), 2, 1, width=64, spread=0.01))["accuracy"] == 1
