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

_STUCK = 120  # seconds on one batch, after which the worker counts as dead
_MOST_SHARES = 4  # into which a batch is divided, however many jobs wait


class StoppedError(Exception):
    """The worker is dead."""


@dataclass(eq=False)
class _Job:
    """One request's items, and the results that it has so far."""

    work: Work
    items: Sequence[Any]
    costs: Sequence[int]
    results: list[Any] = field(default_factory=list)
    done: Future[list[Any]] = field(default_factory=Future)

    def next_items(self, room: int) -> tuple[Sequence[Any], int]:
        """Return the next items that fit into the room, but one at least, and their cost."""
        start = len(self.results)
        end = start + 1
        cost = self.costs[start]
        while end < len(self.items) and cost + self.costs[end] <= room:
            cost += self.costs[end]
            end += 1
        return self.items[start:end], cost

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):  # its client has gone
            self.done.set_exception(error)


class Batcher:
    """Runs jobs on one thread. They take turns and share each batch, so none starves the others."""

    def __init__(self, batch_cost: int, on_batch: Callable[[int], None]) -> None:
        self._batch_cost = batch_cost
        self._on_batch = on_batch
        self._jobs = deque[_Job]()
        self._changed = threading.Condition()
        self._stopped = False
        self._busy_since = float("inf")
        self._thread = threading.Thread(target=self._serve, name="worker", daemon=True)
        self._thread.start()

    @property
    def is_working(self) -> bool:
        return not self._stopped and time.monotonic() - self._busy_since < _STUCK

    async def run(self, work: Work, items: Sequence[Any], costs: Sequence[int]) -> list[Any]:
        """Wait for the result of each item. If it is cancelled, the rest are dropped."""
        if not len(items):
            return []
        job = _Job(work, items, costs)
        with self._changed:
            if self._stopped:
                raise StoppedError
            self._jobs.append(job)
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
        """Wait for work, and do one batch. Return False once told to stop."""
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._stopped)
            if self._stopped:
                return False
            batch = self._next_batch()
        self._busy_since = time.monotonic()
        self._run_batch(batch)
        self._busy_since = float("inf")
        with self._changed:
            waiting = (job for job in self._jobs if not job.done.done())
            self._jobs = deque(sorted(waiting, key=lambda job: job in batch))  # served go last
        return True

    def _next_batch(self) -> dict[_Job, Sequence[Any]]:
        """Choose the items of the first job, and of the others that have the same work."""
        alike = [job for job in self._jobs if job.work == self._jobs[0].work]
        batch = {}
        room = self._batch_cost
        for place, job in enumerate(alike):
            if room > 0 and not job.done.cancelled():
                shares = min(len(alike) - place, _MOST_SHARES)  # it leaves room for those after it
                batch[job], cost = job.next_items(room // shares)
                room -= cost
        return batch

    def _run_batch(self, batch: dict[_Job, Sequence[Any]]) -> None:
        """Do the work on all the items at once, and hand each job its results."""
        items = [item for job_items in batch.values() for item in job_items]
        if not items:
            return
        self._on_batch(len(items))
        first_job = next(iter(batch))
        try:
            results = iter(first_job.work(items))
        except Exception as error:
            if len(batch) == 1:
                first_job.fail(error)
                return
            for job, job_items in batch.items():  # one job's fault must not fail the others
                self._run_batch({job: job_items})
            return
        for job, job_items in batch.items():
            job.results += [next(results) for _ in job_items]
            if len(job.results) == len(job.items):
                with suppress(InvalidStateError):
                    job.done.set_result(job.results)
