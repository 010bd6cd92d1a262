import json
import re
import shlex
from pathlib import Path

import pytest
from helpers import MINILM, blocks, from_hub, run, write_csv

from jnovelty.core.config import load_config
from jnovelty.tables import reading, sample


@pytest.mark.parametrize(
    "code", blocks("python.md", "python"), ids=["loop", "discovery", "arrays", "estimator"]
)
def test_python_examples_hold(code):
    assert "assert " in code
    if "jnovelty.train(" in code:
        from_hub(MINILM)
    exec(code, {})


def test_the_example_config_is_valid():
    [text] = blocks("configuration.md", "yaml")
    Path("my.yaml").write_text(text)
    assert load_config("my.yaml").tuning.epochs == 3


@pytest.mark.slow
def test_the_tutorial():
    from_hub(MINILM)
    Path("classes.txt").write_text("refund\ndelivery\npassword\n")
    lines = "".join(blocks("tutorial.md", "sh")).splitlines()
    outputs = {at: run(*shlex.split(line)[1:]).stdout for at, line in enumerate(lines)}
    said = [outputs[at] for at, line in enumerate(lines) if "--text" in line]
    predictions = [json.loads(row)["prediction"] for row in "".join(said).splitlines()]
    assert predictions == ["track_order", None, "gift_wrapping", "refund"]


@pytest.mark.slow
def test_the_production_path():
    from_hub(MINILM)
    rows = reading.rows_of(sample.sample("training"))
    write_csv("tickets.csv", [*rows.inputs, "hello there"], [*rows.labels, "other"])
    write_csv("audit.csv", *reading.rows_of(sample.sample("incoming"))[:2])
    write_csv("this-week.csv", *reading.rows_of(sample.sample("feedback"))[:2])
    said = [run(*line.split()[1:]).stdout for line in blocks("production.md", "sh")[0].splitlines()]
    assert "False alarms after" in said[1]
    assert "Verdict: new-topics" in said[2]


def test_links_lead_somewhere():
    root = Path(__file__).parents[1]
    for page in [root / "README.md", *root.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                titles = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in slugs, (page.name, name, anchor)
