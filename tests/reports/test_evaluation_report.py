"""`evaluate --report` has all that the terminal says, and a next step."""

import html
import json
import re
from pathlib import Path

import toy
from helpers import run, write_csv


def report(*arguments):
    """Give the page's words, the figures and the terminal's warnings."""
    result = run("evaluate", *arguments, "--json", "--report", "page.html")
    words = html.unescape(re.sub("<[^>]*>", " ", Path("page.html").read_text("utf-8")))
    warnings = re.findall("^Warning: (.*)", result.stderr, re.MULTILINE)
    return " ".join(words.split()), json.loads(result.stdout), warnings


def test_the_training_table_gets_the_terminals_caveat_and_a_next_step(saved):
    words, _, warnings = report("old.csv")
    assert any("flatters it" in warning for warning in warnings)
    assert all(" ".join(warning.split()) in words for warning in warnings)
    assert "measure on texts that the model has not seen" in words


def test_a_target_precision_shows_precision_coverage_and_the_doubtful_share(saved):
    run("calibrate", write_csv("audit.csv", *toy.mixed(toy.TOPICS, 40, seed=2)))
    table = write_csv("mixed.csv", *toy.mixed(toy.TOPICS, 20, seed=3))
    words, figures, _ = report(table, "--target-precision", 0.6)
    for title, name in (
        ("texts routed", "coverage"),
        ("precision of the routed texts", "routed_precision"),
        ("texts held back", "doubtful"),
        ("precision of the flags", "novel_precision"),
    ):
        assert f"{title} {100 * figures[name]:.2f}" in words
    best = figures["coverage_at_precision"].values()
    assert " ".join(f"{100 * coverage:.2f}" for coverage in best) in words
    assert "jnovelty accommodate" in words
