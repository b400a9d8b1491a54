"""What a relayed request says to the member, and what the member's answer says to the client."""

import base64
import re
import secrets
import string
from collections.abc import Mapping
from urllib.parse import quote

from petcd.net.call import HttpRequest, HttpResponse
from petcd.net.http_client import Answer
from petcd.services.http.json_gateway.paths import PREFIXES

# These belong to one connection, or are made anew for the next.
_NOT_PASSED_ON = frozenset(
    (
        *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te"),
        *("proxy-connection", "trailer", "transfer-encoding", "upgrade", "http2-settings"),
        *("host", "expect", "content-length"),
    )
)
# The proxy's own --cors decides which pages may call, and the member's does not.
_OF_BROWSERS = ("origin", "sec-fetch-", "access-control-")
# No user has this password.
_NOBODY = "Basic " + base64.b64encode(f"anonymous:{secrets.token_hex(16)}".encode()).decode()


def is_well_formed(request: HttpRequest) -> bool:
    """The listener has refused control characters, but HTTP/2 lets a method hold spaces."""
    return request.target.startswith(b"/") and bool(re.fullmatch("[A-Za-z-]+", request.method))


def target_of(request: HttpRequest) -> str:
    return quote(request.target, safe=string.punctuation)


def for_member(request: HttpRequest, via: str, *, shows_certificate: bool) -> dict[str, str]:
    headers = _passed_on(request.headers)
    for name, value in (("x-forwarded-for", request.remote_host), ("via", via)):
        if value:
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    # Without this header, a member would take the client for the user that the CN of the proxy's
    # certificate names. The JSON gateway never does that, and would take the header for a token.
    is_anonymous = not headers.get("authorization", "").strip()
    if shows_certificate and is_anonymous and not request.path.startswith(PREFIXES):
        headers["authorization"] = _NOBODY
    return headers


def for_client(answer: Answer, method: str, body: bytes = b"") -> HttpResponse:
    headers = _passed_on(answer.headers)
    if method == "HEAD" and "content-length" in answer.headers:
        headers["content-length"] = answer.headers["content-length"]
    return HttpResponse(answer.status, body, headers=headers)


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    named = {it.strip() for it in headers.get("connection", "").lower().split(",")}
    return {
        name: value
        for name, value in headers.items()
        if not (name in _NOT_PASSED_ON or name in named or name.startswith(_OF_BROWSERS))
    }
