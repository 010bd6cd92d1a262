"""Work that one refit leaves for the next, so that a small change to a large model is quick."""

from copy import copy
from dataclasses import dataclass, field

from jnovelty.detectors.base import KernelCache
from jnovelty.fitting.duplicates import DuplicatesCache


@dataclass(eq=False)
class RefitCache:
    """What a refit may reuse. It changes no result, and is never saved or pickled.

    Whoever makes a series of changes owns one, as each `Model` does, and passes it to every action.
    """

    duplicates: DuplicatesCache = field(default_factory=DuplicatesCache)
    kernel: KernelCache = field(default_factory=KernelCache)

    def copy(self) -> "RefitCache":
        """Return a cache with the same entries, which a refit can replace without touching ours."""
        return RefitCache(copy(self.duplicates), copy(self.kernel))
