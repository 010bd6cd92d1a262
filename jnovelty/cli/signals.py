"""Being told to stop."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from jnovelty.runtime import files

_STOPS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


def _stop(number: int, frame: object) -> None:
    """Remove the temporary files, and end the process by the same signal.

    It raises nothing: an exception is lost if it meets a callback of the garbage collector.
    """
    act_at_once()
    files.remove_temporary()
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives the signal


def act_at_once() -> None:
    """Let these signals end the process directly, with no handler."""
    for number in _STOPS:
        if signal.getsignal(number) is _stop:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def cleaning_up() -> Iterator[None]:
    """Make a process that is told to stop remove its drafts and temporary files first."""
    if threading.current_thread() is threading.main_thread():
        for number in _STOPS:
            if signal.getsignal(number) == signal.SIG_DFL:  # and not ignored, as under nohup
                signal.signal(number, _stop)
    try:
        yield
    finally:
        act_at_once()
