"""`export` replaces only what jnovelty wrote, and only that is opened as an export."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import contents, detected, refused

import jnovelty
from jnovelty import ModelError

LOCK = ".jnovelty-export.lock"
FILES = [
    "checksums.json",
    "manifest.json",
    "model.onnx",
    "weights.bin",
    "tokenizer.json",
    "calibration.npz",
    "words.json",
]
USERS_JSON = json.dumps({"format": 1, "name": "my experiment"})


def write_files(folder, names):
    for name in names:
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("" if name == LOCK else USERS_JSON)


@pytest.fixture(scope="module")
def first_export(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first") / "export"
    model.export(folder)
    return folder


@pytest.fixture
def folder(first_export):
    return shutil.copytree(first_export, Path("out"))


@pytest.mark.parametrize(
    "names",
    [
        ["manifest.json", "calibration.npz"],
        FILES,
        [LOCK, "model.onnx"],
        [LOCK, "notes.txt"],
        [LOCK, ".jnovelty-20260101/notes.txt"],
    ],
    ids=" ".join,
)
def test_a_folder_of_the_users_files_is_neither_replaced_nor_opened(names, model):
    write_files("mine", names)
    before = contents("mine")
    with pytest.raises(ModelError, match="is not an export"):
        model.export("mine")
    assert contents("mine") == before
    with pytest.raises(ModelError, match="there is no export"):
        jnovelty.Export("mine")
    assert "there is no model" in refused("info", "--model", "mine")


def test_a_model_opens_beside_files_with_an_exports_names(saved):
    before = detected("test.csv")
    write_files(saved, ["manifest.json", "calibration.npz"])
    assert detected("test.csv") == before


def test_the_users_files_beside_an_export_stay(model, folder):
    names = ["notes.txt", ".jnovelty-20260101/notes.txt", ".jnovelty-old/manifest.json"]
    write_files(folder, names)
    model.rename("fruit", "food").export(folder)
    assert "food" in jnovelty.Export(folder).classes
    assert [(folder / name).read_text() for name in names] == [USERS_JSON] * len(names)


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_the_user_put_in_place_of_ours_is_not_replaced(name, model, folder):
    write_files(folder, [name])
    before = {path: (folder / path).read_bytes() for path in FILES}
    with pytest.raises(ModelError, match=f"cannot recognise as its own: .*{name}"):
        model.export(folder)
    assert {path: (folder / path).read_bytes() for path in FILES} == before
    with pytest.raises(ModelError, match="is damaged"):
        jnovelty.Export(folder)


def test_a_link_is_not_replaced(model, folder):
    (folder / "weights.bin").rename("weights.bin")
    (folder / "weights.bin").symlink_to(Path("weights.bin").resolve())
    with pytest.raises(ModelError, match=r"weights\.bin"):
        model.export(folder)
    assert (folder / "weights.bin").is_symlink()


def test_an_export_with_missing_and_empty_files_is_made_whole(model, folder):
    (folder / "manifest.json").unlink()
    (folder / "weights.bin").write_bytes(b"")
    model.export(folder)
    assert jnovelty.Export(folder).classes == model.classes


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("name", ["checksums.json", "manifest.json", "words.json"])
def test_an_export_that_was_killed_can_be_made_again(name, is_first, model, folder, monkeypatch):
    if is_first:
        shutil.rmtree(folder)
    replace = Path.replace

    def stop_at_name(path, target):
        if target == folder / name:
            shutil.copytree(folder, "killed")  # the folder as a kill would leave it
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_at_name)
        model.rename("fruit", "food").export(folder, "maxprob")
    model.export("killed")
    assert jnovelty.Export("killed").classes == model.classes
    assert {path.name for path in Path("killed").iterdir()} - {LOCK} == set(FILES)
