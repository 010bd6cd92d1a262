"""Choosing which texts get a label, and teaching the rest by guesses."""

import csv
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import refused, reported, run, spy, write_csv
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge

import jnovelty
from jnovelty.core.config import load_config
from jnovelty.detectors.kernel.posterior import Posterior
from jnovelty.encoders import text
from jnovelty.runtime import user_cache
from jnovelty.tables import writing


def pool_of(sizes, seed=1, **options):
    parts = [toy.blobs([y], size, seed + y, **options) for y, size in sizes.items()]
    return tuple(np.concatenate(field) for field in zip(*parts, strict=True))


@pytest.fixture
def pool(saved):
    texts, labels = toy.texts(toy.TOPICS, 30, seed=1)
    with open("pool.csv", "w", newline="") as file:
        csv.writer(file).writerows([("ticket", "text"), *enumerate(texts)])
    return dict(zip(texts, labels, strict=True))


def filled_in(path, truth):
    rows = list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))
    labelled = [row | {"label": truth[row["text"]]} for row in rows]
    writing.write_table(Path(path), dict.fromkeys(rows[0]), labelled)
    return rows


def test_each_unexplained_region_comes_first_the_rare_ones_too(vector_model):
    vectors, labels = pool_of({0: 200, 1: 200, 4: 400, 5: 60, 6: 8, 7: 5})
    found = vector_model.ask(vectors, 12)
    assert labels[found.rows[:4]].tolist() == [4, 5, 6, 7]
    assert found.reason[:4].tolist() == ["unexplained"] * 4
    assert found.left["regions"] == 4
    assert found.left["unexplained"] == pytest.approx(473, abs=10)

    taught = vector_model.accommodate(vectors[found.rows], labels[found.rows])
    again = taught.ask(vectors, 12)
    assert (again.left["regions"], set(again.reason)) == (0, {"doubtful"})
    assert again.suggestion.tolist() == labels[again.rows].astype(str).tolist()


def test_the_doubtful_texts_lie_between_classes(vector_model):
    clear, (a, b) = toy.blobs([0, 1], 100, seed=1)[0], np.eye(12, dtype=np.float32)[:2]
    between = (a + b) / 2 + np.random.default_rng(0).normal(0, 0.05, (10, 12))
    assert vector_model.ask(np.vstack([clear, between]), 1).rows[0] >= 200


def test_no_text_is_asked_twice_whatever_its_copies(model):
    texts, labels = toy.texts(toy.NEW, 6, seed=1)
    truth = dict(zip(texts, labels, strict=True))
    pool = np.array([*texts, *map(str.upper, texts), "", *toy.texts(toy.OLD, 40)[0]], object)
    asked = []
    while len(chosen := [own.lower() for own in pool[model.ask(pool, 10).rows]]):
        asked += chosen
        model = model.accommodate(chosen, [truth[own] for own in chosen])
    assert sorted(asked) == sorted(texts)


def test_the_order_of_the_pool_does_not_matter(model):
    texts = np.array(toy.mixed(toy.TOPICS, 30, seed=1)[0], object)
    forward, backward = (own[model.ask(own, 10).rows] for own in (texts, texts[::-1]))
    assert forward.tolist() == backward.tolist()


def test_a_large_pool_is_sampled_and_counted_whole(vector_model, monkeypatch):
    monkeypatch.setattr("jnovelty.clustering.base.SAMPLE", 300)
    vectors, labels = pool_of({0: 1500, 4: 400, 5: 40})
    found = vector_model.ask(vectors, 2)
    assert labels[found.rows].tolist() == [4, 5]
    assert found.left["unexplained"] == pytest.approx(440, rel=0.1)


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_tiny_pools(count, model):
    found = model.ask(toy.texts(["tree"], count, seed=1)[0])
    assert sorted(found.rows) == list(range(count))


def test_a_model_from_names_can_ask(config):
    model = jnovelty.train(classes=["apple", "iron"], config=config)
    texts, labels = toy.texts(["fruit", "metal", "tree"], 20)
    assert set(np.array(labels)[model.ask(texts, 9).rows]) == {"fruit", "metal", "tree"}


def test_an_audit_is_a_fair_sample(vector_model):
    vectors, labels = pool_of({0: 1600, 4: 400})
    found = vector_model.ask(vectors, 400, random=True)
    assert len(set(found.rows)) == 400
    assert (labels[found.rows] == 4).mean() == pytest.approx(0.2, abs=0.05)
    assert found.left is None


def test_a_region_that_is_out_of_scope_is_asked_about_once(vector_model):
    vectors, _ = pool_of({0: 50, 4: 50})
    model = vector_model.accommodate(vectors[-2:], ["(out of scope)"] * 2)
    assert model.classes == vector_model.classes
    assert model.ask(vectors).left["regions"] == 0


def test_the_posterior_is_kernel_ridge_regression_with_the_new_labels():
    (x, y), pool = toy.blobs(range(3), 10, spread=0.4), toy.blobs(range(4), 10, 1, spread=0.4)[0]
    config, none = load_config().detectors, lambda rows: sparse.csr_array((len(rows), 0))
    posterior = Posterior((x, none(x)), y, (pool, none(pool)), config)
    found = posterior.outputs(np.arange(30, 40), np.full(10, 3))
    gamma = config.kernel_gamma / x.var(axis=0).sum()
    reference = KernelRidge(alpha=config.kernel_ridge + 1e-4, kernel="rbf", gamma=gamma)
    reference.fit(np.vstack([x, pool[30:]]).astype(float), np.eye(4)[np.append(y, [3] * 10)])
    np.testing.assert_allclose(found, reference.predict(pool.astype(float)), atol=1e-3)


@pytest.mark.parametrize("options", [[], ["--random"]])
def test_the_filled_in_file_suits_the_printed_command(options, pool):
    said = run("ask", "pool.csv", "--count", 40, "--output", "my ask.csv", *options).stderr
    rows = filled_in("my ask.csv", pool)
    assert list(rows[0]) == ["ticket", "text", "suggestion", "label"]
    assert {row["label"] for row in rows} == {""}
    assert [list(pool)[int(row["ticket"])] for row in rows] == [row["text"] for row in rows]
    assert "40 labels that the model has not" in refused(
        "ask", "pool.csv", "--output", "my ask.csv"
    )
    run(*shlex.split(said.splitlines()[-1])[1:])
    change = reported("info")["history"][-1]
    assert (change["action"], change["rows"]) == ("calibrate" if options else "accommodate", 40)
    run("ask", "pool.csv", "--output", "my ask.csv")
    later = [json.loads(line) for line in run("ask", "pool.csv", *options).stdout.splitlines()]
    assert not {row["text"] for row in later} & {row["text"] for row in rows}


def test_later_rounds_encode_only_new_texts(pool, monkeypatch):
    assert "No label explains 3 regions" in run("ask", "pool.csv", "--output", "ask.csv").stderr
    filled_in("ask.csv", pool)
    run("accommodate", "ask.csv")
    calls = spy(monkeypatch, text, "embed")
    write_csv("more.csv", [*pool, "owl owl oak"], [""] * (len(pool) + 1))
    assert "Every region of the pool is explained" in run("ask", "more.csv").stderr
    run("adapt", "more.csv")
    assert sum(len(sequences) for _, sequences in calls) == 1


def test_a_purge_empties_the_cache_of_pools(pool):
    run("ask", "pool.csv")
    kept = user_cache.root() / "pools"
    assert list(kept.iterdir())
    run("forget", "fruit", "--purge")
    assert not list(kept.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--count", 0], "1 to 8,000"), (["--output", "pool.csv"], "would lose its other rows")],
)
def test_refusals(options, message, pool):
    assert message in refused("ask", "pool.csv", *options)


def test_guessed_labels_teach_an_added_class_and_no_other_topic(vector_model):
    def drawn(seed):
        """Class 4 is long, and one label at its end does not cover it."""
        vectors, labels = pool_of({0: 75, 1: 75, 2: 75, 3: 75, 4: 150, 5: 150}, seed)
        vectors[labels == 4, 11] += np.linspace(-0.6, 0.6, 150)
        return vectors, labels

    (vectors, labels), (test, truth) = drawn(1), drawn(20)
    model = vector_model.accommodate(vectors[labels == 4][:1], [4])
    adapted = model.adapt(vectors)
    before, after = (own.detect(test) for own in (model, adapted))
    accepted = [(found.prediction[truth == 4] == "4").mean() for found in (before, after)]
    assert accepted[0] + 0.1 < accepted[1] > 0.8
    assert after.novel[truth == 5].all()
    assert after.novel[truth < 4].mean() == pytest.approx(0.1, abs=0.08)  # 3 standard errors
    assert {row["label"] for row in adapted.rows() if row["role"] == "traffic"} == {None}
    np.testing.assert_allclose(adapted.forget(traffic=True).detect(test).score, before.score, 1e-4)
