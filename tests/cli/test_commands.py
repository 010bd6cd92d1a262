import os
import pty
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import (
    MINILM,
    contents,
    detected,
    from_hub,
    python,
    refused,
    reported,
    run,
    start,
    write_csv,
)

import jnovelty
from jnovelty.cli import options
from jnovelty.core.config import STRATEGIES
from jnovelty.detectors import DETECTORS
from jnovelty.encoders import text
from jnovelty.tables import spool

FIELDS = ["prediction", "novel", "nearest", "score", "p_value", "truncated"]
FIELDS += ["probability", "labels", "partly_novel"]


@pytest.mark.slow
def test_three_commands_in_an_empty_folder():
    from_hub(MINILM)
    assert "bundled sample" in run("train").stderr
    found = detected("--method", "mahdist")
    assert len(found) == 160
    assert any(row["novel"] for row in found)
    result = run("accommodate", "--strategy", "sampled")
    assert "4 new classes" in result.stdout
    assert "--tune-layers" in result.stderr
    assert reported("evaluate")["closed_set_accuracy"] > 0.8


def test_demo():
    from_hub(MINILM)
    assert "Accepted and right" in run("demo").stdout
    assert not contents(".")


def test_the_sample_is_only_for_a_model_trained_on_it(saved):
    for command in ("detect", "accommodate", "evaluate"):
        assert "not trained on the sample" in refused(command)


def test_the_loop(files):
    run(
        "train",
        "old.csv",
        "--config",
        "quick.yaml",
        "--method",
        "knn",
        "--method",
        "energy",
        "--seed",
        3,
    )
    info = reported("info")
    assert (info["format"], info["methods"], info["config"]["seed"]) == (3, ["knn", "energy"], 3)
    found = detected("test.csv")
    assert list(found[0]) == ["text", "label", *FIELDS]
    assert [row["text"] for row in found] == toy.texts([*toy.OLD, "tree"], 10, seed=1)[0]
    assert [row["prediction"] for row in found[30:]] == [None] * 10
    assert reported("evaluate", "test.csv")["auroc"] == 1

    report = reported("accommodate", "new.csv", "--max-drop", 0.01)
    assert (report["added"], report["version"]) == (["tree"], 2)
    assert report["old_class_accuracy"]["knn"] == {"before": 1, "after": 1, "rows": 12}
    assert reported("evaluate", "test.csv")["auroc"] is None
    assert "undefined" in run("evaluate", "test.csv").stdout
    run("forget", "fruit")
    assert "forget 'fruit'" in run("info").stdout
    run("rollback")
    run("rollback")
    assert detected("test.csv") == found


def test_too_large_a_drop_keeps_the_model(saved):
    before = contents(saved / "versions")
    write_csv("clash.csv", toy.texts(["fruit"], 40, seed=1)[0], ["produce"] * 40)
    assert "would fall" in refused("accommodate", "clash.csv", "--max-drop", 0.05)
    assert contents(saved / "versions") == before


def test_vectors_in_place_of_texts(files):
    for name, (vectors, labels) in {
        "old": toy.blobs(range(3), 20),
        "new": toy.blobs([3], 9),
        "test": toy.blobs(range(4), 9, 1),
    }.items():
        np.savez(name, embeddings=vectors, labels=labels, id=np.arange(len(labels)) + 100)
    run("train", "old.npz", "--config", "quick.yaml", "--validation", "test.npz")
    assert reported("info")["calibration_rows"] == {"kernel": 27}
    last = detected("test.npz", "--explain")[-1]
    assert (last["row"], last["label"], last["id"], last["novel"]) == (35, 3, 135, True)
    run("accommodate", "new.npz", "--strategy", "sampled")
    assert detected("test.npz")[-1]["nearest"] == "3"
    assert "test.csv holds texts" in refused("detect", "test.csv")


def test_budget_across_chunks(saved, model, monkeypatch):
    monkeypatch.setattr(spool, "CHUNK_ROWS", 7)
    expected = model.detect(toy.texts([*toy.OLD, "tree"], 10, seed=1)[0], budget=13)
    assert [row["novel"] for row in detected("test.csv", "--budget", 13)] == expected.novel.tolist()
    assert detected("-", "--budget", 3, stdin="") == []


@pytest.mark.slow
def test_memory_does_not_grow_with_the_input(saved, monkeypatch):
    monkeypatch.setattr(spool, "CHUNK_ROWS", 250)
    peaks = []
    for rows in (1000, 1000, 8000):  # the first compiles
        write_csv("in.csv", ["iron zinc"] * rows, ["x" * 1000] * rows)
        tracemalloc.start()
        run("detect", "in.csv", "--budget", 5, "--output", "out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 1e6  # the extra rows hold 7 MB


def test_a_bad_last_row_is_found_before_any_encoding(saved, monkeypatch):
    monkeypatch.setattr(text, "embed", None)
    Path("in.txt").write_text("iron\n" * 5000 + "a" * 1_000_001)
    assert "in.txt, row 5001" in refused("detect", "in.txt")


def test_lookalike_labels_are_named(saved):
    write_csv("in.csv", ["apple", "pear"], ["Fruit", "fruit "])
    for command in ("evaluate", "accommodate"):
        assert "'Fruit', 'fruit', 'fruit ' differ only" in run(command, "in.csv").stderr


def test_labels_with_differently_stored_accents_are_named():
    with pytest.warns(jnovelty.JnoveltyWarning, match="Unicode form"):
        jnovelty.train(np.eye(2), ["caf\u00e9", "cafe\u0301"], config=toy.QUICK)


def test_whole_numbers_that_became_floats(vector_model):
    vectors, labels = toy.blobs(range(4), 3, seed=1)
    assert vector_model.evaluate(vectors, labels.astype(float))["closed_set_accuracy"] == 1
    with pytest.warns(jnovelty.JnoveltyWarning, match=r"'3', '3\.0' differ only"):
        vector_model.evaluate(vectors, labels.astype(float).astype(str))


def test_a_label_that_the_output_encoding_lacks(vector_model):
    vector_model.accommodate(np.eye(12)[[9]], ["日本"]).save("jnovelty-model")
    assert "\\u65e5" in python("-m", "jnovelty", "info", PYTHONIOENCODING="cp1252")


def test_a_terminal_gets_a_table_that_obeys_no_text(saved):
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "jnovelty",
        "detect",
        "--explain",
        "--text",
        "[red]iron[/] \x1b[2J :smile:",
    ]
    subprocess.run(command, stdout=theirs, check=True, env=os.environ | {"COLUMNS": "200"})
    shown = os.read(ours, 65536).decode()
    assert "[red]iron[/] \\x1b[2J :smile:" in shown
    assert "\x1b[2J" not in shown
    assert "p_value" in shown
    assert shown.count("away)") == 3


def test_a_closed_pipe_is_no_error(saved):
    Path("in.txt").write_text("iron\n" * 3000)
    with start("-m", "jnovelty", "detect", "in.txt") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == ""


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("detect test.csv --method magic", "Choose from: kernel"),
        ("detect test.csv --text a", "not both"),
        ("detect test.csv --budget 1 --false-alarm-rate 0.1", "not both"),
        ("detect test.csv --false-alarm-rate 10", "between 0 and 1"),
        ("detect test.csv --encoding klingon", "unknown encoding"),
        ("detect absent.csv", "does not exist"),
        ("detect test.csv --model absent", "no model in absent"),
        ("train old.csv --model m --tune-layers some", "or 'all'"),
        ("train old.csv --model m --config absent", "default, fast, joint, multilingual, paper"),
        ("train old.csv --model m --label-column text", "the same column"),
    ],
)
def test_wrong_use(saved, command, message):
    assert message in refused(*command.split())


def test_help_lists_every_detector_and_loads_nothing_slow():
    assert options.METHODS.replace(" or ", ", ").split(", ") == list(DETECTORS)
    assert options.STRATEGIES == STRATEGIES
    script = (
        "import sys; from jnovelty.cli import main\n"
        "for name in main.commands: main([name, '--help'], standalone_mode=False)\n"
        "main(['benchmark', 'novelty-task', '--help'], standalone_mode=False)\n"
        "print(any(name in sys.modules for name in ('jax', 'numpy', 'tqdm')))"
    )
    assert python("-c", script).endswith("False\n")
    assert "accommodate" in python(Path(__file__).parents[2] / "cli.py", "--help")
