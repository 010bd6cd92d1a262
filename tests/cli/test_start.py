"""`ask --new`, `discover --new` and `train --traffic`, with their twins in Python."""

import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import contents, refused, reported, run, spy, write_csv, write_table

import jnovelty
from jnovelty.actions import start, train
from jnovelty.encoders import kinds

TEXTS, LABELS = toy.texts(toy.TOPICS, 20)
TRUTH = dict(zip(TEXTS, LABELS, strict=True))
NEW = ("--new", "--config", "quick.yaml")


@pytest.fixture
def pool(files):
    return write_table("pool.csv", text=TEXTS)


def fill_in(path, label_of):
    with open(path, newline="", encoding="utf-8-sig") as file:
        rows = [row | {"label": label_of(row)} for row in csv.DictReader(file)]
    write_table(path, **{name: [row[name] for row in rows] for name in rows[0]})
    return rows


def advised(result):
    """The arguments of the first command that a command says to run."""
    return shlex.split(re.search("^  jnovelty (.*)", result.stderr, re.MULTILINE)[1])


def test_answers_go_straight_into_a_model_and_a_second_round(files):
    customers = [f"c{row}" for row in range(len(TEXTS))]
    write_table("pool.csv", head=["the"] * len(TEXTS), rest=TEXTS, customer=customers)
    columns = "--text-column", "head", "--text-column", "rest"
    asking = "ask", "pool.csv", *NEW, *columns, "--count", 12, "--output", "answers.csv"
    result = run(*asking)
    assert "no random sample" in result.stderr
    assert not Path("jnovelty-model").exists()
    answers = fill_in("answers.csv", lambda row: TRUTH[row["rest"]])
    assert {row["label"] for row in answers} == set(toy.TOPICS)
    assert "has 12 labels" in refused(*asking)

    result = run(*advised(result), "--keep-column", "customer")
    assert "It flags about" in result.stdout
    assert advised(result)[:3] == ["ask", "pool.csv", "--random"]
    assert reported("info")["versions"] == [1]
    rows = jnovelty.load("jnovelty-model").rows()
    assert sum(row["role"] == "traffic" for row in rows) > 90
    assert all(row["customer"] for row in rows)

    run("ask", "pool.csv", "--count", 6, "--output", "answers.csv")
    more = fill_in("answers.csv", lambda row: TRUTH[row["rest"]])
    assert not {row["rest"] for row in more} & {row["rest"] for row in answers}
    run("accommodate", "answers.csv")


def test_named_groups_go_straight_into_a_model(pool, saved):
    before = contents(saved)
    result = run("discover", pool, *NEW, "--output", "groups.csv", "--report", "page.html")
    assert "Found 6 groups among 120 texts" in result.stderr
    assert "holds a model already" in result.stderr
    assert "train feedback.jsonl --traffic pool.csv" in Path("page.html").read_text("utf-8")
    assert contents(saved) == before
    rows = fill_in("groups.csv", lambda row: row["cluster"] if row["text"] in TEXTS[::5] else "")
    assert len({(row["cluster"], TRUTH[row["text"]]) for row in rows}) == 6
    run(*advised(result), "--model", "other")
    assert len(jnovelty.load("other").classes) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ask pool.csv", "give --new"),
        ("discover pool.csv --config accurate", "go with --new"),
        ("review pool.csv --encoder e", "go with --new"),
        ("ask --new", "needs a pool"),
        ("ask pool.csv --new --model-version 1", "leave out --model-version"),
        ("review pool.csv --new --max-drop 0.1", "leave out --max-drop"),
        ("review pool.csv --new --model no/folder", "no folder that you can write to"),
        ("review pool.csv --new --model .", "exists and is not a model"),
        ("ask pool.csv --new --config cnn", "needs a pretrained encoder"),
        ("ask blank.csv --new", "has no text"),
        ("discover pool.csv --new --method pcn", "there is none"),
        ("discover pool.csv --new --false-alarm-rate 0.1", "no false-alarm rate"),
        ("train old.csv --traffic pool.csv --method knn", "knn cannot learn from traffic"),
        ("train --classes pool.csv --traffic pool.csv", "cannot learn from traffic"),
        ("train tags.csv --traffic pool.csv", "several labels cannot learn from traffic"),
        ("train old.csv --traffic blank.csv", "no text to learn from"),
        ("train old.csv --traffic vectors.npz", "holds vectors"),
        ("train - --traffic -", "Only one table"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(pool, monkeypatch, arguments, message):
    write_table("blank.csv", text=[" ", ""], id=[1, 2])
    write_csv("tags.csv", TEXTS[:2], ['["a", "b"]', '["a"]'])
    np.savez("vectors.npz", embeddings=np.eye(3))
    if "--classes" in arguments:
        Path("names.txt").write_text("fruit\nmetal\n")
        arguments = arguments.replace("--classes pool.csv", "--classes names.txt")
    work = spy(monkeypatch, train, "train"), spy(monkeypatch, kinds, "new_encoder")
    assert message in refused(*arguments.split())
    assert work == ([], [])
    assert not Path("jnovelty-model").exists()


def test_a_rebuild_learns_from_traffic_in_one_version(pool, saved):
    rebuilding = "train", "--from", saved, "--traffic", pool
    assert "knn cannot learn from traffic" in refused(*rebuilding, "--method", "knn")
    assert "Changed: seed" in run(*rebuilding, "--seed", 1).stdout
    info = reported("info")
    assert info["versions"] == [1, 2]
    assert [entry["action"] for entry in info["history"][-2:]] == ["rebuild", "adapt"]


def test_a_model_that_cannot_judge_its_traffic_is_still_made(config):
    by_ngrams = config | {"detectors": {"ngrams": True}}
    with pytest.warns(jnovelty.JnoveltyWarning, match="the traffic is not learned"):
        model = jnovelty.train(TEXTS[::10], LABELS[::10], traffic=TEXTS, config=by_ngrams)
    assert len(model.rows()) == 12


def test_a_pool_that_is_not_english_gets_the_multilingual_preset():
    texts = np.array([f"Wo ist meine Bestellung und wann kommt sie an, {n}?" for n in range(30)])
    with pytest.warns(jnovelty.JnoveltyWarning, match="multilingual"):
        config = start.configure(texts.astype(object), "the pool", None)
    assert "multilingual" in config.encoder


def test_copies_markup_and_blanks_are_not_asked_about(config):
    texts = ["", *TEXTS[::20], *(f"<p>{text}</p>" for text in TEXTS[::20]), *TEXTS[::20], "§§"]
    assert sorted(jnovelty.ask(texts, config=config).rows) == [1, 2, 3, 4, 5, 6]


def test_a_random_draw_needs_no_encoder(pool):
    lines = run("ask", pool, "--new", "--random", "--encoder", "absent").stdout.splitlines()
    assert [json.loads(line)["suggestion"] for line in lines] == [None] * 50


def test_python_starts_from_vectors_in_any_order():
    vectors, labels = toy.blobs(range(5), 40)
    rows = jnovelty.ask(vectors, 10).rows
    assert set(labels[rows]) == set(range(5))
    assert list(199 - jnovelty.ask(vectors[::-1], 10).rows) == list(rows)
    model = jnovelty.train(vectors[rows], labels[rows], traffic=vectors, config=toy.QUICK)
    assert model.info()["history"][-1]["action"] == "adapt"

    groups = jnovelty.discover(vectors)
    assert [len(set(labels[group.rows])) for group in groups] == [1] * 5
    assert groups[0].nearest is None
    assert len(jnovelty.discover(vectors, clusters=3)) == 3


@pytest.mark.parametrize("size", [1, 2, 3, 9])
def test_tiny_pools(size):
    vectors = toy.blobs(range(3), 3)[0][:size]
    assert sorted(jnovelty.ask(vectors).rows) == list(range(size))
    assert len(jnovelty.discover(vectors).cluster) == size


def test_the_sample_of_a_large_pool_is_fair_to_a_common_text():
    texts = np.array([f"text {n}" for n in range(6_000)] + ["hello"] * 4_000, object)
    sample = texts[start.sample_rows(texts, 600)]
    assert len(set(sample)) == 600
    assert np.mean(sample == "hello") == pytest.approx(0.4, abs=0.04)
    assert sorted(texts[::-1][start.sample_rows(texts[::-1], 600)]) == sorted(sample)
