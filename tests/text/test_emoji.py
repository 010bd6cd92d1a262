"""Emoji are dropped beside words, and read when they are the message."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import toy

import jnovelty
from jnovelty.text import reader
from jnovelty.text.emoji import with_emoji_read

SCOTLAND = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
FAMILY = "👩🏽\u200d👩\u200d👧"
FORMS = ["😡", "😡😡", "👍🏽", "❤\ufe0f", "❤", "✓", "🇵🇹", "©\ufe0f", SCOTLAND, FAMILY, "\U0001fae9"]
TEXTS, LABELS = toy.texts(toy.OLD, 10)
TAUGHT = [*TEXTS, "👍", "👎", "the 👍", "the 👎"], [*LABELS, "fruit", "metal", "fruit", "metal"]


def read(text):
    return with_emoji_read(text, knows=lambda sign: False)


@pytest.mark.parametrize("emoji", FORMS)
@pytest.mark.parametrize(
    ("template", "plain"),
    [
        ("stop{}", "stop"),
        ("stop {}", "stop"),
        ("{}stop it{}!", "stop it!"),
        ("it{}broke {} again", "it broke again"),
        ("parcel {}\n{} is late", "parcel\nis late"),
    ],
)
def test_an_emoji_beside_words_is_dropped_glued_or_spaced(template, plain, emoji):
    assert read(template.replace("{}", emoji)) == plain


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        *((text, "thumbs up sign") for text in ("👍", "👍🏽", "👍👍🏿", " 👍!", "👍\ufe0f")),
        ("👍 🎉", "thumbs up sign party popper"),
        ("🤷🏻\u200d♀\ufe0f", "shrug"),
        (FAMILY, "woman woman girl"),
        ("🇵🇹🇧🇷", "flag pt flag br"),
        (SCOTLAND, "flag gbsct"),
        ("\U0001fc00", "emoji 1fc00"),  # reserved for an emoji to come
        ("2\ufe0f\u20e3", "2"),
        ("option2\u20e3please", "option 2 please"),
        ("great 👍", "great"),
        ("great👎🏽", "great thumbs down sign"),
        ("the parcel is late 👎", "the parcel is late"),
    ],
)
def test_an_emoji_that_is_the_message_is_named(typed, expected):
    assert read(typed) == expected


@pytest.mark.parametrize("text", ["", " a  b ", " café  €5 ", "Acme® 1 # *", "क्\u200dष", "?!…"])
def test_a_text_with_no_emoji_stays(text):
    assert read(text) == text


def test_an_emoji_that_the_tokenizer_knows_is_not_named():
    assert with_emoji_read("👍🏽👍 🎉", knows="👍".__eq__) == "👍 party popper"
    assert with_emoji_read("stop👍", knows="👍".__eq__) == "stop"


def test_a_flood_of_emoji_does_not_grow():
    flood = "".join(map(chr, range(0x1F400, 0x1F4FF))) + "😡\u200d" * 1000
    assert len(read(flood)) < len(flood)


@pytest.fixture(scope="module")
def naming(config, tmp_path_factory):
    """The toy config, with an encoder that has the words of two emoji's names."""
    folder = shutil.copytree(config["encoder"], tmp_path_factory.mktemp("naming") / "encoder")
    path = Path(folder, "tokenizer.json")
    tokenizer = path.read_text()
    for old, new in {"owl": "thumbs", "hawk": "up", "crow": "down", "wren": "sign"}.items():
        tokenizer = tokenizer.replace(f'"{old}"', f'"{new}"')
    path.write_text(tokenizer)
    return config | {"encoder": str(folder), "mend_typos": False}


def test_a_taught_emoji_gets_its_class_from_a_model_and_its_export(naming):
    model = jnovelty.train(*TAUGHT, config=naming)
    model.export("export")
    for detector in (model, jnovelty.Export("export")):
        found = detector.detect(["👍🏽", "👎👎!", "the👍", "the👎"])
        assert found.prediction.tolist() == ["fruit", "metal", "fruit", "metal"]
        scores = detector.detect(["iron zinc", "iron zinc😡", "iron zinc 😡"]).score
        np.testing.assert_allclose(scores, scores[0], atol=1e-5)


def test_emoji_that_were_stored_unread_are_read_at_the_next_edit(naming, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("jnovelty.text.emoji.with_emoji_read", lambda text, knows: text)
        model = jnovelty.train(*TAUGHT, config=naming)
    edited = model.accommodate(["iron tin"], ["metal"])
    assert edited.detect(["👍", "👎"]).prediction.tolist() == ["fruit", "metal"]


def test_a_reader_of_ngrams_keeps_emoji(checkpoint):
    tokenizer_json = (checkpoint / "tokenizer.json").read_text()
    whole = reader.TextReader(tokenizer_json=tokenizer_json, max_tokens=16, whole=True)
    assert whole.prepared(["oak👍🏽 👍"]).tolist() == ["oak👍🏽 👍"]
