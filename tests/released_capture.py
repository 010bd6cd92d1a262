"""Record captures as a release writes them. Run it with that release: python released_capture.py

It writes only the fixtures that are missing, since those of a release must never change.
"""

import shutil
import tempfile
from pathlib import Path

from jnovelty.server.detect.capture import Capture

FOLDER = Path(__file__).resolve().with_name("fixtures") / "capture-1"
TEXT_FORMATS = ["csv", "tsv", "jsonl", "json"]
FORMATS = [*TEXT_FORMATS, *(f"{name}.gz" for name in TEXT_FORMATS), "parquet", "xlsx"]
TEXTS = ["apple pear", "=1+1", 'a "b",\nc\td', "日本語", "", " 007 ", "apple pear", "'-5"]


def record(name, texts):
    """Capture these texts in a fixture of this name, unless it exists."""
    if (FOLDER / name).exists():
        return
    with tempfile.TemporaryDirectory() as scratch:
        capture = Capture(Path(scratch, name))
        capture.add(texts)
        capture.save()
        shutil.copyfile(Path(scratch, name), FOLDER / name)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for extension in FORMATS:
        record(f"traffic.{extension}", TEXTS)
        record(f"empty.{extension}", [])
    # A full sample, in which later texts have taken the places of earlier ones.
    record("full.csv.gz", ["tin"] * 6_000)
