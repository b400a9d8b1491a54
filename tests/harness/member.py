"""One server process, with ports and a data directory that outlast its restarts."""

import functools
import http.client
import json
import os
import signal
import subprocess
from urllib.parse import urlsplit

from petcd.api.errors import EtcdError
from tests.harness import forking
from tests.harness.binaries import ETCD, SERVER, clean_environment
from tests.harness.client import Client
from tests.harness.ports import HOST, Port
from tests.harness.waiting import PATIENCE_S, eventually

_EXPERIMENTAL_IN_3_5 = {"watch-progress-notify-interval", "snapshot-catchup-entries"}


class Member:
    """`flags` holds etcd's flags by name, and may be changed between starts.

    With `pki`, an Authority, the client and peer ports use mutual TLS. `tls` is then what our
    clients present: a certificate without a CN, so that it signs nobody in.
    """

    def __init__(self, name, directory, *, binary=SERVER, flags=(), pki=None):
        self.name = name
        self.binary = binary
        self.data_dir = directory / f"{name}.etcd"
        self.log_path = directory / f"{name}.log"
        self.id = None  # known once it has answered, or has been added to a cluster
        self.process = None
        self.wrapper = ()  # a command that runs the binary in its own place
        self._ports = [Port(), Port(), Port()]
        self._clients = []
        self._log_start = 0
        self.client_url, self.peer_url, self.metrics_url = (port.url for port in self._ports)
        self.tls, tls_flags = None, {}
        if pki:
            self.client_url = self.client_url.replace("http:", "https:")
            self.peer_url = self.peer_url.replace("http:", "https:")
            self.tls = pki.issue(None, hosts=())
            tls_flags = pki.issue(name).flags() | pki.issue(name).flags("peer-")
        self.flags = {
            "name": name,
            "data-dir": self.data_dir,
            "listen-client-urls": self.client_url,
            "advertise-client-urls": self.client_url,
            "listen-peer-urls": self.peer_url,
            "initial-advertise-peer-urls": self.peer_url,
            "listen-metrics-urls": self.metrics_url,
            "initial-cluster": f"{name}={self.peer_url}",
            **tls_flags,
            **dict(flags),
        }

    def __repr__(self):
        return self.name

    def start(self, args=None, env=()):
        """Returns at once. `args` stands in for the flags."""
        assert not self.running
        self.__dict__.pop("client", None)  # the old one would sit out a reconnection back-off
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self.process = forking.Popen(
                [*self.wrapper, self.binary, *(self._args() if args is None else args)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.log_path.parent,
                env=clean_environment() | dict(env),
            )
        return self

    def _args(self):
        for name, value in self.flags.items():
            old = self.binary == ETCD and name in _EXPERIMENTAL_IN_3_5
            yield f"--{'experimental-' if old else ''}{name}={value}"

    def wait_serving(self):
        """Until it answers Status, which needs no leader."""
        return self._wait(lambda client, status: True)

    def wait_ready(self):
        """Until it answers a linearizable read or, as a learner, knows its leader."""
        return self._wait(
            lambda client, status: status.leader and (status.isLearner or client.revision())
        )

    def _wait(self, check):
        def answers():
            assert self.running, f"{self} exited with {self.process.returncode}:\n{self.log()}"
            # A channel for each look would take the CPU that the member needs in order to start.
            port = self._ports[0]
            if self.client_url.endswith(f"//{HOST}:{port.number}") and not port.is_listened_on():
                return False
            with Client(self.client_url, timeout_s=2, tls=self.tls) as client:
                status = client.status()
                self.id = status.header.member_id
                return check(client, status)

        eventually(answers, despite=EtcdError)
        return self

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def wait_exit(self):
        return self.process.wait(PATIENCE_S)

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.wait_exit()

    def kill(self):
        self.process.kill()
        self.wait_exit()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        # Until the last thread has stopped, the member may still answer a request.
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        for client in self._clients:
            client.close()
        if self.running:
            self.kill()
        for port in self._ports:
            port.release()

    def new_peer_url(self):
        """Take another peer port at the next start."""
        self._ports.append(Port())
        self.peer_url = self._ports[-1].url
        self.flags["listen-peer-urls"] = self.flags["initial-advertise-peer-urls"] = self.peer_url
        return self.peer_url

    def connect(self, **options):
        """A connection of its own, which is closed with the member."""
        self._clients.append(Client(self.client_url, **{"tls": self.tls} | options))
        return self._clients[-1]

    @functools.cached_property
    def client(self):
        return self.connect()

    def log(self):
        """What the latest process has written."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def logged(self, message):
        """The latest process's JSON log records with this `msg`."""
        lines = self.log().splitlines(keepends=True)
        records = (json.loads(line) for line in lines if line[0] == "{" and line[-1] == "\n")
        return [record for record in records if record["msg"] == message]

    def http(self, path, *, method="GET", url=None):
        """Status and body of an HTTP/1.1 request, by default to the client port."""
        scheme, address, *_ = urlsplit(url or self.client_url)
        connection = (
            http.client.HTTPSConnection(address, timeout=PATIENCE_S, context=self.tls.for_ssl())
            if scheme == "https"
            else http.client.HTTPConnection(address, timeout=PATIENCE_S)
        )
        try:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()
