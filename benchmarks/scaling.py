"""How `train` and `detect` grow from 20,000 rows to 200,000, and what landmarks cost `kernel`.

The encoder is one random layer of MiniLM's width. That is the harder case: encoding is linear in
the rows, and a whole encoder would hide how the rest grows.
"""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
from common import cli, known_classes, table
from workload import random_checkpoint, random_texts

import jnovelty
from jnovelty.data.writers import write_table
from jnovelty.detectors import kernel


def growth() -> None:
    encoder = random_checkpoint(Path("encoder"), 1, 384, 12)
    for rows in (20_000, 200_000):
        records = ({"text": t, "label": y} for t, y in zip(*random_texts(rows), strict=True))
        write_table(Path("rows.csv"), {"text": None, "label": None}, records)
        costs = {
            "train": cli("train", "rows.csv", "--encoder", encoder, "--overwrite")[1],
            "detect": cli("detect", "rows.csv", "--output", "found.csv")[1],
        }
        print(json.dumps({"rows": rows} | costs), flush=True)


def landmarks() -> None:
    """CLINC150 with 75% known is nearly as large as the exact solve takes."""
    training, test = table("clinc150/train.tsv"), table("clinc150/test.tsv")
    known = training.take(np.isin(training.labels, known_classes(training.labels, 0, 0.75)))
    for form, most in (("exact", kernel.EXACT_ROWS), ("landmarks", 0)):
        kernel.EXACT_ROWS = most
        figures = jnovelty.train(known.inputs, known.labels).evaluate(test.inputs, test.labels)
        print(json.dumps({"form": form} | {k: figures[k] for k in ("auroc", "macro_f1")}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        growth()
        landmarks()
