import asyncio
import contextlib

import kopf
import pytest
from aiohttp import web

from petcd_operator import names
from petcd_operator.kube.watches import Watches
from petcd_operator.runtime import handlers, leader_election
from petcd_operator.runtime.leader_election import LeaseElection
from petcd_operator.runtime.reachability import Reachability
from petcd_operator.runtime.workers import Workers
from tests.unit.operator.kube.server import NAMESPACE, running, serving, status, until

LEASE = ("leases", "operator")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(leader_election, "RENEW_S", 0.01)
    monkeypatch.setattr(leader_election, "DURATION_S", 3600)


@contextlib.asynccontextmanager
async def replicas():
    """The server refuses a write that is based on an old version, as Kubernetes does."""
    async with serving() as (server, api):

        async def write(request):
            body = await request.json()
            stored = server.objects.get(LEASE, {"metadata": {}})["metadata"]
            if body["metadata"].get("resourceVersion") != stored.get("resourceVersion"):
                return status(409)
            server.put(*LEASE, spec=body["spec"])
            return web.json_response(server.objects[LEASE])

        server.intercept = lambda request: None if request.method == "GET" else write(request)
        yield server, *(LeaseElection(api, f"{NAMESPACE}/operator", name) for name in "ab")


async def more_requests(server, count=20):
    goal = len(server.calls) + count
    await until(lambda: len(server.calls) >= goal)


async def test_of_two_that_start_together_one_leads():
    async with replicas() as (server, a, b), running(a.run()), running(b.run()):
        await more_requests(server)
        holder = server.objects[LEASE]["spec"]["holderIdentity"]
        assert (a.leading.is_set(), b.leading.is_set()) == (holder == "a", holder == "b")


async def test_one_that_resigns_is_succeeded_without_the_wait():
    async with replicas() as (_, a, b):
        async with running(a.run()):
            await a.leading.wait()
        await a.resign()
        async with running(b.run()):
            await until(b.leading.is_set)


async def test_a_silent_holder_is_succeeded_and_ends_when_it_learns_of_that(monkeypatch):
    async with replicas() as (server, a, b):
        async with running(a.run()):
            await a.leading.wait()
        async with running(b.run()):
            await more_requests(server)
            assert not b.leading.is_set()
            monkeypatch.setattr(leader_election, "DURATION_S", 0.1)
            await until(b.leading.is_set)
            async with running(a.run()) as returned:
                await until(returned.done)
            assert server.objects[LEASE]["spec"]["holderIdentity"] == "b"


async def test_the_holder_goes_on_while_the_api_server_fails():
    async with replicas() as (server, a, _), running(a.run()) as task:
        await a.leading.wait()
        server.intercept = lambda request: status(500)
        await more_requests(server)
        assert not task.done()


async def test_without_the_right_to_the_lease_it_leads_and_says_so(caplog):
    async with replicas() as (server, a, _):
        server.intercept = lambda request: status(403)
        async with running(a.run()):
            await until(a.leading.is_set)
    assert "cannot use the Lease operator" in caplog.text


async def test_no_pass_runs_before_the_replica_leads():
    passes, leading = [], asyncio.Event()

    class Reconciler:
        def __init__(self, kube, name):
            self.name = name

        async def run_pass(self):
            passes.append(self.name)

    async with serving() as (_, api):
        standing_by = Workers(names.KIND, api, Watches(api, []), Reconciler, leading)
        standing_by.wake(NAMESPACE, "held")
        alone = Workers(names.KIND, api, Watches(api, []), Reconciler)
        alone.wake(NAMESPACE, "free")
        await until(lambda: passes)
        assert passes == ["free"]
        leading.set()
        await until(lambda: "held" in passes)
        await asyncio.gather(standing_by.stop(), alone.stop())


async def test_a_replica_that_stands_by_keeps_nothing_of_deleted_backups():
    def workers():
        tasks = (task.get_name().partition("/") for task in asyncio.all_tasks())
        return {name for namespace, _, name in tasks if namespace == NAMESPACE}

    async with serving() as (server, api):
        backups = Workers(names.BACKUP_KIND, api, Watches(api, []), None, asyncio.Event())
        stop = asyncio.Event()
        server.put("etcdbackups", "pruned")
        operator = kopf.operator(
            registry=handlers.registry([backups], Reachability(api), api),
            settings=handlers.settings(),
            standalone=True,
            namespaces=[NAMESPACE],
            identity="test",
            stop_flag=stop,
        )
        async with running(operator) as task:
            await until(lambda: workers() == {"pruned"})
            server.remove("etcdbackups", "pruned")
            server.put("jobs", "pruned-discard", {names.BACKUP_LABEL: "pruned"})
            server.put("etcdbackups", "kept")
            await until(lambda: workers() == {"kept"})
            await backups.stop()
            stop.set()
            await task
