"""Texts that are mostly not English get the multilingual encoder."""

import os
from pathlib import Path

import pytest
import toy
import yaml
from helpers import reported, run, write_csv

import jnovelty
from jnovelty import JnoveltyWarning
from jnovelty.actions.recipe import configure, configure_for_language
from jnovelty.core import config as configs
from jnovelty.core.inputs import as_inputs, as_labelled
from jnovelty.text.language import is_mostly_not_english

GERMAN = ["Wo ist meine Karte?", "Karte sperren", "Ich habe eine Frage", "Die App geht nicht"]
ENGLISH = ["Where is my card?", "block card", "I have a question", "The app does not start"]


@pytest.mark.parametrize(
    "texts",
    [
        GERMAN,
        [f"<style>{'p {color: red} ' * 50}</style><p>{text}</p>" for text in GERMAN],
        GERMAN * 300 + ENGLISH * 100,
        ["我的卡丢了", "怎么修改 PIN", "App 打不开", "退款"],
        ["где моя карта", "не работает iPhone"],
        ["मेरा कार्ड कहाँ है", "पैसे वापस चाहिए"],
        ["¿Dónde está mi tarjeta?", "je veux un remboursement", "şifremi değiştir"],
    ],
)
def test_other_languages_are_recognised(texts):
    assert is_mostly_not_english(texts)


@pytest.mark.parametrize(
    "texts",
    [
        [],
        ["", " "],
        ENGLISH,
        GERMAN * 100 + ENGLISH * 300,
        ["SqlClient NRE in TdsParser.TryRun", "kubectl rollout undo", "de-DE el.value ls -la"],
        ["wher iz mi crad", "plz hlp", "ordr stats", "refnd"],
        ["José Núñez", "Zoë van Dijk", "Søren Østergård", "MIT", "LA"],
        ["café hours", "café menu", "café wifi", "café prices"],
        ["👍", "👎", "¯\\_(ツ)_/¯", "A-1093", "9f3c2e", "5 μm", "Δ π λ θ"],
        [f"how do I say {word} in English" for word in ("привет", "谢谢", "très", "ich", "muy")],
    ],
)
def test_odd_english_stays_english(texts):
    assert not is_mostly_not_english(texts)


@pytest.mark.skipif("JNOVELTY_DATA" not in os.environ, reason="needs the public data")
@pytest.mark.parametrize("name", ["banking77", "clinc150", "stackoverflow"])
def test_the_intent_sets_are_english(name):
    lines = Path(os.environ["JNOVELTY_DATA"], name, "train.tsv").read_text("utf-8").splitlines()
    assert not is_mostly_not_english(lines)


@pytest.mark.parametrize(
    ("source", "options", "switches"),
    [
        (None, {}, True),
        ({"seed": 3}, {"mend_typos": True}, True),
        ("default", {}, False),
        ("authorship", {}, False),
        ({"encoder": "mine"}, {}, False),
        (None, {"encoder": "mine"}, False),
    ],
)
def test_only_an_encoder_that_nobody_chose_is_replaced(source, options, switches, recwarn):
    rows = as_labelled(as_inputs(GERMAN), list("abab"), "the table")
    meant = configs.read_settings("multilingual") | (source or {}) if switches else source
    expected = configure(rows, meant or "default", **options)
    assert configure_for_language(rows, source, **options) == expected
    assert len(recwarn) == switches


def test_the_command_and_the_estimator_switch_and_say_so(checkpoint, monkeypatch):
    Path("tiny.yaml").write_text(yaml.safe_dump(toy.QUICK | {"encoder": str(checkpoint)}))
    presets = configs.presets() | {"multilingual": Path("tiny.yaml")}
    monkeypatch.setattr(configs, "presets", lambda: presets)
    texts, labels = toy.texts(toy.OLD, 40)
    texts = [f"ich habe nicht eine {text}" for text in texts]

    assert run("train", write_csv("de.csv", texts, labels)).stderr.count("not in English") == 1
    assert reported("info")["config"]["encoder"] == str(checkpoint)
    assert "not in English" not in run("train", "--from", "jnovelty-model", "--seed=1").stderr
    with pytest.warns(JnoveltyWarning, match="the preset multilingual is used"):
        jnovelty.NoveltyClassifier().fit(texts, labels)
