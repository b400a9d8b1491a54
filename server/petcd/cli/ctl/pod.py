"""In one of the operator's pods, the member's own config file says how to reach it.

The peer certificate is the only one there that is made for a client. To the client port it is a
certificate like any other: under auth, it has the rights of the user that its CN names.
"""

import http.client
import json
import os
import shlex
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Self

from cryptography import x509

from petcd.client.security import Tls
from petcd.client.unverified import name_in
from petcd.config import sources
from petcd.config.settings import Config
from petcd.config.urls import Url
from petcd.net.x509 import pem
from petcd.net.x509.certificate import parse

#: Where the pod template has `petcd launch` write it.
MEMBER_CONFIG = Path("/run/petcd/petcd.yaml")


def _dialable(listening: Url) -> Url:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(listening.host, listening.host)
    return replace(listening, host=host)


def _leaf(path: Path) -> x509.Certificate:
    return x509.load_pem_x509_certificate(path.read_bytes())


def _common_name(path: Path) -> str | None:
    blocks = pem.blocks(path.read_bytes())
    return next((parse(it.der).common_name for it in blocks if it.label == "CERTIFICATE"), None)


class Pod:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.endpoint = str(_dialable(config.listen_client_urls[0]))
        self.certificate, self.key = config.peer_cert_file, config.peer_key_file

    @classmethod
    def find(cls) -> Self | None:
        readable = os.access(MEMBER_CONFIG, os.R_OK)
        return cls(sources.load_file(MEMBER_CONFIG)) if readable else None

    def trusting(self, tls: Tls) -> Tls:
        """All members show one certificate. A user's need not name loopback or the pods, nor
        come from the CA that the member trusts for clients."""
        served, clients_ca = self._config.cert_file, self._config.trusted_ca_file
        if not served:
            return tls
        trusted = b"\n".join(path.read_bytes() for path in (clients_ca, served) if path)
        return replace(tls, ca=tls.ca or trusted, server_name=name_in(_leaf(served)))

    def advice(self) -> str:
        """For one whom auth has refused."""
        user = self.certificate and _common_name(self.certificate)
        if not user:
            return "Sign in with --user."
        name = shlex.quote(user)
        return (
            f"In this pod you are the user {name}. Sign in with --user or --cert, or have root run "
            f"`etcdctl user add {name} --no-password` and `etcdctl user grant-role {name} ROLE`."
        )

    def complaint(self, timeout_s: float) -> str:
        """Why the member is unhealthy, if it is, from the port that asks for no user. Blocks."""
        url = _dialable(self._config.listen_metrics_urls[0])
        try:
            with closing(http.client.HTTPConnection(url.host, url.port, timeout_s)) as connection:
                connection.request("GET", "/health")
                verdict = json.load(connection.getresponse())
        except (OSError, ValueError, http.client.HTTPException) as error:
            return f"{url}/health: {error}"
        return "" if verdict["health"] == "true" else str(verdict["reason"])
