"""What the stages of speed.py share: their models, exports and tables."""

import csv
import json
from pathlib import Path
from typing import Any, TypeAlias

from common import cli
from race import Contender, race
from workload import MINILM, Workload

Figures: TypeAlias = dict[str, dict[str, Any]]

OURS = "jnovelty"


def rounds_of(work: Workload, count: int) -> int:
    return 1 if work.quick else count


def written(path: Path, *columns: list[str]) -> str:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label")[: len(columns)], *zip(*columns, strict=True)])
    return str(path)


def process(rounds: int, *arguments: str) -> Contender:
    return Contender("common.python", arguments, rounds, warm_up=False)


def train_command(work: Workload) -> list[str]:
    config = {"encoder": work.encoder(MINILM), "precision": work.precision}
    (work.folder / "config.yaml").write_text(json.dumps(config))
    rows = written(work.folder / "known.csv", *work.intents("train").of(work.known()))
    return ["train", rows, "--config", str(work.folder / "config.yaml"), "--overwrite", "--model"]


def model_of(work: Workload) -> str:
    path = work.folder / "model"
    if not path.exists():
        cli(*train_command(work), str(path))
    return str(path)


def export_of(work: Workload, kind: str) -> str:
    path = work.folder / kind
    if not path.exists():
        options = ["--int8"] if kind == "int8" else []
        cli("export", str(path), "--model", model_of(work), *options)
    return str(path)


def with_outputs(contenders: dict[str, Contender]) -> Figures:
    figures, outputs = race(contenders)
    return {name: timing | {"also": outputs[name]} for name, timing in figures.items()}
