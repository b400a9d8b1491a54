"""The health checks, on statuses that the operator's planner and reporting produce."""

import asyncio
from dataclasses import replace

import pytest

from petcd_operator.backup import record
from petcd_operator.cluster.observation import Alarm
from petcd_operator.cluster.plan import next_step
from petcd_operator.cluster.report import conditions, status_fields
from petcd_operator.crd import etcd_backup
from petcd_operator.crd.reasons import Reason, Wait
from petcd_operator.crd.status import ClusterStatus
from petcd_operator.tenant.record import Tenant
from tests.integration.packaging.argocd import health
from tests.unit.operator.backup.kube import FakeKube
from tests.unit.operator.scenes import empty, scene, silent, spec, unformed

SERVICE = {"spec": {"ports": [{}]}}
SERVING = scene(3, client_service=SERVICE)
ASLEEP = scene(3, leader=None, without=range(3), pod_count=0)


def cluster(seen, step=None, verdicts=(), **fields):
    wanted = spec(**fields)
    status = status_fields.describe(ClusterStatus(), wanted, seen)
    verdicts = conditions.health(wanted, seen, status) | dict(verdicts)
    status = conditions.conclude(status, 2, verdicts, step or next_step(wanted, seen), "now")
    return {"kind": "EtcdCluster", "metadata": {"generation": 2}, "status": status.to_json()}


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        (cluster(SERVING), "Healthy", "Serving"),
        (
            cluster(SERVING, verdicts={"BackedUp": (False, "BackupFailed", "")}),
            "Healthy",
            "Serving",
        ),
        (cluster(scene(3)), "Progressing", "NoEndpoints"),
        (cluster(unformed(empty(0))), "Progressing", "Bootstrap"),
        (
            cluster(scene(3, empty(3), client_service=SERVICE), replicas=5),
            "Progressing",
            "AddLearner",
        ),
        (cluster(scene(3, silent(1), silent(2), leader=None)), "Progressing", "NoQuorum"),
        (cluster(scene(3, empty(1), empty(2), leader=None)), "Degraded", "QuorumLost"),
        (cluster(SERVING, Wait("SpecRefused", "no", stalled=True)), "Degraded", "SpecRefused"),
        (cluster(replace(SERVING, alarms=(Alarm(100, "NOSPACE"),))), "Degraded", "NoSpace"),
        (cluster(SERVING, paused=True), "Suspended", "Paused"),
        (cluster(ASLEEP, replicas=0), "Suspended", "ScaledToZero"),
    ],
)
def test_a_clusters_health(body, status, reason):
    found, message = health(body)
    assert (found, message.partition(":")[0]) == (status, reason)


@pytest.mark.parametrize(
    "change",
    [{"metadata": {"generation": 3}}, {"status": ClusterStatus().to_json()}, {"status": None}],
)
def test_a_cluster_is_not_healthy_on_a_status_of_another_spec(change):
    body = {key: value for key, value in (cluster(SERVING) | change).items() if value}
    assert health(body) == ("Progressing", "the operator has not seen this spec yet")


CREATED = {"name": "b", "uid": "b", "resourceVersion": "1", "creationTimestamp": "2026-01-01"}
BACKUP = {
    "kind": "EtcdBackup",
    "metadata": CREATED | {"generation": 1},
    "spec": {"clusterName": "e"},
}


@pytest.mark.parametrize(
    ("reason", "status"),
    [
        ("BackupPending", "Progressing"),
        ("BackupRunning", "Progressing"),
        ("BackupVerified", "Healthy"),
        ("BackupFailed", "Degraded"),
    ],
)
def test_a_backups_health(reason, status):
    told = record.Backup(None, BACKUP).conclude(reason, "why")
    assert health(BACKUP | {"status": told.to_json()}) == (status, f"{reason}: why")


@pytest.mark.parametrize("more", [{}, {"status": etcd_backup.BackupStatus().to_json()}])
def test_a_new_backup_is_progressing(more):
    assert health(BACKUP | more) == ("Progressing", "the operator has not seen this backup yet")


@pytest.mark.parametrize(
    ("problem", "generation", "status"),
    [
        (None, 1, "Healthy"),
        (None, 2, "Progressing"),
        (Wait(Reason.ClusterNotFound, "why"), 1, "Progressing"),
        (Wait(Reason.QuotaExceeded, "why", stalled=True), 1, "Degraded"),
    ],
)
def test_a_tenants_health(problem, generation, status):
    kube, spec = FakeKube(), {"clusterName": "e", "prefix": "/a/"}
    body = kube.put("EtcdTenant", "a", metadata={"namespace": "ns"}, spec=spec)
    asyncio.run(Tenant(kube, body).report(problem))
    body["metadata"]["generation"] = generation
    assert health(body)[0] == status
