"""`rows`, `rename`, `forget`, `compare`, and what feedback may change."""

import csv
import json
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import contents, detected, parameters, refused, reported, run, spy, write_csv
from scipy import stats

import jnovelty
from jnovelty import InputError, JnoveltyWarning
from jnovelty.encoders import text as text_encoder
from jnovelty.text import reader

TEXTS, LABELS = toy.texts(toy.OLD, 40)
TEST = toy.texts([*toy.OLD, "tree"], 10, seed=1)


def pairs(model):
    return Counter((row["text"], row["label"]) for row in model.rows())


@pytest.mark.parametrize(
    ("disguise", "signs"),
    [("oak elm ash {}", "👍👎🌳🌲😡"), ("{}", "ᚠᚢᚦᚨᚱ"), ("the " * 20 + "{}", "👍👎ᚠᚢ😡")],
    ids=["emoji", "script", "disclaimer"],
)
def test_feedback_corrects_only_the_same_text(disguise, signs, config):
    odd = [disguise.format(sign) for sign in signs]
    given = [*TEXTS, *odd[:4]], [*LABELS, "fruit", "metal", "fruit", "fruit"]
    model = jnovelty.train(*given, config=config | {"max_tokens": 16})
    with pytest.warns(JnoveltyWarning, match="cannot tell 2 texts from one with another label"):
        changed = model.accommodate([odd[0], odd[4]], ["sport", "sport"])
    assert pairs(model) - pairs(changed) == {(odd[0], "fruit"): 1}
    assert pairs(changed) - pairs(model) == {(odd[0], "sport"): 1, (odd[4], "sport"): 1}


def test_how_a_file_was_saved_is_no_part_of_a_texts_identity(model):
    grown = model.accommodate(["oak café\nelm"], ["fruit"])
    assert grown.accommodate([" oak cafe\u0301\r\nelm\n"], ["metal"]).info()["rows"] == 121
    assert pairs(grown.forget(texts=["oak cafe\u0301\r\nelm "])) == pairs(model)


def test_each_text_is_tokenized_and_encoded_once(config, monkeypatch):
    calls = [spy(monkeypatch, reader, "tokenize"), spy(monkeypatch, text_encoder, "embed")]
    model = jnovelty.train(TEXTS, LABELS, config=config, clean="none")
    model = model.accommodate(["oak elm"], ["tree"])
    model.evaluate(*TEST)
    model.discover(TEST[0])
    model.forget(["fruit"]).rows(doubtful=True)
    tokenized, encoded = ([len(call[1]) for call in own] for own in calls)
    assert encoded == [120, 1, 40, 40]
    assert tokenized == [120, 1, 1, 40, 40, 1]  # each refit also reads the thin class's name


def test_a_gate_costs_a_text_of_one_part_nothing(model, monkeypatch):
    calls = [spy(monkeypatch, reader, "tokenize"), spy(monkeypatch, text_encoder, "embed")]
    model.accommodate(["oak elm"], ["tree"]).evaluate(*TEST)
    tokenized, encoded = ([len(call[1]) for call in spied] for spied in calls)
    assert (tokenized, encoded) == ([1, 1, 40], [1, 40])  # the new class's name is read too


@pytest.mark.parametrize("method", ["kernel", "knn"])
def test_relabelled_rows_go_on_calibrating(method):
    vectors, labels = toy.blobs(range(4), 50)
    wrong = np.where(np.arange(200) % 3, labels, (labels + 1) % 4)
    model = jnovelty.train(vectors, wrong, config=toy.QUICK, methods=[method])
    mended = model.accommodate(vectors, labels)
    assert mended.info()["history"][-1]["corrected"] == 67
    assert mended.info()["calibration_rows"] == {method: 200 if method == "kernel" else 20}
    assert mended.info()["calibrated_on"] == {method: "training"}
    assert {row["role"] for row in mended.rows()} == {"train"}


def test_correcting_only_a_held_out_row_needs_no_training(tuned):
    text = tuned._state.examples.texts[
        tuned._state.examples.held_out & (tuned._state.example_targets == 0)
    ][0]
    with pytest.warns(JnoveltyWarning, match="1 text already held out"):
        assert (text, "metal") in pairs(tuned.accommodate([text], ["metal"], "sampled"))


@pytest.mark.parametrize("method", ["kernel", "knn"])
def test_with_every_original_class_gone_feedback_calibrates(method):
    model = jnovelty.train(*toy.blobs(range(2), 50), config=toy.QUICK, methods=[method])
    model = model.accommodate(*toy.blobs([2, 3], 400))
    with pytest.warns(JnoveltyWarning, match=f"{method} is calibrated on feedback"):
        model.forget([0, 1]).save("jnovelty-model")
    assert "calibration texts, from feedback" in run("info").stdout
    figures = jnovelty.load("jnovelty-model").evaluate(*toy.blobs(range(4), 300, seed=1))
    assert figures["novel_recall"] == 1
    assert figures["false_alarm_rate"] == pytest.approx(0.1, abs=0.06)


def test_rows_go_out_to_a_file_and_come_back_corrected(saved, model):
    listed = [json.loads(line) for line in run("rows").stdout.splitlines()]
    assert listed == model.rows()
    assert list(listed[0]) == ["id", "text", "label", "role"]
    assert pairs(model) == Counter(zip(TEXTS, LABELS, strict=True))
    run("rows", "--output", "rows.csv")
    Path("rows.csv").write_text(Path("rows.csv").read_text().replace(",fruit,", ",sport,", 2))
    assert reported("accommodate", "rows.csv")["corrected"] == 2
    run("accommodate", "new.csv")
    after = jnovelty.load(saved).rows()
    assert [row["id"] for row in after[:120]] == [row["id"] for row in listed]
    assert Counter(row["role"] for row in after) == {"train": 120, "feedback": 10}


@pytest.mark.parametrize("ngrams", [False, True])
def test_wrong_labels_are_the_most_doubtful(ngrams, config):
    labels = ["metal" if at in (3, 9, 100) else y for at, y in enumerate(LABELS)]
    settings = config | {"detectors": {"ngrams": ngrams}}
    jnovelty.train([*TEXTS, f"{TEXTS[3]}."], [*labels, "metal"], config=settings).save("m")
    result = run("rows", "--doubtful", "--model", "m")
    ranked = [json.loads(line) for line in result.stdout.splitlines()]
    expected = {TEXTS[at]: LABELS[at] for at in (3, 9, 100)} | {f"{TEXTS[3]}.": "fruit"}
    assert {row["text"]: row["suggestion"] for row in ranked[:4]} == expected
    assert [row["suggestion"] for row in ranked[6:]] == [None] * 115
    assert "121 rows" in result.stderr


def test_a_plain_rename_changes_no_score(saved):
    before = [detected("test.csv", "--method", method) for method in ("kernel", "maxprob", "doc")]
    assert "Renamed 'fruit' to 'zest'" in run("rename", "fruit", "zest").stdout
    after = [detected("test.csv", "--method", method) for method in ("kernel", "maxprob", "doc")]
    for old, new in zip(*(np.ravel(own) for own in (before, after)), strict=True):
        names = {key: "zest" for key in ("prediction", "nearest") if old[key] == "fruit"}
        labels = ["zest" if name == "fruit" else name for name in old["labels"]]
        assert new == old | names | {"labels": labels}
    assert "rename 'fruit' to 'zest'" in run("info").stdout
    assert reported("accommodate", "new.csv")["old_class_accuracy"]["kernel"]["after"] == 1


def test_merging_is_as_if_the_classes_had_been_one(model, config):
    merged = model.rename("fruit", "sport", merge=True)
    one = jnovelty.train(TEXTS, [y.replace("fruit", "sport") for y in LABELS], config=config)
    assert (merged.classes, pairs(merged)) == (one.classes, pairs(one))
    np.testing.assert_allclose(merged.detect(TEST[0]).score, one.detect(TEST[0]).score, atol=1e-5)


def test_merged_names_both_count(config):
    model = jnovelty.train(classes={y: toy.TOPICS[y] for y in toy.OLD}, config=config)
    found = model.rename("fruit", "sport", merge=True).detect(TEST[0][:30]).nearest
    assert found.tolist() == ["sport"] * 10 + ["metal"] * 10 + ["sport"] * 10


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["rename", "tree", "wood"], "no class 'tree'"),
        (["rename", "fruit", "metal"], "--merge"),
        (["rename", "fruit", "wood", "--merge"], "no class 'wood'"),
        (["rename", "fruit", " "], "not an empty one"),
        (["rename", "fruit", "fruit", "--merge"], "another name"),
        (["forget"], "--texts"),
        (["forget", "--purge"], "--texts"),
        (["forget", "--texts", "new.csv"], "none of these texts"),
        (["forget", "--texts", "old.csv"], "two classes or more"),
        (["forget", "tree", "--purge"], "no class 'tree'"),
        (["info", "--model-version", 0], "no version 0. It keeps 1"),
        (["rows", "--output", "rows.pdf"], "End its name in"),
        (["compare", "test.csv"], "--against"),
        (
            ["compare", "test.csv", "--against", "jnovelty-model", "--label-column", "y"],
            "column 'y'",
        ),
        (["compare", "test.csv", "--output", "test.csv"], "another file"),
    ],
)
def test_wrong_use_changes_nothing(command, message, saved):
    before = contents(saved / "versions")
    assert message in refused(*command)
    assert contents(saved / "versions") == before


def test_forgetting_texts_says_what_it_did_not_find_and_what_is_alike(model):
    grown = model.accommodate(["oak elm ash", "Oak elm ash!", "owl"], ["tree", "tree", "bird"])
    with pytest.warns(JnoveltyWarning) as said:
        smaller = grown.forget(texts=["oak elm ash", "owl", "cod"])
    assert pairs(smaller) == pairs(model) + Counter([("Oak elm ash!", "tree")])
    messages = " ".join(str(own.message) for own in said)
    for part in ("lacks 1 of the 3 texts", "keeps 1 text much like", "no text of 'bird' is left"):
        assert part in messages


def test_a_class_that_loses_its_trained_rows_trains_on_its_held_out_ones(vector_model):
    state = vector_model._state
    gone = state.examples.embeddings[~state.examples.held_out & (state.example_targets == 0)]
    smaller = vector_model.forget(texts=gone)
    assert smaller.info()["per_class"]["0"]["rows"] == 5
    assert smaller.detect(np.eye(12)[:1], "knn").nearest.tolist() == ["0"]


def test_a_purged_text_leaves_no_trace(saved, model):
    secret = "oak yew 4111 1111"
    run("accommodate", write_csv("one.csv", [secret], ["fruit"]))
    detected("test.csv", "--method", "knn")
    rows = jnovelty.load(saved)._state.examples
    traces = [secret.encode(), rows.ids[-1].tobytes(), rows.copies[-1].tobytes()]
    traces.append(rows.embeddings[-1].tobytes())

    def found():
        files = contents(saved) | contents(os.environ["JNOVELTY_CACHE"])
        return [any(trace in data for data, _ in files.values()) for trace in traces]

    assert "repeat this with --purge" in run("forget", "--texts", "-", stdin=secret).stderr
    assert all(found())
    run("forget", "--texts", "one.csv", "--purge")
    assert not any(found())
    assert not contents(os.environ["JNOVELTY_CACHE"])
    purged = jnovelty.load(saved)
    np.testing.assert_array_equal(parameters(purged), parameters(model))
    np.testing.assert_array_equal(purged.detect(TEST[0]).score, model.detect(TEST[0]).score)
    purged.rename("fruit", "zest").save(saved)  # one purge does not make the next change one
    assert reported("info")["versions"] == [4, 5]


def test_purging_a_text_trains_tuned_layers_afresh(tuned):
    tuned.save("model")
    taught = tuned.accommodate(["oak yew"], ["fruit"], "sampled")
    taught.forget(texts=["oak yew"], purge=True).rename("fruit", "zest").save("model")
    assert reported("info", "--model", "model")["versions"] == [2]
    np.testing.assert_allclose(parameters(jnovelty.load("model")), parameters(tuned), atol=1e-6)
    with pytest.warns(JnoveltyWarning, match="keeps a trace"):
        tuned.forget(["fruit"], purge=True)


def test_reading_an_earlier_version(saved):
    commands = [
        ["detect", "test.csv"],
        ["evaluate", "test.csv"],
        ["discover", "test.csv"],
        ["rows"],
    ]
    first = [run(*command).stdout for command in commands]
    run("accommodate", "new.csv")
    assert [run(*command, "--model-version", 1).stdout for command in commands] == first
    info = reported("info", "--model-version", 1)
    assert (info["version"], info["versions"], info["classes"]) == (1, [1, 2], toy.OLD)
    assert jnovelty.load(saved, version=1).classes == tuple(toy.OLD)


def test_comparing_versions(saved):
    run("accommodate", write_csv("new.csv", *toy.texts(["tree"], 40)))
    before, after = (
        np.array([row["prediction"] for row in detected("test.csv", "--model-version", version)])
        for version in (1, 2)
    )
    found = reported("compare", "test.csv", "--output", "changes.csv")
    changed = np.flatnonzero(before != after).tolist()
    assert [change["row"] for change in found["changes"]] == changed
    fixed, broken = (
        int(np.sum((right == TEST[1]) & (wrong != TEST[1])))
        for right, wrong in ((after, before), (before, after))
    )
    assert (found["fixed"], found["broken"], found["better"]) == (fixed, broken, "after")
    assert found["p_value"] == pytest.approx(stats.binomtest(fixed, fixed + broken).pvalue)
    assert found["after"]["accuracy"] == np.mean(after == TEST[1])
    with open("changes.csv", newline="", encoding="utf-8-sig") as file:
        written = [(row["text"], row["after"] or None) for row in csv.DictReader(file)]
    assert written == [(TEST[0][row], after[row]) for row in changed]
    backwards = run("compare", "test.csv", "--model-version", 1, "--against", saved).stdout
    assert "worse than" in backwards
    assert "(novel)" in backwards
    assert "better" not in json.loads(run("compare", "-", "--json", stdin="oak elm").stdout)


def test_a_model_ties_with_itself_and_other_kinds_do_not_compare(model, vector_model):
    found = model.compare(iter(TEST[0]), TEST[1], against=model)
    assert (found["changed"], found["better"], found["p_value"]) == (0, None, 1)
    with pytest.raises(InputError, match="trained on vectors"):
        model.compare(TEST[0], against=vector_model)


def test_near_copies_are_named_in_any_class_and_a_mistyped_purge_is_refused(model):
    secret = "oak elm ash fir yew owl"
    grown = model.accommodate([secret, f"{secret} cod"], ["fruit", "metal"])
    with pytest.warns(JnoveltyWarning, match="keeps 1 text much like"):
        grown.forget(texts=[secret])
    with pytest.raises(InputError, match="none of these texts"):
        grown.forget(texts=[f"{secret}!"], purge=True)


def test_a_purge_also_deletes_the_model_that_it_overwrites(saved, tuned):
    tuned.forget(["fruit"], purge=True).save(saved, overwrite=True)
    assert reported("info")["versions"] == [2]


def test_one_changed_line_corrects_a_repeated_text(config):
    model = jnovelty.train([*TEXTS, "oak", "oak"], [*LABELS, "fruit", "fruit"], config=config)
    mended = model.accommodate(["oak", "oak"], ["fruit", "metal"])
    assert pairs(mended) - pairs(model) == {("oak", "metal"): 2}
    assert pairs(model) - pairs(mended) == {("oak", "fruit"): 2}
