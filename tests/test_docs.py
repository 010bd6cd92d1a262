import re
from pathlib import Path

import pytest
from helpers import MINILM, from_hub

from jnovelty.config import load_config

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("code", blocks("python.md", "python"), ids=["loop", "arrays", "estimator"])
def test_python_examples_hold(code):
    assert "assert " in code
    if "jnovelty.train(" in code:
        from_hub(MINILM)
    exec(code, {})


def test_the_example_config_is_valid():
    [text] = blocks("configuration.md", "yaml")
    Path("my.yaml").write_text(text)
    assert load_config("my.yaml").tuning.epochs == 3
