"""DOC's text CNN as an encoder."""

import jax
import numpy as np
import pytest
import toy
from helpers import refused
from scipy.special import expit

import jnovelty
from jnovelty.core.config import load_config
from jnovelty.encoders import batching, cnn
from jnovelty.encoders.text import embed
from jnovelty.runtime.devices import FULL
from jnovelty.text.reader import tokenize
from jnovelty.training import head


@pytest.fixture(scope="module")
def network(checkpoint):
    settings = load_config("cnn", encoder=str(checkpoint), tuning={"min_steps": 40, "epochs": 1})
    return jnovelty.train(*toy.texts(toy.OLD, 40), config=settings.model_dump())


def hidden_layer(encoder, ids):
    """DOC's network up to its hidden layer, in plain NumPy."""
    weights = encoder.pretrained | encoder.tuned
    [dense] = weights["layer_0"]["dense"].values()
    rows = []
    for text in ids:
        x = np.pad(weights["embeddings"]["words"][text].astype(float), ((0, 4), (0, 0)))
        strongest = [
            np.max([x[at : at + size].ravel() @ kernel for at in range(len(text))], axis=0)
            for size, kernel in (
                (size, weights["layer_0"][f"window_{size}"]) for size in cnn.WINDOWS
            )
        ]
        vector = np.maximum(np.concatenate(strongest) + weights["layer_0"]["bias"], 0)
        rows.append(np.maximum(vector @ dense["kernel"] + dense["bias"], 0))
    return np.array(rows)


def test_packed_texts_match_a_plain_convolution(network):
    encoder = network._state.encoder
    texts = ["", "oak", "gold " * 62, "apple iron " * 40, *toy.texts(toy.TOPICS, 5)[0]]
    ids = tokenize(encoder, texts).ids
    expected = np.pad(hidden_layer(encoder, ids), ((0, 0), (0, 1)), constant_values=1)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(embed(encoder, ids), expected, atol=1e-5)


def test_the_strongest_windows_give_the_maxima_and_their_whole_gradient():
    rng = np.random.default_rng(0)
    shape, weights = cnn.untrained(rng.standard_normal((9, 8), np.float32))
    texts = [rng.standard_normal((length, 8), np.float32) for length in (2, 10, 7, 0, 3)]
    x, layout = batching.assemble(batching.Plan([[0, 1], [2, 3, 4]], 12), texts)
    factors = rng.standard_normal((5, shape.width)) * [[1], [1], [1], [0], [1]]

    def quick(layer, x):
        return (cnn.maxima(shape, layer, x, layout, 5, FULL) * factors).sum()

    def plain(layer, x):
        outputs = shape.apply(layer, x, layout)
        maxima = [outputs[layout.segments == text].max(axis=0, initial=0) for text in range(5)]
        return (jax.numpy.stack(maxima) * factors).sum()

    found, expected = (
        jax.jit(jax.value_and_grad(total, (0, 1)))(weights["layer_0"], x)
        for total in (quick, plain)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected)


def test_doc_reads_the_sigmoids_that_were_trained_with_the_cnn(network):
    state = network._state
    kernel, bias = state.head.weights["kernel"], state.head.weights["bias"]

    def sigmoids(ids):
        return expit(hidden_layer(state.encoder, ids) @ kernel[:-1] + kernel[-1] + bias)

    taught = ~state.examples.held_out
    trained, labels = sigmoids(state.examples.tokens[taught]), state.example_targets[taught]
    deviations = [np.sqrt(np.mean((1 - trained[labels == c, c]) ** 2)) for c in range(3)]
    cuts = 1 - 3 * np.array(deviations)
    assert cuts.min() > 0.5
    np.testing.assert_allclose(expit(state.detectors["doc"].state["thresholds"]), cuts, atol=1e-4)
    texts = toy.texts(toy.TOPICS, 10, seed=1)[0]
    rejected = (sigmoids(state.encoder.read(np.array(texts, object)).tokens) < cuts).all(axis=1)
    np.testing.assert_array_equal(network.detect(texts, published_rule=True).novel, rejected)


def test_an_instant_change_gives_doc_new_sigmoids(network):
    texts, labels = toy.texts([*toy.OLD, "tree"], 20, seed=1)
    grown = network.accommodate(*toy.texts(["tree"], 20))
    assert np.mean(grown.detect(texts).nearest == labels) > 0.9
    state = grown._state
    chances = expit(head.logits(state.head.weights, state.examples.embeddings))
    assert np.median(chances.sum(axis=1)) == pytest.approx(1, abs=0.1)


def test_doc_cannot_read_a_softmax_head():
    with pytest.raises(jnovelty.InputError, match="objective to sigmoid"):
        load_config("cnn", tuning={"objective": "plain"})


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
