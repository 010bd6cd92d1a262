"""Measure what reading in windows gains on long posts: python benchmarks/documents.py

It takes 40 posts of each newsgroup from each split, among those of over 2,000 characters.
"""

import time
import warnings

import numpy as np
from common import known_classes, table

import jnovelty
from jnovelty.core.inputs import Labelled


def long_posts(split: str) -> Labelled:
    rows = table(f"20newsgroups/{split}.jsonl.gz")
    rows = rows.take(np.array([len(text) > 2_000 for text in rows.inputs]))
    return rows.take(
        np.concatenate([np.flatnonzero(rows.labels == y)[:40] for y in sorted({*rows.labels})])
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)
    train, test = long_posts("train"), long_posts("test")
    train = train.of_classes(known_classes(train.labels, seed=0))
    for windows in (1, 4):
        start, model = (
            time.perf_counter(),
            jnovelty.train(*train[:2], config={"max_windows": windows}),
        )
        figures = model.evaluate(*test[:2])
        names = "closed_set_accuracy", "auroc", "macro_f1", "false_alarm_rate"
        cells = (f"{name} {100 * figures[name]:.1f}," for name in names)
        print(f"{windows} windows:", *cells, f"{time.perf_counter() - start:.0f} s", flush=True)
