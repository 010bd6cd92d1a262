"""The files of an export."""

from pathlib import Path

FORMAT = 1
MANIFEST, GRAPH, WEIGHTS, TOKENIZER = "manifest.json", "model.onnx", "weights.bin", "tokenizer.json"
STANDARD, WORDS = "calibration.npz", "words.json"
FILES = MANIFEST, GRAPH, WEIGHTS, TOKENIZER, STANDARD, WORDS


def holds_export(folder: Path) -> bool:
    """Other programs' folders have files of these names too, but not these two together."""
    return (folder / MANIFEST).is_file() and (folder / STANDARD).is_file()
