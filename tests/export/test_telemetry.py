"""ONNX Runtime's telemetry is off, however an export comes to be run.

Each program runs in a network namespace of its own, so that a failing test sends nothing.
"""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import blocks

import jnovelty

OFFLINE = ["unshare", "--map-root-user", "--net"]
# Dask needs the namespace's loopback interface, which starts out down.
LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""
# The child leaves through the exit handlers, which is where telemetry makes it hang or abort.
THEN_FORK = """
import os, signal, sys
if os.fork() == 0:
    signal.alarm(30)
    sys.exit(0)
assert os.wait()[1] == 0, "the forked child did not exit cleanly"
"""
PROGRAMS = {
    "opened": "import jnovelty; jnovelty.Export('router').detect(['apple'])",
    "unpickled": "import pickle; pickle.load(open('router.pickle', 'rb')).detect(['apple'])",
    "runtime imported too": "import jnovelty, onnxruntime; jnovelty.Export('router')",
    "command": (
        "from jnovelty.cli import main\n"
        "main(['detect', '--text', 'apple', '--model', 'router'], standalone_mode=False)"
    ),
    "script of the manual": blocks("export.md", "python")[0],
}


@pytest.fixture(scope="module")
def router(model, tmp_path_factory):
    if not shutil.which("unshare") or subprocess.run([*OFFLINE, "true"]).returncode:
        pytest.skip("this needs a network namespace")
    folder = tmp_path_factory.mktemp("telemetry") / "router"
    model.export(folder)
    return folder


@pytest.fixture
def run_offline(router):
    """A function that runs a program with an empty home folder, and returns the files left there.

    The program inherits no variables, since `CI` and others also turn telemetry off.
    """
    shutil.copytree(router, "router")
    home = Path("home").resolve()
    home.mkdir()

    def run(code):
        Path("program.py").write_text(code)
        command = [*OFFLINE, sys.executable, "-c", LOOPBACK_UP, "program.py", "router", "apple"]
        environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return list(home.rglob("*"))

    return run


@pytest.mark.parametrize("program", PROGRAMS)
def test_nothing_is_written_under_home_and_a_forked_child_exits(program, run_offline):
    Path("router.pickle").write_bytes(pickle.dumps(jnovelty.Export("router")))
    assert run_offline(PROGRAMS[program] + THEN_FORK) == []


@pytest.mark.slow
def test_dask_workers_write_nothing_under_home(run_offline):
    pd.DataFrame({"text": ["apple pear", "oak"]}).to_parquet("tickets")
    assert run_offline(blocks("export.md", "python")[1]) == []
    assert len(pd.read_parquet("scored")) == 2


def test_events_are_off_before_our_session_if_the_runtime_was_imported_first(run_offline):
    run_offline("""
from unittest import mock
import onnxruntime
watched = mock.Mock()
for name in ("disable_telemetry_events", "InferenceSession"):
    watched.attach_mock(mock.Mock(wraps=getattr(onnxruntime, name)), name)
    setattr(onnxruntime, name, getattr(watched, name))
import jnovelty
jnovelty.Export("router")
print(*[call[0] for call in watched.mock_calls], file=open("calls.txt", "w"))
""")
    assert Path("calls.txt").read_text().split() == ["disable_telemetry_events", "InferenceSession"]
