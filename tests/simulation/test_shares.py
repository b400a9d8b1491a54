"""One user's writes leave room for another's on the way to the log."""

import pytest

from petcd.api import errors, tenants
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Permission
from petcd.node.proposals import CALL_BYTES
from petcd.services.guards import write_shares
from tests.harness.messages import build, get_op, prefix, put_op
from tests.simulation.calls import Call
from tests.simulation.cluster import Cluster

WINDOW_WRITES = 4
VALUE = b"v" * 1000
WRITE_BYTES = len(VALUE) + CALL_BYTES


def with_tenants(*names, size=3):
    """A cluster in which each tenant has the keys below its name, and signs in by certificate."""
    cluster = Cluster(1, size, client_cert_auth=True)
    call = cluster.await_leader().call
    call("Auth.RoleAdd", pb.AuthRoleAddRequest(name=tenants.ROLE))
    for name in ("root", *names):
        call("Auth.UserAdd", pb.AuthUserAddRequest(name=name, options={"no_password": True}))
        call("Auth.RoleAdd", pb.AuthRoleAddRequest(name=name))
        grant = Permission(permType="READWRITE", **prefix(f"{name}/"))
        call("Auth.RoleGrantPermission", pb.AuthRoleGrantPermissionRequest(name=name, perm=grant))
        for role in (name, tenants.ROLE):
            call("Auth.UserGrantRole", pb.AuthUserGrantRoleRequest(user=name, role=role))
    call("Auth.AuthEnable", pb.AuthEnableRequest())
    return cluster


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(write_shares, "WINDOW_BYTES", WINDOW_WRITES * WRITE_BYTES)
    monkeypatch.setattr(write_shares, "MAX_WAITING_BYTES", 30 * WRITE_BYTES)
    return with_tenants("noisy", "quiet")


def put(cluster, user, key="k", value=VALUE, **fields):
    request = build(pb.PutRequest, key=f"{user}/{key}", value=value, **fields)
    return Call(cluster.leader(), "KV.Put", request, common_name=user)


def finish(cluster, calls):
    assert cluster.clock.run(30, until=lambda: all(call.ended for call in calls))


def writes_ahead_of_the_quiet_one(cluster, flood):
    before = cluster.leader().node.machine.store.revision
    quiet = put(cluster, "quiet")
    finish(cluster, [quiet, *flood])
    revisions = [call.responses[0].header.revision for call in flood]
    assert revisions == sorted(revisions)
    return quiet.responses[0].header.revision - before - 1


def test_a_write_waits_for_one_window_of_a_flood(cluster):
    flood = [put(cluster, "noisy") for _ in range(20)]
    assert writes_ahead_of_the_quiet_one(cluster, flood) == WINDOW_WRITES


@pytest.mark.parametrize("kind", ["range", "lease"])
def test_a_short_write_counts_for_the_keys_that_it_goes_through(cluster, kind):
    leader = cluster.leader()
    lease = leader.call("Lease.LeaseGrant", pb.LeaseGrantRequest(TTL=600), common_name="noisy").ID
    for batch in range(8):
        puts = [put_op(f"noisy/{batch}/{number}", lease=lease) for number in range(100)]
        leader.call("KV.Txn", pb.TxnRequest(success=puts), common_name="noisy")
    ops = {
        "range": [put_op("noisy/k"), get_op(**prefix("noisy/"))],
        "lease": [put_op("noisy/k", lease=lease)],
    }
    request = pb.TxnRequest(success=ops[kind])
    flood = [Call(leader, "KV.Txn", request, common_name="noisy") for _ in range(3)]
    assert writes_ahead_of_the_quiet_one(cluster, flood) == 1


def test_only_the_user_whose_writes_pile_up_is_refused(cluster):
    flood = [put(cluster, "noisy") for _ in range(50)]
    quiet = put(cluster, "quiet")
    finish(cluster, [quiet, *flood])
    assert {type(call.error) for call in flood} == {type(None), errors.RequestTooManyRequests}
    assert quiet.responses


def test_waiting_writes_time_out_and_leave_the_window_free(cluster):
    leader = cluster.leader()
    for host in cluster.running():
        host.runtime.disk_stuck_until_s = cluster.clock.now_s + 3 * leader.node.timeout_s
    flood = [put(cluster, "noisy") for _ in range(20)]
    cluster.clock.run(2.1 * leader.node.timeout_s)
    assert all(call.error and "timed out" in call.error.message for call in flood)
    cluster.clock.run(2 * leader.node.timeout_s)
    request = pb.PutRequest(key=b"noisy/k")
    leader.call("KV.Put", request, common_name="noisy")


@pytest.mark.parametrize(
    ("name", "change", "error"),
    [
        ("RoleAdd", pb.AuthRoleAddRequest(name="new"), type(None)),
        ("RoleDelete", pb.AuthRoleDeleteRequest(role="quiet"), errors.PermissionDenied),
    ],
)
def test_a_tenants_write_that_a_change_overtakes_is_judged_by_the_new_rights(
    cluster, name, change, error
):
    Call(cluster.leader(), f"Auth.{name}", change, common_name="root")
    write = put(cluster, "quiet")
    finish(cluster, [write])
    assert type(write.error) is error
