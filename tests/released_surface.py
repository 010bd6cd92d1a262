"""Record the names that a release's user docs show. Run it with: python tests/released_surface.py

Programs that follow the docs rely on these names, and on no others. It writes nothing if this
version has its fixture.
"""

import dataclasses
import inspect
import json
import os
import re
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import click
import toy
import yaml
from helpers import main, reported, run, write_csv

import jnovelty
from jnovelty.core.config import presets
from jnovelty.detectors import DETECTORS

FIXTURES = Path(__file__).resolve().with_name("fixtures")
MADE_BY_USERS = ("Detector", "Export", "NoveltyClassifier")


def parameters(function):
    """Each parameter's place, unless it is keyword-only, and its default."""
    found = {}
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        is_keyword = parameter.kind == parameter.KEYWORD_ONLY
        found[parameter.name] = [None if is_keyword else place, repr(parameter.default)]
    return found


def members(cls):
    """A class's bases, its constructor, and its public fields, properties and methods."""
    found = {"bases": {base.__name__: True for base in cls.__mro__}}
    if cls.__name__ in MADE_BY_USERS:
        found["made with"] = parameters(cls)
    if dataclasses.is_dataclass(cls):
        found |= {field.name: {} for field in dataclasses.fields(cls)}
    for name, member in inspect.getmembers(cls):
        if isinstance(member, property):
            found[name] = {}
        elif inspect.isfunction(member) and member.__module__.startswith("jnovelty"):
            found[name] = parameters(member)
    return {name: value for name, value in found.items() if not name.startswith("_")}


def python_names():
    found = {}
    for name in jnovelty.__all__:
        value = getattr(jnovelty, name)
        found[name] = parameters(value) if inspect.isfunction(value) else members(value)
    return found


def flags(command=main):
    """A command's sub-commands, arguments and options."""
    found = {name: flags(inner) for name, inner in getattr(command, "commands", {}).items()}
    arguments = [param for param in command.params if isinstance(param, click.Argument)]
    found |= {f"argument {place}": argument.nargs for place, argument in enumerate(arguments)}
    for option in (param.to_info_dict() for param in command.params if param not in arguments):
        facts = {key: str(option[key]) for key in ("is_flag", "multiple", "default")}
        choices = dict.fromkeys(option["type"].get("choices", ()), True)
        found |= dict.fromkeys(option["opts"], facts | {"choices": choices})
    return found


def types_in(value):
    if isinstance(value, dict):
        return {key: types_in(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return {str(place): types_in(inner) for place, inner in enumerate(value[:2])}
    return type(value).__name__


def output_fields(config):
    """The fields of the commands' results. It works in the current folder."""
    Path("quick.yaml").write_text(yaml.safe_dump(config))
    write_csv("old.csv", *toy.texts(toy.OLD, 20))
    write_csv("new.csv", *toy.texts(["tree"], 10))
    write_csv("test.csv", *toy.texts(toy.TOPICS, 10, seed=1))
    run("train", "old.csv", "--config", "quick.yaml")
    commands = [
        ("detect", "old.csv", "--explain", "--top=2"),
        ("discover", "new.csv", "--clusters=1"),
        ("ask", "new.csv", "--random"),
        ("rows", "--doubtful"),
    ]
    rows = {words[0]: json.loads(run(*words).stdout.splitlines()[0]) for words in commands}
    results = rows | {
        "accommodate": reported("accommodate", "new.csv"),
        "compare": reported("compare", "test.csv"),
        "drift": reported("drift", "test.csv"),
        "evaluate": reported("evaluate", "test.csv"),
        "calibrate": reported("calibrate", "test.csv"),
        "info": reported("info"),
    }
    return types_in(results) | {"order": {name: " ".join(row) for name, row in rows.items()}}


def surface(config):
    """All the names that this version has, whether or not the docs show them."""
    return {
        "python": python_names(),
        "flags": flags(),
        "methods": dict.fromkeys(DETECTORS, True),
        "presets": dict.fromkeys(presets(), True),
        "output": output_fields(config),
    }


def only(names, words):
    """Cut nested names down to those among the words."""
    if not isinstance(names, dict):
        return names
    kept = words | {"bases", "made with"}
    return {name: only(inner, words) for name, inner in names.items() if name in kept}


def documented(found):
    """Keep the Python names that the user docs show, on a page that names their class or function.

    The docs give the fields of `Detections` as those of the command `detect`.
    """
    docs = Path(jnovelty.__file__).parents[1] / "docs"
    pages = [path for path in docs.glob("*.md") if path.name != "architecture.md"]
    words_by_page = [set(re.findall(r"\w+", page.read_text("utf-8"))) for page in pages]
    python = {}
    for owner, names in found["python"].items():
        words = {word for page in words_by_page if owner in page for word in page}
        if owner == "Detections":
            words.update(found["output"]["detect"])
        if words:
            python[owner] = only(names, words)
    return found | {"python": python}


if __name__ == "__main__":
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)
    fixture = FIXTURES / f"surface-{jnovelty.__version__}.json"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["JNOVELTY_CACHE"] = "cache"
        if not fixture.exists():
            config = toy.QUICK | {"encoder": str(toy.write_checkpoint(Path("bert")))}
            fixture.write_text(json.dumps(documented(surface(config))) + "\n")
