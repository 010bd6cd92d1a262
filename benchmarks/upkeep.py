"""A model on untidy data and over time: python benchmarks/upkeep.py twins|doubtful|rounds|disk"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import known_classes, table

import jnovelty

TWINS = {
    "a final full stop": lambda text, row: text.rstrip(".") + "." * (row % 2),
    "a ticket number": lambda text, row: f"Ticket #{100_003 * row % 999_983}: {text}",
    "a greeting or thanks": lambda text, row: ("Hello, {}", "{} Thank you")[row % 2].format(text),
}


def twins() -> None:
    """Measure the false alarms for 10% asked, when each training text comes twice."""
    for name in ("banking77", "stackoverflow"):
        train, test = (table(f"{name}/{split}.tsv") for split in ("train", "test"))
        known = known_classes(train.labels, seed=1, share=0.25)
        train, test = train.of_classes(known), test.of_classes(known)
        rates = {"once": jnovelty.train(*train[:2]).detect(test.inputs).novel.mean()}
        for kind, twin in TWINS.items():
            texts = [twin(text, row) for row, text in enumerate(np.repeat(train.inputs, 2))]
            model = jnovelty.train(texts, np.repeat(train.labels, 2))
            rates[kind] = model.detect([twin(t, r) for r, t in enumerate(test.inputs)]).novel.mean()
        print(name, json.dumps(rates), flush=True)


def doubtful() -> None:
    """Flip 5% of the labels, and measure their share among the most doubtful 5% of rows."""
    rows, rng = table("banking77/train.tsv"), np.random.default_rng(0)
    names, labels = np.unique(rows.labels, return_inverse=True)
    flipped = rng.permutation(len(labels))[: len(labels) // 20]
    labels[flipped] = (labels[flipped] + rng.integers(1, len(names), len(flipped))) % len(names)
    top = jnovelty.train(rows.inputs, names[labels]).rows(doubtful=True)[: len(flipped)]
    truth = dict(zip(rows.inputs[flipped], rows.labels[flipped], strict=True))
    right = [row["suggestion"] == truth[row["text"]] for row in top if row["text"] in truth]
    print(json.dumps({"found": len(right) / len(flipped), "suggested_rightly": np.mean(right)}))


def rounds() -> None:
    """Add one row and detect, 500 times. Every fifth row is of a new class. Linux only."""
    rows = table("banking77/train.tsv")
    rows = rows.take(np.random.default_rng(0).permutation(len(rows.labels)))
    rows = rows.of_classes(known_classes(rows.labels, seed=0, share=0.1))
    model = jnovelty.train(rows.inputs[500:], rows.labels[500:])
    for at, (text, label) in enumerate(zip(rows.inputs[:500], rows.labels, strict=False), 1):
        model = model.accommodate([text], [label if at % 5 else f"class {at}"])
        model.detect([text])
        if at % 50 == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            mappings = Path("/proc/self/maps").read_text().count("\n")
            print(json.dumps({"round": at, "mb": pages // 256, "mappings": mappings}), flush=True)


def disk() -> None:
    """Measure a model's folder over 20 saved edits, each of which adds five rows."""
    rows = table("banking77/train.tsv")
    rows = rows.take(np.random.default_rng(0).permutation(len(rows.labels)))
    rows = rows.of_classes(known_classes(rows.labels, seed=0))
    model = jnovelty.train(rows.inputs[100:], rows.labels[100:])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        for edit in range(21):
            if edit:
                added = slice(5 * edit - 5, 5 * edit)
                model = model.accommodate(rows.inputs[added], rows.labels[added])
            model.save(folder)
            if edit in (0, 1, 20):
                sizes = {part.name: megabytes(part) for part in folder.iterdir() if part.is_dir()}
                figures = {"edits": edit, "rows": model.info()["rows"], "mb": megabytes(folder)}
                print(json.dumps(figures | sizes), flush=True)


def megabytes(folder: Path) -> float:
    """Add up the sizes of the files in a folder."""
    return round(sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6, 1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (twins, doubtful, rounds, disk)}
    if len(sys.argv) != 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]]()
