"""Cases that random runs reach too seldom, step by step."""

import pytest

from petcd.api import errors
from petcd.api.methods import METHODS
from petcd.api.pb import rpc_pb2 as pb
from petcd.api.pb import standby_pb2
from petcd.api.pb.standby_pb2 import FENCING, FOLLOWING, HOLDING, PROMOTED
from petcd.standby.context import Context
from petcd.standby.duty import Duty
from tests.simulation.calls import Call
from tests.simulation.clients import ROOT
from tests.simulation.edits import Edit, edited
from tests.simulation.standby import links
from tests.simulation.standby.pair import Pair
from tests.simulation.standby.recovery import difference
from tests.simulation.traffic import auth

PUT = pb.PutRequest(key=b"k")


def following(sizes=(1, 1), **settings):
    pair = Pair(1, sizes, heartbeat_interval_s=0.2, **settings)
    if settings.get("client_cert_auth"):
        auth.enable(pair.primary)
    pair.primary.await_leader().call("KV.Put", PUT, **ROOT)
    await_same(pair)
    return pair


def until(pair, condition):
    assert pair.clock.run(30, until=condition)


def await_same(pair):
    source, standby = pair.primary.await_leader(), pair.secondary.await_leader()
    for _ in range(100):
        pair.clock.run(0.1)
        if pair.secondary.state == FOLLOWING and not difference(source, standby):
            return
    raise AssertionError(f"the standby has other {difference(source, standby)}")


def promote(pair, up_to=PROMOTED):
    standby = pair.secondary
    Call(standby.leader(), "Standby.Promote", standby_pb2.PromoteRequest(), **ROOT)
    until(pair, lambda: standby.state == up_to)


def swap_roles(pair):
    pair.secondary.follow(pair.primary)
    for host in pair.secondary.running():
        host.kill()
        host.start()
    await_same(pair)


def test_a_physical_compaction_that_the_standby_cannot_make_yet_does_not_hang(monkeypatch):
    async def refuse(*_):
        raise errors.NoLeader

    pair = following()
    monkeypatch.setattr(Context, "propose", refuse)
    with pytest.raises(errors.Timeout):
        pair.secondary.leader().call("KV.Compact", pb.CompactionRequest(revision=2, physical=True))
    assert pair.primary.leader().node.machine.store.compacted == 2


def test_a_promoted_cluster_spends_nothing_on_the_duties_of_a_standby(monkeypatch):
    pair = following()
    promote(pair)
    monkeypatch.setattr(Duty, "assign", lambda duty, _: pytest.fail(f"{duty.name} was asked"))
    pair.primary.leader().call("KV.Put", PUT)
    pair.clock.run(1)


def test_an_old_primary_drops_a_role_that_was_added_behind_its_fence():
    pair = following()
    promote(pair)
    old = pair.secondary.leader()
    old.call("Auth.RoleAdd", pb.AuthRoleAddRequest(name="late"))
    swap_roles(pair)
    assert not old.call("Auth.RoleList", pb.AuthRoleListRequest()).roles


def test_a_fence_that_comes_after_the_roles_were_swapped_does_not_stop_the_way_back():
    pair = following()
    promote(pair)
    old = pair.secondary.leader()
    (tag,) = old.node.machine.standby.fenced_by
    late = pb.AlarmRequest(action="ACTIVATE", memberID=tag, alarm="CORRUPT")
    swap_roles(pair)
    for _ in ("as a standby", "once it is promoted"):
        with pytest.raises(errors.EtcdError, match="nothing to fence"):
            old.call("Maintenance.Alarm", late)
        if pair.secondary.leader() is old:
            promote(pair)
    old.call("KV.Put", PUT)


def test_nor_does_one_that_comes_after_they_were_swapped_again_and_again():
    pair = following()
    promote(pair)
    old = pair.secondary.leader()
    (tag,) = old.node.machine.standby.fenced_by
    for _ in range(3):
        swap_roles(pair)
        promote(pair)
    with pytest.raises(errors.EtcdError, match="nothing to fence"):
        pair.primary.leader().call(
            "Maintenance.Alarm", pb.AlarmRequest(action="ACTIVATE", memberID=tag, alarm="CORRUPT")
        )


def test_a_token_for_an_old_password_ends_when_the_new_one_is_copied():
    pair = following(client_cert_auth=True)
    source, standby = pair.primary.leader(), pair.secondary.leader()
    change = pb.AuthUserChangePasswordRequest(name="tenant", hashedPassword=auth.hashed(1))
    source.call("Auth.UserChangePassword", change, **ROOT)
    until(pair, lambda: not standby.node.machine.standby.has_passwords)
    pair.links.cuts.append({source.id})
    sign_in = pb.AuthenticateRequest(name="tenant", password="0")
    pair.clock.run(15)
    token = standby.call("Auth.Authenticate", sign_in).token.encode()
    pair.links.cuts.clear()
    await_same(pair)
    with pytest.raises(errors.InvalidAuthToken):
        standby.call("KV.Put", pb.PutRequest(key=auth.KEY), metadata={b"token": token})


@pytest.mark.parametrize("state", [HOLDING, FENCING])
def test_force_is_refused_during_a_promotion_whose_source_answers(state):
    pair = following()
    standby = pair.secondary.leader()
    pair.links.delay_s = 0.05
    promote(pair, up_to=state)
    with pytest.raises(errors.EtcdError, match="the source answers"):
        standby.call("Standby.Promote", standby_pb2.PromoteRequest(force=True))


def test_a_relayed_compaction_gets_the_sources_answer_though_the_standby_lags():
    pair = following()
    source, standby = pair.primary.leader(), pair.secondary.leader()
    # The standby's leader takes no revisions while its disk is nearly full.
    standby.disk.free_bytes = lambda: 0
    call = Call(standby, "KV.Compact", pb.CompactionRequest(revision=3))
    until(pair, lambda: standby.standby.relayed_writes)
    pair.links.cuts.append({source.id})
    source.call("KV.Put", PUT)
    pair.links.cuts.clear()
    until(pair, lambda: call.ended)
    assert (call.error, source.node.machine.store.compacted) == (None, 3)


def test_a_promotion_outlasts_a_source_that_stalls_while_it_is_hashed():
    pair = following()
    source, standby = pair.primary.leader(), pair.secondary
    path = METHODS["Maintenance.HashKV"].path.encode()
    hash_kv = source.routes.unary[path]

    def stalling(call, request):
        source.runtime.paused_until_s = pair.clock.now_s + 3
        source.runtime.soon(lambda: hash_kv(call, request))

    source.routes.unary[path] = stalling
    standby.leader().call("Standby.Promote", standby_pb2.PromoteRequest())
    until(pair, lambda: not standby.leader().node.machine.standby.running)
    assert standby.state == PROMOTED, standby.leader().node.machine.standby.record.attempt.error


def promote_behind_the_leaders_back(pair):
    """Returns the old leader, which reaches the fenced source and believes that it leads."""
    old = pair.secondary.leader()
    old.runtime.paused_until_s = pair.clock.now_s + 8
    pair.secondary.isolate(old)
    until(pair, lambda: pair.secondary.leader() is not old)
    promote(pair)
    assert not old.runtime.awake
    return old


def a_renewal_at_a_deposed_leader_holds():
    pair = following((1, 3))
    source = pair.primary.leader()
    lease = source.call("Lease.LeaseGrant", pb.LeaseGrantRequest(TTL=20)).ID
    old = promote_behind_the_leaders_back(pair)
    pair.clock.run(old.runtime.paused_until_s - pair.clock.now_s - 0.01)
    renewal = Call(old, "Lease.LeaseKeepAlive", pb.LeaseKeepAliveRequest(ID=lease))
    pair.clock.run(18)
    left = pair.primary.leader().call("Lease.LeaseTimeToLive", pb.LeaseTimeToLiveRequest(ID=lease))
    return not renewal.responses or left.TTL >= 0


def a_read_at_a_deposed_leader_is_current():
    pair = following((1, 3))
    old = promote_behind_the_leaders_back(pair)
    written = pair.primary.leader().call("KV.Put", PUT).header.revision
    read = Call(old, "KV.Range", pb.RangeRequest(key=PUT.key))
    until(pair, lambda: read.ended)
    return all(it.header.revision >= written for it in read.responses)


@pytest.mark.parametrize(
    ("holds", "bug"),
    [
        (
            a_renewal_at_a_deposed_leader_holds,
            Edit("standby.renewals:_relay", "await context.linearize()", "pass"),
        ),
        (
            a_read_at_a_deposed_leader_is_current,
            Edit(
                "services.rpc.kv:KVService.range",
                "self._read_index.submit(self._serve_range, call, request)",
                "self._serve_range(call, request)",
            ),
        ),
    ],
    ids=["renewal", "read"],
)
def test_a_fenced_source_answers_so_only_a_read_index_tells_of_the_promotion(holds, bug):
    assert holds()
    with edited([bug]):
        assert not holds()


def test_force_is_refused_at_a_member_that_alone_cannot_reach_the_source():
    pair = following(sizes=(1, 3))
    leader = pair.secondary.leader()
    cut_off = next(it for it in pair.secondary.running() if it is not leader)
    pair.links.cuts.append({cut_off.id})
    with pytest.raises(errors.EtcdError, match="the source answers"):
        cut_off.call("Standby.Promote", standby_pb2.PromoteRequest(force=True))


def test_a_standby_gives_no_snapshot_with_passwords_that_it_is_about_to_replace():
    pair = following(client_cert_auth=True)
    source, standby = pair.primary.leader(), pair.secondary.leader()

    def snapshot_error():
        call = Call(standby, "Maintenance.Snapshot", pb.SnapshotRequest(), **ROOT)
        until(pair, lambda: call.ended)
        return call.error

    change = pb.AuthUserChangePasswordRequest(name="tenant", hashedPassword=auth.hashed(1))
    source.call("Auth.UserChangePassword", change, **ROOT)
    until(pair, lambda: not standby.node.machine.standby.has_passwords)
    assert "still copying" in str(snapshot_error())
    # Without the source they will not come, and a backup with old passwords is better than none.
    pair.links.cuts.append({source.id})
    pair.clock.run(15)
    assert not standby.node.machine.standby.has_passwords
    assert not snapshot_error()


def test_an_answer_of_the_source_that_cannot_be_read_fails_only_its_call(monkeypatch):
    pair = following()
    standby, send = pair.secondary.leader(), links._ServedCall.send
    lease = standby.call("Lease.LeaseGrant", pb.LeaseGrantRequest(TTL=600)).ID
    requests = {
        "KV.Put": PUT,
        "Lease.LeaseLeases": pb.LeaseLeasesRequest(),
        "Lease.LeaseTimeToLive": pb.LeaseTimeToLiveRequest(ID=lease),
    }
    with monkeypatch.context() as patch:
        patch.setattr(
            links._ServedCall, "send", lambda it, m: send(it, b"\xff" if it.name in requests else m)
        )
        for name, request in requests.items():
            with pytest.raises(errors.EtcdError):
                standby.call(name, request)
    standby.call("KV.Put", PUT)
