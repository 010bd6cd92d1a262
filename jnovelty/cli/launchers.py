"""What a launcher of several processes, such as mpirun or srun, tells each through variables."""

import os
import re
from typing import NamedTuple

_LOOPBACK = "127.0.0.1"
# A job's port is one of the last 4,096, by its number, as JAX chooses it under Slurm.
_PORTS = range(61_440, 65_536)
# Open MPI 5 names a job after the host and the process number of its mpirun.
_JOB_NAME = re.compile(r"(?:prterun|mpirun|mpiexec)-(?P<host>.+)-(?P<pid>\d+)@\d+")


class Launch(NamedTuple):
    """This process's place in its job. What is None is left to JAX, or to the user's options."""

    jax_method: str | None = None  # how JAX finds the rest. With None it tries all that it knows
    coordinator: str | None = None
    processes: int | None = None
    process_id: int | None = None
    local_id: int | None = None  # among the processes of this host
    is_alone: bool = False  # on its host

    @property
    def bind_address(self) -> str | None:
        """Where process 0 listens. None is every address, which a job on one host does not need."""
        host = (self.coordinator or "").rpartition(":")[0]
        return self.coordinator if host == _LOOPBACK else None


BY_HAND = Launch(jax_method="deactivate")


class _Variables(NamedTuple):
    """The names under which a launcher counts the processes."""

    processes: str
    process_id: str
    local_processes: str
    local_id: str


_OPEN_MPI = _Variables(
    "OMPI_COMM_WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "OMPI_COMM_WORLD_LOCAL_RANK",
)
_HYDRA = _Variables("PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS", "MPI_LOCALRANKID")  # of MPICH
_TORCHRUN = _Variables("WORLD_SIZE", "RANK", "LOCAL_WORLD_SIZE", "LOCAL_RANK")


def detect() -> Launch:
    """Find the launcher that started this process.

    Slurm comes last. The others may run inside a Slurm job, whose variables then count their hosts.
    """
    if "OMPI_MCA_orte_hnp_uri" in os.environ:  # Open MPI 4, which JAX knows
        return Launch("ompi", is_alone=os.environ.get(_OPEN_MPI.local_processes) == "1")
    if _are_set(_OPEN_MPI):
        return _launch(_OPEN_MPI, _open_mpi_coordinator())
    if _are_set(_HYDRA):
        return _launch(_HYDRA, coordinator=None)  # it names no host
    if _are_set(_TORCHRUN):
        return _launch(_TORCHRUN, _torchrun_coordinator())
    if "SLURM_STEP_NODELIST" in os.environ:
        is_alone = os.environ.get("SLURM_STEP_NUM_NODES") == os.environ.get("SLURM_NTASKS")
        return Launch("slurm", is_alone=is_alone)
    return Launch()


def _are_set(variables: _Variables) -> bool:
    return all(os.environ.get(name, "").isdecimal() for name in variables)


def _launch(variables: _Variables, coordinator: str | None) -> Launch:
    return Launch(
        jax_method="deactivate",
        coordinator=os.environ.get("JAX_COORDINATOR_ADDRESS") or coordinator,
        processes=int(os.environ[variables.processes]),
        process_id=int(os.environ[variables.process_id]),
        local_id=int(os.environ[variables.local_id]),
        is_alone=int(os.environ[variables.local_processes]) == 1,
    )


def _open_mpi_coordinator() -> str | None:
    """Return an address on the host of mpirun, where JAX expects process 0 under Open MPI 4 too."""
    job = _JOB_NAME.fullmatch(os.environ.get("PMIX_NAMESPACE", ""))
    if not job:
        return None
    on_one_host = os.environ[_OPEN_MPI.processes] == os.environ[_OPEN_MPI.local_processes]
    return _address(_LOOPBACK if on_one_host else job["host"], int(job["pid"]))


def _torchrun_coordinator() -> str | None:
    """Return an address on process 0's host, but not at the port that torchrun itself holds."""
    host = os.environ.get("MASTER_ADDR")
    taken_port = os.environ.get("MASTER_PORT", "")
    if not (host and taken_port.isdecimal()):
        return None
    return _address(host, int(taken_port) + 1)


def _address(host: str, job_number: int) -> str:
    port = os.environ.get("JAX_COORDINATOR_PORT") or _PORTS[job_number % len(_PORTS)]
    return f"{host}:{port}"
