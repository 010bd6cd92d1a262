"""What a sentence-transformers checkpoint says beyond its network. It is applied, or refused."""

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
    """None for a plain checkpoint. A `pooling` or `prefix` that is given wins."""
    if not (modules := files.json("modules.json", [])):
        return None
    kinds = [own["type"].rpartition(".")[2] for own in modules]
    foreign = [
        own["type"] for own in modules if not own["type"].startswith("sentence_transformers.")
    ]
    dense = [own["path"] for own, kind in zip(modules, kinds, strict=True) if kind == "Dense"]
    usual = ["Transformer", "Pooling", *["Dense"] * len(dense)]
    if foreign or kinds not in (usual, [*usual, "Normalize"]) or modules[0]["path"]:
        raise ValueError(
            f"its modules are {', '.join(foreign or kinds)}. Only these can be applied, in this "
            "order: Transformer at the top of its folder, Pooling, any Dense, and Normalize"
        )
    pooler = files.json(f"{modules[1]['path']}/config.json")
    own, prompts = (
        files.json("sentence_bert_config.json", {}),
        files.json("config_sentence_transformers.json", {}),
    )
    if prefix is None:
        prefix = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name")) or ""
    require(pooler if prefix else {}, {"include_prompt": (True,)})
    require(prompts, {"truncate_dim": (None,)})
    return Modules(
        pooling or _pooling(pooler),
        _dense(files, dense, width),
        own.get("max_seq_length"),
        prefix,
        own.get("do_lower_case", False),
    )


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
