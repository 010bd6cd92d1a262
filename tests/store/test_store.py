import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import contents, detected, python, refused, reported, run

import jnovelty
from jnovelty.fitting import refit
from jnovelty.runtime import checksums
from jnovelty.runtime.files import read_sealed

FIXTURES = Path(__file__).parents[1].joinpath("fixtures")


def test_format_1_opens_whole():
    """Never regenerate this fixture: it stands for the models that users have saved."""
    shutil.unpack_archive(FIXTURES / "format-1.zip", "model")
    model = jnovelty.load("model")
    expected = json.loads((FIXTURES / "format-1-answers.json").read_text())
    assert model.classes == ("fruit", "metal", "sport", "tree")
    assert model.info()["encoder"]["tuned"] == ["layer_1"]
    assert model.info()["methods"] == list(expected["methods"])
    for method, answers in expected["methods"].items():
        found = model.detect(expected["texts"], method)
        np.testing.assert_allclose(found.score, answers["score"], rtol=1e-4, atol=1e-4)
        assert found.p_value.tolist() == answers["p_value"]
        assert found.prediction.tolist() == answers["prediction"]
    grown = model.accommodate(*toy.texts(["bird"], 5), "retrain")
    assert grown.info()["rows"] == model.info()["rows"] + 5


@pytest.mark.slow
def test_a_moved_model_answers_alike_offline_in_a_new_process(checkpoint, files):
    shutil.copytree(checkpoint, "encoder")
    run("train", "old.csv", "--config", "quick.yaml", "--encoder", "encoder", "--tune-layers", 1)
    run("accommodate", "new.csv")
    expected = detected("--text", "oak elm ash fir")
    shutil.unpack_archive(
        shutil.make_archive("model", "zip", "jnovelty-model"), "a [100%] ödd #place?"
    )
    for gone in ("encoder", "jnovelty-model"):
        shutil.rmtree(gone)
    os.remove("old.csv")
    command = ["-m", "jnovelty", "detect", "-", "--model", "a [100%] ödd #place?"]
    output = python(*command, stdin="oak elm ash fir\n", HF_HUB_OFFLINE="1", HF_HUB_CACHE="none")
    assert [json.loads(output)] == expected
    run("accommodate", "new.csv", "--strategy", "retrain", "--model", "a [100%] ödd #place?")
    assert len(jnovelty.load("a [100%] ödd #place?").info()["history"]) == 3


def test_reading_never_writes_and_other_detectors_go_to_the_cache(saved, monkeypatch):
    for path in [*saved.rglob("*"), saved]:
        path.chmod(0o555)
    before = contents(saved)
    first = detected("test.csv", "--method", "mahdist")
    run("evaluate", "test.csv")
    run("info")
    run("accommodate", "new.csv", "--save-as", "other")
    assert contents(saved) == before
    assert len(jnovelty.load("other").classes) == 4

    [entry] = Path(os.environ["JNOVELTY_CACHE"]).rglob("*.npz")
    whole = entry.read_bytes()
    for at in range(len(whole)):  # every byte, the archive's own list of contents too
        entry.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        assert read_sealed(entry) is None
    assert detected("test.csv", "--method", "mahdist") == first
    entry.write_bytes(whole[:100])
    assert detected("test.csv", "--method", "mahdist") == first
    monkeypatch.setattr(refit, "fit_detector", None)
    assert detected("test.csv", "--method", "mahdist") == first


def test_the_cache_is_optional_and_follows_the_model(saved, monkeypatch):
    assert detected("new.csv", "--method", "knn")[0]["novel"]
    run("accommodate", "new.csv")
    assert detected("new.csv", "--method", "knn")[0]["nearest"] == "tree"
    monkeypatch.setenv("JNOVELTY_CACHE", "old.csv")  # a file, so nothing can be written under it
    assert detected("new.csv", "--method", "knn")[0]["nearest"] == "tree"


def test_damage_to_any_file_is_reported(saved):
    paths = [path for path in contents(saved) if path.stat().st_size]
    assert len(paths) > 15
    for path in paths:
        whole = path.read_bytes()
        middle = len(whole) // 2
        for damaged in (
            whole[:middle],
            whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
        ):
            path.write_bytes(damaged)
            assert "damaged" in refused("info"), path
        path.unlink()
        assert "damaged" in refused("info"), path
        path.write_bytes(whole)


def test_a_damaged_model_can_be_rolled_back_or_overwritten(saved):
    run("accommodate", "new.csv")
    (saved / "versions/2/texts.json").write_text("[]")
    run("rollback")
    assert reported("info")["classes"] == toy.OLD
    for path in saved.glob("weights/*/_METADATA"):
        path.unlink()
    (saved / "jnovelty-model.json").write_text("")
    assert "--overwrite" in refused("train", "old.csv", "--config", "quick.yaml")
    run("train", "old.csv", "--config", "quick.yaml", "--overwrite")
    assert reported("info")["classes"] == toy.OLD


def test_a_newer_format_is_neither_read_nor_replaced(saved):
    (saved / "jnovelty-model.json").write_text('{"format": 4}')
    for command in (
        ["info"],
        ["rollback"],
        ["forget", "fruit"],
        ["train", "old.csv", "--overwrite"],
    ):
        assert "format 4" in refused(*command)


@pytest.mark.parametrize("change", [{"a_later_key": 1}, {"methods": ["a-later-method"]}])
def test_a_later_releases_settings_are_not_taken_for_damage(saved, change):
    path = saved / "versions/1/model.json"
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(manifest | {"config": manifest["config"] | change}))
    (path.parent / "checksums.json").unlink()
    checksums.seal(path.parent)
    assert "Upgrade jnovelty" in refused("info")


def test_saving_again_adds_no_version(saved, model):
    model.save(saved)
    assert reported("info")["versions"] == [1]


def test_a_pickle_in_the_folder_is_not_run(saved):
    class Marker:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    np.savez(saved / "versions/1/rows.npz", embeddings=np.array([Marker()]))
    (saved / "versions/1/checksums.json").unlink()
    checksums.seal(saved / "versions/1")
    assert "damaged" in refused("info")
    assert not Path("ran").exists()


@pytest.mark.parametrize("target", ["mine", "mine/versions/1/notes.txt", "."])
def test_a_folder_that_is_not_a_model_is_left_alone(files, target):
    Path("mine/versions/1").mkdir(parents=True)
    Path("mine/versions/1/notes.txt").write_text("keep")
    before = contents(".")
    assert "is not a model" in refused("train", "old.csv", "--model", target, "--overwrite")
    for command in (["accommodate", "new.csv"], ["forget", "fruit"], ["rollback"]):
        assert "no model in" in refused(*command, "--model", target)
    assert contents(".") == before


def test_replacing_a_model_takes_overwrite_and_can_be_undone(saved):
    command = ["train", "test.csv", "--config", "quick.yaml"]
    (saved / "notes.txt").write_text("keep")
    assert "--overwrite" in refused(*command)
    assert "--overwrite" in refused(*command, "--resume")
    assert "already holds a model" in refused("accommodate", "new.csv", "--save-as", saved)
    run(*command, "--overwrite")
    assert len(reported("info")["classes"]) == 4
    run("rollback")
    assert reported("info")["classes"] == toy.OLD
    assert "no earlier version" in refused("rollback")
    assert (saved / "notes.txt").exists()


def test_twenty_versions_are_kept_and_share_their_encoder(saved, model):
    encoder = json.loads((saved / "versions/1/model.json").read_text())["weights"]["pretrained"]
    before = contents(saved / "weights" / encoder)
    for seed in range(21):
        model = model.accommodate(*toy.texts(["tree"], 2, seed))
        model.save(saved)
    assert reported("info")["versions"] == list(range(3, 23))
    assert len(list(saved.glob("versions/*"))) == 20
    assert len(list(saved.glob("weights/*"))) == 2 + 20  # the encoder, the gate and the heads
    assert contents(saved / "weights" / encoder) == before


def test_purging_removes_a_class_for_good(saved):
    secret = toy.texts(toy.OLD, 40)[0][0].encode()

    def found():
        return any(secret in data for data, _ in contents(saved).values())

    detected("test.csv", "--method", "knn")
    run("forget", "fruit")
    assert found()
    run("rollback")
    run("forget", "fruit", "--purge")
    assert not found()
    assert not contents(os.environ["JNOVELTY_CACHE"])
