"""Fetches /metrics from another server. It blocks, so it belongs on a thread."""

import http.client
import socket
from contextlib import closing
from http import HTTPStatus

from petcd.config.urls import Url
from petcd.net.tls.client import SecureSocket
from petcd.net.tls.files import KeyPair
from petcd.net.tls.rules import VerifyRules

_TIMEOUT_S = 5.0


def get(url: Url, tls: tuple[VerifyRules | None, KeyPair | None] | None) -> bytes:
    """Raises OSError."""
    try:
        with closing(http.client.HTTPConnection(url.tls_name, url.port)) as connection:
            if url.is_unix:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.settimeout(_TIMEOUT_S)
                connection.sock.connect(url.host)
            else:
                connection.sock = socket.create_connection((url.host, url.port), _TIMEOUT_S)
            if tls:
                connection.sock = SecureSocket(connection.sock, url.tls_name, *tls)
            connection.request("GET", "/metrics")
            response = connection.getresponse()
            if response.status != HTTPStatus.OK:
                raise OSError(f"it answers {response.status} {response.reason}")
            return response.read()
    except (http.client.HTTPException, ValueError) as error:
        raise OSError(f"{type(error).__name__}: {error}") from None
