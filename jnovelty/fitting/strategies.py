"""Gradient training: how a model's head and its encoder's layers learn the model's examples."""

from dataclasses import replace

import numpy as np

from jnovelty.core import sampling
from jnovelty.core.config import STRATEGIES, Config, TuneLayers, load_config
from jnovelty.core.errors import InputError
from jnovelty.core.notices import notify
from jnovelty.core.rows import Embeddings, Mask, Reading
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.text import TextEncoder
from jnovelty.fitting import cross_fitting, distillation
from jnovelty.fitting.arrange import with_new_gate, with_new_head
from jnovelty.fitting.heads import TrainedHead, TrainingSet, train_head
from jnovelty.fitting.shifted import shifted_ids
from jnovelty.fitting.state import ModelState
from jnovelty.runtime import hosts
from jnovelty.runtime.progress import log
from jnovelty.training import head, prototypes, tuning
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.tuning import Frozen

_PROTOTYPE_ROWS = 20  # of a class, at whose mean its prototype starts


def configure(model: ModelState, strategy: str, tune_layers: TuneLayers | None) -> ModelState:
    """Check a strategy against the model, and give the model its number of layers to tune."""
    if strategy not in STRATEGIES:
        raise InputError(f"unknown strategy {strategy!r}. Choose from: {', '.join(STRATEGIES)}")
    config = model.config
    if tune_layers is not None:
        config = load_config(config.model_dump(), tune_layers=tune_layers)
    if strategy == "instant":
        if tune_layers:
            raise InputError(
                "the instant strategy tunes no layers. Choose sampled, finetune or retrain"
            )
        return model
    model.encoder.check_tuning(config.tune_layers)
    return replace(model, config=config)


def check_labels(config: Config, strategy: str, several_labels: bool) -> None:
    """Refuse gradient training on texts with several labels, since its losses take one.

    Tuning with prototypes does without such texts.
    """
    tunes_layers = bool(config.tune_layers) and not config.tuning.has_prototypes
    if several_labels and (tunes_layers or strategy not in ("instant", "retrain")):
        what = "fine-tuning" if tunes_layers else f"the strategy {strategy}"
        raise InputError(
            f"{what} cannot take several labels a text. Give one label a text, or use a frozen "
            "encoder and the strategy instant"
        )


def rows_for(model: ModelState, strategy: str, feedback: Mask, old_classes: int) -> Mask:
    """Choose the examples that a strategy trains on. `feedback` marks those just given."""
    targets, trainable = model.example_targets, ~model.examples.held_out
    if strategy != "retrain" and distillation.learning_encoder(model):
        return feedback
    if strategy in ("instant", "retrain"):
        return trainable
    if strategy == "finetune":
        return feedback
    # From each old class, as many training rows as the largest feedback class has.
    old_rows = np.flatnonzero(~feedback & trainable & (targets < old_classes))
    priority = np.random.default_rng(model.config.seed).random(len(old_rows))
    quota = np.bincount(targets[feedback]).max()
    schedule = model.config.tuning
    if schedule.has_prototypes and model.config.tune_layers:
        # Its few steps take no longer with more rows, and then see no old row twice.
        quota = max(quota, schedule.min_steps * schedule.batch_size // len(model.classes))
    replayed = old_rows[sampling.rank_in_class(targets[old_rows], priority) < quota]
    return feedback | np.isin(np.arange(len(feedback)), replayed)


def learn(
    model: ModelState, strategy: str, chosen: Mask, checkpoints: Checkpoints | None = None
) -> ModelState:
    """Train on the chosen examples, so that the head has every class and the embeddings are new."""
    check_labels(model.config, strategy, model.has_several_labels)
    static = distillation.learning_encoder(model)
    if static and strategy == "retrain":
        return with_new_head(with_new_gate(distillation.retrained(model, static)))
    if static:
        feedback = np.pad(chosen, (0, len(model.rows) - len(chosen)))
        return with_new_head(distillation.with_rows_learned(model, feedback))
    if strategy == "instant":
        return with_new_head(model)
    model = replace(model, detectors={})  # no state suits embeddings that move
    if model.is_cross_fitted and model.config.tune_layers and strategy != "retrain":
        # Its layers know every row, so tuning them further would leave none to calibrate on.
        log.info("the model is small, so its layers are tuned afresh, on all its rows")
        strategy, chosen = "retrain", ~model.examples.held_out
    if model.config.tune_layers and not model.has_tags:
        frozen = Frozen(_starting_encoder(model, strategy), model.config)
        return with_new_gate(tuned(model, strategy, chosen, frozen, checkpoints))
    if strategy != "retrain":
        return replace(model, head=TrainedHead(_head_trained_further(model, chosen)))
    if model.config.tune_layers:
        notify("frozen", "many texts have several labels, so the encoder's layers are not tuned")
    if model.config.tune_layers or model.encoder.is_tuned:
        encoder = _starting_encoder(model, strategy)
        rows = replace(model.rows, embeddings=encoder.embed(model.rows))
        model = with_new_gate(replace(model, encoder=encoder, rows=rows))
    return with_new_head(replace(model, is_cross_fitted=False))


def tuned(
    model: ModelState, strategy: str, chosen: Mask, frozen: Frozen, checkpoints: Checkpoints | None
) -> ModelState:
    """Return the model with its layers and head tuned by a strategy, and its rows embedded anew."""
    cross_fits = strategy == "retrain" and cross_fitting.suits(model)
    chosen = chosen | cross_fits  # then no row has to be held out
    encoder, weights = tune(model, strategy, chosen, frozen, checkpoints)
    embeddings = _embed_tuned(encoder, frozen, model.rows)
    if cross_fits:
        embeddings[model.is_example] = _cross_fitted(model, frozen)
    rows, head = replace(model.rows, embeddings=embeddings), TrainedHead(weights)
    return replace(model, encoder=encoder, rows=rows, head=head, is_cross_fitted=cross_fits)


def _cross_fitted(model: ModelState, frozen: Frozen) -> Embeddings:
    """Embed each fold of the examples with layers that are tuned afresh without it."""
    embeddings = np.empty_like(model.examples.embeddings)
    for in_fold in cross_fitting.folds(model.examples.duplicates, model.example_targets):
        encoder = _starting_encoder(model, "retrain")
        if not in_fold.all():
            encoder = tune(model, "retrain", ~in_fold, frozen)[0]
        embeddings[in_fold] = _embed_tuned(encoder, frozen, model.examples.take(in_fold))
    return embeddings


def tune(
    model: ModelState,
    strategy: str,
    chosen: Mask,
    frozen: Frozen,
    checkpoints: Checkpoints | None = None,
) -> tuple[TextEncoder, Weights]:
    """Tune the model's layers and head by a strategy, and return both."""
    encoder, config, examples = _starting_encoder(model, strategy), model.config, model.examples
    chosen = _with_one_label(model, chosen)
    rows = TrainingSet(model.example_targets, examples.copies, chosen).distinct_rows()
    classes = len(model.classes)
    shifted = []
    if config.tuning.objective == "odist":  # its shifted texts are one more class
        shifted = shifted_ids(encoder, config.shifts, examples, chosen)
    tokens = [*examples.tokens[rows], *shifted]
    labels = np.append(model.example_targets[rows], np.full(len(shifted), classes, np.int32))
    start = _starting_head(model, strategy, chosen, frozen)
    start = head.widened(start, classes + 1 if shifted else classes)
    watched = _rows_to_stop_by(model, chosen)
    validation = tuning.Texts(list(examples.tokens[watched]), model.example_targets[watched])
    encoder, weights = tuning.tune(
        encoder, frozen, start, tokens, labels, config, checkpoints, validation
    )
    return encoder, head.narrowed(weights, classes)


def _rows_to_stop_by(model: ModelState, chosen: Mask) -> Mask:
    """Find the examples whose loss stops a tuning early: the held-out ones of its classes."""
    if not model.config.tuning.patience:
        return np.zeros_like(chosen)
    targets = model.example_targets
    return model.examples.held_out & ~chosen & np.isin(targets, targets[chosen])


def _with_one_label(model: ModelState, chosen: Mask) -> Mask:
    """Leave out the chosen examples that have several labels, unless those are all."""
    single = chosen & ~model.shared_rows[: model.example_count]
    return single if single.any() else chosen


def _starting_head(model: ModelState, strategy: str, chosen: Mask, frozen: Frozen) -> Weights:
    """Return the head with which the tuning of the layers starts."""
    encoder, classes = _starting_encoder(model, strategy), len(model.classes)
    if not model.config.tuning.has_prototypes:
        if strategy == "retrain":
            return tuning.untrained_head(encoder, classes, model.config)
        # The head goes first: its new columns are still empty, and would mislead the layers.
        return _head_trained_further(model, chosen)

    # A class with no chosen row, as in `finetune`, starts at the mean of its others.
    targets, examples = model.example_targets, model.examples
    rows = np.flatnonzero(chosen | ~np.isin(targets, targets[chosen]))
    turns = sampling.rank_in_class(targets[rows], examples.copies[rows].astype(float))
    rows = rows[turns < _PROTOTYPE_ROWS]
    frozen.keep(examples.tokens[rows])
    embeddings = _embed_tuned(encoder, frozen, examples.take(rows))
    return prototypes.at_means(embeddings, targets[rows], classes)


def _embed_tuned(encoder: TextEncoder, frozen: Frozen, reading: Reading) -> Embeddings:
    """Embed rows with a tuned encoder, from the outputs that its frozen layers have kept."""
    return hosts.shared(lambda share: frozen.embed(encoder, reading.tokens[share]), len(reading))


def _starting_encoder(model: ModelState, strategy: str) -> TextEncoder:
    encoder = model.encoder.tunable()
    return encoder.retuned({}) if strategy == "retrain" else encoder


def _head_trained_further(model: ModelState, chosen: Mask) -> Weights:
    training = TrainingSet(model.example_targets, model.examples.copies, chosen)
    start = head.widened(model.head.weights, len(model.classes))
    return train_head(training, model.examples.embeddings, model.config, start)
