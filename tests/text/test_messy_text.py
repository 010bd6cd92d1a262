"""Typos, markup, mail and several text columns."""

import json
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import contents, detected, other_rows, refused, reported, run, write_csv

import jnovelty
from jnovelty import JnoveltyWarning
from jnovelty.text.cleaning import cleaned

TEXTS, LABELS = toy.texts(toy.OLD, 40)
PLAIN = toy.texts(toy.OLD, 4, seed=1)[0]
ASK = "my card was charged twice, can you check?"
WRAPPED = {
    "html": "<html><head><style>p {{color: red}}</style></head><body><p>{}</p></body></html>",
    "email": "Hello,\n\n{}\n\nKind regards,\nA Sender\nExample Ltd\n\n> an earlier mail",
}


@pytest.mark.parametrize(
    "template",
    [
        *WRAPPED.values(),
        "Dear Sir or Madam,\r\n\r\nI hope you are well. {}\r\n\r\nSincerely\r\nA Sender",
        "Hi team, {} Thanks, A Sender",
        "Kia ora,\n\nGreetings of the day! {} thx\n\nsender",
        "{}\n\nI look forward to hearing from you.\n\nYours faithfully,\nA. Sender",
        "{}\n\nCordialement,\nA Sender",
        "{}\n\n---------- Forwarded message ---------\nFrom: a@example.com\nTo: b\n\nOur news",
        "{}\n-- \nanything at all",
        "{}\n\nSent from my phone",
        "{}\n\nGet Outlook for iOS<https://example.com/app>",
        "CAUTION: This mail came from outside.\n\n{}\n\nLooking forward to your reply.",
        "{}\nExample Ltd is registered in England.\nRegistered office: 1 High\nstreet, Leeds",
        "<title>A ticket</title><body><p style='display: none'>new mail</p><p>{}</p>",
        "<html><body></body></html>{}",
        "{}\n\nA Sender\nHead of Sales, Example Ltd",
        "{}\n\nThis e-mail and its attachments are confidential.",
        "{}\n\nOn 3 March, Support <help@example.com> wrote:\n> Hello\n> Goodbye",
        "{}\n\n---- On 3 March 10:41 Support <help@example.com> wrote ----\n\nIs that all?",
        "On 3 March, Support wrote:\n> Is there\n> anything else?\n\n{}",
        "---------- Forwarded message ---------\nFrom: a@example.com\nSubject: Card\n\n{}",
        "<div>Hello,<br><br>{}<br><br>Cheers<br>Sender</div><div>On 3 March, Support wrote:</div>"
        "<blockquote>an earlier mail</blockquote>",
    ],
)
def test_only_the_message_is_left(template):
    assert cleaned(template.format(ASK), ["html", "email"]) == ASK


@pytest.mark.parametrize(
    "text",
    [
        "Thanks!",
        "Hello",
        "Good Morning",
        "hi my card broke\nplease help",
        "is 3 < 5 and <no subject> fine?\nR&D wants to know",
        "It works now.\nThanks!\nBut my other card is blocked.",
        "Lost card\nPlease Cancel It",
        "it was stolen\n\nPLEASE CALL ME BACK",
        "which plan is the best",
        "What is the best, a card or cash? Please take care of this.",
        "I need:\n- a card\n- a PIN",
        "> only a quote",
        "That worked. Thanks. My ATM withdrawal was declined.",
        "Urgent\n\nDirect Debit Not Recognised",
        "My transfer failed\nFrom: savings\nTo: checking\nWhy was there a fee?",
        "Problem\nSent with wrong reference number",
        "Question\nThis message says my card is not intended for use abroad",
        "我的卡丢了\n\n请帮我",
        "",
    ],
)
def test_a_plain_message_is_left_whole(text):
    assert cleaned(text, ["html", "email"]) == text


@pytest.mark.parametrize(
    ("template", "request_"),
    [
        ("This payment:\n\nExample Shop\n12/03/2024 45.00\n\n{}", "I do not recognise it."),
        ("Order 5512\n-----\n{}", "Card was declined at the till"),
        ("Hello,\n{}\nThanks", "Please unsubscribe us from this email list"),
        ("FYI\n\n---------- Forwarded message ---------\nFrom: a@example.com\nTo: b\n\n{}", ASK),
        ("{}\n\nOn 3 March at 10:41, Support wrote:\n\nIs that all?", "On Monday it was declined"),
        ("A new form\nName A Sender\nMail a@example.com\n{}", "Please delete this account."),
        ("<p>{}</p>", "The limit is 5<x and the PIN is blocked"),
        ("Q &amp; A: {}", "why is x<y"),
    ],
)
def test_the_request_is_never_cut(template, request_):
    assert request_ in cleaned(template.format(request_), ["html", "email"])


@pytest.mark.parametrize("columns", [("subject", "body"), ("body", "subject")])
def test_each_column_is_cleaned_on_its_own(columns, files):
    body = "From: a@example.com\nSubject: Form\n\n{}\n\nRegards,\nA Sender"
    rows = [{"subject": "oak", "body": body.format(text)} for text in PLAIN]
    Path("mails.json").write_text(json.dumps(rows))
    run("train", "old.csv", "--config", "quick.yaml", "--clean", "email")
    found = detected("mails.json", *(f"--text-column={name}" for name in columns))
    bare = [" ".join({"subject": "oak", "body": text}[name] for name in columns) for text in PLAIN]
    expected = jnovelty.load("jnovelty-model").detect(bare).score
    np.testing.assert_allclose([row["score"] for row in found], expected, atol=1e-4)


@pytest.mark.parametrize("step", list(WRAPPED))
def test_cleaning_is_saved_and_output_keeps_the_text(step, files, model):
    wrapped = [WRAPPED[step].format(text) for text in PLAIN]
    with pytest.warns(JnoveltyWarning, match=f"100% of the texts have .* --clean {step}"):
        model.detect(wrapped)
    run("train", "old.csv", "--config", "quick.yaml", "--clean", step)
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
    jnovelty.train([f"<p>{t}</p>" for t in TEXTS], LABELS, config=config).detect(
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
    run("train", "two.jsonl", "--config", "quick.yaml", "--text-column", "a", "--text-column", "b")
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
