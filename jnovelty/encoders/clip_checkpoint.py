"""Reading a Hugging Face checkpoint of CLIP, by hub name or from a folder."""

from typing import Any

from safetensors import SafetensorError
from tokenizers import Tokenizer

from jnovelty.core.config import Precision
from jnovelty.core.errors import InputError
from jnovelty.encoders.bert import Architecture, Weights
from jnovelty.encoders.clip import Clip, Shape
from jnovelty.encoders.families import Named
from jnovelty.encoders.hub import Folder, checkpoint_files
from jnovelty.encoders.pretrained import tensors_of

# What a config means by lacking a key: transformers saves only those that differ from these.
_BOTH = {"num_hidden_layers": 12, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
_TEXT = _BOTH | {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8}
_IMAGE = _BOTH | {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}


def load_clip(source: str, precision: Precision) -> Clip:
    folder = checkpoint_files(source)
    try:
        config = folder.json("config.json")
        if config.get("model_type") != "clip":
            raise ValueError(f"its model_type is {config.get('model_type')!r}, and must be 'clip'")
        named = Named(tensors_of(folder))
        shape = _shape(config, _preprocessing(folder), named)
        tokenizer = Tokenizer.from_buffer(folder.existing("tokenizer.json").read_bytes())
        return Clip(shape, tokenizer.to_str(), _convert(named, shape), precision)
    except InputError:
        raise
    except (ValueError, SafetensorError) as error:
        raise InputError(f"encoder {source}: {error}") from None
    except KeyError as error:
        raise InputError(f"encoder {source}: it lacks {error}, so it is no whole CLIP") from None


def _preprocessing(folder: Folder) -> dict[str, Any]:
    joined = folder.json("processor_config.json", {})  # as transformers 5 saves it
    return joined.get("image_processor") or folder.json("preprocessor_config.json")


def _shape(config: dict[str, Any], preprocessing: dict[str, Any], named: Named) -> Shape:
    def tower(own: dict[str, Any], prefix: str) -> Architecture:
        if own["hidden_act"] not in ("gelu", "quick_gelu"):
            raise ValueError(f"its hidden_act is {own['hidden_act']!r}, and must be a GELU")
        return Architecture(
            vocabulary=0,
            positions=len(named.tensors[f"{prefix}.embeddings.position_embedding.weight"]),
            width=own["hidden_size"],
            inner=own["intermediate_size"],
            layers=own["num_hidden_layers"],
            heads=own["num_attention_heads"],
            epsilon=own["layer_norm_eps"],
            norm_first=True,
            quick_gelu=own["hidden_act"] == "quick_gelu",
            causal=prefix == "text_model",
        )

    size, crop = preprocessing["size"], preprocessing["crop_size"]  # older ones are bare numbers
    return Shape(
        image=tower(_IMAGE | config["vision_config"], "vision_model"),
        text=tower(_TEXT | config["text_config"], "text_model"),
        patch=named.tensors["vision_model.embeddings.patch_embedding.weight"].shape[-1],
        shortest_edge=size if isinstance(size, int) else size["shortest_edge"],
        crop=crop if isinstance(crop, int) else crop["height"],
        mean=preprocessing["image_mean"],
        deviation=preprocessing["image_std"],
    )


def _convert(named: Named, shape: Shape) -> Weights:
    def layers(prefix: str, tower: Architecture) -> Weights:
        width, inner, found = tower.width, tower.inner, {}
        for index, block in enumerate(tower.blocks[1:]):
            name = f"{prefix}.encoder.layers.{index}"
            projections = [f"{name}.self_attn.{part}_proj" for part in "qkv"]
            found[block] = {
                "qkv": named.linear(projections, width, width),
                "mix": named.linear([f"{name}.self_attn.out_proj"], width, width),
                "attention_norm": named.norm(f"{name}.layer_norm1", width),
                "up": named.linear([f"{name}.mlp.fc1"], width, inner),
                "down": named.linear([f"{name}.mlp.fc2"], inner, width),
                "output_norm": named.norm(f"{name}.layer_norm2", width),
            }
        return found

    def top(norm: str, projection: str, width: int) -> Weights:
        kernel = named.take(f"{projection}.weight", width)
        return {"top": {"norm": named.norm(norm, width), "projection": kernel}}

    seeing, reading, patch = shape.image.width, shape.text.width, shape.patch
    tokens = (shape.crop // patch) ** 2 + 1
    image = {
        "patches": named.take("vision_model.embeddings.patch_embedding.weight", 3, patch, patch),
        "class": named.take("vision_model.embeddings.class_embedding", seeing),
        "positions": named.take(
            "vision_model.embeddings.position_embedding.weight", tokens, seeing
        ),
        "norm": named.norm("vision_model.pre_layrnorm", seeing),  # sic
    }
    text = {
        "words": named.take("text_model.embeddings.token_embedding.weight", reading),
        "positions": named.take("text_model.embeddings.position_embedding.weight", reading),
    }
    return {
        "image": {"embeddings": image}
        | layers("vision_model", shape.image)
        | top("vision_model.post_layernorm", "visual_projection", seeing),
        "text": {"embeddings": text}
        | layers("text_model", shape.text)
        | top("text_model.final_layer_norm", "text_projection", reading),
    }
