"""How the operator treats an API server that is overloaded or down."""

import asyncio
import itertools
import time
from email.utils import formatdate

import kopf
import pytest
from aiohttp import web

from petcd_operator.kube import api_server
from petcd_operator.kube.api_server import Request
from petcd_operator.kube.watches import Watches
from petcd_operator.runtime import handlers
from petcd_operator.runtime.reachability import Reachability
from petcd_operator.runtime.workers import Workers
from tests.unit.operator.kube.server import NAMESPACE, running, serving, status, until

READ = Request("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets")
WRITE = Request("PATCH", f"/api/v1/namespaces/{NAMESPACE}/secrets/s", body=b"{}")
EVICT = Request("POST", f"/api/v1/namespaces/{NAMESPACE}/pods/e-0/eviction", body=b"{}")


def in_turn(*responses):
    left = list(responses)
    return lambda request: left.pop(0) if left else None


def overloaded():
    """As API Priority and Fairness answers: in plain text."""
    return web.Response(status=429, headers={"Retry-After": "1"}, text="Too many requests")


@pytest.mark.parametrize(
    ("request_", "refusal"),
    [(READ, overloaded), (WRITE, lambda: status(503, "1")), (EVICT, overloaded)],
    ids=["read", "write", "eviction"],
)
async def test_every_request_waits_for_the_retry_after_that_one_was_given(request_, refusal):
    async with serving() as (server, api):
        server.intercept = in_turn(refusal())
        refused = asyncio.create_task(api.send(request_))
        await until(lambda: api.failing)
        answers = await asyncio.gather(refused, api.send(READ), api.send(WRITE))
    assert [answer.status for answer in answers] == [200, 200, 200]
    first, *later = server.calls
    assert len(later) == 3
    assert min(call.at for call in later) - first.at >= 1


async def test_retry_after_may_be_a_date():
    async with serving() as (server, api):
        moment = int(time.time()) + 2
        server.intercept = in_turn(status(503, formatdate(moment, usegmt=True)))
        assert (await api.send(READ)).status == 200
        assert time.time() >= moment


async def test_a_write_is_given_up_rather_than_sent_long_after_it_was_planned(monkeypatch):
    monkeypatch.setattr(api_server, "TIMEOUT_S", 1.0)
    async with serving() as (server, api):
        server.intercept = in_turn(status(429, "120"))
        answer = await api.send(WRITE)
    assert (answer.status, answer.data) == (0, b"the API server answers HTTP 429")
    assert len(server.calls) == 1


async def test_a_disruption_budget_holds_up_only_its_eviction():
    async with serving() as (server, api):
        details = {"causes": [{"reason": "DisruptionBudget"}]}
        server.intercept = in_turn(status(429, "10", details=details))
        answer = await api.send(EVICT)
        assert (answer.status, b"DisruptionBudget" in answer.data) == (429, True)
        assert not api.failing


@pytest.mark.parametrize(("request_", "code"), [(READ, 500), (WRITE, 500), (WRITE, 504)])
async def test_a_failure_that_may_concern_one_object_holds_up_no_other(request_, code):
    async with serving() as (server, api):
        server.intercept = in_turn(status(code))
        assert ((await api.send(request_)).status, api.failing) == (code, False)


async def test_pauses_double_while_the_api_server_fails(monkeypatch):
    monkeypatch.setattr(api_server, "FIRST_BACKOFF_S", 0.05)
    async with serving() as (server, api):
        server.intercept = in_turn(status(503), status(502, "soon"), status(429), status(504, "0"))
        assert ((await api.send(READ)).status, api.failing) == (200, False)
    pauses_s = [b.at - a.at for a, b in itertools.pairwise(server.calls)]
    assert all(took >= least for took, least in zip(pauses_s, (0.05, 0.1, 0.2, 0.4), strict=True))


async def test_an_api_server_that_refuses_connections_is_not_dialled_without_pause():
    async with serving() as (server, _):
        pass
    async with api_server.ApiServer(server.configuration) as api:
        began_at = time.monotonic()
        assert [(await api.send(READ)).status for _ in range(3)] == [0, 0, 0]
        assert time.monotonic() - began_at >= 3 * api_server.FIRST_BACKOFF_S


async def test_a_replaced_token_is_used():
    async with serving() as (server, api):
        await api.send(READ)
        server.configuration.api_key["BearerToken"] = "bearer second"
        await api.send(READ)
    assert [c.headers["Authorization"] for c in server.calls] == ["bearer first", "bearer second"]


@pytest.mark.parametrize("code", [429, 503])
async def test_kopf_waits_too(code):
    def lists():
        return [call for call in server.calls if call.path.endswith("/etcdclusters")]

    def refuse_the_first_list(request):
        return (
            status(code, "2")
            if request.path.endswith("/etcdclusters") and len(lists()) == 1
            else None
        )

    async with serving() as (server, api):
        server.intercept = refuse_the_first_list
        workers, stop = Workers("kind", api, Watches(api, []), None), asyncio.Event()
        operator = kopf.operator(
            registry=handlers.registry([workers], Reachability(api), api),
            settings=handlers.settings(),
            standalone=True,
            namespaces=[NAMESPACE],
            identity="test",
            stop_flag=stop,
        )
        async with running(operator) as task:
            await until(lambda: len(lists()) > 1 or task.done())
            stop.set()
            await task
    assert lists()[1].at - lists()[0].at >= 2
