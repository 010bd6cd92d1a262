"""The table of the kinds of encoder."""

from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs, are_texts
from jnovelty.encoders.base import Encoder
from jnovelty.encoders.clip import Clip
from jnovelty.encoders.convnet import ConvNet
from jnovelty.encoders.text import TextEncoder
from jnovelty.encoders.vectors import VectorEncoder

# By the config's `network`.
ENCODERS: dict[str, type[Encoder]] = {
    "transformer": TextEncoder,
    "cnn": TextEncoder,
    "clip": Clip,
    "joint": ConvNet,
}


def named_by(config: Config) -> type[Encoder]:
    """Return the kind of encoder that the config names."""
    if config.network not in ENCODERS:
        raise InputError(
            f"config: network is {config.network!r}. Choose from: {', '.join(ENCODERS)}"
        )
    return ENCODERS[config.network]


def takes_images(config: Config) -> bool:
    """Tell whether a model of this config is one of images."""
    return named_by(config).takes == "images"


def kind_for(config: Config, inputs: Inputs) -> type[Encoder]:
    """Return the kind of encoder for a new model of these inputs. Vectors need none."""
    if takes_images(config) or are_texts(inputs):
        return named_by(config)
    return VectorEncoder


def saved_kind(name: str) -> type[Encoder] | None:
    """Return the kind that a saved model names, or None if this release lacks it."""
    kinds: list[type[Encoder]] = [*ENCODERS.values(), VectorEncoder]
    return next((kind for kind in kinds if kind.kind == name), None)
