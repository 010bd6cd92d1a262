"""The families of checkpoints that can be read, and their tensors as our weights."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float

from jnovelty.encoders import bert, modern
from jnovelty.encoders.bert import DISTANCE_BUCKETS, Weights

Tensors: TypeAlias = dict[str, Float[np.ndarray, "..."]]
Settings: TypeAlias = dict[str, Any]
Network: TypeAlias = tuple[bert.Architecture | modern.Architecture, Callable[["Named"], Weights]]

# The first of each is what a config without the key means.
_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "hidden_act": ("gelu",),
    "position_embedding_type": ("absolute",),
    "is_decoder": (False,),
}
_ELSE = "Choose another checkpoint, or embed the texts yourself and train on the vectors"


class Named(NamedTuple):
    """A checkpoint's tensors, taken out with their shapes checked."""

    tensors: Tensors

    def take(self, name: str, *expected: int) -> Float[np.ndarray, "..."]:
        if (tensor := self.tensors.get(name)) is None:
            raise ValueError(f"the weight {name} is missing from model.safetensors")
        if tensor.shape[-len(expected) :] != expected:
            raise ValueError(
                f"the weight {name} has shape {tensor.shape}, but config.json asks for {expected}"
            )
        return tensor.astype(np.float32, copy=False)

    def linear(self, names: list[str], inputs: int, outputs: int) -> Weights:
        kernel = np.concatenate([self.take(f"{name}.weight", outputs, inputs) for name in names])
        bias = np.concatenate([self.take(f"{name}.bias", outputs) for name in names])
        return {"kernel": np.ascontiguousarray(kernel.T), "bias": bias}

    def norm(self, name: str, width: int) -> Weights:
        return {
            "scale": self.take(f"{name}.weight", width),
            "bias": self.take(f"{name}.bias", width),
        }


def require(settings: Settings, supported: Mapping[str, tuple[Any, ...]]) -> None:
    for key, values in supported.items():
        if settings.get(key, values[0]) not in values:
            choices = " or ".join(map(repr, values))
            raise ValueError(f"its {key} is {settings[key]!r}, and must be {choices}. {_ELSE}")


def _bert(
    config: Settings, padded: bool = False, relative: bool = False, typed: bool = True
) -> Network:
    """If `padded`, positions count from just past the padding token's id."""
    unused = config.get("pad_token_id", 1) + 1 if padded else 0
    shape = bert.Architecture(
        vocabulary=config["vocab_size"],
        positions=config["max_position_embeddings"] - unused,
        width=config["hidden_size"],
        inner=config["intermediate_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        epsilon=config.get("layer_norm_eps", 1e-12),
        relative=relative,
    )
    return shape, partial(_bert_weights, shape, unused, typed)


def _bert_weights(shape: bert.Architecture, unused: int, typed: bool, named: Named) -> Weights:
    width, inner = shape.width, shape.inner
    take, linear, norm = named.take, named.linear, partial(named.norm, width=width)

    def table(name: str, *rows: int) -> Float[np.ndarray, "rows width"]:
        return take(f"embeddings.{name}_embeddings.weight", *rows, width)

    def layer(name: str) -> Weights:
        projections = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        return {
            "qkv": linear(projections, width, width),
            "mix": linear([f"{name}.attention.output.dense"], width, width),
            "attention_norm": norm(f"{name}.attention.output.LayerNorm"),
            "up": linear([f"{name}.intermediate.dense"], width, inner),
            "down": linear([f"{name}.output.dense"], inner, width),
            "output_norm": norm(f"{name}.output.LayerNorm"),
        }

    layers = [layer(f"encoder.layer.{index}") for index in range(shape.layers)]
    if shape.relative:  # shared in the checkpoint, but here a block stands alone
        bias = take("encoder.relative_attention_bias.weight", DISTANCE_BUCKETS, shape.heads)
        layers = [each | {"distance_bias": bias.T.copy()} for each in layers]
    embeddings = {
        "words": {"embedding": table("word", shape.vocabulary)},
        "positions": {"embedding": table("position", unused + shape.positions)[unused:]},
        "token_type": table("token_type")[0] if typed else np.zeros(width, np.float32),
        "norm": norm("embeddings.LayerNorm"),
    }
    return dict(zip(shape.blocks, [embeddings, *layers], strict=True))


def _modern(config: Settings) -> Network:
    require(config, dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias"), (False,)))
    layers, every = config["num_hidden_layers"], config.get("global_attn_every_n_layers", 3)
    usual = ["sliding_attention" if at % every else "full_attention" for at in range(layers)]

    def theta(kind: str, older: str, default: float) -> float:
        own = (config.get("rope_parameters") or {}).get(kind) or config.get("rope_scaling") or {}
        require(own, {"rope_type": ("default",)})
        return own.get("rope_theta") or config.get(older) or default

    shape = modern.Architecture(
        vocabulary=config["vocab_size"],
        positions=config["max_position_embeddings"],
        width=config["hidden_size"],
        layers=layers,
        heads=config["num_attention_heads"],
        epsilon=config.get("norm_eps", 1e-5),
        reach=config.get("local_attention", 128) // 2,
        theta=theta("full_attention", "global_rope_theta", 160_000.0),
        local_theta=theta("sliding_attention", "local_rope_theta", 10_000.0),
    )
    kinds, inner = config.get("layer_types") or usual, config["intermediate_size"]
    return shape, partial(_modern_weights, shape, inner, kinds)


def _modern_weights(
    shape: modern.Architecture, inner: int, kinds: list[str], named: Named
) -> Weights:
    width = shape.width

    def layer(at: int, kind: str) -> Weights:
        def kernel(name: str, *size: int) -> Float[np.ndarray, "inputs outputs"]:
            return np.ascontiguousarray(named.take(f"layers.{at}.{name}.weight", *size).T)

        norms = {"output_norm": f"layers.{at}.mlp_norm"}
        norms |= {"attention_norm": f"layers.{at}.attn_norm"} if at else {}
        norms |= {"final_norm": "final_norm"} if at == shape.layers - 1 else {}
        return {key: named.take(f"{name}.weight", width) for key, name in norms.items()} | {
            "qkv" if kind == "full_attention" else "local_qkv": kernel(
                "attn.Wqkv", 3 * width, width
            ),
            "mix": kernel("attn.Wo", width, width),
            "up": kernel("mlp.Wi", 2 * inner, width),
            "down": kernel("mlp.Wo", width, inner),
        }

    embeddings = {
        "words": named.take("embeddings.tok_embeddings.weight", shape.vocabulary, width),
        "norm": named.take("embeddings.norm.weight", width),
    }
    return dict(zip(shape.blocks, [embeddings, *map(layer, range(len(kinds)), kinds)], strict=True))


class Family(NamedTuple):
    network: Callable[[Settings], Network]
    keys: Mapping[str, str] = {}  # its own names in config.json, with BERT's
    spellings: Mapping[str, str] = {}  # and the same for parts of its tensors' names
    unused: tuple[str, ...] = ()  # keys of config.json that transformers does not read for it


_ROBERTA = Family(partial(_bert, padded=True))
FAMILIES = {
    "bert": Family(_bert, spellings={".gamma": ".weight", ".beta": ".bias"}),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "mpnet": Family(
        partial(_bert, padded=True, relative=True, typed=False),
        spellings={
            ".attn.q.": ".self.query.",
            ".attn.k.": ".self.key.",
            ".attn.v.": ".self.value.",
            ".attn.o.": ".output.dense.",
            ".attention.LayerNorm.": ".attention.output.LayerNorm.",
        },
    ),
    "distilbert": Family(
        partial(_bert, typed=False),
        keys={
            "dim": "hidden_size",
            "hidden_dim": "intermediate_size",
            "n_layers": "num_hidden_layers",
            "n_heads": "num_attention_heads",
            "activation": "hidden_act",
        },
        spellings={
            "transformer.layer.": "encoder.layer.",
            ".q_lin.": ".self.query.",
            ".k_lin.": ".self.key.",
            ".v_lin.": ".self.value.",
            ".out_lin.": ".output.dense.",
            ".sa_layer_norm.": ".attention.output.LayerNorm.",
            ".ffn.lin1.": ".intermediate.dense.",
            ".ffn.lin2.": ".output.dense.",
            ".output_layer_norm.": ".output.LayerNorm.",
        },
    ),
    "modernbert": Family(
        _modern,
        keys={"hidden_activation": "hidden_act"},
        unused=("position_embedding_type",),  # its positions are rotary, whatever this says
    ),
}


def network(config: Settings) -> Network:
    """Return the network's shape, and a function that makes our weights from its tensors.

    Poolers and task heads are left out of the weights.
    """
    if config.get("model_type") == "clip":
        raise ValueError("it is a CLIP, for images. Add --config clip")
    require(config, {"model_type": tuple(FAMILIES)})
    family = FAMILIES[config.get("model_type", "bert")]
    config = {key: value for key, value in config.items() if key not in family.unused}
    config |= {usual: config[key] for key, usual in family.keys.items() if key in config}
    require(config, _SUPPORTED)
    try:
        shape, weights = family.network(config)
    except KeyError as error:
        raise ValueError(f"its config.json lacks {error}, so it is not a BERT checkpoint") from None

    def renamed(name: str) -> str:
        for spelling, usual in family.spellings.items():
            name = name.replace(spelling, usual)
        return re.sub(r"^(bert|roberta|mpnet|distilbert|model)\.", "", name)

    return shape, lambda named: weights(Named({renamed(k): v for k, v in named.tensors.items()}))
