import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import start
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

import jnovelty
from jnovelty.encoders import batching
from jnovelty.encoders.pretrained import load_encoder
from jnovelty.encoders.text import embed, hidden_states
from jnovelty.text.reader import tokenize


@pytest.fixture
def copy(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "copy")


@given(st.lists(st.integers(2, 512), max_size=300))
def test_packing_places_every_text_once_in_few_shapes(lengths):
    plans = list(batching.pack(lengths, 2048))
    assert sorted(index for plan in plans for index in plan.members) == list(range(len(lengths)))
    for plan in plans:
        assert plan.width in (12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
        assert len(plan.rows) in (1, full := round(2048 / plan.width), -(-full // 4))
        assert all(sum(lengths[index] for index in row) <= plan.width for row in plan.rows)


def test_pooling(checkpoint):
    encoder = load_encoder(str(checkpoint), 64, "mean")
    ids = tokenize(encoder, ["apple pear", "", "iron " * 40]).ids
    states = hidden_states(encoder, ids, encoder.shape.blocks)
    for pooling, vectors in (
        ("mean", [s.mean(0) for s in states]),
        ("cls", [s[0] for s in states]),
    ):
        expected = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        np.testing.assert_allclose(
            embed(replace(encoder, pooling=pooling), ids), expected, atol=1e-6
        )


def test_truncation_starts_one_token_past_the_limit(checkpoint):
    encoder = load_encoder(str(checkpoint), 6, "mean")
    tokens = tokenize(
        encoder, ["oak " * 4, "oak " * 5, "oak" + " " * 5000 + "elm", "oak" + " " * 5000]
    )
    assert tokens.truncated.tolist() == [False, True, True, False]
    assert [len(ids) for ids in tokens.ids[:2]] == [6, 6]
    assert load_encoder(str(checkpoint), 9999, "mean").max_tokens == 512


def test_older_weight_names(checkpoint, copy):
    renamed = {
        "bert."
        + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in load_file(copy / "model.safetensors").items()
    }
    save_file(renamed, copy / "model.safetensors")
    old, new = (load_encoder(str(folder), 64, "mean") for folder in (copy, checkpoint))
    ids = tokenize(new, ["apple pear"]).ids
    np.testing.assert_array_equal(embed(old, ids), embed(new, ids))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "t5"}, "model_type is 't5'"),
        ({"max_position_embeddings": 500}, r"position_embeddings.weight has shape \(512, 32\)"),
        ({"hidden_act": "relu"}, "hidden_act is 'relu'"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"num_hidden_layers": 3}, r"encoder.layer.2.attention.self.query.weight is missing"),
        ({"intermediate_size": 7}, r"intermediate.dense.weight has shape \(64, 32\)"),
    ],
)
def test_unsupported_or_mismatched_checkpoint(copy, change, message):
    (copy / "config.json").write_text(
        json.dumps(json.loads((copy / "config.json").read_text()) | change)
    )
    with pytest.raises(jnovelty.InputError, match=message):
        load_encoder(str(copy), 64, "mean")


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_damaged_or_missing_file(copy, name):
    (copy / name).write_bytes(b"junk")
    with pytest.raises(jnovelty.InputError, match=f"encoder {copy}"):
        load_encoder(str(copy), 64, "mean")
    (copy / name).unlink()
    with pytest.raises(jnovelty.InputError, match="it has no"):
        load_encoder(str(copy), 64, "mean")


def test_unreachable_hub(tmp_path):
    process = start(
        "-m", "jnovelty", "train", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "hub")
    )
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert "could not be fetched" in errors
    assert "Traceback" not in errors
