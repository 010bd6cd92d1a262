"""A new process on a model, beside an earlier commit: two stages of speed.py.

They need the git history. The earlier commit trains a model of its own, on the same rows. The first
round starts with an empty cache, and what it takes on top is reported as compiling.
"""

import compileall
import io
import os
import subprocess
import tarfile
from functools import cache
from pathlib import Path
from urllib.request import urlopen

import serving
from common import python
from race import Contender, race
from staging import Figures, model_of, written
from workload import MINILM, Workload

EARLIER = "22ff218"
_CHECKOUT = Path(__file__).parents[1]


def stage(work: Workload, command: str) -> Figures:
    """Race `detect_text` or `until_healthy`."""
    rounds = 1 if work.quick else {"detect_text": 5, "until_healthy": 3}[command]
    text, user_cache = work.intents("test").texts[0], str(work.folder / f"{command}-cache")
    sides = {"jnovelty": (_CHECKOUT, model_of(work)), EARLIER: _earlier(work)}
    contenders = {}
    for name, (checkout, model) in sides.items():
        compileall.compile_dir(checkout / "jnovelty", quiet=1)  # as installing it would
        arguments = str(checkout / "cli.py"), model, user_cache, text
        contenders[name] = Contender(f"start_up.{command}", arguments, rounds)
    return race(contenders)[0]


def detect_text(script: str, model: str, user_cache: str, text: str) -> serving.Timed:
    """Make a contender of `detect --text`, until its process has ended."""
    os.environ["JNOVELTY_CACHE"] = user_cache
    return python(script, "detect", "--text", text, "--model", model)


def until_healthy(script: str, model: str, user_cache: str, _: str) -> serving.Timed:
    """Make a contender of `serve`, until `/health` has answered with 200."""
    os.environ["JNOVELTY_CACHE"] = user_cache

    def run() -> serving.Timed:
        server, port = serving.started((script, "serve", "--model", model, "--port", "0"))
        urlopen(f"http://127.0.0.1:{port}/health").close()

        def stop() -> None:
            with server:
                server.terminate()

        return stop

    return run


@cache
def _earlier(work: Workload) -> tuple[Path, str]:
    """Unpack the earlier commit and train its model. Return the folders of both."""
    checkout = work.folder / EARLIER
    archive = subprocess.check_output(["git", "archive", EARLIER], cwd=_CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(checkout, filter="data")
    rows = work.intents("train").of(work.known())
    table, model = written(checkout / "known.csv", *rows), str(checkout / "model")
    options = "--encoder", work.encoder(MINILM), "--model", model
    python(str(checkout / "cli.py"), "train", table, *options)()
    return checkout, model
