"""What the benchmark scripts share. JNOVELTY_DATA names the folder that holds banking77/."""

import os
import sys
from pathlib import Path

import numpy as np

from jnovelty.data import tables
from jnovelty.data.rows import Rows
from jnovelty.data.source import Source


def banking77_file(split: str) -> Path:
    if "JNOVELTY_DATA" not in os.environ:
        sys.exit("Set JNOVELTY_DATA to the folder that holds banking77/ (see docs/results.md).")
    return Path(os.environ["JNOVELTY_DATA"], "banking77", f"{split}.tsv").resolve()


def banking77(split: str) -> Rows:
    return tables.rows_of(tables.read_table(Source(str(banking77_file(split))), labelled=True))


def known_classes(rows: Rows, seed: int) -> list[str]:
    """Half of the classes, drawn as ADB and TEXTOIR draw them."""
    names = sorted(set(rows.labels))
    return np.random.RandomState(seed).choice(names, round(len(names) / 2), replace=False).tolist()
