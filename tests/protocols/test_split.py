import gzip
import json
import tracemalloc
from collections import Counter
from pathlib import Path

import pytest
from helpers import contents, refused, run, write_csv

from jnovelty.core.config import task_setting
from jnovelty.protocols.novelty_task.split import PARTS, Setting, quotas
from jnovelty.tables import spool

SMALL = [
    "--known",
    3,
    "--novel",
    2,
    "--train-rows",
    8,
    "--detection-rows",
    4,
    "--accommodation-rows",
    2,
]


def table(sizes):
    return [(f"text {row} by {name}", name) for name, size in sizes.items() for row in range(size)]


def write(rows):
    return write_csv("in.csv", *zip(*rows, strict=True))


def read(folder="novelty-task"):
    parts = {
        name: [json.loads(line) for line in Path(folder, f"{name}.jsonl").read_text().splitlines()]
        for name in PARTS
    }
    return parts, json.loads(Path(folder, "split.json").read_text())


def sizes(rows):
    return Counter(row["label"] for row in rows)


def test_parts_have_the_rows_asked_for_even_when_the_table_barely_suffices():
    rows = table({"a": 14, "b": 14, "c": 14, "d": 6, "01": 6, "too small": 5})
    run("split", write(rows), *SMALL)
    parts, facts = read()
    assert (facts["known"], facts["novel"]) == (["a", "b", "c"], ["01", "d"])
    assert sizes(parts["train"]) == dict.fromkeys("abc", 8)
    assert sizes(parts["detection"]) == dict.fromkeys([*"abcd", "01"], 4)
    assert sizes(parts["accommodation"]) == dict.fromkeys([*"abcd", "01"], 2)
    assert sorted((row["text"], row["label"]) for part in parts.values() for row in part) == sorted(
        rows[:-5]
    )
    labels = [row["label"] for row in parts["train"]]
    assert labels != sorted(labels, key=labels.index)


def test_no_text_is_in_two_parts_and_only_the_seed_matters():
    rows = table(dict.fromkeys("abcdefgh", 16))
    rows += [(text.upper() + " ", label) for text, label in rows]
    rows += [("Five stars", label) for label in "abcdefgh"] + [("", "a"), ("no label", "")]
    assert "left out 138 rows" in run("split", write(rows), *SMALL).stderr
    texts = [row["text"].lower().strip() for part in read()[0].values() for row in part]
    assert len(set(texts)) == len(texts) == 54
    assert "five stars" not in texts

    run("split", write(rows[::-1]), *SMALL, "--output", "reversed")
    run("split", "in.csv", *SMALL, "--output", "other", "--seed", 1)
    assert read("reversed") == read()
    assert read("other")[1]["known"] != read()[1]["known"]


def test_imbalance():
    run("split", write(table(dict.fromkeys("abcde", 14))), *SMALL, "--imbalance", 4)
    parts, facts = read()
    assert sorted(sizes(parts["train"]).values()) == [2, 4, 8]
    assert sorted(sizes(parts["detection"])[name] for name in facts["novel"]) == [1, 4]
    assert set(sizes(parts["accommodation"]).values()) == {2}


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("base", [50_000, 20_000, 100_000]),
        ("detection-200", [50_000, 40_000, 100_000]),
        ("detection-500", [50_000, 100_000, 100_000]),
    ],
)
def test_the_papers_settings(name, rows):
    assert quotas(Setting(**task_setting(name))).sum(axis=0).tolist() == rows


def test_too_few_rows_says_what_the_table_supports():
    write(table({"a": 14, "b": 14, "c": 7, "d": 7, "e": 7}))
    before = contents(".")
    message = refused("split", "in.csv", *SMALL)
    assert "has 2 classes of 14 distinct texts or more, and the setting needs 3" in message
    assert "it supports 50% of the rows" in message
    assert "has 5 classes, and the setting needs 200" in refused("split", "in.csv")
    assert "1 or more" in refused("split", "in.csv", "--imbalance", "nan")
    assert "exists already" in refused("split", "in.csv", "--output", ".")
    assert contents(".") == before
    assert list(Path().iterdir()) == [Path("in.csv")]


def test_reviews_are_split_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(spool, "CHUNK_ROWS", 100)
    with gzip.open("reviews.json.gz", "wt") as file:
        for text, name in table(dict.fromkeys("abcde", 14) | {f"A{i}": 1 for i in range(20_000)}):
            print(
                json.dumps({"reviewerID": name, "reviewText": text + " x" * 250, "overall": 5.0}),
                file=file,
            )
    command = ["split", "reviews.json.gz", *SMALL]
    assert "--text-column" in refused(*command)
    tracemalloc.start()
    run(*command, "--text-column", "reviewText", "--label-column", "reviewerID")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sorted(sizes(read()[0]["detection"])) == list("abcde")
    assert peak < 1e6  # the texts hold 10 MB
