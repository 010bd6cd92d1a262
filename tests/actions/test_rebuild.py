"""`train --from`: a model gets other settings, and keeps all that it was given."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import detected, refused, reported, run, write_csv, write_table
from serving import serving, until

import jnovelty
from jnovelty import InputError
from jnovelty.actions import rebuild
from jnovelty.core.config import load_config

SECRET = "oak yew zbigniewski"
PROBES = toy.texts(toy.TOPICS, 5, seed=9)[0]


def with_tickets(path, texts, labels):
    tickets = [f"{Path(path).stem}-{number}" for number in range(len(texts))]
    return write_table(path, text=texts, label=labels, ticket=tickets)


@pytest.fixture(scope="module")
def other_checkpoint(tmp_path_factory):
    return toy.write_checkpoint(tmp_path_factory.mktemp("other"), width=16, layers=1)


@pytest.fixture
def in_service(files):
    """A model with feedback, a rename, an erasure, an audit, a rule and traffic."""
    texts, labels = toy.texts([*toy.OLD, "fish"], 40)
    first = with_tickets("first.csv", [*texts, SECRET], [*labels, "fruit"])
    run("train", first, "--config", "quick.yaml", "--out-of-scope", "fish",
        "--keep-column", "ticket", "--clean", "html", "--seed", 7)  # fmt: skip
    run("forget", "--texts", write_csv("secret.csv", [SECRET], ["fruit"]), "--purge")
    run("accommodate", with_tickets("feedback.csv", *toy.texts(["tree"], 10, seed=1)))
    run("rename", "metal", "ore")
    audit = with_tickets("audit.csv", *toy.texts(["fruit", "sport", "tree", "bird"], 15, seed=2))
    run("calibrate", audit, "--false-alarm-rate", 0.2)
    run("adapt", with_tickets("traffic.csv", *toy.texts(toy.TOPICS, 30, seed=3)), "--force")
    return Path("jnovelty-model")


def test_another_encoder_keeps_every_row_and_all_that_was_decided(in_service, other_checkpoint):
    before, rows = reported("info"), run("rows").stdout
    assert {row["role"] for row in jnovelty.load(in_service).rows()} == {
        *("train", "feedback", "audit", "traffic")
    }
    run("train", "--from", in_service, "--encoder", other_checkpoint)

    after = reported("info")
    assert run("rows").stdout == rows
    assert (after["width"], after["version"]) == (16, before["version"] + 1)
    for fact in ("classes", "per_class", "rule", "erased", "calibrated_on", "traffic_rows"):
        assert after[fact] == before[fact], fact
    assert after["config"] == before["config"] | {"encoder": str(other_checkpoint)}
    assert after["history"][:-1] == before["history"]
    assert after["history"][-1]["changed"] == ["encoder"]
    assert "train again on" in run("info").stdout
    assert "--restore-erased" in refused("accommodate", "secret.csv")
    assert detected("--text", "zinc tin gold iron")[0]["nearest"] == "ore"
    run("rollback")
    assert reported("info")["width"] == before["width"]


def test_with_nothing_given_the_answers_stay_and_no_checkpoint_is_needed(config):
    shutil.copytree(config["encoder"], "bert")
    model = jnovelty.train(*toy.mixed(toy.OLD, 30), config=config, encoder="bert")
    model = model.accommodate(*toy.mixed(["tree"], 10)).calibrate(*toy.mixed(toy.TOPICS, 8, 1))
    shutil.rmtree("bert")
    again = jnovelty.train(from_model=model)
    assert again.info()["history"][-1]["changed"] == []
    np.testing.assert_allclose(again.detect(PROBES).score, model.detect(PROBES).score, atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"clean": "html"},
        {"tune_layers": 1},
        {"methods": ["knn"]},
        {"seed": 3},
        {"mend_typos": False},
    ],
    ids=str,
)
def test_it_gives_the_model_that_a_first_training_would(config, settings):
    texts, labels = toy.mixed(toy.OLD, 30)
    texts = [f"<b>{text}</b>" for text in texts]
    model = jnovelty.train(texts, labels, config=config)
    rebuilt = jnovelty.train(from_model=model, **settings)
    fresh = jnovelty.train(texts, labels, config=config, **settings)
    assert rebuilt.info()["config"] == fresh.info()["config"]
    assert rebuilt.rows() == fresh.rows()
    assert (rebuilt.detect(PROBES).nearest == fresh.detect(PROBES).nearest).mean() > 0.9
    if not settings.keys() & {"tune_layers", "clean"}:  # these also decide what is held out
        np.testing.assert_allclose(rebuilt.detect(PROBES).score, fresh.detect(PROBES).score, 1e-3)


def test_settings_can_be_taken_back(config):
    model = jnovelty.train(*toy.texts(toy.OLD, 20), config=config, tune_layers=1, clean="html")
    plain = jnovelty.train(from_model=model, tune_layers=0, clean="none")
    fresh = jnovelty.train(*toy.texts(toy.OLD, 20), config=config)
    assert (plain.info()["encoder"]["tuned"], plain.info()["config"]["clean"]) == ([], [])
    np.testing.assert_allclose(plain.embed(PROBES), fresh.embed(PROBES), atol=1e-6)


def test_a_new_encoder_brings_its_own_limit_unless_the_user_set_one(config, tmp_path):
    short = toy.write_checkpoint(tmp_path / "short", width=16, layers=1, positions=32)
    texts = toy.texts(toy.OLD, 10)
    model = jnovelty.train(*texts, config=config, encoder=short)
    limited = jnovelty.train(*texts, config=config | {"max_tokens": 20}, encoder=short)
    for old, tokens in ((model, 256), (limited, 20)):
        old.save("model", overwrite=True)
        rebuilt = jnovelty.train(from_model=jnovelty.load("model"), encoder=config["encoder"])
        assert rebuilt.info()["encoder"]["max_tokens"] == tokens


def test_a_preset_replaces_what_the_earlier_preset_set(config):
    quick = {"encoder": config["encoder"]}
    model = jnovelty.train(*toy.texts(toy.OLD, 20), config=config, seed=5)
    ngrams = jnovelty.train(from_model=model, config="authorship", **quick).info()["config"]
    assert ngrams["detectors"]["ngrams"]
    assert (ngrams["seed"], ngrams["head"]) == (5, model.info()["config"]["head"])


def test_a_preset_is_undone_also_if_its_encoder_was_replaced(config):
    quick = {"encoder": config["encoder"]}
    model = jnovelty.train(*toy.texts(toy.OLD, 20), config="authorship", **quick)
    rebuilt = jnovelty.train(from_model=model, config="default", **quick).info()["config"]
    assert (rebuilt["detectors"]["ngrams"], rebuilt["mend_typos"]) == (False, True)


@pytest.mark.parametrize("preset", ["tuned", "fast"])
def test_a_preset_for_any_encoder_keeps_one_that_was_chosen(model, preset):
    multilingual = load_config("multilingual")
    for old, expected in ((multilingual, multilingual), (load_config("accurate"), load_config())):
        new = rebuild.configure(replace(model._state, config=old), preset, {})
        assert (new.encoder, new.mend_typos) == (expected.encoder, expected.mend_typos)


def test_another_folder_gets_a_copy_and_only_overwrite_replaces_a_model(saved):
    run("train", "--from", saved, "--model", "copy", "--method", "knn")
    assert reported("info", "--model", "copy")["methods"] == ["knn"]
    assert reported("info")["version"] == 1
    assert "--overwrite" in refused("train", "--from", saved, "--model", "copy")
    run("train", "--from", saved, "--model", "copy", "--overwrite")


def test_mistakes_are_refused_and_change_nothing(saved, vector_model):
    assert "goes without DATA" in refused("train", "old.csv", "--from", saved)
    assert "nowhere" in refused("train", "--from", "nowhere", "--model", "new")
    assert not Path("new").exists()
    assert "for images" in refused("train", "--from", saved, "--config", "joint")
    assert "unknown method" in refused("train", "--from", saved, "--method", "nope")
    assert reported("info")["versions"] == [1]
    with pytest.raises(InputError, match="no encoder to choose"):
        jnovelty.train(from_model=vector_model, encoder="other")
    with pytest.raises(InputError, match="from_model"):
        jnovelty.train(["a"], ["b"], from_model=vector_model)


def test_models_of_vectors_and_of_names_are_rebuilt_too(vector_model, config, other_checkpoint):
    assert jnovelty.train(from_model=vector_model, methods=["knn"]).rows() == vector_model.rows()
    names = jnovelty.train(classes={name: toy.TOPICS[name] for name in toy.OLD}, config=config)
    rebuilt = jnovelty.train(from_model=names, encoder=other_checkpoint)
    assert rebuilt.rows() == names.rows()
    assert rebuilt.detect([toy.TOPICS["metal"]]).nearest.tolist() == ["metal"]


@pytest.mark.slow
def test_a_running_server_takes_up_the_new_encoder(saved, other_checkpoint):
    with serving(saved) as server:
        run("train", "--from", saved, "--encoder", other_checkpoint)
        until(lambda: server.detect(PROBES)["version"] == 2)
        scores = [result["score"] for result in server.detect(PROBES)["results"]]
    np.testing.assert_allclose(scores, jnovelty.load(saved).detect(PROBES).score, atol=1e-4)
