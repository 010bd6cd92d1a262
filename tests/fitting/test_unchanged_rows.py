"""An edit does not read or search the rows that it leaves alone, and that changes no result."""

from dataclasses import replace

import numpy as np
import toy
from helpers import spy

import jnovelty
from jnovelty.fitting import arrange, duplicates


def test_only_a_class_that_changed_is_searched_for_duplicates(model, monkeypatch):
    first = model.rows()[0]
    model.save("model")
    searched = spy(monkeypatch, duplicates, "_leaders")
    feedback = [f"{first['text']} 4711"], [first["label"]]
    state = jnovelty.load("model").accommodate(*feedback)._state
    assert len(searched) == 1
    assert state.rows.duplicates[0] == state.rows.duplicates[-1]

    afresh = arrange.with_rows(replace(state, is_arranged=False), state.rows)
    assert len(searched) == 1 + len(state.classes)
    np.testing.assert_array_equal(state.rows.duplicates, afresh.rows.duplicates)


def test_the_rows_are_read_again_only_if_the_examples_changed(model, monkeypatch):
    read = spy(monkeypatch, arrange, "_read_again")
    audited = model.calibrate(*toy.texts(toy.OLD, 10, seed=3))
    assert not read
    audited.accommodate(*toy.texts(["tree"], 5))
    assert len(read) == 1


def test_the_rows_of_another_release_are_all_arranged_again(model, monkeypatch):
    model.save("model")
    monkeypatch.setattr(jnovelty, "__version__", "99")
    read, searched = (
        spy(monkeypatch, arrange, "_read_again"),
        spy(monkeypatch, duplicates, "_leaders"),
    )
    jnovelty.load("model").accommodate(*toy.texts(["tree"], 5))
    assert (len(read), len(searched)) == (1, len(toy.OLD) + 1)
