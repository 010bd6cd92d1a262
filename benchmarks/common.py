"""What the benchmark scripts share. JNOVELTY_DATA names the folder that holds the data sets."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from jnovelty.core.inputs import Labelled
from jnovelty.tables import reading
from jnovelty.tables.source import Source


def data_file(name: str) -> Path:
    if "JNOVELTY_DATA" not in os.environ:
        sys.exit(f"Set JNOVELTY_DATA to the folder that holds {name} (see docs/results.md).")
    return Path(os.environ["JNOVELTY_DATA"], name).resolve()


def cli(*arguments: str, may_fail: bool = False) -> tuple[str, dict[str, float]]:
    """Run a command, and return its output, and the time and peak memory of its whole process.

    That peak is never below this process's own.
    """
    start = time.perf_counter()
    command = [sys.executable, "-m", "jnovelty", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status and not may_fail:
        sys.exit(f"failed: {arguments}")
    return output, {"seconds": time.perf_counter() - start, "peak_gb": usage.ru_maxrss * 1024 / 1e9}


def python(*arguments: str) -> Callable[[], None]:
    """Make a contender of a whole process."""

    def run() -> None:
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)

    return run


def on_copy(model: str, *arguments: str) -> Callable[[], None]:
    """Make a contender of a command that changes a model. The copying counts against it."""

    def run() -> None:
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(model, f"{scratch}/model")
            python("-m", "jnovelty", *arguments, "--model", copy)()

    return run


def table(name: str) -> Labelled:
    return reading.rows_of(reading.read_table(Source(str(data_file(name))), labelled=True))


def known_classes(labels: Iterable[str], seed: int, share: float = 0.5) -> list[str]:
    """Draw the known classes as ADB and TEXTOIR draw them."""
    names = sorted(set(labels))
    return np.random.RandomState(seed).choice(names, round(len(names) * share), False).tolist()
