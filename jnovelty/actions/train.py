"""Training a first model, from labelled rows or from the names of its classes."""

import hashlib
import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped

import jnovelty
from jnovelty.actions import calibrate, erasing, guard, images, intake
from jnovelty.actions.recipe import Recipe, check_takes_several_labels, encoder_for_names
from jnovelty.core import sampling
from jnovelty.core.config import Config, with_optional_tuning_off
from jnovelty.core.erasure import Erasures
from jnovelty.core.errors import InputError, listing
from jnovelty.core.history import new_entry
from jnovelty.core.inputs import (
    Inputs,
    Labelled,
    check_alike,
    learnable,
    note_lookalikes,
)
from jnovelty.core.kept import Kept, kept_of
from jnovelty.core.labels import OUT_OF_SCOPE, all_names, main_classes, members, with_any, with_only
from jnovelty.core.rows import Embeddings, Keys, Mask, Reading, Role, as_rows, roles_of
from jnovelty.encoders import kinds
from jnovelty.encoders.base import Encoder
from jnovelty.encoders.bert import Weights
from jnovelty.fitting import arrange, duplicates, names, strategies
from jnovelty.fitting.heads import TrainedHead, TrainingSet, train_head
from jnovelty.fitting.labelled_filler import with_gate_if_harmless
from jnovelty.fitting.refit import refit
from jnovelty.fitting.state import ModelState
from jnovelty.runtime import hosts
from jnovelty.tables.classes import check_readable
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.head import for_tuning


class Draft(NamedTuple):
    """Rows that are read and split. Their embeddings may have to wait for the training."""

    config: Config
    classes: tuple[str, ...]
    reading: Reading
    labels: Shaped[np.ndarray, " rows"]
    kept: Kept
    held_out: Mask
    duplicates: Keys
    has_validation: bool

    @property
    def targets(self) -> sampling.Labels:
        return main_classes(self.labels, self.classes)

    @property
    def training_set(self) -> TrainingSet:
        return TrainingSet(self.targets, self.reading.copies, ~self.held_out)


def train(
    recipe: Recipe, checkpoints: Checkpoints | None = None, encoder: Encoder | None = None
) -> ModelState:
    """Train a first model. With `checkpoints`, fine-tuning saves its progress as it goes.

    The audit's lines in a file of `rows` become the new model's audit, and its tests the guard's.
    A benchmark can give an `encoder` that it has made for this config, and that has met the texts
    before.
    """
    if recipe.of_names:
        return _from_names(recipe.rows, recipe.config)
    rows, roles = recipe.rows, roles_of(recipe.rows)
    is_audit, is_test = roles == Role.AUDIT, roles == Role.TEST
    if is_test.any() and is_test.all():
        raise InputError(f"{rows.source} lists only tests, which never teach. Give it to `guard`")
    if (is_audit | is_test).all():  # an audit alone is all that there is to learn from
        is_audit[:] = False
    examples = rows.take(~is_audit & ~is_test) if (is_audit | is_test).any() else rows
    model = _from_examples(recipe._replace(rows=examples), checkpoints, encoder)
    if is_audit.any():
        model = calibrate.calibrate(model, _accepted(model, rows.take(is_audit)), force=True)
    if is_test.any():
        model = guard.guard(model, _accepted(model, rows.take(is_test)), force=True)
    return model


def _accepted(model: ModelState, rows: Labelled) -> Labelled:
    return rows._replace(inputs=model.encoder.accept(rows.inputs, rows.source))


def _from_examples(
    recipe: Recipe, checkpoints: Checkpoints | None, encoder: Encoder | None
) -> ModelState:
    config, rows, validation = recipe.config, recipe.rows, recipe.validation
    if with_any(rows.labels, [OUT_OF_SCOPE]).any() and OUT_OF_SCOPE not in config.out_of_scope:
        config = config.model_copy(update={"out_of_scope": (*config.out_of_scope, OUT_OF_SCOPE)})
    _check_takes_labels(config, rows, validation)
    if kinds.takes_images(config):
        encoder, rows, validation = images.encode_images(rows, validation, config)
        rows, validation = _checked(rows, validation, config, recipe.erased)
    else:
        rows, validation = _checked(rows, validation, config, recipe.erased)  # before a download
        encoder = encoder or kinds.new_encoder(config, rows.inputs)
    intake.note_out_of_scope(config.out_of_scope, all_names(rows.labels))
    out_of_scope = rows.take(with_only(rows.labels, config.out_of_scope))
    rows = _in_scope(rows, config)
    encoder, config = with_gate_if_harmless(encoder, config, rows.inputs, rows.labels)
    requests = encoder.requests_in(_inputs_of_both(rows, validation))
    encoder = encoder.learn_words(requests)
    draft = read_and_split(encoder, rows, validation, config, requests)
    data = [draft.reading.copies, draft.targets, draft.held_out]
    model = train_on(draft, encoder, checkpoints_for(checkpoints, config, encoder, data))
    if len(out_of_scope.labels):
        model = _with_out_of_scope_rows(model, out_of_scope)
    entry = model.history[0] | {"sample": recipe.is_sample, "rows": len(model.rows)}
    return refit(replace(model, history=(entry,), erased=recipe.erased))


def read_and_split(
    encoder: Encoder,
    rows: Labelled,
    validation: Labelled | None,
    config: Config,
    requests: Inputs | None = None,
) -> Draft:
    """Read `learnable` rows, and hold some out, or else hold out the validation rows.

    `requests` has those of the rows and then of the validation rows, if they were found already.
    """
    if requests is None:
        requests = encoder.requests_in(_inputs_of_both(rows, validation))
    reading = encoder.read_requests(rows.inputs, requests[: len(rows.labels)])
    classes = tuple(sorted(all_names(rows.labels).difference(config.out_of_scope)))
    targets = main_classes(rows.labels, classes)
    intake.note_unread(rows.source, encoder, reading, config)
    intake.note_disputed(rows, reading.copies)
    intake.note_single_examples(members(rows.labels, classes), reading.copies, classes)
    if validation is None:
        sets = duplicates.find(reading, targets)
        held_out = sampling.hold_out(targets, sets, config.holdout, config.seed)
        return Draft(config, classes, reading, rows.labels, kept_of(rows), held_out, sets, False)

    validation_reading = encoder.read_requests(validation.inputs, requests[len(rows.labels) :])
    seen = np.isin(validation_reading.copies, reading.copies)
    validation = _not_empty(validation.without(seen, f"also found in {rows.source}"))
    validation_reading = validation_reading.take(~seen)
    intake.note_unread(validation.source, encoder, validation_reading, config)
    intake.note_disputed(validation, validation_reading.copies)
    both = reading.extended(validation_reading)
    labels = np.append(rows.labels, validation.labels)
    targets = main_classes(labels, classes)
    intake.note_leaks(validation.source, duplicates.find(both, targets), len(reading))
    kept = np.append(kept_of(rows), kept_of(validation))
    held_out = np.arange(len(both)) >= len(reading)
    return Draft(config, classes, both, labels, kept, held_out, both.copies, True)


def train_on(draft: Draft, encoder: Encoder, checkpoints: Checkpoints | None = None) -> ModelState:
    """Embed the draft's rows and train a head, with the encoder too if that is to learn.

    The model has no detector yet.
    """
    config, reading = draft.config, draft.reading
    if not (config.tune_layers or encoder.static):
        embeddings = embed_on_all_hosts(encoder, reading)
        return assemble(
            draft, encoder, train_head(draft.training_set, embeddings, config), embeddings
        )
    return strategies.learn(untuned(draft, encoder), "retrain", ~draft.held_out, checkpoints)


def untuned(draft: Draft, encoder: Encoder) -> ModelState:
    """Make the model whose encoder has yet to learn. Its embeddings and its head are zeros."""
    width = encoder.embed(draft.reading.take(slice(0))).shape[1]
    zeros = np.zeros((len(draft.labels), width), np.float32)
    return assemble(draft, encoder, for_tuning(width, len(draft.classes)), zeros)


def assemble(
    draft: Draft, encoder: Encoder, head: Weights, embeddings: Embeddings, role: Role = Role.TRAIN
) -> ModelState:
    """Put a draft and what was trained on it together, as a model with no detector yet."""
    rows = as_rows(draft.reading.with_embeddings(embeddings), draft.labels, role, draft.kept)
    return ModelState(
        config=encoder.config_as_used(draft.config),
        from_checkpoint=draft.config.left_to_checkpoint,
        classes=draft.classes,
        encoder=encoder,
        rows=replace(rows, held_out=draft.held_out, duplicates=draft.duplicates),
        example_count=len(rows),
        head=TrainedHead(head),
        has_validation=draft.has_validation,
        history=(new_entry("train", rows=len(rows), sample=False),),
    )


def embed_on_all_hosts(encoder: Encoder, reading: Reading) -> Embeddings:
    """Embed rows, with each process of a job doing its share."""
    return hosts.shared(lambda share: encoder.embed(reading.take(share)), len(reading))


def checkpoints_for(
    checkpoints: Checkpoints | None, config: Config, encoder: Encoder, data: list[np.ndarray]
) -> Checkpoints | None:
    """Tie the checkpoints to all that sets a training's course, and check that the hosts agree."""
    settings = [jnovelty.__version__, config.training_settings, encoder.save().settings]
    described = json.dumps([settings, [array.tolist() for array in data]])
    digest = hashlib.sha256(described.encode()).hexdigest()[:16]
    hosts.check_same(digest)
    return checkpoints.of_run(digest) if checkpoints and hosts.is_leader() else checkpoints


def _with_out_of_scope_rows(model: ModelState, given: Labelled) -> ModelState:
    """Add rows of no class after the examples, which stay split as they were trained."""
    rows = as_rows(model.encoder.encode(given.inputs), given.labels, Role.TRAIN, kept_of(given))
    arranged = arrange.with_rows(model, model.rows.extended(rows))
    return replace(model, rows=model.rows.extended(arranged.rows.take(~arranged.is_example)))


def _from_names(given: Labelled, config: Config) -> ModelState:
    """Make a model whose only rows are its classes' phrases."""
    given = _in_scope(_checked(given, None, config, Erasures())[0], config)
    check_readable(given.inputs, given.source)
    config = with_optional_tuning_off(config)
    encoder = encoder_for_names(config, given.inputs)
    config = config.model_copy(update={"methods": ("zeroshot",)})
    vectors = names.embed_phrases(encoder, config, list(given.inputs))
    inputs = given.inputs if encoder.takes == "texts" else vectors
    reading = encoder.read_requests(inputs, inputs)  # a name is read whole
    encoder = encoder.learn_gate(inputs, given.labels)
    intake.note_unread(given.source, encoder, reading, config)
    intake.note_disputed(given, reading.copies)
    classes = tuple(sorted(given.labels))
    draft = Draft(
        config=config,
        classes=classes,
        reading=replace(reading, texts=given.inputs, requests=given.inputs),
        labels=given.labels,
        kept=kept_of(given),
        held_out=np.zeros(len(reading), bool),
        duplicates=reading.copies,
        has_validation=False,
    )
    head = train_head(draft.training_set, vectors, config)
    model = assemble(draft, encoder, head, vectors, Role.NAME)
    return refit(replace(model, history=(model.history[0] | {"names": True},)))


def _inputs_of_both(rows: Labelled, validation: Labelled | None) -> Inputs:
    return rows.inputs if validation is None else np.concatenate([rows.inputs, validation.inputs])


def _in_scope(rows: Labelled, config: Config) -> Labelled:
    return rows.take(~with_only(rows.labels, config.out_of_scope))


def _check_takes_labels(config: Config, rows: Labelled, validation: Labelled | None) -> None:
    """Refuse, before any work, a method or a tuning that cannot take several labels a text."""
    labels = rows.labels if validation is None else np.append(rows.labels, validation.labels)
    classes = sorted(all_names(rows.labels).difference(config.out_of_scope))
    if (np.diff(members(labels, classes).rows) == 0).any():
        check_takes_several_labels(config, kinds.kind_for(config, rows.inputs))


def _checked(
    rows: Labelled, validation: Labelled | None, config: Config, erased: Erasures
) -> tuple[Labelled, Labelled | None]:
    """Leave out the rows that cannot be learned, and refuse data of fewer than two classes."""
    rows = erasing.without_erased(learnable(rows), erased)
    classes = all_names(rows.labels).difference(config.out_of_scope)
    if len(classes) < 2:
        rest = " or is out of scope" if config.out_of_scope else ""
        label = listing(classes or all_names(rows.labels))
        raise InputError(
            f"{rows.source}: every row has the label {label}{rest}. Give two classes or more"
        )
    note_lookalikes([*classes, *config.out_of_scope])
    intake.note_catch_alls(sorted(classes))
    if validation is None:
        return rows, None
    validation = erasing.without_erased(learnable(validation), erased)
    check_alike(validation, rows)
    unknown = ~with_any(validation.labels, classes)
    unknown |= ~with_only(validation.labels, [*classes, *config.out_of_scope])
    return rows, _not_empty(validation.without(unknown, "of classes that are not trained"))


def _not_empty(rows: Labelled) -> Labelled:
    if not len(rows.labels):
        raise InputError(f"{rows.source}: no row is left. Give other texts of the training classes")
    return rows
