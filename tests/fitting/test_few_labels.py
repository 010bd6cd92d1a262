"""What makes up for few labels: the classes' names, and guesses at the traffic's."""

from dataclasses import replace

import numpy as np
import pytest
import toy
from scipy import sparse

import jnovelty
from jnovelty.core.config import load_config
from jnovelty.detectors.base import Examples, Features
from jnovelty.detectors.kernel import Kernel, scales
from jnovelty.fitting import guesses
from jnovelty.fitting.name_examples import helpful_names
from jnovelty.fitting.plan import plan_rows

TELLING = {topic: "_".join(words.split()[:4]) for topic, words in toy.TOPICS.items()}
TEST, TEST_TOPICS = toy.mixed(toy.TOPICS, 40, seed=1)


@pytest.fixture(scope="module")
def named(config):
    def train(names):
        texts, topics = toy.mixed(toy.TOPICS, 3)
        return jnovelty.train(texts, [names[t] for t in topics], config=config, clean="none")

    return train


@pytest.fixture(scope="module")
def telling(named):
    return named(TELLING)


def test_telling_names_teach_and_others_do_no_harm(named, telling):
    numbers = {topic: str(number) for number, topic in enumerate(toy.TOPICS)}
    misleading = dict(zip(toy.TOPICS, np.roll(list(TELLING.values()), 1).tolist(), strict=True))
    plain = named(numbers).detect(TEST)
    right = np.mean(telling.detect(TEST).nearest == [TELLING[topic] for topic in TEST_TOPICS])
    assert right > np.mean(plain.nearest == [numbers[topic] for topic in TEST_TOPICS]) + 0.05
    for names in (misleading, {topic: f"Q-{number}" for topic, number in numbers.items()}):
        np.testing.assert_allclose(named(names).detect(TEST).score, plain.score, atol=1e-5)


def test_each_name_is_judged_alone(named):
    state = named(TELLING | {"fruit": "the 17"})._state
    taught = {state.classes[number] for number in helpful_names(state)[1]}
    assert taught == set(TELLING.values()) - {TELLING["fruit"]}


def test_a_name_is_no_row_and_a_rename_changes_no_score(telling):
    assert len(telling.rows()) == len(telling._state.default_detector.calibration) == 18
    telling.rename(TELLING["fruit"], "17").save("model")
    assert np.array_equal(jnovelty.load("model").detect(TEST).score, telling.detect(TEST).score)


def blobs(classes, each, seed):
    return toy.blobs(classes, each, seed, width=24, spread=0.25)


@pytest.fixture(scope="module")
def few():
    return jnovelty.train(*blobs(range(20), 4, 0), config=toy.QUICK)


def test_traffic_teaches_every_class_and_the_rate_holds(few):
    test, labels = blobs(range(20), 50, 2)
    adapted = few.adapt(blobs(range(20), 40, 1)[0])
    before, after = few.detect(test), adapted.detect(test)
    truth = labels.astype(str)
    assert np.mean(after.nearest == truth) > np.mean(before.nearest == truth) + 0.05
    assert 0.02 < after.novel.mean() < 0.14
    np.testing.assert_allclose(adapted.forget(traffic=True).detect(test).score, before.score, 1e-5)


def test_a_new_topic_in_the_traffic_is_not_guessed_into_a_class(few):
    test, labels = blobs(range(23), 40, 2)
    adapted = few.adapt(blobs(range(23), 40, 1)[0])
    before, after = (jnovelty.auroc(labels >= 20, m.detect(test).score) for m in (few, adapted))
    assert after > before


def test_the_pool_sets_the_rate_if_the_labels_were_chosen_to_cover_it(few):
    pool, labels = toy.blobs(range(6), 100, 1, width=8, spread=0.15)
    typical = np.argsort(np.linalg.norm(pool - np.eye(8)[labels], axis=1))[:24]
    alone = jnovelty.train(pool[typical], labels[typical], config=toy.QUICK)
    started = alone.adapt(pool)
    test = toy.blobs(range(6), 200, 2, width=8, spread=0.15)[0]
    assert alone.detect(test).novel.mean() > 0.5
    assert 0.05 < started.detect(test).novel.mean() < 0.15
    started.save("model")
    assert jnovelty.load("model").info()["calibrated_on"] == {"kernel": "traffic"}
    assert few.adapt(blobs(range(20), 20, 1)[0]).info()["calibrated_on"] == {"kernel": "training"}
    with pytest.warns(jnovelty.JnoveltyWarning, match="this traffic has new topics"):
        again = started.adapt(toy.blobs(range(8), 70, 3, width=8, spread=0.15)[0])
    assert again.info() == started.info()


def test_a_fold_s_guesses_do_not_depend_on_its_labels(few):
    state = few.adapt(blobs(range(20), 10, 1)[0])._state
    plan = plan_rows(state, state.method())
    found = guesses.guess(state, plan, plan.traffic)
    # Held out, the fold's rows stay in the graph of neighbours, and only their labels go.
    state = replace(
        state, rows=replace(state.rows, held_out=state.rows.held_out | state.is_example)
    )
    without_fold_0 = guesses.guess(
        state, replace(plan, taught=plan.taught & (found.folds != 0)), plan.traffic
    )
    of_fold_0 = found.targets[:, 20:40].toarray()[plan.traffic].argmax(axis=1)
    assert (of_fold_0 == without_fold_0.targets[:, :20].toarray()[plan.traffic].argmax(1)).all()
    assert (of_fold_0 != found.labels[plan.traffic]).any()


def test_a_row_is_left_out_of_a_fit_on_its_own_fold_s_guesses(monkeypatch):
    monkeypatch.setattr(scales, "evened_out", lambda examples, outputs: (np.ones(3), outputs))
    rng, config = np.random.default_rng(0), load_config().detectors
    x, labels = rng.normal(size=(32, 4)), np.append(np.arange(12) % 3, np.full(20, -1))
    folds = np.append(np.arange(12) % 2, np.full(20, -1))
    guessed = rng.random((32, 3, 3)) * (labels < 0)[:, None, None]
    keys = np.arange(32, dtype=np.uint64)
    examples = Examples(Features(x, None, keys), labels, keys, keys, 3, folds=folds)
    examples = examples._replace(guesses=sparse.csr_array(guessed.reshape(32, 9)))
    outputs = Kernel().outputs_left_out(examples, config)

    squares = np.square(x[:, None] - x[None]).sum(axis=2)
    kernel = np.exp(-config.kernel_gamma * squares / x.var(axis=0).sum())
    for row in range(32):
        rest = np.arange(32) != row
        targets = (labels[:, None] == np.arange(3)) + guessed[:, folds[row] + 1]
        system = kernel[rest][:, rest] + config.kernel_ridge * np.eye(31)
        expected = kernel[row, rest] @ np.linalg.solve(system, targets[rest])
        np.testing.assert_allclose(outputs[row], expected, atol=1e-5)
