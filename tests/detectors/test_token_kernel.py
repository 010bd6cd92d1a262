"""`kernel` on texts, where shared tokens count too."""

import numpy as np
import pytest
import toy
from helpers import evened_out
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

import jnovelty
from jnovelty.detectors.kernel import ridge as solver
from jnovelty.encoders.text import embed
from jnovelty.text.reader import tokenize


@pytest.fixture(scope="module")
def reference(model):
    """By scikit-learn's ridge: a function that scores texts, and the rows' left-out scores."""
    state = model._state
    memory, settings = state.examples, state.config.detectors
    assert len(set(memory.copies)) == len(memory.copies)
    tfidf = TfidfVectorizer(analyzer=str.split, binary=True, norm=None).fit(memory.texts)
    rarity = dict(zip(tfidf.get_feature_names_out(), tfidf.idf_, strict=True))

    def bags(texts):
        lengths = [
            np.linalg.norm([rarity.get(word, tfidf.idf_.max()) for word in set(text.split())])
            for text in texts
        ]
        return tfidf.transform(texts).toarray() / np.array(lengths)[:, None]

    def gram(texts, rows):
        x = embed(state.encoder, tokenize(state.encoder, texts).ids).astype(float)
        gamma = settings.kernel_gamma / memory.embeddings.var(0).sum()
        shared = bags(texts) @ bags(memory.texts[rows]).T
        return rbf_kernel(x, memory.embeddings[rows], gamma) + settings.kernel_token_share * shared

    everything, targets = np.arange(120), state.example_targets
    own = gram(memory.texts, everything)

    def fitted(rows):
        ridge = KernelRidge(alpha=settings.kernel_ridge, kernel="precomputed")
        return ridge.fit(own[rows][:, rows], np.eye(3)[targets[rows]])

    stays = memory.duplicates[:, None] != memory.duplicates
    left_out = [fitted(rows).predict(own[[row]][:, rows])[0] for row, rows in enumerate(stays)]
    divisors, left_out = evened_out(np.array(left_out), targets)

    def scores(texts):
        return 1 - (fitted(everything).predict(gram(texts, everything)) / divisors).max(axis=1)

    return scores, 1 - left_out.max(axis=1)


@pytest.mark.parametrize("exact_rows", [1000, 0])
def test_scores_and_left_out_scores(exact_rows, config, reference, monkeypatch):
    monkeypatch.setattr(solver, "EXACT_ROWS", exact_rows)  # with every row a landmark, it is exact
    monkeypatch.setattr(solver, "_CHUNK", 50)
    monkeypatch.setattr(solver, "_SUMMED_ROWS", 50)
    monkeypatch.setattr("jnovelty.detectors.kernel.points._CHUNK", 50)
    model = jnovelty.train(*toy.texts(toy.OLD, 40), config=config)
    scores, left_out = reference
    probes = [*toy.texts(toy.TOPICS, 3, seed=1)[0], "apple oak elm", "gold"]
    np.testing.assert_allclose(model.detect(probes).score, scores(probes), atol=1e-4)
    calibration = model._state.detectors["kernel"].calibration.scores
    assert np.abs(calibration[:, None] - left_out).min(axis=1).max() < 2e-5


def test_a_share_of_zero_reads_only_the_embeddings(config):
    settings = config | {"detectors": {"kernel_token_share": 0}}
    model = jnovelty.train(*toy.mixed(toy.OLD, 40), config=settings)
    state, probes = model._state, toy.texts(toy.TOPICS, 3, seed=1)[0]
    assert len(set(state.rows.duplicates)) == 120  # arrays show no near-copies
    plain = jnovelty.fit_detector(
        "kernel", state.example_targets, embeddings=state.examples.embeddings
    )
    vectors = embed(state.encoder, tokenize(state.encoder, probes).ids)
    expected = jnovelty.score_detector(plain, embeddings=vectors)[0]
    np.testing.assert_allclose(model.detect(probes).score, expected, atol=1e-5)
