"""A disk that hangs stops no heartbeat, so the member still looks well to its peers."""

import asyncio
import threading

import pytest

from petcd.api.errors import Code
from petcd.client.transport.connection import Connection
from petcd_operator.cluster.members import try_commit
from tests.harness.balancer import Balancer
from tests.harness.client import HAS_LEADER, Client
from tests.harness.expect import refused
from tests.harness.waiting import eventually


@pytest.mark.soak
def test_a_member_sends_its_clients_away_until_the_disk_answers(new_cluster, drive):
    cluster = new_cluster(3)
    hung, sound, _ = cluster
    hung.flags["data-dir"] = hung.data_dir = drive.root / hung.name
    hung.start(env=drive.environment)
    cluster.start()
    answers = threading.Event()
    with Balancer([hung, sound]) as balancer, Client(balancer.client_url) as client:
        assert client.get("k").header.member_id == hung.id
        watch = hung.connect(metadata=HAS_LEADER).watch("k")
        drive.before_sync = lambda path: not answers.wait()
        try:
            sound.client.put("k", "v")
            with refused(Code.UNAVAILABLE):
                watch.receive()
            # The GOAWAY comes on another connection than the end of the watch, so it may be later.
            eventually(lambda: client.status().header.member_id == sound.id)
            assert client.get("k").header.member_id == sound.id
        finally:
            answers.set()
    eventually(lambda: hung.logged("serving clients again"))
    assert hung.client.kv("k").value == b"v"


@pytest.mark.soak
def test_the_operator_sees_that_a_leader_cannot_commit_and_adds_no_revision(new_cluster, drive):
    member = new_cluster()[0]
    member.flags["data-dir"] = member.data_dir = drive.root / member.name
    revision = member.start(env=drive.environment).wait_ready().client.revision()

    async def commit_error():
        async with Connection(member.client_url) as leader:
            return await try_commit(leader)

    assert asyncio.run(commit_error()) == ""
    answers = threading.Event()
    drive.before_sync = lambda path: not answers.wait()
    try:
        assert "timed out" in asyncio.run(commit_error())
        assert member.client.revision() == revision
    finally:
        answers.set()
