"""What ONNX Runtime and protobuf demand of a graph."""

from pathlib import Path

import onnx
import pytest
from helpers import spy


@pytest.mark.parametrize("int8", [False, True])
def test_each_node_has_a_name_of_its_own(int8, model):
    model.export("export", int8=int8)
    names = [node.name for node in onnx.load("export/model.onnx").graph.node]
    assert all(names)
    assert len(set(names)) == len(names)


@pytest.mark.parametrize("int8", [False, True])
def test_no_weights_go_into_a_protobuf_message(int8, model, monkeypatch):
    """A message holds 2 GB at most, so only small constants may be in one."""
    calls = spy(monkeypatch, onnx.helper, "make_model")
    model.export("export", int8=int8)
    sizes = [len(tensor.raw_data) for (graph,) in calls for tensor in graph.initializer]
    assert max(sizes) <= 1024
    assert Path("export/weights.bin").stat().st_size > 20_000
