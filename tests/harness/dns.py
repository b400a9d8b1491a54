"""A real DNS server, dnsmasq, and a way to make one process ask nothing else.

A resolver cannot be told a port, so each server has port 53 of a loopback address of its own.
"""

import os
import random
import subprocess

import dns.exception
import dns.message
import dns.query

from tests.harness.binaries import ROOT
from tests.harness.ports import HOST
from tests.harness.waiting import eventually

TOOLS = ROOT / ".cache/dns-and-proxy"
DOMAIN = "petcd.test"


class Dns:
    """Every name under DOMAIN is 127.0.0.1, except those under `absent.`. Nothing is forwarded."""

    def __init__(self, directory):
        self._directory = directory
        self._address = ".".join(map(str, (127, *random.SystemRandom().sample(range(1, 255), 3))))
        self._records = []
        self._process = None
        self.resolv_conf = directory / "resolv.conf"
        self.configure()
        # Else a machine's systemd-resolved or mDNS would be asked first, and would ask the network.
        self._nsswitch_conf = directory / "nsswitch.conf"
        self._nsswitch_conf.write_text("hosts: files dns\n")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def configure(self, *lines):
        """`lines` are resolv.conf's."""
        own = (f"nameserver {self._address}", "options timeout:1")
        self.resolv_conf.write_text("".join(f"{line}\n" for line in (*own, *lines)))

    def srv(self, service, host, port, *, priority=0, weight=0, domain=DOMAIN):
        """`srv("etcd-client", "a.petcd.test", 2379)`. It is served from the next `start` on."""
        self._records.append(f"_{service}._tcp.{domain},{host},{port},{priority},{weight}")

    def withdraw(self):
        """Serve no SRV record any more."""
        self._records.clear()
        self.start()

    def start(self, *options):
        """Or restart. `options` are dnsmasq's."""
        self.stop()
        log_path = self._directory / "dnsmasq.log"
        with log_path.open("ab") as log:
            self._process = subprocess.Popen(
                [
                    TOOLS / "bin/dnsmasq",
                    *("--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"),
                    *("--bind-interfaces", f"--listen-address={self._address}"),
                    *(f"--address=/{DOMAIN}/{HOST}", f"--local=/{DOMAIN}/"),
                    f"--address=/absent.{DOMAIN}/",
                    *(f"--srv-host={record}" for record in self._records),
                    *options,
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | {"LD_LIBRARY_PATH": str(TOOLS / "lib")},
            )

        def answers():
            assert self._process.poll() is None, log_path.read_text()
            return dns.query.udp(dns.message.make_query(DOMAIN, "A"), self._address, timeout=0.05)

        eventually(answers, despite=(dns.exception.Timeout, OSError))
        return self

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    @property
    def wrapper(self):
        """Put before a command, which keeps its process ID. The mounts are seen by it alone."""
        script = (
            'mount --bind "$0" /etc/resolv.conf && mount --bind "$1" /etc/nsswitch.conf'
            ' && shift && exec "$@"'
        )
        unshare = ["unshare", "--mount", "--propagation=private"]
        return [*unshare, "sh", "-c", script, self.resolv_conf, self._nsswitch_conf]
