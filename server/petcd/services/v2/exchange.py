"""One v2 request: runs its handler until the client leaves, and writes as fast as that reads."""

import json
from collections.abc import Callable, Mapping
from http import HTTPStatus

from petcd.api.errors import EtcdError
from petcd.net.call import LONG_MESSAGE_BYTES, HttpChannel, HttpRequest, HttpResponse, Stream
from petcd.net.grpc.calls import status_for
from petcd.net.http.messages import JSON
from petcd.services.v2 import form
from petcd.services.v2.errors import HttpError, KeysError
from petcd.services.v2.session import Backend, Session
from petcd.system.coroutines import Future, Task, Work

Handler = Callable[["Exchange"], Work[None]]

_SLICE_BYTES = 128 << 10


def to_json(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False).encode()


class Exchange(Stream):
    def __init__(
        self, backend: Backend, handler: Handler, request: HttpRequest, channel: HttpChannel
    ) -> None:
        self.request = request
        self.session = Session(backend, request, channel)
        self.headers = {"X-Etcd-Cluster-Id": f"{backend.replica.local.cluster_id:x}"}
        self._channel = channel
        self._runtime = backend.runtime
        self._begun = False
        self._writable: Future[None] = Future()
        self._task = Task(backend.runtime, self._run(handler))

    async def _run(self, handler: Handler) -> None:
        try:
            await handler(self)
        except Exception as error:
            # It runs on the node's runtime, where an exception would stop the member.
            self.fail(status_for(error, repr(self.request.path)))

    # For the handler

    def respond(self, status: int, body: bytes = b"", content_type: str = JSON) -> None:
        self._channel.respond(HttpResponse(status, body, content_type, self.headers))

    def respond_json(self, document: object, status: int = HTTPStatus.OK) -> None:
        self.respond(status, to_json(document) + b"\n")

    async def respond_in_parts(self, status: int, parts: list[bytes], *, applied: bool) -> None:
        if (size_bytes := sum(map(len, parts))) < LONG_MESSAGE_BYTES:
            self.respond(status, b"".join(parts))
            return
        if self.request.method != "HEAD":
            self._channel.hold(size_bytes, applied=applied)
            self.begin(status)
            parts.reverse()
            while parts:
                await self._write_held(parts.pop())
                await self.next_turn()
        self.respond(status)

    def begin(self, status: int) -> None:
        self._begun = True
        self._channel.begin(HttpResponse(status, b"", JSON, self.headers))

    async def write(self, data: bytes) -> None:
        self._channel.hold(len(data), applied=False)
        await self._write_held(data)

    async def _write_held(self, data: bytes) -> None:
        """It goes out in slices, so that no copy of all of it waits for a slow client."""
        for start in range(0, len(data), _SLICE_BYTES):
            if start:
                await self.next_turn()
            self._channel.write(data[start : start + _SLICE_BYTES])
        self._channel.release(len(data))

    async def next_turn(self) -> None:
        """Lets others run, and waits while the client reads too slowly."""
        self._writable = Future()
        if not self._channel.congested:
            self._runtime.soon(self.on_writable)
        await self._writable

    def add_headers(self, numbers: Mapping[str, int]) -> None:
        self.headers |= {name: str(number) for name, number in numbers.items()}

    # The methods of `HttpStream`

    def on_writable(self) -> None:
        self._writable.reply(None)

    def on_end(self) -> None:
        self._task.cancel()

    def fail(self, error: EtcdError) -> None:
        """After `begin`, a `KeysError` just ends the answer. The client asks again and gets it."""
        if self._begun and not isinstance(error, KeysError):
            self._channel.break_off()
        elif self.request.path.startswith(form.PATH):
            of_keys = KeysError.of(error)
            self.add_headers({"X-Etcd-Index": of_keys.index})
            self.respond_json(of_keys.document(), of_keys.reason.status)
        else:
            other = HttpError.of(error)
            self.respond_json({"message": other.message}, other.status)
