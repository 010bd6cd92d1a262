"""One worker, that takes whatever is waiting as its next batch."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

# It gives one result for each item. Jobs with equal work can share a batch.
Work: TypeAlias = Callable[[list[Any]], Sequence[Any]]

_STUCK = 120  # seconds on one batch


class StoppedError(Exception):
    """The worker is dead."""


@dataclass(eq=False)
class _Job:
    work: Work
    items: Sequence[Any]
    costs: Sequence[int]
    results: list[Any] = field(default_factory=list)
    done: Future[list[Any]] = field(default_factory=Future)

    def next_items(self, room: int) -> tuple[Sequence[Any], int]:
        """One at least, and their cost."""
        start = len(self.results)
        end, cost = start + 1, self.costs[start]
        while end < len(self.items) and cost + self.costs[end] <= room:
            end, cost = end + 1, cost + self.costs[end]
        return self.items[start:end], cost

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):  # its client has gone
            self.done.set_exception(error)


class Batcher:
    """Jobs take turns and share each batch evenly, so a huge one cannot starve the others."""

    def __init__(self, batch_cost: int, on_batch: Callable[[int], None]) -> None:
        self._batch_cost, self._on_batch = batch_cost, on_batch
        self._jobs, self._changed = deque[_Job](), threading.Condition()
        self._stopped, self._busy_since = False, float("inf")
        self._thread = threading.Thread(target=self._serve, name="worker", daemon=True)
        self._thread.start()

    @property
    def is_working(self) -> bool:
        return not self._stopped and time.monotonic() - self._busy_since < _STUCK

    async def run(self, work: Work, items: Sequence[Any], costs: Sequence[int]) -> list[Any]:
        """If it is cancelled, the rest of its items are dropped."""
        if not len(items):
            return []
        with self._changed:
            if self._stopped:
                raise StoppedError
            self._jobs.append(job := _Job(work, items, costs))
            self._changed.notify()
        return await asyncio.wrap_future(job.done)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()
        self._thread.join(_STUCK)

    def _serve(self) -> None:
        try:
            while self._turn():
                pass
        finally:
            with self._changed:
                self._stopped = True
                for job in self._jobs:
                    job.fail(StoppedError())

    def _turn(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._stopped)
            if self._stopped:
                return False
            batch = self._next_batch()
        self._busy_since = time.monotonic()
        self._worked(batch)
        self._busy_since = float("inf")
        with self._changed:
            waiting = (job for job in self._jobs if not job.done.done())
            self._jobs = deque(sorted(waiting, key=batch.__contains__))
        return True

    def _next_batch(self) -> dict[_Job, Sequence[Any]]:
        alike = [job for job in self._jobs if job.work == self._jobs[0].work]
        batch, room = {}, self._batch_cost
        # Up to the last of them, a job leaves room for those after it.
        for at, job in enumerate(alike):
            if room > 0 and not job.done.cancelled():
                batch[job], cost = job.next_items(room // min(len(alike) - at, 4))
                room -= cost
        return batch

    def _worked(self, batch: dict[_Job, Sequence[Any]]) -> None:
        if not (items := [item for own in batch.values() for item in own]):
            return
        self._on_batch(len(items))
        try:
            results = iter(next(iter(batch)).work(items))
        except Exception as error:
            for job, own in batch.items():  # one job's fault must not fail the others
                self._worked({job: own}) if len(batch) > 1 else job.fail(error)
            return
        for job, own in batch.items():
            job.results += [next(results) for _ in own]
            if len(job.results) == len(job.items):
                with suppress(InvalidStateError):
                    job.done.set_result(job.results)
