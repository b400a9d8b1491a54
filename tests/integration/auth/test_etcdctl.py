"""Every command of etcdctl, against three members under mutual TLS and auth."""

import re
import subprocess
from contextlib import contextmanager

import pytest

from tests.harness import snapshots
from tests.harness.binaries import ETCDCTL
from tests.harness.etcdctl import Etcdctl
from tests.harness.messages import prefix
from tests.harness.waiting import eventually
from tests.integration.auth.realm import PASSWORD, Realm, grant

NEED_NO_SERVER = ("completion ", "help", "version", "snapshot restore", "snapshot status")
COVERED = set()


class Session(Etcdctl):
    """Signs in by password, and notes what is run."""

    def __init__(self, realm, used, *members, user=f"root:{PASSWORD}", tls=None):
        super().__init__(*(members or realm.cluster.running), tls=tls or realm.nameless)
        self._command += [f"--user={user}", "--dial-timeout=30s"]
        self._realm, self.used = realm, used

    def at(self, *members, **options):
        return Session(self._realm, self.used, *members, **options)

    def popen(self, *args):
        self.used |= {str(args[0]), " ".join(map(str, args[:2]))}
        return super().popen(*args)

    @contextmanager
    def running(self, *args):
        with self.popen(*args) as process:
            try:
                yield process
            finally:
                process.kill()


def covers(*commands):
    """The test fails unless it runs each of them."""
    COVERED.update(commands)
    return pytest.mark.parametrize("etcdctl", [commands], indirect=True, ids=["etcdctl"])


@pytest.fixture(scope="module")
def realm(module_cluster, pki):
    return Realm(module_cluster, pki, 3)


@pytest.fixture
def etcdctl(realm, request):
    session = Session(realm, set())
    yield session
    assert session.used >= set(request.param)


def test_no_command_is_left_out():
    text = subprocess.run([ETCDCTL, "--help"], capture_output=True, text=True, check=True).stdout
    listed = re.findall(r"^\t([a-z][a-z -]*)\t", text.partition("COMMANDS:")[2], re.MULTILINE)
    assert {command for command in listed if not command.startswith(NEED_NO_SERVER)} == COVERED


@covers("put", "get", "txn", "del", "watch", "compaction")
def test_keys(etcdctl):
    revision = etcdctl.json("put", "k", "1")["header"]["revision"]
    assert etcdctl("txn", stdin='value("k") = "1"\n\nput k 2\n\n\n').split() == ["SUCCESS", "OK"]
    assert etcdctl("get", "k") == "k\n2\n"
    assert etcdctl("del", "k") == "1\n"
    with etcdctl.running("watch", "k", f"--rev={revision + 1}") as watch:
        assert [watch.stdout.readline() for _ in range(4)] == ["PUT\n", "k\n", "2\n", "DELETE\n"]
    assert etcdctl("compaction", revision + 2) == f"compacted revision {revision + 2}\n"


@covers("lease grant", "lease timetolive", "lease keep-alive", "lease list", "lease revoke")
def test_leases(etcdctl, realm):
    lease = etcdctl("lease", "grant", 600).split()[1]
    etcdctl("put", "leased", "v", f"--lease={lease}")
    assert "attached keys([leased])" in etcdctl("lease", "timetolive", lease, "--keys")
    assert "keepalived with TTL(600)" in etcdctl("lease", "keep-alive", "--once", lease)
    assert lease in etcdctl("lease", "list")
    etcdctl("lease", "revoke", lease)
    assert realm.root.kv("leased") is None


@covers("lock", "elect")
def test_lock_and_elect_as_a_limited_user(etcdctl, realm):
    etcdctl = etcdctl.at(user=f"{realm.add_user(grant('READWRITE', **prefix('o/')))}:{PASSWORD}")
    assert etcdctl("lock", "o", "echo", "mine") == "mine\n"
    with etcdctl.running("elect", "o", "me") as leader, etcdctl.running("elect", "-l", "o") as seer:
        for process in (leader, seer):
            assert process.stdout.readline().startswith("o/")
            assert process.stdout.readline() == "me\n"


@covers(
    *("user add", "user get", "user list", "user passwd", "user grant-role", "user revoke-role"),
    *("role add", "role get", "role list", "role grant-permission", "role revoke-permission"),
    *("user delete", "role delete"),
)
def test_users_and_roles(etcdctl):
    etcdctl("role", "add", "app")
    etcdctl("role", "grant-permission", "app", "readwrite", "app/", "--prefix")
    etcdctl("user", "add", "ann:old")
    etcdctl("user", "grant-role", "ann", "app")
    etcdctl("user", "passwd", "ann", "--interactive=false", stdin="new\n")
    assert "[app/, app0) (prefix app/)" in etcdctl("role", "get", "app")
    assert etcdctl("user", "get", "ann") == "User: ann\nRoles: app\n"
    assert "ann" in etcdctl("user", "list").split()
    assert "app" in etcdctl("role", "list").split()
    ann = etcdctl.at(user="ann:new")
    assert ann("put", "app/k", "v") == "OK\n"
    etcdctl("role", "revoke-permission", "app", "app/", "--prefix")
    assert "permission denied" in ann.attempt("get", "app/k").stderr
    etcdctl("user", "revoke-role", "ann", "app")
    etcdctl("role", "delete", "app")
    etcdctl("user", "delete", "ann")
    assert "authentication failed" in ann.attempt("get", "app/k").stderr


@covers("auth disable", "auth enable", "auth status")
def test_auth(etcdctl):
    etcdctl("auth", "disable")
    assert "Status: false" in etcdctl("auth", "status")
    etcdctl("auth", "enable")
    assert "Status: true" in etcdctl("auth", "status")


@covers("endpoint health", "endpoint status", "endpoint hashkv", "defrag", "move-leader")
def test_endpoints(etcdctl, realm):
    assert [it["health"] for it in etcdctl.json("endpoint", "health")] == [True] * 3
    # For --cluster, etcdctl 3.5 lists the members without --user, so a certificate must sign in.
    by_name = etcdctl.at(realm.cluster[0], tls=realm.root_tls)
    assert by_name("defrag", "--cluster").count("Finished defragmenting") == 3
    target = realm.cluster.followers()[0]
    etcdctl("move-leader", f"{target.id:x}")
    assert realm.cluster.leader() is target
    assert [it["Status"]["leader"] for it in etcdctl.json("endpoint", "status")] == [target.id] * 3
    realm.cluster.agreed_contents()
    hashes = etcdctl.json("endpoint", "hashkv")
    assert [it["HashKV"]["hash"] for it in hashes] == [hashes[0]["HashKV"]["hash"]] * 3


@covers("alarm list", "alarm disarm")
def test_alarms(etcdctl, realm):
    member_id = realm.cluster[0].id
    realm.root.call("Maintenance.Alarm", action="ACTIVATE", memberID=member_id, alarm="NOSPACE")
    listed = etcdctl("alarm", "list")
    assert etcdctl("alarm", "disarm") == listed == f"memberID:{member_id} alarm:NOSPACE \n"
    assert realm.root.alarms() == []


@covers("snapshot save")
def test_snapshot(etcdctl, realm, tmp_path):
    revision = realm.root.put("k").header.revision
    etcdctl.at(realm.cluster[0])("snapshot", "save", tmp_path / "db")
    assert snapshots.status(snapshots.ETCDUTL, tmp_path / "db")["revision"] == revision


@covers("make-mirror")
def test_make_mirror(etcdctl, realm):
    tls = realm.nameless
    destination = [f"--dest-cacert={tls.ca}", f"--dest-cert={tls.cert}", f"--dest-key={tls.key}"]
    destination += ["--dest-insecure-transport=false", f"--dest-user=root:{PASSWORD}"]
    destination += ["--prefix=from/", "--dest-prefix=to/", realm.cluster[1].client_url]
    realm.root.put("from/before")
    with etcdctl.running("make-mirror", *destination):
        eventually(lambda: realm.root.kv("to/before"))
        realm.root.put("from/after")
        eventually(lambda: realm.root.kv("to/after"))


@covers("member add", "member list", "member promote", "member update", "member remove")
def test_members(etcdctl, realm):
    joiner = realm.cluster.new_member()
    joiner.tls, urls = realm.root_tls, f"--peer-urls={joiner.peer_url}"
    # The strict check refuses a change until the links have been up for a while.
    printed = eventually(
        lambda: etcdctl.attempt("member", "add", joiner.name, urls, "--learner").stdout
    )
    joiner.flags["initial-cluster"] = re.search(r'ETCD_INITIAL_CLUSTER="(.*)"', printed)[1]
    joiner.flags["initial-cluster-state"] = "existing"
    hex_id = f"{joiner.start().wait_ready().id:x}"
    eventually(lambda: etcdctl.attempt("member", "promote", hex_id).returncode == 0)
    etcdctl("member", "update", hex_id, urls)
    row = f"{hex_id}, started, {joiner.name}, {joiner.peer_url}, {joiner.client_url}, false"
    eventually(lambda: row in etcdctl("member", "list"))
    eventually(lambda: etcdctl.attempt("member", "remove", hex_id).returncode == 0)
    assert joiner.wait_exit() == 0


@pytest.mark.soak
@covers("check perf")
def test_check_perf(etcdctl):
    with etcdctl.running("check", "perf", "--load=s") as check:
        report = check.communicate()[0]
    # Its verdict is on the machine's speed, which is for the benchmarks to judge.
    assert "writes/s" in report
    assert "too many errors" not in report


@pytest.mark.soak
@covers("check datascale")
def test_check_datascale(etcdctl, realm, monkeypatch):
    # To fetch /metrics, etcdctl trusts the system's authorities and not --cacert.
    monkeypatch.setenv("SSL_CERT_FILE", str(realm.nameless.ca))
    with etcdctl.at(realm.cluster[0]).running("check", "datascale", "--load=s") as check:
        report, complaints = check.communicate()
    assert "PASS: Approximate system memory used" in report, complaints
