"""Runs the manifests and commands of docs/kubernetes/standby.md, and the etcd that it names."""

import contextlib
import re
import shlex
import shutil
import subprocess
import textwrap

from tests.e2e.operator import node
from tests.e2e.operator.tools import ROOT, setting
from tests.harness.binaries import ETCD, clean_environment
from tests.harness.cluster import Cluster
from tests.harness.pki import LOOPBACK, Authority

_PAGE = (ROOT / "docs/kubernetes/standby.md").read_text()
_BLOCKS = [textwrap.dedent(it) for it in re.findall(r"(?ms)^ *```\w+\n(.*?)^ *```", _PAGE)]
_HAPROXY = ROOT / ".cache/haproxy"

# It stands for the page's 192.0.2. Pods have a route to it, and no worker's pods use it.
_NETWORK = "10.244.250"
FRONT = f"{_NETWORK}.10"
OLD = [f"{_NETWORK}.{host}" for host in (11, 12, 13)]
RESTORED = [f"{_NETWORK}.{host}" for host in (21, 22, 23)]


@contextlib.contextmanager
def addresses_on_the_node():
    with contextlib.ExitStack() as added:
        for address in (FRONT, *OLD, *RESTORED):
            node.command("ip", "address", "add", f"{address}/32", "dev", "lo")
            added.callback(node.command, "ip", "address", "delete", f"{address}/32", "dev", "lo")
        yield


class Page:
    """Its commands run in `folder`, which has the files of the old CA as kubeadm names them."""

    def __init__(self, namespace, folder):
        self.namespace, self.folder = namespace, folder
        self._domain = f"{namespace.name}.svc.{node.domain()}"
        self.service_url = f"https://etcd.{self._domain}:2379"
        self.pki = Authority(folder)
        (folder / "ca.key").write_bytes(self.pki.key_pem)
        client = self.pki.issue("kube-etcd-healthcheck-client", hosts=())
        shutil.copy(client.cert, folder / "healthcheck-client.crt")
        shutil.copy(client.key, folder / "healthcheck-client.key")
        for name, pair in (("client", client), ("server", self.pki.issue("proxy", [FRONT]))):
            (folder / f"{name}.pem").write_bytes(pair.cert.read_bytes() + pair.key.read_bytes())

    def block(self, words):
        (text,) = (it for it in _BLOCKS if words in it)
        text = text.replace("default.svc.cluster.local", self._domain).replace("192.0.2", _NETWORK)
        return re.sub(r"(\w+)\.example\.com", rf"\1-members.{self._domain}", text)

    def apply(self, words):
        self.namespace.kubectl("apply", "--filename=-", stdin=self.block(words))

    def run(self, words, **variables):
        return self.shell(self.block(words), **variables)

    def shell(self, script, **variables):
        where = [f"--kubeconfig={setting('E2E_KUBECONFIG')}", f"--namespace={self.namespace.name}"]
        preamble = (
            f'kubectl() {{ command kubectl {shlex.join(where)} "$@"; }}\n'
            f'haproxy() {{ LD_LIBRARY_PATH={_HAPROXY}/lib {_HAPROXY}/bin/haproxy "$@"; }}\n'
        )
        done = subprocess.run(
            ["bash", "-euc", preamble + script],
            cwd=self.folder,
            env=clean_environment() | variables,
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert done.returncode == 0, script + done.stdout + done.stderr
        return done.stdout

    def etcd(self, name, addresses):
        """Three members of etcd 3.5 with mutual TLS, not started yet."""
        flags = {"watch-progress-notify-interval": "5s"}
        cluster = Cluster(self.folder / name, 3, binary=ETCD, flags=flags, pki=self.pki)
        for member, address in zip(cluster, addresses, strict=True):
            hosts = (*LOOPBACK, address, f"etcd.{self._domain}")
            member.client_url = f"https://{address}:2379"
            member.flags |= self.pki.issue(member.name, hosts).flags()
            member.flags["listen-client-urls"] = member.client_url
            member.flags["advertise-client-urls"] = member.client_url
        return cluster

    @contextlib.contextmanager
    def haproxy(self):
        (self.folder / "haproxy.cfg").write_text(self.block("frontend clients"))
        self.shell("STORE=old haproxy -D -f haproxy.cfg -p haproxy.pid")
        try:
            yield
        finally:
            self.shell('kill "$(cat haproxy.pid)"')
