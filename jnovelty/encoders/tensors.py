"""Read a checkpoint's tensors, and take them out by name with their shapes checked."""

from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float
from safetensors.numpy import load_file

from jnovelty.encoders.bert import Weights
from jnovelty.encoders.hub import Folder

Tensors: TypeAlias = dict[str, Float[np.ndarray, "..."]]

_SINGLE_FILE = "model.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"


def read_tensors(files: Folder) -> Tensors:
    """Read all of a checkpoint's tensors, from its one file or from its shards."""
    shards = [_SINGLE_FILE]
    if not files.find(_SINGLE_FILE):
        index = files.json(_SHARD_INDEX, {})
        if index:
            shards = sorted(set(index["weight_map"].values()))
    tensors: Tensors = {}
    for shard in shards:
        tensors.update(load_file(files.existing(shard)))
    return tensors


class Named(NamedTuple):
    """A checkpoint's tensors, under its own names for them."""

    tensors: Tensors

    def take(self, name: str, *expected: int) -> Float[np.ndarray, "..."]:
        """Return a tensor as float32. Raise ValueError unless its shape ends as expected."""
        tensor = self.tensors.get(name)
        if tensor is None:
            raise ValueError(f"the weight {name} is missing from model.safetensors")
        if tensor.shape[-len(expected) :] != expected:
            raise ValueError(
                f"the weight {name} has shape {tensor.shape}, but config.json asks for {expected}"
            )
        return tensor.astype(np.float32, copy=False)

    def linear(self, names: list[str], inputs: int, outputs: int) -> Weights:
        """Return the weights of one linear layer that gives the outputs of all of these."""
        kernel = np.concatenate([self.take(f"{name}.weight", outputs, inputs) for name in names])
        bias = np.concatenate([self.take(f"{name}.bias", outputs) for name in names])
        return {"kernel": np.ascontiguousarray(kernel.T), "bias": bias}

    def norm(self, name: str, width: int) -> Weights:
        """Return the weights of a layer norm."""
        return {
            "scale": self.take(f"{name}.weight", width),
            "bias": self.take(f"{name}.bias", width),
        }
