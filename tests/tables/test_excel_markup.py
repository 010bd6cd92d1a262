"""A text that looks like a workbook's own XML is written as text."""

import openpyxl
from helpers import run


def test_a_text_in_rich_text_tags_is_kept(saved):
    text = "<r>a & b</r>"
    run("detect", "--text", text, "--output", "out.xlsx")
    header, row = openpyxl.load_workbook("out.xlsx").active.values
    assert row[header.index("text")] == text
