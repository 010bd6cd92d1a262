"""Run `detect` on small files that unpack to much: python benchmarks/oversized.py [NAME]...

The encoder is tiny and random, so that the cost is that of reading.
"""

import gzip
import json
import os
import sys
import tempfile
import zipfile
from pathlib import Path

from common import cli
from race import process
from workload import random_checkpoint, random_texts

LONG = "aaaa " * 200_000


def array(path: str) -> None:
    """Write 3,000 texts of a million characters."""
    with gzip.open(path, "wt") as file:
        file.writelines(f'{"," if row else "["}{{"text": "{LONG}"}}' for row in range(3_000))
        file.write("]")


def one_cell(path: str) -> None:
    """Write one text of three billion characters."""
    with gzip.open(path, "wt") as file:
        file.writelines(['[{"text": "', *[LONG] * 3_000, '"}]'])


def parquet(path: str) -> None:
    """Write 4,096 texts of a million characters."""
    import pyarrow.parquet

    rows = pyarrow.table({"text": [LONG] * 64})
    with pyarrow.parquet.ParquetWriter(path, rows.schema) as writer:
        for _ in range(64):
            writer.write_table(rows)


def workbook(path: str) -> None:
    """Write a cell of a billion characters."""
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["text"])
    book.active.append(["MARK"])
    book.save("small.xlsx")
    with zipfile.ZipFile("small.xlsx") as old, zipfile.ZipFile(path, "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"MARK", LONG.encode() * 1_000))


def wide(path: str) -> None:
    """Write a table of 100,000 columns."""
    rows = [["text", *map(str, range(100_000))], *[["aaaa"] * 100_001] * 3]
    Path(path).write_text("\n".join(map(",".join, rows)))


FILES = {
    "array.json.gz": array,
    "cell.json.gz": one_cell,
    "long.parquet": parquet,
    "cell.xlsx": workbook,
    "wide.csv": wide,
}


def main() -> None:
    with process() as other:  # the writing would raise this one's peak memory
        encoder = other.submit(random_checkpoint, Path("encoder"), 1, 32, 2).result()
        rows = [{"text": t, "label": y} for t, y in zip(*random_texts(500), strict=True)]
        Path("rows.json").write_text(json.dumps(rows))
        cli("train", "rows.json", "--encoder", encoder)
        for name in sys.argv[1:] or FILES:
            other.submit(FILES[name], name).result()
            cost = cli("detect", name, "--output", "found.csv", may_fail=True)[1]
            print(json.dumps({name: f"{Path(name).stat().st_size:,} bytes"} | cost), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
