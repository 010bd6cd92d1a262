"""Record a model folder with a history: several versions, two audits, a rollback and an overwrite.

Run it with the release whose folder is to be pinned: python tests/record_history.py
It writes nothing if that format has its fixture, which must never change.
"""

import json
import os
import shutil
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import toy
from helpers import reported, run
from released import FIXTURES, answers

import jnovelty
from jnovelty.store.layout import FORMAT

PROBES = toy.texts(toy.TOPICS, 3, seed=1)[0]
FIRST_AUDIT = toy.texts([*toy.OLD, "bird"], 8, seed=2)
SECOND_AUDIT = toy.texts([*toy.OLD, "bird"], 5, seed=3)
FEEDBACK = toy.texts(["tree"], 6, seed=4)
FORGOTTEN = FEEDBACK[0][:1]


def write_folder():
    """Save six versions of which one is rolled back, the first being another model's."""
    config = toy.QUICK | {"encoder": str(toy.write_checkpoint(Path("bert"), 8, positions=32))}
    jnovelty.train(*toy.texts(["fish", "bird"], 6), config=config).save("model")
    jnovelty.train(*toy.texts(toy.OLD, 20), config=config).save("model", overwrite=True)
    jnovelty.load("model").accommodate(*FEEDBACK).save("model")
    jnovelty.load("model").forget(["fruit"]).save("model")
    run("rollback", "--model", "model")
    jnovelty.load("model").calibrate(*FIRST_AUDIT).calibrate(*SECOND_AUDIT).save("model")
    jnovelty.load("model").forget(texts=FORGOTTEN).rename("tree", "wood").save("model")


def record(archive):
    """Pack the folder with each version's rows and answers."""
    write_folder()
    recorded = {}
    for version in reported("info", "--model", "model")["versions"]:
        model = jnovelty.load("model", version=version)
        recorded[version] = {"rows": model.rows(), "answers": answers(model, PROBES)}
    Path("packed").mkdir()
    shutil.move("model", "packed/model")
    Path("packed/versions.json").write_text(json.dumps(recorded))
    shutil.make_archive(archive.with_suffix(""), "zip", "packed")


if __name__ == "__main__":
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)
    archive = FIXTURES / f"history-{FORMAT}.zip"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["JNOVELTY_CACHE"] = "cache"
        if not archive.exists():
            record(archive)
