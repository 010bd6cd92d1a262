"""What Prometheus reads. No metric has a text, or a label that a client can choose."""

from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from jnovelty.inference.surplus import VERDICTS
from jnovelty.server.detect.versions import Versions

_SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)


class Metrics(Collector):
    def __init__(self, versions: Versions, queued: Callable[[], tuple[int, int]]) -> None:
        self._versions, self._queued, self.registry = versions, queued, CollectorRegistry()
        own = self.registry
        self.requests = Counter("jnovelty_requests", "To /detect.", ["status"], registry=own)
        self.texts = Counter("jnovelty_texts", "That were answered.", registry=own)
        self.seconds = Histogram(
            "jnovelty_request_seconds", "Of answered requests.", buckets=_SECONDS, registry=own
        )
        self.batch = Histogram(
            "jnovelty_batch_texts", "In a batch.", buckets=[2**n for n in range(10)], registry=own
        )
        ProcessCollector(registry=own)
        own.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        served, (requests, tokens) = self._versions.current, self._queued()
        window = served.window()
        for name, meaning, value in (
            ("queued_requests", "Waiting or under way.", requests),
            ("queued_tokens", "Of those requests.", tokens),
            ("model_version", "That is served.", served.version or 0),
            (
                "model_stale",
                "1 if the folder's version cannot be loaded, or the served one was purged.",
                self._versions.is_stale,
            ),
            ("window_texts", "The latest texts of this version.", window["texts"]),
            ("flagged_share", "Of the window, by the model's rule.", window["flagged_share"]),
        ):
            yield GaugeMetricFamily(f"jnovelty_{name}", meaning, value)
        drift = GaugeMetricFamily(
            "jnovelty_drift", "1 for the window's verdict.", labels=["verdict"]
        )
        for verdict in VERDICTS:
            drift.add_metric([verdict], verdict == window["verdict"])
        yield drift
