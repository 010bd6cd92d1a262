"""Writing an export, and measuring how far it agrees with its model."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx
from filelock import FileLock

import jnovelty
from jnovelty import files
from jnovelty.answers.deciding import decided, flags
from jnovelty.answers.judge import Judge
from jnovelty.answers.settling import settled
from jnovelty.answers.standard import Standard
from jnovelty.core.errors import InputError, ModelError
from jnovelty.core.notices import muted
from jnovelty.core.rows import Rows
from jnovelty.core.rules import Rule
from jnovelty.encoders import bert
from jnovelty.encoders.text import TextEncoder
from jnovelty.export import encoder as layers
from jnovelty.export import int8, scoring
from jnovelty.export.graph import FLOAT, Graph
from jnovelty.export.opened import Opened
from jnovelty.export.session import Session
from jnovelty.loop import describe, refit
from jnovelty.loop.judging import judge_of
from jnovelty.parts import Fitted, Parts
from jnovelty.store import checksums
from jnovelty.store import export_layout as layout

_LOCK = ".jnovelty-export.lock"
_LARGE = 1_024  # bytes of a tensor
_PROBE_TOKENS, _PROBES = 30_000, 1_000


def check(parts: Parts, method: str | None, folder: Path) -> None:
    name, encoder = parts.method(method).name, parts.encoder
    if not isinstance(encoder, TextEncoder):
        raise InputError(f"a model of {encoder.takes} cannot be exported, only one of texts")
    if not isinstance(encoder.shape, bert.Architecture):
        family = encoder.save().settings["family"]
        raise InputError(
            f"a {family} cannot be exported, only BERT, (XLM-)RoBERTa, DistilBERT and MPNet"
        )
    if encoder.max_windows > 1:
        raise InputError("a model that reads texts in windows (max_windows) cannot be exported")
    if parts.rows.has_names:
        raise InputError("a zeroshot model, made from class names, cannot be exported")
    if name not in scoring.METHODS:
        raise InputError(
            f"{name} cannot be exported. These methods can: {', '.join(scoring.METHODS)}"
        )
    if parts.config.detectors.ngrams:
        raise InputError("a model on n-grams, as of the authorship preset, cannot be exported")
    # Our lock marks a folder whose export was cut short.
    ours = layout.holds_export(folder) or (folder / _LOCK).exists()
    if folder.exists() and not (folder.is_dir() and (ours or not any(folder.iterdir()))):
        raise ModelError(f"{folder} exists and is not an export. Choose a new or empty folder")


def export(
    parts: Parts, fitted: Fitted, folder: Path, quantize: bool, version: int | None
) -> dict[str, Any]:
    """Gives the report. An earlier export in the folder is replaced."""
    encoder, dense = cast(TextEncoder, parts.encoder), cast(layers.Dense, layers.dense)
    own, original = parts, judge_of(parts, fitted)
    if quantize:
        dense = int8.quantized(encoder, list(parts.all_rows.tokens))
        own = _embedded_again(parts, dense)
        fitted = refit.fit_detector(own, fitted.method)
    x = layers.embedding(op := Graph(), encoder, dense)
    graph = op.model(scoring.outputs(op, x, own, fitted))
    manifest = _manifest(own, fitted) | {"version": version, "int8": quantize}
    with _replacing(folder) as draft:
        # Apart from the graph, the weights are mapped into memory, and only what is used is read.
        for tensor in graph.graph.initializer:
            if tensor.ByteSize() > _LARGE:
                onnx.external_data_helper.set_external_data(tensor, layout.WEIGHTS)
        onnx.save(graph, draft / layout.GRAPH)
        (draft / layout.WEIGHTS).chmod((draft / layout.GRAPH).stat().st_mode)
        encoder.tokenizer.save(str(draft / layout.TOKENIZER), pretty=False)
        words = encoder.spelling and encoder.spelling.words
        (draft / layout.WORDS).write_text(json.dumps(words), "ascii")
        standard = {field.name: getattr(fitted, field.name) for field in fields(Standard)}
        np.savez(draft / layout.STANDARD, allow_pickle=False, **standard)
        manifest["agreement"] = _agreement(parts, original, Opened(draft, manifest).judge)
        (draft / layout.MANIFEST).write_text(json.dumps(manifest), "ascii")
        checksums.seal(draft)
    size = sum((folder / name).stat().st_size for name in layout.FILES)
    return {name: manifest[name] for name in ("method", "int8", "agreement")} | {"bytes": size}


def _embedded_again(parts: Parts, dense: layers.Dense) -> Parts:
    x = layers.embedding(op := Graph(), cast(TextEncoder, parts.encoder), dense)
    graph = op.model({"embedding": (x, FLOAT, ["texts", "width"])})
    session = Session(graph.SerializeToString())

    def embedded(rows: Rows) -> Rows:
        return replace(rows, embeddings=session.run(list(rows.tokens), "embedding")[0])

    return replace(parts, rows=embedded(parts.rows), aside=embedded(parts.aside), memo={})


def _manifest(parts: Parts, fitted: Fitted) -> dict[str, Any]:
    rule, config = settled(Rule(), judge_of(parts, fitted)), parts.config
    return {
        "format": layout.FORMAT,
        "written_by": jnovelty.__version__,
        "method": fitted.method.name,
        "classes": list(parts.classes),
        "added": [name for name, own in zip(parts.classes, parts.original, strict=True) if not own],
        "rule": describe.spelled(parts.rule),
        "novel_up_to_p": rule.rate,
        "routed_up_to_score": None if rule.cut is None else max(rule.cut, -1e30),
        "calibrated_on": describe.basis(parts, fitted),
        "calibration_rows": len(fitted.calibration),
        "encoder": parts.encoder.facts(config)["encoder"],
        "clean": list(config.clean),
        "text_columns": list(config.text_columns),
        "markup": parts.markup,
        "sample": parts.history[0]["sample"],
    }


def _agreement(parts: Parts, model: Judge, export: Judge) -> dict[str, Any]:
    """Both have learned the model's texts, so each loses a third of its words."""
    rng = np.random.default_rng(0)
    rows = parts.all_rows.take(rng.permutation(len(parts.all_rows))[:_PROBES])
    words = map(str.split, rows.inputs[np.cumsum(list(map(len, rows.tokens))) <= _PROBE_TOKENS])
    texts = np.array([" ".join(w for w in own if rng.random() > 1 / 3) for own in words], object)
    found = []
    with muted():
        for judge in (model, export):
            rule, scored = settled(Rule(), judge), judge.score(texts, None)
            found.append(decided(judge, scored, rule, flags(rule, judge.standard, scored)))
    gaps = np.abs(found[0].score - found[1].score)
    return {
        "texts": len(texts),
        "same_prediction": float(np.mean(found[0].prediction == found[1].prediction)),
        "same_nearest": float(np.mean(found[0].nearest == found[1].nearest)),
        "mean_score_difference": float(gaps.mean()),
        "largest_score_difference": float(gaps.max()),
    }


@contextmanager
def _replacing(folder: Path) -> Iterator[Path]:
    """The checksums go first, so that a reader can tell a mix of two exports."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK), files.naming(folder), files.scratch(folder) as draft:
        for left in {*folder.resolve().glob(f"{files.SCRATCH}*/")} - {draft}:  # by a killed export
            shutil.rmtree(left)
        yield draft
        for name in (checksums.NAME, *layout.FILES):
            (draft / name).replace(folder / name)
