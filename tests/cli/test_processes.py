"""A model in a process that lives long, forks, is stopped, or shares its machine."""

import os
import signal
import threading
from pathlib import Path

import filelock
import jax
import numpy as np
import pytest
import toy
from helpers import contents, python, reported, run, start

import jnovelty
from jnovelty.core import notices
from jnovelty.runtime import devices
from jnovelty.runtime.cores import cores
from jnovelty.store import folder, layout


@pytest.fixture
def traced():
    """What JAX has traced or compiled since the list was last cleared."""
    events = []

    def listen(event, *_, **details):
        events.extend([details] * event.startswith("/jax/core/compile"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize("method", ["kernel", "knn", "maxprob"])
def test_a_growing_model_stops_tracing_and_compiling(method, config, traced):
    model = jnovelty.train(*toy.texts(toy.OLD, 40), config=config, methods=[method])
    for at, word in enumerate(["oak", "elm", "owl", "cod", "eel"]):
        if at == 2:
            traced.clear()
        model = model.accommodate([f"{word} apple"], ["fruit"])
        model.detect([f"{word} iron"], explain=True)
    assert traced == []
    jax.jit(lambda x: x + 1)(1)
    assert traced  # so the listener does hear


def test_code_for_shapes_that_are_gone_is_freed():
    backend = jax.devices()[0].client

    def after(sizes):
        for size in sizes:
            state = np.ones(size, np.float32)
            devices.program(jax.numpy.sum, state)(state)
        return len(backend.live_executables())

    assert after(range(2, 40)) >= after(range(40, 60))


def test_each_new_class_does_not_compile_a_training_step(vector_model):
    backend, model, steps = jax.devices()[0].client, vector_model, []
    for label in range(4, 9):
        model = model.accommodate(toy.blobs([0], 1, label)[0], [label])
        names = [own.hlo_modules()[0].name for own in backend.live_executables()]
        steps.append(sum("_score" not in name for name in names))
    assert steps[-1] <= steps[0]


def test_implicit_rank_promotion_is_an_error_in_these_tests():
    with pytest.raises(ValueError, match="rank_promotion"):
        jax.numpy.ones((2, 2)) + jax.numpy.ones(2)


FORKING = """
import os, signal, jnovelty, toy

def in_child(work):
    if pid := os.fork():
        return os.waitpid(pid, 0)
    signal.alarm(60)
    try:
        print(work(), flush=True)
    except jnovelty.JnoveltyError as error:
        print(error, flush=True)
    os._exit(0)

load = jnovelty.load
in_child(lambda: load("jnovelty-model").detect(["iron zinc gold"]).nearest)
model = load("jnovelty-model")
in_child(lambda: model.detect(["iron"]))
in_child(lambda: model.forget(["fruit"]))
in_child(lambda: load("jnovelty-model"))
in_child(lambda: jnovelty.train(*toy.blobs(range(2), 5)))
"""


def test_a_forked_child_works_or_is_told_the_cure(saved):
    before, *after = python("-c", FORKING).splitlines()
    assert before == "['metal']"
    assert ["after the fork" in line for line in after] == [True] * 4


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_stop_during_output_leaves_no_file_behind(name, saved):
    Path("in.txt").write_text("iron zinc gold tin lead\n" * 100_000)
    Path("scratch").mkdir()
    before = contents(".").keys()
    with start("-m", "jnovelty", "detect", "in.txt", "--output", name, TMPDIR="scratch") as process:
        while process.poll() is None and not list(Path().glob(f".{name}.*")):
            threading.Event().wait(0.2)
        process.terminate()
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == -signal.SIGTERM
    assert contents(".").keys() == before


def test_a_lock_that_deletes_its_file(files, monkeypatch):
    monkeypatch.setattr(folder, "FileLock", filelock.SoftFileLock)
    with folder.writing(Path("jnovelty-model")):  # a first training that came to nothing
        Path("jnovelty-model", layout.CHECKPOINTS).mkdir()
    run("train", "old.csv", "--config", "quick.yaml")
    assert reported("accommodate", "new.csv")["version"] == 2
    assert not Path("jnovelty-model", layout.LOCK).exists()
    Path("jnovelty-model", layout.POINTER).unlink()
    with pytest.raises(jnovelty.ModelError, match="damaged"):
        jnovelty.load("jnovelty-model")


def test_a_change_that_was_rolled_back_does_not_return(saved, model):
    first = model.accommodate(*toy.texts(["tree"], 5))
    second = first.rename("tree", "wood")
    second.save(saved)
    run("rollback")
    for stale in (first, second, second.forget(["fruit"])):
        with pytest.raises(jnovelty.ModelError, match="rolled back"):
            stale.save(saved)
    assert reported("info")["classes"] == toy.OLD
    first.save(saved, overwrite=True)
    first.forget(["fruit"]).save(saved)
    assert reported("info")["versions"] == [1, 2, 3, 4]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_only_the_allowed_cores_count():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        "from jnovelty.runtime.cores import cores; print(cores())"
    )
    assert python("-c", code) == "1\n"
    assert cores() <= len(os.sched_getaffinity(0))


def test_each_thread_gets_its_own_notices(model):
    heard, both = {}, threading.Barrier(2)

    def work(text):
        with notices.sent_to(heard.setdefault(text, []).append):
            both.wait()
            model.detect([text])

    threads = [threading.Thread(target=work, args=[text]) for text in ("", "iron")]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert ([notice.kind for notice in heard[""]], heard["iron"]) == (["blank"], [])
