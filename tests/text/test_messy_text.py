"""Typos, markup, mail and several text columns."""

import json
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import contents, detected, other_rows, refused, reported, run, write_csv

import jnovelty
from jnovelty import JnoveltyWarning

TEXTS, LABELS = toy.texts(toy.OLD, 40)
PLAIN = toy.texts(toy.OLD, 4, seed=1)[0]
WRAPPED = {
    "html": "<html><head><style>p {{color: red}}</style></head><body><p>{}</p></body></html>",
    "email": "Hello,\n\n{}\n\nKind regards,\nA Sender\nExample Ltd\n\n> an earlier mail",
}


@pytest.mark.parametrize("step", list(WRAPPED))
def test_a_model_with_no_cleaning_names_the_option_that_it_needs(step, config):
    model = jnovelty.train(TEXTS, LABELS, config=config, clean="none")
    with pytest.warns(JnoveltyWarning, match=f"100% of the texts have .* --clean {step}"):
        model.detect([WRAPPED[step].format(text) for text in PLAIN])


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({}, ["html", "email"]),
        ({"clean": "html"}, ["html", "email"]),
        ({"clean": "email"}, ["html", "email"]),
        ({"clean": "none"}, []),
        ({"config": "authorship"}, []),
        ({"config": "authorship", "clean": "html"}, ["html"]),
    ],
    ids=str,
)
def test_a_model_of_topics_has_a_gate_unless_that_is_turned_off(config, settings, steps):
    model = jnovelty.train(
        TEXTS, LABELS, **{"config": config} | settings, encoder=config["encoder"]
    )
    assert list(model.info()["config"]["clean"]) == steps
    assert model._state.encoder.has_gate == ("email" in steps)


def test_cleaning_is_saved_and_output_keeps_the_text(files, model):
    wrapped = [WRAPPED["html"].format(text) for text in PLAIN]
    run("train", "old.csv", "--config", "quick.yaml")
    found = detected(write_csv("in.csv", wrapped, wrapped))
    assert [row["text"] for row in found] == wrapped
    np.testing.assert_allclose(
        [row["score"] for row in found], model.detect(PLAIN).score, atol=1e-5
    )
    run("accommodate", write_csv("more.csv", wrapped[:1], ["fruit"]))
    loaded = jnovelty.load("jnovelty-model")
    assert (loaded.rows()[-1]["text"], loaded._state.examples.inputs[-1]) == (wrapped[0], PLAIN[0])
    group = loaded.discover(wrapped, all_texts=True, clusters=1)[0]
    assert set(group.typical) <= set(wrapped)
    assert not {"sender", "body", "regards"} & set(" ".join(group.keywords).split())


def test_markup_that_the_training_texts_have_too_gets_no_warning(config, recwarn):
    jnovelty.train([f"<p>{t}</p>" for t in TEXTS], LABELS, config=config, clean="none").detect(
        [f"<p>{t}</p>" for t in PLAIN]
    )
    assert not [own for own in recwarn if "--clean" in str(own.message)]


def test_typos_are_mended_unless_that_is_off_or_ngrams_are_read(config, model, files):
    def mends(own):
        return np.allclose(*own.embed(["apple melon", "aplpe melonn"]), atol=1e-6)

    run("train", "old.csv", "--config", "quick.yaml", "--no-mend-typos")
    model.save("default")
    assert mends(jnovelty.load("default"))
    assert not mends(jnovelty.load("jnovelty-model"))
    assert not mends(jnovelty.train(TEXTS, LABELS, config=config | {"detectors": {"ngrams": True}}))
    assert "Do not mend" in refused(
        "train", "old.csv", "--config=authorship", "--mend-typos", "--model=m"
    )


def test_curly_marks_in_training_rows_and_feedback_give_the_model_of_plain_ones(config):
    def scores(mark):
        model = jnovelty.train([f"{mark}{text}" for text in TEXTS], LABELS, config=config)
        texts, labels = toy.texts(["tree"], 5)
        model = model.accommodate([f"{text}{mark}" for text in texts], labels)
        assert not any("\u2026" in text for text in model._state.examples.inputs)
        return model.detect(PLAIN).score

    np.testing.assert_allclose(scores("\u2026"), scores("..."), atol=1e-4)


def test_the_vocabulary_follows_the_rows(model):
    audited = model.calibrate(["zebar oak"], ["tree"])
    feedback = ["zebra pear", "zebra plum melons", "melons zebra", "zebra melons"]
    grown = audited.accommodate(feedback, ["fruit"] * 4)
    assert (grown._state.examples.inputs[-1], other_rows(grown).inputs[0]) == (
        "zebra melons",
        "zebra oak",
    )
    np.testing.assert_allclose(other_rows(grown).embeddings, model.embed(["zebra oak"]), atol=1e-5)
    grown.forget(texts=feedback, purge=True).save("model")
    assert not any(b"zebra" in data for data, _ in contents("model").values())


def test_text_columns_are_joined_and_remembered(files, model):
    rows = [dict(zip("ab", text.split(" ", 1), strict=True)) for text in TEXTS]
    lines = (json.dumps(row | {"label": y}) for row, y in zip(rows, LABELS, strict=True))
    Path("two.jsonl").write_text("\n".join(lines))
    columns = "--text-column", "a", "--text-column", "b"
    run("train", "two.jsonl", "--config", "quick.yaml", "--clean", "none", *columns)
    assert reported("info")["config"]["text_columns"] == ["a", "b"]
    table = "b,text,a\niron zinc,oak,gold\n"
    joined, alone = model.detect(["gold iron zinc", "oak"]).score
    for arguments, stdin, score in (
        (["-"], table, joined),
        (["-"], "gold iron zinc\n", joined),
        (["--text", "gold iron zinc"], None, joined),
        (["-", "--text-column", "text"], table, alone),
    ):
        assert detected(*arguments, stdin=stdin)[0]["score"] == pytest.approx(score, abs=1e-4)
    Path("half.csv").write_text("b,c\niron,1\n")
    assert "no column 'a'" in refused("detect", "half.csv")
