"""Large tables and long texts: python benchmarks/scaling.py growth|landmarks|correction|memory"""

import json
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from common import cli, known_classes, table
from race import process
from workload import random_checkpoint, random_texts

import jnovelty
from jnovelty.core.config import load_config
from jnovelty.core.inputs import Labelled
from jnovelty.detectors.kernel import ridge
from jnovelty.encoders.pretrained import load_encoder
from jnovelty.fitting import plan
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


def correction() -> None:
    """Measure a large model that feedback has corrected, beside one that is solved whole.

    The rows are those of all three intent sets. Of their 247 classes, the model is trained on 200,
    and learns 20 more from ten texts each. Then it gets 800 more texts of the first 200.
    """
    rows, test = (_all_intents(split) for split in ("train", "test"))
    rng = np.random.default_rng(0)
    names = rng.permutation(sorted(set(rows.labels))).tolist()
    rows = rows.take(rng.permutation(len(rows.labels)))
    test = test.take(rng.permutation(len(test.labels))[:6_000])
    old = rows.of_classes(names[:200])
    new = rows.take(np.concatenate([np.flatnonzero(rows.labels == y)[:10] for y in names[200:220]]))
    trained = jnovelty.train(old.inputs[800:], old.labels[800:])
    for way, most_later in (("corrected", plan.MOST_LATER), ("whole", 0)):
        model = trained
        for feedback in (new, old.take(np.arange(800))):
            with mock.patch.object(plan, "MOST_LATER", most_later):
                model = model.accommodate(feedback.inputs, feedback.labels)
            figures = model.evaluate(test.inputs, test.labels)
            found = {name: figures[name] for name in ("auroc", "macro_f1", "false_alarm_rate")}
            print(json.dumps({"way": way, "rows": model.info()["rows"]} | found), flush=True)


def _all_intents(split: str) -> Labelled:
    """Join a split of the three intent sets. A label starts with its set's name."""
    texts, labels = [], []
    for name in ("banking77", "clinc150", "stackoverflow"):
        rows = table(f"{name}/{split}.tsv")
        texts += rows.inputs.tolist()
        labels += [f"{name} {label}" for label in rows.labels]
    return Labelled(np.array(texts, object), np.array(labels, object), np.arange(len(texts)), split)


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
        planned = step.compiled(tuned).lower(state, classifier, *given).compile().memory_analysis()
        size = planned.argument_size_in_bytes + planned.temp_size_in_bytes
        print(json.dumps(changes | {"gb": size / 1e9}), flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (growth, landmarks, correction, memory)}
    if len(sys.argv) != 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        parts[sys.argv[1]]()
