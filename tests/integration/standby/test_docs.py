"""The commands of the pages on standbys work as they are written."""

import shutil
import subprocess
import sys

import pytest

from petcd.api import errors
from petcd.api.pb.standby_pb2 import LOST
from tests.harness.binaries import ROOT
from tests.harness.pki import Authority
from tests.integration.standby.pages import Page, Shell
from tests.integration.standby.pairs import assert_same, await_following, await_status


class Regions:
    """The two clusters of failover.md. East runs, and has a key."""

    def __init__(self, new_cluster, directory, size):
        self.page, authority = Page("failover.md"), Authority(directory)
        root = authority.issue("root", hosts=())
        shutil.copy(root.cert, directory / "root.crt")
        shutil.copy(root.key, directory / "root.key")
        self.east, self.west = new_cluster(size, pki=authority), new_cluster(size, pki=authority)
        east, west = (",".join(it.client_url for it in each) for each in (self.east, self.west))
        self._shell = Shell(f"{self.page['^EAST=']}\nEAST={east} WEST={west}", directory)
        self.east.start()[0].client.put("k", "first")

    def run(self, pattern):
        return self._shell(self.page[pattern])

    def start_standby(self, cluster):
        source = "WEST" if cluster is self.east else "EAST"
        for member in cluster:
            if member.running:
                member.stop()
            self._shell.serve(self.page[rf'--standby-of "\${source}"'], member)

    def fail_over(self):
        self.start_standby(self.west)
        await_following(self.west)
        assert "Safe to promote: yes" in self.run(r'^[^\n]*WEST" standby status$')
        assert "with nothing lost" in self.run("--dry-run")
        self.west[0].client.put("k", "west")

    def fail_back(self):
        await_following(self.east)
        assert "Safe to promote: yes" in self.run('EAST" standby status')
        assert "with nothing lost" in self.run('EAST" standby promote')
        self.east[0].client.put("k", "east")
        await_following(self.west)
        assert_same(self.east[0].client, self.west[0].client)


def test_a_planned_failover_leaves_a_source_that_serves_stale_reads(new_cluster, tmp_path):
    regions = Regions(new_cluster, tmp_path, 1)
    east = regions.east[0].client
    lease = east.grant(600).ID
    regions.fail_over()
    with pytest.raises(errors.Corrupt):
        east.put("k", "east")
    assert east.kv("k").value == b"first"
    assert east.stream("Lease.LeaseKeepAlive").ask(ID=lease).TTL == 600


@pytest.mark.soak
def test_a_region_fails_over_and_back_as_planned_and_by_force(new_cluster, tmp_path):
    regions = Regions(new_cluster, tmp_path, 3)
    east, west = regions.east, regions.west
    regions.fail_over()
    regions.start_standby(east)
    regions.fail_back()

    for member in west:
        member.stop()
    east[0].client.put("k", "lost")
    for member in east:
        member.kill()
    regions.start_standby(west)
    for member in west:
        member.wait_serving()
    assert "May be lost" in regions.run("--force")
    assert west[0].client.kv("k").value == b"east"

    regions.start_standby(east)
    for member in east:
        await_status(member.client, lambda it: it.state == LOST)
    regions.run("snapshot save")
    assert b"lost" in (tmp_path / "east.db").read_bytes()
    for member in east:
        member.stop()
        shutil.rmtree(member.data_dir)
    regions.start_standby(east)
    regions.fail_back()
    assert not regions.page.unused


@pytest.mark.soak
@pytest.mark.parametrize("flags", [[], ["--drains"]], ids=["as kubeadm runs it", "draining"])
def test_kube_apiserver_goes_from_etcd_to_petcd_and_back(tmp_path, flags):
    isolated = ("unshare", "--net", "--pid", "--kill-child", "--mount-proc")
    story = (sys.executable, "-m", "tests.integration.standby.kubeadm_nodes", tmp_path)
    subprocess.run([*isolated, *story, *flags], cwd=ROOT, check=True, timeout=600)
