"""The rules of docs/architecture.md that a test can check."""

import ast
import re
import sys
from pathlib import Path
from types import ModuleType

import pytest
import toy
from helpers import blocks, detected, python, refused, run

import jnovelty
from jnovelty import detectors
from jnovelty.encoders import kinds
from jnovelty.encoders.base import Saved

PACKAGE = Path(jnovelty.__file__).parent
ARCHITECTURE = (Path(__file__).parents[1] / "docs/architecture.md").read_text("utf-8")
LAYERS = [
    *("api", "cli", "server", "reports", "protocols", "store", "export", "actions", "inspection"),
    *("fitting", "inference", "clustering", "detectors", "training", "encoders", "tables", "text"),
    *("runtime", "core"),
]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jnovelty"):
            yield from node.module.split(".")[1:2] or [alias.name for alias in node.names]


def modules_loaded_by(layer):
    paths = (PACKAGE / layer).glob("[a-z]*.py")
    names = ", ".join(f"jnovelty.{layer}.{path.stem}" for path in paths)
    return set(python("-c", f"import sys, {names}; print(*sys.modules)").split())


def test_imports_point_down():
    assert {path.stem for path in PACKAGE.glob("*.py")} == {"__init__", "__main__", "exported"}
    for path in PACKAGE.glob("*/**/*.py"):
        home = path.relative_to(PACKAGE).parts[0]
        for layer in imported_layers(path):
            assert LAYERS.index(layer) >= LAYERS.index(home), f"{path} imports {layer}"


def test_the_manual_lists_the_layers_in_their_order():
    assert re.findall(r"^\| `(\w+)/` \|", ARCHITECTURE, re.MULTILINE) == LAYERS


def test_the_core_needs_only_numpy():
    assert not {"jax", "scipy", "sklearn"} & modules_loaded_by("core")


def test_inference_and_text_need_no_jax():
    assert "jax" not in modules_loaded_by("inference") | modules_loaded_by("text")


def test_the_commands_do_no_work_of_their_own():
    for path in PACKAGE.glob("cli/*.py"):
        assert not re.search(r"jnovelty\.training\b|\._state", path.read_text()), path


@pytest.fixture
def examples(files, monkeypatch):
    """The manual's detector and encoder, each added as one module and one line in a table."""
    modules = "jnovelty.detectors.cosine", "jnovelty.encoders.word_counts"
    for name, code in zip(modules, blocks("architecture.md", "python"), strict=True):
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        exec(code, vars(sys.modules[name]))
    monkeypatch.setitem(detectors.DETECTORS, "cosine", "cosine:Cosine")
    monkeypatch.setitem(kinds.ENCODERS, "word-counts", "word_counts:WordCounts")
    Path("counts.yaml").write_text("network: word-counts")


def test_the_manual_s_detector_and_encoder_work(examples, checkpoint):
    run("train", "old.csv", "--config", "counts.yaml", "--method", "cosine", "--method", "kernel")
    run("accommodate", "new.csv")
    known, novel = detected("--text", "oak elm ash fir", "--text", "owl hawk", "--top", 2)
    assert (known["prediction"], len(known["top"]), novel["novel"]) == ("tree", 2, True)
    assert "cannot be exported" in refused("export", "out", "--method", "kernel")
    assert "no encoder to choose" in refused(
        "train", "--from", "jnovelty-model", "--encoder", checkpoint
    )


def test_an_encoder_s_weights_cannot_take_the_place_of_the_head(examples, monkeypatch):
    model = jnovelty.train(*toy.texts(toy.OLD, 10), config="counts.yaml")
    monkeypatch.setattr(type(model._state.encoder), "save", lambda _: Saved({}, {"head": {}}))
    with pytest.raises(ValueError, match="names the classifier"):
        model.save("model")
