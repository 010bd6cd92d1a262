"""The options that make a command one process of several."""

import atexit
import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from jnovelty.cli import launchers, signals
from jnovelty.core.errors import JnoveltyError

# JAX's 100 s would keep the others waiting that long for a process that has died.
_HEARTBEAT_SECONDS = 30
_BY_HAND = "Give each process --coordinator, --processes and --process-id."


def distributed(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for a job of several processes, and join it before running."""

    @click.option(
        "--distributed",
        is_flag=True,
        help="Be one of several processes, found through Slurm, MPI, torchrun, Kubernetes or TPU.",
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


def _local_device_ids(launch: launchers.Launch) -> list[int] | None:
    """Return this process's GPUs. An empty list is all of its host's, and None lets JAX choose."""
    if os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    if launch.is_alone:
        return []
    return None if launch.local_id is None else [launch.local_id]


def _join(
    detect: bool, coordinator: str | None, processes: int | None, process_id: int | None
) -> None:
    """Connect to the job's other processes. The options win over what a launcher says."""
    if coordinator and not coordinator.rpartition(":")[2].isdecimal():
        raise click.UsageError("Give --coordinator as HOST:PORT.")
    if processes and process_id is not None and process_id >= processes:
        raise click.UsageError(f"--process-id counts from 0 to {processes - 1}.")
    if not detect and None in (coordinator, processes, process_id):
        raise click.UsageError(_BY_HAND)
    launch = launchers.detect() if detect else launchers.BY_HAND
    if launch.processes and not (coordinator or launch.coordinator):
        raise click.UsageError(
            "This launcher does not say where process 0 runs. Add --coordinator HOST:PORT."
        )
    import jax
    from jax.experimental import multihost_utils

    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    # Processes compile together, and would wait for one that had a program from its cache.
    jax.config.update("jax_enable_compilation_cache", False)
    try:
        jax.distributed.initialize(
            coordinator or launch.coordinator,
            processes or launch.processes,
            launch.process_id if process_id is None else process_id,
            local_device_ids=_local_device_ids(launch),
            cluster_detection_method=launch.jax_method,
            coordinator_bind_address=coordinator or launch.bind_address,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    except ValueError:
        raise click.UsageError(
            f"No cluster was found. {_BY_HAND} On Kubernetes, install 'jax[k8s]' instead."
        ) from None
    # The first exchange has a short timeout, so it must come before anyone reads or downloads.
    multihost_utils.sync_global_devices("joined")
