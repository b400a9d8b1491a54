"""Real etcd as a discovery service of either kind, and a real proxy to put before it."""

import json
import secrets
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode

from petcd.api import identity
from tests.harness.dns import TOOLS
from tests.harness.ports import HOST, Port
from tests.harness.waiting import eventually


class Token:
    """One cluster's keys at `service`."""

    def register(self, name, url):
        """As another member would."""
        self.put(self.member_key(url), f"{name}={url}")

    def member_key(self, url):
        return f"{self.members}{identity.member_id([url], self.salt):x}"


class V2(Token):
    members = ""

    def __init__(self, service):
        self.service = service
        self.path = f"/v2/keys/_etcd/registry/{secrets.token_hex(8)}"
        self.salt = service.client_url + self.path
        self.flags = {"discovery": self.salt}

    def put(self, key, value):
        query = urlencode({"value": value})
        assert self.service.http(f"{self.path}/{key}?{query}", method="PUT")[0] in (200, 201)

    def entries(self):
        nodes = json.loads(self.service.http(self.path)[1])["node"].get("nodes", [])
        return {node["key"].rpartition("/")[2]: node["value"] for node in nodes}


class V3(Token):
    members = "members/"

    def __init__(self, service):
        self.service = service
        self.salt = secrets.token_hex(8)
        self.root = f"/_etcd/registry/{self.salt}/"
        self.flags = {"discovery-token": self.salt, "discovery-endpoints": service.client_url}

    def put(self, key, value):
        self.service.client.put(self.root + key, value)

    def entries(self):
        found = self.service.client.get(f"{self.root}members/", range_end=f"{self.root}members0")
        return {kv.key.decode().removeprefix(self.root): kv.value.decode() for kv in found.kvs}


@contextmanager
def http_proxy(directory, user, password):
    """Yields tinyproxy's address, and the path of its log."""
    port, settings, log_path = Port(), directory / "tinyproxy.conf", directory / "tinyproxy.log"
    settings.write_text(f"Listen {HOST}\nPort {port.number}\nBasicAuth {user} {password}\n")

    def listens():
        assert process.poll() is None, log_path.read_text()
        with socket.create_connection((HOST, port.number)):
            return True

    with (
        log_path.open("wb") as log,
        subprocess.Popen([TOOLS / "bin/tinyproxy", "-d", "-c", settings], stdout=log) as process,
    ):
        try:
            eventually(listens, despite=ConnectionRefusedError)
            yield f"{HOST}:{port.number}", log_path
        finally:
            process.kill()
            port.release()
