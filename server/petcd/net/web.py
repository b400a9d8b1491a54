"""Plain HTTP requests, whichever version carried them: finding a route and guarding its answer."""

import logging
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from urllib.parse import parse_qs, unquote

from petcd.api.errors import Code, EtcdError
from petcd.net.call import HttpHandler, HttpRequest, HttpResponse, Respond
from petcd.net.exchange import Carrier
from petcd.net.limits import Limits

MAX_HEAD_BYTES = 64 * 1024

TOO_LARGE = HttpResponse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, b"the request body is too large\n")
_NOT_FOUND = HttpResponse(HTTPStatus.NOT_FOUND, b"404 page not found\n")
_CRASHED = HttpResponse(
    HTTPStatus.INTERNAL_SERVER_ERROR, b"internal error; the server's log has the cause\n"
)
_STATUS_BY_CODE = {
    Code.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    Code.FAILED_PRECONDITION: HTTPStatus.BAD_REQUEST,
    Code.OUT_OF_RANGE: HTTPStatus.BAD_REQUEST,
    Code.UNAUTHENTICATED: HTTPStatus.UNAUTHORIZED,
    Code.PERMISSION_DENIED: HTTPStatus.FORBIDDEN,
    Code.NOT_FOUND: HTTPStatus.NOT_FOUND,
    Code.RESOURCE_EXHAUSTED: HTTPStatus.TOO_MANY_REQUESTS,
    Code.UNIMPLEMENTED: HTTPStatus.NOT_IMPLEMENTED,
    Code.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    Code.DEADLINE_EXCEEDED: HTTPStatus.GATEWAY_TIMEOUT,
}
_BODILESS = (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)

_log = logging.getLogger(__name__)


def max_body_bytes(limits: Limits) -> int:
    """Room for the largest message as JSON, where bytes are in base64."""
    return 2 * limits.max_message_bytes


def parse_request(
    method: bytes, target: bytes, headers: Iterable[tuple[bytes, bytes]], body: bytes
) -> HttpRequest:
    """Header names come out in lower case, and a repeated header as one list."""
    path, _, query = target.decode(errors="replace").partition("?")
    values: dict[str, list[str]] = {}
    for name, value in headers:
        values.setdefault(name.decode("latin-1").lower(), []).append(value.decode("latin-1"))
    return HttpRequest(
        method.decode("latin-1"),
        unquote(path),
        parse_qs(query, keep_blank_values=True),
        {name: ", ".join(parts) for name, parts in values.items()},
        body,
    )


def dispatch(routes: Mapping[str, HttpHandler], request: HttpRequest, respond: Respond) -> None:
    """Have the request answered. `respond` is called at most once, whatever the handler does."""
    answered = False

    def respond_once(response: HttpResponse) -> None:
        nonlocal answered
        if not answered:
            answered = True
            respond(response)

    handler = routes.get(request.path)
    if handler is None:
        parents = [key for key in routes if key.endswith("/") and request.path.startswith(key)]
        if not parents:
            respond(_NOT_FOUND)
            return
        handler = routes[max(parents, key=len)]
    try:
        handler(request, respond_once)
    except EtcdError as error:
        respond_once(error_response(error))
    except Exception:
        _log.exception("the handler of %r failed", request.path)
        respond_once(_CRASHED)


def error_response(error: EtcdError) -> HttpResponse:
    status = _STATUS_BY_CODE.get(error.code, HTTPStatus.INTERNAL_SERVER_ERROR)
    return HttpResponse(status, f"{error.message}\n".encode())


def render(response: HttpResponse, method: str) -> tuple[list[tuple[bytes, bytes]], bytes]:
    """The header fields and the body that go on the wire."""
    fields = {name.lower(): value for name, value in response.headers.items()}
    if response.status not in _BODILESS:
        fields.setdefault("content-type", response.content_type)
        fields["content-length"] = str(len(response.body))
    # A line break in a value, echoed from a request perhaps, would start a header of its own.
    headers = [(name.encode(), b" ".join(value.encode().split())) for name, value in fields.items()]
    return headers, b"" if method == "HEAD" or response.status in _BODILESS else response.body


class WebExchange:
    """A plain request on an HTTP/2 stream."""

    def __init__(
        self,
        carrier: Carrier,
        stream_id: int,
        fields: Iterable[tuple[bytes, bytes]],
        arrived_s: float,
        routes: Mapping[str, HttpHandler],
        limits: Limits,
    ) -> None:
        self.headers = dict(fields)
        self.arrived_s = arrived_s
        self.ended = self.half_closed = False
        self._carrier = carrier
        self._id = stream_id
        self._fields = [(name, value) for name, value in fields if not name.startswith(b":")]
        if b":authority" in self.headers and b"host" not in self.headers:
            self._fields.append((b"host", self.headers[b":authority"]))
        self._routes = routes
        self._max_body_bytes = max_body_bytes(limits)
        self._body = bytearray()

    def receive(self, data: bytes, last: bool) -> None:
        self.half_closed = last
        if self.ended:
            return
        if len(self._body) + len(data) > self._max_body_bytes:
            self._respond(TOO_LARGE)
            return
        try:
            self._carrier.hold(len(data))
            self._body += data
            if last and self._carrier.backlogged:
                self._carrier.park(self._start, 0)
            elif last:
                self._start()
        except EtcdError as error:
            self.fail(error)

    def fail(self, error: EtcdError) -> None:
        self._respond(error_response(error))

    def abandon(self) -> None:
        self.ended = True
        self._take_body()

    def _take_body(self) -> bytes:
        body = bytes(self._body)
        self._body.clear()
        self._carrier.release(len(body))
        return body

    def _start(self) -> None:
        if not self.ended:
            method, target = self.headers[b":method"], self.headers.get(b":path", b"")
            request = parse_request(method, target, self._fields, self._take_body())
            dispatch(self._routes, request, self._respond)

    def _respond(self, response: HttpResponse) -> None:
        if self.ended:
            return
        self.abandon()
        fields, body = render(response, self.headers[b":method"].decode("latin-1"))
        self._carrier.begin(self._id, [(b":status", b"%d" % response.status), *fields])
        self._carrier.write(self._id, body)
        self._carrier.end(self._id, ())
