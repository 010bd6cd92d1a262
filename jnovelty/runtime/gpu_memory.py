"""Keeping JAX from reserving a GPU's memory, so that several commands can share the GPU."""

import os

# JAX reads these once, when it first uses a device.
MEMORY_VARIABLES = (
    "XLA_PYTHON_CLIENT_PREALLOCATE",
    "XLA_PYTHON_CLIENT_ALLOCATOR",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_COLLECTIVE_MEM_SIZE_MB",
)


def allocate_on_demand() -> None:
    """Have JAX take GPU memory as it needs it, unless the user has set how JAX takes memory.

    By default JAX reserves three quarters at its start. Once it has started, this does nothing.
    """
    if not any(os.environ.get(name) for name in MEMORY_VARIABLES):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
