"""The network is a stand-in here. tests/e2e/nodes loses real nodes."""

import asyncio
import contextlib
import socket

import pytest
from aiohttp import web

from petcd_operator import names
from petcd_operator.runtime import reachability
from petcd_operator.runtime.reachability import Reachability
from tests.unit.operator.kube.server import NAMESPACE, serving, status, until


class Members:
    def __init__(self, server, follower):
        self.server = server
        self.marked = []
        self._follower = follower
        self._faults = {}
        self._ends = []
        self._attempts = 0

    def announce(self, name, ready="True", gone=False):
        labels = {names.CLUSTER_LABEL: "e"}
        metadata = {"name": name, "namespace": NAMESPACE, "labels": labels, "resourceVersion": "7"}
        state = {"podIP": name, "conditions": [{"type": "Ready", "status": ready}]}
        self._follower.pod_changed({"metadata": metadata, "status": state}, gone=gone)

    def fail(self, **faults):
        self._faults = {name.replace("_", "-"): fault for name, fault in faults.items()}
        self.hang_up()

    def hang_up(self):
        while self._ends:
            self._ends.pop().close()

    async def connect(self, address):
        self._attempts += 1
        if address in self._faults:
            raise self._faults[address]
        ours, theirs = socket.socketpair()
        self._ends.append(theirs)
        ours.setblocking(False)
        return ours

    async def patched(self, request):
        patch = await request.json()
        (condition,) = patch["status"]["conditions"]
        assert (condition["type"], condition["status"]) == ("Ready", "False")
        assert patch["metadata"] == {"resourceVersion": "7"}
        self.marked.append(request.path.partition("/pods/")[2])
        return web.json_response({})

    async def after_many_attempts(self):
        goal = self._attempts + 60
        await until(lambda: self._attempts > goal)
        return self.marked


@contextlib.asynccontextmanager
async def three_members(monkeypatch, **spec):
    async with serving() as (server, api):
        follower = Reachability(api)
        members = Members(server, follower)
        server.put("etcdclusters", "e", spec=spec)
        server.intercept = lambda r: members.patched(r) if r.method == "PATCH" else None
        monkeypatch.setattr(reachability, "PAUSE_S", 0.001)
        monkeypatch.setattr(reachability, "_connect", members.connect)
        monkeypatch.setattr(
            reachability, "_until_broken", lambda c: asyncio.get_running_loop().sock_recv(c, 1)
        )
        for name in ("e-0", "e-1", "e-2"):
            members.announce(name)
        try:
            yield members
        finally:
            await follower.stop()
            members.hang_up()


async def test_a_silent_member_is_marked_once_for_each_silence(monkeypatch):
    async with three_members(monkeypatch) as members:
        members.fail(e_1=TimeoutError)
        assert await members.after_many_attempts() == ["e-1/status"]
        members.fail()
        await until(lambda: len(members._ends) >= 3)
        members.fail(e_1=TimeoutError)
        assert await members.after_many_attempts() == ["e-1/status"] * 2


@pytest.mark.parametrize(
    "faults",
    [
        {"e_0": TimeoutError, "e_1": TimeoutError},
        {"e_0": TimeoutError, "e_1": TimeoutError, "e_2": TimeoutError},
        {"e_0": ConnectionRefusedError},
    ],
    ids=["the operator is with the minority", "the operator is cut off", "the node answers"],
)
async def test_nobody_is_marked_when(monkeypatch, faults):
    async with three_members(monkeypatch) as members:
        members.fail(**faults)
        assert await members.after_many_attempts() == []


async def test_a_paused_cluster_is_left_alone(monkeypatch):
    async with three_members(monkeypatch, paused=True) as members:
        members.fail(e_1=TimeoutError)
        assert await members.after_many_attempts() == []


async def test_a_member_that_is_being_restarted_counts_once_its_node_answers(monkeypatch):
    async with three_members(monkeypatch) as members:
        members.announce("e-2", gone=True)
        members.fail(e_0=TimeoutError, e_2=ConnectionRefusedError)
        assert await members.after_many_attempts() == []
        members.announce("e-2", ready="False")
        assert await members.after_many_attempts() == ["e-0/status"]


async def test_a_pod_whose_deletion_was_missed_does_not_count_against_the_majority(monkeypatch):
    async with three_members(monkeypatch) as members:
        patch = members.server.intercept
        members.server.intercept = lambda r: status(404) if "/e-3/" in r.path else patch(r)
        members.announce("e-3")
        members.fail(e_3=TimeoutError)
        await until(lambda: any("/e-3/" in call.path for call in members.server.calls))
        members.fail(e_0=TimeoutError, e_3=TimeoutError)
        await until(lambda: members.marked)
        assert members.marked == ["e-0/status"]
