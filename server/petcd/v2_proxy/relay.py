"""Passes one request on to a member, and its answer back, no faster than the client reads it."""

import asyncio
import json
import secrets
import time
from http import HTTPStatus

from petcd.api.errors import EtcdError
from petcd.config.checks import security
from petcd.config.options import ProxyMode
from petcd.config.settings import Config
from petcd.net.call import HttpChannel, HttpRequest, HttpResponse, HttpStream
from petcd.net.http.messages import JSON, status_of
from petcd.net.http_client import Answer, HttpConnection
from petcd.system.tasks import TaskSet
from petcd.v2_proxy import headers
from petcd.v2_proxy.endpoints import Endpoint, Endpoints
from petcd.v2_proxy.metrics import ProxyMetrics

_READS = ("GET", "HEAD")
# A member that is cut off answers with these. The client's next try then goes to another.
_WITHOUT_LEADER = (HTTPStatus.INTERNAL_SERVER_ERROR, HTTPStatus.SERVICE_UNAVAILABLE)
# An answer up to this long is read whole, so that a read whose answer breaks off can be repeated.
_SHORT_BYTES = 64 * 1024
# A sound member sends even a long poll's head at once. If a client gives up after this long without
# one, the member may be frozen, or cut off from its cluster.
_STALLED_S = 1.0
# Members have this for their own clients. A tenant, for one, may not take a profile.
_NOT_RELAYED = "/debug/"


class Relay:
    """What the requests share."""

    def __init__(self, config: Config, endpoints: Endpoints, tasks: TaskSet) -> None:
        self.endpoints = endpoints
        self.tasks = tasks
        self.metrics = ProxyMetrics()
        self.is_readonly = config.proxy is ProxyMode.READONLY
        self.has_certificate = security.relay_side(config).pair is not None
        #: Marks our requests, so that one that comes back is not passed on for ever.
        self.via = f"1.1 petcd-{secrets.token_hex(8)}"


class RelayedRequest(HttpStream):
    def __init__(self, relay: Relay, request: HttpRequest, channel: HttpChannel) -> None:
        self._relay = relay
        self._request = request
        self._channel = channel
        self._writable = asyncio.Event()
        self._began_s = time.monotonic()
        self._may_be_applied = self._has_sent_head = self._has_sent_body = False
        channel.hold(len(request.body), applied=False)
        relay.metrics.received(request.method)
        self._task = relay.tasks.start(self._run())

    # Called by the listener: see `HttpStream`.

    def on_writable(self) -> None:
        self._writable.set()

    def on_end(self) -> None:
        self._task.cancel()
        # A cancelled task refers back to us, and the cycle would keep the request's body in memory.
        del self._task

    def fail(self, error: EtcdError) -> None:
        self._give_up(status_of(error), error.message)

    async def _run(self) -> None:
        relay, request = self._relay, self._request
        try:
            if not headers.is_well_formed(request):
                self._give_up(HTTPStatus.BAD_REQUEST, "the request is not valid HTTP/1.1")
            elif relay.is_readonly and request.method != "GET":
                self._give_up(HTTPStatus.NOT_IMPLEMENTED, "this proxy is read-only")
            elif request.path.startswith(_NOT_RELAYED):
                self._give_up(HTTPStatus.NOT_FOUND, f"ask a member itself for {_NOT_RELAYED}")
            elif relay.via in request.headers.get("via", ""):
                self._give_up(HTTPStatus.LOOP_DETECTED, "the request has come back to the proxy")
            elif not relay.endpoints.in_order:
                relay.metrics.dropped(request.method, "zero_endpoints")
                cause = f"zero endpoints currently available: {relay.endpoints.why_none}"
                self._give_up(HTTPStatus.SERVICE_UNAVAILABLE, cause)
            else:
                await self._try_each()
        finally:
            self._give_up(HTTPStatus.INTERNAL_SERVER_ERROR, "the proxy has failed")

    async def _try_each(self) -> None:
        causes = []
        for endpoint in self._relay.endpoints.in_order:
            try:
                await self._try(endpoint)
                return
            except OSError as error:
                causes.append(f"{endpoint.url}: {error}")
                # A long poll that outlasts --proxy-read-timeout is no fault of the member.
                if not (self._has_sent_head and isinstance(error, TimeoutError)):
                    self._relay.endpoints.note_failure(endpoint, str(error))
            if self._may_be_applied:
                causes.append("the request may have been applied, so it was not sent again")
            if self._may_be_applied or self._has_sent_head:
                break
        kind = "failed_getting_response" if self._has_sent_head else "failed_sending_request"
        self._relay.metrics.dropped(self._request.method, kind)
        self._give_up(HTTPStatus.BAD_GATEWAY, f"unable to get a response: {'; '.join(causes)}")

    async def _try(self, endpoint: Endpoint) -> None:
        connection, tried_s = await endpoint.connection(), time.monotonic()
        try:
            await self._exchange(endpoint, connection)
        except asyncio.CancelledError:
            if not self._has_sent_head and time.monotonic() - tried_s > _STALLED_S:
                self._relay.endpoints.note_failure(endpoint, "a client gave up waiting for it")
            raise
        finally:
            endpoint.release(connection)

    async def _exchange(self, endpoint: Endpoint, connection: HttpConnection) -> None:
        relay, request = self._relay, self._request
        shows_certificate = relay.has_certificate and endpoint.url.is_tls
        fields = headers.for_member(request, relay.via, shows_certificate=shows_certificate)
        self._may_be_applied = request.method not in _READS
        answer = await connection.request(
            request.method, headers.target_of(request), fields, request.body
        )
        if answer.status == HTTPStatus.LOOP_DETECTED:
            self._may_be_applied = False
            raise ConnectionError("it leads back to this proxy; mend its advertise-client-urls")
        if answer.status in _WITHOUT_LEADER:
            relay.endpoints.note_failure(endpoint, f"it answers {answer.status}")
        length = answer.headers.get("content-length", "")
        if answer.complete or (length and int(length) <= _SHORT_BYTES):
            body = await connection.read_all()
            self._channel.respond(headers.for_client(answer, request.method, body))
        else:
            await self._stream(answer, connection)
        relay.metrics.handled(request.method, answer.status, time.monotonic() - self._began_s)

    async def _stream(self, answer: Answer, connection: HttpConnection) -> None:
        channel, head = self._channel, headers.for_client(answer, self._request.method)
        self._has_sent_head = True
        channel.begin(head)
        while piece := await connection.read():
            self._has_sent_body = True
            channel.write(piece)
            while channel.congested:
                self._writable.clear()
                await self._writable.wait()
        channel.respond(head)

    def _give_up(self, status: int, cause: str) -> None:
        """Does nothing once the request has been answered."""
        if self._channel.ended:
            return
        # A long poll that ends with an empty body makes a client ask again, as when a member stops.
        is_poll = self._request.query.get("wait", [""])[0].lower() in ("1", "t", "true")
        is_waiting = is_poll and not self._has_sent_body
        if self._has_sent_head and not is_waiting:
            self._channel.break_off()
        else:
            body = json.dumps({"message": f"httpproxy: {cause}"}).encode()
            self._channel.respond(HttpResponse(status, body, JSON))
