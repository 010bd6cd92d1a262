"""Format 3: writing and reading the files of one version of a model."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import jnovelty
from jnovelty import detectors
from jnovelty.core.config import Config, load_config
from jnovelty.core.erasure import Digests, Erasures
from jnovelty.core.errors import InputError, ModelError, NewerFormatError
from jnovelty.core.inputs import Labelled, are_texts
from jnovelty.core.labels import all_names, label_of, names_in
from jnovelty.core.rows import Rows
from jnovelty.detectors.base import Method
from jnovelty.encoders import kinds
from jnovelty.encoders.base import Encoder, Saved
from jnovelty.encoders.bert import Weights
from jnovelty.fitting.guard import Guard
from jnovelty.fitting.heads import TrainedHead
from jnovelty.fitting.state import Fitted, ModelState
from jnovelty.inference import calibration_arrays
from jnovelty.inference.rules import Rule
from jnovelty.runtime import checksums
from jnovelty.store import arrays, old_formats, row_blocks, shared
from jnovelty.store.layout import FORMAT, version_folder

_MANIFEST = "model.json"
_DIGESTS = "digests.json"
_STATE = "state."  # before the names of a detector's own arrays

WeightsByName: TypeAlias = Mapping[str, Weights]


class Loaded(NamedTuple):
    """A version that was read, and its weights, which reading a later version can reuse."""

    state: ModelState
    weights: WeightsByName


def write(model: ModelState, folder: Path, number: int) -> None:
    """Write a new version into a model's folder. What the folder has already is shared."""
    version, encoder = version_folder(folder, number), model.encoder.save()
    if "head" in encoder.weights:
        raise ValueError('an encoder may not save weights as "head", which names the classifier')
    trees = {"head": model.head.weights} | encoder.weights
    weights = {name: shared.write_weights(folder, tree) for name, tree in trees.items() if tree}
    version.mkdir(parents=True)
    rows = model.all_rows
    labels = [*model.classes, *sorted(all_names(rows.labels).difference(model.classes))]
    tokenizer = None
    if encoder.tokenizer_json:
        tokenizer = shared.write_file(folder, encoder.tokenizer_json.encode(), ".bin")
    manifest = {
        "format": FORMAT,
        "written_by": jnovelty.__version__,
        "config": model.config.model_dump(mode="json"),
        "from_checkpoint": model.from_checkpoint,
        "classes": model.classes,
        "labels": labels,
        "example_count": model.example_count,
        "is_arranged": model.is_arranged,
        "has_validation": model.has_validation,
        "is_cross_fitted": model.is_cross_fitted,
        "rule": {"rate": model.rule.rate, "precision": model.rule.precision},
        "class_rates": dict(model.rule.class_rates),
        "guard": model.guard and _packed_guard(model.guard),
        "history": model.full_history(),
        "encoder": {"kind": model.encoder.kind, "settings": encoder.settings},
        "of_texts": are_texts(model.rows.inputs),
        "weights": weights,
        "tokenizer": tokenizer,
        "row_blocks": row_blocks.write(rows, labels, version, folder),
    }
    digests = {
        "erased": model.erased.texts.to_json(),
        "erased_values": model.erased.values.to_json(),
        "erased_columns": sorted(model.erased.columns),
        "withdrawn": {change: ids.to_json() for change, ids in model.withdrawn_since_purge.items()},
    }
    # Each on one line, so that a tool that converts line ends changes nothing.
    (version / _MANIFEST).write_text(json.dumps(manifest), "ascii")
    (version / _DIGESTS).write_text(json.dumps(digests), "ascii")
    for name, fitted in model.detectors.items():
        content = arrays.to_bytes(pack_detector(fitted), compress=True)
        (version / f"detector-{name}.npz").write_bytes(content)
    checksums.seal(version)


def read(folder: Path, number: int, held: WeightsByName) -> Loaded:
    """Read one version. Weights that are `held` are not read again.

    Raises a ModelError with the bare fault, for the caller to put in context.
    """
    version = version_folder(folder, number)
    fault = checksums.damage(version)
    if fault:
        raise ModelError(fault)
    manifest = _upgraded_manifest(version)
    config, kind = _known_settings(manifest)
    weights = {
        name: held.get(name) or shared.read_weights(folder, name)
        for name in manifest["weights"].values()
    }
    trees = {part: weights[name] for part, name in manifest["weights"].items()}
    encoder, rows = _read_encoder_and_rows(manifest, version, folder, kind, trees, config)
    guard, rows = _unpacked_guard(manifest.get("guard"), rows)
    erased, withdrawn = read_digests(folder, number)
    state = ModelState(
        config=config,
        from_checkpoint=tuple(manifest["from_checkpoint"]),
        classes=tuple(manifest["classes"]),
        encoder=encoder,
        rows=rows,
        example_count=manifest["example_count"],
        # Another release may read texts or find duplicates otherwise.
        is_arranged=manifest.get("is_arranged", False)
        and manifest["written_by"] == jnovelty.__version__,
        guard=guard,
        head=TrainedHead(trees["head"]),
        has_validation=manifest["has_validation"],
        is_cross_fitted=manifest.get("is_cross_fitted", False),
        rule=Rule(**manifest["rule"]).with_class_rates(manifest.get("class_rates", {})),
        history=tuple(manifest["history"]),
        erased=erased,
        withdrawn=withdrawn,
    )
    fitted = {}
    for name in config.methods:
        packed = arrays.from_bytes((version / f"detector-{name}.npz").read_bytes())
        fitted[name] = unpack_detector(state.method(name), packed, rows)
    state = replace(state, detectors=fitted)
    if manifest["format"] < 3:
        state = old_formats.prepared_anew(state)
    return Loaded(state, weights)


def read_manifest(folder: Path, number: int) -> dict[str, Any]:
    """Read a version's manifest as it was written. Every format has its history and weights."""
    return _manifest_in(version_folder(folder, number))


def shared_names(folder: Path, number: int) -> set[str]:
    """Return the names of the shared files and weights that a version uses."""
    manifest = read_manifest(folder, number)
    files = [manifest.get("tokenizer"), *manifest.get("row_blocks", ())]
    return {*manifest["weights"].values(), *filter(None, files)}


def read_digests(folder: Path, number: int) -> tuple[Erasures, dict[str, Digests]]:
    """Read what is erased, and what each change withdrew. Format 2 remembered neither."""
    if read_manifest(folder, number)["format"] < 3:
        return Erasures(), {}
    saved = json.loads((version_folder(folder, number) / _DIGESTS).read_bytes())
    erased = Erasures(
        texts=Digests.from_json(saved["erased"]),
        values=Digests.from_json(saved["erased_values"]),
        columns=frozenset(saved["erased_columns"]),
    )
    return erased, {change: Digests.from_json(ids) for change, ids in saved["withdrawn"].items()}


def read_given_rows(folder: Path, number: int) -> Labelled:
    """Read a version's rows as they were given, with their roles. It needs no weights."""
    version = version_folder(folder, number)
    manifest = _upgraded_manifest(version)
    if manifest["format"] < 3:
        return old_formats.read_given_rows(manifest, version)
    return _read_rows(manifest, version, folder).as_given(str(version))


def pack_detector(fitted: Fitted) -> dict[str, Any]:
    """Return the arrays of a fitted detector, less those that the model's rows give back."""
    state = fitted.method.compact(fitted.state)
    named = {_STATE + name: array for name, array in state.items()}
    unseen = {"nearest": fitted.nearest, "novelty": fitted.novelty.astype(np.float32)}
    return named | calibration_arrays.to_arrays(fitted.calibration) | unseen


def unpack_detector(method: Method, packed: Mapping[str, Any], rows: Rows) -> Fitted:
    """Undo `pack_detector`, for the model that has these rows."""
    state = {
        name.removeprefix(_STATE): array
        for name, array in packed.items()
        if name.startswith(_STATE)
    }
    # Earlier formats had an entry for the examples alone.
    nearest = np.pad(packed["nearest"], (0, len(rows) - len(packed["nearest"])), constant_values=-1)
    calibration = calibration_arrays.from_arrays(packed)
    novelty = np.asarray(packed.get("novelty", ()), float)  # earlier formats lack it
    return Fitted(method, method.restore(state, rows.embeddings), calibration, nearest, novelty)


def _packed_guard(guard: Guard) -> dict[str, Any]:
    """Return the guard's part of the manifest. Its rows are the last of the version's."""
    ids = guard.tests.ids.tolist()
    return {
        "rows": len(guard.rows),
        "max_drop": guard.max_drop,
        "answers": [names_in(guard.answers[test]) for test in ids],
        "best_answers": [names_in(guard.best_answers[test]) for test in ids],
        "best_change": guard.best_change,
    }


def _unpacked_guard(packed: dict[str, Any] | None, rows: Rows) -> tuple[Guard | None, Rows]:
    """Undo `_packed_guard`. Also return the rows that are not the guard's."""
    if packed is None:
        return None, rows
    first = len(rows) - packed["rows"]
    guard = Guard(rows.take(slice(first, None)), packed["max_drop"])
    ids = guard.tests.ids.tolist()
    guard = replace(
        guard,
        answers=dict(zip(ids, map(label_of, packed["answers"]), strict=True)),
        best_answers=dict(zip(ids, map(label_of, packed["best_answers"]), strict=True)),
        best_change=packed["best_change"],
    )
    return guard, rows.take(slice(first))


def _manifest_in(version: Path) -> dict[str, Any]:
    return {"format": 1} | json.loads((version / _MANIFEST).read_bytes())


def _upgraded_manifest(version: Path) -> dict[str, Any]:
    manifest = _manifest_in(version)
    return old_formats.upgraded_manifest(manifest, version) if manifest["format"] < 3 else manifest


def _read_rows(manifest: dict[str, Any], version: Path, folder: Path) -> Rows:
    blocks, labels = manifest["row_blocks"], manifest["labels"]
    return row_blocks.read(version, folder, blocks, labels, manifest["of_texts"])


def _read_encoder_and_rows(
    manifest: dict[str, Any],
    version: Path,
    folder: Path,
    kind: type[Encoder],
    trees: dict[str, Weights],
    config: Config,
) -> tuple[Encoder, Rows]:
    settings = manifest["encoder"]["settings"]
    if manifest["format"] < 3:
        saved = Saved(settings, trees, old_formats.read_tokenizer(version))
        encoder = kind.load(old_formats.without_rare_words(saved, manifest, version), config)
        return encoder, old_formats.read_rows(manifest, version, encoder)
    name = manifest["tokenizer"]
    saved = Saved(settings, trees, shared.read_file(folder, name).decode() if name else "")
    return kind.load(saved, config), _read_rows(manifest, version, folder)


def _known_settings(manifest: dict[str, Any]) -> tuple[Config, type[Encoder]]:
    """Return the config and the kind of encoder.

    The manifest is whole, so an unknown setting, method or encoder is a later release's.
    """
    with suppress(InputError):
        config = load_config(manifest["config"])
        kind = kinds.saved_kind(manifest["encoder"]["kind"])
        has_methods = set(config.methods) <= set(detectors.names())
        if kind and has_methods and kind.can_load(manifest["encoder"]["settings"]):
            return config, kind
    raise NewerFormatError(
        f"the model was saved by jnovelty {manifest['written_by']}, and uses features that "
        f"{jnovelty.__version__} lacks. Upgrade jnovelty"
    )
