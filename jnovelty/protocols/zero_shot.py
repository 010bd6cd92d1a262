"""The zero-shot benchmark: a model is given the known classes' names, and no example."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jnovelty import detectors
from jnovelty.actions import recipe
from jnovelty.core.config import Config
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Labelled, are_texts, labelled
from jnovelty.core.metrics import open_set_metrics, share
from jnovelty.detectors.base import Examples, Features, Names
from jnovelty.fitting import names
from jnovelty.protocols import workspace
from jnovelty.protocols.open_set import data as open_set
from jnovelty.protocols.seeds import spread
from jnovelty.tables import reading
from jnovelty.tables.classes import check_readable, phrase
from jnovelty.tables.source import Source

FIGURES = ("auroc", "closed_set_accuracy", "accuracy", "macro_f1", "false_alarm_rate")
_CIFAR10 = (
    "airplane",
    "automobile",
    "bird",
    "cat",
    "deer",
    "dog",
    "frog",
    "horse",
    "ship",
    "truck",
)
# The seen classes of ZO-CLIP's five splits.
_SPLITS = ("019732", "024375", "519870", "571846", "815346")
_CANDIDATES = 35  # if the config has none


class Pool(NamedTuple):
    name: str
    test: Labelled
    known: dict[int, list[str]]  # by seed


def read(source: Source, config: Config, ratio: float, seeds: Sequence[int]) -> Pool:
    """Nothing is trained, so images are all test rows. Texts are split as for `open-set`."""
    if config.network == "clip":
        rows = labelled(reading.rows_of(reading.read_table(source, labelled=True, of_images=True)))
        data = open_set.DataSet(Path(source.path).resolve().name, rows, rows, rows)
    elif not are_texts((data := open_set.read(source)).test.inputs):
        raise InputError(f"{source.name} holds vectors, which cannot be compared with names")
    check_readable(data.test.labels, source.name)
    if config.network == "clip" and set(data.test.labels) == set(_CIFAR10):
        known = {at: [_CIFAR10[int(i)] for i in split] for at, split in enumerate(_SPLITS)}
    else:
        known = {seed: open_set.known_classes(data, ratio, seed) for seed in seeds}
    return Pool(data.name, data.test, known)


def run(pools: Sequence[Pool], config: Config, work: workspace.Workspace) -> dict[str, Any]:
    open_set.check_names(pools)
    reader = recipe.reader_for(config)
    words = work.cached(
        "words", lambda: {"all": names.embedded(reader, config, names.vocabulary(reader.tokenizer))}
    )["all"]
    runs = [one for pool in pools for one in _runs(pool, reader, words, config, work)]
    return {
        "benchmark": "zero-shot",
        "config": config.model_dump(mode="json", include={"encoder", "prompt", "detectors"}),
        "versions": workspace.versions(),
        "data": {pool.name: {"rows": len(pool.test.labels), "known": pool.known} for pool in pools},
        "cells": spread(runs, ("data", "score"), FIGURES),
        "runs": runs,
    }


def _runs(
    pool: Pool, reader: names.Reader, words: np.ndarray, config: Config, work: workspace.Workspace
) -> Iterator[dict[str, Any]]:
    inputs, labels = pool.test.inputs, pool.test.labels
    if reader.takes == "images":  # a path does not tell that its file has changed
        x = reader.accept(inputs, pool.test.source)
    else:
        key = f"embeddings-{workspace.digest(inputs)}"
        x = work.cached(key, lambda: {"all": reader.embed_texts(inputs.tolist())})["all"]
    method, keys = detectors.resolve("zeroshot", {"embeddings", "names"}), np.empty(0, np.uint64)
    features = Features(x, None, np.zeros(len(x), np.uint32))
    count = config.detectors.zeroshot_candidates or _CANDIDATES
    settings = config.detectors.model_copy(update={"zeroshot_candidates": count})
    for seed, known in pool.known.items():
        seen = names.embedded(reader, config, [phrase(name) for name in known])
        none = Examples(features.take(slice(0)), np.empty(0, int), keys, keys, len(known))
        truth = [label if label in known else None for label in labels]
        for score, own in (("cosine", words[:0]), ("candidates", words)):
            examples = none._replace(names=Names(seen, own, none, np.arange(len(seen))))
            state = method.fit(examples, settings, seed)
            novelty, best, _ = method.predict(state, features)
            nearest = np.array(known, object)[best]
            guesses = [None if novel else y for y, novel in zip(nearest, novelty > 0, strict=True)]
            figures = open_set_metrics(truth, guesses, novelty)
            figures["closed_set_accuracy"] = share((nearest == labels)[np.isin(labels, known)])
            place = {"data": pool.name, "score": score, "seed": seed}
            yield place | {name: figures[name] for name in FIGURES}
