"""The export of the preset `fast`, beside the int8 export and the peers: stages of speed.py."""

import warnings

import serving
from common import cli
from race import Contender, race
from staging import OURS, Figures, export_of, process, rounds_of, with_outputs, written
from workload import MINILM, Workload

import jnovelty

_INT8 = "the default's int8 export"


def _export(work: Workload) -> str:
    path, model = work.folder / "fast-export", str(work.folder / "fast-model")
    if not path.exists():
        rows = written(work.folder / "known.csv", *work.intents("train").of(work.known()))
        cli("train", rows, "--config", "fast", "--encoder", work.encoder(MINILM), "--model", model)
        cli("export", str(path), "--model", model)
    return str(path)


def detect(export: str, texts: list[str]) -> serving.Timed:
    """Make a contender of an export. As for its users, the process has no JAX."""
    loaded = jnovelty.Export(export)
    warnings.simplefilter("ignore", jnovelty.JnoveltyWarning)
    return lambda: len(loaded.detect(texts))


def short_texts(work: Workload) -> Figures:
    """Time the answers to all of BANKING77's texts that the models have not learned."""
    training, known = work.intents("train"), work.known()
    novel = training.of(sorted(set(training.labels) - set(known)))
    texts = [*work.intents("test").texts, *work.intents("dev").texts, *novel.texts]
    peer = work.encoder(MINILM), training.of(known), texts
    contenders = {
        OURS: Contender("fast.detect", (_export(work), texts), rounds_of(work, 7)),
        _INT8: Contender("fast.detect", (export_of(work, "int8"), texts), rounds_of(work, 2)),
        "model2vec and a logistic head": Contender("static_peer.detect", peer, rounds_of(work, 5)),
    }
    figures = race(contenders)[0]
    for timing in figures.values():
        timing["also"] = {"a_second": len(texts) / timing["median"]}
    return figures


def load(work: Workload) -> Figures:
    """Time the answers to 32 clients."""
    texts = work.intents("test").texts[::3]
    rows = written(work.folder / "few.csv", *work.intents("train").of(work.known(), 10))
    servers = {
        OURS: serving.ours(_export(work)),
        "FastAPI and sentence-transformers": (serving.PLAIN_APP, work.encoder(MINILM), rows),
    }
    return with_outputs(
        {
            name: Contender("serving.load", (server, texts, serving.CLIENTS), rounds_of(work, 2))
            for name, server in servers.items()
        }
    )


def start(work: Workload) -> Figures:
    """Time a new process, until it has answered one text."""
    command = "-m", "jnovelty", "detect", "--text", work.intents("test").texts[0], "--model"
    exports = {OURS: _export(work), _INT8: export_of(work, "int8")}
    return race(
        {name: process(rounds_of(work, 7), *command, path) for name, path in exports.items()}
    )[0]
