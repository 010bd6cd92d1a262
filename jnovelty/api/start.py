"""`ask` and `discover`: looking at a pool in Python, before there is a model."""

import os

from jnovelty.actions import ask as asking
from jnovelty.actions import discover as discovery
from jnovelty.actions import start
from jnovelty.actions.ask import Questions
from jnovelty.actions.discover import Discovery
from jnovelty.core.config import Config, ConfigSource
from jnovelty.core.inputs import Inputs, Texts, as_inputs
from jnovelty.store import cache

_POOL = "the pool"  # what messages call the texts


def ask(
    texts: Texts,
    count: int = 50,
    *,
    random: bool = False,
    config: ConfigSource | None = None,
    encoder: str | os.PathLike[str] | None = None,
) -> Questions:
    """Choose the `count` texts that best stand for a pool, to be labelled for a first model.

    Give their labels to `train`, with the pool as its `traffic`. With `random` they are a random
    sample. `config` and `encoder` are as in `train`.
    """
    asking.check(count)
    inputs, settings = _configured(texts, config, encoder)
    return asking.ask_first(settings, inputs, count, random, cache.encode_first_pool)


def discover(
    texts: Texts,
    method: str = "graph",
    *,
    clusters: int | None = None,
    config: ConfigSource | None = None,
    encoder: str | os.PathLike[str] | None = None,
) -> Discovery:
    """Group all of a pool into candidate classes for a first model.

    `method` is graph or kmeans. The first finds the number of groups itself, unless `clusters`
    gives it. `config` and `encoder` are as in `train`.
    """
    request = discovery.Request(method, clusters)
    discovery.check_first(request)
    inputs, settings = _configured(texts, config, encoder)
    begun = start.begin(settings, inputs)
    return discovery.discover_first(begun, cache.encode_first_pool(begun, inputs), request)[0]


def _configured(
    texts: Texts, config: ConfigSource | None, encoder: str | os.PathLike[str] | None
) -> tuple[Inputs, Config]:
    inputs = as_inputs(texts)
    name = None if encoder is None else os.fspath(encoder)
    return inputs, start.configure(inputs, _POOL, config, encoder=name)
