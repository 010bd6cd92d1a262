"""Read a Hugging Face checkpoint of CLIP, by hub name or from a folder."""

from typing import Any

from safetensors import SafetensorError
from tokenizers import Tokenizer

from jnovelty.core.config import Precision
from jnovelty.core.errors import InputError
from jnovelty.encoders.bert import Architecture, Weights
from jnovelty.encoders.clip import Clip, Shape
from jnovelty.encoders.hub import Folder, checkpoint_files
from jnovelty.encoders.tensors import Named, read_tensors

# What a config means by lacking a key: transformers saves only those that differ from these.
_DEFAULTS = {"num_hidden_layers": 12, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
_TEXT_DEFAULTS = _DEFAULTS | {
    "hidden_size": 512,
    "intermediate_size": 2048,
    "num_attention_heads": 8,
}
_IMAGE_DEFAULTS = _DEFAULTS | {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_attention_heads": 12,
}


def load_clip(source: str, precision: Precision) -> Clip:
    """Load both towers of a CLIP, or raise an InputError that says what is wrong with it."""
    folder = checkpoint_files(source)
    try:
        config = folder.json("config.json")
        if config.get("model_type") != "clip":
            raise ValueError(f"its model_type is {config.get('model_type')!r}, and must be 'clip'")
        named = Named(read_tensors(folder))
        shape = _shape(config, _preprocessing(folder), named)
        tokenizer = Tokenizer.from_buffer(folder.existing("tokenizer.json").read_bytes())
        return Clip(shape, tokenizer.to_str(), _weights(named, shape), precision)
    except InputError:
        raise
    except (ValueError, SafetensorError) as error:
        raise InputError(f"encoder {source}: {error}") from None
    except KeyError as error:
        raise InputError(f"encoder {source}: it lacks {error}, so it is no whole CLIP") from None


def _preprocessing(folder: Folder) -> dict[str, Any]:
    """Read the settings that say how an image is resized, cropped and normalised."""
    processor = folder.json("processor_config.json", {})  # as transformers 5 saves it
    return processor.get("image_processor") or folder.json("preprocessor_config.json")


def _shape(config: dict[str, Any], preprocessing: dict[str, Any], named: Named) -> Shape:
    """Return the architectures of both towers, with the preprocessing of images."""
    size = preprocessing["size"]
    crop = preprocessing["crop_size"]
    return Shape(
        image=_tower(_IMAGE_DEFAULTS | config["vision_config"], "vision_model", named),
        text=_tower(_TEXT_DEFAULTS | config["text_config"], "text_model", named),
        patch=named.tensors["vision_model.embeddings.patch_embedding.weight"].shape[-1],
        # In older checkpoints, these two are bare numbers.
        shortest_edge=size if isinstance(size, int) else size["shortest_edge"],
        crop=crop if isinstance(crop, int) else crop["height"],
        mean=preprocessing["image_mean"],
        deviation=preprocessing["image_std"],
    )


def _tower(config: dict[str, Any], prefix: str, named: Named) -> Architecture:
    """Return the architecture of the tower whose tensors' names start with `prefix`."""
    activation = config["hidden_act"]
    if activation not in ("gelu", "quick_gelu"):
        raise ValueError(f"its hidden_act is {activation!r}, and must be a GELU")
    return Architecture(
        vocabulary=0,
        positions=len(named.tensors[f"{prefix}.embeddings.position_embedding.weight"]),
        width=config["hidden_size"],
        inner=config["intermediate_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        epsilon=config["layer_norm_eps"],
        norm_first=True,
        quick_gelu=activation == "quick_gelu",
        causal=prefix == "text_model",
    )


def _weights(named: Named, shape: Shape) -> Weights:
    """Convert the checkpoint's tensors into the blocks of both towers."""
    image = {"embeddings": _image_embeddings(named, shape)}
    text = {"embeddings": _text_embeddings(named, shape.text.width)}
    image |= _layers(named, "vision_model", shape.image)
    image["top"] = _top(named, "vision_model.post_layernorm", "visual_projection", shape.image)
    text |= _layers(named, "text_model", shape.text)
    text["top"] = _top(named, "text_model.final_layer_norm", "text_projection", shape.text)
    return {"image": image, "text": text}


def _image_embeddings(named: Named, shape: Shape) -> Weights:
    width = shape.image.width
    tokens = (shape.crop // shape.patch) ** 2 + 1  # the patches, and the class token
    prefix = "vision_model.embeddings"
    return {
        "patches": named.take(f"{prefix}.patch_embedding.weight", 3, shape.patch, shape.patch),
        "class": named.take(f"{prefix}.class_embedding", width),
        "positions": named.take(f"{prefix}.position_embedding.weight", tokens, width),
        "norm": named.norm("vision_model.pre_layrnorm", width),  # sic
    }


def _text_embeddings(named: Named, width: int) -> Weights:
    return {
        "words": named.take("text_model.embeddings.token_embedding.weight", width),
        "positions": named.take("text_model.embeddings.position_embedding.weight", width),
    }


def _layers(named: Named, prefix: str, tower: Architecture) -> Weights:
    """Return the weights of a tower's transformer layers, by block name."""
    width = tower.width
    layers = {}
    for index, block in enumerate(tower.blocks[1:]):
        name = f"{prefix}.encoder.layers.{index}"
        projections = [f"{name}.self_attn.{part}_proj" for part in "qkv"]
        layers[block] = {
            "qkv": named.linear(projections, width, width),
            "mix": named.linear([f"{name}.self_attn.out_proj"], width, width),
            "attention_norm": named.norm(f"{name}.layer_norm1", width),
            "up": named.linear([f"{name}.mlp.fc1"], width, tower.inner),
            "down": named.linear([f"{name}.mlp.fc2"], tower.inner, width),
            "output_norm": named.norm(f"{name}.layer_norm2", width),
        }
    return layers


def _top(named: Named, norm: str, projection: str, tower: Architecture) -> Weights:
    """Return a tower's last norm, and its projection into the space that the towers share."""
    kernel = named.take(f"{projection}.weight", tower.width)
    return {"norm": named.norm(norm, tower.width), "projection": kernel}
