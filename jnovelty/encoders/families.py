"""The families of checkpoints that can be read, and how their tensors become our weights."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float

from jnovelty.encoders import bert, modern
from jnovelty.encoders.attention import DISTANCE_BUCKETS
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.tensors import Named

Settings: TypeAlias = dict[str, Any]
# An architecture, and the function that makes its weights from a checkpoint's tensors.
Network: TypeAlias = tuple[bert.Architecture | modern.Architecture, Callable[[Named], Weights]]

# The values that these keys of config.json may have, in every family.
_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "hidden_act": ("gelu",),
    "position_embedding_type": ("absolute",),
    "is_decoder": (False,),
}
_ADVICE = "Choose another checkpoint, or embed the texts yourself and train on the vectors"
# What the names of the network's tensors start with, in a checkpoint that has a task head.
_NETWORK_PREFIX = re.compile(r"^(bert|roberta|mpnet|distilbert|model)\.")


def require(settings: Settings, supported: Mapping[str, tuple[Any, ...]]) -> None:
    """Raise ValueError if a setting has none of its supported values.

    The first of those values is what settings without the key mean.
    """
    for key, values in supported.items():
        if settings.get(key, values[0]) not in values:
            choices = " or ".join(map(repr, values))
            raise ValueError(f"its {key} is {settings[key]!r}, and must be {choices}. {_ADVICE}")


def _bert(
    config: Settings, padded: bool = False, relative: bool = False, typed: bool = True
) -> Network:
    """Return the network of BERT or one of its kin.

    If `padded`, positions count from just past the padding token's id. If `relative`, attention
    has a bias for each distance. If `typed`, the checkpoint has embeddings of token types.
    """
    first_position = config.get("pad_token_id", 1) + 1 if padded else 0
    shape = bert.Architecture(
        vocabulary=config["vocab_size"],
        positions=config["max_position_embeddings"] - first_position,
        width=config["hidden_size"],
        inner=config["intermediate_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        epsilon=config.get("layer_norm_eps", 1e-12),
        relative=relative,
    )
    return shape, partial(_bert_weights, shape, first_position, typed)


def _bert_weights(
    shape: bert.Architecture, first_position: int, typed: bool, named: Named
) -> Weights:
    layers = [_bert_layer(shape, index, named) for index in range(shape.layers)]
    if shape.relative:
        # The checkpoint's layers share this bias, but here each block stands alone.
        bias = named.take("encoder.relative_attention_bias.weight", DISTANCE_BUCKETS, shape.heads)
        for layer in layers:
            layer["distance_bias"] = bias.T.copy()
    embeddings = _bert_embeddings(shape, first_position, typed, named)
    return dict(zip(shape.blocks, [embeddings, *layers], strict=True))


def _bert_embeddings(
    shape: bert.Architecture, first_position: int, typed: bool, named: Named
) -> Weights:
    def table(name: str, *rows: int) -> Float[np.ndarray, "rows width"]:
        return named.take(f"embeddings.{name}_embeddings.weight", *rows, shape.width)

    words = table("word", shape.vocabulary)
    positions = table("position", first_position + shape.positions)
    return {
        "words": {"embedding": words},
        "positions": {"embedding": positions[first_position:]},
        "token_type": table("token_type")[0] if typed else np.zeros(shape.width, np.float32),
        "norm": named.norm("embeddings.LayerNorm", shape.width),
    }


def _bert_layer(shape: bert.Architecture, index: int, named: Named) -> Weights:
    name = f"encoder.layer.{index}"
    width = shape.width
    projections = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
    return {
        "qkv": named.linear(projections, width, width),
        "mix": named.linear([f"{name}.attention.output.dense"], width, width),
        "attention_norm": named.norm(f"{name}.attention.output.LayerNorm", width),
        "up": named.linear([f"{name}.intermediate.dense"], width, shape.inner),
        "down": named.linear([f"{name}.output.dense"], shape.inner, width),
        "output_norm": named.norm(f"{name}.output.LayerNorm", width),
    }


def _modern(config: Settings) -> Network:
    """Return the network of a ModernBERT."""
    require(config, {"attention_bias": (False,), "mlp_bias": (False,), "norm_bias": (False,)})
    layer_types = _layer_types(config)
    shape = modern.Architecture(
        vocabulary=config["vocab_size"],
        positions=config["max_position_embeddings"],
        width=config["hidden_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        epsilon=config.get("norm_eps", 1e-5),
        reach=config.get("local_attention", 128) // 2,
        theta=_rope_theta(config, "full_attention", "global_rope_theta", 160_000.0),
        local_theta=_rope_theta(config, "sliding_attention", "local_rope_theta", 10_000.0),
    )
    return shape, partial(_modern_weights, shape, config["intermediate_size"], layer_types)


def _layer_types(config: Settings) -> list[str]:
    """Return the kind of attention of each layer of a ModernBERT."""
    period = config.get("global_attn_every_n_layers", 3)
    periodic = [
        "full_attention" if index % period == 0 else "sliding_attention"
        for index in range(config["num_hidden_layers"])
    ]
    return config.get("layer_types") or periodic


def _rope_theta(config: Settings, layer_type: str, older_key: str, default: float) -> float:
    """Return the base of the rotary positions in layers of this type."""
    by_layer_type = config.get("rope_parameters") or {}
    rope = by_layer_type.get(layer_type) or config.get("rope_scaling") or {}
    require(rope, {"rope_type": ("default",)})
    return rope.get("rope_theta") or config.get(older_key) or default


def _modern_weights(
    shape: modern.Architecture, inner: int, layer_types: list[str], named: Named
) -> Weights:
    embeddings = {
        "words": named.take("embeddings.tok_embeddings.weight", shape.vocabulary, shape.width),
        "norm": named.take("embeddings.norm.weight", shape.width),
    }
    layers = [
        _modern_layer(shape, inner, index, layer_type, named)
        for index, layer_type in enumerate(layer_types)
    ]
    return dict(zip(shape.blocks, [embeddings, *layers], strict=True))


def _modern_layer(
    shape: modern.Architecture, inner: int, index: int, layer_type: str, named: Named
) -> Weights:
    """Return a layer's weights. The first has no norm before attention, the last a final one."""
    prefix = f"layers.{index}"
    width = shape.width

    def kernel(name: str, outputs: int, inputs: int) -> Float[np.ndarray, "inputs outputs"]:
        return np.ascontiguousarray(named.take(f"{prefix}.{name}.weight", outputs, inputs).T)

    layer = {"output_norm": named.take(f"{prefix}.mlp_norm.weight", width)}
    if index > 0:
        layer["attention_norm"] = named.take(f"{prefix}.attn_norm.weight", width)
    if index == shape.layers - 1:
        layer["final_norm"] = named.take("final_norm.weight", width)
    qkv_key = "qkv" if layer_type == "full_attention" else "local_qkv"
    layer[qkv_key] = kernel("attn.Wqkv", 3 * width, width)
    layer["mix"] = kernel("attn.Wo", width, width)
    layer["up"] = kernel("mlp.Wi", 2 * inner, width)
    layer["down"] = kernel("mlp.Wo", width, inner)
    return layer


class Family(NamedTuple):
    """How to read the checkpoints of one `model_type`."""

    network: Callable[[Settings], Network]
    keys: Mapping[str, str] = {}  # its own names in config.json, with BERT's
    spellings: Mapping[str, str] = {}  # and the same for parts of its tensors' names
    unused: tuple[str, ...] = ()  # keys of config.json that transformers does not read for it

    def standard_config(self, config: Settings) -> Settings:
        """Return a config with BERT's keys, and without those that are not read."""
        standard = {key: value for key, value in config.items() if key not in self.unused}
        for key, bert_key in self.keys.items():
            if key in standard:
                standard[bert_key] = standard[key]
        return standard

    def standard_tensors(self, named: Named) -> Named:
        """Return the tensors under BERT's names, as in a checkpoint without a task head."""
        tensors = {}
        for name, tensor in named.tensors.items():
            for spelling, bert_spelling in self.spellings.items():
                name = name.replace(spelling, bert_spelling)
            tensors[_NETWORK_PREFIX.sub("", name)] = tensor
        return Named(tensors)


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
    config = family.standard_config(config)
    require(config, _SUPPORTED)
    try:
        shape, convert = family.network(config)
    except KeyError as error:
        raise ValueError(f"its config.json lacks {error}, so it is not a BERT checkpoint") from None
    return shape, lambda named: convert(family.standard_tensors(named))
