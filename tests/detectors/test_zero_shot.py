"""Models made from class names alone."""

from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import detected, refused, reported, run, write_csv
from scipy.special import logit, softmax

import jnovelty
from jnovelty.encoders.text import embed
from jnovelty.tables.classes import phrase
from jnovelty.text.reader import tokenize

DESCRIBED = {name: toy.TOPICS[name] for name in toy.OLD}


@pytest.fixture(scope="module")
def strict(config):
    return config | {"detectors": {"zeroshot_cosine": 0.8}}  # the toy's embeddings all lie close


@pytest.fixture(scope="module")
def named(strict):
    return jnovelty.train(classes=DESCRIBED, config=strict)


def test_names_become_words():
    names = ["card_lost", "CardLost", "iPhone", "e-mail", "_"]
    assert list(map(phrase, names)) == ["card lost", "Card Lost", "iPhone", "e-mail", "_"]


def test_it_detects_by_its_own_rule_and_says_so(named):
    texts, labels = toy.texts(toy.TOPICS, 20)
    with pytest.warns(jnovelty.JnoveltyWarning, match="no false-alarm rate holds"):
        found = named.detect(texts)
    assert found.nearest[:60].tolist() == labels[:60]
    assert jnovelty.auroc(np.arange(120) >= 60, found.score) > 0.95
    np.testing.assert_array_equal(found.novel, found.score > 0)
    assert np.isnan(found.p_value).all()
    with pytest.raises(jnovelty.InputError, match="train a model on examples"):
        named.detect(texts, false_alarm_rate=0.1)


def test_candidates_score_as_in_zo_clip(config):
    seen, (texts, _) = ["apple", "iron", "golf"], toy.texts(toy.TOPICS, 2)
    settings = config | {"prompt": "the {}", "detectors": {"zeroshot_candidates": 4}}
    model = jnovelty.train(classes=seen, config=settings)
    encoder = model._state.encoder
    others = {"the", "some", *" ".join(toy.TOPICS.values()).split()} - set(seen)
    x, names, words = (
        embed(encoder, tokenize(encoder, own).ids).astype(float)
        for own in (texts, *([f"the {word}" for word in group] for group in (seen, others)))
    )
    shares = softmax(100 * np.hstack([x @ names.T, np.sort(x @ words.T)[:, -4:]]), axis=1)
    expected = logit(shares[:, 3:].sum(axis=1))
    usable = np.abs(expected) < 25  # past that, the reference's probability rounds
    assert usable.sum() > 5
    np.testing.assert_allclose(model.detect(texts).score[usable], expected[usable], atol=1e-3)


def test_examples_teach_a_class_whose_name_says_nothing(named):
    grown = named.accommodate(toy.texts(["tree"], 20)[0], ["class 7"] * 20)
    grown.save("model")
    texts, labels = toy.texts([*toy.OLD, "tree"], 20, seed=1)
    found = jnovelty.load("model").forget(["sport"]).detect(texts)
    assert found.nearest[:40].tolist() == labels[:40]
    assert np.mean(found.prediction[60:] == "class 7") >= 0.8
    assert (found.prediction[40:60] != "class 7").all()
    assert grown.info()["history"][-1]["old_class_accuracy"]["zeroshot"]["after"] is None
    with pytest.raises(jnovelty.InputError, match="Give a number of clusters"):
        named.discover(texts)
    assert len(grown.discover(texts, all_texts=True, clusters=4)) == 4


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("classes.txt", "\ufeffiron \r\n\r\napple_pear\r\n"),
        ("classes.csv", "Name;Description\niron;\napple_pear;\n"),
        ("classes.jsonl", '{"label": "iron"}\n{"label": "apple_pear", "description": null}\n'),
    ],
)
def test_a_file_of_names(name, content, files, config):
    Path(name).write_bytes(content.encode())
    assert "no calibrated" in run("train", "--classes", name, "--config", "quick.yaml").stdout
    expected = jnovelty.train(classes=["apple_pear", "iron"], config=config).detect(["pear"])
    (found,) = detected("--text", "pear")
    assert (found["nearest"], found["p_value"]) == ("apple_pear", None)
    assert found["score"] == pytest.approx(expected.score[0])
    assert "train on 2 names" in run("info").stdout


def test_descriptions_are_read(files):
    write_csv("classes.csv", DESCRIBED.values(), DESCRIBED)
    run("train", "--classes", "classes.csv", "--config", "quick.yaml")
    assert reported("evaluate", "old.csv")["closed_set_accuracy"] == 1


@pytest.mark.parametrize(
    ("content", "more", "message"),
    [
        ("", "", "is empty|names no class"),
        ("refund\nshipping\n", "", "no column of class names"),
        ("label\na\nb\na \n", "", "'a' more than once"),
        ("label,name\n0,refund\n1,delay\n", "", "are numbers"),
        ("label\na\n", "", "two classes or more"),
        ("label\na\nb\n", "old.csv", "goes without DATA"),
        ("label\na\nb\n", "--tune-layers 1", "need a frozen encoder"),
    ],
)
def test_refusals(content, more, message, files):
    Path("classes.csv").write_text(content)
    said = refused("train", "--classes", "classes.csv", "--config", "quick.yaml", *more.split())
    assert any(own in said for own in message.split("|")), said


@pytest.mark.parametrize("header", ["label", "Name,description", "intent\tabout"])
def test_a_table_saved_as_text_is_not_taken_for_names(header, files):
    Path("classes.txt").write_text(f"{header}\niron\napple\n")
    assert "like a table" in refused("train", "--classes", "classes.txt")


def test_vectors_have_no_names_to_read(vector_model):
    with pytest.raises(jnovelty.InputError, match="needs class names"):
        vector_model.detect(np.eye(12), "zeroshot")


def test_the_benchmark_agrees_with_a_model(files, config):
    texts, topics = toy.texts(toy.TOPICS, 10)
    labels = [toy.TOPICS[topic].replace(" ", "_") for topic in topics]
    Path("set").mkdir()
    for part in ("train", "test"):
        write_csv(f"set/{part}.csv", texts, labels)
    results = reported("benchmark", "zero-shot", "set", "--config", "quick.yaml", "--seed", 3)
    model = jnovelty.train(classes=results["data"]["set"]["known"]["3"], config=config)
    cosine, candidates = results["runs"]
    for name in ("auroc", "closed_set_accuracy", "macro_f1"):
        assert cosine[name] == pytest.approx(model.evaluate(texts, labels)[name])
    assert candidates["auroc"] > 0.8
