import json
import signal
from pathlib import Path

import jax
import numpy as np
import pytest
import toy
import yaml
from helpers import parameters, python, refused, run, start

import jnovelty
from jnovelty.core.config import load_config, presets
from jnovelty.encoders import bert
from jnovelty.encoders.pretrained import load_encoder
from jnovelty.encoders.reader import tokenize
from jnovelty.encoders.text import embed
from jnovelty.training import epochs, tuning

ON_DEVICES = """
import json, sys, jax, numpy as np, jnovelty, toy, helpers
config = json.loads(sys.argv[1])
assert jax.device_count() == int(sys.argv[2])
frozen = jnovelty.train(*toy.texts(toy.OLD, 15), config=config)
tuned = jnovelty.train(*toy.texts(toy.OLD, 15), config=config, tune_layers="all")
if sys.argv[2] == "1":
    tuned.save("start")
models = frozen, tuned, jnovelty.load("start").accommodate(*toy.texts(["tree"], 5), "sampled")
scores = frozen.detect(toy.texts(toy.TOPICS, 200)[0]).score  # enough batches for every device
np.save(sys.argv[2], np.concatenate([*map(helpers.parameters, models), scores]))
"""


def with_tuning(config, **changes):
    return config | {"tuning": config["tuning"] | changes}


def test_four_devices_give_the_parameters_of_one(config):
    # 39 rows are trained on: neither a batch of 10 nor the last, of 9, divides by 4.
    # Adam turns the rounding of a gradient near 0 into a share of the rate, so that is kept low.
    changes = {"dropout": 0, "batch_size": 10, "head_learning_rate": 0.01}
    settings = json.dumps(with_tuning(config, **changes))
    for devices in ("1", "4"):
        python(
            "-c", ON_DEVICES, settings, devices, JAX_NUM_CPU_DEVICES=devices, PYTHONHASHSEED=devices
        )
    np.testing.assert_allclose(np.load("1.npy"), np.load("4.npy"), atol=1e-5, rtol=0)


def test_passes_and_a_table_of_the_used_words_change_nothing(config, monkeypatch):
    def trained(**changes):
        settings = with_tuning(config, dropout=0, weight_decay=0, **changes)
        return parameters(
            jnovelty.train(*toy.texts(toy.OLD, 15), config=settings, tune_layers="all")
        )

    in_passes = trained(pass_tokens=40)
    everything = np.arange(len(load_encoder(config["encoder"], 9, "mean").tokenizer.get_vocab()))
    monkeypatch.setattr(tuning, "only_used_words", lambda ids, weights: (everything, ids, weights))
    np.testing.assert_allclose(in_passes, trained(), atol=1e-5, rtol=0)


def test_dropout_keeps_the_mean_and_draws_independent_masks():
    dropout = bert.Dropout(0.25, jax.random.bits(jax.random.key(0), (3,)))
    first, second = (np.array(bert.drop(np.ones((512, 384)), dropout, site)) for site in (0, 1))
    assert np.unique(first) == pytest.approx([0, 4 / 3])
    assert first.mean() == pytest.approx(1, abs=0.005)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01


def test_an_epoch_has_every_row_once_or_every_class_alike():
    lengths = np.random.default_rng(0).integers(2, 100, 1002)
    even = epochs.Task(None, lengths, np.arange(1002) % 2)
    first, second = (np.concatenate(epochs.epoch_batches(even, 8, 0, epoch)) for epoch in (0, 1))
    assert sorted(first) == list(range(1002))
    assert first.tolist() != second.tolist()
    uneven = even._replace(labels=(np.arange(1002) < 10).astype(int))
    rows = np.concatenate(epochs.epoch_batches(uneven, 8, 0, 0))
    assert uneven.labels[rows].mean() == pytest.approx(0.5, abs=0.02)


def test_only_the_top_layers_change_and_the_memory_follows(tuned):
    encoder, memory = tuned._parts.encoder, tuned._parts.rows
    assert list(encoder.tuned) == ["layer_1"]
    assert not np.array_equal(
        encoder.tuned["layer_1"]["up"]["kernel"], encoder.pretrained["layer_1"]["up"]["kernel"]
    )
    np.testing.assert_allclose(
        memory.embeddings, embed(encoder, tokenize(encoder, memory.texts).ids), atol=1e-5
    )


def test_frozen_layers_run_once_and_a_full_cache_changes_nothing(config, tuned, monkeypatch):
    seen, original = [], tuning.hidden_states
    monkeypatch.setattr(
        tuning, "hidden_states", lambda e, ids, b: seen.extend(ids) or original(e, ids, b)
    )
    again = jnovelty.train(*toy.texts(toy.OLD, 40), config=config, tune_layers=1)
    assert len(seen) == 108
    np.testing.assert_array_equal(parameters(again), parameters(tuned))
    uncached = jnovelty.train(
        *toy.texts(toy.OLD, 40), config=with_tuning(config, cache_mb=0), tune_layers=1
    )
    assert len(seen) == 3 * 108
    np.testing.assert_allclose(parameters(uncached), parameters(tuned), atol=1e-4)


@pytest.mark.parametrize("change", [{"dropout": 0}, {"learning_rate": 0.01}, {"weight_decay": 1}])
def test_settings_take_effect(config, tuned, change):
    other = jnovelty.train(
        *toy.texts(toy.OLD, 40), config=with_tuning(config, **change), tune_layers=1
    )
    assert np.abs(parameters(other) - parameters(tuned)).max() > 1e-3


def test_divergence_stops_the_run(config):
    with pytest.raises(jnovelty.InputError, match="Lower the learning rate"):
        jnovelty.train(
            *toy.texts(toy.OLD, 40), config=with_tuning(config, learning_rate=1e30), tune_layers=1
        )


def test_resuming_after_a_kill_ends_as_an_unbroken_run(config, files):
    Path("long.yaml").write_text(yaml.safe_dump(with_tuning(config, epochs=150)))
    command = ["train", "old.csv", "--config", "long.yaml", "--tune-layers", "1"]
    with start("-m", "jnovelty", *command) as process:
        next(line for line in process.stderr if line.startswith("checkpoint at step"))
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "--resume" in refused("detect", "test.csv")
    assert "other data or settings" in refused(*command, "--resume", "--seed", "1")

    assert "resuming after step" in run(*command, "--resume").stderr
    assert not Path("jnovelty-model/checkpoints").exists()
    assert "no checkpoint" in run(*command, "--resume", "--model", "unbroken").stderr
    np.testing.assert_array_equal(
        *(parameters(jnovelty.load(path)) for path in ("jnovelty-model", "unbroken"))
    )


def test_presets():
    named = "accurate authorship clip cnn default joint multilingual paper"
    assert set(presets()) == set(named.split())
    assert load_config().tune_layers == 0
    paper = load_config("paper")
    assert (paper.encoder, paper.tune_layers, paper.max_tokens) == (
        "google-bert/bert-base-uncased",
        "all",
        512,
    )
    assert (paper.tuning.batch_size, paper.tuning.dropout) == (32, 0.15)


def test_a_config_file_as_people_type_it():
    Path("my.yaml").write_bytes("\ufefftuning:\r\n  learning_rate: 3e-5\r\n".encode())
    assert load_config("my.yaml").tuning.learning_rate == 3e-5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tune_layer: 2", "unknown key 'tune_layer'"),
        ("tuning: {epoch: 2}", "unknown key 'tuning.epoch'"),
        ("tuning: {dropout: 1.5}", "tuning.dropout is 1.5"),
        ("tune_layers: yes", "tune_layers is True"),
        ("holdout: .nan", "holdout is nan"),
        ("methods: [magic]", "unknown method 'magic'"),
        ("seed: [", "not valid YAML"),
        ("- 1", "key: value"),
    ],
)
def test_a_wrong_config(text, message):
    Path("my.yaml").write_text(text)
    assert message in refused("train", "--config", "my.yaml")
    assert not Path("jnovelty-model").exists()
