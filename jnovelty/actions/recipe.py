"""What a training is asked to do, checked against its data before it starts."""

import os
from contextlib import suppress
from typing import Any, NamedTuple

from jnovelty import detectors
from jnovelty.core.config import (
    Config,
    ConfigSource,
    flattened,
    load_config,
    merged,
    presets,
    read_settings,
    with_cleaning_as_meant,
    with_optional_tuning_off,
)
from jnovelty.core.erasure import Erasures
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs, Labelled, are_texts
from jnovelty.core.notices import muted, notify
from jnovelty.encoders import kinds, static_checkpoint
from jnovelty.encoders.base import Encoder
from jnovelty.fitting import strategies
from jnovelty.text.language import is_mostly_not_english

FOR_ANY_ENCODER = ("tuned", "fast")  # these presets only say how to train


class Recipe(NamedTuple):
    """The settings and the data of a first training."""

    config: Config
    rows: Labelled
    validation: Labelled | None = None
    of_names: bool = False  # the rows are class names, and no examples
    is_sample: bool = False  # they are the bundled sample's
    erased: Erasures = Erasures()  # what was erased from the model that it replaces


def configure(
    rows: Labelled, source: ConfigSource, custom: dict[str, Any] | None = None, **options: object
) -> Config:
    """Load a config with the options that were given, and check it against the data.

    An option of None was not given. `custom` has a researcher's own detectors, by name.
    """
    config = with_cleaning_as_meant(load_config(source, **options))
    if are_texts(rows.inputs) and needs_static_network(config):
        settings = merged(read_settings("fast"), read_settings(source)) | {"network": "static"}
        config = with_cleaning_as_meant(load_config(settings, **options))
    kind = kinds.kind_for(config, rows.inputs)
    if not (kind.can_tune or options.get("tune_layers")):
        config = with_optional_tuning_off(config)
    check(config, kind, rows.source, options, custom)
    unused = _unused_settings(config, kind)
    if unused:
        notify(
            "config",
            f"{rows.source} holds {kind.takes}, so these settings do nothing: {', '.join(unused)}",
        )
    return config


def needs_static_network(config: Config) -> bool:
    """Tell whether a config names a model2vec checkpoint as if it were a transformer."""
    of_presets = {read_settings(name).get("encoder") for name in presets()}
    if config.network != "transformer" or config.encoder in of_presets:
        return False
    with suppress(InputError), muted():  # loading the encoder will tell, once the data is checked
        return static_checkpoint.is_static(config.encoder)
    return False


def configure_for_language(
    rows: Labelled, source: ConfigSource | None, **options: object
) -> Config:
    """Configure a first training, from `multilingual` if the texts are mostly not English.

    A source of None was not given. An encoder that was given is kept, and so is a preset's own.
    """
    given = {} if source is None else read_settings(source)
    is_preset = isinstance(source, str | os.PathLike) and os.fspath(source) in presets()
    is_preset = is_preset and source not in FOR_ANY_ENCODER
    is_chosen = is_preset or "encoder" in given or options.get("encoder") is not None
    source = source or "default"
    takes_texts = kinds.kind_for(load_config(source, **options), rows.inputs).tokenizes
    if not is_chosen and takes_texts and is_mostly_not_english(rows.inputs.tolist()):
        notify(
            "language",
            f"{rows.source} is mostly not in English, so the preset multilingual is used. "
            "To keep the English encoder, name it, or give --config default",
        )
        source = merged(read_settings("multilingual"), given)
    return configure(rows, source, None, **options)


def check(
    config: Config,
    kind: type[Encoder],
    source: str,
    options: dict[str, object],
    custom: dict[str, Any] | None = None,
) -> None:
    """Refuse methods and options that this kind of encoder cannot serve."""
    offers = detectors.offered(kind.offers, config.detectors)
    for method in config.methods:
        detectors.resolve(method, offers, (custom or {}).get(method))
    if kind.takes == "texts":
        because = f"the network is {config.network}"
    else:
        because = f"{source} holds {kind.takes}"
    cannot_tune = config.tune_layers and not kind.can_tune
    if cannot_tune and kind.tokenizes:
        raise InputError(f"{because}, so there are no layers to tune")
    if cannot_tune or (options.get("encoder") and not kind.loads_checkpoint):
        raise InputError(f"{because}, so there is no encoder to choose or tune")
    if config.detectors.ngrams and "ngrams" not in kind.offers:
        raise InputError(f"{because}, and this config needs texts for n-grams")
    if (options.get("clean") or options.get("mend_typos")) and not kind.tokenizes:
        raise InputError(f"{because}, so there is no text to clean or mend")
    if config.detectors.ngrams and options.get("mend_typos"):
        raise InputError("this config reads n-grams, which learn from typos. Do not mend them")
    kept = {column.casefold() for column in config.keep_columns}
    if len(kept) < len(config.keep_columns):
        raise InputError("two kept columns differ only in case. Keep one of them")


def check_takes_several_labels(config: Config, kind: type[Encoder]) -> None:
    """Refuse a tuning or a method that cannot take several labels a text."""
    strategies.check_labels(config, "retrain", several_labels=True)
    offers = detectors.offered(kind.offers, config.detectors, several_labels=True)
    for method in config.methods:
        detectors.resolve(method, offers)


def plain_encoder(config: Config, inputs: Inputs) -> Encoder:
    """Make an encoder for vectors, or one that reads texts as they are, as the benchmarks do."""
    if kinds.takes_images(config):
        raise InputError(
            f"the network {config.network} is for images, which this command cannot use"
        )
    return kinds.new_encoder(as_published(config), inputs)


def as_published(config: Config) -> Config:
    """Return the config for a published protocol, which neither cleans nor mends its texts."""
    return without_mending(config).model_copy(update={"clean": ()})


def encoder_for_names(config: Config, names: Inputs) -> Encoder:
    """Make the encoder of a model that has only its classes' names."""
    kind = kinds.named_by(config)
    is_frozen = not config.tune_layers and config.network != "cnn"
    if "names" not in kind.offers or not is_frozen or config.detectors.ngrams:
        raise InputError(
            "class names alone need a frozen encoder, as in the default and clip presets"
        )
    return kind.create(without_mending(config), names)


def without_mending(config: Config) -> Config:
    """Return the config for an encoder that has no training texts to learn its words from."""
    return config.model_copy(update={"mend_typos": False})


def _unused_settings(config: Config, kind: type[Encoder]) -> list[str]:
    """List the settings that were changed, and cannot apply to this kind of model."""
    prefixes = []
    if not kind.loads_checkpoint:
        prefixes += ["encoder", "prompt", "precision"]
    if not kind.tokenizes:
        prefixes += ["max_", "prefix", "pooling", "shifts", "clean"]
        prefixes += ["detectors.kernel_token", "detectors.kernel_characters"]
    if not (kind.can_tune or kind.trains_once):
        prefixes.append("tuning")
    if kind.kind != "static":
        prefixes.append("table")
    if kind.takes == "vectors":
        prefixes.append("network")
    if not config.detectors.ngrams:
        prefixes.append("detectors.ngram_")
    given, usual = flattened(config.model_dump()), flattened(load_config().model_dump())
    return [key for key in given if key.startswith(tuple(prefixes)) and given[key] != usual[key]]
