"""The preset `fast`: a table of token vectors, through the whole loop."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import detected, python, refused, run, write_csv
from safetensors.numpy import save_file
from tokenizers import Tokenizer

import jnovelty
from jnovelty.core.config import merged, read_settings
from jnovelty.core.rows import unit
from jnovelty.text import gate_fitting
from jnovelty.text.reader import tokenize

TEXTS, LABELS = toy.texts(toy.OLD, 40)
TEST = toy.texts([*toy.OLD, "tree"], 20, seed=1)
ODD = ["", "  ", "apple 😀 pear", "яблоко груша слива дыня", "oak, elm. Thanks!", "iron " * 600]


@pytest.fixture(scope="module")
def settings(config):
    table = {"width": 16, "epochs": 1, "min_steps": 15, "batch_size": 32, "learning_rate": 0.005}
    return merged(read_settings("fast"), config | {"table": table})


@pytest.fixture(scope="module")
def fast(settings):
    return jnovelty.train(TEXTS, LABELS, config=settings)


def token(model, word):
    return model._state.encoder.tokenizer.token_to_id(word)


def changed_tokens(model, other):
    is_changed = (model._state.encoder.table != other._state.encoder.table).any(axis=1)
    return {model._state.encoder.tokenizer.id_to_token(n) for n in np.flatnonzero(is_changed)}


def test_it_classifies_and_flags(fast):
    figures = fast.evaluate(*TEST)
    assert figures["closed_set_accuracy"] == 1
    assert figures["auroc"] > 0.98
    assert fast.info()["encoder"]["tuned"] == ["table"]


def test_an_embedding_is_the_direction_of_its_tokens_mean(fast):
    mean = sum(fast._state.encoder.table[token(fast, word)] for word in ("oak", "oak", "zinc"))
    expected = mean / np.linalg.norm(mean)
    np.testing.assert_allclose(fast.embed(["oak Oak qqq zinc"])[0], expected, atol=1e-6)
    np.testing.assert_allclose(
        fast._state.encoder._embed_parts(["oak Oak qqq zinc"])[0], expected, atol=1e-6
    )


def test_its_tokens_are_the_tokenizers_less_the_unknown(fast):
    encoder, texts = fast._state.encoder, [*TEST[0], *ODD]
    ours, theirs = encoder.tokenize(texts), tokenize(encoder, texts)
    known = [ids[ids != token(fast, "[UNK]")].tolist() for ids in theirs.ids]
    assert [ids.tolist() for ids in ours.ids] == known
    assert ours.truncated.tolist() == theirs.truncated.tolist()
    assert ours.blank.tolist() == theirs.blank.tolist()
    assert encoder.foreign(encoder.read(np.array(ODD, object))).tolist() == [0, 0, 0, 1, 0, 0]


def test_the_rate_holds_though_the_table_could_learn_its_rows_by_heart(settings):
    eager = merged(settings, {"table": {"min_steps": 60, "learning_rate": 0.05, "label_share": 3}})
    model = jnovelty.train(*toy.mixed(toy.TOPICS, 15), config=eager, clean="none")
    rows = model._state.rows
    assert np.abs(rows.embeddings - model.embed(rows.texts)).max(axis=1).min() > 1e-3
    assert model.detect(toy.mixed(toy.TOPICS, 100, seed=1)[0]).novel.mean() < 0.14


def test_feedback_refits_only_its_own_tokens_and_common_ones_least(fast):
    texts, labels = toy.texts(["tree"], 10)
    taught = fast.accommodate(texts, labels)
    assert changed_tokens(fast, taught) <= set(" ".join(texts).split())
    moves = np.linalg.norm(taught._state.encoder.table - fast._state.encoder.table, axis=1)
    assert moves[token(fast, "oak")] > 2 * max(moves[token(fast, word)] for word in toy.FILLERS)
    assert taught._state.encoder.tokenizer_json == fast._state.encoder.tokenizer_json
    assert taught.evaluate(*TEST)["closed_set_accuracy"] == 1

    taught.save("model")
    np.testing.assert_array_equal(jnovelty.load("model").embed(TEST[0]), taught.embed(TEST[0]))


def test_traffic_teaches_the_table_and_an_audit_does_not(fast):
    adapted = fast.adapt(toy.texts([*toy.OLD, "bird"], 30, seed=2)[0], force=True)
    assert set(toy.TOPICS["bird"].split()) <= changed_tokens(fast, adapted)
    assert not changed_tokens(fast, fast.calibrate(*toy.texts(toy.OLD, 20, seed=3)))


def test_its_own_rows_given_back_change_nothing(fast):
    rows = fast.rows()
    again = fast.accommodate([row["text"] for row in rows], [row["label"] for row in rows])
    assert not changed_tokens(fast, again)


def test_it_can_be_pickled(fast):
    expected = fast.detect(TEST[0]).score
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fast)).detect(TEST[0]).score, expected)


def test_texts_of_no_known_word_cannot_train_it(settings):
    with pytest.raises(jnovelty.InputError, match="no text has a word that the encoder knows"):
        jnovelty.train(["qq zz", "ww yy", "kk jj", "vv uu"], list("aabb"), config=settings)


def test_a_purge_leaves_no_trace_in_the_table(fast):
    secret = "cod eel pike carp"
    taught = fast.accommodate([secret], ["fruit"], force=True)
    assert changed_tokens(fast, taught) == set(secret.split())
    purged = taught.forget(texts=[secret], purge=True)
    np.testing.assert_allclose(purged._state.encoder.table, fast._state.encoder.table, atol=1e-5)


def test_its_export_answers_as_it_does_with_no_jax(fast):
    with pytest.warns(jnovelty.JnoveltyWarning, match="no layers to quantize"):
        assert not fast.export("export", int8=True)["int8"]
    texts = [*TEST[0], *ODD]
    expected, found = fast.detect(texts), jnovelty.Export("export").detect(texts)
    np.testing.assert_allclose(found.score, expected.score, atol=1e-4)
    assert found.labels == expected.labels
    program = "import sys, jnovelty; jnovelty.Export('export').detect(['oak, elm. Thanks'])"
    assert python("-c", f"{program}; print('jax' in sys.modules)").strip() == "False"


def test_a_thinned_gate_gives_nearly_the_same_scores(model):
    examples = unit(toy.blobs(range(6), 100, spread=0.05)[0])
    weights = np.repeat([-0.01, 0.01], 300).astype(np.float32)
    weights[0] = 0.5  # as for a footer, among many parts of little weight
    gate = replace(
        model._state.encoder.gate,
        examples=examples.astype(np.float16),
        example_weights=weights,
        variance=0.5,
    )
    thin = gate_fitting.thinned(gate, 90)
    assert len(thin.examples) == 90
    new = unit(toy.blobs(range(6), 20, seed=1, spread=0.05)[0])
    np.testing.assert_allclose(thin.of_embeddings(new), gate.of_embeddings(new), atol=0.03)


def write_model2vec(checkpoint, tokens_short=0):
    """As model2vec saves a table whose tokens share vectors. Its tokenizer adds no tokens."""
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_text())
    size = Tokenizer.from_str(json.dumps(tokenizer)).get_vocab_size() - tokens_short
    rng = np.random.default_rng(0)
    tensors = {
        "embeddings": rng.integers(-127, 127, (size, 24)).astype(np.int8),
        "mapping": rng.permutation(size),
        "weights": rng.uniform(0.5, 1, size).astype(np.float32),
    }
    Path("static").mkdir()
    save_file(tensors, "static/model.safetensors")
    Path("static/tokenizer.json").write_text(json.dumps(tokenizer | {"post_processor": None}))
    Path("static/config.json").write_text(json.dumps({"model_type": "model2vec"}))
    return tensors["embeddings"][tensors["mapping"]] * tensors["weights"][:, None]


def test_a_model2vec_checkpoint_needs_no_other_option(checkpoint):
    vectors = write_model2vec(checkpoint)
    write_csv("old.csv", TEXTS, LABELS)
    run("train", "old.csv", "--encoder", "static", "--clean", "none")
    assert detected("--text", "zinc tin gold iron lead")[0]["nearest"] == "metal"
    model = jnovelty.load("jnovelty-model")
    plain, oak, elm = model._state.encoder.plain, token(model, "oak"), token(model, "elm")
    scale = np.linalg.norm(vectors[elm]) / np.linalg.norm(plain[elm].astype(float))
    np.testing.assert_allclose(scale * plain[oak].astype(float), vectors[oak], rtol=3e-3)


def test_a_model2vec_checkpoint_with_another_tokenizer_is_refused(checkpoint):
    write_model2vec(checkpoint, tokens_short=1)
    write_csv("old.csv", TEXTS, LABELS)
    assert "belongs to the table" in refused("train", "old.csv", "--encoder", "static")


def test_a_guarded_model_is_rebuilt_as_a_fast_one_and_back(saved, settings, checkpoint):
    Path("fast.yaml").write_text(json.dumps(settings))
    run("guard", "test.csv")
    run("train", "--from", saved, "--config", "fast.yaml", "--force")
    assert jnovelty.load(saved).embed(["oak"]).shape == (1, 16)
    run("train", "--from", saved, "--config", "default", "--encoder", checkpoint, "--force")
    rebuilt = jnovelty.load(saved)
    assert rebuilt.embed(["oak"]).shape == (1, 32)
    assert rebuilt._state.config.detectors.kernel_characters
