"""Telling authors apart: python benchmarks/authorship.py preset|traffic|vectors"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import cli, data_file, table
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import jnovelty

FIGURES = ("closed_set_accuracy", "auroc", "macro_f1", "false_alarm_rate")
PARTS = ("train", "detection", "accommodation")


def preset() -> None:
    """Measure the `authorship` preset through `train` and `evaluate`."""
    for name, part in (("blogs", "detection"), ("c50", "test")):
        train, test = (str(data_file(f"{name}/{file}.jsonl.gz")) for file in ("train", part))
        with tempfile.TemporaryDirectory() as model:
            _, cost = cli("train", train, "--config", "authorship", "--model", model)
            figures = json.loads(cli("evaluate", test, "--json", "--model", model)[0])
        print(name, cost | {figure: figures[figure] for figure in FIGURES}, flush=True)


def traffic() -> None:
    """Measure a model before and after `adapt`.

    The detection part, with no labels, is the traffic. The accommodation part stays unseen.
    """
    train, *tests = (table(f"blogs/{part}.jsonl.gz") for part in PARTS)
    model = jnovelty.train(*train[:2], config="authorship")
    adapted = model.adapt(tests[0].inputs, force=True)  # its guard declines this traffic
    for name, version in (("as trained", model), ("adapted", adapted)):
        for part, rows in zip(PARTS[1:], tests, strict=True):
            figures = version.evaluate(*rows[:2])
            print(name, part, {figure: figures[figure] for figure in FIGURES}, flush=True)


def vectors() -> None:
    """Write blog-vectors/, by an encoder that sees the training texts and no label."""
    parts = {part: table(f"blogs/{part}.jsonl.gz") for part in PARTS}
    grams = TfidfVectorizer(
        analyzer="char",
        ngram_range=(1, 3),
        lowercase=False,
        binary=True,
        min_df=20,
        dtype=np.float32,
    )
    reduced = TruncatedSVD(512, n_iter=2, random_state=0)
    encoder = make_pipeline(grams, reduced, StandardScaler(), Normalizer())
    encoder.fit(parts["train"].inputs)
    Path("blog-vectors").mkdir(exist_ok=True)
    for part, rows in parts.items():
        arrays = {"embeddings": encoder.transform(rows.inputs), "labels": rows.labels.astype(str)}
        np.savez(f"blog-vectors/{part}.npz", **arrays)


if __name__ == "__main__":
    commands = {command.__name__: command for command in (preset, traffic, vectors)}
    chosen = commands.get(" ".join(sys.argv[1:]))
    sys.exit(chosen() if chosen else __doc__)
