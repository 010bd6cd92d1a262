"""How each command's time and memory grow with a model's rows: two stages of speed.py.

The encoder is one random layer of MiniLM's width, since a whole one would hide how the rest grows.
Every command is a whole process, on a fresh copy of the model and with the same file at both sizes.
"""

import csv
import math
import os
import shutil
import statistics
from collections.abc import Sequence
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
_WITHOUT_NETWORK = "rename", "rollback"


class Cost(NamedTuple):
    seconds: float
    peak_gb: float


def ten_classes(work: Workload) -> dict[str, dict[str, Any]]:
    """Time `accommodate` with ten classes of ten texts, in turns on the two models."""
    feedback = _table(work, "feedback", random_texts(100, classes=_NEW))
    models = [_trained(work, rows)[0] for rows in _sizes(work)]
    _on_copy(work, models[0], "accommodate", feedback)  # so that neither has to compile
    small, large = map(_timing, _in_turns(work, models, ("accommodate", feedback), _ROUNDS))
    large["also"] = {"times_as_long": large["median"] / small["median"]}
    names = (f"{rows:,} rows" for rows in _sizes(work))
    return dict(zip(names, (small, large), strict=True))


def commands(work: Workload) -> dict[str, dict[str, Any]]:
    """Time each command on the large model, beside the small one's time and memory."""
    models, training = zip(*(_trained(work, rows) for rows in _sizes(work)), strict=True)
    # A command that runs no network only has to import. Any other starts as `detect --text` does.
    importing = _median_seconds(work, "info", "--model", str(work.folder / "no model"))
    starting = _median_seconds(work, "detect", "--text", "aaaa aaab", "--model", str(models[0]))

    figures = {"train": _compared(*([cost] for cost in training), starting)}
    for name, arguments in _commands(work).items():
        is_brief = name in _WITHOUT_NETWORK  # so little follows its start that one run is too rough
        costs = _in_turns(work, models, arguments, _ROUNDS if is_brief else 1)
        figures[name] = _compared(*costs, importing if is_brief else starting)
    return figures


def _commands(work: Workload) -> dict[str, tuple[str, ...]]:
    """Write the commands' files, and return each command's arguments by its name."""
    # To a random encoder new topics look like chatter, so `adapt` needs most texts to be novel.
    traffic = _table(work, "traffic", random_texts(2_000, classes=[*_OLD, *list(_NEW) * 15]))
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
    command = "train", _table(work, "rows", table), "--encoder", encoder, "--model"
    if rows == _sizes(work)[0]:  # once more, since the first run compiles for all
        _run(work, *command, str(work.folder / "first training"))
    return model, _run(work, *command, str(model))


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


def _in_turns(
    work: Workload, models: Sequence[Path], arguments: Sequence[str], rounds: int
) -> list[Sequence[Cost]]:
    """Run a command on the models in turns, and return each one's costs."""
    rounds = 1 if work.quick else rounds
    costs = [[_on_copy(work, model, *arguments) for model in models] for _ in range(rounds)]
    return list(zip(*costs, strict=True))


def _median_seconds(work: Workload, *arguments: str) -> float:
    return statistics.median(_run(work, *arguments).seconds for _ in range(_ROUNDS))


def _timing(costs: Sequence[Cost]) -> dict[str, Any]:
    seconds = [cost.seconds for cost in costs]
    return {
        "median": statistics.median(seconds),
        "least": min(seconds),
        "most": max(seconds),
        "compiling": None,
        "peak_gb": max(cost.peak_gb for cost in costs),
    }


def _compared(
    of_small: Sequence[Cost], of_large: Sequence[Cost], start_up: float
) -> dict[str, Any]:
    """Give the large model's timing, with its time after the start-up over the small one's.

    That ratio is NaN if the small model's time is lost in the noise of the start-up.
    """
    small, large = _timing(of_small), _timing(of_large)
    small_work, large_work = small["median"] - start_up, large["median"] - start_up
    also = {
        "seconds_when_small": small["median"],
        "start_up": start_up,
        "times_as_long": large_work / small_work if small_work > 0 else math.nan,
        "times_the_memory": large["peak_gb"] / small["peak_gb"],
    }
    return large | {"also": also}
