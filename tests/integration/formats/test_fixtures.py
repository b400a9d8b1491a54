"""Whatever an earlier version wrote, this one opens whole and carries on from."""

import lzma
import tarfile

import pytest

from petcd import __version__
from petcd.api import errors
from petcd.storage.directory import FORMAT
from tests.harness import snapshots
from tests.harness.expect import refused
from tests.harness.ports import Port
from tests.harness.waiting import eventually
from tests.integration.formats import fixture, write, write_standby
from tests.integration.standby import pairs

pytestmark = pytest.mark.unlike_etcd_3_5("the files are petcd's own")

EVERY_VERSION = pytest.mark.parametrize(
    "version", sorted(fixture.FILES.iterdir()), ids=lambda path: path.name
)


def assert_carries_on(cluster, contents):
    member = cluster[0]
    for name, other in ("state", "log"), ("log", "state"):
        token = member.client.call("Auth.Authenticate", name=name, password=fixture.PASSWORD).token
        user = member.connect(metadata=[("token", token)])
        user.put(f"{name}/kept")
        assert user.kv(f"{name}/kept").version == 4
        with refused(errors.PermissionDenied):
            user.get(f"{other}/kept")
    revision = member.client.revoke(7).header.revision
    assert revision == contents["revision"] + 3
    member.client.compact(revision, physical=True)
    kept = cluster.agreed_contents()
    assert (b"state/reborn" in kept, b"log/reborn" in kept) == (False, True)
    member.kill()
    assert cluster.start().agreed_contents() == kept


@EVERY_VERSION
def test_data_directories(new_cluster, tmp_path, version):
    expected, cluster = fixture.expected(version), fixture.cluster_of(new_cluster, 2, tmp_path)
    with tarfile.open(version / fixture.DATA_DIRS) as archive:
        archive.extractall(cluster[0].data_dir.parent, filter="data")
    for member in cluster.start():
        assert fixture.contents(member.client) == expected["contents"]
        assert fixture.roster(member.client) == expected["roster"]
    client = cluster[0].client
    with refused(errors.NoSpace):
        client.put("k")
    client.call("Maintenance.Alarm", action="DEACTIVATE", memberID=cluster[0].id, alarm="NOSPACE")
    assert_carries_on(cluster, expected["contents"])


@EVERY_VERSION
def test_snapshot(new_cluster, tmp_path, version):
    expected, cluster = fixture.expected(version), fixture.cluster_of(new_cluster, 1, tmp_path)
    (tmp_path / "db").write_bytes(lzma.decompress((version / fixture.SNAPSHOT).read_bytes()))
    assert "NOSPACE" in snapshots.restore_member(cluster[0], tmp_path / "db", snapshots.KEEP).stdout
    assert fixture.contents(cluster.start()[0].client) == expected["contents"]
    assert_carries_on(cluster, expected["contents"])


@pytest.mark.parametrize("version", sorted(write_standby.FILES.iterdir()), ids=lambda it: it.name)
def test_a_standbys_data_directory(new_cluster, request, version):
    standby, nobody = write_standby.standby_of(new_cluster), Port()
    request.addfinalizer(nobody.release)
    with tarfile.open(version / fixture.DATA_DIRS) as archive:
        archive.extractall(standby[0].data_dir.parent, filter="data")

    client = pairs.follow(standby, [nobody.url])[0].wait_serving().client

    assert write_standby.held(client) == fixture.expected(version)
    eventually(lambda: client.status().leader)
    pairs.promote(client, force=True)
    assert client.call("Auth.UserList").users == ["log", "state"]
    assert {it: client.time_to_live(it).grantedTTL for it in client.leases()} == {1: 601, 2: 602}


def test_this_version_has_fixtures_and_the_script_leaves_them_alone():
    folder = fixture.FILES / __version__
    assert folder.is_dir(), write.__doc__
    assert fixture.expected(folder)["format"] == FORMAT
    with pytest.raises(SystemExit, match="exists"):
        write.main()
