"""The pages of a running backup: /metrics, /status and /health."""

import json
from collections.abc import Iterator
from http import HTTPStatus

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from petcd.backup import documents
from petcd.backup.writing.status import Duty, Status
from petcd.net.call import HttpHandler, HttpResponse
from petcd.net.http.messages import JSON
from petcd.services.http.health import health_response
from petcd.services.telemetry.metrics.families import gauge, gauges


class Monitoring:
    def __init__(self, status: Status) -> None:
        self._status = status
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def routes(self) -> dict[str, HttpHandler]:
        return {
            "/metrics": lambda _, respond: respond(self._metrics()),
            "/status": lambda _, respond: respond(self._document()),
            "/health": lambda _, respond: respond(health_response(self._fault())),
        }

    def _metrics(self) -> HttpResponse:
        return HttpResponse(
            HTTPStatus.OK, generate_latest(self._registry), CONTENT_TYPE_PLAIN_0_0_4
        )

    def _state(self) -> str:
        status = self._status
        if status.is_waiting:
            return "Waiting"
        return "Following" if status.tail and status.tail.base else "Starting"

    def _fault(self) -> str:
        state = self._state()
        return "; ".join(self._status.errors.values()) or ("" if state == "Following" else state)

    def _document(self) -> HttpResponse:
        status, tail = self._status, self._status.tail
        done_bytes, total_bytes = status.snapshot or (0, 0)
        document = {
            "state": self._state(),
            "line": tail and tail.line,
            "pin": tail and str(tail.pin),
            "sourceRevision": status.source_revision,
            "revision": tail and tail.end.revision,
            "lagSeconds": status.lag_s,
            "windows": [documents.window(it) for it in status.windows],
            "otherLines": [
                {"line": number, "windows": [documents.window(it) for it in windows]}
                for number, windows in status.other_lines.items()
            ],
            "snapshot": status.snapshot and {"doneBytes": done_bytes, "totalBytes": total_bytes},
            "errors": status.errors,
        }
        return HttpResponse(HTTPStatus.OK, json.dumps(document).encode() + b"\n", JSON)

    def collect(self) -> Iterator[Metric]:
        status = self._status
        yield gauge(
            "petcd_backup_lag_seconds",
            "How long ago the source was last known to have nothing that cannot be restored.",
            status.lag_s,
        )
        yield gauge(
            "petcd_backup_source_revision", "The source's revision.", status.source_revision
        )
        yield gauge("petcd_backup_windows", "Restorable runs of revisions.", len(status.windows))
        yield gauges(
            "petcd_backup_failing",
            "1 while this duty fails.",
            ["duty"],
            {(duty,): duty in status.errors for duty in Duty},
        )
        if not status.windows:
            return
        for end, point in ("first", status.windows[0].first), ("last", status.windows[-1].last):
            name, meaning = f"petcd_backup_{end}", f"The {end} point that can be restored."
            yield gauge(f"{name}_revision", meaning, point.revision)
            yield gauge(f"{name}_timestamp_seconds", meaning, point.unix_ms / 1000)
