"""jnovelty's contenders. Each function gives the one to time."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import jax
import numpy as np
from workload import BATCH, Labelled, logits, sorted_batches

import jnovelty
from jnovelty.core.config import load_config
from jnovelty.encoders.pretrained import load_encoder
from jnovelty.encoders.text import embed
from jnovelty.text.reader import tokenize
from jnovelty.training import batches, head, step, tuning

Timed: TypeAlias = Callable[[], Any]


def device() -> Timed:
    return lambda: jax.devices()[0].device_kind


def encode(name: str, texts: list[str], precision: str) -> Timed:
    encoder = replace(load_encoder(name, 512, "mean"), precision=precision)
    return lambda: embed(encoder, tokenize(encoder, texts).ids)


def products(name: str, texts: list[str], precision: str) -> Timed:
    """Time one large matrix product. It gives how many of those the texts' dense layers take."""
    encoder, x = load_encoder(name, 512, "mean"), jax.numpy.ones((4096, 2048), precision)
    shape, tokens = encoder.shape, sum(map(len, tokenize(encoder, texts).ids))
    needed = tokens * shape.layers * shape.width * (4 * shape.width + 2 * shape.inner)
    y, multiply = x[:2048], jax.jit(jax.numpy.matmul)

    def run() -> float:
        multiply(x, y).block_until_ready()
        return needed / (4096 * 2048 * 2048)

    return run


def steps(name: str, rows: Labelled, precision: str, count: int) -> Timed:
    """Time steps of fine-tuning. It gives how far the mean loss lies under that of chance."""
    config = load_config(tune_layers="all")
    encoder = replace(load_encoder(name, 512, "mean"), precision=precision)
    classes, labels = np.unique(rows.labels, return_inverse=True)
    _, ids, weights = tuning.only_used_words(tokenize(encoder, rows.texts).ids, encoder.pretrained)
    task = tuning.task_of(tuning.Frozen(encoder, config), ids, labels.astype(np.int32), config)
    tuned = tuning.part_to_tune(encoder, encoder.shape.blocks, config.tuning)
    classifier = head.for_tuning(encoder.shape.width, len(classes))
    rates = step.Rates(1 / encoder.shape.width, 0.01 / encoder.shape.width, 0.01)
    state, number = step.replicated(step.start(classifier, weights)), 0

    # The peer's texts, in the batches that we would make of them. They are dealt in turns, so in
    # this order texts of one length make the peer's own batches.
    runs = np.stack(sorted_batches(task.lengths.tolist(), count), axis=1).reshape(-1, 1)
    steps = list(batches.evenly(task, runs, count))
    shape = batches.shape_for(task, steps, BATCH)

    def run() -> float:
        nonlocal state, number
        losses = []
        for chosen in steps:
            batch, number = batches.dealt(task, chosen, BATCH, shape), number + 1
            state, loss = step.take_step(tuned, state, classifier, batch, rates, (0, number))
            losses.append(loss)
        jax.block_until_ready(state)
        return float(np.log(len(classes)) - np.mean(losses))

    return run


def score(method: str, rows: int) -> Timed:
    training, given = logits(rows)
    detector = jnovelty.fit_detector(method, np.arange(len(training)) % 100, logits=training)
    return lambda: jnovelty.score_detector(detector, logits=given)


def accommodate(model: str, feedback: Labelled) -> Timed:
    """Time the first change after loading, which has no earlier work to build on."""
    loaded = jnovelty.load(model)
    return lambda: len(loaded.accommodate(*feedback).classes)


def accommodate_again(model: str, first: Labelled, feedback: Labelled) -> Timed:
    grown = jnovelty.load(model).accommodate(*first)
    return lambda: len(grown.accommodate(*feedback).classes)


def one_text(model: str, text: str) -> Timed:
    loaded = jnovelty.load(model)
    return lambda: loaded.detect([text]).score


def detect(model: str, texts: list[str], exported: bool) -> Timed:
    loaded = (jnovelty.Export if exported else jnovelty.load)(model)
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)
    return lambda: len(loaded.detect(texts))
