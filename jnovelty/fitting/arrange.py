"""What follows any change to a model's rows, before its head and detectors are fitted again."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from jnovelty.core.config import load_config
from jnovelty.core.errors import InputError, listing
from jnovelty.core.labels import all_names, main_classes, with_only
from jnovelty.core.notices import notify
from jnovelty.core.rows import Keys, Mask, Role, Rows, spelled_id
from jnovelty.encoders.base import Encoder
from jnovelty.fitting import duplicates, edits, plan, withholding
from jnovelty.fitting.heads import PendingHead, TrainingSet
from jnovelty.fitting.state import ModelState


def with_rows(model: ModelState, rows: Rows) -> ModelState:
    """Give the model these rows in place of its own. Its head and detectors are then stale.

    This finds the classes, the words for typos, the duplicates and the held-out rows. Old classes
    keep their order, and new ones follow. Tests and their duplicates go to the guard.
    """
    guard, rows = withholding.set_aside(model, rows)
    config = model.config
    is_example = ~rows.of_role(Role.AUDIT, Role.TRAFFIC) & ~with_only(
        rows.labels, config.out_of_scope
    )
    present = all_names(rows.labels[is_example]).difference(config.out_of_scope)
    old_classes = [name for name in model.classes if name in present]
    classes = (*old_classes, *sorted(present.difference(old_classes)))
    if len(classes) < 2:
        raise InputError("a model needs two classes or more. Keep more, or train a new one")

    encoder, requests = model.encoder, rows.requests[is_example]
    if not (model.is_arranged and np.array_equal(requests, model.examples.requests)):
        encoder = encoder.learn_words(requests)
        rows = _read_again(encoder, rows, ~_settled(model, rows))
    rows = replace(rows, duplicates=_duplicates(model, rows, is_example, classes))
    example_count = int(is_example.sum())
    if not is_example[:example_count].all():
        rows = rows.take(np.argsort(~is_example, kind="stable"))
    held_out = np.ones(len(rows), bool)
    examples = edits.with_holdout(rows.take(slice(example_count)), config.holdout, config.seed)
    held_out[:example_count] = examples.held_out
    rates = {name: rate for name, rate in model.rule.class_rates if name in classes}
    arranged = replace(
        model,
        rule=model.rule.with_class_rates(rates),
        classes=classes,
        encoder=encoder,
        rows=replace(rows, held_out=held_out),
        example_count=example_count,
        is_arranged=True,
        guard=guard,
    )
    if arranged.has_several_labels and not model.has_several_labels:
        shared = arranged.examples.ids[arranged.shared_rows[: len(examples)]].tolist()
        notify(
            "several-labels",
            f"the model now has several labels a text (id {listing(map(spelled_id, shared))} in "
            "`rows`), which only kernel can take, with no fine-tuning. To undo that, give those "
            "rows one label each",
            arranged.rows.texts[arranged.shared_rows & arranged.is_example],
        )
    return arranged


def with_new_head(model: ModelState) -> ModelState:
    """Give the model a head for its present examples, to be trained when something reads it."""
    examples = model.examples
    training = TrainingSet(model.example_targets, examples.copies, ~examples.held_out)
    return replace(model, head=PendingHead(training, examples.embeddings, model.config))


def with_new_gate(model: ModelState) -> ModelState:
    """Fit the model's gate again, if it has one. The rows keep the requests that they have."""
    if not model.encoder.has_gate:
        return model
    examples = model.examples
    return replace(model, encoder=model.encoder.learn_gate(examples.texts, examples.labels))


def with_out_of_scope(model: ModelState, labels: Iterable[str]) -> ModelState:
    """Make these the labels of no class. It takes effect with the next `with_rows`."""
    marked = tuple(dict.fromkeys(labels))
    if marked == model.config.out_of_scope:
        return model
    return replace(model, config=load_config(model.config.model_dump(), out_of_scope=marked))


def _settled(model: ModelState, rows: Rows) -> Mask:
    """Find the rows that keep their reading: a large model's core, while rows are only added.

    New words change how a few typos are mended, which is not worth solving the core again.
    """
    if model.is_arranged and plan.is_large(model) and len(rows) > len(model.rows):
        core, old_core = plan.large_core(rows), plan.large_core(model.rows)
        if np.array_equal(rows.ids[core], model.rows.ids[old_core]):
            return core
    return np.zeros(len(rows), bool)


def _read_again(encoder: Encoder, rows: Rows, chosen: Mask) -> Rows:
    """Encode the chosen rows again whose reading has changed, as traffic would now be read."""
    outdated = np.zeros(len(rows), bool)
    outdated[chosen] = encoder.outdated(rows if chosen.all() else rows.take(chosen))
    if not outdated.any():
        return rows
    reading = encoder.read_requests(rows.texts[outdated], rows.requests[outdated])
    return rows.updated(outdated, reading.with_embeddings(encoder.embed(reading)))


def _duplicates(model: ModelState, rows: Rows, is_example: Mask, classes: tuple[str, ...]) -> Keys:
    """Return a key for each of the model's new rows, equal for copies and for near-copies."""
    if not model.has_validation:
        earlier = None
        if model.is_arranged and not model.rows.has_names:
            earlier = duplicates.found_in(model.rows, model.targets)
        return duplicates.find(rows, main_classes(rows.labels, classes), earlier)
    # The user's own validation rows are a sample of what comes, with its share of near-copies.
    keys, others = rows.copies.copy(), rows.take(~is_example)
    if len(others):
        keys[~is_example] = duplicates.find(others, main_classes(others.labels, classes))
    return keys
