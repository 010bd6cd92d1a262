"""Writing an ONNX graph, a node at a time."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

import jnovelty

Value: TypeAlias = str  # the name of a tensor

FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
IDS, MASK = "input_ids", "attention_mask"
RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
_OPSETS, _IR = {"": 21, RUNTIME: 1}, 10


class Graph:
    """Its inputs are `IDS` and `MASK`. A Python int is an int64 here, and any float a float32."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        names = [own if isinstance(own, str) else self._constant(own) for own in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> Value:
        array, name = np.asarray(value), f"constant_{len(self._constants)}"
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def model(self, outputs: Mapping[str, tuple[Value, int, Sequence[int | str]]]) -> Any:
        """Each output's value, type and shape, by its name."""
        named = [helper.make_node("Identity", [own[0]], [name]) for name, own in outputs.items()]
        graph = helper.make_graph(
            [*self._nodes, *named],
            "jnovelty",
            [helper.make_tensor_value_info(own, INT64, ["texts", "tokens"]) for own in (IDS, MASK)],
            [helper.make_tensor_value_info(name, *own[1:]) for name, own in outputs.items()],
            self._constants,
        )
        domains = sorted({node.domain for node in self._nodes})
        return helper.make_model(
            graph,
            ir_version=_IR,
            opset_imports=[helper.make_opsetid(own, _OPSETS[own]) for own in domains],
            producer_name="jnovelty",
            producer_version=jnovelty.__version__,
        )
