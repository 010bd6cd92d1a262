"""Counting the answered texts by class, in a bounded number of series."""

import threading
from collections.abc import Callable, Iterator, Sequence

from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from jnovelty.tables.records import Record

MOST_CLASSES = 200  # that have a series of their own
_UNNAMED_OUTCOMES = ("routed", "novel", "doubtful")


class ClassCounts(Collector):
    """The number of texts that were routed to each class, and of those that were not routed.

    In a model with too many classes, those that first get a text have a series. The others share
    one. A class that the served version lacks gives up its series.
    """

    def __init__(self, served_classes: Callable[[], Sequence[str]]) -> None:
        self._served_classes = served_classes
        self._lock = threading.Lock()
        self._classes: Sequence[str] = ()
        self._by_class: dict[str, int] = {}
        self._unnamed = dict.fromkeys(_UNNAMED_OUTCOMES, 0)

    def add(self, results: Sequence[Record]) -> None:
        """Count each text once, under its prediction."""
        with self._lock:
            self._follow_served_classes()
            for result in results:
                name = result["prediction"]
                if name is None:
                    self._unnamed["novel" if result["novel"] else "doubtful"] += 1
                elif name in self._by_class:
                    self._by_class[name] += 1
                elif len(self._by_class) < MOST_CLASSES and name in self._classes:
                    self._by_class[name] = 1
                else:
                    self._unnamed["routed"] += 1

    def collect(self) -> Iterator[CounterMetricFamily]:
        """Yield the counter, with an empty `class` in the series that name none."""
        counter = CounterMetricFamily(
            "jnovelty_class_texts", "Answered texts, by prediction.", labels=["outcome", "class"]
        )
        with self._lock:
            self._follow_served_classes()
            for name, count in self._by_class.items():
                counter.add_metric(["routed", name], count)
            for outcome, count in self._unnamed.items():
                counter.add_metric([outcome, ""], count)
        yield counter

    def _follow_served_classes(self) -> None:
        """Drop the series of classes that are gone. If all fit, start the new ones at zero."""
        classes = self._served_classes()
        if classes is self._classes:
            return
        self._classes = classes
        all_fit = len(classes) <= MOST_CLASSES
        self._by_class = {
            name: self._by_class.get(name, 0)
            for name in classes
            if all_fit or name in self._by_class
        }
