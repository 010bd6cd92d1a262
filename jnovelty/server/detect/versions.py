"""The version that is served, and taking up the folder's next one."""

import time
from collections import deque
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from jnovelty.api import opening
from jnovelty.core import notices
from jnovelty.core.erasure import Digests
from jnovelty.core.errors import InputError, JnoveltyError
from jnovelty.core.notices import Notice
from jnovelty.inference import p_values, rules, surplus
from jnovelty.inference.judge import Judge
from jnovelty.inference.rules import Rule
from jnovelty.inference.settling import settled
from jnovelty.runtime.progress import log

WINDOW, FEWEST = 2_000, 200  # texts, for the flagged share and for a verdict
_RETRY = 10  # seconds. A version that looks damaged may be half copied


def _settled(asked: Rule, judge: Judge) -> tuple[Rule, list[Notice]]:
    heard: list[Notice] = []
    with notices.sent_to(heard.append):
        return settled(asked, judge), heard


class Served:
    """One version, ready to answer. A request keeps the one that it started with."""

    def __init__(self, model: opening.Answering, most_texts: int) -> None:
        if model.takes != "texts":
            raise InputError(f"the model takes {model.takes}, and serve takes only texts")
        model.warm_up(most_texts)
        self.model, self.version, self.info = model, model.version, model.info()
        self._judges = {name: model.judge(name) for name in model.methods}
        self.default = self._judges[model.methods[0]]
        self.settled = lru_cache(64)(_settled)  # a precision takes many tests
        self.rule = self.settled(Rule(), self.default)[0]
        self.recent: deque[tuple[float, bool]] = deque(maxlen=WINDOW)  # score, and blank

    def judge(self, method: str | None) -> Judge:
        if method is not None and method not in self._judges:  # fitting one would stall the rest
            raise InputError(f"this server has only these methods: {', '.join(self._judges)}")
        return self._judges[method] if method else self.default

    def window(self) -> dict[str, Any]:
        """Of its latest texts, by its default method and its own rule."""
        scores, blank = np.reshape(self.recent.copy(), (-1, 2)).T
        standard = self.default.standard
        flagged = rules.flags(self.rule, scores, standard.calibration, blank > 0)
        enough = len(scores) >= FEWEST and standard.calibration.size
        p = p_values.p_values(scores, standard.calibration)
        return {
            "texts": len(scores),
            "flagged_share": flagged.mean() if len(scores) else np.nan,
            "verdict": surplus.verdict(p, standard) if enough else None,
        }


class Versions:
    def __init__(self, path: Path, pinned: int | None, most_texts: int) -> None:
        self._path, self._pinned, self._most_texts = path, pinned, most_texts
        self._stamp = opening.stamp(path)  # before the load, so that no change is missed
        self.current = Served(opening.opened(path, pinned), most_texts)
        self.problem: str | None = None  # why the folder's current version is not served
        self._failed = b"", 0.0
        self._purges = opening.Purges(Digests(), 0)
        self._purges_stamp = b""
        self.look_for_purge()

    @property
    def erased(self) -> Digests:
        """The texts that were erased from the model, and so must stay out of the capture."""
        return self._purges.erased

    @property
    def is_stale(self) -> bool:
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
            stamp = opening.stamp(self._path)
            if stamp != self._purges_stamp:
                self._purges, self._purges_stamp = opening.purges(self._path), stamp
        if self._pinned and self._purges != before and self.is_purged(self.current):
            log.warning("Warning: version %s was purged. Restart with a kept one", self._pinned)
        return self._purges != before

    def refresh(self) -> None:
        """From one thread. Requests go on meanwhile, with the version that they had."""
        stamp = b""
        try:
            if self._pinned or (stamp := opening.stamp(self._path)) == self._stamp:
                self.problem = None
                return
            if stamp == self._failed[0] and time.monotonic() < self._failed[1]:
                return
            model = opening.opened(self._path, earlier=self.current.model)
            self.current, self._stamp, self.problem = Served(model, self._most_texts), stamp, None
            log.info("Now serving version %s.", model.version)
        except Exception as error:  # whatever it is, the old version can go on
            said = isinstance(error, JnoveltyError | OSError)
            problem = str(error) if said else f"loading failed ({type(error).__name__})"
            if problem != self.problem:
                log.warning("Warning: still serving version %s: %s", self.current.version, problem)
            self.problem, self._failed = problem, (stamp, time.monotonic() + _RETRY)
