"""Notices: the work went on, but not quite as asked. The caller chooses what becomes of them."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias

from jnovelty.core.errors import JnoveltyWarning


class Notice(NamedTuple):
    kind: str  # for programs
    message: str  # for people


Listener: TypeAlias = Callable[[Notice], None]


def _warn(notice: Notice) -> None:
    warnings.warn(notice.message, JnoveltyWarning, stacklevel=3)


# Each thread and task has its own, so that callers at the same time never get each other's.
_listener: ContextVar[Listener] = ContextVar("listener", default=_warn)


def notify(kind: str, message: str) -> None:
    """At once, since a notice about the data is of most use before an hour of training."""
    _listener.get()(Notice(kind, message))


@contextmanager
def sent_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def recorded() -> Iterator[list[Notice]]:
    """Give a list that collects the notices, which still reach the present listener."""
    heard: list[Notice] = []
    outer = _listener.get()

    def listener(notice: Notice) -> None:
        heard.append(notice)
        outer(notice)

    with sent_to(listener):
        yield heard


def muted(*kinds: str) -> AbstractContextManager[None]:
    """Without the notices of these kinds or, if none is named, of any."""
    outer = _listener.get()
    return sent_to(lambda notice: outer(notice) if kinds and notice.kind not in kinds else None)
