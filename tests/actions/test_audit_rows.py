"""An audit stays a fair sample: through repeats, `forget`, and the file of `rows`."""

import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import refused, reported, run

import jnovelty
from jnovelty import InputError

TEXTS, LABELS = toy.texts([*toy.OLD, "tree"], 10, seed=2)


def rows_of(model, role):
    return Counter((row["text"], row["label"]) for row in model.rows() if row["role"] == role)


def pairs(texts, labels):
    return Counter(zip(texts, labels, strict=True))


@pytest.fixture(scope="module")
def audited(model):
    return model.calibrate([*TEXTS, *["apple"] * 5], [*LABELS, *["fruit"] * 5])


def test_forgetting_an_out_of_scope_label_keeps_its_audit_rows(model):
    marked = model.accommodate(*toy.texts(["tree"], 5), out_of_scope="tree").calibrate(
        TEXTS, LABELS
    )
    forgotten = marked.forget(["tree"])
    assert rows_of(forgotten, "audit") == pairs(TEXTS, LABELS)
    assert forgotten.info()["out_of_scope_rows"] == 0
    assert forgotten.calibrate(false_alarm_rate=0.2).info()["history"][-1]["audit_novel"] == 10


def test_another_draw_adds_all_its_rows(audited):
    texts, labels = toy.texts(toy.OLD, 10, seed=3)
    second = [*texts, *["apple"] * 5, TEXTS[0]], [*labels, *["fruit"] * 6]
    assert rows_of(audited.calibrate(*second), "audit") == rows_of(audited, "audit") + pairs(
        *second
    )


def test_draws_from_traffic_of_a_few_texts_are_told_apart(model):
    rng, drawn = np.random.default_rng(0), 0
    for _ in range(4):
        chosen = rng.integers(len(TEXTS), size=150)
        model, drawn = model.calibrate(np.take(TEXTS, chosen), np.take(LABELS, chosen)), drawn + 150
    assert model.info()["audit_rows"] == drawn


@pytest.mark.parametrize("replace", [False, True])
def test_a_corrected_or_extended_audit_replaces_the_first(replace, audited):
    more = toy.texts(toy.OLD, 30, seed=4)
    texts = [*more[0], *["apple"] * 6, *TEXTS[1:]]
    labels = [*more[1], *["fruit"] * 6, "metal", *LABELS[2:]]
    again = audited.calibrate(texts, labels, replace=replace)
    assert rows_of(again, "audit") == pairs(texts, labels)
    assert not rows_of(again, "feedback")


def test_a_repeat_replaces_only_its_own_audit_also_once_retired(audited):
    second = toy.texts(toy.OLD, 10, seed=3)
    first = list(zip(*rows_of(audited, "audit").elements(), strict=True))
    both = audited.calibrate(*second)
    assert rows_of(both.calibrate(*first), "audit") == rows_of(both, "audit")
    back = audited.calibrate(*second, replace=True).calibrate(*first, replace=True)
    assert rows_of(back, "audit") == pairs(*first)
    assert rows_of(back, "feedback") == pairs(*second)


def test_an_excerpt_corrects_its_rows(audited):
    corrected = audited.calibrate(TEXTS[:2], ["metal"] * 2)
    assert rows_of(corrected, "audit") - rows_of(audited, "audit") == pairs(
        TEXTS[:2], ["metal"] * 2
    )
    assert corrected.info()["audit_rows"] == 45


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx", "rows.jsonl", "rows.parquet"])
def test_the_file_of_rows_comes_back_with_its_roles(name, audited):
    before = audited.adapt(toy.texts(toy.TOPICS, 40, seed=5)[0], force=True)
    before.save("jnovelty-model")
    run("rows", "--output", name)
    assert "left out" not in run("accommodate", name).stderr
    assert jnovelty.load("jnovelty-model").rows() == before.rows()


def test_edited_lines_correct_their_rows_and_added_ones_are_feedback(audited):
    audited.save("jnovelty-model")
    lines = audited.rows()
    audit = [line for line in lines if line["role"] == "audit"]
    novel = next(line for line in audit if line["label"] == "tree")
    known = next(line for line in audit if line["text"] == TEXTS[0])
    lines[0]["label"], novel["label"], known["label"] = "bird", "metal", "fish"
    with open("rows.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, ["role", "label", "text", "id"])
        writer.writeheader()
        writer.writerows([*lines, {"text": "owl hawk", "label": "bird"}])
    report = reported("accommodate", "rows.csv")
    assert (report["added"], report["corrected"]) == (["bird"], 3)
    changed = jnovelty.load("jnovelty-model")
    assert rows_of(changed, "audit") == Counter((line["text"], line["label"]) for line in audit)
    assert rows_of(changed, "feedback") == {("owl hawk", "bird"): 1}


def test_python_takes_the_roles_too(audited):
    texts, labels, roles = zip(*([*row.values()][1:] for row in audited.rows()), strict=True)
    assert audited.accommodate(texts, labels, roles=roles).rows() == audited.rows()
    with pytest.raises(InputError, match="one role for each"):
        audited.accommodate(texts, labels, roles=["agent"] * len(texts))


def test_a_users_own_role_column_means_nothing(saved):
    Path("chat.csv").write_text("id,text,label,role\n1,oak elm,tree,audit\n2,fir yew,tree,train\n")
    assert reported("accommodate", "chat.csv")["added"] == ["tree"]
    assert rows_of(jnovelty.load(saved), "feedback").total() == 2


def test_calibrate_and_train_read_the_roles_too(audited, files):
    audited.save("jnovelty-model")
    run("rows", "--output", "rows.csv")
    assert "left out 120 rows" in run("calibrate", "rows.csv").stderr
    run("train", "rows.csv", "--config", "quick.yaml", "--model", "new")
    for path in ("jnovelty-model", "new"):
        model = jnovelty.load(path)
        assert (model.classes, rows_of(model, "audit")) == (
            audited.classes,
            rows_of(audited, "audit"),
        )
    run("rows", "--doubtful", "--output", "doubtful.csv")
    assert "no audit" in refused("calibrate", "doubtful.csv")


def test_an_older_file_undoes_no_correction_and_no_rename(audited):
    first = list(zip(*rows_of(audited, "audit").elements(), strict=True))
    changed = audited.accommodate(TEXTS[:1], ["metal"]).rename("sport", "game")
    changed.forget(texts=toy.texts(toy.OLD, 40)[0][:1], purge=True).save("model")
    again = jnovelty.load("model").calibrate(*first)
    assert rows_of(again, "audit") == rows_of(changed, "audit")


def test_an_unedited_line_leaves_the_audits_label_of_its_text_alone(model):
    taught = toy.texts(toy.OLD, 40)[0][0]
    disputed = model.calibrate([*TEXTS, taught], [*LABELS, "tree"])
    disputed.save("jnovelty-model")
    run("rows", "--doubtful", "--output", "doubtful.csv")
    assert reported("accommodate", "doubtful.csv")["corrected"] == 0


def test_audits_that_come_again_in_one_file_stay_apart(audited):
    texts, labels = toy.texts(toy.OLD, 10, seed=3)
    second = [*texts, *["apple"] * 3], [*labels, *["fruit"] * 3]
    both = audited.calibrate(*second)
    joined = list(zip(*rows_of(both, "audit").elements(), strict=True))
    for model in (both.calibrate(*joined), audited.calibrate(*joined, replace=True)):
        assert rows_of(model.calibrate(*second), "audit") == rows_of(both, "audit")
