"""DOC's text CNN as an encoder."""

import numpy as np
import pytest
import toy
from helpers import refused

import jnovelty
from jnovelty.core.config import load_config
from jnovelty.encoders import cnn
from jnovelty.encoders.text import embed
from jnovelty.text.reader import tokenize


@pytest.fixture(scope="module")
def network(checkpoint):
    settings = load_config("cnn", encoder=str(checkpoint), tuning={"min_steps": 40, "epochs": 1})
    return jnovelty.train(*toy.texts(toy.OLD, 40), config=settings.model_dump())


def test_packed_texts_match_a_plain_convolution(network):
    encoder = network._state.encoder
    weights = encoder.pretrained | encoder.tuned
    texts = ["", "oak", "gold " * 62, "apple iron " * 40, *toy.texts(toy.TOPICS, 5)[0]]
    ids, expected = tokenize(encoder, texts).ids, []
    for text in ids:
        x = np.pad(weights["embeddings"]["words"][text].astype(float), ((0, 4), (0, 0)))
        strongest = [
            np.max([x[at : at + size].ravel() @ kernel for at in range(len(text))], axis=0)
            for size, kernel in (
                (size, weights["layer_0"][f"window_{size}"]) for size in cnn.WINDOWS
            )
        ]
        vector = np.maximum(np.concatenate(strongest) + weights["layer_0"]["bias"], 0)
        expected.append(vector / np.linalg.norm(vector))
    np.testing.assert_allclose(embed(encoder, ids), expected, atol=1e-5)


def test_it_learns_saves_and_accommodates(network):
    test = toy.texts(toy.TOPICS, 20, seed=1)
    figures = network.evaluate(*test)
    assert figures["auroc"] > 0.9
    network.save("model")
    loaded = jnovelty.load("model")
    np.testing.assert_array_equal(loaded.detect(test[0]).score, network.detect(test[0]).score)
    grown = loaded.accommodate(*toy.texts(["tree"], 20), "retrain")
    assert (grown.detect(toy.texts(["tree"], 20, seed=1)[0]).nearest == "tree").all()


def test_it_cannot_stay_untrained(files, checkpoint, network):
    with pytest.raises(jnovelty.InputError, match="a CNN starts untrained"):
        network.accommodate(*toy.texts(["tree"], 5), "retrain", tune_layers=0)
    message = refused(
        "train", "old.csv", "--config", "cnn", "--encoder", checkpoint, "--tune-layers", 0
    )
    assert "a CNN starts untrained" in message
