"""How many threads are worth starting."""

from functools import cache

_MOST = 16


@cache
def cores() -> int:
    """Those that this process may use, under its affinity and its container's quota."""
    import joblib  # only work of several batches pays for the import

    return min(joblib.cpu_count(), _MOST)
