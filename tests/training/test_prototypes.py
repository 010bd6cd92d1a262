"""The presets that tune with prototypes, and the cross-fitting that calibrates a small model."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import toy
from scipy.special import log_softmax

import jnovelty
from jnovelty import InputError, JnoveltyWarning
from jnovelty.core.config import load_config, merged, read_settings
from jnovelty.encoders.text import split_blocks
from jnovelty.fitting import cross_fitting, strategies
from jnovelty.fitting.refit import refit
from jnovelty.training import head, prototypes

# So hard that the layers learn their few texts by heart.
HARD = {"tuning": {"min_steps": 40, "learning_rate": 0.01, "blend": 1.0, "dropout": 0.0}}
TEXTS, LABELS = toy.mixed(toy.OLD, 20)
KNOWN = toy.mixed(toy.OLD, 150, seed=1)[0]


@pytest.fixture(scope="module")
def settings(checkpoint):
    preset = read_settings("tuned") | {"encoder": str(checkpoint), "head": toy.QUICK["head"]}
    return merged(preset | {"clean": []}, HARD)


@pytest.fixture(scope="module")
def small(settings):
    return jnovelty.train(TEXTS, LABELS, config=settings)


def test_the_saved_head_gives_the_objective_s_logits():
    rng = np.random.default_rng(0)
    columns, x = rng.normal(size=(6, 3)).astype(np.float32), rng.normal(size=(5, 6))
    x = (x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.float32)
    cosines = x @ columns / np.linalg.norm(columns, axis=0)
    saved = prototypes.as_head(columns)
    for logits in (head.logits(saved, x), prototypes.logits(saved | {"kernel": columns}, x)):
        np.testing.assert_allclose(log_softmax(logits, 1), log_softmax(16 * cosines, 1), atol=1e-4)


def test_a_share_of_the_layers_suits_any_encoder(small):
    shape = small._state.encoder.shape
    assert small.info()["encoder"]["tuned"] == ["layer_1"]
    assert [len(split_blocks(shape, share)[1]) for share in ("1%", "51%", "100%")] == [1, 2, 2]
    with pytest.raises(InputError, match="a share as 50%"):
        load_config(tune_layers="150%")


def test_every_row_of_a_small_model_calibrates_and_the_rate_holds(small):
    small.save("model")
    refitted = jnovelty.load("model").accommodate(*toy.mixed(["tree"], 5))
    further = small.accommodate(*toy.mixed(["tree"], 5), strategy="sampled")
    for model in (small, refitted, further):
        assert len(model._state.default_detector.calibration) == len(TEXTS)
        assert model.detect(KNOWN).novel.mean() < 0.2


def test_the_layers_own_embeddings_would_not_keep_the_rate(small):
    state = small._state
    rows = replace(state.rows, embeddings=state.encoder.embed(state.rows))
    assert jnovelty.Model(refit(replace(state, rows=rows))).detect(KNOWN).novel.mean() > 0.3


def test_a_large_model_holds_rows_out_and_blends(settings, monkeypatch):
    monkeypatch.setattr(cross_fitting, "_SMALL", 10)
    changes = []
    for blend in (1.0, 0.25):
        config = merged(settings, {"tuning": {"blend": blend, "min_steps": 4}})
        state = jnovelty.train(*toy.mixed(toy.OLD, 40), config=config)._state
        before, after = (w["layer_1"] for w in (state.encoder.pretrained, state.encoder.tuned))
        changes.append(jax.tree.leaves(jax.tree.map(np.subtract, after, before)))
    assert len(state.default_detector.calibration) == state.rows.held_out.sum() == 12
    for whole, part in zip(*changes, strict=True):
        np.testing.assert_allclose(part, whole / 4, atol=1e-6)
    for strategy in ("sampled", "finetune"):
        further = jnovelty.Model(state).accommodate(*toy.mixed(["tree"], 10), strategy=strategy)
        lengths = np.linalg.norm(further._state.head.weights["kernel"], axis=0)
        np.testing.assert_allclose(lengths, np.ones(4), atol=1e-5)  # they are prototypes


def test_data_that_cannot_tune_leaves_the_encoder_frozen(settings, monkeypatch):
    monkeypatch.setattr(strategies, "tune", None)
    with pytest.warns(JnoveltyWarning, match="layers are not tuned"):
        tagged = jnovelty.train(*toy.tagged(toy.OLD, 30), config=settings)
    named = jnovelty.train(classes=["apple pear", "iron zinc"], config=settings)
    assert tagged.info()["encoder"]["tuned"] == named.info()["encoder"]["tuned"] == []
    assert named.detect(["pear apple"]).nearest[0] == "apple pear"
    with pytest.warns(JnoveltyWarning, match="these settings do nothing"):
        assert len(jnovelty.train(*toy.blobs(range(3), 10), config=settings).classes) == 3


def test_it_exports_and_takes_a_text_with_two_labels(small):
    taught = small.accommodate(["apple pear iron zinc"], [["fruit", "metal"]], force=True)
    assert taught.detect(["apple pear iron zinc"]).nearest[0] in ("fruit", "metal")
    small.export("exported")
    found = jnovelty.Export("exported").detect(KNOWN[:20])
    np.testing.assert_allclose(found.score, small.detect(KNOWN[:20]).score, atol=1e-4)
