"""A value that is computed only if something needs it."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Later(Generic[T]):
    """Calling it gives the value. After that, what it was computed from is let go."""

    def __init__(self, compute: Callable[[], T] | None = None, *, value: T | None = None) -> None:
        self._compute, self._value = compute, value

    @property
    def is_ready(self) -> bool:
        return self._compute is None

    def __call__(self) -> T:
        if compute := self._compute:
            self._value, self._compute = compute(), None
        return self._value  # type: ignore[return-value]
