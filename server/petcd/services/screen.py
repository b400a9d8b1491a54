"""What every HTTP request on a client port passes first: the host whitelist, and CORS."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

from petcd.net.call import HttpRequest, HttpResponse
from petcd.node.node import Node
from petcd.services.gateway.paths import PREFIXES

# etcd's own words, which users search for.
_COMMON_NAME_IGNORED = HttpResponse(
    HTTPStatus.BAD_REQUEST,
    b"CommonName of client sending a request against gateway will be ignored and not used as "
    b"expected\n",
)


def screen(node: Node, request: HttpRequest) -> HttpResponse | Mapping[str, str]:
    config = node.config
    # Under TLS the certificate already ties the name to the server, so DNS rebinding cannot work.
    if not request.is_tls and not _allows(config.host_whitelist, host := _host_name(request)):
        text = f"the host {host!r} is not in host-whitelist; add it there, or use TLS\n"
        return HttpResponse(HTTPStatus.MISDIRECTED_REQUEST, text.encode())
    if (
        request.common_name
        and config.client_cert_auth
        and config.enable_grpc_gateway
        and request.path.startswith(PREFIXES)
        and node.machine.auth.enabled
    ):
        return _COMMON_NAME_IGNORED
    headers = _cors_headers(config.cors, request.headers.get("origin", ""))
    return HttpResponse(HTTPStatus.OK, headers=headers) if request.method == "OPTIONS" else headers


def _allows(allowed: Sequence[str], name: str) -> bool:
    return not allowed or "*" in allowed or name.lower() in map(str.lower, allowed)


def _host_name(request: HttpRequest) -> str:
    host = request.headers.get("host", "")
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdecimal() else host).removeprefix("[").removesuffix("]")


def _cors_headers(allowed: Sequence[str], origin: str) -> dict[str, str]:
    anyone = _allows(allowed, "*")
    headers = {} if anyone else {"Vary": "Origin"}
    if _allows(allowed, origin):
        headers["Access-Control-Allow-Origin"] = "*" if anyone else origin
        headers["Access-Control-Allow-Methods"] = "POST, GET, OPTIONS, PUT, DELETE"
        headers["Access-Control-Allow-Headers"] = "accept, content-type, authorization"
    return headers
