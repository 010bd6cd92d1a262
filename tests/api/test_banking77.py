"""The default settings on real data. JNOVELTY_DATA names the folder that holds banking77/."""

import os
from pathlib import Path

import numpy as np
import pytest
from helpers import MINILM, TINY, from_hub

import jnovelty
from jnovelty.tables import reading
from jnovelty.tables.source import Source

DATA = os.environ.get("JNOVELTY_DATA") and Path(os.environ["JNOVELTY_DATA"]).resolve()
pytestmark = pytest.mark.skipif(not DATA, reason="JNOVELTY_DATA is not set")


def split(name):
    return reading.rows_of(
        reading.read_table(Source(f"{DATA}/banking77/{name}.tsv"), labelled=True)
    )


def of(rows, classes, most=None):
    chosen = np.concatenate([np.flatnonzero(rows.labels == name)[:most] for name in classes])
    return rows.inputs[chosen], rows.labels[chosen]


def draw(rows):
    names = sorted(set(rows.labels))
    known = np.random.RandomState(0).choice(names, 38, replace=False).tolist()
    assert known[:2] == ["pending_top_up", "why_verify_identity"]
    return known, [name for name in names if name not in known][:10]


@pytest.mark.slow
def test_detecting_and_then_adding_ten_classes():
    from_hub(MINILM)
    train, test = split("train"), split("test")
    assert (len(train.labels), len(test.labels)) == (9003, 3080)
    old, new = draw(train)
    model = jnovelty.train(*of(train, old))
    figures = model.evaluate(test.inputs, test.labels)
    assert figures["auroc"] >= 0.925
    assert figures["macro_f1"] >= 0.84
    assert figures["false_alarm_rate"] == pytest.approx(0.1, abs=0.03)

    grown = model.accommodate(*of(train, new, 10))
    after = grown.evaluate(*of(test, old))["closed_set_accuracy"]
    assert figures["closed_set_accuracy"] - after < 0.01
    assert grown.evaluate(*of(test, new))["accuracy"] >= 0.75


@pytest.mark.slow
def test_full_fine_tuning_beats_the_frozen_encoder():
    from_hub(TINY)
    train, test = split("train"), split("test")
    old, _ = draw(train)
    frozen, tuned = (
        jnovelty.train(
            *of(train, old), encoder=TINY, methods=["maxprob"], tune_layers=layers
        ).evaluate(*of(test, old))["closed_set_accuracy"]
        for layers in (0, "all")
    )
    assert tuned > frozen + 0.08
