import os
from pathlib import Path
from unittest import mock

import jax
import pytest
import toy
import yaml
from helpers import write_csv
from hypothesis import HealthCheck, settings

import jnovelty
from jnovelty.text import bundle

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def compiled_once(tmp_path_factory):
    """The tests, and the processes that they start, compile the same few programs many times.

    None may broadcast across ranks unasked, which hides a wrong shape.
    """
    options = {
        "jax_compilation_cache_dir": str(tmp_path_factory.mktemp("compiled")),
        "jax_persistent_cache_min_compile_time_secs": 0,
        "jax_numpy_rank_promotion": "raise",
    }
    for name, value in options.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(autouse=True, scope="session")
def short_bundle():
    """Most tests train on texts of one part, so their gates learn a twentieth of the bundle."""
    whole = bundle.load()
    short = bundle.Bundle(
        whole.texts[::20], whole.is_request[::20], whole.ngrams[::20], whole.openers
    )
    with mock.patch.object(bundle, "load", lambda: short):
        yield whole


@pytest.fixture(scope="session")
def whole_bundle(short_bundle):
    """A context in which gates learn from all of the bundle."""
    return lambda: mock.patch.object(bundle, "load", lambda: short_bundle)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JNOVELTY_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return toy.write_checkpoint(tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="session")
def config(checkpoint):
    return toy.QUICK | {"encoder": str(checkpoint)}


@pytest.fixture(scope="session")
def model(config):
    return jnovelty.train(*toy.texts(toy.OLD, 40), config=config)


@pytest.fixture(scope="session")
def ticket_model(config):
    """Its kernel has chosen n-grams, of the whole text and of the subject.

    It has no gate, to which the toy encoder's unknown words would all look alike.
    """
    return jnovelty.train(*toy.tickets(40), config=config, clean="none")


@pytest.fixture(scope="session")
def tuned(config):
    return jnovelty.train(*toy.texts(toy.OLD, 40), config=config, tune_layers=1)


@pytest.fixture(scope="session")
def vector_model():
    return jnovelty.train(*toy.blobs(range(4), 50), config=toy.QUICK)


@pytest.fixture
def files(config):
    """What a user would have in their folder."""
    Path("quick.yaml").write_text(yaml.safe_dump(config))
    write_csv("old.csv", *toy.texts(toy.OLD, 40))
    write_csv("new.csv", *toy.texts(["tree"], 10))
    write_csv("test.csv", *toy.texts([*toy.OLD, "tree"], 10, seed=1))


@pytest.fixture
def saved(model, files):
    model.save("jnovelty-model")
    return Path("jnovelty-model")
