"""A first model, from labelled rows or from the names of its classes."""

import hashlib
import json
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

import jnovelty
from jnovelty.actions import calibrate, edit, erasing, images, intake
from jnovelty.actions.recipe import Recipe, as_used, encoder_for, reader_for
from jnovelty.core import sampling
from jnovelty.core.config import Config
from jnovelty.core.erasure import Digests
from jnovelty.core.errors import InputError, listing
from jnovelty.core.inputs import Labelled, among, check_alike, learnable, note_lookalikes, numbered
from jnovelty.core.later import Later
from jnovelty.core.rows import Embeddings, Keys, Mask, Reading, Role, as_rows, roles_of
from jnovelty.encoders.base import Encoder
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.text import TextEncoder
from jnovelty.fitting import classifier, duplicates, names, refit, vocabulary
from jnovelty.fitting.state import Parts, event
from jnovelty.inference.rules import Rule
from jnovelty.runtime import hosts
from jnovelty.tables.classes import check_readable
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.tuning import Frozen


class Draft(NamedTuple):
    """Rows that are read and split. Their embeddings may have to wait for the training."""

    config: Config
    classes: tuple[str, ...]
    reading: Reading
    targets: sampling.Labels
    held_out: Mask
    duplicates: Keys
    own_validation: bool

    @property
    def lesson(self) -> classifier.Lesson:
        return classifier.Lesson(self.reading, self.targets, ~self.held_out)


def train(recipe: Recipe, checkpoints: Checkpoints | None = None) -> Parts:
    """Train a first model. With `checkpoints`, fine-tuning saves its progress as it goes.

    The audit's lines in a file of `rows` become the new model's audit.
    """
    if recipe.of_names:
        return _from_names(recipe.rows, recipe.config)
    is_audit = roles_of(recipe.rows) == Role.AUDIT
    if is_audit.all():  # there is nothing else to learn from
        return _from_examples(recipe, checkpoints)
    parts = _from_examples(recipe._replace(rows=recipe.rows.take(~is_audit)), checkpoints)
    if not is_audit.any():
        return parts
    audit = recipe.rows.take(is_audit)
    audit = audit._replace(inputs=parts.encoder.accept(audit.inputs, audit.source))
    return calibrate.calibrate(parts, audit, Rule(), (), anew=False)


def _from_examples(recipe: Recipe, checkpoints: Checkpoints | None) -> Parts:
    config, rows, validation = recipe.config, recipe.rows, recipe.validation
    encoder: Encoder
    if config.of_images:
        encoder, rows, validation = images.prepared(rows, validation, config)
        rows, validation = _checked(rows, validation, config, recipe.erased)
    else:
        rows, validation = _checked(rows, validation, config, recipe.erased)  # before a download
        encoder = encoder_for(rows, config)
    outside, rows = rows.of_classes(config.out_of_scope), _in_scope(rows, config)
    if isinstance(encoder, TextEncoder) and config.mend_typos and not config.detectors.ngrams:
        texts = rows.inputs if validation is None else np.append(rows.inputs, validation.inputs)
        encoder = vocabulary.learn(encoder, texts)
    draft = drafted(encoder, rows, validation, config)
    hosts.check_same(digest := _digest(draft, encoder))
    saver = checkpoints.of_run(digest) if checkpoints and hosts.is_leader() else checkpoints
    parts = trained(draft, encoder, saver)
    if len(outside.labels):
        more = edit.as_lessons(parts, outside, Role.TRAIN)
        parts = replace(parts, aside=edit.with_rows(parts, parts.rows.extended(more)).aside)
    intake.note_out_of_scope(config.out_of_scope, set(outside.labels))
    entry = parts.history[0] | {"sample": recipe.is_sample, "rows": len(parts.all_rows)}
    return refit.refitted(replace(parts, history=(entry,), erased=recipe.erased))


def drafted(encoder: Encoder, rows: Labelled, validation: Labelled | None, config: Config) -> Draft:
    """Of `learnable` rows."""
    classes, reading = tuple(sorted(set(rows.labels))), encoder.read(rows.inputs)
    targets = numbered(rows.labels, classes)
    intake.note_unread(rows.source, encoder, reading, config)
    intake.note_disputed(rows, reading.copies)
    intake.note_single_examples(targets, reading.copies, classes)
    if validation is None:
        sets = duplicates.find(reading, targets)
        held_out = sampling.hold_out(targets, sets, config.holdout, config.seed)
        return Draft(config, classes, reading, targets, held_out, sets, False)
    more = encoder.read(validation.inputs)
    seen = np.isin(more.copies, reading.copies)
    validation = _not_empty(validation.without(seen, f"also found in {rows.source}"))
    intake.note_unread(validation.source, encoder, more := more.take(~seen), config)
    intake.note_disputed(validation, more.copies)
    both = reading.extended(more)
    targets = np.append(targets, numbered(validation.labels, classes))
    intake.note_leaks(validation.source, duplicates.find(both, targets), len(reading))
    return Draft(
        config, classes, both, targets, np.arange(len(both)) >= len(reading), both.copies, True
    )


def trained(draft: Draft, encoder: Encoder, checkpoints: Checkpoints | None = None) -> Parts:
    """With no detector yet."""
    config, reading = draft.config, draft.reading
    if not config.tune_layers:
        embeddings = hosts.shared(lambda own: encoder.embed(reading.take(own)), len(reading))
        head = classifier.trained_head(draft.lesson, embeddings, config)
        return assembled(draft, encoder, head, embeddings)
    frozen = Frozen(start := cast(TextEncoder, encoder), config)
    tuned, head = classifier.tuned(start, draft.lesson, config, frozen, checkpoints)
    return assembled(draft, tuned, head, classifier.embedded_again(tuned, frozen, reading))


def assembled(draft: Draft, encoder: Encoder, head: Weights, embeddings: Embeddings) -> Parts:
    encoded = draft.reading.with_embeddings(embeddings)
    rows = as_rows(encoded, np.array(draft.classes, object)[draft.targets], Role.TRAIN)
    rows = replace(rows, held_out=draft.held_out, duplicates=draft.duplicates)
    history = (event("train", rows=len(rows), sample=False),)
    return Parts(
        as_used(draft.config, encoder),
        draft.classes,
        encoder,
        Later(value=head),
        rows,
        {},
        draft.own_validation,
        history,
        rows.take(slice(0)),
    )


def _from_names(given: Labelled, config: Config) -> Parts:
    """A model whose only rows are its classes' phrases."""
    given, _ = _checked(given, None, config, Digests())
    given = _in_scope(given, config)
    check_readable(given.inputs, given.source)
    config, reader = config.model_copy(update={"methods": ("zeroshot",)}), reader_for(config)
    vectors = names.embedded(reader, config, list(given.inputs))
    reading = reader.read(given.inputs if reader.takes == "texts" else vectors)
    intake.note_unread(given.source, reader, reading, config)
    intake.note_disputed(given, reading.copies)
    encoded = replace(reading, texts=given.inputs).with_embeddings(vectors)
    rows, classes = as_rows(encoded, given.labels, Role.NAME), tuple(sorted(given.labels))
    lesson = classifier.Lesson(rows, numbered(rows.labels, classes), ~rows.held_out)
    head = classifier.trained_head(lesson, vectors, config)
    history = (event("train", rows=len(rows), sample=False, names=True),)
    return refit.refitted(
        Parts(
            as_used(config, reader),
            classes,
            reader,
            Later(value=head),
            rows,
            {},
            False,
            history,
            rows.take(slice(0)),
        )
    )


def _in_scope(rows: Labelled, config: Config) -> Labelled:
    return rows.take(~among(rows.labels, config.out_of_scope))


def _checked(
    rows: Labelled, validation: Labelled | None, config: Config, erased: Digests
) -> tuple[Labelled, Labelled | None]:
    rows = erasing.without_erased(learnable(rows), erased)
    if len(classes := set(rows.labels) - set(config.out_of_scope)) < 2:
        rest = " or is out of scope" if config.out_of_scope else ""
        raise InputError(
            f"{rows.source}: every row has the label {listing(classes or set(rows.labels))}{rest}. "
            "Give two classes or more"
        )
    note_lookalikes([*classes, *config.out_of_scope])
    intake.note_catch_alls(sorted(classes))
    if validation is None:
        return rows, None
    validation = erasing.without_erased(learnable(validation), erased)
    check_alike(validation, rows)
    unknown = ~among(validation.labels, classes)
    return rows, _not_empty(validation.without(unknown, "of classes that are not trained"))


def _not_empty(rows: Labelled) -> Labelled:
    if not len(rows.labels):
        raise InputError(f"{rows.source}: no row is left. Give other texts of the training classes")
    return rows


def _digest(draft: Draft, encoder: Encoder) -> str:
    """Changes with anything that would change the course of the training."""
    settings = [jnovelty.__version__, draft.config.training_settings, encoder.save().settings]
    data = [field.tolist() for field in (draft.reading.copies, draft.targets, draft.held_out)]
    return hashlib.sha256(json.dumps([settings, data]).encode()).hexdigest()[:16]
