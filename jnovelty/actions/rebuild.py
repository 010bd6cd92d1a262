"""`train --from`: building a model with other settings from the rows of an existing one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jnovelty.actions import intake, judging, recipe, train
from jnovelty.core import sampling
from jnovelty.core.config import (
    Config,
    ConfigSource,
    flattened,
    load_config,
    merged,
    nested,
    presets,
    read_settings,
    with_cleaning_as_meant,
    with_optional_tuning_off,
)
from jnovelty.core.errors import InputError
from jnovelty.core.history import new_entry
from jnovelty.core.labels import all_names
from jnovelty.core.rows import Role, Rows
from jnovelty.encoders import kinds
from jnovelty.encoders.base import Encoder
from jnovelty.fitting import arrange, names, strategies, withholding
from jnovelty.fitting.labelled_filler import with_gate_if_harmless
from jnovelty.fitting.refit import refit
from jnovelty.fitting.state import ModelState
from jnovelty.training.checkpoints import Checkpoints

_SOURCE = "the model"
# The settings that choose a checkpoint and say how it is read.
_OF_THE_CHECKPOINT = ("encoder", "network", "max_tokens", "pooling", "prefix")
# So many of a preset's settings, beside its encoder, show that a model was made with it.
_TELLING_SETTINGS = 2


def rebuild(
    old: ModelState,
    source: ConfigSource | None,
    options: Mapping[str, Any],
    checkpoints: Checkpoints | None = None,
    force: bool = False,
) -> ModelState:
    """Train a model afresh on the old one's rows, with a config and options in place of its own.

    Every row keeps its role, label and kept columns. The rule, the erasures, the history and the
    settings that are not given stay. An option of None was not given. `force` overrules the guard.
    """
    config = configure(old, source, options)
    texts, labels = old.examples.texts, old.examples.labels
    encoder, config = with_gate_if_harmless(_encoder_for(old, config), config, texts, labels)
    model = replace(
        withholding.with_guard_rows(old.with_full_history()),
        config=encoder.config_as_used(config),
        from_checkpoint=config.left_to_checkpoint,
        encoder=encoder,
        detectors={},
        is_arranged=False,
    )
    intake.note_out_of_scope(options.get("out_of_scope") or (), all_names(old.rows.labels))
    rows = _encoded_again(model) if encoder.takes == "texts" else model.rows
    if (config.seed, config.holdout) != (old.config.seed, old.config.holdout):
        rows = _held_out_anew(model, rows)
    model = arrange.with_rows(model, rows)

    data = [model.examples.copies, model.example_targets, model.examples.held_out]
    checkpoints = train.checkpoints_for(checkpoints, config, model.encoder, data)
    model = strategies.learn(model, "retrain", ~model.examples.held_out, checkpoints)
    before, after = (flattened(side.config.model_dump()) for side in (old, model))
    changed = [key for key in after if after[key] != before[key]]
    entry = new_entry("rebuild", rows=len(model.rows), changed=changed)
    return judging.judged(old, refit(model).with_change(entry), force)


def configure(old: ModelState, source: ConfigSource | None, options: Mapping[str, Any]) -> Config:
    """Lay the given config and options over the model's settings, and check the result."""
    settings = old.config.model_dump() | dict.fromkeys(old.from_checkpoint)
    if isinstance(source, str) and source in presets():
        settings = _without_preset(settings)
        if source in recipe.FOR_ANY_ENCODER and _has_chosen_encoder(old):
            settings |= {"encoder": old.config.encoder, "mend_typos": old.config.mend_typos}
    if source not in (None, "default"):
        settings = merged(settings, read_settings(source))
    settings = merged(settings, {key: value for key, value in options.items() if value is not None})
    # These are added to the model's own, since its rows depend on those.
    labels = [*old.config.out_of_scope, *settings["out_of_scope"]]
    settings["out_of_scope"] = list(dict.fromkeys(labels))
    kept = {column.casefold() for column in old.config.keep_columns}
    new_columns = [name for name in settings["keep_columns"] if name.casefold() not in kept]
    settings["keep_columns"] = [*old.config.keep_columns, *new_columns]
    if old.rows.has_names and not options.get("methods"):
        settings["methods"] = old.config.methods
    read = {name.casefold() for name in (*(settings["text_columns"] or ["text"]), "label")}
    for name in new_columns:
        if name.casefold() in read:
            raise InputError(f"the model stores {name!r} anyway. Leave it out of --keep-column")
    config = load_config(settings)
    is_new_encoder = old.encoder.takes == "texts" and config.encoder != old.config.encoder
    if is_new_encoder and recipe.needs_static_network(config):
        config = load_config(merged(settings, read_settings("fast")))
    if config.clean != old.config.clean or options.get("clean"):
        config = with_cleaning_as_meant(config)
    kind = kinds.kind_for(config, old.rows.inputs)
    if old.rows.has_names or not (kind.can_tune or options.get("tune_layers")):
        config = with_optional_tuning_off(config)
    if kind.takes != old.encoder.takes:
        raise InputError(
            f"the model takes {old.encoder.takes}, and this config is for {kind.takes}"
        )
    recipe.check(config, kind, _SOURCE, dict(options))
    if old.has_several_labels:
        recipe.check_takes_several_labels(config, kind)
    return config


def _has_chosen_encoder(model: ModelState) -> bool:
    """Tell whether the model's transformer was chosen for its texts, and not by a way to train."""
    static = model.encoder.static
    if static and not static.teacher:
        return False
    others = (read_settings(name) for name in presets() if name != "multilingual")
    return all(model.config.encoder != preset.get("encoder") for preset in others)


def _without_preset(settings: dict[str, Any]) -> dict[str, Any]:
    """Take the settings that came from a preset back to their defaults, to make room for another.

    The preset is known by its encoder and network, or else by having all its other settings.
    A setting that was changed since stays.
    """
    values, defaults = flattened(settings), flattened(read_settings("default"))
    from_preset = {"encoder", "network"}
    for name in presets():
        preset = flattened(read_settings(name))
        unchanged = {key for key, value in preset.items() if _same(values[key], value)}
        others = preset.keys() - {"encoder"}
        has_others = len(others) >= _TELLING_SETTINGS and others <= unchanged
        if has_others or _identity(defaults | preset) == _identity(values):
            from_preset |= unchanged
    return nested(values | {key: defaults[key] for key in from_preset})


def _identity(settings: Mapping[str, Any]) -> tuple[str, str]:
    return settings["encoder"].partition("@")[0], settings["network"]


def _same(value: object, other: object) -> bool:
    """Compare two settings, of which a list may have become a tuple."""
    if isinstance(value, tuple) and isinstance(other, Sequence):
        return value == tuple(other)
    return value == other


def _encoder_for(old: ModelState, config: Config) -> Encoder:
    """Start from the model's own pretrained weights if they still serve, which needs no network."""
    # A setting that came from the checkpoint is None in the new config, and filled in in the old.
    as_before = old.config.model_dump() | dict.fromkeys(old.from_checkpoint)
    same_checkpoint = all(
        getattr(config, key) in (as_before[key], getattr(old.config, key))
        for key in _OF_THE_CHECKPOINT
    )
    if old.rows.has_names:
        if config.tune_layers and not old.config.tune_layers:
            raise InputError("a model that was made from class names needs a frozen encoder")
        config = recipe.without_mending(config)
    if same_checkpoint:
        return old.encoder.restarted(config)
    if old.encoder.takes != "texts":
        raise InputError(
            "the model keeps only its rows' vectors, so its encoder cannot change. "
            "Train a new one on the data"
        )
    return kinds.named_by(config).create(config, old.rows.texts)


def _encoded_again(model: ModelState) -> Rows:
    """Read and embed every row's text with the model's new encoder."""
    rows, config = model.rows, model.config
    requests = model.encoder.requests_in(rows.texts)
    encoder = model.encoder.learn_words(requests[model.is_example])
    reading = encoder.read_requests(rows.texts, requests)
    intake.note_unread(_SOURCE, encoder, reading, config)
    if config.tune_layers:  # they are embedded once the layers are tuned
        width = encoder.embed(reading.take(slice(1))).shape[1]
        embeddings = np.zeros((len(rows), width), np.float32)
    else:
        embeddings = train.embed_on_all_hosts(encoder, reading)
    is_name = rows.of_role(Role.NAME)
    if is_name.any():
        embeddings[is_name] = names.embed_phrases(encoder, config, list(rows.texts[is_name]))
    return replace(rows, **reading.with_embeddings(embeddings).columns())


def _held_out_anew(model: ModelState, rows: Rows) -> Rows:
    """Draw the held-out rows again, unless the user chose them."""
    if model.has_validation:
        return rows
    trained = model.is_example & rows.of_role(Role.TRAIN)
    held_out = np.zeros(len(rows), bool)
    if trained.any():
        held_out[trained] = sampling.hold_out(
            model.targets[trained],
            rows.duplicates[trained],
            model.config.holdout,
            model.config.seed,
        )
    return replace(rows, held_out=held_out)
