"""`placeholder` and `fewshot`, against their formulas in float64."""

import numpy as np
import pytest
import toy
from helpers import spy
from scipy.special import log_softmax, softmax

import jnovelty
from jnovelty.detectors import fewshot
from jnovelty.training import placeholders


def test_placeholder_losses_are_prosers_cross_entropies():
    rng = np.random.default_rng(0)
    logits, dummy, labels = rng.normal(0, 3, (6, 4)), rng.normal(0, 3, 6), np.arange(6) % 4
    joined, rows = np.column_stack([logits, dummy]), np.arange(6)
    masked = np.where(np.eye(5, dtype=bool)[labels], -np.inf, joined)
    expected = -log_softmax(joined, axis=1)[rows, labels] - log_softmax(masked, axis=1)[:, 4]
    np.testing.assert_allclose(placeholders.known_losses(logits, dummy, labels), expected, 1e-5)
    mixed = placeholders.mixture_losses(logits, dummy, (labels, np.zeros(6, int)))
    np.testing.assert_allclose(mixed, -0.1 * log_softmax(joined, axis=1)[:, 4] * (labels > 0), 1e-4)


def test_the_bias_accepts_95_percent_of_held_out_texts():
    config = toy.QUICK | {"holdout": 0.5}
    model = jnovelty.train(*toy.blobs(range(4), 100, spread=0.3), config=config)
    memory = model._state.examples
    scores = model.detect(memory.embeddings[memory.held_out], "placeholder").score
    assert np.mean(scores <= 0) == 0.95


def test_the_placeholder_objective_shapes_the_encoder(config, tuned, monkeypatch):
    mixed = spy(monkeypatch, placeholders, "mixture_losses")
    settings = config | {
        "tuning": config["tuning"] | {"objective": "placeholder", "batch_size": 15}
    }
    model = jnovelty.train(*toy.texts(toy.OLD, 40), config=settings, tune_layers=2)
    assert model._state.head.weights.keys() == tuned._state.head.weights.keys()
    assert mixed  # the mixtures' loss was part of the step
    figures = model.evaluate(*toy.texts(toy.TOPICS, 20, seed=1), "maxprob")
    assert figures["closed_set_accuracy"] > 0.95


@pytest.fixture(scope="module")
def prototypes():
    vectors, labels = toy.blobs(range(4), 50)
    return jnovelty.fit_detector("fewshot", labels, embeddings=vectors)


def transformed(state, points):
    q, k, v = np.split(points @ state["qkv"], 3, axis=1)
    x = points + softmax(q @ k.T / 8, axis=1) @ v @ state["mix"]
    return state["gain"] * x / np.sqrt(np.mean(x**2, axis=1, keepdims=True))


def in_float64(state):
    return {name: np.asarray(value, np.float64) for name, value in state.items()}


def test_fewshot_scores_are_snatchers(prototypes):
    state, probes = in_float64(prototypes.state), toy.blobs(range(6), 2, seed=1)[0]
    assert np.abs(state["mix"]).max() > 1e-3  # the attention takes part
    before, expected = transformed(state, state["prototypes"]), []
    for x in (probes - state["centre"]) * state["scale"] @ (np.eye(12) + state["projection"]):
        swapped = state["prototypes"].copy()
        swapped[np.linalg.norm(before - x, axis=1).argmin()] = x
        expected.append(np.sum((transformed(state, swapped) - before) ** 2) / 12)
    np.testing.assert_allclose(
        jnovelty.score_detector(prototypes, embeddings=probes)[0], expected, 1e-3
    )


def test_the_episode_loss_is_peelers(prototypes):
    state, rng = in_float64(prototypes.state), np.random.default_rng(0)
    support, queries = rng.normal(0, 1, (3, 5, 12)), rng.normal(0, 1, (4, 5, 12))
    project = np.eye(12) + state["projection"]
    offsets = (queries @ project)[:, :, None] - transformed(state, support.mean(axis=1) @ project)
    logs = log_softmax(-np.sum(offsets**2, axis=-1) / 1.2, axis=-1)
    closed = -np.mean([logs[way, :, way] for way in range(3)])
    expected = closed + 0.5 * np.sum(np.exp(logs[3]) * logs[3], axis=1).mean()
    found = fewshot._loss(prototypes.state, fewshot._Episode(support, queries))
    assert found == pytest.approx(expected, rel=1e-4)
