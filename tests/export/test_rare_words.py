"""The vocabulary for typos, which an export holds, has no word of fewer than three texts."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import released_exports
import toy
from helpers import contents

import jnovelty

RELEASED = released_exports.FIXTURES / "rare-words-format-2.zip"
TYPOS = ["apple smithres", "grape wrne", "pear meolns", "crwo plum", "aplpe"]
PROBES = [*released_exports.RARE_WORD_TEXTS, *TYPOS]


def exported_words(model):
    model.export("export")
    return set(json.loads(Path("export/words.json").read_text()))


@pytest.fixture(scope="module")
def trained(config):
    return released_exports.train_with_rare_words(config)


@pytest.fixture(params=["trained", "loaded", "released", "released and changed"])
def any_model(request, trained):
    if request.param == "trained":
        return trained
    if request.param == "loaded":
        trained.save("model")
    else:
        shutil.unpack_archive(RELEASED)
    model = jnovelty.load("model")
    if request.param == "released and changed":
        return model.accommodate(*toy.texts(["tree"], 5))
    return model


def test_an_export_has_no_rare_word_and_agrees_with_its_model(any_model):
    assert {"crow", "apple"} <= exported_words(any_model)
    assert {"smithers", "wren", "melons"}.isdisjoint(exported_words(any_model))
    assert not any(b"smithers" in data.lower() for data, _ in contents("export").values())
    found, expected = jnovelty.Export("export").detect(PROBES), any_model.detect(PROBES)
    np.testing.assert_allclose(found.score, expected.score, atol=1e-4)
    assert found.prediction.tolist() == expected.prediction.tolist()


def test_a_released_model_keeps_its_answers_where_no_rare_word_decided_the_mending():
    shutil.unpack_archive(RELEASED)
    recorded = json.loads(Path("answers.json").read_text())
    found = released_exports.answers(jnovelty.load("model"), recorded["probes"])
    expected = recorded["answers"]
    np.testing.assert_allclose(found.pop("score"), expected.pop("score"), atol=1e-4)
    assert found == expected


def test_a_model_of_format_1_exports_no_word():
    shutil.unpack_archive(released_exports.FIXTURES / "format-1" / "frozen.zip")
    jnovelty.load("model").export("export", "kernel")
    assert json.loads(Path("export/words.json").read_text()) is None


def test_a_word_comes_with_its_third_text_and_goes_with_it(trained):
    assert "wren" in exported_words(trained.accommodate(["wren pear"], ["fruit"]))
    assert "wren" not in exported_words(trained.accommodate(["Grape wren "], ["fruit"]))
    assert "crow" not in exported_words(trained.forget(texts=["crow plum"]))


def test_a_repeated_text_with_a_rare_word_keeps_its_class(config):
    """It must be read in training as it is later, when "melons" is taken for a typo."""
    texts, labels = toy.texts(toy.OLD, 20)
    repeated = ["apple melons pear"] * 3
    trained = jnovelty.train([*texts, *repeated], [*labels, *["metal"] * 3], config=config)
    taught = jnovelty.train(texts, labels, config=config).accommodate(repeated, ["metal"] * 3)
    for model in (trained, taught):
        assert "melons" not in exported_words(model)
        for answering in (model, jnovelty.Export("export")):
            assert answering.detect(repeated[:1]).prediction.tolist() == ["metal"]


def test_earlier_rows_are_read_again_when_their_word_becomes_common(trained):
    grown = trained.accommodate(["melons plum", "melons grape"], ["fruit", "fruit"])
    rows = grown._state.examples
    assert "pear melons" in rows.inputs
    np.testing.assert_allclose(rows.embeddings, grown.embed(rows.texts), atol=1e-5)
