"""Record exports and their answers as fixtures. Run it with: python tests/released_exports.py

It also records a model with rare words, which no export of it may show.
It writes only the fixtures that are missing, since those of a release must never change.
"""

import json
import os
import shutil
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import toy

import jnovelty
from jnovelty.export import layout

FIXTURES = Path(__file__).resolve().with_name("fixtures")
FIELDS = ("score", "p_value", "prediction", "nearest", "truncated", "doubtful")
REPEATED = "chess chess"
# One training text has the word "walnut", which the toy encoder lacks.
RARE = "apple walnut pear"
ODD_PROBES = [
    "",
    "???",
    "aplpe grpae",
    "<p>iron &amp; zinc</p>",
    "tin " * 40,
    REPEATED,
    RARE,
    "apple walnuts pear",
]
# "smithers" is in one text, however often that came, "wren" in two, and "crow" in three.
# "melons" is rare too, and one edit from a common word.
RARE_WORD_TEXTS = [
    "apple smithers pear",
    "apple smithers pear",
    "Apple  Smithers pear",
    "plum wren wren wren",
    "grape wren",
    "pear melons",
    "crow apple",
    "crow pear",
    "crow plum",
]


def train_with_rare_words(config):
    texts, labels = toy.texts(toy.OLD, 20)
    rare_labels = ["fruit"] * len(RARE_WORD_TEXTS)
    return jnovelty.train([*texts, *RARE_WORD_TEXTS], [*labels, *rare_labels], config=config)


def answers(export, probes):
    detections = export.detect(probes)
    return {field: np.asarray(getattr(detections, field)).tolist() for field in FIELDS}


def _models():
    """Return a plain model, and one with cleaning, an audit, a precision rule and traffic."""
    checkpoint = toy.write_checkpoint(Path("bert"), width=8, positions=32)
    config = toy.QUICK | {"encoder": str(checkpoint)}
    texts, labels = toy.texts(toy.OLD, 40)
    plain = jnovelty.train([*texts, RARE], [*labels, "fruit"], config=config)

    texts, labels = toy.texts([*toy.OLD, "fish"], 40)
    service = jnovelty.train(
        [*texts, REPEATED, REPEATED, REPEATED],
        [*labels, "fruit", "fruit", "fruit"],
        config=config,
        out_of_scope="fish",
        clean=["html", "email"],
    )
    service = service.calibrate(*toy.texts([*toy.OLD, "fish"], 30, seed=4), target_precision=0.8)
    service = service.adapt(_traffic(), force=True)
    return plain, service


def _traffic():
    return toy.texts([*toy.OLD, "tree", "bird"], 60, seed=5)[0]


def record_exports(folder):
    """Write an archive for each kind of export, with its probes, answers and manifest."""
    plain, service = _models()
    kinds = {
        "float32": (plain, {}),
        "int8": (plain, {"int8": True}),
        "service": (service, {}),
        "head": (plain, {"method": "mahdist"}),
    }
    probes = [*toy.texts(toy.TOPICS, 3, seed=1)[0], *ODD_PROBES, *_traffic()[-2:]]
    for kind, (model, options) in kinds.items():
        if (folder / f"{kind}.zip").exists():
            continue
        model.export(f"{kind}/export", **options)
        export = jnovelty.Export(f"{kind}/export")
        recorded = {"probes": probes, "answers": answers(export, probes), "info": export.info()}
        Path(kind, "answers.json").write_text(json.dumps(recorded))
        shutil.make_archive(folder / kind, "zip", kind)


def record_model_with_rare_words(archive):
    """Write an archive with the saved model, and answers that do not rest on a rare word."""
    if archive.exists():
        return
    checkpoint = toy.write_checkpoint(Path("bert"), width=8, positions=32)
    model = train_with_rare_words(toy.QUICK | {"encoder": str(checkpoint)})
    model.save("rare-words/model")
    probes = [*toy.texts(toy.TOPICS, 3, seed=1)[0], "aplpe crwo", "grape wren", "apple smithers"]
    recorded = {"probes": probes, "answers": answers(model, probes)}
    Path("rare-words/answers.json").write_text(json.dumps(recorded))
    shutil.make_archive(archive.with_suffix(""), "zip", "rare-words")


if __name__ == "__main__":
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["JNOVELTY_CACHE"] = "cache"
        record_exports(FIXTURES / f"export-{layout.FORMAT}")
        record_model_with_rare_words(FIXTURES / "rare-words-format-2.zip")
