"""Commands keep their compiled programs in the user's cache, and start with few imports."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from jnovelty.core.errors import ModelError
from jnovelty.runtime import compiled, files, user_cache

DETECT = """
import sys
from jnovelty.cli import main
main(["detect", "--text", "oak elm"], standalone_mode=False)
print(*{"orbax", "sklearn", "scipy.linalg", "jnovelty.fitting.refit"} & sys.modules.keys())
"""


@pytest.fixture
def folder(monkeypatch):
    """The cache's folder, in a command whose user has set nothing. JAX's settings are a mock."""
    values = {"jax_compilation_cache_dir": None}
    settings = SimpleNamespace(values=values, update=values.__setitem__)
    monkeypatch.setattr(compiled, "_is_wanted", True)
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(config=settings))
    monkeypatch.setattr(compiled.atexit, "register", lambda _: None)
    return user_cache.root() / "compiled"


def cache_in_use():
    compiled.start_if_wanted()
    return sys.modules["jax"].config.values["jax_compilation_cache_dir"]


def without_jax_cache():
    return {name: value for name, value in os.environ.items() if "JAX_" not in name}


def test_a_command_keeps_its_programs_and_outlives_damaged_ones(saved):
    def detect():
        command = [sys.executable, "-c", DETECT]
        return subprocess.run(command, env=without_jax_cache(), capture_output=True, text=True)

    first = detect()
    answer, slow_imports = first.stdout.splitlines()
    assert answer.startswith('{"text": "oak elm"') and not slow_imports
    damaged, *whole = sorted((user_cache.root() / "compiled").iterdir())
    damaged.write_bytes(b"half a program")
    written = [path.stat().st_mtime_ns for path in whole]

    second = detect()
    assert (second.stdout, second.stderr) == (first.stdout, first.stderr)
    assert whole and [path.stat().st_mtime_ns for path in whole] == written


def test_the_folder_is_private(folder):
    assert cache_in_use() == str(folder)
    assert folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("obstacle", ["open to others", "a file"])
def test_no_cache_is_used_without_a_private_folder(folder, obstacle):
    if obstacle == "a file":
        folder.touch()
    else:
        folder.mkdir()
        folder.chmod(0o777)
    assert cache_in_use() is None


def test_the_user_s_own_cache_stays(folder):
    sys.modules["jax"].config.update("jax_compilation_cache_dir", "mine")
    assert cache_in_use() == "mine"


def test_a_library_gets_no_cache(folder, monkeypatch):
    monkeypatch.setattr(compiled, "_is_wanted", False)
    assert cache_in_use() is None and not folder.exists()


def test_the_oldest_programs_go_first_and_all_go_with_a_purge(model):
    folder = user_cache.root() / "compiled"
    folder.mkdir()
    for time, (name, size) in enumerate({"old": 10, "later": 10, "new": 10, "empty": 0}.items()):
        (folder / name).write_bytes(bytes(size))
        os.utime(folder / name, (time, time))
    compiled.prune(most_bytes=25)
    assert {path.name for path in folder.iterdir()} == {"later", "new"}

    model.save("model")
    model.forget(texts=[model.rows()[0]["text"]], purge=True).save("model")
    assert not any(folder.iterdir())


def test_weights_come_back_as_orbax_wrote_them(tmp_path):
    tree = {"layer": {"kernel": np.eye(3, dtype=np.float16), "zeros": np.zeros(2)}, "none": {}}
    files.save_tree(tmp_path / "tree", tree)
    loaded = files.load_tree(tmp_path / "tree")
    np.testing.assert_equal(loaded, tree)
    assert loaded["layer"]["kernel"].dtype == np.float16

    (tmp_path / "tree/layer.zeros/0").unlink()
    with pytest.raises(ModelError, match="is damaged"):
        files.load_tree(tmp_path / "tree")
