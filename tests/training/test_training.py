import json
import signal
from pathlib import Path

import jax
import numpy as np
import pytest
import toy
import yaml
from helpers import parameters, python, refused, run, start
from scipy.special import softmax

import jnovelty
from jnovelty.core.config import load_config, presets
from jnovelty.encoders import batching, bert
from jnovelty.encoders.pretrained import load_encoder
from jnovelty.encoders.text import embed
from jnovelty.text.reader import tokenize
from jnovelty.training import batches, episodes, losses, tuning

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
    even = batches.Task(None, np.arange(1002) % 2, lengths)
    first, second = (np.vstack(batches.of_epoch(even, 8, 0, epoch))[:, 0] for epoch in (0, 1))
    assert sorted(first) == list(range(1002))
    assert first.tolist() != second.tolist()
    uneven = even._replace(labels=(np.arange(1002) < 10).astype(int))
    rows = np.concatenate(batches.of_epoch(uneven, 8, 0, 0))
    assert uneven.labels[rows].mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(("outliers", "shapes"), [(0, 1), (3, 2)])
def test_a_run_packs_every_text_into_few_shapes_with_little_padding(outliers, shapes):
    lengths = np.rint(np.random.default_rng(0).lognormal(2.4, 0.55, 2_000)).astype(int) + 2
    lengths[:outliers] = 400
    texts, labels = [np.full(n, row) for row, n in enumerate(lengths)], np.arange(2_000) % 4
    task = batches.Task(lambda rows: [texts[row] for row in rows], labels, lengths)
    run = list(batches.of_run(task, 32, 0, epochs=2, done=0))
    assert len({batch.inputs.shape for batch in run}) == shapes
    assert sum(batch.inputs.size for batch in run) < 1.1 * 2 * lengths.sum()
    tokens = np.concatenate([batch.inputs[batch.layout.segments >= 0] for batch in run])
    np.testing.assert_array_equal(np.bincount(tokens), 2 * lengths)
    for batch in run:
        real = batch.layout.segments >= 0
        assert (batch.labels.ravel()[batch.layout.segments[real]] == batch.inputs[real] % 4).all()
        assert set(batch.layout.segments[real]) == set(np.flatnonzero(batch.shares))


def test_a_token_is_mixed_with_that_of_the_text_before():
    texts = [np.float32(own)[:, None] for own in ([1, 2], [3, 4, 5], [6])]
    x, layout = batching.assemble(batching.Plan([[0, 1], [2]], 6), texts)
    found = losses.of_text_before(x, layout, 3)[layout.segments >= 0]
    assert found.ravel().tolist() == [6, 6, 1, 2, 1, 3]


def test_an_episode_s_loss_is_peeler_s():
    x, labels = np.random.default_rng(0).normal(0, 0.3, (11, 5)), np.arange(11) % 3
    expected = []
    for row, label in enumerate(labels[:9]):
        others = (np.arange(11) != row) & (np.arange(11) < 9)
        means = np.array([x[others & (labels == own)].mean(axis=0) for own in range(3)])
        logits = -10 * np.sum((x[row] - means) ** 2, axis=1)
        unknown = softmax(np.delete(logits, label))
        expected.append(-np.log(softmax(logits)[label]) + 0.5 * unknown @ np.log(unknown))
    found = episodes.losses(x, labels, np.arange(11) < 9)
    np.testing.assert_allclose(found[:9], expected, atol=1e-4)


def test_episodes_train_the_encoder(config, tuned):
    task = batches.Task(None, np.arange(400) % 10, np.full(400, 5), shots=episodes.SHOTS)
    assert not np.ptp(task.labels[np.vstack(batches.of_epoch(task, 32, 0, 0))], axis=1).any()
    texts, labels = toy.texts(toy.OLD, 40)
    settings = with_tuning(config, objective="fewshot")
    model = jnovelty.train(texts, labels, config=settings, tune_layers=1, methods=["fewshot"])
    assert np.abs(model.embed(texts) - tuned.embed(texts)).max() > 0.01
    assert model.evaluate(*toy.texts(toy.TOPICS, 20, seed=1))["auroc"] > 0.9


def test_long_texts_leave_an_episode_three_classes():
    task = batches.Task(None, np.arange(400) % 10, np.full(400, 512), 4096, episodes.SHOTS)
    assert batches.shape_for(task, batches.of_epoch(task, 32, 0, 0), 32).passes == 2


def test_a_batch_too_small_for_an_episode_gets_a_warning(config):
    settings = with_tuning(config, objective="fewshot", batch_size=8, epochs=1, min_steps=1)
    with pytest.warns(jnovelty.JnoveltyWarning, match="Raise tuning.batch_size to 12"):
        jnovelty.train(*toy.texts(toy.OLD, 40), config=settings, tune_layers=1)


def test_only_the_top_layers_change_and_the_memory_follows(tuned):
    encoder, memory = tuned._state.encoder, tuned._state.examples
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
    named = "accurate authorship clip cnn default fast joint multilingual paper tuned"
    assert set(presets()) == set(named.split())
    assert load_config().tune_layers == 0
    paper = load_config("paper")
    assert (paper.encoder, paper.tune_layers, paper.max_tokens) == (
        "google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594",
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
