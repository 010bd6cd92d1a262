"""How a model's head and layers learn rows that it has been given."""

from dataclasses import replace
from typing import cast

import numpy as np

from jnovelty.core import sampling
from jnovelty.core.config import STRATEGIES, TuneLayers, load_config
from jnovelty.core.errors import InputError
from jnovelty.core.later import Later
from jnovelty.core.rows import Embeddings, Mask
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.text import TextEncoder, check_tuning
from jnovelty.fitting import classifier
from jnovelty.fitting.state import Parts
from jnovelty.training import head
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.tuning import Frozen


def configured(parts: Parts, strategy: str, tune_layers: TuneLayers | None) -> Parts:
    if strategy not in STRATEGIES:
        raise InputError(f"unknown strategy {strategy!r}. Choose from: {', '.join(STRATEGIES)}")
    config = parts.config
    if tune_layers is not None:
        config = load_config(config.model_dump(), tune_layers=tune_layers)
    if tune_layers and strategy == "instant":
        raise InputError(
            "the instant strategy tunes no layers. Choose sampled, finetune or retrain"
        )
    if strategy == "instant":
        return parts
    if isinstance(parts.encoder, TextEncoder):
        check_tuning(parts.encoder.shape, config.tune_layers)
    elif tune_layers:
        raise InputError("the model was not trained on texts, so it has no encoder layers to tune")
    return replace(parts, config=config)


def learned(parts: Parts, strategy: str, chosen: Mask) -> Parts:
    """With a head for all its classes, and its rows' embeddings up to date."""
    if strategy == "instant":
        return classifier.with_new_head(parts)
    parts = replace(parts, detectors={})  # no state suits embeddings that move
    if parts.config.tune_layers:
        frozen = Frozen(starting_encoder(parts, strategy), parts.config)
        encoder, trained = tuned(parts, strategy, chosen, frozen)
        embeddings = classifier.embedded_again(encoder, frozen, parts.all_rows)
        return _moved(replace(parts, encoder=encoder, head=Later(value=trained)), embeddings)
    if strategy != "retrain":
        return replace(parts, head=Later(value=_further_head(parts, chosen)))
    if parts.encoder.is_tuned:
        encoder = starting_encoder(parts, strategy)
        parts = _moved(replace(parts, encoder=encoder), encoder.embed(parts.all_rows))
    return classifier.with_new_head(parts)


def _moved(parts: Parts, embeddings: Embeddings) -> Parts:
    own, aside = np.split(embeddings, [len(parts.rows)])
    return replace(
        parts,
        rows=replace(parts.rows, embeddings=own),
        aside=replace(parts.aside, embeddings=aside),
    )


def starting_encoder(parts: Parts, strategy: str) -> TextEncoder:
    encoder = cast(TextEncoder, parts.encoder)
    return encoder.retuned({}) if strategy == "retrain" else encoder


def tuned(
    parts: Parts,
    strategy: str,
    chosen: Mask,
    frozen: Frozen,
    checkpoints: Checkpoints | None = None,
) -> tuple[TextEncoder, Weights]:
    # The head goes first: its new columns are still empty, and would mislead the layers.
    start = None if strategy == "retrain" else _further_head(parts, chosen)
    lesson = classifier.Lesson(parts.rows, parts.targets, chosen)
    encoder = starting_encoder(parts, strategy)
    return classifier.tuned(encoder, lesson, parts.config, frozen, checkpoints, start)


def _further_head(parts: Parts, chosen: Mask) -> Weights:
    lesson = classifier.Lesson(parts.rows, parts.targets, chosen)
    start = head.widened(parts.head(), len(parts.classes))
    return classifier.trained_head(lesson, parts.rows.embeddings, parts.config, start)


def rows_for(parts: Parts, strategy: str, fed: Mask, old_classes: int) -> Mask:
    """Those that a strategy trains on. `fed` are the feedback's that are not held out."""
    targets, trainable = parts.targets, ~parts.rows.held_out
    if strategy in ("instant", "retrain"):
        return trainable
    if strategy == "finetune":
        return fed
    # From each old class, as many training rows as the largest feedback class has.
    pool = np.flatnonzero(~fed & trainable & (targets < old_classes))
    turns = np.random.default_rng(parts.config.seed).random(len(pool))
    replayed = pool[sampling.rank_in_class(targets[pool], turns) < np.bincount(targets[fed]).max()]
    return fed | np.isin(np.arange(len(fed)), replayed)
