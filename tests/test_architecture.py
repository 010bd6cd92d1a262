"""The rules of docs/architecture.md that a test can check."""

import ast
import re
from pathlib import Path

from helpers import python

import jnovelty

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
