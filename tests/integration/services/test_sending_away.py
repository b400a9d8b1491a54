"""A member that cannot serve sends its clients away, and still serves a person on call."""

import http.client
from contextlib import closing, contextmanager

import pytest

from petcd.api import errors
from petcd.api.errors import Code
from tests.harness.balancer import Balancer
from tests.harness.client import HAS_LEADER, Client
from tests.harness.etcdctl import Etcdctl
from tests.harness.expect import refused
from tests.harness.waiting import eventually
from tests.integration.robustness.relays import OWN_ADDRESSES, Relays

GO_CLIENT = (("client-api-version", "3.6"),)


def connected_to(client):
    """Status is served without a quorum, so it brings no GOAWAY of its own."""
    return client.status().header.member_id


def sends_away(member):
    return len(member.logged("sending clients away")) > len(member.logged("serving clients again"))


@pytest.fixture(scope="module")
def relays():
    with closing(Relays()) as relays:
        yield relays


@pytest.fixture(scope="module")
def cluster(module_cluster, relays):
    return relays.lead_to_all(module_cluster(3, flags=OWN_ADDRESSES)).start()


@pytest.fixture
def cut_off(relays):
    @contextmanager
    def cut_off(member):
        with relays.cut_off(member):
            eventually(lambda: sends_away(member))
            yield
        eventually(lambda: not sends_away(member))

    return cut_off


def test_clients_of_a_leader_that_lost_its_quorum_move_although_they_reach_it_again(
    cluster, cut_off
):
    leader, (other, _) = cluster.leader(), cluster.followers()
    with (
        Balancer([leader]) as for_etcdctl,
        Balancer([leader, other]) as for_grpcio,
        Client(for_grpcio.client_url) as client,
        Etcdctl(for_etcdctl).popen("watch", "moved") as watch,
    ):
        try:
            assert connected_to(client) == leader.id
            eventually(lambda: "watcher_total 1" in leader.http("/metrics")[1])
            for_etcdctl.lead_to([other])
            with cut_off(leader):
                eventually(lambda: connected_to(client) == other.id)
                assert client.put("moved", "once").header.member_id == other.id
                assert [watch.stdout.readline() for _ in "123"] == ["PUT\n", "moved\n", "once\n"]

                for_etcdctl.lead_to([leader, leader, other])
                Etcdctl(for_etcdctl)("put", "moved", "twice")
                assert for_etcdctl.chosen[-3:] == [leader, leader, other]
                assert client.kv("moved").version == 2
        finally:
            watch.kill()
    assert not other.logged("sending clients away"), "an election sent clients away"


def test_a_person_is_served_by_a_follower_that_is_cut_off(cluster, cut_off, tmp_path):
    follower, leader = cluster.followers()[0], cluster.leader()
    follower.client.put("k", "v")
    etcdctl = Etcdctl(follower)
    with cut_off(follower):
        assert etcdctl("get", "k", "--consistency=s") == "k\nv\n"
        assert etcdctl.json("endpoint", "status")[0]["Status"]["errors"] == [
            errors.NoLeader.message
        ]
        assert len(follower.client.members(linearizable=False)) == 3
        etcdctl("endpoint", "hashkv")
        etcdctl("snapshot", "save", tmp_path / "snapshot.db")
        assert "etcd_server_has_leader 0" in follower.http("/metrics")[1]
        assert "it has no leader" in etcdctl.attempt("get", "k", "--command-timeout=2s").stderr
        assert errors.NoLeader.message in etcdctl.attempt("watch", "k").stderr

        with closing(http.client.HTTPConnection(follower.client_url[len("http://") :])) as web:
            web.request("GET", "/version")
            assert web.getresponse().headers["Connection"] == "close"

        # With every endpoint listed, the writes that draw this member are repeated elsewhere.
        for _ in range(4):
            Etcdctl(follower, leader)("put", "counted", "")
        assert leader.client.kv("counted").version == 4

        patient = follower.connect().watch("k")
        resuming = follower.connect(metadata=GO_CLIENT).watch("k", start_revision=1)
        assert resuming.events(1)[0].kv.value == b"v"
        with refused(Code.UNAVAILABLE):
            resuming.receive()
        leader.client.put("k", "later")
    assert patient.events(1)[0].kv.value == b"later"


@pytest.mark.soak
def test_a_streamed_list_that_comes_to_a_member_that_is_cut_off_moves_its_client(cluster, cut_off):
    follower, leader = cluster.followers()[0], cluster.leader()
    with (
        cut_off(follower),
        Balancer([follower, leader]) as balancer,
        Client(balancer.client_url, metadata=HAS_LEADER) as client,
    ):
        with refused(errors.NoLeader):
            client.stream("KV.RangeStream", key="k").receive()
        eventually(lambda: connected_to(client) == leader.id)


def test_a_corrupt_member_sends_clients_away_and_lets_its_alarm_be_disarmed(cluster):
    corrupt, sound = cluster.followers()
    with Balancer([corrupt, sound]) as balancer, Client(balancer.client_url) as client:
        assert connected_to(client) == corrupt.id
        watch = corrupt.connect(metadata=HAS_LEADER).watch("k")
        sound.client.call(
            "Maintenance.Alarm", action="ACTIVATE", memberID=corrupt.id, alarm="CORRUPT"
        )
        with refused(Code.UNAVAILABLE):
            watch.receive()
        eventually(lambda: connected_to(client) == sound.id)
        assert client.get("k").header.member_id == sound.id
    assert not sends_away(sound)
    assert errors.Corrupt.message in Etcdctl(corrupt).attempt("put", "k", "v").stderr
    Etcdctl(corrupt)("alarm", "disarm")
    eventually(lambda: not sends_away(corrupt))
