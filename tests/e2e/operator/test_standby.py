"""Taking over, going back and failing over, as docs/kubernetes/standby.md tells a user to."""

import contextlib
import select
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from petcd.api import errors
from tests.e2e.operator import backups, node
from tests.e2e.operator.api_traffic import ApiTraffic
from tests.e2e.operator.cluster import Cluster, manifest
from tests.e2e.operator.standby_page import FRONT, OLD, RESTORED, Page, addresses_on_the_node
from tests.e2e.operator.tools import CommandFailed, until
from tests.e2e.store.apiserver import running_apiserver
from tests.harness import snapshots
from tests.harness.client import Client
from tests.harness.etcdctl import Etcdctl

pytestmark = [pytest.mark.testbed, pytest.mark.soak]

# Two passes over a settled cluster.
TWO_PASSES_S = 22


@pytest.fixture
def page(namespace, tmp_path):
    with addresses_on_the_node():
        yield Page(namespace, tmp_path)


def standby_of(cluster):
    return cluster.status().get("standby", {})


def connect(cluster):
    return Client(cluster.status()["endpoints"], tls=node.client_files(cluster))


def start_standby(page):
    page.apply("caSecretName: old-etcd-ca")
    page.run("--dry-run")
    return Cluster(page.namespace).settle()


def promote(page, cluster, old):
    page.run("=Promoted")
    attempt = standby_of(cluster)["lastAttempt"]
    print("promotion:", attempt)
    assert (attempt["kind"], attempt["outcome"]) == ("Promotion", "Succeeded")
    assert "Stop the source" in until(lambda: cluster.events("Promoted"))[0]
    with pytest.raises(errors.Corrupt):
        old[0].client.put("late", "v")
    for member in old:
        member.kill()


def hand_back(page, cluster, target):
    file = page.folder / "snapshot.db"
    node.Etcdctl(cluster)("snapshot", "save", file)
    for member in target:
        snapshots.restore_member(member, file)
    with ThreadPoolExecutor() as pool:
        command = pool.submit(page.run, "standby hand-back")
        until(lambda: command.done() or standby_of(cluster)["state"] == "Feeding")
        for member in target:
            member.start()
        print(command.result())
    # The spec still says `promote: true`.
    until(lambda: "does not count" in cluster.conditions()["Synced"]["message"])


def assert_stays_a_standby(cluster):
    assert (standby_of(cluster)["state"], len(cluster.events("PromoteStandby"))) == ("Following", 1)


def await_compaction(client):
    """Until all that the store holds now is compacted, so a watch cannot resume from before."""
    revision = client.revision()

    def is_compacted():
        with contextlib.suppress(errors.Compacted):
            return not client.get("k", revision=revision)
        return True

    until(is_compacted)


def test_an_api_server_moves_from_etcd_and_back_and_notices_nothing(page, tmp_path):
    front = [SimpleNamespace(client_url=f"https://{FRONT}:2379")]
    files = page.pki.issue("kube-apiserver-etcd-client", hosts=())
    binary = shutil.which("kube-apiserver")
    with (
        page.etcd("old", OLD).start() as old,
        page.etcd("restored", RESTORED) as target,
        page.haproxy(),
        running_apiserver(binary, tmp_path, front, files, compaction_interval="20s") as api,
    ):
        traffic = ApiTraffic(api)
        traffic.wake_quiet_watch("on-etcd")
        page.run("create secret tls old-etcd-ca")
        cluster = start_standby(page)
        with connect(cluster) as client:
            await_compaction(old[0].client)
            traffic.goes_on()

            page.run("STORE=petcd")
            await_compaction(client)
            traffic.goes_on()
            promote(page, cluster, old)
            traffic.goes_on()
            traffic.wake_quiet_watch("on-petcd")
            await_compaction(client)

        hand_back(page, cluster, target)
        traffic.goes_on()
        page.shell(page.block("STORE=petcd").replace("STORE=petcd", "STORE=restored"))
        await_compaction(target[0].client)
        assert_stays_a_standby(cluster)
        cluster.delete_with_volumes()
        traffic.wake_quiet_watch("on-etcd-again")
        traffic.check()
        print("events:", {path: len(events) for path, events in traffic.written.items()})


def lead_service_to(namespace, addresses):
    port = {"name": "client", "port": 2379}
    metadata = {"name": "etcd", "labels": {"kubernetes.io/service-name": "etcd"}}
    namespace.apply(
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [port]}}
    )
    namespace.patch("service/etcd", {"spec": {"selector": None}})
    namespace.kubectl("delete", "endpoints/etcd", "--ignore-not-found")
    namespace.kubectl("delete", "endpointslices", "--selector=kubernetes.io/service-name=etcd")
    namespace.apply(
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": metadata,
            "addressType": "IPv4",
            "endpoints": [{"addresses": [address]} for address in addresses],
            "ports": [port],
        }
    )


@contextlib.contextmanager
def running(etcdctl, *args):
    with etcdctl.popen("--user=ann:secret", *args) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_user_keeps_her_lock_and_her_lease_there_and_back(page, namespace):
    # Her certificate is of the old CA, and she never gets another.
    files = page.pki.issue(None, hosts=())
    etcdctl = Etcdctl(SimpleNamespace(client_url=page.service_url), tls=files)
    with page.etcd("old", OLD).start() as old, page.etcd("restored", RESTORED) as target:
        for command in (
            "user add root:toor",
            "user grant-role root root",
            "user add ann:secret",
            "role add app",
            "role grant-permission app readwrite app/ --prefix",
            "user grant-role ann app",
            "auth enable",
        ):
            Etcdctl(*old)(*command.split())
        lead_service_to(namespace, OLD)
        until(lambda: not etcdctl.attempt("--user=ann:secret", "put", "app/k", "v").returncode)
        lease = etcdctl("--user=ann:secret", "lease", "grant", "20").split()[1]
        etcdctl("--user=ann:secret", "put", "app/leased", "v", f"--lease={lease}")
        with contextlib.ExitStack() as clients:
            renewer = clients.enter_context(running(etcdctl, "lease", "keep-alive", lease))
            holder = clients.enter_context(running(etcdctl, "lock", "app/lock", "--ttl=20"))
            assert holder.stdout.readline().startswith("app/lock/")
            waiter = clients.enter_context(running(etcdctl, "lock", "app/lock", "--ttl=20"))

            def keys():
                return etcdctl.json("--user=ann:secret", "get", "app/", "--prefix")["kvs"]

            held = until(lambda: len(found := keys()) == 4 and found)

            def assert_all_is_held():
                assert keys() == held
                assert [it.poll() for it in (renewer, holder, waiter)] == [None] * 3
                assert not select.select([waiter.stdout], [], [], 0)[0]
                refused = etcdctl.attempt("--user=ann:secret", "put", "other", "v")
                assert "permission denied" in refused.stderr

            page.run("create secret tls old-etcd-ca")
            page.run("ROOT_PASSWORD", ROOT_PASSWORD="toor")
            cluster = start_standby(page)
            page.run("delete endpointslice")
            for member in (*old.followers(), old.leader()):
                member.stop()
                member.start()
                Etcdctl(member)("--user=ann:secret", "--dial-timeout=30s", "get", "app/k")
            assert_all_is_held()

            page.run("=Promoted")
            for member in old:
                member.kill()
            time.sleep(25)  # Longer than the leases would last without renewals.
            assert_all_is_held()

            hand_back(page, cluster, target)
            lead_service_to(namespace, RESTORED)
            page.run("for pod in")
            assert_all_is_held()
            assert_stays_a_standby(cluster)
            cluster.delete_with_volumes()
            time.sleep(25)
            assert_all_is_held()
            holder.send_signal(signal.SIGINT)
            assert holder.wait(60) == 0
            assert until(lambda: select.select([waiter.stdout], [], [], 0)[0])
            assert waiter.stdout.readline().startswith("app/lock/")


def test_a_region_fails_over_and_back_and_then_loses_its_source(page, namespace):
    page.shell("kubectl create secret tls etcd-ca --cert ca.crt --key ca.key")
    east, west = Cluster(namespace, "east"), Cluster(namespace, "west")
    # A standby that cannot reach its source yet forms, and does not look green.
    page.apply("name: west\n")
    west.edit(auth={"enabled": True})
    until(lambda: west.status().get("replicas") == 3)
    assert "cannot be reached" in west.wait_for("Ready", "Seeding", "False")["message"]
    assert not west.ready_pods()
    page.apply("name: east\n")
    with connect(east.settle()) as client:
        client.put("k", "east")
        west.wait_for("Synced", "Following")
        west.settle()
        assert not client.call("Auth.UserList").users

    standby = {"endpoints": ["https://west:2379"], "secretName": "east-client-tls"}
    east.edit(standby=standby)
    assert "data of its own" in east.wait_for("Stalled", "SpecRefused")["message"]
    east.edit(standby=None)
    with pytest.raises(CommandFailed, match="drop restore or standby"):
        namespace.apply(manifest("other", standby=standby, restore={"backupName": "b"}))
    kept = west.body()["spec"]["standby"]
    west.edit(standby=None)
    assert "cannot be removed" in west.wait_for("Stalled", "SpecRefused")["message"]
    west.edit(standby=kept)
    backups.back_up(west.settle(), "b")

    members, processes = east.member_ids(), west.processes()
    page.run("--for=condition=Alarm")
    assert east.events("Fenced")
    assert not east.events("DisarmAlarm")
    assert east.settle().member_ids() == members
    with connect(east) as client:
        assert client.call("Auth.AuthStatus").enabled
        client.put("k", "west")

    # The west's `promote: true` is left over, and must not take the writes back.
    east.edit(standby={"promote": True})
    until(lambda: standby_of(east)["state"] == "Promoted")
    until(lambda: "does not count" in west.conditions()["Synced"]["message"])
    time.sleep(TWO_PASSES_S)
    assert_stays_a_standby(west)

    east.scale(0)
    west.wait_for("Ready", "SourceUnreachable", "False")
    time.sleep(TWO_PASSES_S)
    assert len(west.ready_pods()) == 3
    with connect(west) as client:
        assert client.kv("k", serializable=True).value == b"west"
        page.run("force-promote")
        west.wait_for("Synced", "Promoted", "False")
        until(lambda: "petcd.io/force-promote" not in west.body()["metadata"]["annotations"])
        client.put("k", "forced")
    assert west.settle().processes() == processes
