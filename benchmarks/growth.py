"""How each command's time and memory grow with a model's rows: two stages of speed.py.

The encoder is one random layer of MiniLM's width, since a whole one would hide how the rest grows.
Every command is a whole process, on a fresh copy of the model and with the same file at both sizes.
"""

import csv
import os
import shutil
import statistics
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from common import cli
from race import process
from workload import Labelled, Workload, random_checkpoint, random_texts

_SIZES = 5_000, 50_000
_QUICK_SIZES = 500, 1_000
_OLD, _NEW = range(77), range(80, 90)  # classes, of which the new ones share no word with the old
_ROUNDS = 3


class Cost(NamedTuple):
    seconds: float
    peak_gb: float


def ten_classes(work: Workload) -> dict[str, dict[str, Any]]:
    """Time `accommodate` with ten classes of ten texts, in turns on the two models."""
    feedback = _table(work, "feedback", random_texts(100, classes=_NEW))
    models = [_trained(work, rows)[0] for rows in _sizes(work)]
    _on_copy(work, models[0], "accommodate", feedback)  # so that neither has to compile
    rounds = [
        [_on_copy(work, model, "accommodate", feedback) for model in models]
        for _ in range(1 if work.quick else _ROUNDS)
    ]
    small, large = (_timing(costs) for costs in zip(*rounds, strict=True))
    large["also"] = {"times_as_long": large["median"] / small["median"]}
    names = (f"{rows:,} rows" for rows in _sizes(work))
    return dict(zip(names, (small, large), strict=True))


def commands(work: Workload) -> dict[str, dict[str, Any]]:
    """Time each command on the large model, beside the small one's time and memory."""
    models, training = zip(*(_trained(work, rows) for rows in _sizes(work)), strict=True)
    # A command that runs no network only has to import. Any other starts as `detect --text` does.
    importing = _median_seconds(work, "info", "--model", str(work.folder / "no model"))
    starting = _median_seconds(work, "detect", "--text", "aaaa aaab", "--model", str(models[0]))

    figures = {"train": _compared(*training, starting)}
    for name, arguments in _commands(work).items():
        costs = [_on_copy(work, model, *arguments) for model in models]
        figures[name] = _compared(*costs, importing if name in ("rename", "rollback") else starting)
    return figures


def _commands(work: Workload) -> dict[str, tuple[str, ...]]:
    """Write the commands' files, and return each command's arguments by its name."""
    with_new_topics = [*_OLD, *range(80, 110)]
    traffic = _table(work, "traffic", random_texts(2_000, classes=with_new_topics))
    feedback = _table(work, "feedback", random_texts(100, classes=_NEW))
    return {
        "accommodate": ("accommodate", feedback),
        "calibrate": ("calibrate", _table(work, "audit", random_texts(300, classes=range(87)))),
        "guard": ("guard", _table(work, "tests", random_texts(200))),
        "adapt": ("adapt", traffic),
        "rename": ("rename", "0", "first"),
        "rename --merge": ("rename", "0", "1", "--merge"),
        "forget": ("forget", "--texts", _table(work, "forgotten", _forgotten())),
        "rollback": ("rollback", "--to", "1"),
        "rows --doubtful": ("rows", "--doubtful"),
        "ask": ("ask", traffic),
        "discover": ("discover", traffic),
        "drift": ("drift", traffic),
    }


def _sizes(work: Workload) -> tuple[int, int]:
    return _QUICK_SIZES if work.quick else _SIZES


def _forgotten() -> Labelled:
    """Return ten rows that both models have."""
    return random_texts(10)


@cache
def _trained(work: Workload, rows: int) -> tuple[Path, Cost]:
    """Train a model of so many rows, and return its folder and what that cost."""
    shape = (1, 32, 2) if work.quick else (1, 384, 12)
    with process() as other:  # PyTorch would raise the peak memory of all that this one starts
        encoder = other.submit(random_checkpoint, work.folder / "one layer", *shape).result()
    drawn, common = random_texts(rows - 10), _forgotten()
    table = Labelled(drawn.texts + common.texts, drawn.labels + common.labels)
    model = work.folder / f"{rows} rows"
    command = "train", _table(work, "rows", table), "--encoder", encoder, "--model", str(model)
    if rows == _sizes(work)[0]:  # once more, since the first run compiles for all
        _run(work, *command)
    return model, _run(work, *command, "--overwrite")


def _table(work: Workload, name: str, rows: Labelled) -> str:
    path = work.folder / f"growth-{name}.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(*rows, strict=True)])
    return str(path)


def _run(work: Workload, *arguments: str) -> Cost:
    """Run a command, with a user's cache that only these stages fill."""
    with mock.patch.dict(os.environ, JNOVELTY_CACHE=str(work.folder / "growth-cache")):
        return Cost(**cli(*arguments, may_fail=arguments[0] == "info")[1])


def _on_copy(work: Workload, model: Path, *arguments: str) -> Cost:
    copy = shutil.copytree(model, work.folder / "copy")
    cost = _run(work, *arguments, "--model", str(copy))
    if arguments[0] == "adapt" and not work.quick and not (copy / "versions" / "2").exists():
        raise RuntimeError("adapt declined the traffic, so its time says nothing")
    shutil.rmtree(copy)
    return cost


def _median_seconds(work: Workload, *arguments: str) -> float:
    return statistics.median(_run(work, *arguments).seconds for _ in range(_ROUNDS))


def _timing(costs: tuple[Cost, ...]) -> dict[str, Any]:
    seconds = [cost.seconds for cost in costs]
    return {
        "median": statistics.median(seconds),
        "least": min(seconds),
        "most": max(seconds),
        "compiling": None,
        "peak_gb": max(cost.peak_gb for cost in costs),
    }


def _compared(small: Cost, large: Cost, start_up: float) -> dict[str, Any]:
    """Give the large model's timing, with its time after the start-up over the small one's."""
    also = {
        "seconds_when_small": small.seconds,
        "start_up": start_up,
        "times_as_long": (large.seconds - start_up) / (small.seconds - start_up),
        "times_the_memory": large.peak_gb / small.peak_gb,
    }
    return _timing((large,)) | {"also": also}
