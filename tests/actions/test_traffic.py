"""`drift` and `adapt`."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import contents, other_rows, refused, reported, run, write_csv
from scipy import stats

import jnovelty
from jnovelty import JnoveltyWarning
from jnovelty.actions import adapt
from jnovelty.detectors.kernel import ridge
from jnovelty.inference import surplus


def known(each, seed, classes=range(4), spread=0.1):
    return toy.blobs(classes, each, seed, spread=spread)[0]


def sibling(count, seed):
    """A new class, close to class 0."""
    return known(count, seed, [0]) + np.float32(0.35) * np.eye(12, dtype=np.float32)[11]


@pytest.fixture(scope="module")
def large():
    return jnovelty.train(*toy.blobs(range(4), 200), config=toy.QUICK)


def batch(seed):
    return np.vstack([known(100, seed), sibling(100, seed + 100)])


def auroc(model, seed=50):
    return jnovelty.auroc(np.arange(500) >= 400, model.detect(batch(seed)).score)


def test_the_chance_of_a_surplus_is_beta_binomial():
    assert surplus.chance(70, 500, 0.1, 200) == pytest.approx(
        stats.betabinom.sf(69, 500, 20.5, 180.5)
    )


def test_verdicts(large):
    def verdicts(batches):
        return {large.drift(own)["verdict"] for own in batches}

    seeds = range(1, 9)
    assert verdicts(known(125, seed) for seed in seeds) == {"steady"}
    assert verdicts(map(batch, seeds)) == {"new-topics"}
    assert verdicts(known(125, seed, spread=0.14) for seed in seeds) == {"reworded"}
    found = large.drift(batch(1))
    apart = [large.drift(known(100, seed, [0, 1, 2, 3, 7]))["novel_share"] for seed in seeds]
    assert np.mean(apart) == pytest.approx(0.2, abs=0.03)
    # Some of a close class's texts pass for known, and the manual promises 0.1.
    assert 0.1 < np.mean([large.drift(batch(seed))["novel_share"] for seed in seeds]) < 0.2
    assert found["flagged_share"] == large.detect(batch(1)).novel.mean()
    assert (found["moved"][0]["class"], found["moved"][0]["changes"]) == ("0", ["flagged"])
    moved = large.drift(np.vstack([known(50, 1, [0, 1, 2]), known(300, 2, [3])]))["moved"]
    assert {own["class"]: own["changes"] for own in moved if own["class"] == "3"} == {"3": ["grew"]}


def test_what_the_audit_calls_out_of_scope_is_no_new_topic(large):
    audit, traffic = toy.blobs(range(6), 60, 1), toy.blobs(range(6), 80, 2)[0]
    assert large.calibrate(*audit).drift(traffic)["verdict"] == "new-topics"
    found = large.calibrate(*audit, out_of_scope=[4, 5]).drift(traffic)
    assert (found["verdict"], found["expected_share"]) == ("steady", pytest.approx(0.4))


def test_one_warning_when_far_more_is_flagged(saved, model):
    texts, labels = toy.texts(toy.TOPICS, 200, seed=1)
    write_csv("traffic.csv", texts * 4, labels * 4)
    assert run("detect", "traffic.csv").stderr.count("`drift` tells which") == 1
    with pytest.warns(JnoveltyWarning, match="where 10% is expected"):
        model.discover(texts[::10])
    with warnings.catch_warnings(action="error"):
        model.detect(texts[:600])
        model.detect(texts[-2:])


def test_the_commands(saved):
    texts, labels = toy.texts([*toy.OLD, "tree"], 60, seed=1)
    texts[-1] += " unrepeatable"
    write_csv("my traffic.csv", texts, labels)
    run("rename", "fruit", "<b>fruit")
    shown = run("drift", "my traffic.csv", "--report", "page.html").stdout
    assert "Verdict: new-topics" in shown
    assert "jnovelty adapt 'my traffic.csv'" in shown
    assert "<b>fruit" not in (page := Path("page.html").read_text())
    assert "How novel the texts look" in page
    assert "steady" in run("adapt", write_csv("steady.csv", texts[:180], labels[:180])).stderr
    assert reported("info")["version"] == 2
    assert "holds no traffic" in refused("forget", "--traffic")
    run("adapt", "my traffic.csv")
    assert reported("info")["traffic_rows"] == 240
    assert "adapt to 240 rows" in run("info").stdout
    assert jnovelty.load(saved).rows()[-1].items() >= {"label": None, "role": "traffic"}.items()
    run("forget", "--traffic", "--purge")
    assert not any(b"unrepeatable" in data for data, _ in contents(saved).values())
    Path("empty.csv").write_text("text\n")
    assert "no rows" in refused("drift", "empty.csv")


@pytest.mark.parametrize("exact_rows", [12_000, 500], ids=["exact", "landmarks"])
def test_traffic_teaches_novelty_and_the_rate_holds(exact_rows, large, monkeypatch):
    for name, value in {"EXACT_ROWS": exact_rows, "LANDMARKS": 400, "WORK": 0}.items():
        monkeypatch.setattr(ridge, name, value)
    large.adapt(batch(1)).save("model")
    adapted = jnovelty.load("model")
    assert auroc(adapted) > auroc(large) + 0.02
    assert 0.07 < adapted.detect(known(1000, 2)).novel.mean() < 0.13
    assert adapted.detect(batch(1)[:400]).novel.mean() < 0.14  # also on the traffic itself
    if exact_rows > 500:
        restored = adapted.forget(traffic=True).detect(batch(3)).score
        np.testing.assert_allclose(restored, large.detect(batch(3)).score, atol=1e-5)


def test_one_busy_class_is_not_learned_as_novel(vector_model):
    traffic = np.vstack([known(1500, 1, [1]), known(500, 2, [7])])
    adapted = vector_model.adapt(traffic, force=True)
    assert adapted.info()["history"][-1]["taught"] > 100
    assert adapted.detect(known(500, 3, [1])).novel.mean() < 0.2


def test_a_class_learned_later_is_not_fought_by_its_traffic(large):
    adapted = large.adapt(traffic := np.vstack([known(100, 1), known(200, 2, [7])]))
    feedback, test = (traffic[-8:], ["new"] * 8), known(200, 3, [7])
    right = [
        np.mean(own.accommodate(*feedback).detect(test).prediction == "new")
        for own in (large, adapted)
    ]
    # Guessed labels fill the class out, and it is then flagged at the rate, as any other.
    assert min(right) > 0.9
    assert adapted.accommodate(*feedback).info()["traffic_rows"] == 592


def test_it_declines_where_it_would_do_harm(large):
    traffic = known(125, 1, spread=0.12)
    with pytest.warns(JnoveltyWarning, match="worded differently.*--force"):
        assert large.adapt(traffic).info() == large.info()
    assert large.adapt(traffic, force=True).info()["traffic_rows"] == 500
    audited = large.calibrate(batch(2), [*np.repeat(range(4), 100), *[9] * 100])
    with pytest.warns(JnoveltyWarning, match="audit's AUROC would go from"):
        assert audited.adapt(known(300, 3, [1], 0.16)).info() == audited.info()
    other = jnovelty.train(*toy.blobs(range(4), 20), config=toy.QUICK, methods=["knn"])
    with pytest.warns(JnoveltyWarning, match="knn cannot learn from traffic"):
        other.adapt(batch(1))


def test_the_newest_traffic_is_kept(large, monkeypatch):
    monkeypatch.setattr(adapt, "MOST_TRAFFIC", 600)
    with pytest.warns(JnoveltyWarning, match="leaves out 400 texts"):
        twice = large.adapt(batch(1)).adapt(np.vstack([batch(2), batch(2)]))
    held = set(map(bytes, other_rows(twice).embeddings))
    assert (len(held), held >= set(map(bytes, batch(2)))) == (600, True)
