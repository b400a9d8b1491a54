"""Prometheus' own rule engine, on a healthy cluster's series with a few of them spoilt."""

import re

import pytest
import yaml

from tests.harness.binaries import ROOT
from tests.integration.packaging.commands import output
from tests.integration.packaging.monitoring import PROMTOOL, RULE_FILE, RULES

DAY_S = 86400
CLUSTER = {"namespace": "ns", "etcd_cluster": "e"}
MEMBER = {**CLUSTER, "job": "petcd", "pod": "e-0"}
OPERATOR = {"namespace": "petcd-system", "job": "petcd-operator"}


def series(name, labels):
    return name + "{" + ", ".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def member(name, **labels):
    return series(name, MEMBER | labels)


def cluster(name, **labels):
    return series(f"petcd_cluster_{name}", OPERATOR | CLUSTER | labels)


def condition(kind, status, reason):
    return cluster("condition", type=kind, status=status, reason=reason)


def syncs(le):
    return member("etcd_disk_wal_fsync_duration_seconds_bucket", le=le)


def tenant(reason):
    return series("petcd_tenant_ready", OPERATOR | CLUSTER | {"tenant": "ns/a", "reason": reason})


PREFIX_BYTES = member("petcd_quota_live_bytes", prefix="/a/")
HAS_LEADER = member("etcd_server_has_leader")
CHANGES = member("etcd_server_leader_changes_seen_total")
SIZE = member("etcd_mvcc_db_total_size_in_bytes")
SERVING = condition("Ready", "True", "Serving")
OUTDATED = condition("ImageOutdated", "True", "OlderRelease")
NO_BACKUP = condition("BackedUp", "False", "NoBackupYet")
EXPIRY = cluster("certificate_expiry_timestamp_seconds", secret="e-server")
LIFETIME = cluster("certificate_lifetime_seconds")
SUCCESS, FAILURE, DUE = (
    cluster(f"backup_{what}_timestamp_seconds") for what in ("success", "failure", "due")
)
LAG = cluster("backup_lag_seconds")
OPERATOR_UP = series("up", OPERATOR)
WATCHING = series("petcd_operator_watch_working", {**OPERATOR, "kind": "Pod"})
FAILED_PASSES = series(
    "petcd_operator_passes_total", {**OPERATOR, "kind": "EtcdCluster", "result": "failed"}
)

# A number is constant, None is absent, and text is promtool's notation, one sample a minute from 0.
HEALTHY = {
    member("up"): 1,
    HAS_LEADER: 1,
    member("etcd_server_has_leader", pod="e-1"): 1,
    CHANGES: 1,
    syncs("0.01"): "0+100x90",
    syncs("1"): "0+100x90",
    syncs("+Inf"): "0+100x90",
    SIZE: 79,
    member("etcd_server_quota_backend_bytes"): 100,
    PREFIX_BYTES: 79,
    member("petcd_quota_limit_bytes", prefix="/a/"): 100,
    tenant("Serving"): 1,
    SERVING: 1,
    condition("Stalled", "False", "NotStalled"): 1,
    condition("Alarm", "False", "NoAlarm"): 1,
    cluster("desired_members"): 3,
    cluster("voters"): 3,
    cluster("ready_members"): 3,
    cluster("paused"): 0,
    EXPIRY: 8 * DAY_S,
    LIFETIME: 365 * DAY_S,
    SUCCESS: 2,
    DUE: 2 * DAY_S,
    OPERATOR_UP: 1,
    FAILED_PASSES: 0,
    WATCHING: 1,
}
DOWN = {SERVING: None, cluster("ready_members"): 0}
UNREPORTED = {name: None for name in HEALTHY if name.startswith("petcd_cluster_")}


def unsynced(reason):
    return {SERVING: None} | {condition(kind, "False", reason): 1 for kind in ("Ready", "Synced")}


# By story: the changed series, the minute to look at, and the one alert that fires, if any.
CASES = {
    "all is well": ({}, 80, None),
    "a member is gone": ({member("up"): 0}, 11, "PetcdMemberDown"),
    "a member restarts": ({member("up"): "1 0 0 0 1x20"}, 3, None),
    "no member has a leader": (
        {HAS_LEADER: 0, member("etcd_server_has_leader", pod="e-1"): 0},
        2,
        "PetcdNoLeader",
    ),
    "one member is cut off": ({HAS_LEADER: 0}, 20, None),
    "elections go on": ({CHANGES: "0+1x30"}, 20, "PetcdLeaderChanges"),
    "a roll moves the leader": ({CHANGES: "1 2 3x30"}, 12, None),
    "syncs are slow": ({syncs("0.01"): 0}, 15, "PetcdSlowDisk"),
    "the database grows": ({SIZE: 81}, 11, "PetcdQuotaNearlyFull"),
    "an outage changes its reason": (
        DOWN
        | {
            condition("Ready", "False", "NoQuorum"): "1 1 1 stale",
            condition("Ready", "False", "QuorumLost"): "_ _ _ 1x10",
        },
        6,
        "PetcdClusterUnavailable",
    ),
    "it is scaled to zero": (
        DOWN
        | {condition("Ready", "False", "ScaledToZero"): 1, cluster("desired_members"): 0, DUE: 0},
        80,
        None,
    ),
    "a voter is out": ({cluster("ready_members"): 2}, 11, "PetcdClusterDegraded"),
    "a voter is being replaced": ({cluster("ready_members"): 2}, 9, None),
    "a spec is refused": (
        {condition("Stalled", "True", "SpecRefused"): 1},
        6,
        "PetcdClusterStalled",
    ),
    "a claim is deleted": (
        {condition("VolumeDeleted", "True", "ClaimTerminating"): 1},
        2,
        "PetcdClusterVolumeDeleted",
    ),
    "the quota is hit": ({condition("Alarm", "True", "NoSpace"): 1}, 2, "PetcdClusterAlarm"),
    "disks hang": (
        {SERVING: None, condition("Ready", "False", "CannotCommit"): 1},
        6,
        "PetcdClusterUnavailable",
    ),
    "steps repeat": ({condition("Stalled", "True", "StepsRepeat"): 1}, 6, "PetcdClusterStalled"),
    "data is disputed": (
        {condition("Stalled", "True", "DisputedData"): 1},
        2,
        "PetcdClusterDataDisputed",
    ),
    "a standby has taken over": (
        {
            SERVING: None,
            condition("Ready", "False", "Fenced"): 1,
            condition("Alarm", "True", "Fenced"): 1,
        },
        6,
        "PetcdClusterFenced",
    ),
    "a fenced cluster is scaled to zero": (
        DOWN
        | {
            condition("Ready", "False", "ScaledToZero"): 1,
            condition("Alarm", "True", "Fenced"): 1,
            cluster("desired_members"): 0,
        },
        20,
        None,
    ),
    "a standby follows": ({condition("Synced", "True", "Following"): 1}, 20, None),
    "a standby was promoted": ({condition("Synced", "False", "Promoted"): 1}, 20, None),
    "a standby lags": ({condition("Synced", "False", "Lagging"): 1}, 6, "PetcdStandbyLagging"),
    "a standby catches up": ({condition("Synced", "False", "Lagging"): "1 1 1 stale"}, 6, None),
    "a standby seeds for long": (unsynced("Seeding"), 6, "PetcdClusterUnavailable"),
    "a source is cut off": (unsynced("SourceUnreachable"), 6, "PetcdStandbySourceUnreachable"),
    "a source was restored": (unsynced("SourceLost"), 6, "PetcdStandbySourceLost"),
    "an old image stays": ({OUTDATED: 1}, 25 * 60, "PetcdImageOutdated"),
    "the operator was just upgraded": ({OUTDATED: 1}, 80, None),
    "members share a node": (
        {condition("SharedNode", "True", "QuorumOnOneNode"): 1},
        61,
        "PetcdClusterSharedNode",
    ),
    "a pause is forgotten": ({cluster("paused"): 1}, 25 * 60, "PetcdClusterPaused"),
    "a pause is recent": ({cluster("paused"): 1}, 80, None),
    "a certificate is not renewed": ({EXPIRY: 6 * DAY_S}, 2, "PetcdCertificateExpiring"),
    "a short certificate is young": ({EXPIRY: 3600, LIFETIME: 3600}, 40, None),
    "a short certificate is old": ({EXPIRY: 3600, LIFETIME: 3600}, 55, "PetcdCertificateExpiring"),
    "the continuous backup keeps up": ({LAG: 3}, 10, None),
    "the continuous backup lags": ({LAG: "0+60x20"}, 10, "PetcdContinuousBackupBehind"),
    "the continuous backup cannot prune": (
        {condition("ContinuousBackup", "True", "BackupRetrying"): 1},
        61,
        "PetcdContinuousBackupRetrying",
    ),
    "a rehearsal failed": (
        {condition("Rehearsed", "False", "RehearsalFailed"): 1},
        6,
        "PetcdRehearsalFailed",
    ),
    "the last backup failed": ({FAILURE: 3}, 6, "PetcdBackupFailed"),
    "the first backup failed": ({FAILURE: 3, SUCCESS: None}, 6, "PetcdBackupFailed"),
    "an earlier backup failed": ({FAILURE: 1}, 6, None),
    "no backup starts": ({DUE: 0}, 70, "PetcdBackupOverdue"),
    "the first backup is refused": (
        {condition("BackedUp", "False", "OperatorError"): 1, SUCCESS: None, DUE: None},
        61,
        "PetcdNotBackedUp",
    ),
    "the first backup hangs": ({NO_BACKUP: 1, SUCCESS: None}, 61, "PetcdNotBackedUp"),
    "backups were suspended from the start": ({NO_BACKUP: 1, SUCCESS: None, DUE: None}, 61, None),
    "an old backup stays": (
        {condition("BackedUp", "True", "DiscardFailed"): 1},
        61,
        "PetcdBackupNotPruned",
    ),
    "a tenant fills its quota": ({PREFIX_BYTES: 81}, 11, "PetcdTenantQuotaNearlyFull"),
    "a tenant is refused": (
        {tenant("Serving"): None, tenant("QuotaExceeded"): 0},
        6,
        "PetcdTenantNotReady",
    ),
    "a tenant waits for its cluster": (
        {tenant("Serving"): None, tenant("ClusterUnavailable"): 0},
        6,
        None,
    ),
    "the operator does not answer": ({OPERATOR_UP: 0}, 11, "PetcdOperatorDown"),
    "the operator has no pod": ({OPERATOR_UP: None}, 11, "PetcdOperatorDown"),
    "no replica holds the Lease": (UNREPORTED, 11, "PetcdClusterUnmanaged"),
    "the operator is gone with its series": (
        UNREPORTED | {OPERATOR_UP: None},
        11,
        "PetcdOperatorDown",
    ),
    "passes keep failing": ({FAILED_PASSES: "0+1x30"}, 20, "PetcdOperatorFailing"),
    "a watch keeps failing": ({WATCHING: 0}, 16, "PetcdOperatorWatchFailing"),
    "the API server restarts": ({WATCHING: "1 0 0 1x20"}, 16, None),
    "one pass fails": ({FAILED_PASSES: "0 1x30"}, 20, None),
}


@pytest.mark.parametrize("story", CASES)
def test_only_the_right_alert_fires(tmp_path, story):
    changes, minute, alert = CASES[story]
    given = [
        {"series": name, "values": values if isinstance(values, str) else f"{values}+0x{minute}"}
        for name, values in (HEALTHY | changes).items()
        if values is not None
    ]
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{minute}m",
        "exp_samples": [{"labels": series("", {"alertname": alert}), "value": 1}] if alert else [],
    }
    test = {"interval": "1m", "input_series": given, "promql_expr_test": [check]}
    pace = "1m" if minute < 100 else "1h"
    case = {"rule_files": [str(RULE_FILE)], "evaluation_interval": pace, "tests": [test]}
    (tmp_path / "case").write_text(yaml.dump(case))
    output(PROMTOOL, "test", "rules", "case", cwd=tmp_path)


def test_every_rule_is_seen_to_fire():
    assert {alert for *_, alert in CASES.values() if alert} == RULES.keys()


def test_every_condition_that_can_be_bad_has_a_rule():
    table = (ROOT / "docs/kubernetes/runbook.md").read_text().partition("\n## ")[0]
    kinds = set(re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE))
    alerted = {
        kind for rule in RULES.values() for kind in re.findall(r'type="(\w+)"', rule["expr"])
    }
    # Work that lasts too long becomes Stalled.
    assert kinds - alerted == {"UpToDate", "Reconciling"}


def test_promtool_finds_no_fault():
    output(PROMTOOL, "check", "rules", "--lint=all", "--lint-fatal", RULE_FILE, cwd=ROOT)


def test_every_rule_links_to_its_own_heading():
    for name, rule in RULES.items():
        page, _, anchor = rule["annotations"]["runbook_url"].partition("#")
        assert anchor == name.lower()
        assert name in re.findall(r"^#+ (.+)", (ROOT / page).read_text(), re.MULTILINE)
