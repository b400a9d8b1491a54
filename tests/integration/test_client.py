"""petcd.client against real members."""

import asyncio

import pytest

from petcd.api import errors
from petcd.api.errors import Code
from petcd.api.pb import rpc_pb2 as pb
from petcd.client.client import Client
from tests.harness.expect import refused
from tests.harness.messages import compare, get_op, put_op
from tests.harness.waiting import PATIENCE_S, eventually


@pytest.fixture
def run():
    """Runs a coroutine. All of a test's share one loop, as a channel needs."""
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def connect(run):
    clients = []

    async def make(url, timeout_s):
        clients.append(Client(url, timeout_s=timeout_s))
        return clients[-1]

    yield lambda member, timeout_s=PATIENCE_S: run(make(member.client_url, timeout_s))
    for client in clients:
        run(client.close())


@pytest.mark.usefixtures("client")
def test_keys(server, connect, run):
    client = connect(server)
    first = run(client.put(b"a", b"1")).header.revision
    assert run(client.put(b"a", b"2", prev_kv=True)).prev_kv.value == b"1"
    assert run(client.range(b"a", revision=first)).kvs[0].value == b"1"
    assert not run(
        client.txn([compare("a", "version", "==", 0)], [get_op("a")], [put_op("b")])
    ).succeeded
    assert run(client.range(b"a", b"c", limit=1)).more
    assert run(client.delete(b"a", b"c")).deleted == 2
    run(client.compact(first + 1))
    with refused(errors.Compacted):
        run(client.range(b"a", revision=first))


@pytest.mark.usefixtures("client")
def test_a_response_may_exceed_grpcs_default_limit(server, connect, run):
    server.client.put_all((f"k{n}", bytes(2**20)) for n in range(6))
    assert len(run(connect(server).range(b"k", b"l")).kvs) == 6


def test_alarms(server, connect, run):
    client = connect(server)
    server.client.call("Maintenance.Alarm", action="ACTIVATE", memberID=server.id, alarm="NOSPACE")
    listed = run(client.alarm_list()).alarms
    run(client.alarm_disarm(server.id, pb.NOSPACE))
    assert [alarm.memberID for alarm in listed] == [server.id]
    assert not run(client.alarm_list()).alarms


def test_membership(new_cluster, connect, run):
    cluster = new_cluster().start()
    client, first, second = connect(cluster[0]), cluster.new_member(), cluster.new_member()
    added = run(client.member_add([first.peer_url], learner=True)).member
    assert added in run(client.member_list()).members
    assert added.isLearner
    with refused(errors.LearnerNotReady):
        run(client.member_promote(added.ID))
    assert len(run(client.member_remove(added.ID)).members) == 1
    updated = run(client.member_update(cluster[0].id, [second.peer_url]))
    assert [member.peerURLs for member in updated.members] == [[second.peer_url]]


def test_move_leader(trio, connect, run):
    client, target = connect(trio.leader()), trio.followers()[0]
    run(client.move_leader(target.id))
    assert run(client.status()).leader == target.id


def test_a_silent_member_costs_one_deadline(trio, connect, run):
    silent = trio.followers()[0]
    silent.pause()
    with refused(Code.DEADLINE_EXCEEDED):
        run(connect(silent, timeout_s=0.2).status())


def test_a_client_outlasts_its_members_restart(trio, connect, run):
    member = trio.followers()[0]
    client = connect(member)
    run(client.status())
    member.kill()
    with refused(Code.UNAVAILABLE):
        run(client.status())
    member.start()
    assert (
        eventually(lambda: run(client.status()), despite=errors.Status).header.member_id
        == member.id
    )


def test_a_proxy_in_the_environment_is_ignored(server, new_cluster, connect, run, monkeypatch):
    nobody_listens = new_cluster()[0].client_url
    for name in ("grpc_proxy", "https_proxy", "http_proxy"):
        monkeypatch.setenv(name, nobody_listens)
    for name in ("no_grpc_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert run(connect(server).status()).leader == server.id
