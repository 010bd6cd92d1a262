"""Read what a sentence-transformers checkpoint says beyond its network, and apply or refuse it."""

import sys
from typing import Any, NamedTuple, cast

import numpy as np
from safetensors.numpy import load_file

from jnovelty.encoders.bert import Pooling, Weights
from jnovelty.encoders.families import require
from jnovelty.encoders.hub import Folder
from jnovelty.encoders.tensors import Named

# Older checkpoints have a flag `pooling_mode_NAME` for each mode. These are the supported names.
_OLDER_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
# The values that the settings of a Dense module may have.
_SUPPORTED_DENSE: dict[str, tuple[Any, ...]] = {
    "activation_function": ("Tanh", "Identity"),
    "use_residual": (False,),
    "module_input_name": ("sentence_embedding", None),
    "module_output_name": ("sentence_embedding", None),
}


class Modules(NamedTuple):
    """The steps before and after the network. The defaults are those of a plain checkpoint."""

    pooling: Pooling = "mean"
    dense: Weights | None = None
    max_tokens: int | None = None
    prefix: str = ""
    lower_case: bool = False


def read(files: Folder, width: int, pooling: Pooling | None, prefix: str | None) -> Modules | None:
    """Read a checkpoint's modules, or return None for a plain one.

    A `pooling` or `prefix` that is given wins over the checkpoint's.
    """
    modules = files.json("modules.json", [])
    if not modules:
        return None
    dense_paths = _checked_dense_paths(modules)
    pooling_config = files.json(f"{modules[1]['path']}/config.json")
    transformer_config = files.json("sentence_bert_config.json", {})
    model_config = files.json("config_sentence_transformers.json", {})
    if prefix is None:
        prompts = model_config.get("prompts") or {}
        prefix = prompts.get(model_config.get("default_prompt_name")) or ""
    if prefix:
        require(pooling_config, {"include_prompt": (True,)})
    require(model_config, {"truncate_dim": (None,)})
    return Modules(
        pooling=pooling or _pooling(pooling_config),
        dense=_dense_layers(files, dense_paths, width),
        max_tokens=_max_tokens(transformer_config),
        prefix=prefix,
        lower_case=transformer_config.get("do_lower_case", False),
    )


def _checked_dense_paths(modules: list[dict[str, Any]]) -> list[str]:
    """Return the Dense modules' folders. Raise ValueError unless all modules can be applied."""
    types = [module["type"] for module in modules]
    kinds = [name.rpartition(".")[2] for name in types]
    foreign = [name for name in types if not name.startswith("sentence_transformers.")]
    paths = [module["path"] for module, kind in zip(modules, kinds, strict=True) if kind == "Dense"]
    expected = ["Transformer", "Pooling"] + ["Dense"] * len(paths)
    in_order = kinds in (expected, [*expected, "Normalize"])
    if foreign or not in_order or modules[0]["path"]:
        raise ValueError(
            f"its modules are {', '.join(foreign or kinds)}. Only these can be applied, in this "
            "order: Transformer at the top of its folder, Pooling, any Dense, and Normalize"
        )
    return paths


def _max_tokens(transformer_config: dict[str, Any]) -> int | None:
    """Return the limit that the Transformer module states, or None if the tokenizer's holds.

    sentence-transformers calls the tokenizer with the `text` options of `processing_kwargs`, and
    the `common` ones over those. They win over `max_seq_length`.
    """
    processing = transformer_config.get("processing_kwargs") or {}
    options = (processing.get("text") or {}) | (processing.get("common") or {})
    require(options, {"add_special_tokens": (True,)})
    if options.get("truncation") in (False, "do_not_truncate"):
        return sys.maxsize
    return options.get("max_length") or transformer_config.get("max_seq_length")


def _pooling(config: dict[str, Any]) -> Pooling:
    """Return the Pooling module's mode, or raise ValueError if it is not one that we have."""
    flagged_modes = []
    for key, value in config.items():
        if value is True and key.startswith("pooling_mode_"):
            name = key.removeprefix("pooling_mode_")
            flagged_modes.append(_OLDER_MODES.get(name, name))
    modes = config.get("pooling_mode") or flagged_modes or "mean"
    mode = modes if isinstance(modes, str) else " and ".join(modes)
    if mode not in _OLDER_MODES.values():
        raise ValueError(
            f"its pooling is {mode}, and must be mean, cls or max. "
            "To use one of those anyway, set `pooling` in the config"
        )
    return cast(Pooling, mode)


def _dense_layers(files: Folder, paths: list[str], width: int) -> Weights:
    """Read the Dense modules. Each layer's name gives its place and its activation: `00_tanh`."""
    layers = {}
    inputs = width
    for index, path in enumerate(paths):
        config = files.json(f"{path}/config.json")
        activation = config.get("activation_function", "Tanh").rpartition(".")[2]
        require(config | {"activation_function": activation}, _SUPPORTED_DENSE)
        outputs = config["out_features"]
        default_bias = {"linear.bias": np.zeros(outputs, np.float32)}
        named = Named(default_bias | load_file(files.existing(f"{path}/model.safetensors")))
        layers[f"{index:02}_{activation.lower()}"] = named.linear(["linear"], inputs, outputs)
        inputs = outputs
    return layers
