"""The table of the kinds of encoder."""

from importlib import import_module

from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs, are_texts
from jnovelty.encoders.base import Encoder
from jnovelty.encoders.vectors import VectorEncoder

# By the config's `network`, each as "module:Class" within this package.
ENCODERS = {
    "transformer": "text:TextEncoder",
    "cnn": "text:TextEncoder",
    "static": "static:StaticEncoder",
    "clip": "clip:Clip",
    "joint": "convnet:ConvNet",
}


def named_by(config: Config) -> type[Encoder]:
    """Return the kind of encoder that the config names."""
    if config.network not in ENCODERS:
        raise InputError(
            f"config: network is {config.network!r}. Choose from: {', '.join(ENCODERS)}"
        )
    return _imported(ENCODERS[config.network])


def takes_images(config: Config) -> bool:
    """Tell whether a model of this config is one of images."""
    return named_by(config).takes == "images"


def kind_for(config: Config, inputs: Inputs) -> type[Encoder]:
    """Return the kind of encoder for a new model of these inputs. Vectors need none."""
    if takes_images(config) or are_texts(inputs):
        return named_by(config)
    return VectorEncoder


def new_encoder(config: Config, inputs: Inputs) -> Encoder:
    """Make the encoder that a new model of these inputs starts with."""
    return kind_for(config, inputs).create(config, inputs)


def saved_kind(name: str) -> type[Encoder] | None:
    """Return the kind that a saved model names, or None if this release lacks it."""
    if name == VectorEncoder.kind:
        return VectorEncoder
    kinds = map(_imported, ENCODERS.values())
    return next((kind for kind in kinds if kind.kind == name), None)


def _imported(entry: str) -> type[Encoder]:
    module, class_name = entry.split(":")
    return getattr(import_module(f"jnovelty.encoders.{module}"), class_name)
