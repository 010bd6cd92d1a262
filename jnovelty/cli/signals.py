"""Being told to stop."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from jnovelty.runtime import files

_STOPS = [own for own in signal.Signals if own.name in ("SIGTERM", "SIGHUP")]


def _stop(number: int, frame: object) -> None:
    """It raises nothing: an exception is lost if it meets a callback of the garbage collector."""
    act_at_once()
    files.remove_temporary()
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives the signal


def act_at_once() -> None:
    for own in _STOPS:
        if signal.getsignal(own) is _stop:
            signal.signal(own, signal.SIG_DFL)


@contextmanager
def cleaning_up() -> Iterator[None]:
    """The process still ends by the signal, but removes its drafts and temporary files first."""
    if threading.current_thread() is threading.main_thread():
        for own in _STOPS:
            if signal.getsignal(own) == signal.SIG_DFL:  # and not ignored, as under nohup
                signal.signal(own, _stop)
    try:
        yield
    finally:
        act_at_once()
