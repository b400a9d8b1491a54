"""The proxy's own /metrics, under the names that etcd's v2 proxy has."""

from http import HTTPMethod, HTTPStatus

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from petcd.net.call import HttpRequest, HttpResponse, Respond

_BUCKETS_S = [0.0005 * 2**power for power in range(13)]


class ProxyMetrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"etcd_proxy_{name}", meaning, ["method", *labels], registry=registry)

        self._received = counter("requests_total", "Requests that came in.")
        self._handled = counter("handled_total", "Requests that a member answered.", "code")
        self._dropped = counter("dropped_total", "Requests that none answered.", "proxying_error")
        self._durations = Histogram(
            "etcd_proxy_handling_duration_seconds",
            "Time from a request to the end of its answer.",
            ["method"],
            registry=registry,
            buckets=_BUCKETS_S,
        )

    def received(self, method: str) -> None:
        self._received.labels(_label(method)).inc()

    def handled(self, method: str, status: int, taken_s: float) -> None:
        self._handled.labels(_label(method), status).inc()
        self._durations.labels(_label(method)).observe(taken_s)

    def dropped(self, method: str, cause: str) -> None:
        self._dropped.labels(_label(method), cause).inc()

    def serve(self, _: HttpRequest, respond: Respond) -> None:
        page = generate_latest(self._registry)
        respond(HttpResponse(HTTPStatus.OK, page, CONTENT_TYPE_PLAIN_0_0_4))


def _label(method: str) -> str:
    """A client must not be able to make up series."""
    return method if method in HTTPMethod.__members__ else "OTHER"
