"""Each stage of jnovelty beside its peers, in one run. See docs/speed.md."""

import json
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
import fast
import growth
import joblib
import numpy as np
import serving
import start_up
from common import cli
from race import Contender, race
from staging import (
    OURS,
    Figures,
    export_of,
    model_of,
    process,
    rounds_of,
    train_command,
    with_outputs,
    written,
)
from workload import BASE, BATCH, MINILM, Labelled, Workload

_INT8 = "ONNX Runtime's dynamic int8, encoding only"
_ONLY_ENCODE = """
import csv, sys
from sentence_transformers import SentenceTransformer
texts = [row["text"] for row in csv.DictReader(open(sys.argv[2], encoding="utf-8", newline=""))]
model = SentenceTransformer(sys.argv[1], local_files_only=True, model_kwargs={"dtype": sys.argv[3]})
model.encode(texts, batch_size=int(sys.argv[4]))
"""


def _agreeing(contenders: dict[str, Contender], **tolerance: float) -> Figures:
    figures, outputs = race(contenders)
    for name, output in outputs.items():
        if name == "one large product":
            limit = figures.pop(name)["least"] * output
            figures[OURS]["share_of_product_limit"] = limit / figures[OURS]["median"]
        elif name == _INT8:
            figures[name]["also"] = {
                "cosine_percent": 100 * float(np.mean(np.vecdot(output, outputs[OURS])))
            }
        else:
            np.testing.assert_allclose(output, outputs[OURS], **tolerance, err_msg=name)
            figures[name] |= {"loss_under_chance": output} if isinstance(output, float) else {}
    return figures


def encoding(work: Workload, long: bool) -> Figures:
    texts = work.articles(100) if long else work.intents("test").texts
    given, rounds = (work.encoder(MINILM), texts, work.precision), rounds_of(work, 3 if long else 5)
    sizes = (BATCH,) if work.quick else (4, BATCH) if long else work.batches
    contenders = {OURS: Contender("ours.encode", given, rounds)} | {
        f"sentence-transformers, batch {size}": Contender("peers.encode", (*given, size), rounds)
        for size in sizes
    }
    if not (long or work.random or work.precision != "float32" or work.device != "cpu"):
        contenders["ONNX Runtime"] = Contender("peers.onnx", (*given[:2], BATCH), rounds)
        contenders[_INT8] = Contender("peers.onnx", (*given[:2], BATCH, work.folder), rounds)
    contenders["one large product"] = Contender("ours.products", given, rounds)
    return _agreeing(contenders, atol=1e-5 if work.precision == "float32" else 2e-2)


def steps(work: Workload, encoder: str, long: bool = False) -> Figures:
    """Time steps of fine-tuning, on the same batches in every round.

    The losses agree as far as dropout lets them.
    """
    rows, count = work.intents("train"), 2 if work.quick or long else 8
    if long:
        texts = work.articles(4 * BATCH)
        rows = Labelled(texts, [str(row % 4) for row in range(len(texts))])
    given, rounds = (work.encoder(encoder), rows, work.precision, count), rounds_of(work, 3)
    contenders = {
        OURS: Contender("ours.steps", given, rounds),
        "PyTorch": Contender("peers.steps", given, rounds),
    }
    if long:
        contenders["torch.compile"] = Contender("peers.steps", (*given, True), rounds)
    return _agreeing(contenders, rtol=0.15, atol=0.03)


def scoring(work: Workload, method: str) -> Figures:
    makers = {
        OURS: "ours.score",
        "scikit-learn" if method == "mahdist" else "SciPy": "scores.with_libraries",
        "NumPy": "scores.with_numpy",
    }
    given, rounds = (method, 500 if work.quick else 100_000), rounds_of(work, 9)
    contenders = {name: Contender(maker, given, rounds) for name, maker in makers.items()}
    return _agreeing(contenders, rtol=1e-3)


@cache
def _learning(work: Workload) -> Figures:
    """Time training and the learning of new classes.

    One PyTorch training stands for both: learning new classes would take it at least as long.
    """
    known, training, test = work.known(), work.intents("train"), work.intents("test")
    novel = sorted(set(training.labels) - set(known))
    feedback, more = training.of(novel[:10], 10), training.of(novel[10:20], 10)
    data = training.of(known), work.intents("dev").of(known), test
    model, rounds = str(work.folder / "model"), rounds_of(work, 3)
    contenders = {
        "train": process(rounds, "-m", "jnovelty", *train_command(work), model),
        "peer": Contender("peers.train", (work.encoder(MINILM), *data, work.precision), 1, False),
    }
    figures, outputs = race(contenders)
    adding = {
        "accommodate": Contender("ours.accommodate", (model, feedback), rounds),
        "accommodate-again": Contender("ours.accommodate_again", (model, feedback, more), rounds),
    }
    figures |= race(adding)[0]
    report = cli("evaluate", written(work.folder / "test.csv", *test), "--model", model, "--json")[
        0
    ]
    figures["train"]["macro_f1"] = json.loads(report)["macro_f1"]
    figures["peer"] |= outputs["peer"]
    return figures


def learning(work: Workload, step: str) -> Figures:
    return {OURS: _learning(work)[step], "PyTorch fine-tuning": _learning(work)["peer"]}


def sampled(work: Workload) -> Figures:
    known, training, rounds = work.known(), work.intents("train"), rounds_of(work, 2)
    novel = sorted(set(training.labels) - set(known))[:10]
    feedback = written(work.folder / "feedback.csv", *training.of(novel, 10))
    options = "--strategy", "sampled", "--tune-layers", "2"
    given = work.encoder(MINILM), str(work.folder / "known.csv"), feedback, work.precision
    peer = f"import sys; sys.path[0] = {str(Path(__file__).parent)!r}; import peers"
    contenders = {
        OURS: Contender(
            "common.on_copy", (model_of(work), "accommodate", feedback, *options), rounds, False
        ),
        "PyTorch": process(rounds, "-c", f"{peer}; peers.sampled(*sys.argv[1:])", *given),
    }
    return race(contenders)[0]


def detect(work: Workload) -> Figures:
    texts, rounds = written(work.folder / "incoming.csv", work.incoming()), rounds_of(work, 3)
    command = "detect", texts, "--model", model_of(work), "--output", str(work.folder / "found.csv")
    peer = process(
        rounds,
        "-c",
        _ONLY_ENCODE,
        work.encoder(MINILM),
        texts,
        work.precision,
        str(work.batches[0]),
    )
    ours = process(rounds, "-m", "jnovelty", *command)
    return race({OURS: ours, "sentence-transformers, encoding only": peer})[0]


def latency(work: Workload) -> Figures:
    text, model = work.intents("test").texts[0], model_of(work)
    command = partial(process, rounds_of(work, 5), "-m", "jnovelty")
    contenders = {
        "--help": command("--help"),
        "detect --text": command("detect", "--text", text, "--model", model),
        "one text, warm": Contender("ours.one_text", (model, text), rounds_of(work, 25)),
    }
    return race(contenders)[0]


@cache
def _loads(work: Workload) -> Figures:
    texts = work.intents("test").texts[::3]
    rows = written(work.folder / "few.csv", *work.intents("train").of(work.known(), 10))
    servers = {kind: serving.ours(export_of(work, kind)) for kind in ("float32", "int8")} | {
        "model": serving.ours(model_of(work)),
        "peer": (serving.PLAIN_APP, work.encoder(MINILM), rows),
    }
    return with_outputs(
        {
            name: Contender("serving.load", (server, texts, serving.CLIENTS), rounds_of(work, 3))
            for name, server in servers.items()
        }
    )


def load(work: Workload, kind: str) -> Figures:
    return {OURS: _loads(work)[kind], "FastAPI and sentence-transformers": {**_loads(work)["peer"]}}


def one_client(work: Workload) -> Figures:
    texts, model, rounds = work.intents("test").texts[::10], model_of(work), rounds_of(work, 3)
    servers = {OURS: model, "its int8 export": export_of(work, "int8")}
    return with_outputs(
        {
            n: Contender("serving.load", (serving.ours(folder), texts, 1), rounds)
            for n, folder in servers.items()
        }
        | {"Model.detect in process": Contender("serving.in_process", (model, texts), rounds)}
    )


def memory(work: Workload) -> Figures:
    given = work.intents("test").texts, 500 if work.quick else 50_000
    servers = {"model": model_of(work), "int8 export": export_of(work, "int8")}
    return with_outputs(
        {
            n: Contender("serving.memory", (serving.ours(folder), *given), 1, False)
            for n, folder in servers.items()
        }
    )


def int8(work: Workload, long: bool) -> Figures:
    texts, rounds = work.articles(100) if long else work.intents("test").texts, rounds_of(work, 3)
    contenders = {
        OURS: Contender("ours.detect", (export_of(work, "int8"), texts, True), rounds),
        "our float32 model": Contender("ours.detect", (model_of(work), texts, False), rounds),
        "our float32 export": Contender(
            "ours.detect", (export_of(work, "float32"), texts, True), rounds
        ),
    }
    if not (long or work.random):
        peer = Contender("peers.onnx", (MINILM, texts, BATCH, work.folder), rounds)
        contenders[_INT8] = peer
    return race(contenders)[0]


def start(work: Workload) -> Figures:
    text, rounds, contenders = work.intents("test").texts[0], rounds_of(work, 5), {}
    for kind in ("int8", "float32"):
        command = "-m", "jnovelty", "detect", "--text", text, "--model", export_of(work, kind)
        server = serving.ours(export_of(work, kind))
        contenders[f"detect --text, {kind}"] = process(rounds, *command)
        contenders[f"serve, {kind}"] = Contender("serving.start", (server, text), rounds, False)
    server = serving.ours(model_of(work))
    return with_outputs(
        contenders | {"serve, model": Contender("serving.start", (server, text), 1, False)}
    )


STAGES: dict[str, Callable[[Workload], Figures]] = {
    "encode-short": partial(encoding, long=False),
    "encode-long": partial(encoding, long=True),
    "step-minilm": partial(steps, encoder=MINILM),
    "step-base": partial(steps, encoder=BASE),
    **{f"score-{m}": partial(scoring, method=m) for m in ("mahdist", "euclid", "compmean")},
    **{s: partial(learning, step=s) for s in ("train", "accommodate", "accommodate-again")},
    "accommodate-sampled": sampled,
    "detect": detect,
    "latency": latency,
    **{f"serve-{kind}": partial(load, kind=kind) for kind in ("model", "float32", "int8")},
    "serve-one-client": one_client,
    "serve-memory": memory,
    "int8-short": partial(int8, long=False),
    "int8-long": partial(int8, long=True),
    "start": start,
    "fast-short": fast.short_texts,
    "fast-serve": fast.load,
    "fast-start": fast.start,
    "start-detect": partial(start_up.stage, command="detect_text"),
    "start-serve": partial(start_up.stage, command="until_healthy"),
    "growth-ten-classes": growth.ten_classes,
    "growth": growth.commands,
}
QUICK_STAGES = "encode-short", "step-minilm", "score-mahdist", "accommodate", "detect"
GPU_STAGES = {"step-base-512": partial(steps, encoder=BASE, long=True)}


def _lines(stage: str, figures: Figures) -> list[str]:
    lines = []
    for name, timing in figures.items():
        if OURS in figures and name != OURS:
            timing["ratio"] = timing["median"] / figures[OURS]["median"]
        cells = [
            f"{timing['median']:.3g} ({timing['least']:.3g} to {timing['most']:.3g})",
            "" if timing["compiling"] is None else f"{timing['compiling']:.2f}",
            f"{timing['peak_gb']:.2f}",
            f"{timing['ratio']:.2f}" if "ratio" in timing else "",
            ", ".join(f"{key} {value:.1f}" for key, value in (timing.get("also") or {}).items()),
        ]
        lines.append(f"| {' | '.join([stage, name, *cells])} |")
    return lines


@click.command(help=__doc__)
@click.argument("stages", nargs=-1, type=click.Choice([*STAGES, *GPU_STAGES]))
@click.option("--random-weights", is_flag=True, help="And random texts: no network, no data.")
@click.option("--quick", is_flag=True, help="Tiny and random, only to show that it runs.")
@click.option("--precision", type=click.Choice(["float32", "bfloat16"]), default="float32")
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), default="speed.json")
def main(
    stages: list[str], random_weights: bool, quick: bool, precision: str, output: Path
) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the peers share the GPU
    if quick:  # imported once, at the price of the memory figures
        multiprocessing.set_forkserver_preload(["sentence_transformers", "jnovelty.api.model"])
    sides = {side: Contender(f"{side}.device", (), 1, False) for side in ("ours", "peers")}
    device, peers = race(sides)[1].values()
    if device != peers:
        raise click.ClickException(f"JAX would run on {device} and PyTorch on {peers}")
    results: dict[str, Any] = {
        "settings": {
            "random": random_weights or quick,
            "quick": quick,
            "precision": precision,
            "device": device,
        },
        "versions": {
            n: version(n) for n in ("jax", "torch", "sentence-transformers", "onnxruntime")
        },
        "cores": joblib.cpu_count(),
    }
    print(
        "| stage | contender | seconds (range) | compiling | peak GB | our speed over its | also |"
    )
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        work = Workload(Path(scratch), **results["settings"])
        for stage in stages or (QUICK_STAGES if quick else STAGES):
            results[stage] = (STAGES | GPU_STAGES)[stage](work)
            print(*_lines(stage, results[stage]), sep="\n", flush=True)
            output.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
