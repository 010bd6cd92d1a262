"""Writing an export, and measuring how far it agrees with its model."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import jnovelty
from jnovelty.core.errors import InputError
from jnovelty.core.notices import muted, notify
from jnovelty.export import destination, int8, layout, loaded, scoring
from jnovelty.export import encoder as layers
from jnovelty.export.graph import FLOAT, Graph
from jnovelty.fitting import refit
from jnovelty.fitting.backend import scorer_of
from jnovelty.fitting.state import Fitted, ModelState
from jnovelty.inference import bounds, calibration_arrays
from jnovelty.inference.rules import Rule
from jnovelty.inference.scorer import Scorer
from jnovelty.inspection import describe
from jnovelty.runtime import checksums
from jnovelty.text.character_ngrams import NgramWeights

_MOST_PROBES = 1_000  # texts on which the export is compared with its model
_MOST_PROBE_TOKENS = 30_000
_DROPPED_WORDS = 1 / 3  # of each such text, since both have learned it whole


def check(model: ModelState, method: str | None, folder: Path) -> None:
    """Refuse a model or a method that cannot be exported, and a folder that is not for it."""
    name = model.method(method).name
    model.encoder.exportable()
    if model.rows.has_names:
        raise InputError("a zeroshot model, made from class names, cannot be exported")
    if name not in scoring.METHODS:
        raise InputError(
            f"{name} cannot be exported. These methods can: {', '.join(scoring.METHODS)}"
        )
    if model.config.detectors.ngrams:
        raise InputError("a model on n-grams, as of the authorship preset, cannot be exported")
    destination.check(folder)


def export(
    model: ModelState, fitted: Fitted, folder: Path, quantize: bool, version: int | None
) -> dict[str, Any]:
    """Write an export into `folder`, in place of an earlier one, and return the report."""
    encoder, original = model.encoder.exportable(), scorer_of(model, fitted)
    static = encoder.static
    if static and quantize:
        notify("int8", "a static encoder has no layers to quantize, so it is exported as it is")
        quantize = False
    with destination.replacing(folder) as draft:
        dense: layers.Dense = layers.dense
        exported = model
        if quantize:  # the detector is fitted again, on the embeddings that it will be given
            dense = int8.quantized(encoder.tunable(), list(model.rows.tokens))
            exported = _embedded_again(model, dense)
            fitted = refit.fit_detector(exported, fitted.method)
        graph = Graph()
        if static:
            encoded = layers.pooled(graph, static.table)
        else:
            with_maxima = "token_maxima" in fitted.method.needs
            encoded = layers.encoded(graph, encoder.tunable(), dense, with_maxima)
        graph.save(draft, scoring.outputs(graph, encoded, exported, fitted))
        encoder.tokenizer.save(str(draft / layout.TOKENIZER), pretty=False)
        words = None if encoder.spelling is None else encoder.spelling.words
        (draft / layout.WORDS).write_text(json.dumps(words), "ascii")
        arrays = calibration_arrays.to_arrays(fitted.calibration)
        ngrams = NgramWeights.from_arrays(fitted.state)
        if ngrams:
            arrays |= ngrams.to_arrays()
        # The baseline and the gate have embeddings of the model's texts, as only `kernel` has.
        is_kernel = fitted.method.name == "kernel"
        baseline = exported.baseline
        arrays |= (baseline if is_kernel else baseline.without_embeddings()).to_arrays()
        if encoder.gate:
            arrays |= (encoder.gate if is_kernel else loaded.gate_of_sample(encoder)).to_arrays()
        np.savez(draft / layout.CALIBRATION, allow_pickle=False, **arrays)
        manifest = _manifest(exported, fitted) | {"version": version, "int8": quantize}
        if static:
            manifest["table"] = {"shape": static.table.shape, "frame": static.frame}
        reopened = loaded.open_scorer(draft, manifest, loaded.open_backend(draft, manifest))
        manifest["agreement"] = _agreement(model, original, reopened)
        (draft / layout.MANIFEST).write_text(json.dumps(manifest), "ascii")
        checksums.seal(draft)
    size = sum((folder / name).stat().st_size for name in layout.FILES)
    return {name: manifest[name] for name in ("method", "int8", "agreement")} | {"bytes": size}


def _embedded_again(model: ModelState, dense: layers.Dense) -> ModelState:
    """Return the model with each row's embedding as these dense layers compute it."""
    graph = Graph()
    embedding = layers.encoded(graph, model.encoder.tunable(), dense).embedding
    with graph.running({"embedding": (embedding, FLOAT, ["texts", "width"])}) as session:
        [embeddings] = session.run(list(model.rows.tokens), "embedding")
    return replace(model, rows=replace(model.rows, embeddings=embeddings))


def _manifest(model: ModelState, fitted: Fitted) -> dict[str, Any]:
    rule, config = scorer_of(model, fitted).resolve(Rule()), model.config
    return {
        "format": layout.FORMAT,
        "written_by": jnovelty.__version__,
        "method": fitted.method.name,
        "classes": list(model.classes),
        "added": np.array(model.classes, object)[~model.original].tolist(),
        "rule": model.rule.described(),
        "novel_up_to_p": rule.rate,
        "routed_up_to_score": _highest_routed_score(fitted, rule),
        "label_threshold": fitted.calibration.label_threshold if model.has_several_labels else None,
        "calibrated_on": describe.calibrated_on(model, fitted.calibration),
        "calibration_rows": len(fitted.calibration),
        "encoder": model.encoder.facts(config)["encoder"],
        "clean": list(config.clean),
        "text_columns": list(config.text_columns),
        "markup": model.markup,
        "sample": model.history[0]["sample"],
        # A server keeps these out of its capture.
        "erased": model.erased.texts.to_json(),
        "erased_values": model.erased.values.to_json(),
        # With these `compare` follows a class to its name in another version.
        "origin": model.history[0]["id"],
        "renames": [
            {name: entry[name] for name in ("id", "old", "new", "merged")}
            for entry in model.history
            if entry["action"] == "rename"
        ],
    }


def _highest_routed_score(fitted: Fitted, rule: Rule) -> float | None:
    """Return what keeps a target precision for a program that has only the graph's score."""
    if not rule.precision:
        return None
    audit = fitted.calibration.audit
    highest = bounds.highest_routed_score(audit.scores, audit.is_right, rule.precision)
    return -1e30 if highest is None else highest


def _agreement(model: ModelState, original: Scorer, export: Scorer) -> dict[str, Any]:
    """Compare the two scorers on some of the model's texts, each with words left out."""
    rng = np.random.default_rng(0)
    rows = model.rows.take(rng.permutation(len(model.rows))[:_MOST_PROBES])
    within_limit = np.cumsum([len(tokens) for tokens in rows.tokens]) <= _MOST_PROBE_TOKENS
    probes = [
        " ".join(word for word in text.split() if rng.random() > _DROPPED_WORDS)
        for text in rows.inputs[within_limit]
    ]
    with muted():
        expected = original.detect(np.array(probes, object), Rule())
        found = export.detect(np.array(probes, object), Rule())
    gaps = np.abs(expected.score - found.score)
    return {
        "texts": len(probes),
        "same_prediction": float(np.mean(list(map(_same_labels, expected.labels, found.labels)))),
        "same_nearest": float(np.mean(expected.nearest == found.nearest)),
        "mean_score_difference": float(gaps.mean()),
        "largest_score_difference": float(gaps.max()),
    }


def _same_labels(names: list[str], others: list[str]) -> bool:
    return set(names) == set(others)
