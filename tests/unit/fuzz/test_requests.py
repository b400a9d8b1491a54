"""No request that parses can stop a member, now or when the log is replayed."""

from random import Random

from hypothesis import strategies as st

from petcd.api.methods import METHODS, Kind
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Permission
from petcd.api.pb.standby_pb2 import FEEDING, AbortRequest
from tests.harness.messages import EVERYTHING
from tests.simulation.calls import Call
from tests.simulation.cluster import Cluster
from tests.simulation.test_shares import with_tenants
from tests.unit.fuzz.properties import for_any

# A member that has been added and never starts takes the quorum away, as it should.
NAMES = [name for name in METHODS if name != "Cluster.MemberAdd"]
NAMES += ["KV.Put", "KV.Txn", "KV.Txn", "Lease.LeaseGrant"] * 5
AWAIT_THE_SWEEP = ("KV.Compact", "Maintenance.Defragment")
SMALL = [1, 2, 3, 7]


def scalar(field, rng):
    if field.enum_type:
        return rng.choice([*field.enum_type.values_by_number, -1, 77])
    return rng.choice(
        {
            field.TYPE_BOOL: [True, False],
            field.TYPE_BYTES: [b"a", b"a", b"b", b"a\0", b"\0", b"\xff", b"root"],
            field.TYPE_STRING: ["root", "root", "u", "\0", "é" * 80, "http://h:1"],
            field.TYPE_INT64: [*SMALL, -1, 2**31, 2**63 - 1, -(2**63)],
            field.TYPE_UINT32: [*SMALL, 2**32 - 1],
            field.TYPE_UINT64: [*SMALL, 2**64 - 1],
        }[field.type]
    )


def fields(descriptor, rng, depth=0):
    def value(field):
        inner = field.message_type
        return fields(inner, rng, depth + 1) if inner else scalar(field, rng)

    return {
        it.name: [value(it) for _ in range(rng.randint(1, 3))] if it.is_repeated else value(it)
        for it in descriptor.fields
        if depth < 5 and rng.random() < (0.9 if it.number == 1 and not it.is_repeated else 0.3)
    }


class AsRoot(Call):
    common_name = "root"


class AsUser(Call):
    common_name = "u"


def contents(host):
    machine = host.node.machine
    return machine.store.revision, machine.store.compacted, sorted(machine.store.index.records)


# One seed for all of a run's requests: drawing each field would cost more than serving it.
@for_any(st.integers(0, 2**32), examples=3)
def test_any_requests_are_answered_and_replayed(seed):
    rng, cluster = Random(seed), Cluster(seed, 1, bcrypt_cost=4, client_cert_auth=True)
    host = cluster.await_leader()
    host.call("Auth.UserAdd", pb.AuthUserAddRequest(name="root", password="p"))
    host.call("Auth.UserGrantRole", pb.AuthUserGrantRoleRequest(user="root", role="root"))
    for name in rng.choices(NAMES, k=200):
        method = METHODS[name]
        request = method.request(**fields(method.request.DESCRIPTOR, rng))
        call = rng.choice([AsRoot, AsRoot, AsRoot, AsUser, Call])(host, name, request)
        waits = method.kind is not Kind.UNARY or name in ("Lock.Lock", "Election.Campaign")
        answered = cluster.clock.run(0.1 if waits else 10, until=lambda call=call: call.ended)
        is_handing_back = host.node.machine.standby.record.state == FEEDING
        if not answered and name in AWAIT_THE_SWEEP and is_handing_back:
            # A hand-back keeps the history that its target lacks, until it is aborted.
            host.call("Standby.Abort", AbortRequest(), common_name="root")
            answered = cluster.clock.run(10, until=lambda call=call: call.ended)
        assert answered or waits, name
        assert host.running, f"{name}: {host.runtime.cause!r}"
        for member_id, kind in sorted(host.node.machine.membership.alarms):
            disarm = pb.AlarmRequest(action="DEACTIVATE", memberID=member_id, alarm=kind)
            AsRoot(host, "Maintenance.Alarm", disarm)
    # Until the short leases have ended.
    cluster.clock.run(10)
    before = contents(host)
    host.crash()
    host.start()
    cluster.await_leader()
    cluster.clock.run(1)
    assert contents(host) == before


@for_any(st.integers(0, 2**32), examples=2)
def test_no_request_of_a_tenant_changes_what_is_not_its_own(seed):
    rng, cluster = Random(seed), with_tenants("u", size=1)
    host = cluster.await_leader()

    def as_root(name, request):
        return host.call(name, request, common_name="root")

    def of_others():
        machine = host.node.machine
        kvs = as_root("KV.Range", pb.RangeRequest(**EVERYTHING)).kvs
        leases = {it: machine.leases.by_id[it].keys.copy() for it in SMALL}
        theirs = [kv for kv in kvs if not kv.key.startswith(b"a")]
        return theirs, leases, machine.store.compacted, machine.auth.revision

    own = Permission(permType="READWRITE", key=b"a", range_end=b"b")
    as_root("Auth.RoleGrantPermission", pb.AuthRoleGrantPermissionRequest(name="u", perm=own))
    for lease in SMALL:
        as_root("Lease.LeaseGrant", pb.LeaseGrantRequest(ID=lease, TTL=10**6))
    as_root("KV.Put", pb.PutRequest(key=b"b", lease=SMALL[0]))
    before = of_others()
    for name in rng.choices(NAMES, k=200):
        method = METHODS[name]
        call = AsUser(host, name, method.request(**fields(method.request.DESCRIPTOR, rng)))
        cluster.clock.run(0.1, until=lambda call=call: call.ended)
        assert host.running, f"{name}: {host.runtime.cause!r}"
    assert of_others() == before
