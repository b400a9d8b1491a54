"""A small API server on a loopback port: it stores objects, serves watches, and fails on demand."""

import asyncio
import contextlib
import json
import time
from dataclasses import dataclass

from aiohttp import web
from kubernetes.client import Configuration

from petcd_operator import names
from petcd_operator.kube.api_server import ApiServer

NAMESPACE = "team"


@dataclass
class Call:
    at: float
    method: str
    path: str
    query: dict
    headers: dict


class Server:
    def __init__(self):
        self.calls = []
        self.objects = {}
        # Given a request, it returns the response to send instead, or None.
        self.intercept = lambda request: None
        # While this is set, watches stay open and send nothing.
        self.frozen = False
        # While this is set, changes are kept from the watches, which otherwise go on working.
        self.losing_events = False
        self._events = []
        self._version = self._oldest_version = 1

    def put(self, plural, name, labels=None, **fields):
        self._version += 1
        metadata = {"name": name, "namespace": NAMESPACE, "resourceVersion": str(self._version)}
        metadata |= {"labels": labels or {}, "uid": name, "generation": 1}
        self.objects[plural, name] = body = {"metadata": metadata, **fields}
        self._record(plural, "MODIFIED", body)

    def remove(self, plural, name):
        self._version += 1
        self._record(plural, "DELETED", self.objects.pop((plural, name)))

    def forget_history(self):
        """As a restarted API server does. A watch from an earlier version gets 410."""
        self._events.clear()
        self._oldest_version = self._version

    def go_back(self):
        """As after a restore of its store: versions that watches have seen are used again."""
        self._events.clear()
        self._version = self._oldest_version = 0

    def reads(self):
        """Those of passes: neither a watch, nor the list that it starts from."""
        return [c for c in self.calls if c.method == "GET" and not {"watch", "limit"} & {*c.query}]

    def _record(self, plural, kind, body):
        if not self.losing_events:
            metadata = body["metadata"] | {"resourceVersion": str(self._version)}
            event = {"type": kind, "object": body | {"metadata": metadata}}
            self._events.append((self._version, plural, event))

    async def handle(self, request):
        query, headers = dict(request.query), dict(request.headers)
        self.calls.append(Call(time.monotonic(), request.method, request.path, query, headers))
        if (instead := self.intercept(request)) is not None:
            return await instead if asyncio.iscoroutine(instead) else instead
        if request.path in _DISCOVERY:
            return web.json_response(_DISCOVERY[request.path])
        plural, _, name = request.path.partition(f"/namespaces/{NAMESPACE}/")[2].partition("/")
        if request.method != "GET":
            return web.json_response({"metadata": {"resourceVersion": "0"}})
        if "watch" in query:
            return await self._watch(request, plural)
        if name:
            body = self.objects.get((plural, name))
            return web.json_response(body) if body else status(404)
        key, _, value = query.get("labelSelector", "").partition("=")
        items = [
            body
            for (of, _), body in self.objects.items()
            if of == plural and (not key or body["metadata"]["labels"].get(key) == value)
        ]
        listed = {"metadata": {"resourceVersion": str(self._version)}, "items": items}
        return web.json_response(listed)

    async def _watch(self, request, plural):
        response, told = web.StreamResponse(), int(request.query["resourceVersion"])
        await response.prepare(request)
        ends_at = time.monotonic() + float(request.query.get("timeoutSeconds", 3600))
        while self.frozen or time.monotonic() < ends_at:
            if told < self._oldest_version and not self.frozen:
                await response.write(b'{"type": "ERROR", "object": {"code": 410}}\n')
                break
            for version, of, event in [] if self.frozen else list(self._events):
                if of == plural and version > told:
                    told = version
                    await response.write(json.dumps(event).encode() + b"\n")
            await asyncio.sleep(0.01)
        return response


def _resources(*kinds):
    rest = {"singularName": "", "namespaced": True, "verbs": ["get", "list", "watch", "patch"]}
    return {"resources": [{"name": f"{kind.lower()}s", "kind": kind, **rest} for kind in kinds]}


def _group(name, version):
    return {
        "name": name,
        "preferredVersion": {"version": version},
        "versions": [{"version": version}],
    }


_DISCOVERY = {
    "/version": {"major": "1", "minor": "34"},
    "/api": {"versions": ["v1"]},
    "/api/v1": _resources("Namespace"),
    "/apis": {"groups": [_group(names.GROUP, names.VERSION), _group("batch", "v1")]},
    "/apis/batch/v1": _resources("Job"),
    f"/apis/{names.API_VERSION}": _resources(*names.PLURALS),
}


def status(code, retry_after=None, **fields):
    headers = {"Retry-After": retry_after} if retry_after else {}
    body = {"kind": "Status", "code": code, "message": f"status {code}", **fields}
    return web.json_response(body, status=code, headers=headers)


@contextlib.asynccontextmanager
async def serving():
    """The server, and the operator's connection to it."""
    server, application = Server(), web.Application()
    application.router.add_route("*", "/{path:.*}", server.handle)
    runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    host = f"http://127.0.0.1:{runner.addresses[0][1]}"
    server.configuration = Configuration(host, api_key={"BearerToken": "bearer first"})
    try:
        async with ApiServer(server.configuration) as api:
            yield server, api
    finally:
        await runner.cleanup()


@contextlib.asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def until(check):
    async with asyncio.timeout(30):
        while not check():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
