"""What a training is asked to do, checked before it starts, and the encoder that it starts from."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
from flax.traverse_util import flatten_dict

from jnovelty import detectors
from jnovelty.core.config import USUAL_TOKENS, Config, ConfigSource, TuneLayers, load_config
from jnovelty.core.erasure import Digests
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Labelled, are_texts
from jnovelty.core.notices import notify
from jnovelty.detectors.base import BaseDetector
from jnovelty.encoders import cnn
from jnovelty.encoders.base import Encoder, VectorEncoder
from jnovelty.encoders.clip import Clip
from jnovelty.encoders.clip_checkpoint import load_clip
from jnovelty.encoders.convnet import ConvNet
from jnovelty.encoders.pretrained import load_encoder
from jnovelty.encoders.text import TextEncoder, check_tuning
from jnovelty.fitting.names import Reader

_OF_IMAGES: dict[str, type[Encoder]] = {"clip": Clip, "joint": ConvNet}

_OF_TEXTS = "max_", "prefix", "pooling", "shifts", "detectors.kernel_token"
# The starts of the keys that each kind has no use for.
_IDLE: dict[type[Encoder], tuple[str, ...]] = {
    TextEncoder: (),
    Clip: (*_OF_TEXTS, "tuning"),
    ConvNet: (*_OF_TEXTS, "encoder", "prompt", "precision"),
    VectorEncoder: (*_OF_TEXTS, "encoder", "prompt", "precision", "tuning", "network"),
}


class Recipe(NamedTuple):
    config: Config
    rows: Labelled
    validation: Labelled | None = None
    of_names: bool = False  # the rows are class names, and no examples
    is_sample: bool = False  # they are the bundled sample's
    erased: Digests = Digests()  # the texts that were erased from the model that it replaces


def configure(
    rows: Labelled,
    source: ConfigSource | None,
    encoder: str | os.PathLike[str] | None,
    tune_layers: TuneLayers | None,
    methods: Sequence[str] | None,
    seed: int | None,
    own: Mapping[str, BaseDetector] | None = None,
    **more: object,
) -> Config:
    """The config with the options that were given, checked against the data."""
    name = None if encoder is None else os.fspath(encoder)
    config = load_config(
        "default" if source is None else source,
        encoder=name,
        tune_layers=tune_layers,
        methods=methods,
        seed=seed,
        **more,
    )
    kind = _OF_IMAGES.get(config.network, TextEncoder if are_texts(rows.inputs) else VectorEncoder)
    for method in config.methods:
        offers = detectors.offered(kind.offers, config.detectors)
        detectors.resolve(method, offers, (own or {}).get(method))
    held = f"{rows.source} holds {kind.takes}"
    if kind is not TextEncoder and (config.tune_layers or (name and kind is not Clip)):
        raise InputError(f"{held}, so there is no encoder to choose or tune")
    if kind is not TextEncoder and config.detectors.ngrams:
        raise InputError(f"{held}, and this config needs texts for n-grams")
    if kind is not TextEncoder and (config.clean or more.get("mend_typos")):
        raise InputError(f"{held}, so there is no text to clean or mend")
    if config.detectors.ngrams and more.get("mend_typos"):
        raise InputError("this config reads n-grams, which learn from typos. Do not mend them")
    if idle := _idle(config, kind):
        notify("config", f"{held}, so these settings do nothing: {', '.join(idle)}")
    return config


def _idle(config: Config, kind: type[Encoder]) -> list[str]:
    """The settings that were changed, and cannot apply to this kind of model."""
    own, usual = (flatten_dict(c.model_dump(), sep=".") for c in (config, load_config()))
    idle = _IDLE[kind] + ("detectors.ngram_",) * (not config.detectors.ngrams)
    return [key for key in own if key.startswith(idle) and own[key] != usual[key]]


def as_used(config: Config, encoder: Encoder) -> Config:
    """With the values that it left to the checkpoint."""
    usual = {"max_tokens": USUAL_TOKENS, "pooling": "mean", "prefix": ""}
    left = (key for key in usual if getattr(config, key) is None)
    return config.model_copy(update={key: getattr(encoder, key, usual[key]) for key in left})


def encoder_for(rows: Labelled, config: Config) -> Encoder:
    return _text_encoder(config) if are_texts(rows.inputs) else VectorEncoder(rows.inputs.shape[1])


def reader_for(config: Config) -> Reader:
    """What embeds the class names."""
    if (
        config.network not in ("transformer", "clip")
        or config.tune_layers
        or config.detectors.ngrams
    ):
        raise InputError(
            "class names alone need a frozen encoder, as in the default and clip presets"
        )
    return (
        load_clip(config.encoder, config.precision)
        if config.network == "clip"
        else _text_encoder(config)
    )


def _text_encoder(config: Config) -> TextEncoder:
    if config.of_images:
        raise InputError(
            f"the network {config.network} is for images, which this command cannot use"
        )
    encoder = replace(
        load_encoder(config.encoder, config.max_tokens, config.pooling, config.prefix),
        precision=config.precision,
        whole=config.detectors.ngrams,
        clean=config.clean,
        max_windows=config.max_windows,
    )
    if config.network == "cnn":
        [words] = jax.tree.leaves(encoder.pretrained["embeddings"]["words"])
        (shape, weights), limit = cnn.untrained(words), config.max_tokens or USUAL_TOKENS
        encoder = replace(encoder, shape=shape, pretrained=weights, max_tokens=limit)
    check_tuning(encoder.shape, config.tune_layers)
    return encoder
