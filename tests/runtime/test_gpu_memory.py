"""JAX reserves no GPU memory unless the user says so. This needs no GPU."""

import json

import pytest
from helpers import python

VARIABLES = [
    "XLA_PYTHON_CLIENT_PREALLOCATE",
    "XLA_PYTHON_CLIENT_ALLOCATOR",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_CLIENT_MEM_FRACTION",
]
# The options with which JAX would start its GPU client.
OPTIONS = """
import json
from jaxlib import xla_client
print(json.dumps(xla_client.generate_pjrt_gpu_plugin_options()))
"""


@pytest.mark.parametrize(
    ("imports", "variables", "preallocate"),
    [
        ("import jnovelty.cli", {}, False),
        ("import jax, jnovelty", {}, False),
        ("import jnovelty", {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, True),
        ("import jnovelty", {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.5"}, None),
        ("import jnovelty", {"XLA_CLIENT_MEM_FRACTION": "0.5"}, None),
        ("import jnovelty", {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}, None),
    ],
)
def test_preallocation_is_off_unless_the_user_chose(imports, variables, preallocate, monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    options = json.loads(python("-c", imports + OPTIONS, **variables))
    assert options.get("preallocate") is preallocate
