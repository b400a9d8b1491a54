"""Fetches a member's /metrics, with the TLS settings of the proxy's calls."""

import http.client
import socket
import ssl
from contextlib import closing
from http import HTTPStatus

from petcd.config import resolver
from petcd.config.urls import Url
from petcd.proxy.settings import Settings

_TIMEOUT_S = 5.0


async def fetch(settings: Settings, endpoint: str) -> bytes:
    """Scrapes that come together share one request. Raises OSError."""
    try:
        return await resolver.shared(("metrics", endpoint), lambda: _get(settings, endpoint))
    except (http.client.HTTPException, ValueError) as error:
        raise OSError(f"{type(error).__name__}: {error}") from None


def _get(settings: Settings, endpoint: str) -> bytes:
    if "://" not in endpoint:
        endpoint = f"{'https' if settings.dials_tls else 'http'}://{endpoint}"
    url = Url.parse(endpoint.removesuffix("/"))
    with closing(http.client.HTTPConnection(url.tls_name, url.port)) as connection:
        if url.is_unix:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(_TIMEOUT_S)
            connection.sock.connect(url.host)
        else:
            connection.sock = socket.create_connection((url.host, url.port), _TIMEOUT_S)
        if url.is_tls or settings.dials_tls:
            context = _context(settings)
            connection.sock = context.wrap_socket(connection.sock, server_hostname=url.tls_name)
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        if response.status != HTTPStatus.OK:
            raise OSError(f"it answers {response.status} {response.reason}")
        return response.read()


def _context(settings: Settings) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As with grpcio, --cacert may hold an intermediate CA.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if settings.insecure_skip_tls_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif settings.cacert:
        context.load_verify_locations(settings.cacert)
    else:
        context.load_default_certs()
    if settings.cert:
        context.load_cert_chain(settings.cert, settings.key)
    return context
