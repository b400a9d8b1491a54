"""A v2 proxy process, which tests use as they use a member."""

import json

from tests.harness.binaries import PETCD
from tests.harness.member import Member
from tests.harness.waiting import eventually


class V2Proxy(Member):
    """In front of `members`. `tls` is what our clients present, if `flags` make it serve TLS."""

    def __init__(self, directory, members, *, flags=(), tls=None, binary=PETCD):
        directory.mkdir(parents=True, exist_ok=True)
        super().__init__("v2-proxy", directory, binary=binary)
        self.tls = tls
        if tls:
            self.client_url = self.client_url.replace("http:", "https:")
        self.flags = {
            "proxy": "on",
            "data-dir": self.data_dir,
            "listen-client-urls": self.client_url,
        }
        if members:
            self.flags["initial-cluster"] = ",".join(f"{it.name}={it.peer_url}" for it in members)
        self.flags |= dict(flags)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        assert not self.process or "Traceback" not in self.log(), self.log()

    def endpoints(self):
        """The members' client URLs. petcd's proxy tries them in this order."""
        assert self.running, self.log()
        return json.loads(self.http("/v2/config/local/proxy")[1])["endpoints"]

    def wait_ready(self):
        eventually(self.endpoints, despite=OSError)
        return self

    def first_among(self, members):
        url = self.endpoints()[0]
        return next(it for it in members if it.client_url == url)
