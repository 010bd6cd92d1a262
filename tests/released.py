"""What a release promises, as plain values. Run it to record them: python tests/released.py

It writes only the fixtures that are missing, since those of a release must never change.
"""

import dataclasses
import inspect
import json
import os
import shutil
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path
from unittest import mock

import click
import jax
import numpy as np
import toy
import yaml
from helpers import main, reported, run, write_csv

import jnovelty
from jnovelty.core.config import load_config, presets
from jnovelty.detectors import DETECTORS
from jnovelty.detectors.kernel import ridge
from jnovelty.encoders import convnet
from jnovelty.store.layout import FORMAT
from jnovelty.training import joint

FIXTURES = Path(__file__).resolve().with_name("fixtures")
FIELDS = ("score", "p_value", "prediction", "nearest", "truncated")


def _parameters(function):
    """Each one's place, unless it is keyword-only, and its default."""
    return {
        own.name: [None if own.kind == own.KEYWORD_ONLY else at, repr(own.default)]
        for at, own in enumerate(inspect.signature(function).parameters.values())
    }


def python_names():
    found = {}
    for name in jnovelty.__all__:
        value = getattr(jnovelty, name)
        if inspect.isfunction(value):
            found[name] = _parameters(value)
            continue
        bases = [base for base in value.__mro__[::-1] if base.__module__.startswith("jnovelty")]
        ours = {key: own for base in bases for key, own in vars(base).items()}
        members = {key: own for key, own in ours.items() if not key.startswith("_")}
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        found[name] = {
            "bases": {base.__name__: True for base in value.__mro__},
            "made with": _parameters(value) if name in ("Detector", "NoveltyClassifier") else {},
            **{field.name: {} for field in fields if not field.name.startswith("_")},
            **{key: {} for key, own in members.items() if isinstance(own, property)},
            **{key: _parameters(own) for key, own in members.items() if inspect.isfunction(own)},
        }
    return found


def flags(command=main):
    found = {name: flags(own) for name, own in getattr(command, "commands", {}).items()}
    arguments = [own for own in command.params if isinstance(own, click.Argument)]
    found |= {f"argument {at}": own.nargs for at, own in enumerate(arguments)}
    for option in (own.to_info_dict() for own in command.params if own not in arguments):
        facts = {key: str(option[key]) for key in ("is_flag", "multiple", "default")}
        if isinstance(option["default"], list):  # it was given once, and may now be repeated
            facts = facts | {"multiple": "False", "default": " ".join(option["default"])}
        choices = dict.fromkeys(option["type"].get("choices", ()), True)
        found |= dict.fromkeys(option["opts"], facts | {"choices": choices})
    return found


def _shape(value):
    if isinstance(value, dict):
        return {key: _shape(own) for key, own in value.items()}
    if isinstance(value, list):
        return {str(at): _shape(own) for at, own in enumerate(value[:2])}
    return type(value).__name__


def output_fields(config):
    """It works in the current folder."""
    Path("quick.yaml").write_text(yaml.safe_dump(config))
    write_csv("old.csv", *toy.texts(toy.OLD, 20))
    write_csv("new.csv", *toy.texts(["tree"], 10))
    write_csv("test.csv", *toy.texts(toy.TOPICS, 10, seed=1))
    run("train", "old.csv", "--config", "quick.yaml")
    lines = {
        name: run(name, data, option).stdout.splitlines()[0]
        for name, data, option in (
            ("detect", "old.csv", "--explain"),
            ("discover", "new.csv", "--clusters=1"),
        )
    }
    rows = {name: json.loads(line) for name, line in lines.items()}
    results = rows | {
        "accommodate": reported("accommodate", "new.csv"),
        "evaluate": reported("evaluate", "test.csv"),
        "info": reported("info"),
    }
    return _shape(results) | {"order": {name: " ".join(row) for name, row in rows.items()}}


def surface(config):
    return {
        "python": python_names(),
        "flags": flags(),
        "methods": dict.fromkeys(DETECTORS, True),
        "presets": dict.fromkeys(presets(), True),
        "output": output_fields(config),
    }


def answers(model, probes):
    found = {method: model.detect(probes, method) for method in model.info()["methods"]}
    return {
        method: {field: getattr(own, field).tolist() for field in FIELDS}
        for method, own in found.items()
    }


def _texts(classes, each, seed=0):
    return toy.texts([list(toy.TOPICS)[at] for at in classes], each, seed)


def _images(classes, each, seed=0):
    labels = np.repeat(list(classes), each)
    drawn = np.random.default_rng(seed).integers(0, 8, (len(labels), 12, 12), np.uint8) * 8
    drawn[np.arange(12) // 2 == labels[:, None]] = 255
    return drawn, [list(toy.TOPICS)[at] for at in labels]


def _coarse_network(*_):
    """Three values a layer, so that the file packs small."""
    weights = convnet.untrained(np.random.default_rng(0)).weights
    return convnet.ConvNet(jax.tree.map(lambda x: np.trunc(x / (2.5 * x.std() or 1)) / 8, weights))


def _in_service(config):
    """With cleaning, out-of-scope rows, an audit, a stored rule and traffic."""
    settings = {"config": config, "out_of_scope": "fish", "clean": ["html", "email"]}
    model = jnovelty.train(*_texts([0, 1, 2, 5], 40), **settings)
    model = model.calibrate(*_texts([0, 1, 2, 5], 30, 4), target_precision=0.8)
    return model.adapt(_texts(range(5), 60, 5)[0], force=True)


def _first_models():
    """Each kind of model, and the function that makes its inputs."""
    quick = toy.QUICK | {"encoder": str(toy.write_checkpoint(Path("bert"), 8, positions=32))}
    clip = load_config("clip", encoder=toy.write_clip(Path("clip"))[3], head=quick["head"])
    cnn = load_config("cnn", **quick | {"methods": ["kernel"]})
    texts, vectors, images = (make(range(3), 40) for make in (_texts, toy.blobs, _images))
    names = {name: toy.TOPICS[name] for name in toy.OLD}
    train = jnovelty.train
    yield "frozen", train(*texts, config=quick, methods=list(DETECTORS)), _texts
    yield "service", _in_service(quick), _texts
    yield "tuned", train(*texts, config=quick, tune_layers="all"), _texts
    yield "cnn", train(*_texts(range(3), 10), config=cnn.model_dump()), _texts
    yield "ngrams", train(*texts, config=quick | {"detectors": {"ngrams": True}}), _texts
    yield "names", train(classes=names, config=quick), _texts
    yield "vectors", train(*vectors, validation=toy.blobs(range(3), 9, 5), config=quick), toy.blobs
    with mock.patch.multiple(ridge, EXACT_ROWS=50, LANDMARKS=40, WORK=0):
        yield "landmarks", train(*vectors, config=quick), toy.blobs
    yield "images", train(*images, config=clip.model_dump()), _images
    yield "image-names", train(classes=names, config=clip.model_dump()), _images
    with mock.patch.object(joint, "trained", _coarse_network):
        yield "joint", train(*images, config=quick | {"network": "joint"}), _images


def record_models(folder):
    """Each archive has a model of two versions, inputs, and both versions' answers."""
    for kind, first, make in _first_models():
        if (folder / f"{kind}.zip").exists():
            continue
        probes, (more, labels) = make(range(6), 3, 1)[0], make([4], 6, 3)
        recorded = []
        for model in (first, first.accommodate(*make([3], 6, 2))):
            model.save(f"{kind}/model")
            recorded.append({"rows": model.info()["per_class"], "answers": answers(model, probes)})
        Path(kind, "answers.json").write_text(json.dumps(recorded))
        np.savez(f"{kind}/inputs", probes=probes, feedback=more, labels=labels)
        shutil.make_archive(folder / kind, "zip", kind)


if __name__ == "__main__":
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["JNOVELTY_CACHE"] = "cache"
        record_models(FIXTURES / f"format-{FORMAT}")
        if not (path := FIXTURES / f"surface-{jnovelty.__version__}.json").exists():
            path.write_text(json.dumps(surface(toy.QUICK | {"encoder": "bert"})) + "\n")
