"""Heavy work on three members with default timeouts and limits."""

import pytest

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.kv_pb2 import Event
from tests.harness.messages import compare, prefix, put_op
from tests.harness.waiting import eventually
from tests.integration.limits.loads import begin, fill, open_call
from tests.integration.limits.watched import MIB, undisturbed
from tests.unit.net.frames import framed

LONG_S = 240
TOO_MANY = (errors.RequestTooManyRequests.code, errors.RequestTooManyRequests.message)


@pytest.fixture(scope="module")
def trio(module_probed):
    return module_probed(3, memory_bytes=1536 * MIB)


def count(client, stem):
    return client.get(**prefix(stem), count_only=True).count


def test_a_reader_that_stops_reading(trio, new_raw):
    leader = trio.leader()
    raw = new_raw(leader, window_bytes=0)
    watch = open_call(raw, "Watch.Watch")
    create = pb.WatchRequest(create_request=pb.WatchCreateRequest(**prefix("unread/")))
    raw.send(watch, framed(create.SerializeToString()))
    raw.ping()
    with undisturbed(trio, "a reader that stops"):
        fill(leader.client, "unread/", 2000, bytes(4000))
        snapshot = leader.connect().stream("Maintenance.Snapshot")
        snapshot.receive()
        begin(raw, "KV.Range", **prefix("unread/"))
        raw.ping()
        fill(leader.client, "unread/", 2000, bytes(4000))
    snapshot.close()
    raw.open_window()
    raw.until(lambda: len(raw.answers[watch].body) > 4000 * 4000)


@pytest.mark.parametrize(
    ("how", "keys"),
    [
        ("delete", 10_000),
        pytest.param("delete", 200_000, marks=pytest.mark.soak),
        pytest.param("revoke", 200_000, marks=pytest.mark.soak),
    ],
)
def test_one_request_that_removes_very_many_keys(trio, how, keys):
    client = trio.leader().connect(timeout_s=LONG_S)
    lease = client.grant(3600).ID
    filled = fill(client, "many/", keys, lease=lease)
    # A watch with no revision starts where its member is, and a follower may still be applying.
    follower = trio.followers()[0].connect(timeout_s=LONG_S)
    watch = follower.watch(**prefix("many/"), prev_kv=True, start_revision=filled + 1)
    # Others' writes wait behind it in the log, and can outlast the server's deadline.
    with undisturbed(trio, f"{how} of {keys} keys", excused=[errors.Timeout]):
        every = compare(target="value", result="==", operand="v", **prefix("many/"))
        assert client.txn(compare=[every]).succeeded
        if how == "delete":
            assert client.delete(**prefix("many/")).deleted == keys
        else:
            client.revoke(lease)
        events = watch.receive().events
    assert [event.kv.key for event in events] == [b"many/%07d" % n for n in range(keys)]
    assert {(it.type, it.kv.mod_revision, it.prev_kv.value) for it in events} == {
        (Event.DELETE, events[0].kv.mod_revision, b"v")
    }
    assert [count(member.client, "many/") for member in trio] == [0, 0, 0]
    watch.close()


def test_a_compaction_right_after_a_long_request_cancels_no_watch(probed, new_raw):
    member = probed()[0]
    client = member.client
    revision = fill(client, "gone/", 6000)
    inside = member.connect().watch(**prefix("gone/"), prev_kv=True)
    outside = member.connect().watch("other")
    raw = new_raw(member)
    calls = [
        begin(raw, "KV.DeleteRange", **prefix("gone/")),
        *(begin(raw, "KV.Put", key="other") for _ in range(2)),
        begin(raw, "KV.Compact", revision=revision + 3, physical=True),
    ]
    assert {raw.answer(call).status for call in calls} == {(0, "")}
    client.put("gone/last")
    assert [event.kv.version for event in outside.events(2)] == [1, 2]
    assert inside.events(6001)[-1].kv.key == b"gone/last"


def flood(member, new_raw, connections, calls, value=b""):
    """Everything arrives in one turn of the member's loop. Returns the status of each call."""
    raws = [new_raw(member) for _ in range(connections)]
    for raw in raws:
        raw.ping()
    streams = [[begin(raw, "KV.Put", key="f", value=value) for _ in range(calls)] for raw in raws]
    for raw in raws:
        raw.flush()
    return [raw.answer(it).status for raw, own in zip(raws, streams, strict=True) for it in own]


@pytest.mark.parametrize("connections", [5, pytest.param(60, marks=pytest.mark.soak)])
def test_a_flood_of_small_writes(trio, new_raw, connections):
    with undisturbed(trio, f"{connections * 2000} puts at once"):
        assert set(flood(trio.leader(), new_raw, connections, 2000)) == {(0, "")}


def test_writes_that_come_faster_than_they_commit_are_refused(probed, new_raw):
    cluster = probed(constants={"node.proposals.MAX_PENDING_BYTES": 100 << 10})
    with undisturbed(cluster, excused=[errors.RequestTooManyRequests]):
        assert set(flood(cluster[0], new_raw, 4, 1000)) == {(0, ""), TOO_MANY}
    cluster[0].client.put("afterwards")


@pytest.mark.soak
def test_ten_thousand_leases_expire_at_once(trio, new_raw):
    leader, ids = trio.leader(), range(1, 10_001)
    client, raw = leader.client, new_raw(leader)
    with undisturbed(trio, "10,000 leases expire"):
        # In one burst, so that they also end in one.
        streams = [begin(raw, "Lease.LeaseGrant", ID=n, TTL=30) for n in ids]
        for first in range(0, len(ids), 100):
            puts = [put_op(f"leased/{n}", lease=n) for n in ids[first : first + 100]]
            streams.append(begin(raw, "KV.Txn", success=puts))
        assert {raw.answer(stream).status for stream in streams} == {(0, "")}
        assert count(client, "leased/") == 10_000
        eventually(lambda: not count(client, "leased/"), timeout_s=LONG_S)


@pytest.mark.soak
def test_a_hundred_logins_at_once(probed):
    cluster = probed(3)
    leader = cluster.leader()
    client = leader.connect(timeout_s=LONG_S)
    client.call("Auth.UserAdd", name="root", password="secret")
    client.call("Auth.RoleAdd", name="root")
    client.call("Auth.UserGrantRole", user="root", role="root")
    client.call("Auth.AuthEnable")

    def log_in():
        return client.begin("Auth.Authenticate", name="root", password="secret")

    with undisturbed(cluster, "100 logins", metadata=[("token", log_in()().token)]):
        assert len({answer().token for answer in [log_in() for _ in range(100)]}) == 100


@pytest.mark.soak
def test_a_gigabyte_is_loaded_listed_compacted_hashed_and_saved(probed):
    cluster = probed(3, memory_bytes=3072 * MIB)
    client = cluster.leader().connect(timeout_s=LONG_S)
    keys, value = 100_000, bytes(range(250)) * 40
    with undisturbed(cluster, "1 GB loaded"):
        fill(client, "gb/", keys, value)
    with undisturbed(cluster, "1 GB listed"):
        # Not parsed here: that would hold up the other client, which shares this process.
        path = "/etcdserverpb.KV/Range"
        listing = client.channel.unary_unary(path, pb.RangeRequest.SerializeToString)
        encoded = listing(pb.RangeRequest(**prefix("gb/")), LONG_S)
    assert sum(kv.value == value for kv in pb.RangeResponse.FromString(encoded).kvs) == keys
    del encoded
    with undisturbed(cluster, "1 GB compacted"):
        revision = fill(client, "gb/", keys // 10, value)
        before = client.status().dbSizeInUse
        client.compact(revision, physical=True)
        assert before - client.status().dbSizeInUse > keys // 10 * len(value) * 0.99
    with undisturbed(cluster, "1 GB hashed"):
        clients = [member.connect(timeout_s=LONG_S) for member in cluster]
        for each in clients:
            each.revision()
        hashes = [each.begin("Maintenance.HashKV", revision=revision) for each in clients]
        assert len({answer().hash for answer in hashes}) == 1
    with undisturbed(cluster, "1 GB saved"):
        snapshot = client.stream("Maintenance.Snapshot")
        assert sum(len(part.blob) for part in iter(snapshot.receive, None)) > keys * len(value)
