"""HTTP/1.1 on httptools. Requests are answered one at a time, which keeps a pipeline in order."""

import asyncio
from collections import deque
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from http.client import responses

import httptools

from petcd.api import errors
from petcd.net import web
from petcd.net.call import HttpRequest, HttpResponse
from petcd.net.link import Link

IDLE_S = 600.0
_MALFORMED = HttpResponse(HTTPStatus.BAD_REQUEST, b"the request is not valid HTTP/1.1\n")
_HEAD_TOO_LARGE = HttpResponse(
    HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, b"the request's headers are too large\n"
)
_NO_UPGRADE = HttpResponse(
    HTTPStatus.BAD_REQUEST, b"a request with a body cannot ask for an upgrade; leave Upgrade out\n"
)
_REQUESTS_PER_TURN = 64


@dataclass(frozen=True)
class _Pending:
    request: HttpRequest
    keep_alive: bool


class _Refused(Exception):
    def __init__(self, response: HttpResponse) -> None:
        self.response = response


class Http1Session:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpRequestParser(self)
        self._max_body_bytes = web.max_body_bytes(link.limits)
        self._queue: deque[_Pending] = deque()
        self._current: _Pending | None = None
        self._refusal: HttpResponse | None = None
        self._accepting = True
        self._writable = True
        self._advancing = False
        self._continue_owed = False
        self._unparsed_bytes = 0
        self._active_s = self._loop.time()
        self._timer = self._loop.call_later(IDLE_S, self._close_if_idle)
        self.on_message_begin()

    @property
    def busy(self) -> bool:
        return self._current is not None or bool(self._queue)

    def receive(self, data: bytes) -> None:
        self._active_s = self._loop.time()
        if self._accepting:
            self._parse(data)
        self._advance()

    def on_eof(self) -> None:
        self.wind_down()

    def set_writable(self, writable: bool) -> None:
        self._writable = writable
        if writable:
            self._loop.call_soon(self._advance)

    def wind_down(self) -> None:
        self._accepting = False
        self._advance()

    def stop(self) -> None:
        self._queue.clear()
        if self._current is not None:
            self._respond(self._current, web.error_response(errors.Stopped()))
        self._link.close()

    def on_lost(self) -> None:
        self._timer.cancel()
        self._queue.clear()
        self._current = None

    # What the parser calls.

    def on_message_begin(self) -> None:
        self._target = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._head_bytes = 0
        self._body = bytearray()

    def on_url(self, part: bytes) -> None:
        self._count_head(len(part))
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._count_head(len(name) + len(value) + len(b": \r\n"))
        self._headers.append((name.lower(), value.strip()))

    def on_headers_complete(self) -> None:
        headers = dict(self._headers)
        length = int(headers.get(b"content-length", 0))
        if length > self._max_body_bytes:
            raise _Refused(web.TOO_LARGE)
        # The parser takes what follows an upgrade for the new protocol, even if it is a body.
        if self._parser.should_upgrade() and (length or b"transfer-encoding" in headers):
            raise _Refused(_NO_UPGRADE)
        self._continue_owed = headers.get(b"expect", b"").lower() == b"100-continue"

    def on_body(self, part: bytes) -> None:
        self._unparsed_bytes = 0
        self._body += part
        if len(self._body) > self._max_body_bytes:
            raise _Refused(web.TOO_LARGE)

    def on_message_complete(self) -> None:
        self._unparsed_bytes = 0
        self._continue_owed = False
        parser, target = self._parser, self._target
        if not target.startswith(b"/") and b"://" in target:
            target = b"/" + target.partition(b"://")[2].partition(b"/")[2]
        request = web.parse_request(parser.get_method(), target, self._headers, bytes(self._body))
        keep_alive = parser.should_keep_alive() and parser.get_http_version() == "1.1"
        self._queue.append(_Pending(request, keep_alive and not parser.should_upgrade()))

    def _count_head(self, size_bytes: int) -> None:
        self._head_bytes += size_bytes
        if self._head_bytes > web.MAX_HEAD_BYTES:
            raise _Refused(_HEAD_TOO_LARGE)

    def _parse(self, data: bytes) -> None:
        # The parser keeps a header to itself until it ends, so an endless one is counted here.
        self._unparsed_bytes += len(data)
        try:
            self._parser.feed_data(data)
            if self._unparsed_bytes <= 2 * web.MAX_HEAD_BYTES:
                return
            self._refusal = _HEAD_TOO_LARGE
        except httptools.HttpParserUpgrade:
            pass  # The request is answered as it is, and the connection closed.
        except httptools.HttpParserError as error:
            cause = error.__context__
            self._refusal = cause.response if isinstance(cause, _Refused) else _MALFORMED
        self._accepting = False

    def _advance(self) -> None:
        if self._advancing:
            return
        self._advancing = True
        for _ in range(_REQUESTS_PER_TURN):
            if self._current is not None or not self._queue or not self._writable:
                break
            pending = self._current = self._queue.popleft()
            web.dispatch(self._link.routes.http, pending.request, partial(self._respond, pending))
        else:
            self._loop.call_soon(self._advance)
        self._advancing = False
        self._link.set_reading(not self._queue)
        if not self.busy:
            self._rest()

    def _rest(self) -> None:
        if self._refusal is not None:
            self._write(self._refusal, "GET", keep_alive=False)
            self._refusal = None
        elif not self._accepting:
            self._link.close()
        elif self._continue_owed:
            self._continue_owed = False
            self._link.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _respond(self, pending: _Pending, response: HttpResponse) -> None:
        if pending is not self._current:
            return
        self._current = None
        self._active_s = self._loop.time()
        more = self._accepting or bool(self._queue) or self._refusal is not None
        self._write(response, pending.request.method, pending.keep_alive and more)
        if not self._advancing:
            # Not at once: the next handler would run inside the service that is answering.
            self._loop.call_soon(self._advance)

    def _write(self, response: HttpResponse, method: str, keep_alive: bool) -> None:
        headers, body = web.render(response, method)
        if not keep_alive:
            headers.append((b"connection", b"close"))
        status = f"HTTP/1.1 {response.status:d} {responses.get(response.status, '')}".encode()
        lines = [status, *(name.title() + b": " + value for name, value in headers), b"", body]
        self._link.write(b"\r\n".join(lines))
        if not keep_alive:
            self._accepting = False
            self._queue.clear()
            self._link.close()

    def _close_if_idle(self) -> None:
        left_s = IDLE_S if self._current else self._active_s + IDLE_S - self._loop.time()
        if left_s > 0:
            self._timer = self._loop.call_later(left_s, self._close_if_idle)
        else:
            self._link.close()
