"""Format 3: the files of one version, and the weights that versions share."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import jax
import numpy as np

import jnovelty
from jnovelty import detectors
from jnovelty.core.config import Config, load_config
from jnovelty.core.erasure import Digests
from jnovelty.core.errors import InputError, ModelError
from jnovelty.core.inputs import Labelled, numbered
from jnovelty.core.later import Later
from jnovelty.core.rows import Role, Rows
from jnovelty.detectors.base import Method
from jnovelty.encoders.base import Encoder, Saved, VectorEncoder
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.clip import Clip
from jnovelty.encoders.convnet import ConvNet
from jnovelty.encoders.text import FAMILIES, TextEncoder
from jnovelty.fitting.state import Fitted, Parts
from jnovelty.inference.rules import Rule
from jnovelty.runtime import checksums, files
from jnovelty.store import format1
from jnovelty.text.spelling import spelling_of

FORMAT = 3
# What reading a damaged version's files can raise.
DAMAGE = (OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile)
# Weights that were read, by their digests. A model keeps its own in its memo, under this key.
Held: TypeAlias = Mapping[str, Weights]
HELD = "weights"
_KINDS: list[type[Encoder]] = [TextEncoder, VectorEncoder, Clip, ConvNet]
_ENCODERS = {encoder.kind: encoder for encoder in _KINDS}


class NewerFormatError(ModelError):
    """A whole model that only a later release can read. It must not be taken for a damaged one."""


def write(parts: Parts, version: Path, weights: Path) -> None:
    encoder = parts.encoder.save()
    trees = {"head": parts.head()} | encoder.weights
    manifest = {
        "format": FORMAT,
        "written_by": jnovelty.__version__,
        "config": parts.config.model_dump(mode="json"),
        "classes": parts.classes,
        "own_validation": parts.own_validation,
        "rule": {"rate": parts.rule.rate, "precision": parts.rule.precision},
        "labels": (labels := [*parts.classes, *sorted(set(parts.aside.labels) - {*parts.classes})]),
        "aside": len(parts.aside),
        "history": parts.reports,
        "weights": {name: _write_weights(tree, weights) for name, tree in trees.items() if tree},
        "encoder": {"kind": parts.encoder.kind, "settings": encoder.settings},
    }
    version.mkdir(parents=True)
    # Each on one line, so that a tool that converts line ends changes nothing.
    (version / "model.json").write_text(json.dumps(manifest), "ascii")
    rows = parts.all_rows
    (version / "texts.json").write_text(
        json.dumps(rows.texts.tolist(), ensure_ascii=False), "utf-8"
    )
    if parts.encoder.takes == "texts":
        prepared = {
            at: rows.inputs[at] for at in np.flatnonzero(rows.inputs != rows.texts).tolist()
        }
        (version / "prepared.json").write_text(json.dumps(prepared, ensure_ascii=False), "utf-8")
    if encoder.tokenizer_json:
        (version / "tokenizer.json").write_text(encoder.tokenizer_json, "utf-8")
    withdrawn = {change: ids.to_json() for change, ids in parts.withdrawn_since_purge.items()}
    digests = {"erased": parts.erased.to_json(), "withdrawn": withdrawn}
    (version / "digests.json").write_text(json.dumps(digests), "ascii")
    _write_arrays(version / "rows.npz", _packed_rows(rows, labels))
    for method, fitted in parts.detectors.items():
        _write_arrays(version / f"detector-{method}.npz", packed(fitted))
    checksums.seal(version)


def read_manifest(version: Path) -> dict[str, Any]:
    return {"format": 1} | json.loads((version / "model.json").read_bytes())


def read_digests(version: Path) -> tuple[Digests, dict[str, Digests]]:
    """Read the erased texts, and the withdrawn ones by change. Format 2 remembered neither."""
    if read_manifest(version)["format"] < 3:
        return Digests(), {}
    saved = json.loads((version / "digests.json").read_bytes())
    withdrawn = {change: Digests.from_json(ids) for change, ids in saved["withdrawn"].items()}
    return Digests.from_json(saved["erased"]), withdrawn


def read_given_rows(version: Path) -> Labelled:
    """Read a version's rows as they were given, with their roles. It needs no weights."""
    manifest = read_manifest(version)
    if manifest["format"] == 1:
        arrays = _read_arrays(version / "memory.npz")
        manifest, roles = format1.upgraded(manifest, arrays), format1.roles(manifest, arrays)
    else:
        arrays = _read_arrays(version / "rows.npz")
        roles = arrays["roles"]
    inputs = arrays["embeddings"]
    if manifest["encoder"]["kind"] == TextEncoder.kind:
        inputs = np.array(json.loads((version / "texts.json").read_bytes()), object)
    labels = np.array(manifest["labels"], object)[arrays["labels"]]
    return Labelled(inputs, labels, np.arange(len(labels)), str(version), roles)


def read(version: Path, weights: Path, held: Held) -> Parts:
    """Raises ModelError with the bare fault, for the caller to put in context."""
    manifest = read_manifest(_whole(version))
    old = manifest["format"] == 1
    arrays = _read_arrays(version / ("memory.npz" if old else "rows.npz"))
    manifest = format1.upgraded(manifest, arrays) if old else manifest
    config, tokenizer = _known_config(manifest), version / "tokenizer.json"
    digests = manifest["weights"]
    trees = {n: held.get(d) or files.load_tree(_whole(weights / d)) for n, d in digests.items()}
    text = tokenizer.read_text("utf-8") if tokenizer.exists() else ""
    saved = Saved(manifest["encoder"]["settings"], trees, text)
    encoder = _ENCODERS[manifest["encoder"]["kind"]].load(saved, config)
    texts = np.array(json.loads((version / "texts.json").read_bytes()), object)
    arrays |= {"texts": texts, "labels": np.array(manifest["labels"], object)[arrays["labels"]]}
    arrays["inputs"] = texts.copy() if encoder.takes == "texts" else arrays["embeddings"]
    if (prepared := version / "prepared.json").exists():
        for at, own in json.loads(prepared.read_bytes()).items():
            arrays["inputs"][int(at)] = own
    rows = format1.rows(manifest, arrays, encoder) if old else _rows(arrays)
    erased, withdrawn = read_digests(version)
    first_aside = len(rows) - manifest["aside"]
    if manifest["format"] == 2 and isinstance(encoder, TextEncoder) and encoder.spelling:
        # Its vocabulary has the rare words too, and its rows of classes were stored unmended.
        encoder = replace(encoder, spelling=spelling_of(rows.inputs[:first_aside]))
    offers = detectors.offered(encoder.offers, config.detectors)
    return Parts(
        config=config,
        classes=tuple(manifest["classes"]),
        encoder=encoder,
        head=Later(value=trees["head"]),
        rows=rows.take(slice(first_aside)),
        aside=rows.take(slice(first_aside, None)),
        rule=Rule(**manifest["rule"]),
        detectors={
            name: unpacked(
                detectors.resolve(name, offers), _read_arrays(version / f"detector-{name}.npz")
            )
            for name in config.methods
        },
        own_validation=manifest["own_validation"],
        history=tuple(manifest["history"]),
        erased=erased,
        withdrawn=withdrawn,
        memo={HELD: {digests[name]: tree for name, tree in trees.items()}},
    )


def _known_config(manifest: dict[str, Any]) -> Config:
    """The manifest is whole, so a setting, method or encoder unknown here is a later release's."""
    with suppress(InputError):
        config, encoder = load_config(manifest["config"]), manifest["encoder"]
        known = (
            encoder["kind"] in _ENCODERS and encoder["settings"].get("family", "bert") in FAMILIES
        )
        if known and set(config.methods) <= set(detectors.names()):
            return config
    raise NewerFormatError(
        f"the model was saved by jnovelty {manifest['written_by']}, and uses features that "
        f"{jnovelty.__version__} lacks. Upgrade jnovelty"
    )


def _packed_rows(rows: Rows, labels: list[str]) -> dict[str, Any]:
    columns = rows.columns()
    del columns["inputs"], columns["texts"]
    ends = np.cumsum(list(map(len, rows.tokens)))
    return columns | {
        "labels": numbered(rows.labels, labels),
        "tokens": np.concatenate(columns["tokens"]),
        "ends": ends,
    }


def _rows(arrays: dict[str, Any]) -> Rows:
    tokens = np.split(arrays["tokens"], arrays.pop("ends")[:-1])
    # Format 2 did not tell one audit from another.
    arrays.setdefault("audits", (arrays["roles"] == Role.AUDIT).astype(np.uint32))
    return Rows(**arrays | {"tokens": np.fromiter(tokens, object)})


def _whole(folder: Path) -> Path:
    if fault := checksums.damage(folder):
        raise ModelError(fault)
    return folder


def digest(tree: Weights) -> str:
    found = hashlib.sha256()
    for path, leaf in jax.tree.leaves_with_path(tree):
        found.update(f"{'/'.join(step.key for step in path)}{leaf.shape}".encode())
        found.update(np.ascontiguousarray(leaf).data)
    return found.hexdigest()[:16]


def _write_weights(tree: Weights, weights: Path) -> str:
    """Named by their content, so that unchanged weights are not written again."""
    folder = weights / digest(tree)
    if checksums.damage(folder):
        shutil.rmtree(folder, ignore_errors=True)
        files.save_tree(folder, tree)
        (folder / "commit_success.txt").write_bytes(b"")  # Orbax puts the writer's full path there
        files.load_tree(folder)  # a checksum cannot tell that a file was written wrong
        checksums.seal(folder)
    return folder.name


def packed(fitted: Fitted) -> dict[str, Any]:
    own = {name: array for name, array in vars(fitted).items() if name not in ("method", "state")}
    return own | {f"state.{name}": array for name, array in fitted.state.items()}


def unpacked(method: Method, arrays: dict[str, Any]) -> Fitted:
    names = [name for name in arrays if name.startswith("state.")]
    state = {name.removeprefix("state."): arrays.pop(name) for name in names}
    return Fitted(method, jax.device_put(state), **arrays)


def _write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _read_arrays(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return dict(np.load(file, allow_pickle=False))
