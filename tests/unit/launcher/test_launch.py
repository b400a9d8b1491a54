"""`petcd launch` as a real process, with the test as its operator."""

import contextlib
import shutil
import subprocess
import time
import urllib.error
import urllib.request
from random import Random

import pytest
import yaml

from petcd.api import errors, fence, identity
from petcd.config.sources import arguments
from petcd.formats.tickets import (
    REPORT_PATH,
    ClusterState,
    Phase,
    Report,
    RestoreOrders,
    Ticket,
    digest,
    retired_list,
)
from petcd.launcher import member_config
from petcd.launcher.flags import LaunchFlags
from petcd.member.identity import Identity
from petcd.member.inspection import inspect
from petcd.member.restore import from_survivor
from petcd.state.mvcc.skips import clock_revision
from tests.harness import forking
from tests.harness.binaries import PETCD, clean_environment
from tests.harness.client import Client
from tests.harness.ports import Port
from tests.harness.waiting import PATIENCE_S, eventually

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Pod:
    def __init__(self, folder, name, settings):
        self.name, self.folder, self.data = name, folder / name, folder / name / "data"
        self.data.mkdir(parents=True)
        self.client_port, self.peer_port, self.status_port = self._ports = Port(), Port(), Port()
        self.client = Client(self.client_port.url)
        self.process = None
        shared = {
            "data-dir": str(self.data),
            "listen-client-urls": self.client_port.url,
            "listen-peer-urls": self.peer_port.url,
            "listen-metrics-urls": self.status_port.url,
            **settings,
        }
        (self.folder / "shared").write_text(yaml.safe_dump(shared))

    def start(self):
        flags = {
            "name": self.name,
            "pod-uid": "uid",
            "peer-url": self.peer_port.url,
            "client-url": self.client_port.url,
            "shared-config": "shared",
            "member-config": "member.yaml",
            "ticket-file": "ticket",
            "retired-file": "retired",
        }
        with (self.folder / "log").open("w") as log:
            command = [PETCD, "launch", *(f"--{flag}={value}" for flag, value in flags.items())]
            self.process = forking.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=clean_environment(),
            )
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0

    def close(self):
        self.process.kill()
        self.process.wait()
        print(self.log())
        self.client.close()
        for port in self._ports:
            port.release()

    def log(self):
        return (self.folder / "log").read_text()

    def get(self, path):
        try:
            with DIRECT.open(self.status_port.url + path, timeout=PATIENCE_S) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read()

    def wait_for(self, phase):
        def reported():
            report = Report.decode(self.get(REPORT_PATH)[1])
            return report.phase == phase and report

        return eventually(reported, despite=OSError)

    def deliver(self, text):
        (self.folder / "next").write_text(text)
        (self.folder / "next").replace(self.folder / "ticket")

    def retire(self, cluster_id):
        (self.folder / "retired").write_text(retired_list([1, cluster_id]))

    def found(self, phase=Phase.EMPTY, state=ClusterState.NEW):
        url, nonce = self.peer_port.url, self.wait_for(phase).nonce
        member_id = identity.member_id([url], nonce)
        ids = (identity.cluster_id([member_id]), member_id)
        self.deliver(Ticket(nonce, state, f"{self.name}={url}", nonce, *ids).encode())
        report = self.wait_for(Phase.RUNNING)
        assert (report.cluster_id, report.member_id) == ids
        eventually(lambda: self.client.put("k", "v"), despite=errors.EtcdError)
        return report

    def join(self, leader, phase):
        nonce = self.wait_for(phase).nonce
        added = eventually(
            lambda: leader.client.call(
                "Cluster.MemberAdd", peerURLs=[self.peer_port.url], isLearner=True
            ),
            despite=errors.Unhealthy,
        )
        peers = ",".join(f"{pod.name}={pod.peer_port.url}" for pod in (leader, self))
        ids = (added.header.cluster_id, added.member.ID)
        self.deliver(Ticket(nonce, ClusterState.EXISTING, peers, "", *ids).encode())
        assert self.wait_for(Phase.RUNNING).member_id == added.member.ID
        return added.member.ID


@pytest.fixture
def new_pod(tmp_path, forked_starts):
    with contextlib.ExitStack() as pods:

        def start(name, settings=(("auto-compaction-retention", "5h"),)):
            pod = Pod(tmp_path, name, dict(settings)).start()
            return pods.enter_context(contextlib.closing(pod))

        yield start


@pytest.fixture
def pod(new_pod):
    return new_pod("e-0")


def test_an_empty_pod_is_alive_but_serves_nothing_and_writes_nothing(pod):
    assert pod.wait_for(Phase.EMPTY).pod_uid == "uid"
    assert (pod.get("/readyz")[0], pod.get("/livez")[0]) == (503, 200)
    with pytest.raises(errors.Status, match="has not started") as refusal:
        pod.client.put("k", "v")
    assert refusal.value.code is errors.Code.UNAVAILABLE
    pod.deliver("not a ticket")
    eventually(lambda: "ignoring the ticket file" in pod.log())
    pod.stop()
    assert not list(pod.data.iterdir())


def test_an_empty_pod_refuses_web_pages(pod):
    pod.wait_for(Phase.EMPTY)
    for url in (pod.client_port.url + "/livez", pod.status_port.url + REPORT_PATH):
        request = urllib.request.Request(url, headers={"Origin": "https://page.example"})
        with pytest.raises(urllib.error.HTTPError) as refusal:
            DIRECT.open(request, timeout=PATIENCE_S)
        with refusal.value:
            assert refusal.value.code == 403


def test_a_member_with_data_starts_without_a_ticket_and_reports_its_settings(pod):
    before = pod.found()
    assert before.settings["auto-compaction-retention"] == "5h0m0s"
    pod.stop()
    (pod.folder / "ticket").unlink()
    assert pod.start().wait_for(Phase.RUNNING).member_id == before.member_id
    assert eventually(lambda: pod.client.kv("k"), despite=errors.EtcdError).value == b"v"


def test_a_ticket_cannot_be_replayed_after_a_wipe(pod):
    pod.found()
    pod.stop()
    shutil.rmtree(pod.data / "member")
    pod.start()
    eventually(lambda: "ignoring a ticket for an earlier start" in pod.log())
    pod.wait_for(Phase.EMPTY)
    assert not list(pod.data.iterdir())


def test_unreadable_data_is_reported_left_alone_and_tried_again(pod):
    pod.found()
    pod.stop()
    files = [path for path in pod.data.rglob("*") if path.is_file()]
    good = {path: path.read_bytes() for path in files}
    for path in files:
        path.write_bytes(b"spoilt")
    assert pod.start().wait_for(Phase.CORRUPT).reason
    assert {path.read_bytes() for path in files} == {b"spoilt"}
    for path, content in good.items():
        path.write_bytes(content)
    pod.wait_for(Phase.RUNNING)


@pytest.mark.parametrize("while_down", [False, True])
def test_a_removed_member_waits_and_rejoins_with_its_old_data_set_aside(pod, new_pod, while_down):
    second = new_pod("e-1")
    pod.found()
    old_id = second.join(pod, Phase.EMPTY)
    if while_down:
        second.stop()
    pod.client.call("Cluster.MemberRemove", ID=old_id)
    if while_down:
        second.start()
    assert second.wait_for(Phase.REMOVED).member_id == old_id
    assert second.join(pod, Phase.REMOVED) != old_id
    assert len(list(second.data.iterdir())) == 2
    (kept,) = eventually(lambda: second.wait_for(Phase.RUNNING).set_aside)
    assert (kept.directory, kept.size_bytes > 0) == ("member.set-aside-1", True)


def test_a_survivor_founds_a_new_cluster_and_an_old_member_joins_it_only_as_a_new_one(pod, new_pod):
    second, old = new_pod("e-1"), pod.found()
    learner = second.join(pod, Phase.EMPTY)
    eventually(
        lambda: pod.client.call("Cluster.MemberPromote", ID=learner), despite=errors.EtcdError
    )
    lease = pod.client.call("Lease.LeaseGrant", TTL=600).ID
    revision = pod.client.put("kept", "v", lease=lease).header.revision
    second.stop()
    for each in (pod, second):
        each.retire(old.cluster_id)

    waiting = pod.wait_for(Phase.REMOVED)
    assert (waiting.member_id, waiting.index > old.index) == (old.member_id, True)
    assert waiting.mounted == digest([(pod.folder / "retired").read_bytes()]) != old.mounted
    earliest = clock_revision(time.time())
    new = pod.found(Phase.REMOVED, ClusterState.RECOVERED)
    assert (new.cluster_id, new.member_id) != (old.cluster_id, old.member_id)
    assert (pod.client.kv("kept").mod_revision, pod.client.kv("kept").lease) == (revision, lease)
    assert earliest < pod.client.kv("k").mod_revision <= clock_revision(time.time()) + 1
    with pytest.raises(errors.Compacted):
        pod.client.call("KV.Range", key=b"k", revision=revision)
    assert sorted(path.name for path in pod.data.iterdir()) == ["member", "member.set-aside-1"]

    second.start().join(pod, Phase.REMOVED)
    read = second.client.call("KV.Range", key=b"kept", serializable=True)
    assert (read.header.cluster_id, read.count) == (new.cluster_id, 1)


@pytest.mark.parametrize("old_is_aside", [False, True])
def test_a_recovery_that_is_cut_short_once_it_is_built_is_finished(pod, monkeypatch, old_is_aside):
    pod.found()
    pod.stop()
    monkeypatch.setattr(
        from_survivor, "complete", from_survivor.set_aside if old_is_aside else lambda _: None
    )
    from_survivor.refound(pod.data, Identity(7, 8), pod.name, pod.peer_port.url)
    assert inspect(pod.data).identity != Identity(7, 8)
    assert pod.start().wait_for(Phase.RUNNING).cluster_id == 7
    assert eventually(lambda: pod.client.kv("k"), despite=errors.EtcdError).value == b"v"


def test_a_recovery_clears_alarms_but_keeps_a_fence(pod):
    old, tag = pod.found(), fence.new_tag(Random(1))
    for raiser in (old.member_id, tag):
        pod.client.call("Maintenance.Alarm", action="ACTIVATE", memberID=raiser, alarm="NOSPACE")
    pod.stop()
    from_survivor.refound(pod.data, Identity(7, 8), pod.name, pod.peer_port.url)
    pod.start().wait_for(Phase.RUNNING)
    left = eventually(lambda: pod.client.call("Maintenance.Alarm"), despite=errors.EtcdError)
    assert [it.memberID for it in left.alarms] == [tag]


def test_a_missing_flag_is_named():
    done = subprocess.run([PETCD, "launch", "--name=e-0"], capture_output=True, text=True)
    assert (done.returncode, "--pod-uid" in done.stderr) == (2, True)


def test_by_default_history_never_fills_the_quota_and_the_report_says_so(new_pod):
    pod = new_pod("e-0", {"quota-backend-bytes": 4 << 20})
    assert pod.found().quota_compaction is None
    pod.client.put_all(((f"k{number % 10}", bytes(50_000)) for number in range(840)), in_flight=20)
    compacted = pod.wait_for(Phase.RUNNING).quota_compaction.revision
    assert 0 < compacted < pod.client.revision() - 40
    assert not pod.client.alarms()


@pytest.mark.parametrize(
    ("extra_args", "expected"),
    [
        ([], True),
        (["auto-compaction-mode=revision"], True),
        (["auto-compaction-retention=0"], False),
        (["auto-compaction-retention=5h"], False),
        (["auto-compaction-retention=5h", "quota-compaction"], True),
        (["quota-compaction=false"], False),
    ],
)
def test_a_retention_of_the_users_own_turns_quota_compaction_off(tmp_path, extra_args, expected):
    shared, own = tmp_path / "shared", tmp_path / "own"
    shared.write_text(yaml.safe_dump(arguments.to_mapping(extra_args)))
    launch = LaunchFlags(
        "e-0", "uid", "http://e-0:1", "http://e-0:2", shared, own, tmp_path, tmp_path
    )
    assert member_config.write(launch, ticket=None).quota_compaction is expected


def test_a_ticket_puts_prepared_data_in_the_place_of_a_retired_cluster(new_pod, tmp_path):
    pod = new_pod("a")
    old, url = pod.found(), pod.peer_port.url
    snapshot = tmp_path / "saved"
    save = [PETCD, "snapshot", "save", snapshot, f"--endpoints={pod.client_port.url}"]
    subprocess.run(save, check=True)
    pod.client.put("k", "later")
    flags = ["--name=a", f"--initial-cluster=a={url}", f"--initial-advertise-peer-urls={url}"]
    flags += [f"--data-dir={pod.data}/prepared-0a", "--initial-cluster-token=0a"]
    subprocess.run([PETCD, "snapshot", "restore", snapshot, *flags], check=True)
    assert pod.wait_for(Phase.RUNNING).prepared == ("0a",)

    orders = RestoreOrders(("0a",), kept=(old.cluster_id,))
    (pod.folder / "retired").write_text(retired_list([old.cluster_id]) + orders.encode())
    member_id, nonce = identity.member_id([url], "0a"), pod.wait_for(Phase.REMOVED).nonce
    ids = (identity.cluster_id([member_id]), member_id)
    pod.deliver(Ticket(nonce, ClusterState.RESTORED, f"a={url}", "0a", *ids).encode())
    assert pod.wait_for(Phase.RUNNING).prepared == ()
    assert eventually(lambda: pod.client.kv("k"), despite=errors.EtcdError).value == b"v"
    (kept,) = eventually(lambda: pod.wait_for(Phase.RUNNING).set_aside)
    assert (kept.directory, kept.keep_until_s) == ("member.set-aside-1", 0)
