"""The version that is served, and taking up the folder's next one."""

import time
from collections import deque
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from jnovelty.core import notices
from jnovelty.core.erasure import Erasures
from jnovelty.core.errors import InputError, JnoveltyError
from jnovelty.core.notices import Notice
from jnovelty.inference.rules import Rule
from jnovelty.inference.scorer import Scorer
from jnovelty.inference.topics import Batch
from jnovelty.runtime.progress import log
from jnovelty.store.opening import Opened, Purges, folder_at

WINDOW = 2_000  # the latest texts, of which the flagged share is taken
FEWEST = 200  # texts, for a verdict
_RETRY_SECONDS = 10  # a version that looks damaged may be half copied
_KEPT_RULES = 64  # resolving a precision takes many tests


def _resolve(asked: Rule, scorer: Scorer) -> tuple[Rule, list[Notice]]:
    """Resolve a rule, and return the notices that it drew."""
    heard: list[Notice] = []
    with notices.sent_to(heard.append):
        return scorer.resolve(asked), heard


class Served:
    """One version, ready to answer. A request keeps the one that it started with."""

    def __init__(self, model: Opened, most_texts: int, compiled: Hashable = None) -> None:
        """Warm the model up. `compiled` is the attribute of the version that was served before."""
        if model.takes != "texts":
            raise InputError(f"the model takes {model.takes}, and serve takes only texts")
        self.compiled = model.warm_up(most_texts, compiled)
        self.model = model
        self.version = model.version
        self.info = model.info()
        self._scorers = {name: model.scorer(name) for name in model.methods}
        self.default = self._scorers[model.methods[0]]
        self.resolve = lru_cache(_KEPT_RULES)(_resolve)
        self.rule = self.resolve(Rule(), self.default)[0]
        self.default.backend.baseline  # noqa: B018 - worked out now, so that no request waits
        # For each of the latest texts, whether it is flagged, and then the fields of `Batch`.
        self._recent: deque[tuple[Any, ...]] = deque(maxlen=WINDOW)

    def scorer(self, method: str | None) -> Scorer:
        """Return the scorer of a saved method. Fitting another would stall the other requests."""
        if method is None:
            return self.default
        if method not in self._scorers:
            raise InputError(f"this server has only these methods: {', '.join(self._scorers)}")
        return self._scorers[method]

    def remember(self, texts: Iterable[tuple[Any, ...]]) -> None:
        """Add texts that the default method scored to the window."""
        self._recent.extend(texts)

    def window(self) -> dict[str, Any]:
        """Describe the latest texts, by the default method and the stored rule."""
        recent = self._recent.copy()
        if not recent:
            return {"texts": 0, "flagged_share": np.nan, "verdict": None}
        flagged, *columns = zip(*recent, strict=True)
        verdict = None
        if len(recent) >= FEWEST and len(self.default.calibration):
            verdict = self.default.drift(Batch(*map(np.array, columns))).verdict
        return {"texts": len(recent), "flagged_share": np.mean(flagged), "verdict": verdict}


class Versions:
    """Holds the version that is served, and follows the folder unless one is `pinned`."""

    def __init__(self, path: Path, pinned: int | None, most_texts: int) -> None:
        self._path = path
        self._pinned = pinned
        self._most_texts = most_texts
        self._stamp = folder_at(path).stamp()  # before the load, so that no change is missed
        self.current = Served(folder_at(path).open(pinned), most_texts)
        self.problem: str | None = None  # why the folder's current version is not served
        self._failed_stamp = b""
        self._retry_time = 0.0
        self._purges = Purges(Erasures(), 0)
        self._purges_stamp = b""
        self.look_for_purge()

    @property
    def erased(self) -> Erasures:
        """The texts and values that were erased, and so must stay out of the capture."""
        return self._purges.erased

    @property
    def is_stale(self) -> bool:
        """Whether the folder has a version that cannot be loaded, or has purged this one."""
        return bool(self.problem) or self.is_purged(self.current)

    def is_purged(self, served: Served) -> bool:
        """Tell whether a purge has deleted this version from the folder."""
        return (served.version or 0) < self._purges.last_version

    def look_for_purge(self) -> bool:
        """Read what the folder has purged, and tell whether that has changed.

        It needs no version to be loaded, so it also works for one that is held or out of date.
        """
        before = self._purges
        with suppress(JnoveltyError, OSError):  # `refresh` reports a folder that cannot be read
            folder = folder_at(self._path)
            stamp = folder.stamp()
            if stamp != self._purges_stamp:
                self._purges = folder.purges()
                self._purges_stamp = stamp
        if self._pinned and self._purges != before and self.is_purged(self.current):
            log.warning("Warning: version %s was purged. Restart with a kept one", self._pinned)
        return self._purges != before

    def refresh(self) -> None:
        """Take up the folder's current version, if it is new.

        Call it from one thread. Requests go on meanwhile, with the version that they had.
        """
        if self._pinned:
            return
        stamp = b""
        try:
            folder = folder_at(self._path)
            stamp = folder.stamp()
            if stamp == self._stamp:
                self.problem = None
                return
            if stamp == self._failed_stamp and time.monotonic() < self._retry_time:
                return
            model = folder.open(earlier=self.current.model)
            self.current = Served(model, self._most_texts, self.current.compiled)
            self._stamp = stamp
            self.problem = None
            log.info("Now serving version %s.", model.version)
        except Exception as error:  # whatever it is, the old version can go on
            self._note_failure(error, stamp)

    def _note_failure(self, error: Exception, stamp: bytes) -> None:
        if isinstance(error, JnoveltyError | OSError):
            problem = str(error)
        else:  # its message might quote a text
            problem = f"loading failed ({type(error).__name__})"
        if problem != self.problem:
            log.warning("Warning: still serving version %s: %s", self.current.version, problem)
        self.problem = problem
        self._failed_stamp = stamp
        self._retry_time = time.monotonic() + _RETRY_SECONDS
