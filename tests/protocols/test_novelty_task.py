"""`jnovelty benchmark novelty-task`, run as a user runs it."""

import base64
import json
import re
import shutil
import signal
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import toy
import yaml
from filelock import FileLock
from helpers import options, refused, reported, run, spy, start, write_csv

import jnovelty
from jnovelty.actions import accommodate, train
from jnovelty.encoders import text as text_encoder
from jnovelty.protocols.novelty_task import system
from jnovelty.reports import novelty_task as report
from jnovelty.training import tuning

COMMAND = ("benchmark", "novelty-task", "--config", "quick.yaml")
RESULTS = Path("novelty-task-results")
PARTS = {
    "train": toy.texts(toy.OLD, 40),
    "detection": toy.texts(toy.TOPICS, 20, seed=1),
    "accommodation": toy.texts(toy.TOPICS, 20, seed=2),
}


def without_times(results):
    return re.sub(r'"seconds": [\d.]+', "", json.dumps(results))


@pytest.fixture(autouse=True)
def task(config):
    Path("quick.yaml").write_text(yaml.safe_dump(config))
    Path("novelty-task").mkdir()
    for name, rows in PARTS.items():
        write_csv(f"novelty-task/{name}.csv", *rows)


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(report, "page", lambda results: "")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))


def test_the_default_run_and_its_outputs(config):
    encoder = shutil.copytree(config["encoder"], "a&amp;b")
    result = run(*COMMAND, "--encoder", encoder, *options(budget=[20, 60]))
    assert re.search(r"\[1/\d+\] maxprob, retrain, budget 20: .* left", result.stderr)
    results = json.loads((RESULTS / "results.json").read_text())
    papers = ["maxprob", "compmean", "euclid", "mahdist", "placeholder", "fewshot"]
    assert list(results["detection"]) == [*papers, "random"]
    assert list(results["accommodation"]) == ["retrain", "finetune", "sampled"]
    assert (results["seed"], results["config"]["holdout"]) == (0, 0)
    assert results["versions"]["jnovelty"] == jnovelty.__version__
    assert all(results["detection"][name]["auroc"] > 0.85 for name in papers)

    curve = results["accommodation"]["retrain"]["maxprob"]
    low, high = (point["overall"]["f1"] for point in curve["budgets"])
    assert curve["auc"]["overall"]["f1"] == pytest.approx((low + high) / 2)
    assert f"{100 * high:.2f}" in result.stdout
    assert re.search(
        rf"\| maxprob \| 60 .* {100 * high:.2f} \|", (RESULTS / "tables.md").read_text()
    )

    html = (RESULTS / "report.html").read_text("utf-8")
    assert "<code>a&amp;amp;b</code>" in html
    linked = [a for _, a in Page(html).tags if a.keys() & {"src", "href"}]
    assert [a["alt"][:8] for a in linked] == [f"Figure {number}" for number in range(2, 9)]
    for picture in linked:
        kind, _, data = picture["src"].partition(",")
        assert kind == "data:image/svg+xml;base64"
        assert ElementTree.fromstring(base64.b64decode(data)).tag.endswith("svg")


@pytest.mark.parametrize(
    ("strategy", "method", "layers"),
    [("instant", "kernel", 0), ("finetune", "maxprob", 0), ("sampled", "maxprob", 1)],
)
@pytest.mark.slow
def test_a_cell_is_the_public_loop(config, no_plots, strategy, method, layers):
    choice = options(method=["knn"], strategy=[strategy], budget=[4, 70])
    results = reported(*COMMAND, "--tune-layers", layers, *choice)
    model = jnovelty.train(*PARTS["train"], config=config | {"holdout": 0}, tune_layers=layers)
    texts, labels = map(np.array, PARTS["detection"])
    final, truth = map(np.array, PARTS["accommodation"])
    for point in results["accommodation"][strategy]["knn"]["budgets"]:
        flagged = model.detect(texts, "knn", budget=point["budget"]).novel
        earned = flagged & np.isin(labels, toy.NEW)
        grown = model.accommodate(texts[earned], labels[earned], strategy)
        right = grown.detect(final, method, budget=0).nearest == truth
        assert point["feedback_rows"] == earned.sum()
        assert point["known"]["recall"] == pytest.approx(right[:60].mean())
        assert point["novel"]["recall"] == pytest.approx(right[60:].mean())


def test_no_unearned_label_reaches_the_system(no_plots, monkeypatch):
    """Every novel text has a label of its own, so a label that was seen names its text."""
    texts, labels = PARTS["detection"]
    labels = [
        y if y in toy.OLD else f"secret {text}" for text, y in zip(texts, labels, strict=True)
    ]
    write_csv("novelty-task/detection.csv", texts, labels)
    built, scored = (
        spy(monkeypatch, system.System, "__init__"),
        spy(monkeypatch, accommodate, "with_feedback"),
    )
    run(*COMMAND, *options(method=["random"], strategy=["retrain"], budget=[30]))

    [(under_test, training, detection, final, *_)] = built
    assert set(training.labels) == set(toy.OLD)
    assert (set(detection), set(final)) == (set(texts), set(PARTS["accommodation"][0]))
    flagged = detection[np.argsort(-under_test.detect("random")[0])[:30]]
    [(start, fed)] = scored
    first = start.rows
    assert sorted(first.inputs) == sorted(PARTS["train"][0])
    assert set(fed.labels) == {f"secret {text}" for text in flagged} & set(labels)
    assert 5 < len(fed.labels) < 25


@pytest.mark.parametrize("layers", [0, 1])
def test_no_work_is_done_twice(no_plots, monkeypatch, layers):
    trained, learned = (
        spy(monkeypatch, train, "train"),
        spy(monkeypatch, accommodate, "with_feedback"),
    )
    encoded = spy(monkeypatch, text_encoder, "embed")
    frozen = spy(monkeypatch, tuning, "hidden_states")
    command = (*COMMAND, "--tune-layers", layers, *options(method=["maxprob", "compmean"]))
    command += ("--strategy", "sampled")
    first = reported(*command, *options(budget=[0, 20, 60]))
    assert len(learned) == 2  # the two rank alike, and no feedback needs no learning
    if layers:  # the first training's texts, then at most every text once more
        assert sum(len(call[1]) for call in frozen) <= 120 + 360
    else:
        assert sum(len(call[1]) for call in encoded) == 360
    assert reported(*command, *options(budget=[0, 20, 60])) == first
    run(*command, *options(budget=[20, 40]))
    assert (len(trained), len(learned)) == (1, 3)


@pytest.mark.slow
def test_a_killed_run_goes_on_to_the_same_results(no_plots):
    command = (*COMMAND, *options(method=["knn"], strategy=["retrain", "instant"]))
    with start("-m", "jnovelty", *command, PYTHONHASHSEED="7") as process:
        next(line for line in process.stderr if line.startswith("[2/"))
        process.kill()
    assert process.returncode == -signal.SIGKILL
    damaged = next((RESULTS / "work").glob("retrain-*.npz"))
    damaged.write_bytes(damaged.read_bytes()[:100])
    resumed = run(*command, "--json")
    assert "training" not in resumed.stderr
    assert re.search(r"\d+ to run, [1-9]\d* reused", resumed.stderr)
    unbroken = reported(*command, "--output", "unbroken")
    assert without_times(json.loads(resumed.stdout)) == without_times(unbroken)


def test_vectors_with_one_budget_and_no_feedback():
    for name, classes, seed in (("train", 3, 0), ("detection", 5, 1), ("accommodation", 5, 2)):
        Path(f"novelty-task/{name}.csv").unlink()
        vectors, labels = toy.blobs(range(classes), 10, seed)
        np.savez(f"novelty-task/{name}.npz", embeddings=vectors, labels=labels)
    choice = options(method=["knn", "energy"], strategy=["instant"], budget=[0])
    results = reported("benchmark", "novelty-task", *choice, "--feedback-from", "knn")
    [curve] = results["accommodation"]["instant"].values()
    assert curve["auc"]["overall"]["f1"] is None
    assert (curve["budgets"][0]["known"]["recall"], curve["budgets"][0]["novel"]["f1"]) == (1, 0)
    assert (RESULTS / "report.html").read_text("utf-8").count("<img") == 7


def test_another_runs_folder_is_left_alone():
    command = (*COMMAND, "--detection-only", "--method", "maxprob")
    assert "cannot tune 5" in refused(*command, "--tune-layers", 5)  # which leaves no claim
    command += ("--encoder", toy.write_checkpoint(Path("encoder")))
    assert reported(*command)["accommodation"] == {}
    saved = (RESULTS / "results.json").read_bytes()
    assert "differs in 'seed'" in refused(*command, "--seed", 1)
    with FileLock(RESULTS / "work" / "lock"):
        assert "another benchmark is running" in refused(*command)
    write_csv("novelty-task/detection.csv", *toy.texts(toy.TOPICS, 20, seed=5))
    assert "differs in 'detection rows'" in refused(*command)
    toy.write_checkpoint(Path("encoder"), width=16)
    assert "'encoder files'" in refused(*command)
    assert (RESULTS / "results.json").read_bytes() == saved


def test_ngrams_bring_their_own_defaults(config, no_plots):
    Path("quick.yaml").write_text(yaml.safe_dump(config | {"detectors": {"ngrams": True}}))
    results = reported(*COMMAND, "--budget", 60)
    assert (list(results["detection"]), list(results["accommodation"])) == (["kernel"], ["instant"])
    assert results["accommodation"]["instant"]["kernel"]["budgets"][0]["overall"]["f1"] > 0.95


def test_a_copied_text_and_a_class_with_no_rows_to_score():
    (texts, labels), (pool, truth) = PARTS["train"], PARTS["detection"]
    write_csv("novelty-task/train.csv", [*texts, "oak owl"], [*labels, "lone"])
    write_csv("novelty-task/detection.csv", [*pool, "OAK OWL"], [*truth, "copy"])
    result = run(
        *COMMAND, *options(method=["energy"], strategy=["sampled"], budget=[121]), "--json"
    )
    assert "has no rows of 'copy', 'lone'" in result.stderr
    [point] = json.loads(result.stdout)["accommodation"]["sampled"]["energy"]["budgets"]
    assert [f1 is None for f1 in point["per_novel_class"]["f1"]] == [False, True, False, False]
    assert point["trained_rows"] == 61 + 3 * 20 + 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--budget 121", "cannot exceed the 120 rows"),
        ("--method best", "unknown method 'best'"),
        ("--feedback-from best", "unknown method 'best'"),
        ("--detection-only --strategy instant", "takes no --strategy"),
        ("--output novelty-task", "holds other files"),
        (".", "no table named train"),
        ("--label-column author", "no column 'author'"),
    ],
)
def test_wrong_use(arguments, message):
    assert message in refused(*COMMAND, *arguments.split())
    assert not RESULTS.exists()


def test_parts_that_make_no_task():
    write_csv("novelty-task/detection.csv", *toy.texts(toy.OLD, 5, seed=1))
    assert "detection.csv must have rows both of classes in" in refused(*COMMAND)
    shutil.copy("novelty-task/train.csv", "novelty-task/train.tsv")
    assert "could each be the train part" in refused(*COMMAND)
