"""A class that is split from another: the warning, and listing and correcting its old rows."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import refused, reported, run, write_csv

import jnovelty
from jnovelty import InputError, JnoveltyWarning
from jnovelty.clustering.carving import carve
from jnovelty.core.rows import unit

TREES = toy.texts(["tree"], 30, seed=3)[0]  # which the model holds as fruit
TAUGHT = toy.texts(["tree"], 8, seed=4)


def splits_of(model):
    return model.info()["history"][-1]["splits"]


@pytest.fixture(scope="module")
def merged(config):
    texts, labels = toy.texts(toy.OLD, 30)
    return jnovelty.train(texts + TREES, labels + ["fruit"] * 30, config=config, clean="none")


def test_the_old_rows_are_announced_listed_and_corrected(merged):
    merged.save("jnovelty-model")
    result = run("accommodate", write_csv("trees.csv", *TAUGHT), "--json")
    [split] = json.loads(result.stdout)["splits"]
    assert (split["label"], split["from"]) == ("tree", "fruit")
    assert "rows --like tree --output" in result.stderr

    assert (
        f"Found {split['rows']} rows" in run("rows", "--like", "tree", "--output", "a.csv").stderr
    )
    lines = list(csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines()))
    assert list(lines[0]) == ["id", "text", "label", "role", "suggestion", "likeness"]
    assert len(lines) == split["rows"] >= 27
    assert {line["text"] for line in lines} <= set(TREES)
    assert lines[0]["text"] in result.stderr
    likeness = [float(line["likeness"]) for line in lines]
    assert likeness == sorted(likeness, reverse=True)

    Path("b.csv").write_text(Path("a.csv").read_text("utf-8-sig").replace(",fruit,", ",tree,"))
    report = reported("accommodate", "b.csv")
    assert (report["corrected"], report["splits"]) == (split["rows"], [])
    model = jnovelty.load("jnovelty-model")
    assert set(model.detect(toy.texts(["tree"], 20, seed=5)[0]).nearest) == {"tree"}
    assert len(model.rows()) == len(merged.rows()) + 8


def test_an_ordinary_new_class_draws_no_warning(merged):
    assert splits_of(merged.accommodate(*toy.texts(["bird", "fish"], 8))) == []


def test_a_split_that_starts_as_corrections_is_announced(merged):
    with pytest.warns(JnoveltyWarning, match="mainly 'fruit', look like 'tree'"):
        assert splits_of(merged.accommodate(TREES[:6], ["tree"] * 6))


def test_a_class_of_one_text_is_listed_and_announced_once_it_has_grown(merged):
    first = merged.accommodate(TAUGHT[0][:1], ["tree"])
    assert splits_of(first) == []
    assert first.rows(like="tree")[0]["text"] in TREES
    grown = first.accommodate(*TAUGHT)
    assert splits_of(grown)
    assert splits_of(grown.accommodate(*toy.texts(["metal"], 3, seed=9))) == []


def test_rows_that_were_labelled_with_the_class_are_not_held_against_it(model):
    assert splits_of(model.accommodate(TREES + TAUGHT[0], ["wood"] * 30 + TAUGHT[1])) == []


def test_the_audit_s_rows_are_listed_and_a_repeated_text_once(merged):
    audited = toy.texts(["tree"], 10, seed=6)[0]
    model = merged.calibrate([*audited, TREES[0]], ["fruit"] * 11).accommodate(*TAUGHT)
    listed = model.rows(like="tree")
    assert {row["text"] for row in listed if row["role"] == "audit"} & set(audited)
    assert [row["role"] for row in listed if row["text"] == TREES[0]] == ["train"]


def test_a_row_s_other_labels_stay_in_the_suggestion(merged):
    model = merged.accommodate(["iron apple zinc pear"], [["metal", "fruit"]]).accommodate(*TAUGHT)
    first = model.rows(like="tree")[0]
    assert (first["label"], first["suggestion"]) == (["fruit"], ["tree"])


def test_a_class_of_vectors_that_is_named_by_a_number():
    vectors, labels = toy.blobs(range(4), 30)
    model = jnovelty.train(vectors, np.minimum(labels, 2), config=toy.QUICK)
    model = model.accommodate(*toy.blobs([3], 6, seed=1))
    assert splits_of(model) == [{"label": "3", "from": "2", "rows": 30}]
    assert len(model.rows(like=3)) == 30


def test_an_empty_list_keeps_its_columns_and_wrong_requests_are_refused(saved, model):
    assert "Found 0 rows" in run("rows", "--like", "metal", "--output", "none.csv").stderr
    assert Path("none.csv").read_text("utf-8-sig") == "id,text,label,role,suggestion,likeness\n"
    assert "no class 'tree'. It has 'fruit'" in refused("rows", "--like", "tree")
    with pytest.raises(InputError, match="not for both"):
        model.rows(like="metal", doubtful=True)


def test_a_large_class_is_cut_by_a_sample_of_its_rows():
    vectors, labels = toy.blobs([0, 1], 1500)
    [carving] = carve(unit(toy.blobs([1], 5, seed=1)[0]), unit(vectors), np.zeros(3000, int))
    assert carving.is_split
    assert carving.rows.tolist() == np.flatnonzero(labels == 1).tolist()


@pytest.mark.parametrize("texts", [1, 2, 5])
@pytest.mark.parametrize("rows", [1, 2, 5])
def test_tiny_classes_of_equal_vectors_are_no_split(texts, rows):
    same = np.ones((5, 1), np.float32)
    [carving] = carve(same[:texts], same[:rows], np.zeros(rows, int))
    assert np.isfinite(carving.likeness).all()
    assert not carving.is_split


def test_a_guard_lets_a_split_pass_once_its_tests_are_relabelled(merged):
    texts, labels = toy.texts(toy.OLD, 20, seed=8)
    trees = toy.texts(["tree"], 20, seed=9)[0]
    model = merged.guard(texts + trees, labels + ["fruit"] * 20)
    many = toy.texts(["tree"], 60, seed=4)
    with pytest.raises(jnovelty.GuardError, match="'tree' seems to be split from 'fruit'"):
        model.accommodate(*many)
    model = model.guard(trees, ["tree"] * 20).accommodate(*many)
    assert model.accommodate(TREES, ["tree"] * 30).guard()["accuracy"] > 0.8
