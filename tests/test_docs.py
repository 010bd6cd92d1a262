from pathlib import Path

import pytest
from helpers import MINILM, blocks, from_hub

from jnovelty.config import load_config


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
