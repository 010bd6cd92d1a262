"""An export that is ready to answer. It imports no JAX."""

import copy
import json
import math
import mmap
import os
import shutil
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
from jaxtyping import Shaped

import jnovelty
from jnovelty.core.erasure import Digests, Erasures
from jnovelty.core.errors import InputError, ModelError
from jnovelty.core.history import History
from jnovelty.core.inputs import Inputs, Labelled, among
from jnovelty.core.notices import notify
from jnovelty.core.predictions import Prediction
from jnovelty.core.rows import Embeddings, Keys, Reading
from jnovelty.export import layout
from jnovelty.export.session import Session
from jnovelty.inference import baseline, calibration_arrays
from jnovelty.inference.baseline import Baseline
from jnovelty.inference.rules import Rule
from jnovelty.inference.scorer import Scorer
from jnovelty.inspection.compare import Side
from jnovelty.runtime import checksums, files
from jnovelty.text.character_ngrams import NgramWeights
from jnovelty.text.gate import Gate
from jnovelty.text.reader import Sequences, TextReader
from jnovelty.text.spelling import Spelling
from jnovelty.text.static_reader import StaticReader

# A table costs so little a token that a batch must be larger, to be worth the call.
_STATIC_BATCH_TOKENS = 2_048


@dataclass(frozen=True, eq=False, kw_only=True)
class ExportReader(TextReader):
    """Reads texts as the model did, with the graph's embeddings for the gate."""

    session: Session

    def embed_tokens(self, tokens: Sequences) -> Embeddings:
        # The graph asks for all its inputs, though the embedding depends on the tokens alone.
        widths = self.session.further_widths
        zeros = {name: np.zeros((len(tokens), width), np.float32) for name, width in widths.items()}
        return self.session.run(list(tokens), "embedding", further=zeros)[0]


@dataclass(frozen=True, eq=False)
class ExportBackend:
    """An export's tokenizer and graph, as the `Backend` of a scorer."""

    reader: TextReader
    session: Session
    markup: Mapping[str, float]
    ngrams: NgramWeights | None
    stored_baseline: Baseline | None
    class_count: int

    published_methods: Sequence[str] = ()

    @property
    def labelled_copies(self) -> Keys:
        """None, since an export does not keep them."""
        return np.empty(0, np.uint64)

    @cached_property
    def baseline(self) -> Baseline:
        """The model's. If the export is older than that, the sample shows how wide a topic is."""
        if self.stored_baseline:
            return self.stored_baseline
        rows = _sample_rows()
        names, classes = np.unique(rows.labels, return_inverse=True)
        found = baseline.of_examples(self.embed(rows.inputs), classes, len(names))
        shares = np.full(self.class_count, 1 / self.class_count)
        return replace(found.without_embeddings(), class_shares=shares)

    def predict(self, reading: Reading) -> tuple[Prediction, Embeddings]:
        *prediction, embeddings = self._run(reading, "score", "nearest", "outputs", "embedding")
        return Prediction(*prediction), embeddings

    def embed(self, inputs: Inputs) -> Embeddings:
        return self.reader.embed_tokens(self.reader.read(inputs).tokens)

    def _run(self, reading: Reading, *names: str) -> list[Shaped[np.ndarray, "texts ..."]]:
        """Return the graph's outputs of these names."""
        further = {}
        if self.ngrams:
            further[layout.NGRAM_OUTPUTS] = self.ngrams.outputs(reading.inputs)
        return self.session.run(list(reading.tokens), *names, further=further)


def open_backend(folder: Path, manifest: dict[str, Any]) -> ExportBackend:
    """Load the graph from an export's files, and all that reads a text for it."""
    words = json.loads((folder / layout.WORDS).read_bytes())
    settings = {
        "tokenizer_json": (folder / layout.TOKENIZER).read_text("utf-8"),
        "max_tokens": manifest["encoder"]["max_tokens"],
        "prefix": manifest["encoder"]["prefix"],
        "clean": tuple(manifest["clean"]),
        "spelling": None if words is None else Spelling(tuple(words)),
    }
    reader: TextReader
    if "table" in manifest:
        session = Session(folder / layout.GRAPH, _STATIC_BATCH_TOKENS)
        shape, frame = tuple(manifest["table"]["shape"]), tuple(manifest["table"]["frame"])
        table = np.frombuffer(_mapped(folder / layout.WEIGHTS), "<f4", math.prod(shape))
        reader = StaticReader(table=table.reshape(shape), frame=frame, **settings)
    else:
        session = Session(folder / layout.GRAPH)
        reader = ExportReader(session=session, **settings)
    with np.load(folder / layout.CALIBRATION, allow_pickle=False) as arrays:
        ngrams = NgramWeights.from_arrays(arrays)
        stored_baseline = Baseline.from_arrays(arrays)
        reader = replace(reader, gate=Gate.from_arrays(arrays))
    if manifest["format"] == 1 and "email" in reader.clean:
        from jnovelty.core.config import CLEANING_STEPS  # pydantic would slow every other start

        notify(
            "migrated",
            "this export cleaned mails by patterns that lost requests, so a gate is fitted each "
            "time that it is opened. To save that time, export its model again",
        )
        reader = replace(reader, clean=CLEANING_STEPS, gate=gate_of_sample(reader))
    class_count = len(manifest["classes"])
    return ExportBackend(reader, session, manifest["markup"], ngrams, stored_baseline, class_count)


def gate_of_sample(reader: TextReader) -> Gate:
    """Fit a gate that has learned from the bundled sample, and from no user's text."""
    rows = _sample_rows()
    return reader.fitted_gate(rows.inputs, rows.labels)


def _sample_rows() -> Labelled:
    from jnovelty.tables import reading, sample

    return reading.rows_of(sample.sample("training"))


def open_scorer(folder: Path, manifest: dict[str, Any], backend: ExportBackend) -> Scorer:
    """Make the scorer of an export, with the calibration in its files."""
    with np.load(folder / layout.CALIBRATION, allow_pickle=False) as arrays:
        calibration = calibration_arrays.from_arrays(arrays)
    described = manifest["rule"]
    rule = Rule(described.get("false_alarm_rate"), precision=described.get("target_precision"))
    return Scorer(
        backend=backend,
        method=manifest["method"],
        classes=manifest["classes"],
        original=~among(manifest["classes"], manifest["added"]),
        calibration=calibration,
        stored_rule=rule.with_class_rates(described.get("class_rates", {})),
    )


def erasures(manifest: Mapping[str, Any]) -> Erasures:
    """Return the digests of the texts and the values that were erased from the exported model."""
    return Erasures(
        texts=Digests.from_json(manifest.get("erased", {})),
        values=Digests.from_json(manifest.get("erased_values", {})),
    )


def _history_of_names(manifest: Mapping[str, Any]) -> History | None:
    """Return the model's first training and its renames, or None if the export has no record."""
    if "origin" not in manifest:
        return None
    renames = [{"action": "rename", **entry} for entry in manifest["renames"]]
    return [{"id": manifest["origin"], "action": "train"}, *renames]


class LoadedExport:
    """An export's files in memory. It is safe to fork and to share between threads.

    It works from a private copy: its weights are mapped, and a change to them would be fatal.
    """

    takes = "texts"

    def __init__(self, copy_file: Callable[[str, Path], object], source: object) -> None:
        """Load the files that `copy_file` writes, given each one's name and a path for it."""
        with files.scratch() as private:
            for name in (*layout.FILES, checksums.NAME):
                with suppress(FileNotFoundError):
                    copy_file(name, private / name)
            self.manifest = _checked_manifest(private, source)
            self.backend = open_backend(private, self.manifest)
            self._scorer = open_scorer(private, self.manifest, self.backend)
            self._files = {path.name: _mapped(path) for path in private.iterdir()}
        self.version: int | None = self.manifest["version"]
        self.methods: tuple[str, ...] = (self.manifest["method"],)
        self.text_columns: tuple[str, ...] = tuple(self.manifest["text_columns"])
        self.has_several_labels = self._scorer.takes_several
        self.of_sample: bool = self.manifest["sample"]

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        """Load the export in a folder, also while a new one is taking its place."""
        if not layout.holds_export(folder):
            raise ModelError(f"there is no export in {folder}. Make one with `jnovelty export`")
        while True:
            before = checksums.stamp(folder)
            try:
                return cls(lambda name, path: shutil.copyfile(folder / name, path), folder)
            except ModelError:
                if checksums.stamp(folder) == before:  # else it was replaced under us
                    raise

    @classmethod
    def from_contents(cls, contents: Mapping[str, bytes]) -> Self:
        """Load the export that gave these `contents`."""
        return cls(lambda name, path: path.write_bytes(contents[name]), "the pickle")

    def contents(self) -> dict[str, bytes]:
        """Return each of its files by name."""
        return {name: bytes(content) for name, content in self._files.items()}

    def info(self) -> dict[str, Any]:
        """Return its manifest, with counts in place of the digests of what was erased."""
        facts = copy.deepcopy(self.manifest)
        for name in ("erased", "erased_values"):
            if name in facts:  # an older export has none
                facts[name] = len(Digests.from_json(facts[name]))
        return facts

    def as_side(self) -> Side:
        """Return it as one side of a comparison."""
        history = _history_of_names(self.manifest)
        return Side(self._scorer, self.has_several_labels, history, labelled_copies=None)

    def accept(self, given: Any, source: str, numbers: Sequence[int] | None = None) -> Inputs:
        return self.backend.reader.accept(given, source)

    def scorer(self, method: str | None) -> Scorer:
        if method not in (None, self._scorer.method):
            raise InputError(
                f"this export has only {self._scorer.method}. For {method!r}, use the model, or "
                "export it with that --method"
            )
        return self._scorer

    def explainer(self, method: str | None) -> NoReturn:
        raise InputError("an export holds no examples to explain by. Use the model for that")

    def warm_up(self, most_texts: int, done: Hashable) -> None:
        """Do nothing, since an export compiles nothing."""


def _checked_manifest(folder: Path, source: object) -> dict[str, Any]:
    """Read the manifest of an export that is whole, and of a format that this release knows."""
    fault = checksums.damage(folder)
    if fault:
        fault = fault.removeprefix(f"{folder}{os.sep}")
        raise ModelError(f"the export in {source} is damaged: {fault}. Export it again")
    manifest = json.loads((folder / layout.MANIFEST).read_bytes())
    if manifest["format"] > layout.FORMAT:
        raise ModelError(
            f"the export in {source} was made by jnovelty {manifest['written_by']}, and is "
            f"too new for {jnovelty.__version__}. Upgrade jnovelty"
        )
    return manifest


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
