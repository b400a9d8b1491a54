"""takeover.md and hand-back.md, under a real kube-apiserver. `test_docs.py` runs this.

It takes the pages' own addresses and ports, and changes the firewall, so it runs only in a network
namespace of its own. The three nodes share that, and only the first has an API server.

With kubeadm's flags, etcd cuts the calls that it has when it stops. Given `--drains`, it has
`--listen-client-http-urls` too, and answers them.
"""

import itertools
import json
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

from benchmarks.workloads.apiserver import KUBE_APISERVER
from petcd.api.errors import EtcdError
from tests.e2e.store.apiserver import ApiError, running_apiserver
from tests.e2e.store.test_failover import CONFIG_MAPS, SECRETS, version
from tests.harness.binaries import ETCD
from tests.harness.member import Member
from tests.harness.messages import prefix
from tests.harness.pki import LOOPBACK, Authority
from tests.harness.waiting import eventually
from tests.integration.standby.pages import Page, Shell, finish, output
from tests.integration.standby.pairs import await_following

ADDRESSES = {"cp1": "10.0.0.1", "cp2": "10.0.0.2", "cp3": "10.0.0.3"}
LOCAL_ETCD = "https://127.0.0.1:2379"


class Node:
    """What kubeadm leaves on a control-plane node, and a petcd that has yet to start."""

    def __init__(self, name, directory, authority, settings, drains):
        ip, root = ADDRESSES[name], directory / name
        pki, self._manifest = root / "etc/pki/etcd", root / "etc/manifests/etcd.yaml"
        for folder in (pki, self._manifest.parent, root / "lib"):
            folder.mkdir(parents=True)
        self._manifest.touch()
        self.var_lib = root / "lib"
        # On one machine, a peer may call from any of the addresses.
        own = authority.issue(name, (*LOOPBACK, *ADDRESSES.values()))
        client = authority.issue("kube-etcd-healthcheck-client", ())
        shutil.copy(authority.cert, pki / "ca.crt")
        for stem, pair in (("server", own), ("peer", own), ("healthcheck-client", client)):
            shutil.copy(pair.cert, pki / f"{stem}.crt")
            shutil.copy(pair.key, pki / f"{stem}.key")
        places = ("/etc/kubernetes", root / "etc"), ("/var/lib", self.var_lib)
        self.shell = Shell(f"{settings}\nNAME={name} IP={ip}", root, places)

        self.etcd, self.petcd = Member("etcd", root, binary=ETCD), Member("petcd", root)
        self.etcd.client_url, self.petcd.client_url = f"https://{ip}:2379", f"https://{ip}:2479"
        self.etcd.tls = self.petcd.tls = client
        self.etcd.flags = {
            "name": name,
            "data-dir": self.var_lib / "etcd",
            "listen-client-urls": self.etcd.client_url + f",{LOCAL_ETCD}" * (name == "cp1"),
            "advertise-client-urls": self.etcd.client_url,
            "listen-peer-urls": f"https://{ip}:2380",
            "initial-advertise-peer-urls": f"https://{ip}:2380",
            "initial-cluster": ",".join(f"{n}=https://{a}:2380" for n, a in ADDRESSES.items()),
            "watch-progress-notify-interval": "5s",
            **own.flags(),
            **own.flags("peer-"),
        }
        if drains:
            self.etcd.flags["listen-client-http-urls"] = f"https://{ip}:2382"

    def act_as_kubelet(self):
        if self._manifest.exists() and not self.etcd.running:
            self.etcd.start()
        elif self.etcd.running and not self._manifest.exists():
            self.etcd.stop()


def connections_to_etcd():
    """How many the API server has, as etcd sees them."""
    command = ["ss", "-Htn", "state", "established", "src", "127.0.0.1:2379"]
    return len(subprocess.run(command, check=True, capture_output=True).stdout.splitlines())


def take_over(page, nodes, more_writes, stopping, drains):
    first = nodes[0]
    before, after = "WARNING clients others still use the source", "ok clients"
    if drains:
        # That etcd has its metrics on another port.
        before = after = "WARNING clients the clients of cp1, cp2, cp3 cannot be seen"
    for node in nodes:
        node.shell.serve(page["^petcd --name"], node.petcd)
    await_following(SimpleNamespace(running=[node.petcd for node in nodes]))
    assert "Safe to promote: yes" in first.shell(page["standby status"])
    assert before in first.shell(page["--dry-run"])
    # The page's wait for quiet watches: two progress notices.
    with first.etcd.connect() as client:
        quiet = client.watch("quiet", progress_notify=True)
        quiet.receive(), quiet.receive()

    first.shell(page["^iptables"])
    more_writes()
    assert connections_to_etcd(), "the rule alone must cut nothing"
    assert "crictl stop" in page["^crictl"]
    stopping.set()
    more_writes()
    first.etcd.stop()
    stopping.clear()
    first.act_as_kubelet()
    eventually(lambda: first.shell.attempt(page["endpoint health"]).returncode == 0)
    assert not connections_to_etcd()
    more_writes()

    assert after in first.shell(page["--dry-run"])
    promoted = first.shell(page["standby promote$"])
    assert "with nothing lost" in promoted
    print(promoted)
    more_writes()
    for node in nodes:
        node.shell(page["^mv "])
        node.act_as_kubelet()
        assert not node.etcd.running
    more_writes()


def hand_back(page, nodes, more_writes):
    first = nodes[0]
    first.shell(page["snapshot save"])
    command = first.shell.start(page["standby hand-back"])
    assert "Waiting for the target" in command.stderr.readline()
    more_writes()
    for node in nodes[1:]:
        shutil.copy(first.var_lib / "back.db", node.var_lib)
    for node in nodes:
        node.shell(page["etcdutl"])
        node.shell(page["^mv /etc"])
        node.act_as_kubelet()
    handed_back = output(finish(command))
    assert "Handed back at revision" in handed_back
    print(handed_back)
    assert "already a standby of the target" in first.shell(page["standby hand-back"])
    more_writes()

    first.shell(page["^iptables -t nat -I"])
    more_writes()
    assert not connections_to_etcd(), "the rule alone must cut nothing"
    assert page["^systemctl"] == "systemctl restart petcd"
    first.petcd.stop()
    first.petcd.start()
    eventually(lambda: first.shell.attempt(page["endpoint health"]).returncode == 0)
    assert connections_to_etcd()
    first.shell(page["^iptables -t nat -D"])
    for node in nodes:
        node.petcd.stop()
    more_writes()


def lists_from_storage(api):
    """A cache that lists anew adds to this."""
    pattern = r"(?m)^apiserver_watch_cache_initializations_total\S* (\d+)"
    counts = re.findall(pattern, api.text("/metrics"))
    assert counts
    return sum(map(int, counts))


@contextmanager
def undisturbed(api, stored, stopping, drains):
    """Fails if a request does, or a watch ends or errs. Yields a wait for some more writes.

    While `stopping` is set the writes do not pause. Only those may fail, and only if etcd does not
    drain. Even then that is rare, since a write spends little of its time in etcd.
    """
    created, cut, stop = {}, set(), threading.Event()

    def write():
        for name in (f"n{n}" for n in itertools.count()):
            if stop.wait(0 if stopping.is_set() else 0.05):
                return
            try:
                created[name] = version(api.create(CONFIG_MAPS, name))
            except ApiError:
                if drains or not stopping.is_set():
                    raise
                cut.add(name)

    def watch_until_last(stream):
        events = []
        for line in stream:
            event = json.loads(line)
            assert event["type"] == "ADDED", event
            events.append((event["object"]["metadata"]["name"], version(event["object"])))
            if events[-1][0] == "last":
                return events
        raise AssertionError("the watch ended")

    def more_writes():
        goal, cut_before = len(created) + 20, set(cut)
        eventually(lambda: (writer.done() and writer.result()) or len(created) >= goal)
        assert cut == cut_before, "only etcd's stop may cut a write"

    def opened(path):
        return api.open("GET", f"{path}?watch=true&resourceVersion={version(api.get(path))}")

    lists, pool = lists_from_storage(api), ThreadPoolExecutor(2)
    with opened(CONFIG_MAPS) as busy, opened(SECRETS) as quiet:
        writer, watcher = pool.submit(write), pool.submit(watch_until_last, busy)
        try:
            yield more_writes
        finally:
            stop.set()
        writer.result()
        for path in (CONFIG_MAPS, SECRETS):
            api.create(path, "last")
        assert [name for name, _ in watch_until_last(quiet)] == ["last"]
        assert watcher.result() == stored()
    assert [*created.items()] == [each for each in stored()[:-1] if each[0] not in cut]
    assert lists_from_storage(api) == lists
    print(f"{len(created)} writes, and {len(cut)} cut")


def main(directory, drains):
    links = subprocess.run(["ip", "link", "show", "up"], check=True, capture_output=True).stdout
    assert not links, "this is not a new network namespace"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for address in ADDRESSES.values():
        subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)
    there, back = Page("takeover.md"), Page("hand-back.md")
    authority = Authority(directory / "ca")
    nodes = [Node(name, directory, authority, there["^NAME="], drains) for name in ADDRESSES]
    first = nodes[0].etcd

    def stored():
        found = first.client.get(**prefix("/registry/configmaps/default/"), sort_target="MOD")
        return [(kv.key.decode().rpartition("/")[2], kv.mod_revision) for kv in found.kvs]

    def follows():
        if first.client.status().leader == first.id:
            first.client.call("Maintenance.MoveLeader", targetID=nodes[1].etcd.id)
        return first.client.status().leader not in (0, first.id)

    with ExitStack() as stack:
        for node in nodes:
            stack.callback(node.etcd.close)
            stack.callback(node.petcd.close)
            node.act_as_kubelet()
        for node in nodes:
            node.etcd.wait_ready()
        eventually(follows, despite=EtcdError)
        local, tls = SimpleNamespace(client_url=LOCAL_ETCD), authority.issue("kube-apiserver", ())
        # As with the default of five minutes, several progress notices come between compactions.
        api = stack.enter_context(running_apiserver(KUBE_APISERVER, directory, [local], tls, "30s"))
        stopping = threading.Event()
        with undisturbed(api, stored, stopping, drains) as more_writes:
            take_over(there, nodes, more_writes, stopping, drains)
            hand_back(back, nodes, more_writes)
    assert not there.unused | back.unused
    assert not [node for node in nodes if "Traceback" in node.petcd.log_path.read_text()]


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--drains" in sys.argv)
