"""What a person labelled is never lost: `rollback`, kept versions and rescue files."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import record_history
import released
import toy
from helpers import contents, refused, reported, run, write_csv

import jnovelty
from jnovelty import JnoveltyWarning
from jnovelty.store import folder

AUDIT = toy.texts([*toy.OLD, "bird"], 8, seed=2)


@pytest.fixture
def three_kept(monkeypatch):
    monkeypatch.setattr(folder, "KEPT_VERSIONS", 3)


def rows_in(path="jnovelty-model"):
    return Counter((row["text"], row["label"], row["role"]) for row in jnovelty.load(path).rows())


def rescued(path="jnovelty-model"):
    files = Path(path).glob("rescued/*.jsonl")
    rows = (json.loads(line) for file in files for line in file.read_text().splitlines())
    return Counter((row["text"], row["label"], row["role"]) for row in rows)


def as_rows(texts, labels, role):
    return Counter((text, label, role) for text, label in zip(texts, labels, strict=True))


def push_out_old_versions():
    """Save three versions that change no row."""
    return "".join(run("calibrate", "--false-alarm-rate", rate).stderr for rate in (0.2, 0.3, 0.4))


def test_rollback_moves_the_pointer_and_deletes_nothing(saved):
    run("accommodate", "new.csv")
    before = contents(saved / "versions")
    run("rollback")
    assert contents(saved / "versions") == before
    run("rename", "fruit", "zest")
    info = reported("info")
    assert (info["version"], info["versions"]) == (3, [1, 2, 3])
    assert [version["made_from"] for version in info["kept_versions"]] == [None, 1, 1]
    assert "3 (current)" in run("info").stdout
    assert reported("compare", "test.csv")["models"]["before"]["version"] == 1
    run("rollback")
    assert reported("info")["version"] == 1
    run("rollback", "--to", 2)
    assert jnovelty.load(saved).classes[-1] == "tree"
    jnovelty.load(saved).rename("tree", "wood").save(saved)
    assert "no version 9. It keeps 1, 2, 3, 4" in refused("rollback", "--to", 9)


def test_the_version_that_a_change_was_made_from_is_kept(saved, three_kept):
    run("accommodate", "new.csv")
    run("rename", "tree", "wood")
    run("rollback", "--to", 1)
    run("forget", "fruit")
    assert reported("info")["versions"] == [1, 3, 4]
    run("rollback")
    assert reported("info")["classes"] == toy.OLD


def test_rolled_back_labels_are_rescued_and_can_be_learned_again(saved, three_kept):
    run("accommodate", "new.csv")
    run("calibrate", write_csv("audit.csv", *AUDIT))
    with_all = rows_in()
    run("rollback", "--to", 1)
    said = push_out_old_versions()
    assert rescued() == with_all - rows_in()
    assert len(reported("info")["rescue_files"]) == 2
    for path in sorted(saved.glob("rescued/*")):
        assert str(path) in said
        run("accommodate", path)
    assert rows_in() == with_all


def test_a_rescue_follows_renames_and_leaves_what_was_withdrawn(saved, three_kept):
    texts = toy.texts(toy.OLD, 40)[0]
    run("accommodate", write_csv("more.csv", ["apple oak"], ["fruit"]))
    run("rename", "metal", "sport", "--merge")
    run("rollback", "--to", 1)
    changed = jnovelty.load(saved).rename("fruit", "zest").accommodate(texts[:1], ["metal"])
    changed.forget(texts=texts[1:2]).save(saved)
    push_out_old_versions()
    assert rescued() == {("apple oak", "zest", "feedback"): 1}


def test_plain_changes_need_no_rescue(saved, three_kept):
    run("calibrate", write_csv("audit.csv", *AUDIT))
    run("forget", "--texts", "-", stdin=AUDIT[0][0])
    run("forget", "fruit")
    run("forget", "fruit")
    push_out_old_versions()
    assert not (saved / "rescued").exists()


def test_the_novel_rows_of_a_replaced_audit_are_rescued(saved, three_kept):
    run("calibrate", write_csv("audit.csv", *AUDIT))
    run("calibrate", "test.csv", "--replace")
    push_out_old_versions()
    assert rescued() == as_rows(AUDIT[0][24:], AUDIT[1][24:], "audit")


def test_a_purged_class_leaves_the_rescue_files_too(saved):
    run(
        "accommodate",
        write_csv("more.csv", ["apple oak", "tin owl", "yew"], [*toy.OLD[:2], "tree"]),
    )
    run("rollback")
    assert "rescued" in run("forget", "sport", "--purge").stderr
    run("rename", "fruit", "zest")
    run("accommodate", write_csv("birds.csv", *toy.texts(["bird"], 3)))
    run("forget", "zest", "tree", "--purge")
    assert rescued() == {("tin owl", "metal", "feedback"): 1}


def test_a_damaged_rescue_file_stops_a_purge(saved):
    (saved / "rescued").mkdir()
    (saved / "rescued/version-9.jsonl").write_text('{"text": "apple')
    assert "rescue file is damaged" in refused("forget", "fruit", "--purge")
    assert reported("info")["versions"] == [1]


def test_vectors_are_rescued_too(vector_model):
    vectors, labels = toy.blobs([7], 4)
    vector_model.save("model")
    vector_model.accommodate(vectors, labels).save("model")
    run("rollback", "--model", "model")
    with pytest.warns(JnoveltyWarning, match="4 labels"):
        jnovelty.load("model").forget([0], purge=True).save("model")
    jnovelty.load("model").forget(texts=vectors[:1], purge=True).save("model")
    run("accommodate", "model/rescued/version-2.npz", "--model", "model")
    assert jnovelty.load("model").info()["per_class"]["7"]["rows"] == 3


def test_overwriting_a_damaged_pointer_keeps_the_versions(saved):
    run("accommodate", "new.csv")
    (saved / "jnovelty-model.json").write_text("")
    run("train", "old.csv", "--config", "quick.yaml", "--overwrite")
    run("rollback")
    assert jnovelty.load(saved).classes[-1] == "tree"


def test_compare_follows_renames(saved):
    run("rename", "fruit", "zest")
    run("rename", "metal", "fruit")
    for direction in (["--against-version", 1], ["--model-version", 1, "--against-version", 3]):
        found = reported("compare", "test.csv", *direction)
        assert (found["changed"], found["fixed"], found["broken"]) == (0, 0, 0)
    first, renamed = jnovelty.load(saved, version=1), jnovelty.load(saved, version=2)
    found = renamed.compare(*toy.texts(toy.OLD, 10, seed=1), against=first)
    assert (
        found["before"]
        == found["after"]
        == first.compare(*toy.texts(toy.OLD, 10, seed=1), against=first)["after"]
    )


@pytest.mark.parametrize(
    "archive", sorted(released.FIXTURES.glob("history-*.zip")), ids=lambda path: path.stem
)
def test_a_released_folder_with_several_versions_opens_whole(archive):
    shutil.unpack_archive(archive)
    recorded = json.loads(Path("versions.json").read_text())
    assert reported("info", "--model", "model")["versions"] == list(map(int, recorded))
    for version, expected in recorded.items():
        run("rollback", "--model", "model", "--to", version)
        model = jnovelty.load("model")
        assert model.rows() == expected["rows"]
        found = released.answers(model, record_history.PROBES)["kernel"]
        np.testing.assert_allclose(
            found["score"], expected["answers"]["kernel"]["score"], atol=1e-4
        )
        assert found["prediction"] == expected["answers"]["kernel"]["prediction"]

    # Its two audits were stored as one, and each can still be given again.
    before = rows_in("model")
    run("calibrate", write_csv("audit.csv", *record_history.SECOND_AUDIT), "--model", "model")
    assert rows_in("model") == before
    # Only the overwritten model has labels that no one asked to forget.
    run("forget", "--traffic", "--purge", "--model", "model")
    assert rescued("model") == as_rows(*toy.texts(["fish", "bird"], 6), "train")


def test_ask_does_not_replace_answers_that_it_cannot_read(saved):
    answers = "text,label\noak café,tree\n".encode("cp1252")
    Path("questions.csv").write_bytes(answers)
    assert "may hold labels" in refused("ask", "test.csv", "--output", "questions.csv")
    assert Path("questions.csv").read_bytes() == answers


def test_a_purged_class_takes_no_other_class_that_has_its_old_name(saved):
    run("rename", "fruit", "food")
    run("accommodate", write_csv("more.csv", ["oak elm"], ["fruit"]))
    run("rollback")
    run("forget", "food", "--purge")
    assert rescued() == {("oak elm", "fruit", "feedback"): 1}


def test_rescue_files_follow_renames_both_ways(saved):
    run("accommodate", write_csv("more.csv", ["oak elm"], ["metal"]))
    run("rollback")
    run("forget", "--traffic", "--purge")
    run("rename", "metal", "ore")
    assert rescued() == {("oak elm", "ore", "feedback"): 1}
    run("rollback")
    assert rescued() == {("oak elm", "metal", "feedback"): 1}


def test_a_rescued_audit_keeps_its_draws_of_common_texts(saved):
    for texts, labels in (AUDIT, toy.texts(toy.OLD, 8, seed=3)):
        run("calibrate", write_csv("audit.csv", [*texts, *["tin"] * 3], [*labels, *["metal"] * 3]))
    with_both = rows_in()
    run("rollback")
    run("forget", "--traffic", "--purge")
    run("accommodate", saved / "rescued/version-3.jsonl")
    assert rows_in() == with_both
