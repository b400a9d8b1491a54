"""/metrics, from a registry of the member's own, so that several can share a process."""

import os
import resource
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from http import HTTPStatus

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from petcd.api.methods import Method
from petcd.net.call import HttpHandler, HttpResponse
from petcd.net.meter import Meter
from petcd.services.telemetry.metrics.calls import CallCollector, MaintenanceCollector
from petcd.services.telemetry.metrics.families import gauge


def handler(
    collectors: Iterable[Collector], meters: Mapping[Method, Meter], *, extensive: bool
) -> HttpHandler:
    registry = CollectorRegistry()
    for collector in collectors:
        registry.register(collector)
    registry.register(CallCollector(meters, extensive=extensive))
    registry.register(MaintenanceCollector(meters))
    registry.register(_LimitCollector())
    ProcessCollector(registry=registry)
    return lambda _, respond: respond(
        HttpResponse(HTTPStatus.OK, generate_latest(registry), CONTENT_TYPE_PLAIN_0_0_4)
    )


class _LimitCollector:
    """The process's limits, under the names that etcd has beside those of `ProcessCollector`."""

    def collect(self) -> Iterator[Metric]:
        for name, meaning, kind in (
            ("os_fd_limit", "The most files that may be open.", resource.RLIMIT_NOFILE),
            ("process_virtual_memory_max_bytes", "The most virtual memory.", resource.RLIMIT_AS),
        ):
            # As in Go, "unlimited" is reported as the largest number.
            yield gauge(name, meaning, resource.getrlimit(kind)[0] % 2**64)
        # The listing itself takes a descriptor, which is not counted, and there may be none left.
        with suppress(OSError):
            yield gauge("os_fd_used", "Open files.", len(os.listdir("/dev/fd")) - 1)
