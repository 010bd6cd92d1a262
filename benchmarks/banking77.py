"""BANKING77 figures: python benchmarks/banking77.py PART"""

import json
import os
import string
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from common import cli, data_file, known_classes, table
from sklearn.metrics import normalized_mutual_info_score

import jnovelty
from jnovelty.core.inputs import Labelled
from jnovelty.tables import reading, sample
from jnovelty.tables.writing import write_table
from jnovelty.training import head

TINY = "google/bert_uncased_L-2_H-128_A-2"
TRAIN, TEST = table("banking77/train.tsv"), table("banking77/test.tsv")
TEST_FILE = str(data_file("banking77/test.tsv"))
OLD = known_classes(TRAIN.labels, seed=0)
NEW = sorted(set(TRAIN.labels) - set(OLD))[:10]


def write(name: str, rows: Labelled) -> None:
    records = ({"text": t, "label": y} for t, y in zip(rows.inputs, rows.labels, strict=True))
    write_table(Path(name), {"text": None, "label": None}, records)


def evaluate(*options: str) -> dict[str, Any]:
    figures = json.loads(cli("evaluate", TEST_FILE, "--json", *options)[0])
    return {name: figures[name] for name in ("auroc", "macro_f1", "accuracy", "false_alarm_rate")}


def by_age(*options: str) -> dict[str, float]:
    found = [json.loads(line) for line in cli("detect", TEST_FILE, *options)[0].splitlines()]
    return {
        f"{age}_{figure}": np.mean(
            [row[field] == row["label"] for row in found if row["label"] in classes]
        )
        for age, classes in (("old", OLD), ("new", NEW))
        for figure, field in (("closed_set", "nearest"), ("accepted_and_right", "prediction"))
    }


def gibberish() -> list[str]:
    """Make 500 texts of one to six words of random letters."""
    rng, letters = np.random.default_rng(0), list(string.ascii_lowercase)
    words = (
        [rng.choice(letters, rng.integers(3, 10)) for _ in range(rng.integers(1, 7))]
        for _ in range(500)
    )
    return [" ".join(map("".join, text)) for text in words]


def loop() -> dict[str, Any]:
    """Train with the default settings, detect, and then add ten classes of ten texts."""
    figures = {"train": cli("train", "old.csv")[1], "open_set": evaluate(), "before": by_age()}
    model = jnovelty.load("jnovelty-model")
    figures["gibberish_flagged"] = {"kernel": model.detect(gibberish()).novel.mean()}
    return figures | {"accommodate": cli("accommodate", "new.csv")[1], "after": by_age()}


def discovery() -> dict[str, Any]:
    """Count the groups that a model of the small bundled sample makes of all 77 classes."""
    model = jnovelty.train(*reading.rows_of(sample.sample("training"))[:2])
    figures = {}
    for name, rows in (("train", TRAIN), ("test", TEST)):
        found = model.discover(rows.inputs, all_texts=True)
        nmi = normalized_mutual_info_score(rows.labels, found.cluster)
        figures[name] = {"groups": len(found), "nmi": nmi}
    return figures


def tuning() -> dict[str, Any]:
    """Judge the tiny encoder by its head, on four devices, frozen and fully tuned."""
    os.environ["JAX_NUM_CPU_DEVICES"] = "4"
    options = ("--encoder", TINY, "--method", "maxprob")
    cli("train", "old.csv", "--model", "frozen", *options)
    figures = {"frozen": by_age("--model", "frozen")}
    figures["train"] = cli("train", "old.csv", "--tune-layers", "all", *options)[1]
    figures["tuned"] = by_age()
    for strategy in ("finetune", "sampled", "retrain"):
        cli("accommodate", "new.csv", "--strategy", strategy, "--save-as", strategy)
        figures[strategy] = by_age("--model", strategy)
    return figures


def objectives() -> dict[str, Any]:
    """Tune two layers by each loss, with a quarter of the classes known, over three seeds."""
    figures, data = {}, str(data_file("banking77"))
    options = "--known-ratio=.25", "--seed=0", "--seed=1", "--seed=2", "--tune-layers=2", "--json"
    for name in ("plain", "placeholder", "fewshot"):
        methods = ["maxprob", "placeholder", "fewshot"]
        Path("loss.yaml").write_text(
            json.dumps({"methods": methods, "tuning": {"objective": name}})
        )
        found = cli("benchmark", "open-set", data, *options, "--config=loss.yaml", "--output", name)
        for cell in json.loads(found[0])["cells"]:
            means = {figure: cell[figure]["mean"] for figure in ("auroc", "macro_f1")}
            figures[f"{name}, {cell['method']}, {cell['rule']}"] = means
    return figures


def openmax() -> dict[str, Any]:
    """Compare our OpenMax with the published recipe, on the same logits."""
    import recipes

    model = jnovelty.train(*TRAIN.of_classes(OLD)[:2], methods=["openmax"])
    state, names = model._state, np.array([*model.classes, None])
    training, test = (
        np.asarray(head.logits(state.head.weights, embeddings))
        for embeddings in (state.examples.embeddings, model.embed(TEST.inputs))
    )
    found = {
        "ours": model.detect(TEST.inputs, published_rule=True).prediction,
        "recipe": names[recipes.openmax(training, state.example_targets, test)],
    }
    truth = np.where(np.isin(TEST.labels, OLD), TEST.labels, None)
    figures = {}
    for name, predicted in found.items():
        metrics = jnovelty.open_set_metrics(truth, predicted)
        figures[name] = {figure: metrics[figure] for figure in ("macro_f1", "false_alarm_rate")}
    return figures


def main() -> None:
    parts = {part.__name__: part for part in (loop, discovery, tuning, objectives, openmax)}
    if len(sys.argv) != 2 or sys.argv[1] not in parts:
        sys.exit(f"{__doc__}\nThe parts are {', '.join(parts)}.")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write("old.csv", TRAIN.take(np.isin(TRAIN.labels, OLD)))
        write(
            "new.csv",
            TRAIN.take(np.concatenate([np.flatnonzero(TRAIN.labels == y)[:10] for y in NEW])),
        )
        for name, figures in parts[sys.argv[1]]().items():
            print(f"{name}: " + ", ".join(f"{key} {value:.4f}" for key, value in figures.items()))


if __name__ == "__main__":
    main()
