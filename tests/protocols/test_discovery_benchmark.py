import json
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import refused, reported, spy, write_csv

from jnovelty.actions import discover
from jnovelty.protocols.discovery import literature, pools


def test_figures_of_a_worked_example():
    labels = np.array(list("a" * 20 + "b" * 4 + "c" * 4 + "k" * 2))
    clusters = np.array([0] * 15 + [1] * 5 + [2] * 4 + [-1] * 6)
    found = pools.figures(labels, clusters, labels != "k")
    assert (found["classes"], found["clusters"]) == (3, 3)
    assert found["accuracy"] == pytest.approx(23 / 30)  # the stragglers are matched to c
    assert (found["largest"], found["small_found"], found["stragglers"]) == (0.75, 0.5, 0.2)
    # Of 435 pairs, 203 share a label, 136 a cluster, and 128 both.
    chance = 203 * 136 / 435
    assert found["ari"] == pytest.approx((128 - chance) / ((203 + 136) / 2 - chance))


def test_the_long_tail():
    labels = np.repeat(list("abcdk"), 400)
    rows = pools.long_tail(labels, labels != "k", labels == "k", seed=0)
    sizes = np.unique(labels[rows], return_counts=True)[1]
    assert sorted(sizes[:4]) == [5, 20, 77, 300]
    assert sizes[4] / len(set(rows)) == pytest.approx(0.2, abs=0.002)


def test_one_matching_serves_known_and_novel_accuracy():
    labels = np.array(list("kkkkkknnnn"))
    # Alone, n would take group 0 and get 3 of 4. Together, k takes it.
    found = literature.figures(labels, np.array([0] * 9 + [1]), labels == "n")
    assert [found[f"{kind}accuracy"] for kind in ("", "known_", "novel_")] == [0.7, 1, 0.25]


@pytest.fixture
def command(files):
    Path("data").mkdir()
    write_csv("data/train.csv", *toy.texts(toy.TOPICS, 60))
    texts, labels = toy.texts(toy.TOPICS, 20, seed=1)
    write_csv("data/test.csv", [*texts, "the a my"], [*labels, "oos"])
    return ["benchmark", "discovery", "data", "--config", "quick.yaml", "--seed", 0]


def test_the_protocol_of_the_literature(command):
    results = reported(*command, "--protocol", "literature", "--method", "graph")
    [found] = results["runs"]
    assert results["ratio"] == 0.75
    assert min(found["known_accuracy"], found["novel_accuracy"]) > 0.9


def test_the_curve_of_labels(command):
    results = reported(*command, "--protocol", "labels", "--labels", 4)
    runs = {(one["method"], one["labels"]): one for one in results["runs"]}
    assert set(runs) == {("ask", 4), ("ask", None), ("random", 4), ("random", 10), ("random", None)}
    assert runs["ask", 4]["classes_found"] == 1
    assert runs["ask", 4]["adapted_accuracy"] > 0.9
    assert "| whole | random | 10 |" in Path("discovery-results/tables.md").read_text("utf-8")


def test_the_command_and_its_reuse(command, monkeypatch):
    results = reported(*command)
    runs = {(one["pool"], one["method"]): one for one in results["runs"]}
    assert len(runs) == 6
    for method in ("graph", "kmeans"):
        assert runs["novel", method]["clusters"] == runs["novel", method]["classes"] == 3
        assert runs["novel", method]["ari"] > 0.9
    assert "| long-tail | graph |" in Path("discovery-results/tables.md").read_text("utf-8")
    calls = spy(monkeypatch, discover, "grouped")
    assert (
        reported(*command)
        == results
        == json.loads(Path("discovery-results/results.json").read_text())
    )
    assert not calls
    assert "no novel test text" in refused(*command, "--known-ratio", 0.99)
    assert "needs 4 known classes" in refused(*command, "--method", "pcn")
