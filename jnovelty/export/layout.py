"""The files of an export."""

import json
from pathlib import Path
from typing import Any

from jnovelty.core.errors import ModelError
from jnovelty.runtime import checksums

FORMAT = 2
MANIFEST, GRAPH, WEIGHTS, TOKENIZER = "manifest.json", "model.onnx", "weights.bin", "tokenizer.json"
# The gate and the detector's n-grams are in the calibration's file. An earlier release would call
# an export with one more file damaged, and not too new.
CALIBRATION, WORDS = "calibration.npz", "words.json"
FILES = MANIFEST, GRAPH, WEIGHTS, TOKENIZER, CALIBRATION, WORDS
NGRAM_OUTPUTS = "ngram_outputs"  # the graph's input for the n-grams' part of each class's output
# Every format's manifest has these, which together tell it from another program's.
_MANIFEST_FIELDS = {"format", "written_by", "method", "classes", "novel_up_to_p"}


def holds_export(folder: Path) -> bool:
    """Tell whether jnovelty wrote an export into the folder, be it whole or damaged.

    Other programs' files have the same names, so it goes by what the files say.
    """
    if recorded_checksums(folder / checksums.NAME):
        return True
    return _json_object(folder / MANIFEST).keys() >= _MANIFEST_FIELDS


def read_manifest(folder: Path) -> dict[str, Any]:
    """Read an export's manifest, without checking its other files."""
    manifest = _json_object(folder / MANIFEST)
    if not manifest:
        raise ModelError(f"the export in {folder} is damaged")
    return manifest


def recorded_checksums(path: Path) -> dict[str, str]:
    """Return each file's checksum, or nothing if `path` is not an export's list of them."""
    recorded = _json_object(path)
    return recorded if recorded.keys() == set(FILES) else {}


def _json_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or an empty one if there is none."""
    if not path.is_file():
        return {}
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}
