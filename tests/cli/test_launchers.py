"""What `train --distributed` tells JAX under each launcher. No connection is made."""

import jax
import pytest
from helpers import refused

from jnovelty import JnoveltyError

# Process 3 of 4, on the second of two hosts.
OPEN_MPI_5 = {
    "OMPI_COMM_WORLD_SIZE": "4",
    "OMPI_COMM_WORLD_RANK": "3",
    "OMPI_COMM_WORLD_LOCAL_SIZE": "2",
    "OMPI_COMM_WORLD_LOCAL_RANK": "1",
    "PMIX_NAMESPACE": "prterun-node-01-4100@1",
}
MPICH = {"PMI_SIZE": "4", "PMI_RANK": "3", "MPI_LOCALNRANKS": "2", "MPI_LOCALRANKID": "1"}
TORCHRUN = {
    "WORLD_SIZE": "4",
    "RANK": "3",
    "LOCAL_WORLD_SIZE": "2",
    "LOCAL_RANK": "1",
    "MASTER_ADDR": "node-01",
    "MASTER_PORT": "29500",
}
SLURM = {"SLURM_STEP_NODELIST": "node-02", "SLURM_NTASKS": "1", "SLURM_STEP_NUM_NODES": "1"}


@pytest.fixture
def join(monkeypatch):
    """A function that runs the command up to JAX's start, and gives JAX's arguments or an error."""
    calls = []

    def initialize(*arguments, **options):
        calls.append((arguments, options))
        raise JnoveltyError("this test goes no further")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.setattr("jnovelty.cli.signals.act_at_once", lambda: None)

    def joined(variables, *flags):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        message = refused("train", "--distributed", *flags)
        return calls[0] if calls else message

    return joined


@pytest.mark.parametrize(
    ("variables", "flags", "coordinator", "gpus"),
    [
        (OPEN_MPI_5, [], "node-01:61444", [1]),
        (OPEN_MPI_5 | SLURM, [], "node-01:61444", [1]),
        (OPEN_MPI_5 | {"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, [], "node-01:61444", []),
        (OPEN_MPI_5 | {"JAX_LOCAL_DEVICE_IDS": "2,3"}, [], "node-01:61444", None),
        (OPEN_MPI_5 | {"JAX_COORDINATOR_PORT": "7000"}, [], "node-01:7000", [1]),
        (OPEN_MPI_5, ["--coordinator", "node-05:7000"], "node-05:7000", [1]),
        (MPICH, ["--coordinator", "node-01:7000"], "node-01:7000", [1]),
        (MPICH | {"JAX_COORDINATOR_ADDRESS": "node-01:7000"}, [], "node-01:7000", [1]),
        (TORCHRUN | SLURM, [], "node-01:62269", [1]),
    ],
)
def test_a_process_finds_its_place(variables, flags, coordinator, gpus, join):
    arguments, options = join(variables, *flags)
    assert arguments == (coordinator, 4, 3)
    assert options["local_device_ids"] == gpus
    assert options["cluster_detection_method"] == "deactivate"


def test_an_open_mpi_job_on_one_host_listens_on_the_loopback_address_alone(join):
    arguments, options = join(OPEN_MPI_5 | {"OMPI_COMM_WORLD_LOCAL_SIZE": "4"})
    assert arguments[0] == options["coordinator_bind_address"] == "127.0.0.1:61444"


@pytest.mark.parametrize("variables", [MPICH, OPEN_MPI_5 | {"PMIX_NAMESPACE": "12345"}])
def test_a_launcher_that_names_no_host_needs_a_coordinator(variables, join):
    assert "does not say where process 0 runs" in join(variables)


def test_slurm_is_not_taken_for_mpich_when_it_offers_pmi(join):
    _, options = join(SLURM | {"PMI_SIZE": "1", "PMI_RANK": "0"})
    assert options["cluster_detection_method"] == "slurm"
