"""Real checkpoints and other languages: python benchmarks/encoders.py table [NAME]...|languages"""

import sys
import time
import warnings
from itertools import product

import jax
import numpy as np
from common import known_classes, table

import jnovelty

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENCODERS = {
    "sentence-transformers/all-MiniLM-L6-v2": None,
    "sentence-transformers/all-mpnet-base-v2": None,
    "intfloat/e5-small-v2": "query: ",
    MULTILINGUAL: None,
    "sentence-transformers/LaBSE": None,
    "distilbert/distilbert-base-uncased": None,
    "answerdotai/ModernBERT-base": None,
    "FacebookAI/xlm-roberta-base": None,
}
LANGUAGES = "en", "de", "zh"


def compared(*names: str) -> None:
    """Compare encoders on BANKING77, with a quarter of the classes known.

    Speed is against the first encoder's.
    """
    from sentence_transformers import SentenceTransformer

    train, test, first = table("banking77/train.tsv"), table("banking77/test.tsv"), 0.0
    train = train.of_classes(known_classes(train.labels, seed=0, share=0.25))
    mixed = [
        text for language in LANGUAGES for text in table(f"xsid/{language}/test.csv").inputs[:10]
    ]
    mixed.append(" ".join(test.inputs[:12]))  # past ModernBERT's local attention
    for name in names or ENCODERS:
        config = {"encoder": name, "prefix": ENCODERS.get(name), "mend_typos": False}
        model = jnovelty.train(*train[:2], config=config)
        start, figures = time.perf_counter(), model.evaluate(*test[:2])
        seconds = time.perf_counter() - start
        expected = SentenceTransformer(
            name, device="cpu", model_kwargs={"dtype": "float32"}
        ).encode(mixed, prompt=config["prefix"], normalize_embeddings=True)
        size = sum(leaf.nbytes for leaf in jax.tree.leaves(model._state.encoder.pretrained))
        first = first or seconds
        print(
            f"{name}: {size / 1e6:.0f} MB, time {seconds / first:.1f},",
            f"macro-F1 {100 * figures['macro_f1']:.1f}, AUROC {100 * figures['auroc']:.1f},",
            f"largest gap to the peer {np.abs(model.embed(mixed) - expected).max():.0e}",
            flush=True,
        )


def languages() -> None:
    """Measure models within and across languages, before and after `calibrate`.

    Every other test text is the audit, and the rest judge it. Then the halves swap.
    """
    tests = {language: table(f"xsid/{language}/test.csv") for language in LANGUAGES}
    for preset, language in product(("multilingual", "default"), LANGUAGES):
        model = jnovelty.train(*table(f"xsid/{language}/train.csv")[:2], config=preset)
        for other in LANGUAGES if preset == "multilingual" else [language]:
            test = tests[other]
            halves = test.take(np.s_[::2]), test.take(np.s_[1::2])
            audited = [
                model.calibrate(*audit[:2]).evaluate(*rest[:2])
                for audit, rest in (halves, halves[::-1])
            ]
            cells = [
                f"{100 * np.mean([each[figure] for each in figures]):.1f}"
                for figures in ([model.evaluate(*test[:2])], audited)
                for figure in ("closed_set_accuracy", "false_alarm_rate")
            ]
            line = "{}, {} to {}: accuracy {}, false alarms {}; after calibrate {} and {}"
            print(line.format(preset, language, other, *cells), flush=True)


if __name__ == "__main__":
    parts = {"table": compared, "languages": languages}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)
    parts[sys.argv[1]](*sys.argv[2:])
