"""The operator's own Prometheus metrics: its work, and what it last said of each cluster."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    start_http_server,
)
from prometheus_client.registry import Collector

from petcd_operator.crd.etcd_tenant import TenantSpec, TenantStatus
from petcd_operator.crd.spec import Spec
from petcd_operator.crd.status import ClusterStatus

PORT = 8081

_PREFIX = "petcd_cluster_"
_MEANINGS = {
    "condition": "1 for the status and reason that each condition has now.",
    "info": "1, with the image that members are given and the oldest version that one runs.",
    "desired_members": "Members that the spec asks for.",
    "voters": "Voting members.",
    "ready_members": "Members that serve.",
    "paused": "1 while the spec tells the operator to change nothing.",
    "certificate_lifetime_seconds": "How long the certificates that the operator issues last.",
    "certificate_expiry_timestamp_seconds": "When the certificate in a Secret expires.",
    "standby_state": "1 for the state of a cluster that is, or was, a standby.",
    "standby_lag_revisions": "Revisions of the source that a standby's leader lacks.",
    "standby_lag_seconds": "For how long a standby's leader has lacked one.",
    "standby_failed_promotions": "Promotions that have failed since one was asked for.",
    "backup_success_timestamp_seconds": "When the last verified backup ended.",
    "backup_failure_timestamp_seconds": "When the last backup failed.",
    "backup_due_timestamp_seconds": "When the next scheduled backup is, or was, due.",
    "backup_lag_seconds": "How long ago the continuous backup last held all that the cluster did.",
    "backup_first_restorable_timestamp_seconds": "The first time that it can restore.",
    "backup_last_restorable_timestamp_seconds": "The last time that it can restore.",
    "backup_rehearsal_timestamp_seconds": "When a rehearsal of a restore last passed.",
}

_Reading = tuple[str, dict[str, str], float]


class _Clusters(Collector):
    """Each pass replaces all of a cluster's series, so that no former reason or Secret lingers."""

    def __init__(self) -> None:
        self.readings: dict[tuple[str, str], list[_Reading]] = {}

    def collect(self) -> Iterable[Metric]:
        families = {name: Metric(_PREFIX + name, text, "gauge") for name, text in _MEANINGS.items()}
        # A copy, since a scrape runs in a thread of its own.
        for (namespace, cluster), readings in self.readings.copy().items():
            # `cluster` is commonly the Kubernetes cluster.
            owner = {"namespace": namespace, "etcd_cluster": cluster}
            for name, labels, value in readings:
                families[name].add_sample(_PREFIX + name, owner | labels, value)
        return families.values()


class _Tenants(Collector):
    """One series for each tenant. What it holds is in the members' metrics, by prefix."""

    def __init__(self) -> None:
        self.readings: dict[tuple[str, str], tuple[dict[str, str], float]] = {}

    def collect(self) -> Iterable[Metric]:
        family = Metric(
            "petcd_tenant_ready", "1 while a tenant is Ready, with the reason.", "gauge"
        )
        for labels, value in self.readings.copy().values():
            family.add_sample(family.name, labels, value)
        return [family]


REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
_clusters = _Clusters()
REGISTRY.register(_clusters)
_tenants = _Tenants()
REGISTRY.register(_tenants)

_passes = Counter(
    "petcd_operator_passes",
    "Passes over a resource: one look, and at most one step.",
    ["kind", "result"],
    registry=REGISTRY,
)
_pass_seconds = Histogram(
    "petcd_operator_pass_duration_seconds",
    "How long passes take.",
    ["kind"],
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
    registry=REGISTRY,
)
_steps = Counter(
    "petcd_operator_steps", "Changes made to clusters.", ["reason", "result"], registry=REGISTRY
)
_requests = Counter(
    "petcd_operator_api_requests",
    "Requests to the Kubernetes API. Code 0 is no answer.",
    ["method", "code"],
    registry=REGISTRY,
)
_watches = Gauge(
    "petcd_operator_watch_working",
    "0 while a watch fails, and the operator polls instead.",
    ["kind", "watched_namespace"],
    registry=REGISTRY,
)


def serve(host: str) -> None:
    start_http_server(PORT, host.strip("[]"), REGISTRY)


def cluster_seen(namespace: str, name: str, spec: Spec, status: ClusterStatus) -> None:
    _clusters.readings[namespace, name] = list(_read(spec, status))


def cluster_gone(namespace: str, name: str) -> None:
    _clusters.readings.pop((namespace, name), None)


def tenant_seen(
    namespace: str, name: str, cluster: tuple[str, str], spec: TenantSpec, status: TenantStatus
) -> None:
    ready = next(each for each in status.conditions if each.type == "Ready")
    labels = {"namespace": cluster[0], "etcd_cluster": cluster[1], "prefix": spec.prefix}
    labels |= {"tenant": f"{namespace}/{name}", "reason": ready.reason}
    _tenants.readings[namespace, name] = (labels, ready.status == "True")


def tenant_gone(namespace: str, name: str) -> None:
    _tenants.readings.pop((namespace, name), None)


def pass_ended(kind: str, seconds: float, failed: bool) -> None:
    _count(_passes, kind, failed)
    _pass_seconds.labels(kind).observe(seconds)


def step_taken(reason: str, failed: bool) -> None:
    _count(_steps, reason, failed)


def api_request(method: str, status: int) -> None:
    _requests.labels(method, status).inc()


def watch_seen(kind: str, namespace: str, working: bool) -> None:
    _watches.labels(kind, namespace).set(working)


def _count(counter: Counter, label: str, failed: bool) -> None:
    # Both results get a series: rate() cannot see the failure that creates one.
    counter.labels(label, "ok").inc(not failed)
    counter.labels(label, "failed").inc(failed)


def _read(spec: Spec, status: ClusterStatus) -> Iterator[_Reading]:
    for each in status.conditions:
        yield "condition", {"type": each.type, "status": each.status, "reason": each.reason}, 1
    if status.image and status.version:
        yield "info", {"image": status.image, "version": status.version}, 1
    yield "desired_members", {}, spec.replicas
    yield "voters", {}, status.replicas or 0
    yield "ready_members", {}, status.ready_replicas or 0
    yield "paused", {}, spec.paused
    if spec.tls.enabled:
        yield "certificate_lifetime_seconds", {}, spec.tls.lifetime.total_seconds()
    for certificate in status.certificates:
        labels = {"secret": certificate.secret_name}
        yield "certificate_expiry_timestamp_seconds", labels, _seconds(certificate.not_after)
    if standby := status.standby:
        yield "standby_state", {"state": standby.state}, 1
        yield "standby_failed_promotions", {}, standby.failed_promotions
        if standby.lag_revisions is not None and standby.lag_milliseconds is not None:
            yield "standby_lag_revisions", {}, standby.lag_revisions
            yield "standby_lag_seconds", {}, standby.lag_milliseconds / 1000
    if backup := status.backup:
        continuous, rehearsal = backup.continuous, backup.rehearsal
        if continuous:
            yield "backup_lag_seconds", {}, continuous.lag_seconds
        for event, time in (
            ("first_restorable", continuous.first_restorable_time if continuous else None),
            ("last_restorable", continuous.last_restorable_time if continuous else None),
            ("rehearsal", rehearsal.last_success_time if rehearsal else None),
            ("success", backup.last_success_time),
            ("failure", backup.last_failure_time),
            ("due", backup.next_schedule_time),
        ):
            if time:
                yield f"backup_{event}_timestamp_seconds", {}, _seconds(time)


def _seconds(rfc3339: str) -> float:
    return datetime.fromisoformat(rfc3339).timestamp()
