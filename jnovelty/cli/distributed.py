"""The options that make a command one process of several."""

import atexit
import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from jnovelty.cli import signals
from jnovelty.core.errors import JnoveltyError

# JAX's 100 s would keep the others waiting that long for a process that has died.
_HEARTBEAT_SECONDS = 30
_BY_HAND = "Give each process --coordinator, --processes and --process-id."


def distributed(command: Callable[..., None]) -> Callable[..., None]:
    @click.option(
        "--distributed",
        is_flag=True,
        help="Be one of several processes, found through Slurm, Open MPI, Kubernetes or Cloud TPU.",
    )
    @click.option(
        "--coordinator",
        metavar="HOST:PORT",
        help="For a manual start: where process 0 listens. It binds to this address alone.",
    )
    @click.option("--processes", type=click.IntRange(1), metavar="N", help="How many there are.")
    @click.option("--process-id", type=click.IntRange(0), metavar="I", help="This one, from 0.")
    @wraps(command)
    def joined(
        distributed: bool,
        coordinator: str | None,
        processes: int | None,
        process_id: int | None,
        **rest: Any,
    ) -> None:
        if not distributed and (coordinator, processes, process_id) == (None, None, None):
            return command(**rest)
        signals.act_at_once()  # Python's handlers cannot run while it waits for the others
        _join(distributed, coordinator, processes, process_id)
        import jax

        # A failed process must leave at once: JAX's own exit handler would wait for the others.
        atexit.register(os._exit, 1)
        try:
            command(**rest)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if "gloo" not in str(error).lower():
                raise
            raise JnoveltyError(
                "another process of this job has stopped. The model is as it was: "
                "start all of them again, with --resume"
            ) from None
        atexit.unregister(os._exit)
        return None

    return joined


def _launcher() -> tuple[str | None, bool]:
    """JAX's name for it, if it is Open MPI or Slurm, and whether each host has one process."""
    if "OMPI_MCA_orte_hnp_uri" in os.environ:
        return "ompi", os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") == "1"
    if "SLURM_STEP_NODELIST" in os.environ:
        return "slurm", os.environ.get("SLURM_STEP_NUM_NODES") == os.environ.get("SLURM_NTASKS")
    return None, False


def _join(
    detect: bool, coordinator: str | None, processes: int | None, process_id: int | None
) -> None:
    if coordinator and not coordinator.rpartition(":")[2].isdecimal():
        raise click.UsageError("Give --coordinator as HOST:PORT.")
    if processes and process_id is not None and process_id >= processes:
        raise click.UsageError(f"--process-id counts from 0 to {processes - 1}.")
    if not detect and None in (coordinator, processes, process_id):
        raise click.UsageError(_BY_HAND)
    import jax
    from jax.experimental import multihost_utils

    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    method, alone = _launcher() if detect else ("deactivate", False)
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            # JAX would give each process one GPU. An empty list leaves it all of its host's.
            local_device_ids=[] if alone and not os.environ.get("JAX_LOCAL_DEVICE_IDS") else None,
            cluster_detection_method=method,
            coordinator_bind_address=coordinator,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    except ValueError:
        raise click.UsageError(
            f"No cluster was found. {_BY_HAND} On Kubernetes, install 'jax[k8s]' instead."
        ) from None
    # The first exchange has a short timeout, so it must come before anyone reads or downloads.
    multihost_utils.sync_global_devices("joined")
