"""An HTTP/1.1 connection to a server, on the event loop, whose answers are read piece by piece."""

import asyncio
import math
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from http import HTTPStatus
from typing import TYPE_CHECKING, Self, cast

import httptools

from petcd.config.urls import Url
from petcd.net import dialling
from petcd.net.http.messages import MAX_HEAD_BYTES
from petcd.net.tcp_keepalive import keep_alive
from petcd.net.tls.factory import TlsFactory

if TYPE_CHECKING:
    from petcd.net.tls.layer import TlsLayer

_BUFFER_BYTES = 64 * 1024
_NO_LIMIT_S = 365 * 24 * 3600.0


@dataclass(frozen=True)
class Timeouts:
    """Zero is no limit."""

    #: To connect to one address, and again for the TLS handshake.
    dial_s: float
    #: For the server to take a request.
    write_s: float
    #: For each next piece of an answer.
    read_s: float


class Answer:
    """What has come of an answer so far. Header names are in lower case."""

    def __init__(self, method: str) -> None:
        #: It is 0 until the head is complete.
        self.status = 0
        self.headers: dict[str, str] = {}
        self.unread = bytearray()
        self.complete = self.keeps_alive = False
        self._has_body = method != "HEAD"
        self._parser = httptools.HttpResponseParser(self)
        self._unparsed_bytes = 0

    @property
    def ends_with_connection(self) -> bool:
        return bool(self.status) and not self.headers.keys() & {
            "content-length",
            "transfer-encoding",
        }

    def feed(self, data: bytes) -> None:
        """Raises ConnectionError."""
        # httptools buffers a header until it ends, so only this count bounds an endless one.
        self._unparsed_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise ConnectionError("the answer is not HTTP/1.1") from None
        if self._unparsed_bytes > 2 * MAX_HEAD_BYTES:
            raise ConnectionError("the answer's headers are too large")

    def stop_parsing(self) -> None:
        """The parser refers back to us. Dropping it frees both without the cycle collector."""
        vars(self).pop("_parser", None)

    # Called by httptools. An exception becomes its HttpParserError.

    def on_message_begin(self) -> None:
        if self.complete:
            raise ConnectionError("a second answer")
        self.headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            key, text = name.decode("latin-1").lower(), value.decode("latin-1").strip()
            self.headers[key] = f"{self.headers[key]}, {text}" if key in self.headers else text

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= HTTPStatus.OK:
            self.status, self.keeps_alive = status, self._parser.should_keep_alive()
            self.complete = not self._has_body

    def on_body(self, part: bytes) -> None:
        self._unparsed_bytes = 0
        self.unread += part

    def on_message_complete(self) -> None:
        self.complete = bool(self.status)


class HttpConnection(asyncio.Protocol):
    """Make one with `open`. It takes one request at a time, and each call may raise OSError."""

    _transport: asyncio.Transport

    def __init__(self, url: Url, timeouts: Timeouts) -> None:
        self._url = url
        self._timeouts = timeouts
        self._answer: Answer | None = None
        self._changed = asyncio.Event()
        self._is_open = False
        self._writable = True
        self._failure = ""

    @classmethod
    async def open(cls, url: Url, tls: TlsFactory | None, timeouts: Timeouts) -> Self:
        """Returns after the TLS handshake, so if this fails, the server has seen no request."""
        connection = cls(url, timeouts)
        hosts = await dialling.look_up(url)
        try:
            await dialling.connect(
                connection, url, hosts, tls, None, timeouts.dial_s or _NO_LIMIT_S
            )
        except TimeoutError:
            raise TimeoutError("connecting has timed out") from None
        try:
            await connection._until(lambda: connection._is_open, timeouts.dial_s, "the handshake")
        except BaseException:
            connection.close()
            raise
        return connection

    @property
    def is_idle(self) -> bool:
        """Whether it can take another request."""
        answer = self._answer
        is_done = not answer or (answer.complete and answer.keeps_alive and not answer.unread)
        return is_done and not (self._failure or self._transport.is_closing())

    async def request(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Answer:
        """Returns once the head has come. The caller vouches that no argument has a line break."""
        answer = self._answer = Answer(method)
        fields = {"host": "localhost" if self._url.is_unix else self._url.address, **headers}
        if body or method in ("POST", "PUT"):
            fields["content-length"] = str(len(body))
        lines = [f"{method} {target} HTTP/1.1", *map(": ".join, fields.items()), "", ""]
        if not self._transport.is_closing():
            self._transport.write("\r\n".join(lines).encode("latin-1") + body)
        await self._until(
            lambda: self._writable or answer.status, self._timeouts.write_s, "sending"
        )
        await self._until(lambda: answer.status, self._timeouts.read_s, "the answer")
        # A server may refuse a request before it has read all of it.
        answer.keeps_alive &= self._writable
        return answer

    async def read(self) -> bytes:
        """Returns the next piece of the answer's body, or b"" at its end."""
        answer = self._answer
        assert answer
        await self._until(
            lambda: answer.unread or answer.complete, self._timeouts.read_s, "the answer"
        )
        piece = bytes(answer.unread)
        answer.unread.clear()
        if len(piece) >= _BUFFER_BYTES and not self._transport.is_closing():
            self._transport.resume_reading()
        return piece

    async def read_all(self, limit_bytes: float = math.inf) -> bytes:
        body = bytearray()
        while piece := await self.read():
            body += piece
            if len(body) > limit_bytes:
                raise ConnectionError(f"the answer is longer than {limit_bytes} bytes")
        return bytes(body)

    def close(self) -> None:
        self._transport.abort()

    async def _until(self, condition: Callable[[], object], limit_s: float, what: str) -> None:
        if condition():
            return
        try:
            async with asyncio.timeout(limit_s or None):
                while not condition():
                    if self._failure:
                        raise ConnectionError(self._failure)
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            raise TimeoutError(f"{what} has timed out") from None

    # Called by the transport.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        keep_alive(transport.get_extra_info("socket"))
        if self._url.is_tls:
            cast("TlsLayer", transport).on_open = self._opened
        else:
            self._opened()

    def _opened(self) -> None:
        self._is_open = True
        self._changed.set()

    def data_received(self, data: bytes) -> None:
        answer = self._answer
        try:
            if not answer or answer.complete:
                raise ConnectionError("the server spoke before it was asked")
            answer.feed(data)
            if answer.complete:
                answer.stop_parsing()
            if len(answer.unread) >= _BUFFER_BYTES:
                self._transport.pause_reading()
        except ConnectionError as error:
            self._failure = str(error)
            self.close()
        self._changed.set()

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self._changed.set()

    def connection_lost(self, exc: Exception | None) -> None:
        if answer := self._answer:
            answer.stop_parsing()
            answer.complete |= answer.ends_with_connection and not (exc or self._failure)
        self._failure = self._failure or str(exc or "the server closed the connection")
        self._changed.set()


async def get(
    url: Url, tls: TlsFactory | None, timeouts: Timeouts, target: str, limit_bytes: int
) -> tuple[int, bytes]:
    """Returns the status and the body, from a connection of its own. Raises OSError."""
    with closing(await HttpConnection.open(url, tls, timeouts)) as connection:
        answer = await connection.request("GET", target, {})
        return answer.status, await connection.read_all(limit_bytes)
