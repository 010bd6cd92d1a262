"""A new detector, built in or a user's, needs to give only each class's output."""

import numpy as np
import pytest
import toy
from helpers import python

import jnovelty
from jnovelty import detectors
from jnovelty.core.config import load_config
from jnovelty.core.inputs import fingerprints
from jnovelty.detectors import custom
from jnovelty.detectors.base import Examples, Features, KernelCache
from jnovelty.detectors.interface import OutputDetector

X, Y = toy.blobs(range(3), 10)
FEATURES = Features(X, None, np.zeros(len(X), np.uint32))
EXAMPLES = Examples(FEATURES, Y, fingerprints(X), fingerprints(X), 3, cache=KernelCache())


class FirstColumns(OutputDetector):
    def fit(self, examples, config, key):
        return {"directions": np.eye(X.shape[1], examples.classes)}

    def outputs(self, state, features):
        return features.embeddings @ state["directions"]


def predicted(detector):
    method = detectors.resolve("new", {"embeddings"}, detector)
    state = method.fit(EXAMPLES, load_config().detectors, 0)
    return method.predict(state, FEATURES, with_outputs=True)


def test_the_novelty_and_the_class_derive_from_the_outputs():
    prediction = predicted(FirstColumns())
    np.testing.assert_array_equal(prediction.outputs, X[:, :3])
    np.testing.assert_array_equal(prediction.novelty, -X[:, :3].max(axis=1))
    np.testing.assert_array_equal(prediction.nearest, Y)


@pytest.mark.parametrize("jitted", [True, False])
def test_a_users_score_may_give_outputs(jitted):
    def fit(examples, config, key):
        assert examples.cache is None
        return {}

    def first_columns(count):
        def score(state, features):
            return features.embeddings[:, :count]

        return custom.adapted(jnovelty.Detector(("embeddings",), fit, score, jitted=jitted), "mine")

    prediction = predicted(first_columns(3))
    np.testing.assert_array_equal(prediction.novelty, -X[:, :3].max(axis=1))
    np.testing.assert_array_equal(prediction.nearest, Y)
    with pytest.raises(jnovelty.InputError, match="a column for each of the 3 classes"):
        predicted(first_columns(4))


def test_the_help_lists_the_table_without_jax():
    code = "import sys; from jnovelty.cli import options; print(options.METHODS, *sys.modules)"
    words = python("-c", code).replace(",", " ").split()
    assert set(detectors.names()) <= set(words)
    assert "jax" not in words
