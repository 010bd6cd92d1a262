"""Write an ONNX graph, a node at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import onnx
from jaxtyping import Shaped
from onnx import helper, numpy_helper

import jnovelty
from jnovelty.export import layout
from jnovelty.export.session import Session
from jnovelty.runtime import files

Value: TypeAlias = str  # the name of a tensor
Outputs: TypeAlias = Mapping[str, tuple[Value, int, Sequence[int | str]]]  # value, type and shape

FLOAT = onnx.TensorProto.FLOAT
INT64 = onnx.TensorProto.INT64
# The names of the graph's two inputs.
IDS = "input_ids"
MASK = "attention_mask"
RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
# The version of the operators of each domain. ONNX's own domain has no name.
_OPSETS = {"": 21, RUNTIME: 1}
_TABLE = "table"
_IR_VERSION = 10  # of the file format
_MOST_INLINE_BYTES = 1_024  # small constants, such as shapes, must stay in the graph's own file
_ALIGNMENT = 64  # bytes. Each tensor in the weights file starts at a multiple of this


class Graph:
    """An ONNX graph that is being built. Each call adds a node, and returns its output.

    Its inputs are `IDS`, `MASK` and any from `input`. A Python int is an int64 here, and any float
    a float32.
    """

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[Value, Shaped[np.ndarray, "..."]] = {}
        self._inputs = [
            helper.make_tensor_value_info(name, INT64, ["texts", "tokens"]) for name in (IDS, MASK)
        ]

    def input(self, name: str, width: int) -> Value:
        """Add an input of `width` floats for each text, and return it."""
        self._inputs.append(helper.make_tensor_value_info(name, FLOAT, ["texts", width]))
        return name

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """Add a node, and return its output. An input that is no `Value` becomes a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], name=output, **attributes))
        return output

    def table(self, array: Shaped[np.ndarray, "..."]) -> Value:
        """Add the constant with which the weights' file starts, so that a reader can map it."""
        self._constants = {_TABLE: array} | self._constants
        return _TABLE

    def _constant(self, value: Any) -> Value:
        """Add a constant, and return its name."""
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"constant_{len(self._constants)}"
        self._constants[name] = array
        return name

    def save(self, folder: Path, outputs: Outputs) -> None:
        """Write the graph and its weights into `folder`, as two files.

        The weights go straight into their file and never into a protobuf message, which holds
        2 GB at most. The runtime maps that file into memory, and reads only what is used.
        """
        with (folder / layout.WEIGHTS).open("wb") as weights:
            tensors = [_tensor(name, array, weights) for name, array in self._constants.items()]
        model = self._model(tensors, outputs)
        (folder / layout.GRAPH).write_bytes(model.SerializeToString())

    def _model(self, tensors: list[onnx.TensorProto], outputs: Outputs) -> onnx.ModelProto:
        """Return the ONNX model of the nodes so far, with these constants and outputs."""
        nodes = list(self._nodes)
        declared_outputs = []
        for name, (value, element_type, shape) in outputs.items():
            nodes.append(helper.make_node("Identity", [value], [name], name=f"output_{name}"))
            declared_outputs.append(helper.make_tensor_value_info(name, element_type, shape))
        domains = sorted({node.domain for node in nodes})
        return helper.make_model(
            helper.make_graph(nodes, "jnovelty", self._inputs, declared_outputs, tensors),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains],
            producer_name="jnovelty",
            producer_version=jnovelty.__version__,
        )

    @contextmanager
    def running(self, outputs: Outputs) -> Iterator[Session]:
        """Yield a session that computes these outputs, from files in a temporary folder."""
        with files.scratch() as folder:
            with files.naming(folder):
                self.save(folder, outputs)
            yield Session(folder / layout.GRAPH)


def _tensor(name: Value, array: Shaped[np.ndarray, "..."], weights: BinaryIO) -> onnx.TensorProto:
    """Return a tensor that holds a small array, or points to a large one in `weights`."""
    if array.nbytes <= _MOST_INLINE_BYTES and name != _TABLE:
        return numpy_helper.from_array(array, name)
    padding = -weights.tell() % _ALIGNMENT
    weights.write(bytes(padding))
    tensor = onnx.TensorProto(
        name=name,
        dims=array.shape,
        data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
        data_location=onnx.TensorProto.EXTERNAL,
    )
    tensor.external_data.add(key="location", value=layout.WEIGHTS)
    tensor.external_data.add(key="offset", value=str(weights.tell()))
    tensor.external_data.add(key="length", value=str(array.nbytes))
    little_endian = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    weights.write(little_endian.data)
    return tensor
