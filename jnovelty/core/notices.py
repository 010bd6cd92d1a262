"""Notices: the work went on, but not quite as asked. The caller chooses what becomes of them."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias

from jnovelty.core.errors import JnoveltyWarning


class Notice(NamedTuple):
    """A warning that the work went on, but not quite as asked."""

    kind: str  # for programs
    message: str  # for people


Listener: TypeAlias = Callable[[Notice], None]


def _warn(notice: Notice) -> None:
    warnings.warn(notice.message, JnoveltyWarning, stacklevel=3)


# Each thread and task has its own, so that callers at the same time never get each other's.
_listener: ContextVar[Listener] = ContextVar("listener", default=_warn)


def notify(kind: str, message: str) -> None:
    """Send a notice to the present listener.

    It goes at once, since a notice about the data is of most use before an hour of training.
    """
    _listener.get()(Notice(kind, message))


@contextmanager
def sent_to(listener: Listener) -> Iterator[None]:
    """Send the notices of a `with` block to this listener, in place of the present one."""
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
    """Drop a `with` block's notices of these kinds or, if none is named, all of them."""
    outer = _listener.get()

    def listener(notice: Notice) -> None:
        if kinds and notice.kind not in kinds:
            outer(notice)

    return sent_to(listener)
