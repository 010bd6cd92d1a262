"""`serve --capture` goes on from a released capture, and replaces nothing but a capture."""

import json
import os
import shutil
from pathlib import Path

import openpyxl
import pytest
from helpers import refused
from released_capture import FOLDER, FORMATS, TEXTS
from serving import serving, until

from jnovelty import InputError
from jnovelty.server.detect.capture import Capture
from jnovelty.tables import reading, writing
from jnovelty.tables.source import Source

NOON = "2026-01-01T12:00:00+00:00"
TICKETS = "number,text,received\nT-1,my card is lost,2026-01-01\n"


@pytest.fixture(scope="module")
def export(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("capturing") / "export"
    model.export(folder)
    return folder


def rows_in(path):
    table = reading.read_table(Source(str(path)))
    return [record for chunk in table.chunks for record in chunk.records]


def texts_in(path):
    return reading.inputs_of(reading.read_table(Source(str(path)))).tolist()


def refusal_of(path):
    return refused("serve", "--port", 0, "--capture", path)


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize(("name", "texts"), [("traffic", TEXTS), ("empty", [])])
def test_it_goes_on_from_a_released_capture(name, texts, extension):
    released = FOLDER / f"{name}.{extension}"
    path = Path(shutil.copy(released, "."))
    capture = Capture(path)
    capture.add(["a later text"])
    capture.save()
    *earlier, latest = rows_in(path)
    assert earlier == rows_in(released)
    assert texts_in(path) == [*texts, "a later text"]
    assert int(latest["number"]) == len(texts) + 1


@pytest.mark.parametrize("extension", FORMATS)
def test_it_goes_on_from_each_file_that_it_wrote(extension):
    path = Path(f"traffic.{extension}")
    for texts in ([], TEXTS, ["a later text"]):
        capture = Capture(path)
        capture.add(texts)
        capture.save()
        del capture  # which frees the lock
    assert texts_in(path) == [*TEXTS, "a later text"]


def test_it_goes_on_from_a_released_capture_that_is_full():
    path = Path(shutil.copy(FOLDER / "full.csv.gz", "."))
    capture = Capture(path)
    assert rows_in(path) == rows_in(FOLDER / "full.csv.gz")
    capture.add(["later"] * 100)
    capture.save()
    later = [int(row["number"]) for row in rows_in(path) if row["text"] == "later"]
    assert len(rows_in(path)) == 5_000
    assert min(later) > 5_900


def test_a_server_goes_on_from_a_released_capture_and_spares_a_table_put_in_its_place(export):
    path = Path(shutil.copy(FOLDER / "traffic.csv", "."))
    path.chmod(0o664)
    with serving(export, "--capture", path) as server:
        assert path.stat().st_mode & 0o777 == 0o600
        server.detect(["first"])
        until(lambda: texts_in(path) == [*TEXTS, "first"])
        path.write_text(TICKETS)
        server.detect(["second"])
        server.process.terminate()
        server.process.wait(30)
    assert path.read_text() == TICKETS
    assert server.log.read_text().count("traffic.csv holds other data than a capture") == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mine.csv", TICKETS),
        ("mine.csv", "text,received,number\r\na,2026-01-01,1001\r\nb,2026-01-02,1002\r\n"),
        ("mine.csv", "text,received,number\r\na,2026-01-01 12:00:00,1\r\n"),
        ("mine.csv", f"number,text,received\r\n1,a,{NOON}\r\n"),
        ("mine.csv", f"text,received,number\r\na,{NOON},0042\r\n"),
        ("mine.csv", f"text,received,number\r\na,{NOON},7\r\nb,{NOON},7\r\n"),
        ("mine.csv", f"text,received,number\r\n{'a' * 20_001},{NOON},1\r\n"),
        ("mine.csv", "number,text,received\r\n"),
        ("mine.csv", "text,received,number\n"),
        ("mine.tsv", "subject\tbody\n"),
        ("mine.jsonl", json.dumps({"text": "a", "received": "Monday", "number": 1})),
        ("mine.json", "{}"),
        ("mine.parquet", "no table at all"),
    ],
    ids=lambda value: value[:60],
)
def test_a_users_table_is_refused_and_left_as_it_was(name, content):
    path = Path(name)
    path.write_bytes(content.encode())
    path.chmod(0o644)
    assert "other data than a capture" in refusal_of(path)
    assert path.read_bytes() == content.encode()
    assert path.stat().st_mode & 0o777 == 0o644
    assert os.listdir() == [name]


@pytest.mark.parametrize("name", ["traffic.xlsx", "empty.xlsx"])
def test_a_capture_with_a_users_sheet_added_is_refused(name):
    workbook = openpyxl.load_workbook(FOLDER / name)
    workbook.create_sheet("Notes").append(["ring the bank"])
    workbook.save(name)
    before = Path(name).read_bytes()
    assert "other data than a capture" in refusal_of(name)
    assert Path(name).read_bytes() == before


def test_a_pipe_is_not_taken_for_an_empty_file():
    os.mkfifo("pipe.csv")
    assert "other data than a capture" in refusal_of("pipe.csv")
    assert Path("pipe.csv").is_fifo()


def test_the_sample_waits_while_another_table_is_in_its_place():
    path = Path("traffic.csv")
    capture = Capture(path)
    Path("tickets.csv").write_text(TICKETS)
    Path("tickets.csv").replace(path)
    capture.add(["waiting"])
    with pytest.raises(InputError, match="other data"):
        capture.save()
    assert path.read_text() == TICKETS
    path.rename("tickets.csv")
    capture.save()
    assert texts_in(path) == ["waiting"]


def test_a_table_that_arrives_during_a_save_is_not_replaced(monkeypatch):
    path = Path("traffic.csv")
    capture = Capture(path)
    capture.add(["waiting"])
    write_table = writing.write_table

    def write_while_the_user_copies(*arguments):
        write_table(*arguments)
        path.write_text(TICKETS)

    monkeypatch.setattr(writing, "write_table", write_while_the_user_copies)
    with pytest.raises(InputError, match="was changed"):
        capture.save()
    assert path.read_text() == TICKETS


def test_a_capture_put_in_its_place_is_continued():
    path = Path("traffic.csv")
    capture = Capture(path)
    capture.add(["not yet saved"])
    shutil.copy(FOLDER / "traffic.csv", path)
    capture.save()
    assert texts_in(path) == [*TEXTS, "not yet saved"]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_does_not_get_round_the_lock(link):
    path = Path("traffic.csv").resolve()
    capture = Capture(path)
    Path("elsewhere").mkdir()
    link(path, "elsewhere/other.csv")
    assert "its own file" in refusal_of("elsewhere/other.csv")
    capture.add(["still mine"])
    capture.save()
    assert texts_in(path) == ["still mine"]


def test_the_lock_follows_a_link_that_is_pointed_at_another_file():
    link = Path("current.csv")
    link.symlink_to("week1.csv")
    capture = Capture(link)
    assert "its own file" in refusal_of("week1.csv")
    link.unlink()
    link.symlink_to("week2.csv")
    capture.add(["second week"])
    capture.save()
    assert texts_in("week2.csv") == ["second week"]
    assert "its own file" in refusal_of("week2.csv")
    Capture(Path("week1.csv"))
    assert link.is_symlink()
