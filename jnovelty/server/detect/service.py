"""Answering a question: the limits, the queue, and each request's own rule."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from fastapi import HTTPException

from jnovelty.core import notices
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs
from jnovelty.inference.detections import Detections, Extras
from jnovelty.inference.rules import Rule
from jnovelty.inference.scorer import FEWEST_JUDGED, check_top
from jnovelty.reports.records import results
from jnovelty.runtime.cores import cores
from jnovelty.runtime.progress import log
from jnovelty.server.detect import scoring
from jnovelty.server.detect.batcher import Batcher
from jnovelty.server.detect.capture import Capture
from jnovelty.server.detect.capture_rows import Decision
from jnovelty.server.detect.fields import check_fields
from jnovelty.server.detect.metrics import Metrics
from jnovelty.server.detect.schema import Question
from jnovelty.server.detect.scoring import Scoring
from jnovelty.server.detect.versions import Served, Versions
from jnovelty.store.opening import Explainer

MOST_REQUESTS = 512  # that may wait at once
_BATCH_TOKENS = 512  # for each core
_LEAST_COST = 3  # in tokens, of any text
_EXPLAINING_COST = 25  # times that of scoring: the text is encoded again for each of 24 words
_POLL_SECONDS = 0.25  # between two looks at the folder
_SAVE_SECONDS = 5  # between two saves of the capture


class Limits(NamedTuple):
    """What a request may have, and what may wait in the queue."""

    body_bytes: int
    texts: int
    queued_tokens: int


def _explain_rows(
    explainer: Explainer, texts: Inputs, detections: Detections, rows: list[int]
) -> list[Any]:
    """Return the neighbours, the words and the parts of each of these rows."""
    fields = vars(detections).items()
    chosen: Any = {name: field[rows] for name, field in fields if isinstance(field, np.ndarray)}
    explained = explainer(
        texts[rows], Detections(**chosen, labels=[detections.labels[row] for row in rows])
    )
    reasons = explained.neighbours or (), explained.words or (), explained.parts or ()
    return list(zip(*reasons, strict=True))


def cost(text: str, max_tokens: int | None) -> int:
    """Estimate a text's tokens, without the work of finding them. Cleaning reads past the last."""
    size = len(text.encode())
    tokens = size // 4 + _LEAST_COST
    return min(tokens, max_tokens or tokens) + size // 64


class Service:
    """Answers questions from a folder's current version, and keeps up with that folder."""

    def __init__(
        self,
        path: Path,
        version: int | None,
        limits: Limits,
        capture: Capture | None = None,
        allow_explain: bool = False,
    ) -> None:
        batch_tokens = _BATCH_TOKENS * cores()
        self.limits = limits
        self._capture = capture
        self._allow_explain = allow_explain
        self._capture_problem: str | None = None  # why the last save failed
        self.versions = Versions(path, version, most_texts=batch_tokens // _LEAST_COST + 1)
        # What is admitted and not yet answered. Only the event loop changes these.
        self.requests = 0
        self.tokens = 0
        self.metrics = Metrics(self.versions, lambda: (self.requests, self.tokens))
        self.batcher = Batcher(batch_tokens, self.metrics.batch.observe)
        self._save()  # texts may have been erased while no server ran
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep_up, name="upkeep", daemon=True)
        self._keeper.start()

    def stop(self) -> None:
        """End the threads, and save the capture a last time."""
        self._stopping.set()
        self.batcher.stop()
        self._keeper.join()
        self.versions.look_for_purge()
        self._save()

    def _keep_up(self) -> None:
        """Take up purges and new versions, and save the capture, until told to stop."""
        saved = time.monotonic()
        while not self._stopping.wait(_POLL_SECONDS):
            import_module("scipy.special")  # left out of the start, but no request should wait
            if self.versions.look_for_purge():
                self._save()
            self.versions.refresh()
            if time.monotonic() - saved > _SAVE_SECONDS:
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
        """Count a request as waiting, or refuse it.

        It may take half of the free room, so that there is always some for smaller ones.
        """
        most = self.limits.queued_tokens // 2
        if tokens > most:
            raise InputError(f"a request may have {most:,} tokens, and this has about {tokens:,}")
        if self.requests >= MOST_REQUESTS or 2 * tokens > self.limits.queued_tokens - self.tokens:
            raise HTTPException(429, "The queue is full. Try again soon.", {"Retry-After": "1"})
        self.requests += 1
        self.tokens += tokens
        try:
            yield
        finally:
            self.requests -= 1
            self.tokens -= tokens

    async def answer(self, asked: Question) -> dict[str, Any]:
        """Score a request's texts in shared batches, and decide them by its own rule."""
        count = len(asked.texts)
        if count > self.limits.texts:
            raise InputError(
                f"a request may have {self.limits.texts:,} texts, and this has {count:,}"
            )
        if asked.fields is not None:
            check_fields(asked.fields, count)
        served = self.versions.current
        scorer = served.scorer(asked.method)
        check_top(asked.top)
        explainer = self._explainer(served, asked.method) if asked.explain else None
        asked_rule = Rule(
            asked.false_alarm_rate, asked.budget, asked.published_rule, asked.target_precision
        )
        rule, rule_notices = served.resolve(asked_rule, scorer)
        heard = list(rule_notices)
        texts = scorer.accept(asked.texts, "the request")
        most_tokens = scorer.backend.reader.most_tokens
        costs = [cost(text, most_tokens) for text in texts]

        with self._admitted(sum(costs) * (_EXPLAINING_COST if explainer else 1)):
            work = Scoring(scorer, asked.top, served.rule if scorer is served.default else None)
            rows = await self.batcher.run(work, list(texts), costs)
            with notices.sent_to(heard.append):
                scorer.note_inputs(scoring.counts(rows))
                if count >= FEWEST_JUDGED:  # then it takes long enough to stall other requests
                    batch = scorer.batch(work.gathered(rows), rule)
                    await asyncio.to_thread(scorer.note_drift, batch, rule)
            if rule == work.stored_rule and not explainer:
                records = [row.record for row in rows]
            else:
                detections = scorer.decide(work.gathered(rows), rule)
                if explainer:
                    detections = await self._explained(explainer, texts, detections, costs)
                records = results(detections, rule, Extras(asked.explain, asked.top))

        self.metrics.texts.inc(count)
        self.metrics.classes.add(records)
        served.remember(row.for_window for row in rows if row.for_window)
        if self._capture:
            decisions = [Decision(version=served.version, **record) for record in records]
            self._capture.add(texts, decisions, asked.fields)
        if asked.fields is not None:
            for record, fields in zip(records, asked.fields, strict=True):
                record["fields"] = fields
        answer = {"version": served.version, "results": records}
        if heard:
            said = [{"kind": notice.kind, "message": notice.message} for notice in heard]
            return answer | {"notices": said}
        return answer

    def _explainer(self, served: Served, method: str | None) -> Explainer:
        """Return what explains a request's decisions, if this server may show training texts."""
        explainer = served.model.explainer(method)
        if not self._allow_explain:
            raise HTTPException(
                403, "`explain` shows training texts, so it needs a server started with --explain."
            )
        if self.versions.is_purged(served):
            raise HTTPException(
                409, f"Version {served.version} was purged, so `explain` may not show its texts."
            )
        return explainer

    async def _explained(
        self, explainer: Explainer, texts: Inputs, detections: Detections, costs: list[int]
    ) -> Detections:
        """Add the explanations, which take their turns in the batcher like any other work."""
        work = partial(_explain_rows, explainer, texts, detections)
        costs = [tokens * _EXPLAINING_COST for tokens in costs]
        reasons = await self.batcher.run(work, range(len(texts)), costs)
        return replace(
            detections,
            neighbours=[neighbours for neighbours, _, _ in reasons],
            words=[words for _, words, _ in reasons],
            parts=[parts for _, _, parts in reasons],
        )
