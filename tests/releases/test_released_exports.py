"""Exports from earlier releases keep working. `released_exports.py` recorded the fixtures."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import released_exports

import jnovelty

ARCHIVES = sorted(released_exports.FIXTURES.glob("export-*/*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def recorded(request):
    """Unpack a released export into the folder `export`, and return what was recorded of it."""
    shutil.unpack_archive(request.param)
    return json.loads(Path("answers.json").read_text())


def test_a_released_export_answers_as_it_did(recorded):
    export = jnovelty.Export("export")
    found = released_exports.answers(export, recorded["probes"])
    expected = recorded["answers"]
    np.testing.assert_allclose(found.pop("score"), expected.pop("score"), rtol=1e-4, atol=1e-4)
    assert found == expected
    assert export.info() == recorded["info"]


def test_a_released_pickle_of_an_export_answers_as_it_did(recorded):
    """0.2 pickled an export as its class, in the module of that time, and its files by name."""
    files = {path.name: path.read_bytes() for path in Path("export").iterdir()}
    state = pickle.dumps(files, protocol=2).removeprefix(pickle.PROTO + b"\x02")[:-1]
    instance = pickle.GLOBAL + b"jnovelty.exported\nExport\n" + pickle.EMPTY_TUPLE + pickle.NEWOBJ
    export = pickle.loads(instance + state + pickle.BUILD + pickle.STOP)
    found = released_exports.answers(export, recorded["probes"])
    assert found["prediction"] == recorded["answers"]["prediction"]


def test_a_released_export_can_be_replaced(recorded, model):
    model.rename("fruit", "food").export("export")
    assert "food" in jnovelty.Export("export").classes
