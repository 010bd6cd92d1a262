"""The peer of the preset `fast`: model2vec with a logistic head, on a table of the same encoder.

As a script, it runs the nine open-set cells: python benchmarks/static_peer.py [SEED]...
"""

import sys
from collections.abc import Callable
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from common import known_classes, table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from workload import MINILM, Labelled

if TYPE_CHECKING:
    from model2vec import StaticModel

RATE = 0.1
INVERSE_PENALTY = 30  # scikit-learn's 1 is far too little for unit vectors


def distilled(encoder: str) -> "StaticModel":
    """Make the table as model2vec does by default: 256 wide, and weighted by rarity."""
    from model2vec.distill import distill_from_model
    from transformers import AutoModel, AutoTokenizer

    return distill_from_model(
        AutoModel.from_pretrained(encoder), AutoTokenizer.from_pretrained(encoder)
    )


def head(static: "StaticModel", texts: list[str], labels: list[str]) -> LogisticRegression:
    return LogisticRegression(C=INVERSE_PENALTY, max_iter=300).fit(static.encode(texts), labels)


def detect(encoder: str, training: Labelled, texts: list[str]) -> Callable[[], int]:
    """Make the contender that gives each text a class, and the probability to flag it by."""
    static = distilled(encoder)
    classifier = head(static, *training)

    def run() -> int:
        chances = classifier.predict_proba(static.encode(texts))
        nearest, is_novel = classifier.classes_[chances.argmax(axis=1)], chances.max(axis=1) < 0.5
        return len(np.where(is_novel, "", nearest))

    return run


def open_set(seeds: list[int]) -> None:
    """Flag by the greatest probability, at the threshold that known validation texts give."""
    static, figures = distilled(MINILM), []
    for name in ("banking77", "clinc150", "stackoverflow"):
        train, validation, test = (table(f"{name}/{s}.tsv") for s in ("train", "dev", "test"))
        for share, seed in product((0.25, 0.5, 0.75), seeds):
            known = known_classes(train.labels, seed, share)
            rows = train.of_classes(known)
            classifier = head(static, rows.inputs.tolist(), rows.labels)
            usual, chances = (
                classifier.predict_proba(static.encode(split.inputs.tolist()))
                for split in (validation.of_classes(known), test)
            )
            is_novel = chances.max(axis=1) < np.quantile(usual.max(axis=1), RATE)
            is_known = np.isin(test.labels, known)
            answers = np.where(is_novel, "", classifier.classes_[chances.argmax(axis=1)])
            macro_f1 = f1_score(np.where(is_known, test.labels, ""), answers, average="macro")
            figures.append((macro_f1, is_novel[is_known].mean()))
            print(f"{name}, {share:.0%} known, seed {seed}: macro-F1 {macro_f1:.1%}", flush=True)
    macro_f1, false_alarms = np.mean(figures, axis=0)
    print(f"mean: macro-F1 {macro_f1:.1%}, false alarms {false_alarms:.1%}")


if __name__ == "__main__":
    open_set([int(seed) for seed in sys.argv[1:]] or [0, 1, 2])
