"""How many threads are worth starting."""

from functools import cache

_MOST_THREADS = 16  # however many cores there are


@cache
def cores() -> int:
    """Count the cores that this process may use, under its affinity and its container's quota."""
    import joblib  # only work of several batches pays for the import

    return min(joblib.cpu_count(), _MOST_THREADS)
