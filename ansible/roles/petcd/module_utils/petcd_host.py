"""A member as the role's modules see it from its host: its settings, its health and its cluster."""

from __future__ import annotations

import http.client
import json
import os
import re
import ssl
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

ENDPOINT = "ETCD_ADVERTISE_CLIENT_URLS"
_ASSIGNMENT = re.compile(r'^(ETCD_\w+)="((?:[^"\\]|\\.)*)"$', re.MULTILINE | re.DOTALL)
_REQUEST_S = 5


class NotYet(Exception):
    """The member or the cluster is not as it should be. That may pass."""


def read_variables(config_dir: str) -> dict[str, str]:
    """What templates/petcd.env.j2 wrote, if anything."""
    path = Path(config_dir, "petcd.env")
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in _ASSIGNMENT.findall(text)}


class Admin:
    """Speaks to members as root, whose certificate also counts once auth is on."""

    def __init__(self, config_dir: str, install_dir: str) -> None:
        self._command = f"{install_dir}/current/bin/petcd"
        self._ca, self._cert, self._key = (
            f"{config_dir}/{name}" for name in ("ca.crt", "root.crt", "root.key")
        )

    def check_ready(self, endpoint: str) -> None:
        """Unlike /health, /readyz passes under NOSPACE, which a larger quota is there to mend."""
        url = urlsplit(endpoint)
        connection: http.client.HTTPConnection
        try:
            if url.scheme == "https":
                context = ssl.create_default_context(cafile=self._ca)
                context.load_cert_chain(self._cert, self._key)
                connection = http.client.HTTPSConnection(
                    url.netloc, timeout=_REQUEST_S, context=context
                )
            else:
                connection = http.client.HTTPConnection(url.netloc, timeout=_REQUEST_S)
            try:
                connection.request("GET", "/readyz")
                response = connection.getresponse()
                report = response.read().decode(errors="replace")
            finally:
                connection.close()
        except (OSError, http.client.HTTPException) as error:
            raise NotYet(f"{endpoint}: {error}") from error
        if response.status != 200:
            raise NotYet(f"{endpoint}: {'; '.join(report.splitlines())}")

    def ctl(self, endpoints: list[str], *arguments: str) -> str:
        flags = [f"--endpoints={','.join(endpoints)}", f"--command-timeout={_REQUEST_S}s"]
        if endpoints[0].startswith("https:"):
            flags += [f"--cacert={self._ca}", f"--cert={self._cert}", f"--key={self._key}"]
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("ETCDCTL_") and not name.lower().endswith("_proxy")
        }
        command = [self._command, "ctl", *flags, *arguments]
        try:
            result = subprocess.run(command, env=environment, capture_output=True, text=True)
        except OSError as error:
            raise NotYet(str(error)) from error
        if result.returncode:
            raise NotYet(f"petcd ctl {' '.join(arguments)}: {result.stderr.strip()}")
        return result.stdout

    def cluster(self, endpoints: list[str]) -> dict[str, Any]:
        listing = json.loads(self.ctl(endpoints, "member", "list", "--write-out=json"))
        return {"id": listing["header"]["cluster_id"], "members": listing["members"]}
