"""Writing an export, and measuring how far it agrees with its model."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

import jnovelty
from jnovelty.core.errors import InputError
from jnovelty.core.notices import muted
from jnovelty.core.rows import Rows
from jnovelty.encoders import bert
from jnovelty.encoders.text import TextEncoder
from jnovelty.export import destination, int8, layout, scoring
from jnovelty.export import encoder as layers
from jnovelty.export.graph import FLOAT, Graph
from jnovelty.export.opened import Opened
from jnovelty.fitting import refit
from jnovelty.fitting.judging import judge_of
from jnovelty.fitting.state import Fitted, Parts
from jnovelty.inference.deciding import decided, flags
from jnovelty.inference.judge import Judge
from jnovelty.inference.rules import Rule
from jnovelty.inference.settling import settled
from jnovelty.inference.standard import Standard
from jnovelty.inspection import describe
from jnovelty.runtime import checksums

_PROBE_TOKENS, _PROBES = 30_000, 1_000


def check(parts: Parts, method: str | None, folder: Path) -> None:
    """Refuse a model or a method that cannot be exported, and a folder that is not for it."""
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
    destination.check(folder)


def export(
    parts: Parts, fitted: Fitted, folder: Path, quantize: bool, version: int | None
) -> dict[str, Any]:
    """Write an export into `folder`, in place of an earlier one, and return the report."""
    encoder = cast(TextEncoder, parts.encoder)
    original = judge_of(parts, fitted)
    with destination.replacing(folder) as draft:
        dense: layers.Dense = layers.dense
        exported = parts
        if quantize:
            dense = int8.quantized(encoder, list(parts.all_rows.tokens))
            exported = _embedded_again(parts, dense)
            fitted = refit.fit_detector(exported, fitted.method)
        graph = Graph()
        embedding = layers.embedding(graph, encoder, dense)
        graph.save(draft, scoring.outputs(graph, embedding, exported, fitted))
        encoder.tokenizer.save(str(draft / layout.TOKENIZER), pretty=False)
        words = None if encoder.spelling is None else encoder.spelling.words
        (draft / layout.WORDS).write_text(json.dumps(words), "ascii")
        standard = {field.name: getattr(fitted, field.name) for field in fields(Standard)}
        np.savez(draft / layout.STANDARD, allow_pickle=False, **standard)
        manifest = _manifest(exported, fitted) | {"version": version, "int8": quantize}
        manifest["agreement"] = _agreement(parts, original, Opened(draft, manifest).judge)
        (draft / layout.MANIFEST).write_text(json.dumps(manifest), "ascii")
        checksums.seal(draft)
    size = sum((folder / name).stat().st_size for name in layout.FILES)
    return {name: manifest[name] for name in ("method", "int8", "agreement")} | {"bytes": size}


def _embedded_again(parts: Parts, dense: layers.Dense) -> Parts:
    """Return the model with each row's embedding as these dense layers compute it."""
    graph = Graph()
    embedding = layers.embedding(graph, cast(TextEncoder, parts.encoder), dense)
    with graph.running({"embedding": (embedding, FLOAT, ["texts", "width"])}) as session:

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
        "erased": parts.erased.to_json(),  # for a server, which keeps them out of its capture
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
