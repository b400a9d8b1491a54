"""A small, fast gRPC client, for workloads whose requests differ, which h2load cannot send.

While the clock runs it only sends bytes and keeps what comes back. They are decoded afterwards.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle, islice
from time import perf_counter
from typing import Any, Self
from urllib.parse import urlsplit

import ngh2
import uvloop
from ngh2 import DataReceived, ResponseReceived, StreamClosed, TrailersReceived

from benchmarks.harness.sample import Invalid
from petcd.api.methods import METHODS
from petcd.net.grpc.framing import PREFIX
from tests.harness.member import Member

_WINDOW_BYTES = 1 << 30
_SILENCE_S = 120

Request = tuple[Any, bytes]
"""A tag for the caller to recognize the call by, and the encoded message."""


class Call:
    __slots__ = ("body", "ended_s", "method", "on_end", "sent_s", "stream_id", "tag", "trailers")

    def __init__(self, method: str, tag: Any, on_end: Callable[["Call"], None] | None) -> None:
        self.method, self.tag, self.on_end = method, tag, on_end
        self.body = bytearray()
        self.trailers: Sequence[tuple[bytes, bytes]] = ()
        self.stream_id = 0
        self.ended_s = 0.0
        self.sent_s = perf_counter()

    @property
    def succeeded(self) -> bool:
        return (b"grpc-status", b"0") in self.trailers

    @property
    def latency_s(self) -> float:
        return self.ended_s - self.sent_s

    @property
    def between_messages(self) -> bool:
        return sum(PREFIX.size + len(message) for message in self.messages()) == len(self.body)

    def messages(self) -> Iterator[bytes]:
        """Yields the messages that have arrived whole."""
        body, start = bytes(self.body), PREFIX.size
        while start <= len(body):
            end = start + PREFIX.unpack_from(body, start - PREFIX.size)[1]
            if end > len(body):
                return
            yield body[start:end]
            start = end + PREFIX.size

    def expect_timeout(self) -> None:
        """Raises Invalid if the call failed for any cause but a timeout."""
        if b"timed out" not in dict(self.trailers).get(b"grpc-message", b""):
            self.answer()

    def answer(self) -> Any:
        if not self.succeeded:
            raise Invalid(f"{self.method} failed: {dict(self.trailers) or 'no status'}")
        return METHODS[self.method].response.FromString(memoryview(self.body)[PREFIX.size :])


class Connection(asyncio.Protocol):
    def __init__(self, url: str, generator: "LoadGenerator", token: str) -> None:
        scheme, authority, *_ = urlsplit(url)
        self._headers = {
            name: (
                (b":method", b"POST"),
                (b":scheme", scheme.encode()),
                (b":path", method.path.encode()),
                (b":authority", authority.encode()),
                (b"content-type", b"application/grpc"),
                (b"te", b"trailers"),
                *([(b"token", token.encode())] if token else []),
            )
            for name, method in METHODS.items()
        }
        self._generator = generator
        self._calls: dict[int, Call] = {}
        self._receiving = False
        self._engine = ngh2.Connection(ngh2.Role.CLIENT)
        self._engine.initiate_connection({ngh2.Setting.INITIAL_WINDOW_SIZE: _WINDOW_BYTES})
        self._engine.set_local_window_size(_WINDOW_BYTES)

    def call(
        self,
        method: str,
        message: bytes,
        tag: Any = None,
        on_end: Callable[[Call], None] | None = None,
        *,
        streaming: bool = False,
    ) -> Call:
        call = Call(method, tag, on_end)
        call.stream_id = self._engine.send_request(self._headers[method])
        self._calls[call.stream_id] = call
        self.send(call, message, last=not streaming)
        return call

    def send(self, call: Call, message: bytes, *, last: bool = False) -> None:
        framed = PREFIX.pack(0, len(message)) + message
        self._engine.send_data(call.stream_id, framed, end_stream=last)
        if not self._receiving:
            self._flush()

    def close(self) -> None:
        self._calls.clear()
        self._transport.abort()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._flush()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._calls:
            self._generator.fail(Invalid(f"a connection was lost with calls on it: {exc}"))

    def data_received(self, data: bytes) -> None:
        self._receiving = True  # So that all the requests that these answers set off share a write.
        try:
            self._engine.receive_data(data)
            self._handle_events()
            self._flush()
            self._generator.progress()
        except Exception as error:
            self._generator.fail(error)
        self._receiving = False

    def _handle_events(self) -> None:
        calls, now_s = self._calls, perf_counter()
        for event in self._engine.events():
            kind = type(event)
            if kind is DataReceived:
                calls[event.stream_id].body += event.data
            elif kind is TrailersReceived or (kind is ResponseReceived and event.end_stream):
                calls[event.stream_id].trailers = event.headers
            elif kind is StreamClosed:
                call = calls.pop(event.stream_id)
                call.ended_s = now_s
                if call.on_end:
                    call.on_end(call)

    def _flush(self) -> None:
        if output := self._engine.data_to_send():
            self._transport.write(output)


class LoadGenerator:
    """Connections on one event loop, which runs only inside `wait` and `drive`."""

    def __init__(self) -> None:
        self.loop = uvloop.new_event_loop()
        self._connections: list[Connection] = []
        self._condition: Callable[[], object] | None = None
        self._error: Exception | None = None
        self._heard = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in self._connections:
            connection.close()
        self.loop.run_until_complete(asyncio.sleep(0))
        self.loop.close()

    def connect(self, member: Member, token: str = "") -> Connection:
        url = urlsplit(member.client_url)
        context = member.tls and member.tls.for_ssl()
        if context:
            context.set_alpn_protocols(["h2"])
        connection = Connection(member.client_url, self, token)
        self.loop.run_until_complete(
            self.loop.create_connection(lambda: connection, url.hostname, url.port, ssl=context)
        )
        self._connections.append(connection)
        return connection

    def wait(self, condition: Callable[[], object]) -> None:
        """`condition` is tried whenever something arrives, so it must be cheap."""
        while not (self._error or condition()):
            self._condition, self._heard = condition, False
            timer = self.loop.call_later(_SILENCE_S, self._stop)
            self.loop.run_forever()
            timer.cancel()
            if not (self._heard or self._error):
                self._error = Invalid(f"the server was silent for {_SILENCE_S} s")
        if self._error:
            raise self._error

    def wait_for_each(self, items: Iterable[Any], is_done: Callable[[Any], object]) -> None:
        """Like `wait`. An item that is done is not looked at again."""
        behind = list(items)

        def all_done() -> bool:
            while behind and is_done(behind[-1]):
                behind.pop()
            return not behind

        self.wait(all_done)

    def drive(
        self,
        connections: Sequence[Connection],
        method: str,
        requests: Iterable[Request],
        in_flight: int,
        on_end: Callable[[Call], None] | None = None,
    ) -> list[Call]:
        """Each answer sets off the next request. Returns the calls in the order of their ends."""
        remaining, ended, sent = iter(requests), [], 0

        def client(connection: Connection) -> None:
            def send_next(previous: Call | None) -> None:
                nonlocal sent
                if previous:
                    previous.on_end = None
                    ended.append(previous)
                    if on_end:
                        on_end(previous)
                if request := next(remaining, None):
                    sent += 1
                    connection.call(method, request[1], request[0], send_next)

            send_next(None)

        for connection in islice(cycle(connections), in_flight):
            client(connection)
        self.wait(lambda: len(ended) == sent)
        return ended

    def progress(self) -> None:
        self._heard = True
        if self._condition and self._condition():
            self._stop()

    def fail(self, error: Exception) -> None:
        self._error = self._error or error
        self._stop()

    def _stop(self) -> None:
        if self._condition:  # uvloop would keep a second stop for the next run.
            self._condition = None
            self.loop.stop()


def during(duration_s: float, requests: Iterable[Request]) -> Iterator[Request]:
    """Yields requests until `duration_s` has passed."""
    deadline_s = perf_counter() + duration_s
    for request in requests:
        yield request
        if perf_counter() > deadline_s:
            return
