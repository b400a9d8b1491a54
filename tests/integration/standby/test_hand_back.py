"""petcd hands back to a cluster that was restored from its snapshot, and becomes its standby."""

import threading
import time
from contextlib import contextmanager
from random import Random

import pytest

from petcd.api import errors
from petcd.api.encoding import varint
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb.auth_pb2 import Permission, UserAddOptions
from petcd.api.pb.standby_pb2 import (
    FEEDING,
    FOLLOWING,
    HANDING_BACK,
    NONE,
    PROMOTED,
    Attempt,
    Check,
)
from tests.harness import snapshots
from tests.harness.binaries import ETCD, SERVER
from tests.harness.messages import delete_op, prefix, put_op
from tests.harness.pki import Authority
from tests.harness.traffic import Traffic
from tests.harness.waiting import eventually
from tests.integration.limits.watched import probed_binary
from tests.integration.standby.gates import Gate
from tests.integration.standby.pairs import assert_same, await_status, outcome, promote, status
from tests.integration.standby.random_writes import write_randomly

soak = pytest.mark.soak
either_target = pytest.mark.parametrize(
    "binary", [ETCD, pytest.param(SERVER, marks=soak)], ids=["etcd", "petcd"]
)
# An ID that can be found among the bytes that go to the target.
MARKED_LEASE = 0x1234_5678_9ABC_DEF0


@pytest.fixture
def ours(new_cluster):
    """A client of a lone petcd, which has one key."""
    client = new_cluster().start()[0].client
    client.put("old", "v")
    return client


@pytest.fixture
def restore(new_cluster, tmp_path):
    """`restore(client, size)` makes a target from a snapshot, and does not start it."""

    def make(client, size=1, *, binary=ETCD, more=(snapshots.KEEP,), **options):
        target = new_cluster(size, binary=binary, **options)
        path, stream = tmp_path / "snapshot.db", client.stream("Maintenance.Snapshot")
        path.write_bytes(b"".join(it.blob for it in iter(stream.receive, None)))
        for member in target:
            snapshots.restore_member(member, path, *more)
        return target

    return make


def begin(client, target):
    urls = [getattr(it, "client_url", it) for it in target]
    return client.call("Standby.HandBack", endpoints=urls).attempt


def succeeded(client, attempt):
    attempt = outcome(client, attempt)
    assert attempt.outcome == Attempt.SUCCEEDED, attempt
    assert {it.name: it.verdict for it in attempt.checks}["hashes"] == Check.PASSED
    return attempt


def hand_back(client, target):
    return succeeded(client, begin(client, target))


def failure(client, attempt):
    """Why it failed. The cluster must take writes as before."""
    attempt = outcome(client, attempt)
    assert attempt.outcome == Attempt.FAILED, attempt
    assert status(client).state in (NONE, PROMOTED)
    client.put("after the failure")
    return attempt.error


def refusal(client, target):
    """Why it failed. The target must be as it was."""
    before = target[0].client.revision()
    error = failure(client, begin(client, target))
    assert target[0].client.revision() == before
    return error


def granted_ttls(client):
    return {it: client.time_to_live(it).grantedTTL for it in client.leases()}


def light_traffic(members):
    return Traffic(members, in_flight=2, pause_s=0.1)


@contextmanager
def kept_alive(client, lease):
    """Renews it as a client does, which gives up after one TTL of silence."""
    ttl_s, stop, ttls = client.time_to_live(lease).grantedTTL, threading.Event(), []
    stream, renewed = client.stream("Lease.LeaseKeepAlive"), threading.Event()

    def renew():
        while not stop.wait(ttl_s / 5):
            ttls.append(stream.ask(ID=lease).TTL)
            renewed.set()

    def expect():
        while not stop.is_set():
            if not (renewed.wait(ttl_s) or stop.is_set()):
                ttls.append("silence")
            renewed.clear()

    threads = [threading.Thread(target=it) for it in (renew, expect)]
    for thread in threads:
        thread.start()
    try:
        yield ttls
    finally:
        stop.set()
        renewed.set()
        for thread in threads:
            thread.join()
    assert set(ttls) == {ttl_s}


# The ordinary way


@either_target
def test_no_write_fails_or_is_lost(new_cluster, restore, binary):
    ours = new_cluster().start()
    client = ours[0].client
    with Traffic(ours, in_flight=2, pause_s=0.03) as traffic:
        traffic.wait_for_more(10)
        target = restore(client, binary=binary).start()
        attempt = hand_back(client, target)
        traffic.wait_for_more(20)
    assert not traffic.failures
    assert status(client).state == FOLLOWING
    assert attempt.paused_seconds > 0
    assert attempt.final_revision < client.revision()
    traffic.check(target.agreed_contents())
    assert_same(target[0].client, client)


@either_target
@pytest.mark.parametrize("seed", [0, *(pytest.param(it, marks=soak) for it in (1, 2, 3))])
def test_random_revisions_give_the_same_history_and_leases(ours, restore, binary, seed):
    rng = Random(seed)
    write_randomly(ours, rng, 40)
    target = restore(ours, binary=binary)
    write_randomly(ours, rng, 1000 if seed else 200)
    leases = granted_ttls(ours)
    hand_back(ours, target.start())
    assert_same(target[0].client, ours)
    assert granted_ttls(target[0].client) == leases


@soak
def test_it_waits_for_the_target_and_holds_the_history_for_it(ours, restore):
    target = restore(ours)
    attempt = begin(ours, target)
    assert begin(ours, target).tag == attempt.tag
    for value in range(50):
        revision = ours.put("old", str(value)).header.revision
    ours.delete("old")
    ours.compact(revision + 1)
    found = await_status(ours, lambda it: it.problem)
    assert (found.state, target[0].client_url in found.problem) == (FEEDING, True)
    target.start()
    succeeded(ours, attempt)
    assert_same(target[0].client, ours)
    eventually(lambda: not status(ours).problem)


@soak
def test_a_target_that_falls_behind_is_reported_and_keeps_its_leases(new_cluster, restore):
    ours = new_cluster().start()
    client = ours[0].client
    lease = client.grant(3).ID
    client.put("held", lease=lease)

    def delays(chunk):
        time.sleep(0.02 * (b"traffic/" in chunk))

    with kept_alive(client, lease) as renewals:
        target = restore(client)
        with Gate(target, delays) as gate:
            with Traffic(ours, in_flight=4, pause_s=0.03) as traffic:
                traffic.wait_for_more(100)
                attempt = begin(client, gate)
                target.start()
                goal = len(renewals) + 8
                await_status(client, lambda it: "does not catch up" in it.problem)
                eventually(lambda: len(renewals) >= goal)
                assert status(client).lag_revisions > 0
            gate.open()
            succeeded(client, attempt)
            assert target[0].client.kv("held").lease == lease


@soak
def test_a_quiet_watch_is_told_the_revision_at_which_it_can_move(ours, restore):
    watch = ours.watch("quiet", progress_notify=True)
    target = restore(ours)
    attempt = begin(ours, target)
    ours.compact(ours.put_all((f"k{number}", "v") for number in range(20)))
    target.start()
    succeeded(ours, attempt)
    resumed_at = watch.receive().header.revision + 1
    moved = target[0].client.watch("quiet", start_revision=resumed_at)
    revision = ours.put("quiet").header.revision
    assert moved.events(1)[0].kv.mod_revision == watch.events(1)[0].kv.mod_revision == revision


@soak
def test_there_and_back_and_there_again(new_cluster, new_standby, restore):
    first = new_cluster(binary=ETCD).start()
    standby = new_standby(first, 3)
    client = standby.followers()[0].client
    with light_traffic(standby.followers()) as traffic:
        traffic.wait_for_more(20)
        assert promote(client).outcome == Attempt.SUCCEEDED
        assert "fenced by a promotion" in refusal(client, first)
        second = restore(client, 3).start()
        hand_back(client, second)
        traffic.wait_for_more(20)
    # --standby-of still names the first, which the hand-back has replaced.
    for member in standby:
        member.stop()
    standby.start()
    client = standby[0].client
    await_status(client, lambda it: it.state == FOLLOWING and not it.obstacles)
    assert set(status(client).source_endpoints) == {it.client_url for it in second}
    assert promote(client).outcome == Attempt.SUCCEEDED
    assert not traffic.failures
    traffic.check(standby.agreed_contents())
    with pytest.raises(errors.Corrupt):
        second[0].client.put("too late")


@soak
def test_with_mutual_tls(new_cluster, restore, tmp_path):
    pki = Authority(tmp_path / "pki")
    own = pki.issue("standby")
    flags = {"standby-cacert": own.ca, "standby-cert": own.cert, "standby-key": own.key}
    client = new_cluster(pki=pki, flags=flags).start()[0].client
    target = restore(client, pki=pki).start()
    client.put("k", "v")
    hand_back(client, target)
    assert target[0].client.kv("k").value == b"v"


# Users


def signed_in(member, user, password):
    token = member.client.call("Auth.Authenticate", name=user, password=password).token
    return member.connect(metadata=(("token", token),))


def users_and_roles(root):
    users, roles = root.call("Auth.UserList").users, root.call("Auth.RoleList").roles
    return (
        {it: list(root.call("Auth.UserGet", name=it).roles) for it in users},
        {it: list(root.call("Auth.RoleGet", role=it).perm) for it in roles},
    )


def add_user(root, name, role=None, **fields):
    root.call("Auth.UserAdd", name=name, **fields or {"password": f"{name}'s"})
    if role:
        root.call("Auth.UserGrantRole", user=name, role=role)


def allow(root, role, start, kind=Permission.READWRITE):
    root.call(
        "Auth.RoleGrantPermission", name=role, perm=Permission(permType=kind, **prefix(start))
    )


@pytest.fixture
def guarded(new_cluster, tmp_path):
    """A lone petcd that has the user root, and can sign in as such at a target."""
    (password_file := tmp_path / "password").write_text("root's\n")
    flags = {"standby-user": "root", "standby-password-file": password_file, "bcrypt-cost": 4}
    member = new_cluster(flags=flags).start()[0]
    add_user(member.client, "root", "root")
    return member


@soak
@either_target
def test_users_and_a_held_lock_carry_over(guarded, restore, binary):
    root = guarded.client
    # Without a key, a target whose users differ could not be told from somebody else's.
    root.put("k")
    for role in ("app", "gone"):
        root.call("Auth.RoleAdd", name=role)
        allow(root, role, "old/")
    allow(root, "app", "lock", Permission.READ)
    add_user(root, "ann", "gone")
    add_user(root, "leaver", "app")
    add_user(root, "converted", options=UserAddOptions(no_password=True))
    root.call("Auth.AuthEnable")
    root = signed_in(guarded, "root", "root's")
    target = restore(root, binary=binary)

    root.call("Auth.UserChangePassword", name="ann", password="new")
    root.call("Auth.UserGrantRole", user="ann", role="app")
    root.call("Auth.RoleDelete", role="gone")
    root.call("Auth.RoleRevokePermission", role="app", **prefix("old/"))
    allow(root, "app", "lock")
    for name in ("leaver", "converted"):
        root.call("Auth.UserDelete", name=name)
    add_user(root, "converted")
    # These leave no trace but the auth revision, which the target must reach.
    for _ in range(20):
        root.call("Auth.RoleAdd", name="passing")
        root.call("Auth.RoleDelete", role="passing")
    ann, expected = signed_in(guarded, "ann", "new"), users_and_roles(root)
    lease = ann.grant(5).ID
    lock = ann.call("Lock.Lock", name="lock", lease=lease).key
    with kept_alive(ann, lease) as renewals:
        waiting = ann.begin("Lock.Lock", name="lock", lease=ann.grant(600).ID)
        target[0].start()
        hand_back(root, target)
        goal = len(renewals) + 7
        eventually(lambda: len(renewals) >= goal)

    assert users_and_roles(signed_in(target[0], "root", "root's")) == expected
    assert signed_in(target[0], "ann", "new").kv(lock).lease == lease
    signed_in(target[0], "converted", "converted's")
    for name, password in (("ann", "ann's"), ("ann", ""), ("leaver", "leaver's")):
        with pytest.raises(errors.AuthFailed):
            signed_in(target[0], name, password)
    ann.call("Lock.Unlock", key=lock)
    assert waiting().key != lock
    # A client that moves is told at once to sign in again.
    token = guarded.client.call("Auth.Authenticate", name="ann", password="new").token
    with pytest.raises(errors.InvalidAuthToken):
        target[0].connect(metadata=(("token", token),)).get(lock)
    # The standby follows the target's next change, so their auth revisions fit.
    signed_in(target[0], "root", "root's").call("Auth.UserRevokeRole", name="ann", role="app")
    with pytest.raises(errors.PermissionDenied):
        signed_in(guarded, "ann", "new").get(lock)


@soak
@pytest.mark.parametrize("enabled", [True, False])
def test_auth_that_was_switched_after_the_snapshot_is_switched_there(guarded, restore, enabled):
    root = guarded.client
    if not enabled:
        root.call("Auth.AuthEnable")
        root = signed_in(guarded, "root", "root's")
    target = restore(root)
    target[0].start()
    root.call("Auth.AuthEnable" if enabled else "Auth.AuthDisable")
    hand_back(signed_in(guarded, "root", "root's") if enabled else guarded.client, target)
    there = signed_in(target[0], "root", "root's") if enabled else target[0].client
    assert there.call("Auth.AuthStatus").enabled == enabled


# Limits


@soak
@either_target
def test_long_revisions_fit_the_default_limits(new_cluster, restore, binary):
    client = new_cluster(flags={"max-txn-ops": 10_000}).start()[0].client
    target = restore(client, binary=binary).start()
    lease = client.grant(600).ID
    # The keys of the lease lie between others, and take 2 MB, so no Txn could delete them.
    name = "mass/{:05}".format
    for start in range(0, 8000, 2000):
        puts = (
            put_op(name(n) + "." * 500, lease=lease * (n % 2)) for n in range(start, start + 2000)
        )
        client.txn(success=list(puts))
    client.revoke(lease)
    client.txn(
        success=[
            delete_op(name(10), range_end=name(3000)),
            put_op(name(3001)),
            delete_op(name(3002), range_end=name(9999)),
        ]
    )
    client.txn(success=[put_op(f"small/{number}") for number in range(5000)])
    client.delete(**prefix("small/"))
    client.put("big", bytes(1_500_000))
    hand_back(client, target)
    assert_same(target[0].client, client)


@soak
@pytest.mark.parametrize(
    ("flag", "low", "high"),
    [
        ("max-request-bytes", 1_572_864, 5_000_000),
        ("max-request-bytes", 2_900_000, 5_000_000),
        ("max-txn-ops", 10, 128),
        ("quota-backend-bytes", 1_000_000, 100_000_000),
    ],
)
def test_a_limit_of_the_target_is_named_and_can_be_raised(new_cluster, restore, flag, low, high):
    client = new_cluster(flags={"max-request-bytes": 4_000_000}).start()[0].client
    target = restore(client, flags={"max-request-bytes": 5_000_000, flag: low}).start()
    client.txn(success=[put_op(f"k{number}") for number in range(20)])
    client.put("big", bytes(3_000_000))
    assert f"Raise its --{flag}" in failure(client, begin(client, target))
    for member_id, kind in target[0].client.alarms():
        target[0].client.call(
            "Maintenance.Alarm", action="DEACTIVATE", memberID=member_id, alarm=kind
        )
    target[0].stop()
    target[0].flags[flag] = high
    hand_back(client, target.start())
    assert_same(target[0].client, client)


@soak
def test_history_that_was_compacted_before_the_start_is_missed(ours, restore):
    target = restore(ours).start()
    ours.compact(ours.put("old", "newer").header.revision)
    assert "has compacted its history up to 3" in refusal(ours, target)


@soak
def test_it_gives_up_the_history_before_that_fills_the_quota(new_cluster, restore):
    client = new_cluster(flags={"quota-backend-bytes": 10_000_000}).start()[0].client
    attempt = begin(client, restore(client))
    for _ in range(46):
        client.compact(client.put("k", bytes(200_000)).header.revision)
    assert "--quota-backend-bytes" in failure(client, attempt)
    eventually(lambda: client.status().dbSizeInUse < 1_000_000)


@soak
def test_it_gives_up_on_a_target_that_never_comes(new_cluster, restore, tmp_path):
    constants = {"standby.hand_back.attempt._PATIENCE_S": 1}
    binary = probed_binary(tmp_path, memory_bytes=1 << 30, constants=constants)
    client = new_cluster(binary=binary).start()[0].client
    assert "could not be fed for 1s" in failure(client, begin(client, restore(client)))


# Wrong targets


def test_bad_endpoints_are_refused_at_once(server):
    for urls, cause in (
        ([], "name the client URLs"),
        (["localhost:1"], "URL scheme must be"),
        (["http://0.0.0.0:1"], "does not name a host and a port"),
        ([server.client_url], "this member's own client URL"),
    ):
        with pytest.raises(errors.EtcdError, match=cause):
            begin(server.client, urls)
    assert status(server.client).state == NONE


@soak
def test_auth_without_credentials_for_the_target_is_refused_at_once(new_cluster):
    member = new_cluster().start()[0]
    add_user(member.client, "root", "root")
    member.client.call("Auth.AuthEnable")
    with pytest.raises(errors.EtcdError, match="--standby-user"):
        begin(signed_in(member, "root", "root's"), new_cluster())


@soak
def test_this_cluster_itself_is_refused(new_cluster):
    cluster = new_cluster().start()
    with Gate(cluster, lambda chunk: False) as alias:
        assert "this cluster itself" in failure(cluster[0].client, begin(cluster[0].client, alias))


@soak
def test_a_standby_is_refused(new_cluster, new_standby):
    cluster = new_cluster().start()
    client = cluster[0].client
    assert "is a standby" in failure(client, begin(client, new_standby(cluster)))


@soak
@pytest.mark.parametrize("name", ["root", "stranger"])
def test_an_empty_etcd_with_users_of_its_own_is_refused(guarded, new_cluster, name):
    target = new_cluster(binary=ETCD, flags={"bcrypt-cost": 4}).start()
    add_user(target[0].client, name, password="its own")
    before = target[0].client.call("Auth.AuthStatus").authRevision

    assert f"has a user {name!r} of its own" in refusal(guarded.client, target)

    assert target[0].client.call("Auth.AuthStatus").authRevision == before


@soak
def test_a_target_with_an_alarm_is_refused(ours, restore):
    target = restore(ours).start()
    target[0].client.call("Maintenance.Alarm", action="ACTIVATE", memberID=1, alarm=pb.NOSPACE)
    assert "has alarms: NOSPACE" in refusal(ours, target)


@soak
@pytest.mark.parametrize("bump", [2, 1000])
def test_a_bumped_target_is_refused(ours, restore, bump):
    target = restore(ours, more=(f"--bump-revision={bump}", "--mark-compacted")).start()
    ours.put_all((f"k{number}", "v") for number in range(5))
    assert "--bump-revision=0" in refusal(ours, target)


@soak
@pytest.mark.parametrize("own_write", ["put", "delete"])
def test_a_target_that_took_a_write_is_refused(ours, restore, own_write):
    target = restore(ours).start()
    ours.put("new")
    getattr(ours, own_write)("new")
    target[0].client.put_all([("stray", ""), ("another", "")])
    assert "revision 4 is not this cluster's" in refusal(ours, target)


@soak
def test_a_target_whose_earlier_history_differs_is_refused(ours, restore):
    target = restore(ours).start()
    for client, key in ((ours, "here"), (target[0].client, "there")):
        client.put(key)
        client.put("same")
    ours.put("later")
    assert "has the hash" in refusal(ours, target)


@soak
def test_a_target_that_let_a_lease_expire_is_refused(ours, restore):
    lease = ours.grant(3).ID
    ours.put("held", lease=lease)
    with kept_alive(ours, lease):
        target = restore(ours).start()
        ours.put("new")
        eventually(lambda: not target[0].client.kv("held"))
    assert "let a lease expire" in refusal(ours, target)


@soak
def test_a_skip_of_our_revision_is_passed_only_by_a_later_snapshot(new_cluster, restore, ours):
    early = restore(ours).start()
    client = restore(ours, binary=SERVER, more=()).start()[0].client
    assert "revision has jumped" in outcome(client, begin(client, early)).error
    late = restore(client).start()
    client.put("k")
    hand_back(client, late)
    assert late[0].client.kv("k") == client.kv("k")


# Faults in each state


@contextmanager
def stopped_in(state, client, target):
    """Begins a hand-back, and yields it and its gate once it is stuck in that state."""
    client.grant(600, ID=MARKED_LEASE)
    client.put("marked key")

    def closes(chunk):
        if state == FEEDING:
            return b"marked key" in chunk
        return varint(MARKED_LEASE) in chunk and status(client).state == HANDING_BACK

    with Gate(target, closes) as gate:
        attempt = begin(client, gate)
        gate.await_closed()
        assert status(client).state == state
        yield attempt, gate


in_each_state = pytest.mark.parametrize(
    "state", [FEEDING, HANDING_BACK], ids=["feeding", "handing_back"]
)


@soak
@in_each_state
def test_after_an_abort_writes_go_on_here_and_it_can_be_repeated(new_cluster, restore, state):
    ours = new_cluster().start()
    client = ours[0].client
    target = restore(client).start()
    with light_traffic(ours) as traffic:
        with stopped_in(state, client, target) as (attempt, _):
            held = client.begin("KV.Put", key="held")
            client.call("Standby.Abort")
            assert "on request" in failure(client, attempt)
            assert held().header.revision == client.kv("held").mod_revision
        traffic.wait_for_more(10)
        hand_back(client, target)
    assert not traffic.failures
    traffic.check(target.agreed_contents())


@soak
def test_a_target_that_hangs_in_the_pause_costs_no_write_and_no_lease(ours, restore):
    target = restore(ours).start()
    lease = ours.grant(3).ID
    ours.put("locked", lease=lease)
    with kept_alive(ours, lease), stopped_in(HANDING_BACK, ours, target) as (attempt, _):
        held = ours.begin("KV.Put", key="held")
        assert "writes were held for 5s" in failure(ours, attempt)
        assert held().header.revision == ours.kv("held").mod_revision
        assert ours.kv("locked")


@soak
@in_each_state
def test_a_write_at_the_target_meanwhile_aborts_it(ours, restore, state):
    target = restore(ours).start()
    with stopped_in(state, ours, target) as (attempt, gate):
        target[0].client.put("stray")
        gate.open()
        assert "is not this cluster's" in failure(ours, attempt)


@soak
@in_each_state
@pytest.mark.parametrize("side", ["ours", "target"])
def test_it_outlasts_the_death_of_a_leader(new_cluster, restore, state, side):
    ours = new_cluster(3).start()
    survivors = ours.followers()
    client = survivors[0].client
    target = restore(client, 3, flags={"election-timeout": 500}).start()
    victim = (ours if side == "ours" else target).leader()
    with stopped_in(state, client, target) as (attempt, gate), light_traffic(survivors) as traffic:
        victim.kill()
        gate.open()
        succeeded(client, attempt)
        traffic.wait_for_more(20)
    traffic.check(target.agreed_contents())
    # A write that was on its way to a leader which died has no answer, as in any cluster.
    assert side == "ours" or not traffic.failures
