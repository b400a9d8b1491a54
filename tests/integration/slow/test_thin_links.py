"""Members that are far apart, with little bandwidth between them."""

import os
from contextlib import closing

import pytest

from tests.harness.waiting import eventually
from tests.integration.robustness.relays import DISTANT, Line, Relays

_MB = 10**6


@pytest.fixture
def apart(new_cluster):
    """`apart(line, size)` gives a started cluster whose links are such lines, and their relays."""
    with closing(Relays()) as relays:

        def start(line, size):
            relays.line = line
            return relays.lead_to_all(new_cluster(size)).start(), relays

        yield start


def test_a_follower_that_is_behind_is_sent_what_it_lacks_once(apart):
    cluster, relays = apart(DISTANT, 3)
    leader, behind = cluster.leader(), cluster.followers()[0]
    behind.kill()
    leader.client.put_all((f"{number}", os.urandom(_MB // 2)) for number in range(10))
    # A new leader does not know where the follower's log ends.
    (other,) = cluster.followers()
    leader.client.call("Maintenance.MoveLeader", targetID=other.id)
    before_bytes = relays.carried_bytes[behind.name]
    assert behind.start().wait_ready().client.revision() == 11
    assert 5 * _MB < relays.carried_bytes[behind.name] - before_bytes < 5.1 * _MB


def test_a_linearizable_read_overtakes_a_large_write(apart):
    cluster, relays = apart(Line(0.01, _MB / 20), 2)
    leader, (follower,) = cluster.leader(), cluster.followers()
    before_bytes = relays.carried_bytes[follower.name]
    leader.client.begin("KV.Put", key="large", value=os.urandom(_MB))
    eventually(lambda: relays.carried_bytes[follower.name] > before_bytes + _MB / 100)
    for member in cluster:
        assert member.client.revision() == 1
    assert relays.carried_bytes[follower.name] < before_bytes + _MB


@pytest.mark.soak
def test_a_link_is_kept_although_its_pings_wait_behind_entries(apart):
    cluster, relays = apart(Line(0.07, _MB / 2), 2)
    leader, (follower,) = cluster.leader(), cluster.followers()
    term = leader.client.status().raftTerm
    # grpcio cancels a call that nothing refers to, perhaps before it has been sent.
    calls = [leader.client.begin("KV.Put", key=f"{n}", value=os.urandom(_MB)) for n in range(10)]
    eventually(lambda: follower.client.status().header.revision == 1 + len(calls), timeout_s=60)
    assert not leader.logged("peer became inactive")
    assert leader.client.status().raftTerm == term
    assert relays.carried_bytes[follower.name] < 11 * _MB
