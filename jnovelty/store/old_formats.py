"""Formats 1 and 2, read as format 3. Their files are left as they are."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jnovelty.core.config import CHECKPOINT_SETTINGS, with_cleaning_as_meant
from jnovelty.core.inputs import Labelled
from jnovelty.core.kept import nothing_kept
from jnovelty.core.notices import muted, notify
from jnovelty.core.rows import Role, Rows
from jnovelty.encoders.base import Encoder, Saved
from jnovelty.fitting.state import ModelState
from jnovelty.store import arrays
from jnovelty.text.spelling import spelling_of


def upgraded_manifest(manifest: dict[str, Any], version: Path) -> dict[str, Any]:
    """Give an old manifest the fields of format 3 that its files can stand behind."""
    columns = _columns(manifest, version)
    if manifest["format"] == 1:
        manifest = _as_format_2(manifest, columns)
    return manifest | {
        "example_count": len(columns["labels"]) - manifest["aside"],
        "has_validation": manifest["own_validation"],
        # They did not tell these from the settings that the user gave.
        "from_checkpoint": CHECKPOINT_SETTINGS,
    }


def read_tokenizer(version: Path) -> str:
    """Read the version's own copy of the tokenizer, if its encoder has one."""
    path = version / "tokenizer.json"
    return path.read_text("utf-8") if path.exists() else ""


def read_given_rows(manifest: dict[str, Any], version: Path) -> Labelled:
    """Read the rows as they were given, by an upgraded manifest."""
    columns = _columns(manifest, version)
    inputs = _texts(version) if manifest["encoder"]["kind"] == "text" else columns["embeddings"]
    labels = np.array(manifest["labels"], object)[columns["labels"]]
    return Labelled(inputs, labels, np.arange(len(labels)), str(version), _roles(manifest, columns))


def without_rare_words(saved: Saved, manifest: dict[str, Any], version: Path) -> Saved:
    """Learn the words for typos anew, since format 2 kept those of a single text too."""
    if saved.settings.get("words") is None:
        return saved
    examples = _prepared_texts(version)[: manifest["example_count"]]  # they were stored unmended
    return saved._replace(settings=saved.settings | {"words": spelling_of(examples).words})


def read_rows(manifest: dict[str, Any], version: Path, encoder: Encoder) -> Rows:
    """Read the rows, by an upgraded manifest. Format 1's texts have to be tokenized again."""
    columns = _columns(manifest, version)
    texts, roles = _texts(version), _roles(manifest, columns)
    inputs = _prepared_texts(version) if encoder.takes == "texts" else columns["embeddings"]
    common = {
        "embeddings": columns["embeddings"],
        "labels": np.array(manifest["labels"], object)[columns["labels"]],
        "roles": roles,
        "held_out": columns["held_out"],
        "audits": (roles == Role.AUDIT).astype(np.uint32),  # its audits count as one
        "labelled_in": np.zeros(len(texts), np.uint32),
        "kept": nothing_kept(len(texts)),
    }
    if manifest["format"] == 1:  # it kept neither ids nor tokens, and knew no near-copies
        reading = replace(encoder.read(inputs), texts=texts, requests=texts)
        return Rows(**reading.columns(), **common, duplicates=columns["groups"])
    stored = {name: columns[name] for name in ("ids", "copies", "truncated", "blank", "duplicates")}
    tokens = arrays.split(columns["tokens"], np.diff(columns["ends"], prepend=0))
    requests = _prepared_texts(version)
    return Rows(inputs=inputs, texts=texts, requests=requests, tokens=tokens, **stored, **common)


def prepared_anew(model: ModelState) -> ModelState:
    """Read a model's rows again if an earlier release read them so badly that answers suffer.

    That is so where it cleaned mails by fixed patterns, or could not read the emoji it was taught.
    """
    rows = model.rows
    if "email" in model.config.clean:
        model = _with_gate(model)
        rows = replace(rows, requests=model.encoder.requests_in(rows.texts))
    has_emoji = model.encoder.outdated(rows.take(rows.blank)).any()
    if not has_emoji and np.array_equal(rows.requests, model.rows.requests):
        return model
    from jnovelty.fitting import arrange  # every other model opens quicker without these
    from jnovelty.fitting.refit import refit

    with muted():
        return refit(arrange.with_new_head(arrange.with_rows(model, rows)))


def _with_gate(model: ModelState) -> ModelState:
    notify(
        "migrated",
        "this model cleaned mails by patterns that lost requests, so it is prepared anew each time "
        "that it is opened. To save the result, run `train --from` on it",
    )
    config = with_cleaning_as_meant(model.config)
    encoder = replace(model.encoder.tunable(), clean=config.clean)
    encoder = encoder.learn_gate(model.examples.texts, model.examples.labels)
    return replace(model, config=config, encoder=encoder)


def _as_format_2(manifest: dict[str, Any], columns: dict[str, Any]) -> dict[str, Any]:
    if manifest["encoder"]:
        kind, settings = "text", dict(manifest["encoder"])
        settings["family"] = settings.pop("kind")
    elif manifest.get("clip"):
        kind, settings = "clip", manifest["clip"]
    elif "vision" in manifest["weights"]:
        kind, settings = "convnet", {}
    else:
        kind, settings = "vectors", {"width": columns["embeddings"].shape[1]}
    config = manifest["config"] | {"mend_typos": False, "clean": []}
    config["detectors"] = {"kernel_token_share": 0} | config["detectors"]
    return manifest | {
        "config": config,
        "encoder": {"kind": kind, "settings": settings},
        "labels": manifest["classes"],
        "aside": 0,
        "rule": {},
    }


def _columns(manifest: dict[str, Any], version: Path) -> dict[str, Any]:
    name = "memory.npz" if manifest["format"] == 1 else "rows.npz"
    return arrays.from_bytes((version / name).read_bytes())


def _roles(manifest: dict[str, Any], columns: dict[str, Any]) -> np.ndarray:
    if manifest["format"] == 2:
        return columns["roles"]
    first = Role.NAME if manifest["history"][0].get("names") else Role.TRAIN
    return np.where(columns["added"], Role.FEEDBACK, first).astype(np.uint8)


def _texts(version: Path) -> np.ndarray:
    return np.array(json.loads((version / "texts.json").read_bytes()), object)


def _prepared_texts(version: Path) -> np.ndarray:
    texts, path = _texts(version), version / "prepared.json"
    if path.exists():
        for row, prepared in json.loads(path.read_bytes()).items():
            texts[int(row)] = prepared
    return texts
