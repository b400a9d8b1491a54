"""A gRPC proxy process, which tests use as they use a member."""

from tests.harness.binaries import PETCD
from tests.harness.member import Member
from tests.harness.waiting import eventually


class Proxy(Member):
    """In front of `members`. `tls` is what our clients present, if `flags` make it serve TLS."""

    def __init__(self, directory, members, *, flags=(), tls=None, binary=PETCD):
        super().__init__("proxy", directory, binary=binary)
        self.address = self.client_url.removeprefix("http://")
        self.tls = tls
        if tls:
            self.client_url = f"https://{self.address}"
        self.flags = {"listen-addr": self.address, "advertise-client-url": self.address}
        if members:
            self.flags["endpoints"] = ",".join(member.client_url for member in members)
        self.flags |= dict(flags)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        assert not self.process or "Traceback" not in self.log(), self.log()

    def _args(self):
        return ["grpc-proxy", "start", *super()._args()]

    def wait_ready(self):
        def healthy():
            assert self.running, self.log()
            return self.http("/health")[0] == 200

        eventually(healthy, despite=OSError)
        return self

    def member_among(self, members):
        """The one that it uses."""
        endpoint = self.logged("using a member")[-1]["endpoint"]
        return next(member for member in members if member.client_url == endpoint)
