"""What a sentence-transformers checkpoint says beyond its network. It is applied, or refused."""

import sys
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file

from jnovelty.encoders.bert import Pooling, Weights
from jnovelty.encoders.families import Named, require
from jnovelty.encoders.hub import Folder

_OLDER_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
_PLAIN_DENSE = {"use_residual": (False,)} | {
    f"module_{end}_name": ("sentence_embedding", None) for end in ("input", "output")
}


class Modules(NamedTuple):
    """The defaults are those of a plain checkpoint."""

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
    types = [module["type"] for module in modules]
    kinds = [name.rpartition(".")[2] for name in types]
    foreign = [name for name in types if not name.startswith("sentence_transformers.")]
    dense = [module["path"] for module, kind in zip(modules, kinds, strict=True) if kind == "Dense"]
    usual = ["Transformer", "Pooling", *["Dense"] * len(dense)]
    if foreign or kinds not in (usual, [*usual, "Normalize"]) or modules[0]["path"]:
        raise ValueError(
            f"its modules are {', '.join(foreign or kinds)}. Only these can be applied, in this "
            "order: Transformer at the top of its folder, Pooling, any Dense, and Normalize"
        )
    pooler = files.json(f"{modules[1]['path']}/config.json")
    transformer = files.json("sentence_bert_config.json", {})
    prompts = files.json("config_sentence_transformers.json", {})
    if prefix is None:
        prefix = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name")) or ""
    require(pooler if prefix else {}, {"include_prompt": (True,)})
    require(prompts, {"truncate_dim": (None,)})
    return Modules(
        pooling or _pooling(pooler),
        _dense(files, dense, width),
        _max_tokens(transformer),
        prefix,
        transformer.get("do_lower_case", False),
    )


def _max_tokens(transformer: dict[str, Any]) -> int | None:
    """Return the limit that the Transformer module states, or None if the tokenizer's holds.

    sentence-transformers calls the tokenizer with the `text` options of `processing_kwargs`, and
    the `common` ones over those. They win over `max_seq_length`.
    """
    processing = transformer.get("processing_kwargs") or {}
    options = (processing.get("text") or {}) | (processing.get("common") or {})
    require(options, {"add_special_tokens": (True,)})
    if options.get("truncation") in (False, "do_not_truncate"):
        return sys.maxsize
    return options.get("max_length") or transformer.get("max_seq_length")


def _pooling(config: dict[str, Any]) -> Pooling:
    older = [
        key.removeprefix("pooling_mode_")
        for key, on in config.items()
        if on is True and key.startswith("pooling_mode_")
    ]
    modes = config.get("pooling_mode") or [_OLDER_MODES.get(own, own) for own in older] or "mean"
    mode: Any = modes if isinstance(modes, str) else " and ".join(modes)
    if mode not in _OLDER_MODES.values():
        raise ValueError(
            f"its pooling is {mode}, and must be mean, cls or max. "
            "To use one of those anyway, set `pooling` in the config"
        )
    return mode


def _dense(files: Folder, paths: list[str], width: int) -> Weights:
    """Each layer's name gives its place and its activation."""
    layers = {}
    for at, path in enumerate(paths):
        config = files.json(f"{path}/config.json")
        activation = config.get("activation_function", "Tanh").rpartition(".")[2]
        require(
            config | {"activation_function": activation},
            {"activation_function": ("Tanh", "Identity"), **_PLAIN_DENSE},
        )
        tensors = {"linear.bias": np.zeros(config["out_features"], np.float32)}
        named = Named(tensors | load_file(files.existing(f"{path}/model.safetensors")))
        layers[f"{at:02}_{activation.lower()}"] = named.linear(
            ["linear"], width, config["out_features"]
        )
        width = config["out_features"]
    return layers
