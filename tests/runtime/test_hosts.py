"""Training as two processes on loopback."""

import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import contents, parameters, python, refused, run, start

import jnovelty

COMMAND = "train", "old.csv", "--config", "job.yaml", "--tune-layers", "1", "--overwrite"


@pytest.fixture
def job(config, files):
    def configure(epochs, **settings):
        tuning = config["tuning"] | {"dropout": 0, "epochs": epochs, "batch_size": 11} | settings
        Path("job.yaml").write_text(yaml.safe_dump(config | {"tuning": tuning}))

    return configure


@contextmanager
def pair(*both, second=("--model", "unused")):
    with socket.create_server(("127.0.0.1", 0)) as free:
        flags = "--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--processes", 2, *both
    with ExitStack() as stack:
        processes = [
            start("-m", "jnovelty", *COMMAND, *flags, "--process-id", at, *own, JAX_PLATFORMS="cpu")
            for at, own in enumerate([(), second])
        ]
        for process in processes:
            stack.callback(stack.enter_context(process).kill)
        yield processes


def test_a_killed_worker_ends_the_job_and_resuming_gives_one_process_s_model(job, saved):
    job(epochs=30)
    before = contents(saved / "versions")
    with pair() as (leader, worker):
        next(line for line in leader.stderr if line.startswith("checkpoint at step"))
        worker.terminate()
        assert leader.wait(timeout=90) != 0
        assert "Traceback" not in leader.stderr.read()
    assert contents(saved / "versions") == before
    assert not jnovelty.load(saved)._state.encoder.tuned

    with pair("--resume") as processes:
        said = [process.communicate(timeout=200) for process in processes]
        assert [process.returncode for process in processes] == [0, 0], said
    assert "resuming after step" in said[0][1]
    assert not Path("unused").exists()
    run(*COMMAND, "--model", "alone")
    together, alone = jnovelty.load(saved), jnovelty.load("alone")
    np.testing.assert_allclose(parameters(together), parameters(alone), atol=1e-4)
    embeddings = (model._state.examples.embeddings for model in (together, alone))
    np.testing.assert_allclose(*embeddings, atol=1e-4)


def test_cross_fitting_with_prototypes_gives_one_process_s_model(job):
    job(epochs=1, objective="prototype", blend=0.7)
    with pair() as processes:
        said = [process.communicate(timeout=200) for process in processes]
        assert [process.returncode for process in processes] == [0, 0], said
    run(*COMMAND, "--model", "alone")
    together, alone = (jnovelty.load(name)._state for name in ("jnovelty-model", "alone"))
    assert together.is_cross_fitted
    np.testing.assert_allclose(together.rows.embeddings, alone.rows.embeddings, atol=1e-4)


def test_processes_with_other_settings_are_refused(job):
    job(epochs=1)
    with pair(second=("--seed", 1)) as processes:
        said = [process.communicate(timeout=90)[1] for process in processes]
        assert all(process.returncode for process in processes)
    assert "differ in data or settings" in "".join(said)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--coordinator host", "HOST:PORT"),
        ("--processes 2 --process-id 2", "from 0 to 1"),
        ("--processes 2", "Give each process"),
    ],
)
def test_wrong_flags(flags, message):
    assert message in refused("train", *flags.split())


JOINING = """
import sys, jax
from unittest.mock import patch
from jnovelty.cli import distributed

def initialize(*arguments, real=jax.distributed.initialize, **options):
    assert options["cluster_detection_method"] == sys.argv[2]  # so no cloud is asked
    real(*arguments, **options)

with patch("jax.distributed.initialize", initialize):
    distributed._join(True, sys.argv[1], None, None)
assert jax.config.read("jax_cuda_visible_devices") == sys.argv[3]
"""
SLURM = {f"SLURM_{name}": "1" for name in ("JOB_ID", "NTASKS", "STEP_NUM_NODES")} | {
    "SLURM_STEP_NODELIST": "127.0.0.1",
    "SLURM_PROCID": "0",
    "SLURM_LOCALID": "0",
}
OMPI = {"OMPI_MCA_orte_hnp_uri": "4096.0;tcp://127.0.0.1:1"} | {
    f"OMPI_COMM_WORLD_{name}": value
    for name, value in {"SIZE": "1", "RANK": "0", "LOCAL_RANK": "0", "LOCAL_SIZE": "1"}.items()
}


@pytest.mark.parametrize(
    ("method", "variables", "gpus"),
    [
        ("slurm", SLURM, "all"),
        ("slurm", SLURM | {"JAX_LOCAL_DEVICE_IDS": "2,3"}, "2,3"),
        ("ompi", OMPI, "all"),
        (
            "ompi",
            OMPI | {"OMPI_COMM_WORLD_LOCAL_SIZE": "4", "OMPI_COMM_WORLD_LOCAL_RANK": "3"},
            "3",
        ),
    ],
)
def test_a_process_that_is_alone_on_its_host_gets_every_gpu(method, variables, gpus):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    python("-c", JOINING, address, method, gpus, JAX_PLATFORMS="cpu", **variables)
