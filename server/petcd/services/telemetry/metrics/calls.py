"""The metrics of client calls, over gRPC and through the gateway alike."""

from collections.abc import Iterator, Mapping

from prometheus_client import Histogram
from prometheus_client.core import Metric

from petcd.api.errors import Code
from petcd.api.methods import METHODS, Kind, Method
from petcd.net.meter import Meter, Observer
from petcd.services.telemetry.metrics.families import (
    bare_counter,
    bare_counters,
    counter,
    counters,
    histogram,
    histograms,
)
from petcd.state.stats import Timings

_LABELS = ("grpc_type", "grpc_service", "grpc_method")
_BOUNDS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)

# The names of gRPC's codes, as Go spells them.
CODE_NAMES = {code: code.name.title().replace("_", "") for code in Code} | {
    Code.OK: "OK",
    Code.CANCELLED: "Canceled",
}

# For each method with a histogram of its own: the name and number of buckets.
_TIMED = {
    "Maintenance.Hash": ("etcd_mvcc_hash_duration_seconds", 15),
    "Maintenance.HashKV": ("etcd_mvcc_hash_rev_duration_seconds", 15),
    "Maintenance.Snapshot": ("etcd_disk_backend_snapshot_duration_seconds", 17),
}

# The label `type` of etcd's request histogram, for each method that it covers.
_REQUEST_TYPES = {
    **{METHODS[f"KV.{name}"]: name for name in ("Range", "Put", "DeleteRange", "Txn")},
    **{METHODS[f"Lease.{name}"]: name for name in ("LeaseGrant", "LeaseRevoke")},
    **{
        method: "Auth" + method.name.removeprefix("Auth")
        for name, method in METHODS.items()
        if name.startswith("Auth.")
    },
    METHODS["KV.Compact"]: "Compaction",
    METHODS["Maintenance.Alarm"]: "Alarm",
}


def _labels(method: Method) -> tuple[str, ...]:
    return method.kind.value, method.service, method.name


class CallCollector:
    def __init__(self, meters: Mapping[Method, Meter], *, extensive: bool) -> None:
        self._meters = meters
        self._extensive = extensive
        self._durations = Histogram(
            "grpc_server_handling_seconds",
            "The time from a call's start to its end.",
            _LABELS,
            buckets=_BOUNDS_S,
            registry=None,
        )
        if extensive:
            for method, meter in meters.items():
                meter.observe(self._timer(method))

    def _timer(self, method: Method) -> Observer:
        observe = self._durations.labels(*_labels(method)).observe
        return lambda _call, _code, took_s: observe(took_s)

    def collect(self) -> Iterator[Metric]:
        meters = self._meters.values()
        started, handled, received, sent = {}, {}, {}, {}
        calls: dict[tuple[str, ...], int] = {("unary", "unknown"): 0, ("stream", "unknown"): 0}
        for method, meter in self._meters.items():
            unary, labels = method.kind is Kind.UNARY, _labels(method)
            started[labels] = meter.started
            # Zeros let rate() see a first failure, but for unused methods they only slow a scrape.
            for code in Code if meter.started else [Code.OK]:
                handled[*labels, CODE_NAMES[code]] = meter.failed[code] if code else meter.succeeded
            # The short path of a unary call does not count its one message each way.
            received[labels] = meter.started if unary else meter.received
            sent[labels] = meter.succeeded if unary else meter.sent
            calls["unary" if unary else "stream", "unknown"] += meter.started
        yield counters("grpc_server_started_total", "Calls begun.", _LABELS, started)
        yield counters(
            "grpc_server_handled_total", "Calls ended.", (*_LABELS, "grpc_code"), handled
        )
        for verb, meaning, size_bytes in (
            ("received", "Bytes of request messages.", sum(it.received_bytes for it in meters)),
            ("sent", "Bytes of response messages.", sum(it.sent_bytes for it in meters)),
        ):
            yield counter(f"etcd_network_client_grpc_{verb}_bytes_total", meaning, size_bytes)
        if self._extensive:
            # etcd lacks the `_created` series, which only a global switch turns off.
            for family in self._durations.collect():
                family.samples = [it for it in family.samples if not it.name.endswith("_created")]
                yield family
        yield counters("grpc_server_msg_received_total", "Request messages.", _LABELS, received)
        yield counters("grpc_server_msg_sent_total", "Response messages.", _LABELS, sent)
        yield counters(
            "etcd_server_client_requests_total",
            "Calls begun. The client's version is not read.",
            ["type", "client_api_version"],
            calls,
        )
        yield self._request_durations()

    def _request_durations(self) -> Metric:
        series: dict[tuple[str, ...], Timings] = {}
        for method, kind in _REQUEST_TYPES.items():
            if (meter := self._meters[method]).started:
                series[kind, "true"], series[kind, "false"] = meter.successes, meter.failures
        meaning = "The time from a request's arrival to its answer."
        return histograms(
            "etcd_server_request_duration_seconds", meaning, ["type", "success"], series
        )


def _successes_into(timings: Timings) -> Observer:
    return lambda _call, code, took_s: None if code else timings.observe(took_s)


class MaintenanceCollector:
    """The metrics that etcd has for single methods: hashes, snapshots and promotions."""

    def __init__(self, meters: Mapping[Method, Meter]) -> None:
        self._promotions = meters[METHODS["Cluster.MemberPromote"]]
        self._timings = {method: Timings(0.01, buckets) for method, (_, buckets) in _TIMED.items()}
        for method, timings in self._timings.items():
            meters[METHODS[method]].observe(_successes_into(timings))

    def collect(self) -> Iterator[Metric]:
        for method, timings in self._timings.items():
            yield histogram(_TIMED[method][0], f"Calls of {method} that succeeded.", timings)
        yield bare_counter(
            "etcd_server_learner_promote_successes",
            "Promotions that were asked of this member, and made.",
            self._promotions.succeeded,
        )
        yield bare_counters(
            "etcd_server_learner_promote_failures",
            "Promotions that were asked of this member, and refused.",
            ["Reason"],
            {(CODE_NAMES[code],): count for code, count in self._promotions.failed.items()},
        )
