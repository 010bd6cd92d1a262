"""A byte-order mark settles an input's encoding, and tells Excel that of an output."""

import codecs
import gzip
from pathlib import Path

import pandas as pd
import pyarrow.csv
import pytest
from helpers import detected, reported, run
from test_reading import pairs

from jnovelty import InputError
from jnovelty.tables import writing

TABLE = "text\tlabel\r\nГде посылка, café?\tдоставка\r\n包裹 📦\tparcel\r\n"  # noqa: RUF001
PAIRS = [("Где посылка, café?", "доставка"), ("包裹 📦", "parcel")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_the_mark_settles_the_encoding(encoding):
    content = ("\ufeff" + TABLE).encode(encoding)
    assert pairs("unicode.txt", content) == PAIRS
    assert pairs("unicode.tsv.gz", gzip.compress(content)) == PAIRS
    assert pairs("unicode.csv", content, encoding="cp1252") == PAIRS


def test_utf16_on_standard_input(saved):
    rows = detected("-", stdin=TABLE.encode("utf-16"))
    assert [(row["text"], row["label"]) for row in rows] == PAIRS


def test_a_cut_file_is_refused_by_the_encoding_of_its_mark():
    with pytest.raises(InputError, match="not utf-16 text"):
        pairs("cut.txt", TABLE.encode("utf-16")[:-1])


@pytest.mark.parametrize("name", ["questions.csv", "questions.tsv"])
def test_questions_are_marked_for_excel_and_come_back(name, saved):
    Path("pool.csv").write_text("text\noak elm café\n", "utf-8")
    run("ask", "pool.csv", "--random", "--output", name)
    written = Path(name).read_bytes()
    assert written.startswith(codecs.BOM_UTF8 + b"text")

    Path(name).write_bytes(written.removesuffix(b"\r\n") + "дерево\r\n".encode())
    run("accommodate", name)
    assert "дерево" in reported("info")["classes"]


def test_what_programs_see():
    for name in ("out.csv", "out.csv.gz", "out.jsonl"):
        writing.write_table(Path(name), {"text": None}, [{"text": "café"}])
    assert Path("out.csv").read_bytes() == "text\r\ncafé\r\n".encode("utf-8-sig")
    assert pd.read_csv("out.csv").to_dict("list") == {"text": ["café"]}
    assert pyarrow.csv.read_csv("out.csv").to_pydict() == {"text": ["café"]}
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == "text\r\ncafé\r\n".encode()
    assert Path("out.jsonl").read_bytes() == '{"text": "café"}\n'.encode()
