"""`jnovelty benchmark open-set`, and `download` against a server on loopback."""

import hashlib
import json
import os
import re
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import toy
import yaml
from helpers import blocks, options, refused, reported, run, spy, write_csv
from scipy import stats

import jnovelty
from jnovelty.detectors import DETECTORS, descent
from jnovelty.encoders import text as text_encoder
from jnovelty.fitting import refit
from jnovelty.protocols import downloads, own_detectors
from jnovelty.protocols.open_set import data, models, protocol
from jnovelty.tables.source import Source
from jnovelty.training import tuning

COMMAND = ("benchmark", "open-set", "--config", "quick.yaml")
HALF = ("--known-ratio", 0.5, "--seed", 0)
SPLITS = {
    "train": toy.texts(toy.TOPICS, 20),
    "dev": toy.texts(toy.TOPICS, 8, seed=1),
    "test": toy.texts(toy.TOPICS, 15, seed=2),
}


@pytest.fixture(autouse=True)
def topics(config):
    Path("quick.yaml").write_text(yaml.safe_dump(config))
    Path("topics").mkdir()
    for name, rows in SPLITS.items():
        write_csv(f"topics/{name}.csv", *rows)


def of(split, classes):
    return tuple(
        zip(*(row for row in zip(*SPLITS[split], strict=True) if row[1] in classes), strict=True)
    )


def same_figures(one, expected):
    assert {name: one[name] for name in protocol.FIGURES} == pytest.approx(
        {name: expected[name] for name in protocol.FIGURES}, abs=1e-3
    )


def test_with_traffic_a_run_is_train_adapt_and_evaluate(config):
    write_csv("topics/dev.csv", SPLITS["dev"][0], SPLITS["dev"][1][::-1])  # the labels go unread
    results = reported(*COMMAND, "topics", *HALF, "--traffic")
    model = jnovelty.train(
        *of("train", results["data"]["topics"]["known"][0]["classes"]), config=config
    )
    adapted = model.adapt(SPLITS["dev"][0])
    assert adapted.info()["history"][-1]["taught"]
    same_figures(results["runs"][0], adapted.evaluate(*SPLITS["test"]))
    assert "with unlabelled traffic" in Path("open-set-results/tables.md").read_text("utf-8")


@pytest.mark.parametrize("layers", [0, 1])
def test_a_run_is_train_and_evaluate(config, layers, monkeypatch):
    encoded, frozen = (
        spy(monkeypatch, text_encoder, "embed"),
        spy(monkeypatch, tuning, "hidden_states"),
    )
    choice = options(method=["kernel", "openmax"], seed=[3, 4])
    results = reported(*COMMAND, "topics", "--known-ratio", 0.5, "--tune-layers", layers, *choice)
    ever_known = {name for one in results["data"]["topics"]["known"] for name in one["classes"]}
    untrained = 20 * (len(toy.TOPICS) - len(ever_known)) if layers else 0
    assert sum(len(call[1]) for call in encoded + frozen) == 258 - untrained
    known = results["data"]["topics"]["known"][1]["classes"]
    assert known == np.random.RandomState(4).choice(sorted(toy.TOPICS), 3, replace=False).tolist()
    model = jnovelty.train(
        *of("train", known), validation=of("dev", known), config=config, tune_layers=layers, seed=4
    )
    runs = [one for one in results["runs"] if one["seed"] == 4]
    assert [one["rule"] for one in runs] == [0.1, 0.1, "published"]
    for one in runs:
        published = one["rule"] == "published"
        same_figures(one, model.evaluate(*SPLITS["test"], one["method"], published_rule=published))


def test_summaries_outputs_and_reuse(monkeypatch):
    Path("topics").rename("$a|b$")
    command = (*COMMAND, "$a|b$", "--method", "energy", *options(seed=[0, 1, 2]))
    command += ("--known-ratio", 0.5, "--known-ratio", 1)
    first = run(*command)
    assert re.search(r"\[1/6\] .* left", first.stderr)
    results = json.loads(Path("open-set-results/results.json").read_text())
    f1 = np.reshape([one["macro_f1"] for one in results["runs"]], (3, 2))
    half, whole = results["cells"]
    assert half["macro_f1"]["mean"] == pytest.approx(f1[:, 0].mean())
    assert half["macro_f1"]["sd"] == pytest.approx(f1[:, 0].std(ddof=1))
    assert whole["auroc"]["mean"] is None
    low, high = stats.ttest_1samp(f1.mean(axis=1), 0).confidence_interval()
    assert results["overall"][0]["macro_f1"]["interval"] == pytest.approx((high - low) / 2)
    cell = f"{100 * f1[:, 0].mean():.1f} ± {100 * f1[:, 0].std(ddof=1):.1f}"
    tables = Path("open-set-results/tables.md").read_text("utf-8")
    assert cell in first.stdout and cell in tables and r"$a\|b$" in tables
    assert ElementTree.parse("open-set-results/plot.svg").getroot().tag.endswith("svg")

    trained = spy(monkeypatch, models.Models, "trained")
    assert reported(*command) == results
    assert len(reported(*command, "--seed", 3, "--false-alarm-rate", 0.2)["runs"]) == 8
    assert len(trained) == 2
    assert "differs in 'tune_layers'" in refused(*command, "--tune-layers", 1)


def test_growing_trains_once_and_then_accommodates(config, monkeypatch):
    trainings = spy(monkeypatch, descent, "minimise")
    results = reported(
        *COMMAND, "topics", *HALF, "--known-ratio", 0.8, "--method", "l2ac", "--growing"
    )
    assert len(trainings) == 1
    first, later = (draw["classes"] for draw in results["data"]["topics"]["known"])
    assert later[:3] == first
    model = jnovelty.train(
        *of("train", first), validation=of("dev", first), config=config, methods=["l2ac"]
    )
    same_figures(
        results["runs"][2], model.accommodate(*of("train", later[3:])).evaluate(*SPLITS["test"])
    )


def test_one_table_is_split_with_copies_together():
    texts, labels = toy.texts(toy.TOPICS, 50)
    found = data.read(
        Source(
            write_csv(
                "all.csv", texts + [text.upper() for text in texts[::7]], labels + labels[::7]
            )
        )
    )
    sets = [{text.lower() for text in rows.inputs} for rows in found.splits.values()]
    assert [len(own) for own in sets] == [180, 30, 90]
    assert set.union(*sets) == set(texts)


def test_the_documented_detector_runs_in_both_benchmarks():
    [code] = blocks("benchmarks.md", "python")
    Path("mine.py").write_text(code)
    command = (*COMMAND, "topics", *HALF, "--method", "mine.py:cosine")
    assert (area := reported(*command)["runs"][0]["auroc"]) > 0.95
    Path("mine.py").write_text(code.replace("-jnp.max", "jnp.max"))
    assert reported(*command)["runs"][0]["auroc"] == pytest.approx(1 - area)
    assert "It has: 'cosine'" in refused(*COMMAND, "topics", "--method", "mine.py:sine")
    assert "mine.py:cosine" not in DETECTORS

    Path("mine.py").write_text(code)
    write_csv("topics/train.csv", *of("train", toy.OLD))
    Path("topics/dev.csv").rename("topics/detection.csv")
    Path("topics/test.csv").rename("topics/accommodation.csv")
    task = ("benchmark", "novelty-task", "topics", "--config", "quick.yaml", "--detection-only")
    assert (
        reported(*task, "--method", "mine.py:cosine")["detection"]["mine.py:cosine"]["auroc"] > 0.95
    )


def test_an_own_detector_harms_no_other_and_is_checked():
    Path("neighbour.py").write_text("from sklearn.svm import SVC")
    code = """
import jnovelty, neighbour
def fit(examples, config, key):
    return neighbour.SVC().fit(examples.features.embeddings, examples.labels)
def score(svm, features):
    best = svm.predict(features.embeddings)
    features.embeddings[:] = 0
    return 1.0 * best, best
rough = jnovelty.Detector(("embeddings",), fit, score, jitted=False)
"""
    Path("mine.py").write_text(code)
    command = (*COMMAND, "topics", *HALF, *options(method=["mine.py:rough", "knn"]))
    assert reported(*command)["runs"][1]["auroc"] > 0.95
    for wrong in ("best, best - 1", "best, 1.0 * best", "best[:, None], best", "best"):
        Path("mine.py").write_text(code.replace("1.0 * best, best", wrong))
        assert "score must give two vectors" in refused(*command)


def test_splits_that_leak_or_do_not_match():
    texts, labels = SPLITS["train"]
    write_csv("topics/test.csv", texts, labels)
    assert "120 rows also in" in run(*COMMAND, "topics", *HALF).stderr
    write_csv("topics/dev.csv", texts, labels)
    assert "has 0 validation texts" in refused(*COMMAND, "topics", *HALF)
    write_csv("topics/test.csv", texts, [label.upper() for label in labels])
    assert "Spell them alike" in refused(*COMMAND, "topics", *HALF)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("topics --known-ratio 0.2", "leaves 1 of the 6 classes"),
        ("topics --false-alarm-rate 0.01", "too few for a false-alarm rate of 0.01"),
        ("topics --false-alarm-rate 10", "between 0 and 1"),
        ("topics topics", "different names"),
        ("topics --method best", "unknown method"),
        ("topics --method absent.py:mine", "absent.py"),
        ("banking", "no data set (banking77, clinc150, stackoverflow)"),
        (".", "no table named train"),
    ],
)
def test_wrong_use(arguments, message):
    assert message in refused(*COMMAND, *arguments.split())
    assert not Path("open-set-results").exists()


@pytest.mark.skipif("JNOVELTY_DATA" not in os.environ, reason="JNOVELTY_DATA is not set")
@pytest.mark.parametrize(
    ("name", "counts", "first"),
    [
        ("stackoverflow", [5, 10, 15], "visual-studio apache wordpress linq matlab"),
        ("clinc150", [38, 75, 112], "spelling jump_start date routing bill_balance"),
        ("banking77", [19, 38, 58], "pending_top_up why_verify_identity top_up_failed"),
    ],
)
def test_draws_and_checksums_are_textoirs(name, counts, first):
    folder = Path(os.environ["JNOVELTY_DATA"], name)
    if not folder.is_dir():
        pytest.skip(f"JNOVELTY_DATA has no {name}")
    found = data.read(Source(str(folder)))
    draws = [data.known_classes(found, ratio, seed=0) for ratio in (0.25, 0.5, 0.75)]
    assert [len(draw) for draw in draws] == counts
    assert all(" ".join(draw).startswith(first) for draw in draws)
    assert checksums(folder) == downloads.DATA_SETS[name].checksums


def checksums(folder):
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}


@pytest.fixture
def mirror(monkeypatch):
    """Serves the toy splits as banking77."""
    served = Path("topics").rename("banking")
    entry = downloads.DATA_SETS["banking77"]._replace(checksums=checksums(served))
    monkeypatch.setitem(downloads.DATA_SETS, "banking77", entry)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=Path.cwd())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_download(mirror):
    command = ("download", "banking77", "--mirror", mirror)
    messages = run(*command).stderr
    assert "Casanueva" in messages and "CC BY 4.0" in messages
    assert checksums(Path("banking77")) == checksums(Path("banking"))
    assert "fetching" not in run(*command).stderr
    Path("banking77/dev.csv").write_text("mine")
    assert "is not banking77's file" in refused(*command)
    assert Path("banking77/dev.csv").read_text() == "mine"


def test_a_wrong_or_missing_file_is_not_kept(mirror):
    command = ("download", "banking77", "--mirror", mirror)
    Path("banking/test.csv").write_text("text,label\n")
    assert "does not match" in refused(*command)
    Path("banking/test.csv").unlink()
    assert "404" in refused(*command)
    assert checksums(Path("banking77")).items() <= checksums(Path("banking")).items()
    assert "404" in refused("download", "clinc150", "--mirror", mirror)
    assert not Path("clinc150").exists()


def test_a_named_data_set_is_fetched_into_the_cache(mirror, monkeypatch):
    monkeypatch.setattr(downloads, "download", partial(downloads.download, address=mirror))
    assert reported(*COMMAND, "banking77", *HALF)["data"]["banking77"]["rows"]["test"] == 90
    assert Path(os.environ["JNOVELTY_CACHE"], "data", "banking77", "dev.csv").exists()


def test_an_own_detector_keeps_its_optional_functions(model):
    Path("mine.py").write_text("""
import dataclasses, numpy as np, jnovelty
def score(state, features):
    return np.full(len(features.ids), float(state)), np.zeros(len(features.ids), int)
plain = jnovelty.Detector(
    ("embeddings",), lambda examples, config, key: len(examples.copies), score, jitted=False,
    adjust=lambda state, scores: state + len(scores), update=lambda state, examples: -state,
)
left = dataclasses.replace(plain, fit_left_out=lambda own, config: (0, score(7, own.features)))
""")
    state, own = model._state, own_detectors.loaded(["mine.py:plain", "mine.py:left"])
    plain, left = (state.method(*entry) for entry in own.items())
    fitted = refit.fit_detector(state, plain)
    held_out, count = state.examples.held_out.sum(), len(fitted.calibration)
    assert set(fitted.calibration.scores) == {120 - held_out + count}
    updated = refit.fit_detector(replace(state, detectors={plain.name: fitted}), plain)
    assert set(updated.calibration.scores) == {held_out - 120}
    assert set(refit.fit_detector(state, left).calibration.scores) == {7}
