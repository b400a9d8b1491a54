"""The parts of plain HTTP that all its versions share: requests, routes, statuses and headers."""

import json
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from urllib.parse import parse_qs, unquote

from petcd.api.errors import Code, EtcdError, Status
from petcd.net.call import HttpHandler, HttpRequest, HttpResponse
from petcd.net.connection import ClientConnection
from petcd.net.limits.settings import Limits

MAX_HEAD_BYTES = 64 * 1024

JSON = "application/json"

_NOT_FOUND = HttpResponse(HTTPStatus.NOT_FOUND, b"404 page not found\n")
_CLIENT_CLOSED_REQUEST = 499
PHRASES = {status.value: status.phrase for status in HTTPStatus} | {
    _CLIENT_CLOSED_REQUEST: "Client Closed Request"
}
_STATUS_BY_CODE: Mapping[Code, int] = {
    Code.CANCELLED: _CLIENT_CLOSED_REQUEST,
    Code.ALREADY_EXISTS: HTTPStatus.CONFLICT,
    Code.ABORTED: HTTPStatus.CONFLICT,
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


def max_body_bytes(limits: Limits) -> int:
    """A body may be twice the largest message, since JSON carries bytes in base64."""
    return 2 * limits.max_message_bytes


def parse_request(
    connection: ClientConnection,
    method: bytes,
    target: bytes,
    headers: Iterable[tuple[bytes, bytes]],
) -> HttpRequest:
    """Header names come out in lower case, and a repeated header's values joined by commas."""
    path, _, query = target.decode(errors="replace").partition("?")
    values: dict[str, list[str]] = {}
    for name, value in headers:
        values.setdefault(name.decode("latin-1").lower(), []).append(value.decode("latin-1"))
    return HttpRequest(
        method.decode("latin-1"),
        unquote(path),
        parse_qs(query, keep_blank_values=True),
        {name: ", ".join(parts) for name, parts in values.items()},
        is_tls=connection.is_tls,
        common_name=connection.common_name,
        target=target,
        remote_host=connection.remote_host,
    )


def find(routes: Mapping[str, HttpHandler], path: str) -> HttpHandler:
    if path in routes:
        return routes[path]
    parents = [key for key in routes if key.endswith("/") and path.startswith(key)]
    return routes[max(parents, key=len)] if parents else lambda _, respond: respond(_NOT_FOUND)


def status_of(error: EtcdError) -> int:
    return _STATUS_BY_CODE.get(error.code, HTTPStatus.INTERNAL_SERVER_ERROR)


def error_json(error: EtcdError, *, in_stream: bool = False) -> bytes:
    """etcd 3.6 sends `code` and `message`. Clients written for older releases read the rest."""
    fields = {"error": error.message, "code": int(error.code), "message": error.message}
    if in_stream:
        status = status_of(error)
        fields |= {
            "grpc_code": int(error.code),
            "http_code": status,
            "http_status": PHRASES[status],
        }
    return json.dumps(fields, separators=(",", ":")).encode()


def error_response(error: EtcdError) -> HttpResponse:
    return HttpResponse(status_of(error), f"{error.message}\n".encode())


TOO_LARGE = HttpResponse(
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    error_json(Status(Code.RESOURCE_EXHAUSTED, "the request body is too large")),
    JSON,
)


def render_head(response: HttpResponse) -> list[tuple[bytes, bytes]]:
    """The header fields of an answer whose length is not known."""
    fields = {name.lower(): value for name, value in response.headers.items()}
    if response.status not in _BODILESS:
        fields.setdefault("content-type", response.content_type)
    # A line break in a value, echoed from a request perhaps, would start a header of its own.
    return [(name.encode(), b" ".join(value.encode().split())) for name, value in fields.items()]


def render(response: HttpResponse, method: str) -> tuple[list[tuple[bytes, bytes]], bytes]:
    """The header fields and the body that go on the wire."""
    fields = render_head(response)
    if response.status in _BODILESS:
        return fields, b""
    # A relayed answer to HEAD comes with a length, and without a body.
    if "content-length" not in response.headers:
        fields.append((b"content-length", b"%d" % len(response.body)))
    return fields, b"" if method == "HEAD" else response.body
