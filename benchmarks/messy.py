"""Measure how whole messages are read: python benchmarks/messy.py [STAGE]... [--development]

The stages are wrapped, trained, lost, plain and time. The wrappings and odd mails in `messages/`
are model-written. The gate's settings and bundle were improved on the development set, with other
known classes. The test set was written with no sight of the gate or its bundle.
"""

import argparse
import html
import json
import re
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from common import known_classes, table

import jnovelty
from jnovelty.core.inputs import Labelled, among
from jnovelty.text.html import has_html

MESSAGES = Path(__file__).with_name("messages")
MOST_TEXTS = 400  # known test texts that are wrapped in each kind, and as many novel ones
TIMINGS = 5
WORD = re.compile(r"[^\W\d]+")

Templates = dict[str, list[str]]  # by kind


def records(path: Path) -> list[dict[str, str]]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def templates_in(folder: Path) -> Templates:
    templates = defaultdict(list)
    for record in records(folder / "wrappings.jsonl"):
        templates[record["kind"]].append(record["template"])
    return templates


def wrapped(texts: Sequence[str], templates: Sequence[str]) -> list[str]:
    """Put each text into the next of the templates."""
    messages = []
    for number, text in enumerate(texts):
        template = templates[number % len(templates)]
        request = html.escape(text) if has_html(template) else text
        messages.append(template.replace("{request}", request))
    return messages


def splits() -> dict[str, tuple[Labelled, Labelled]]:
    """Return each data set's training rows, of known classes, and its test rows."""
    rng = np.random.default_rng(0)
    train, test = table("banking77/train.tsv"), table("banking77/test.tsv")
    known = known_classes(train.labels, seed=0, share=0.25)
    test = test.take(rng.permutation(len(test.labels)))
    is_known = among(test.labels, known)
    chosen = np.append(
        np.flatnonzero(is_known)[:MOST_TEXTS], np.flatnonzero(~is_known)[:MOST_TEXTS]
    )
    banking = train.of_classes(known), test.take(chosen)

    rows = table("dstc11/insurance.jsonl")
    is_training = rng.random(len(rows.labels)) < 0.5
    known = known_classes(rows.labels, seed=0)
    insurance = rows.take(is_training).of_classes(known), rows.take(~is_training)
    return {"BANKING77": banking, "DSTC11": insurance}


def figures(model: jnovelty.Model, texts: Sequence[str], labels: Sequence[str]) -> dict[str, float]:
    measured = model.evaluate(texts, labels)
    return {name: 100 * measured[name] for name in ("false_alarm_rate", "auroc", "macro_f1")}


def show(name: str, **values: float) -> None:
    print(name, json.dumps({key: round(value, 2) for key, value in values.items()}), flush=True)


def measure_wrapped(folder: Path, clean: Sequence[str]) -> None:
    """Train on plain texts, and test on each kind of wrapping."""
    for name, (train, test) in splits().items():
        model = jnovelty.train(train.inputs, train.labels, clean=clean)
        show(f"{name} plain", **figures(model, test.inputs, test.labels))
        by_kind = []
        for kind, templates in templates_in(folder).items():
            by_kind.append(figures(model, wrapped(test.inputs, templates), test.labels))
            show(f"{name} {kind}", **by_kind[-1])
        show(f"{name} mean", **{key: np.mean([f[key] for f in by_kind]) for key in by_kind[0]})


def measure_trained(folder: Path, clean: Sequence[str]) -> None:
    """Train on texts in one half of the wrappings, and test on texts in the other half."""
    templates = [template for kind in templates_in(folder).values() for template in kind]
    templates = np.random.default_rng(0).permutation(templates).tolist()
    for name, (train, test) in splits().items():
        model = jnovelty.train(wrapped(train.inputs, templates[::2]), train.labels, clean=clean)
        texts = wrapped(test.inputs, templates[1::2])
        show(f"{name} trained on wrapped texts", **figures(model, texts, test.labels))


def measure_lost(folder: Path, clean: Sequence[str]) -> None:
    """Count the odd mails from whose request any word is missing in what the model reads."""
    mails = records(folder / "odd-mails.jsonl")
    for name, (train, _) in splits().items():
        model = jnovelty.train(train.inputs, train.labels, clean=clean)
        found = model.detect([mail["text"] for mail in mails], explain=True)
        lost = 0
        for mail, parts in zip(mails, found.parts, strict=True):
            read = " ".join(part["text"] for part in parts if not part["filler"])
            lost += not set(WORD.findall(mail["request"])) <= set(WORD.findall(read))
        show(f"{name} odd mails", mails=len(mails), lost=lost)


def measure_plain(folder: Path, clean: Sequence[str]) -> None:
    """Run the nine open-set cells at seed 0, as a user would train and not by the protocol."""
    cells = []
    for name in ("banking77", "clinc150", "stackoverflow"):
        train, test = table(f"{name}/train.tsv"), table(f"{name}/test.tsv")
        for share in (0.25, 0.5, 0.75):
            rows = train.of_classes(known_classes(train.labels, seed=0, share=share))
            model = jnovelty.train(rows.inputs, rows.labels, clean=clean)
            cells.append(figures(model, test.inputs, test.labels))
            show(f"{name} {share:.0%} known", **cells[-1])
    show("nine cells", **{key: np.mean([cell[key] for cell in cells]) for key in cells[0]})


def measure_time(folder: Path, clean: Sequence[str]) -> None:
    """Time detection against a model that reads the same texts whole, in turns.

    Each batch has every template once, since filler that repeats in a batch is embedded once.
    """
    train, test = splits()["BANKING77"]
    model = jnovelty.train(train.inputs, train.labels, clean=clean)
    whole = jnovelty.train(train.inputs, train.labels, clean="none")
    templates = [template for kind in templates_in(folder).values() for template in kind]
    one_part = [text for text in test.inputs if re.fullmatch(r"\w[a-z' ]+[.?]?", text)]
    batches = {
        "texts of one part": one_part,
        "plain texts": list(test.inputs),
        "wrapped texts": wrapped(test.inputs[: len(templates)], templates),
    }
    for name, texts in batches.items():
        timings = [[seconds(side.detect, texts) for side in (model, whole)] for _ in range(TIMINGS)]
        ours, theirs = np.min(timings, axis=0)
        show(name, texts=len(texts), milliseconds_each=1e3 * ours / len(texts), ratio=ours / theirs)


def seconds(detect: Callable[[list[str]], object], texts: list[str]) -> float:
    start = time.perf_counter()
    detect(texts)
    return time.perf_counter() - start


STAGES = {
    "wrapped": measure_wrapped,
    "trained": measure_trained,
    "lost": measure_lost,
    "plain": measure_plain,
    "time": measure_time,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=", ".join(STAGES))
    parser.add_argument("--development", action="store_true", help="in place of the test set")
    parser.add_argument("--whole", action="store_true", help="train with no cleaning")
    options = parser.parse_args()
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)
    for stage in options.stages or STAGES:
        part = "development" if options.development else "test"
        STAGES[stage](MESSAGES / part, ["none"] if options.whole else [])
