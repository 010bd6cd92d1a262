"""Route real tickets, each a title and a body: python benchmarks/tickets.py

The issues of dotnet/corefx are split by time. The model learns the earlier ones, and is judged on
the later ones.
"""

import json
import sys
import warnings
from collections import Counter

from common import data_file

import jnovelty
from jnovelty.core.inputs import BETWEEN_COLUMNS

FEWEST_ISSUES = 25  # of an area that becomes a class
TRAINING_SHARE = 0.65
FIGURES = ("closed_set_accuracy", "false_alarm_rate")


def tickets() -> tuple[list[str], list[str]]:
    """Return the texts and labels of the larger areas' issues, the oldest first."""
    with data_file("corefx/issues.jsonl").open(encoding="utf-8") as lines:
        issues = sorted(map(json.loads, lines), key=lambda issue: issue["number"])
    sizes = Counter(issue["label"] for issue in issues)
    texts, labels = [], []
    for issue in issues:
        if sizes[issue["label"]] >= FEWEST_ISSUES:
            # As `--text-column title --text-column body` joins them.
            cells = [cell for cell in (issue["title"], issue["body"]) if cell and cell.strip()]
            texts.append(BETWEEN_COLUMNS.join(cells))
            labels.append(issue["label"])
    return texts, labels


if __name__ == "__main__":
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)
    texts, labels = tickets()
    cut = int(TRAINING_SHARE * len(texts))
    model = jnovelty.train(texts[:cut], labels[:cut], clean="none" if "--whole" in sys.argv else ())
    figures = model.evaluate(texts[cut:], labels[cut:])
    cells = [f"{name} {100 * figures[name]:.1f}" for name in FIGURES]
    print(f"{len(model.classes)} classes, {cut} issues to learn, {len(texts) - cut} to judge:")
    print(*cells, sep=", ")
