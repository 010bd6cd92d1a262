"""The contract of `test_detector_contract.py`, for the detectors and forms that need texts."""

import numpy as np
import pytest
import toy
from helpers import slow_except

import jnovelty
from jnovelty.detectors.kernel import ridge

FORMS = {
    "tokens": {},
    "landmarks": {},
    "ngrams": {"detectors": {"ngrams": True}, "holdout": 0.25},
    "cbssvm": {"methods": ["cbssvm"], "holdout": 0.25},
    "odist": {"methods": ["odist"], "holdout": 0.25},
}
PROBES = toy.mixed(toy.TOPICS, 5, seed=99)[0]


@pytest.fixture(params=FORMS)
def form(request, config, monkeypatch):
    if request.param == "landmarks":
        for name, value in {"EXACT_ROWS": 30, "LANDMARKS": 60, "WORK": 0}.items():
            monkeypatch.setattr(ridge, name, value)
    return config | FORMS[request.param]


def assert_rate(rates, rate=0.1):
    mean, error = np.mean(rates, axis=0), np.std(rates, axis=0, ddof=1) / np.sqrt(len(rates))
    assert np.all(mean <= rate + np.minimum(3 * error, 0.035))
    assert np.all(mean >= rate / 2)  # and not by flagging nothing


@pytest.mark.slow  # the detectors' contract has it for vectors
def test_false_alarm_rate_holds_before_and_after_accommodating(form):
    rates = []
    for seed in range(8):
        before = jnovelty.train(*toy.mixed(toy.OLD, 60, seed), config=form, seed=seed)
        pool, labels = map(np.array, toy.mixed([*toy.OLD, "tree"], 15, seed + 100))
        flagged = before.detect(pool, false_alarm_rate=0.2).novel
        models = before, before.accommodate(pool[flagged], labels[flagged])
        known = toy.mixed(toy.OLD, 80, seed + 200)[0]
        rates.append([each.detect(known).novel.mean() for each in models])
    assert_rate(rates)


def test_row_order_and_class_names_do_not_matter(form):
    texts, labels = map(np.array, toy.mixed(toy.OLD, 30))
    names, order = dict(zip(toy.OLD, "zyx", strict=True)), np.random.default_rng(0).permutation(90)
    first = jnovelty.train(texts, labels, config=form).detect(PROBES)
    other = jnovelty.train(texts[order], [names[y] for y in labels[order]], config=form)
    second = other.detect(PROBES)
    np.testing.assert_allclose(first.score, second.score, rtol=1e-3, atol=1e-3)
    assert [names[name] for name in first.nearest] == second.nearest.tolist()


def test_saving_changes_nothing(form):
    model = jnovelty.train(*toy.mixed(toy.OLD, 30), config=form)
    model.save("model")
    pairs = [(model, jnovelty.load("model"))]
    pairs.append(tuple(each.accommodate(*toy.mixed(["tree"], 5)) for each in pairs[0]))
    for kept, loaded in pairs:
        assert kept.rows() == loaded.rows()
        for field in ("score", "p_value", "prediction", "nearest"):
            np.testing.assert_array_equal(
                getattr(kept.detect(PROBES), field), getattr(loaded.detect(PROBES), field)
            )


TWINS = {
    "ticket numbers": lambda text, n: f"Ticket #{n}: {text}" + " my" * (n % 2),
    "a full stop": lambda text, n: text + "." * (n % 2),
    "a greeting": lambda text, n: "the " * (n % 2) + text,
}


@pytest.mark.parametrize("twin", slow_except(["ticket numbers"], TWINS))
@pytest.mark.parametrize("method", ["kernel", "knn"])
def test_the_rate_holds_with_every_text_twice(twin, method, config):
    rates = []
    for seed in range(6):
        texts, labels = toy.mixed(toy.OLD, 60, seed)
        twice = [TWINS[twin](text, n) for n, text in enumerate(np.repeat(texts, 2))]
        settings = config | {"holdout": 0.25, "methods": [method]}
        model = jnovelty.train(twice, np.repeat(labels, 2), config=settings)
        known = [TWINS[twin](t, n) for n, t in enumerate(toy.mixed(toy.OLD, 80, seed + 50)[0])]
        rates.append(model.detect(known).novel.mean())
    assert_rate(rates)
