"""One worker, that takes whatever is waiting as its next batch."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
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
    done: asyncio.Future[list[Any]]  # only the event loop changes it
    results: list[Any] = field(default_factory=list)

    def next_items(self, room: int) -> tuple[Sequence[Any], int]:
        """Return the next items that fit into the room, but one at least, and their cost."""
        start = len(self.results)
        end = start + 1
        cost = self.costs[start]
        while end < len(self.items) and cost + self.costs[end] <= room:
            cost += self.costs[end]
            end += 1
        return self.items[start:end], cost


# Jobs that have ended, each with its results or its error.
_Outcomes: TypeAlias = list[tuple[_Job, list[Any] | Exception]]


def _report(outcomes: _Outcomes) -> None:
    """Have the event loop settle these jobs. One call wakes it once for all of them."""
    if outcomes:
        with suppress(RuntimeError):  # the loop is closed
            outcomes[0][0].done.get_loop().call_soon_threadsafe(_settle, outcomes)


def _settle(outcomes: _Outcomes) -> None:
    for job, outcome in outcomes:
        if job.done.cancelled():  # its client has gone
            continue
        if isinstance(outcome, Exception):
            job.done.set_exception(outcome)
        else:
            job.done.set_result(outcome)


class Batcher:
    """Runs jobs on one thread. They take turns and share each batch, so none starves the others."""

    def __init__(self, batch_cost: int, on_batch: Callable[[int], None]) -> None:
        self._batch_cost = batch_cost
        self._on_batch = on_batch
        self._jobs = deque[_Job]()
        self._arrived: list[_Job] = []  # only the event loop uses it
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
        loop = asyncio.get_running_loop()
        job = _Job(work, items, costs, loop.create_future())
        if not self._arrived:
            loop.call_soon(self._hand_over)
        self._arrived.append(job)
        return await job.done

    def _hand_over(self) -> None:
        """Give the worker all the jobs that came in one turn of the event loop, as one batch."""
        arrived, self._arrived = self._arrived, []
        with self._changed:
            if self._stopped:
                _settle([(job, StoppedError()) for job in arrived])
                return
            self._jobs.extend(arrived)
            self._changed.notify()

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
                _report([(job, StoppedError()) for job in self._jobs])

    def _turn(self) -> bool:
        """Wait for work, and do one batch. Return False once told to stop."""
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._stopped)
            if self._stopped:
                return False
            batch = self._next_batch()
        self._busy_since = time.monotonic()
        outcomes = self._run_batch(batch)
        self._busy_since = float("inf")
        with self._changed:
            ended = {job for job, _ in outcomes}
            waiting = (job for job in self._jobs if not (job in ended or job.done.cancelled()))
            self._jobs = deque(sorted(waiting, key=lambda job: job in batch))  # served go last
        _report(outcomes)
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

    def _run_batch(self, batch: dict[_Job, Sequence[Any]]) -> _Outcomes:
        """Do the work on all the items at once, and return the jobs that have ended."""
        items = [item for job_items in batch.values() for item in job_items]
        if not items:
            return []
        self._on_batch(len(items))
        first_job = next(iter(batch))
        try:
            results = iter(first_job.work(items))
        except Exception as error:
            if len(batch) == 1:
                return [(first_job, error)]
            # One job's fault must not fail the others.
            return [end for job in batch for end in self._run_batch({job: batch[job]})]
        for job, job_items in batch.items():
            job.results += [next(results) for _ in job_items]
        return [(job, job.results) for job in batch if len(job.results) == len(job.items)]
