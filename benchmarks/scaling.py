"""Large tables and long texts: python benchmarks/scaling.py growth|landmarks|memory"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import cli, known_classes, table
from race import process
from workload import random_checkpoint, random_texts

import jnovelty
from jnovelty.core.config import load_config
from jnovelty.detectors.kernel import ridge
from jnovelty.encoders.pretrained import load_encoder
from jnovelty.tables.writing import write_table
from jnovelty.training import batches, head, step, tuning


def growth() -> None:
    """Measure how the costs of `train` and `detect` grow with the rows.

    It uses one random layer of MiniLM's width: a whole encoder would hide how the rest grows.
    """
    with process() as other:  # PyTorch would raise this one's peak memory
        encoder = other.submit(random_checkpoint, Path("encoder"), 1, 384, 12).result()
    for rows in (20_000, 200_000):
        records = ({"text": t, "label": y} for t, y in zip(*random_texts(rows), strict=True))
        write_table(Path("rows.csv"), {"text": None, "label": None}, records)
        costs = {
            "train": cli("train", "rows.csv", "--encoder", encoder, "--overwrite")[1],
            "detect": cli("detect", "rows.csv", "--output", "found.csv")[1],
        }
        print(json.dumps({"rows": rows} | costs), flush=True)


def landmarks() -> None:
    """Measure `kernel` either side of the most rows that it solves exactly.

    The rows are of CLINC150's training split.
    """
    rows, test = table("clinc150/train.tsv"), table("clinc150/test.tsv")
    rows = rows.take(np.random.default_rng(0).permutation(len(rows.labels)))
    rows = rows.of_classes(known_classes(rows.labels, seed=0, share=0.9))
    for count in (ridge.EXACT_ROWS, ridge.EXACT_ROWS + 100):
        model = jnovelty.train(rows.inputs[:count], rows.labels[:count])
        figures = model.evaluate(test.inputs, test.labels)
        alike = model.detect(rows.inputs[ridge.EXACT_ROWS + 100 :]).novel.mean()
        found = {name: figures[name] for name in ("auroc", "macro_f1")}
        print(json.dumps({"rows": count, "false_alarms_on_the_rest": alike} | found), flush=True)


def memory() -> None:
    """Print the memory that XLA plans for a step of the `paper` preset here. Nothing is run."""
    encoder = load_encoder(random_checkpoint(Path("base"), 12, 768, 12), 512, "cls")
    classifier, ids = head.for_tuning(768, 100), [np.zeros(512, np.int32)] * 32
    state = step.start(classifier, encoder.pretrained)
    for changes in ({"pass_tokens": 32 * 512}, {}, {"recompute": True}):
        config = load_config(load_config("paper").model_dump(), tuning=changes)
        task = tuning.task_of(tuning.Frozen(encoder, config), ids, np.arange(32), config)
        tuned = tuning.part_to_tune(encoder, encoder.shape.blocks, config.tuning)
        [batch] = batches.of_run(task, 32, seed=0, epochs=1, done=0)
        given = batch, step.Rates(1.0, 1.0, 0.0), np.zeros(2, np.uint32)
        plan = step.compiled(tuned).lower(state, classifier, *given).compile().memory_analysis()
        size = plan.argument_size_in_bytes + plan.temp_size_in_bytes
        print(json.dumps(changes | {"gb": size / 1e9}), flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (growth, landmarks, memory)}
    if len(sys.argv) != 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        parts[sys.argv[1]]()
