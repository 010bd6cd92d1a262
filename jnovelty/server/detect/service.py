"""Answering a question: the limits, the queue, and each request's own rule."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from fastapi import HTTPException

from jnovelty.core import notices
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs
from jnovelty.inference import deciding, remarks, stream
from jnovelty.inference.judge import Detections, Judge, Scored
from jnovelty.inference.rules import Rule
from jnovelty.reports.records import results
from jnovelty.runtime.cores import cores
from jnovelty.runtime.progress import log
from jnovelty.server.detect.batcher import Batcher
from jnovelty.server.detect.capture import Capture
from jnovelty.server.detect.metrics import Metrics
from jnovelty.server.detect.schema import Question
from jnovelty.server.detect.versions import Versions

MOST_REQUESTS = 512
_CORE_TOKENS = 512  # of a batch
_LEAST_COST, _EXPLAINING = 3, 25  # it encodes a text again for each of 24 words
_POLL, _SAVE = 0.25, 5  # seconds


class Limits(NamedTuple):
    body_bytes: int
    texts: int
    queued_tokens: int


@dataclass(frozen=True)
class _Scoring:
    """Equal for requests that can share a batch, which rules do not affect."""

    judge: Judge
    top: int | None

    def __call__(self, texts: list[str]) -> list[tuple[Any, ...]]:
        *columns, best = self.judge.score(np.array(texts, object), self.top)
        return list(zip(*columns, best or [[] for _ in texts], strict=True))

    def gathered(self, rows: Sequence[tuple[Any, ...]]) -> Scored:
        kinds = float, int, bool, bool, bool, object, np.uint64
        columns: Any = (np.array([row[at] for row in rows], kind) for at, kind in enumerate(kinds))
        return Scored._make([*columns, self.top and [row[-1] for row in rows]])


def _explaining(judge: Judge, texts: Inputs, found: Detections, rows: list[int]) -> list[Any]:
    assert judge.explained
    arrays: Any = {n: own[rows] for n, own in vars(found).items() if isinstance(own, np.ndarray)}
    own = judge.explained(texts[rows], Detections(**arrays))
    return list(zip(own.neighbours or (), own.words or (), strict=True))


def cost(text: str, max_tokens: int) -> int:
    """About its tokens, without the work of finding them. Cleaning reads past the last."""
    size = len(text.encode())
    return min(size // 4 + _LEAST_COST, max_tokens) + size // 64


class Service:
    def __init__(
        self,
        path: Path,
        version: int | None,
        limits: Limits,
        capture: Capture | None = None,
        allow_explain: bool = False,
    ) -> None:
        batch = _CORE_TOKENS * cores()
        self.limits, self._capture = limits, capture
        self._allow_explain = allow_explain
        self._capture_problem: str | None = None  # why the last save failed
        self.versions = Versions(path, version, batch // _LEAST_COST + 1)
        self.requests = self.tokens = 0  # admitted and not yet answered. The event loop counts them
        self.metrics = Metrics(self.versions, lambda: (self.requests, self.tokens))
        self.batcher = Batcher(batch, self.metrics.batch.observe)
        self._save()  # texts may have been erased while no server ran
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep_up, name="upkeep", daemon=True)
        self._keeper.start()

    def stop(self) -> None:
        self._stopping.set()
        self.batcher.stop()
        self._keeper.join()
        self.versions.look_for_purge()
        self._save()

    def _keep_up(self) -> None:
        saved = time.monotonic()
        while not self._stopping.wait(_POLL):
            import_module("scipy.special")  # left out of the start, but no request should wait
            if self.versions.look_for_purge():
                self._save()
            self.versions.refresh()
            if time.monotonic() - saved > _SAVE:
                self._save()
                saved = time.monotonic()

    def _save(self) -> None:
        """Save the capture. A failure is logged once, for as long as its reason stays the same."""
        if not self._capture:
            return
        problem = None
        try:
            self._capture.keep_out(self.versions.erased)
            self._capture.save()
        except InputError as error:
            problem = str(error)
        except OSError as error:
            problem = error.strerror or str(error)
        except Exception as error:  # the upkeep must go on, and its message might quote a text
            problem = type(error).__name__
        if problem and problem != self._capture_problem:
            log.warning("Warning: the capture was not saved: %s", problem)
        self._capture_problem = problem

    @contextmanager
    def _admitted(self, tokens: int) -> Iterator[None]:
        """A request may take half of the free room, so there is always some for smaller ones."""
        if tokens > (most := self.limits.queued_tokens // 2):
            raise InputError(f"a request may have {most:,} tokens, and this has about {tokens:,}")
        if self.requests >= MOST_REQUESTS or 2 * tokens > self.limits.queued_tokens - self.tokens:
            raise HTTPException(429, "The queue is full. Try again soon.", {"Retry-After": "1"})
        self.requests, self.tokens = self.requests + 1, self.tokens + tokens
        try:
            yield
        finally:
            self.requests, self.tokens = self.requests - 1, self.tokens - tokens

    async def answer(self, asked: Question) -> dict[str, Any]:
        if (count := len(asked.texts)) > self.limits.texts:
            raise InputError(
                f"a request may have {self.limits.texts:,} texts, and this has {count:,}"
            )
        served = self.versions.current
        judge, extras = served.judge(asked.method), stream.Extras(asked.explain, asked.top)
        stream.check(judge, extras)
        if asked.explain and not self._allow_explain:
            raise HTTPException(
                403, "`explain` shows training texts, so it needs a server started with --explain."
            )
        if asked.explain and self.versions.is_purged(served):
            raise HTTPException(
                409, f"Version {served.version} was purged, so `explain` may not show its texts."
            )
        rule, earlier = served.settled(
            Rule(
                asked.false_alarm_rate, asked.budget, asked.published_rule, asked.target_precision
            ),
            judge,
        )
        texts = served.model.accept(asked.texts, "the request")
        costs, heard = [cost(text, judge.max_tokens or 0) for text in texts], list(earlier)
        with self._admitted(sum(costs) * (_EXPLAINING if asked.explain else 1)):
            scoring = _Scoring(judge, asked.top)
            scored = scoring.gathered(await self.batcher.run(scoring, list(texts), costs))
            with notices.sent_to(heard.append):
                remarks.on_inputs(judge, remarks.counted_in(scored, markup=False))
                novel = deciding.flags(rule, judge.standard, scored)
                remarks.on_flags(judge.standard, rule, int(novel.sum()), count)
            found = deciding.decided(judge, scored, rule, novel)
            if asked.explain:
                work, more = (
                    partial(_explaining, judge, texts, found),
                    np.multiply(costs, _EXPLAINING),
                )
                why = await self.batcher.run(work, range(count), more.tolist())
                found = replace(found, neighbours=[w[0] for w in why], words=[w[1] for w in why])
        self.metrics.texts.inc(count)
        if judge is served.default:
            served.recent.extend(zip(scored.score.tolist(), scored.blank.tolist(), strict=True))
        if self._capture:
            self._capture.add(texts)
        answer = {"version": served.version, "results": results(found, rule, extras)}
        return answer | ({"notices": [own._asdict() for own in heard]} if heard else {})
