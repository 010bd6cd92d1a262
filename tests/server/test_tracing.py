"""A request's `fields` come back, stay with its answer in the capture, and can erase it there."""

import csv
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pytest
import toy
from helpers import refused, reported, run, write_table
from prometheus_client.parser import text_string_to_metric_families
from released_capture import (
    DECISION,
    FOLDER,
    FORMATS,
    ODD_FIELDS,
    TEXTS,
    TRACED_FIELDS,
    TRACED_FOLDER,
)
from serving import serving, until

import jnovelty
from jnovelty import InputError
from jnovelty.server.detect import class_counts
from jnovelty.server.detect.capture import SIZE, Capture
from jnovelty.server.detect.capture_file import CaptureFile
from jnovelty.server.detect.capture_rows import Decision
from jnovelty.store import known_captures

KEY = {"Authorization": "Bearer sesame"}
ODD_CLASS = '=a "b"\\\n} 1'


def stored(path):
    return CaptureFile(Path(path), SIZE).read()


def captured():
    return [json.loads(line) for line in Path("traffic.jsonl").read_text().splitlines()]


def write_capture(path, texts, fields):
    capture = Capture(Path(path))
    capture.add(texts, [DECISION] * len(texts), fields)
    capture.save()


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracing") / "export"
    model.rename("metal", ODD_CLASS).export(folder)
    with serving(folder, JNOVELTY_API_KEY="sesame") as running:
        yield running


def test_fields_come_back_as_they_were_sent_and_change_no_answer(server):
    texts = ["apple pear plum", "owl hawk"]
    plain = server.request("/detect", {"texts": texts}, **KEY)[1]["results"]
    body = {"texts": texts, "fields": [ODD_FIELDS, {}]}
    results = server.request("/detect", body, **KEY)[1]["results"]
    assert [result.pop("fields") for result in results] == [ODD_FIELDS, {}]
    assert results == plain


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ([], "0 objects for 1 text"),
        ({"id": 1}, "valid list"),
        (["T-1"], "valid dictionary"),
        ([{"tags": ["secret"]}], "a list or an object in 'tags'"),
        ([{"id": float("nan")}], "not finite"),
        ([{"id": "\ud800"}], "lone surrogate"),
        ([{"\ud800": 1}], "printable"),
        ([{" ": 1}], "1 to 64"),
        ([{"n" * 65: 1}], "1 to 64"),
        ([{"id": 1, "ID": 2}], "differ only in case"),
        ([dict.fromkeys(map(str, range(21)), 1)], "21 fields, and may have 20"),
        ([{"id": "secret" * 332}], "2,001 bytes as JSON, and may have 2,000"),
    ],
)
def test_fields_past_the_limits_are_refused(server, fields, words):
    status, answer, _ = server.request("/detect", {"texts": ["apple"], "fields": fields}, **KEY)
    assert status == 422
    assert words in answer["detail"]
    assert "secret" not in answer["detail"] + server.log.read_text()


def counts_by_class(text):
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    return {
        (sample.labels["outcome"], sample.labels["class"]): sample.value
        for sample in samples
        if sample.name == "jnovelty_class_texts_total"
    }


def test_only_a_caller_with_the_key_gets_the_counts_by_class(server):
    before = counts_by_class(server.request("/metrics", **KEY)[1])
    texts = [*toy.texts(["metal"], 2)[0], "owl hawk", ""]
    server.request("/detect", {"texts": texts, "false_alarm_rate": 0.02}, **KEY)
    after = counts_by_class(server.request("/metrics", **KEY)[1])
    assert {series: after[series] - before[series] for series in after} == {
        ("routed", ODD_CLASS): 2,
        ("routed", "fruit"): 0,
        ("routed", "sport"): 0,
        ("routed", ""): 0,
        ("novel", ""): 2,
        ("doubtful", ""): 0,
    }
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        status, text, _ = server.request("/metrics", **headers)
        assert (status, "jnovelty_texts_total" in text, "fruit" in text) == (200, True, False)


def test_the_series_are_bounded_and_follow_the_served_classes(monkeypatch):
    def answer(*predictions):
        counts.add([{"prediction": name, "novel": False} for name in predictions])
        [family] = counts.collect()
        return {tuple(s.labels.values()): s.value for s in family.samples if s.value}

    monkeypatch.setattr(class_counts, "MOST_CLASSES", 2)
    served = SimpleNamespace(classes=("a", "b", "c", "d"))
    counts = class_counts.ClassCounts(lambda: served.classes)
    rest = {("routed", ""): 2, ("doubtful", ""): 1}
    assert answer("c", "a", "c", "b", "d", None) == {("routed", "c"): 2, ("routed", "a"): 1} | rest
    served.classes = ("b", "c", "d")
    assert answer("d") == {("routed", "c"): 2, ("routed", "d"): 1} | rest


@pytest.mark.parametrize("extension", FORMATS)
def test_a_released_capture_takes_traced_rows_and_a_restart_reads_them_whole(extension):
    path = shutil.copy(FOLDER / f"traffic.{extension}", ".")
    released = stored(path)
    write_capture(path, ["=traced", "bare"], [ODD_FIELDS, {}])
    write_capture(path, ["later"], [{"id": 1}])
    rows = stored(path)
    assert [row.text for row in released] == TEXTS
    assert rows[: len(TEXTS)] == released
    assert [(row.text, row.decision, row.fields) for row in rows[len(TEXTS) :]] == [
        ("=traced", DECISION, ODD_FIELDS),
        ("bare", DECISION, {}),
        ("later", DECISION, {"id": 1}),
    ]


@pytest.mark.parametrize("extension", FORMATS)
def test_it_goes_on_from_a_released_capture_with_answers_and_fields(extension):
    path = shutil.copy(TRACED_FOLDER / f"traffic.{extension}", ".")
    write_capture(path, ["later"], [{"id": 1}])
    rows = stored(path)
    assert [row.text for row in rows] == [*TEXTS, "later"]
    assert [row.fields for row in rows] == [*TRACED_FIELDS, {"id": 1}]
    assert all(row.decision == DECISION for row in rows)


def test_no_cell_of_a_capture_is_a_formula():
    for name in ("traffic.csv", "traffic.xlsx"):
        write_capture(name, ["=1+1"], [{"=a": "=b"}])
    with open("traffic.csv", encoding="utf-8-sig") as file:
        [row] = csv.DictReader(file)
    assert (row["text"], row["served_prediction"]) == ("'=1+1", "'=cmd")
    assert json.loads(row["request_fields"]) == {"=a": "=b"}
    cells = openpyxl.load_workbook("traffic.xlsx").active[2]
    assert "f" not in {cell.data_type for cell in cells}


def test_a_running_server_traces_each_answer_and_erases_a_customer(saved):
    texts = ["apple pear plum xqone", "iron zinc gold", "golf judo"]
    fields = [{"Customer": 17, "ticket": "T-1"}, {"customer": "170"}, {}]
    with serving(saved, "--capture", "traffic.jsonl") as server:
        results = server.detect(texts, fields=fields)["results"]
        assert "fruit" in server.request("/metrics")[1]
        assert "fruit" not in server.request("/metrics", Host="example.org")[1]
        until(lambda: len(captured()) == 3)
        for row, result in zip(captured(), results, strict=True):
            assert (row["served_version"], row["request_fields"] or {}) == (1, result["fields"])
            for name in Decision.model_fields.keys() - {"version"}:
                assert row[f"served_{name}"] == result[name]

        assert "--force" in refused("forget", "--where", "customer=71", "--purge")
        said = run("forget", "--where", "customer=17", "--purge").stderr
        assert "traffic.jsonl has 1 request to erase" in said
        until(lambda: [row["text"] for row in captured()] == texts[1:])
        until(lambda: server.metric("model_version") == 2)
        server.detect(["plum grape", "tin lead"], fields=[{"customer": "17"}, {"customer": 18}])
        server.process.terminate()
        server.process.wait(30)
    assert [(row["text"], row["served_version"]) for row in captured()] == [
        (texts[1], 1),
        (texts[2], 1),
        ("tin lead", 2),
    ]


def test_force_reaches_the_capture_of_an_export_on_another_machine(saved):
    write_capture("traffic.jsonl", ["apple", "iron"], [{"customer": "quixote"}, {"customer": 2}])
    forget = "forget", "--where", "customer=quixote"
    assert "add --force" in refused(*forget, "--purge")
    assert "only goes with" in refused(*forget, "--force")
    run(*forget, "--purge", "--force")
    run(*forget, "--purge")  # a repeated request is no error
    run("export", "router")
    assert "quixote" not in Path("router/manifest.json").read_text()
    with serving("router", "--capture", "traffic.jsonl") as server:
        assert [row["text"] for row in captured()] == ["iron"]
        assert server.request("/info")[1]["erased_values"] == 1


def test_a_purge_knows_the_captures_of_its_own_exports_alone(saved, config):
    jnovelty.train(*toy.texts(toy.NEW, 10), config=config).export("other")
    run("export", "router")
    for name, customer in (("router", 1), ("other", 2)):
        write_capture(f"{name}.csv", ["apple xqone"], [{"customer": customer}])
        known_captures.note(Path(f"{name}.csv"), Path(name))
    known_captures.note(Path("gone.csv"), saved)
    # The model has learned the text, and keeps no column that would tell whose it is.
    model = jnovelty.load(saved).accommodate(["apple xqone"], ["fruit"])
    with pytest.raises(InputError, match="no row whose 'customer' is '2'"):
        model.forget(where={"customer": 2}, purge=True)
    with pytest.warns(jnovelty.JnoveltyWarning) as warned:
        erased = model.forget(where={"customer": 1}, purge=True)
    assert "keeps no column 'customer'" in str(warned[0].message)
    assert "also erased 1 row" in str(warned[1].message)
    assert [row["text"] for row in erased.rows()] == [row["text"] for row in model.rows()][:-1]


def test_an_erased_field_stays_out_of_a_model_that_does_not_keep_it(saved):
    run("forget", "--where", "customer=17", "--purge", "--force")
    texts, labels = toy.texts(["tree"], 12)
    customers = [17, 17, *range(10)]
    write_capture("moved.csv", texts, [{"Customer": customer} for customer in customers])
    assert "left out 2 rows" in run("adapt", "moved.csv").stderr
    write_table("feedback.csv", text=texts, label=labels, customer=customers)
    run("accommodate", "feedback.csv")
    model = jnovelty.load(saved)
    assert {row["text"] for row in model.rows() if row["label"] == "tree"} == set(texts[2:])
    assert not any(model._state.rows.kept)

    run("accommodate", "feedback.csv", "--restore-erased")
    assert sum(row["label"] == "tree" for row in jnovelty.load(saved).rows()) == 12
    assert "left out" not in run("adapt", "moved.csv").stderr


def test_an_erased_field_named_as_the_labels_does_not_block_training(saved):
    run("forget", "--where", "label=vip", "--purge", "--force")
    write_table("data.csv", **dict(zip(("text", "label"), toy.texts(toy.OLD, 10), strict=True)))
    run("train", "data.csv", "--config", "quick.yaml", "--overwrite")


def test_a_field_fills_the_kept_column_of_its_name(files):
    texts, labels = toy.texts(toy.OLD, 10)
    write_table("data.csv", text=texts, label=labels, customer=range(30), number=range(30))
    kept = "--keep-column", "customer", "--keep-column", "number"
    run("train", "data.csv", "--config", "quick.yaml", *kept)
    pool = toy.texts(["tree"], 20)[0]
    write_capture("traffic.csv", pool, [{"Customer": f"new-{row}"} for row in range(20)])
    run("ask", "traffic.csv", "--count", 3, "--output", "asked.jsonl")
    asked = [json.loads(line) for line in Path("asked.jsonl").read_text().splitlines()]
    Path("asked.jsonl").write_text("\n".join(json.dumps(row | {"label": "tree"}) for row in asked))
    run("accommodate", "asked.jsonl")
    rows = [row for row in jnovelty.load("jnovelty-model").rows() if row["role"] == "feedback"]
    assert len(rows) == 3
    for row in rows:  # the capture's own `number` is not the user's
        assert (row["customer"], row["number"]) == (f"new-{pool.index(row['text'])}", None)
    assert reported("drift", "traffic.csv")["rows"] == 20
