"""The Jobs that find, restore and rehearse a continuous backup."""

import json
import shutil
from datetime import UTC, datetime

import pytest
from pyrage import x25519

from petcd_operator.backup import sealed_ca
from petcd_operator.tls import authority
from petcd_operator.tls.authority import Authority
from petcd_operator.tls.secret import Secret
from tests.harness.backups import Backup

KEY = x25519.Identity.generate()
NOW = datetime.now(UTC)
CA = Authority.new("e", 1, NOW, ()).successor("e", 2, NOW)


@pytest.fixture
def source(new_cluster, pod, tmp_path):
    """Its backup has two revisions of one key, and a CA that has been replaced once."""
    cluster, ca = new_cluster().start(), pod.folder(CA.secret().files)
    flags = [f"--include-ca-cert={ca / name}" for name in authority.FILES]
    flags += [
        f"--include-ca-key={ca}/tls.key",
        f"--recipient={KEY.to_public()}",
        "--interval=100ms",
    ]
    with Backup(cluster, pod.volume / "a b/e-continuous", tmp_path / "log", *flags) as backup:
        backup.start().wait_restorable()
        cluster[0].client.put("k", "good")
        backup.wait_restorable(cluster[0].client.put("k", "bad").header.revision)
    return cluster[0]


@pytest.fixture
def identity(pod):
    return pod.folder({"identity": str(KEY)}) / "identity"


def test_a_point_is_found_and_restored_with_all_of_the_ca(pod, source, identity, new_cluster):
    found = pod.find(pod.on_volume("a b/e-*.db"), "e")["continuous"]
    assert (found["revision"], found["isEncrypted"], found["lineStart"]["revision"]) == (3, True, 1)

    (heir,) = cluster = new_cluster()
    task = {"point": {"revision": 2}, "identityFile": identity, "skipRevisions": True}
    result = pod.seed(heir, pod.on_volume("a b/e-continuous"), wantsCa=True, **task)
    assert result["seeded"]["revision"] == 2
    manifest = json.loads(sealed_ca.unseal(result["sealedCa"], identity.read_bytes()))
    assert Secret.decode(manifest) == CA.secret()
    assert cluster.start()[0].client.kv("k").value == b"good"


@pytest.mark.soak
def test_refusals_name_the_fields_and_leave_nothing(pod, source, identity, new_cluster):
    (heir,), place = new_cluster(), pod.on_volume("a b/e-continuous")

    def refusal(point=None, **task):
        result = pod.seed(heir, place, point=point or {"latest": True}, **task)
        assert (result["succeeded"], list(heir.data_dir.iterdir())) == (False, [])
        assert "--" not in result["message"]
        assert str(pod.volume.parent) not in result["message"]
        return result["message"]

    assert "name that in identitySecretName" in refusal()
    other = pod.folder({"identity": str(x25519.Identity.generate())}) / "identity"
    assert "line-0001/" in refusal(identityFile=other)
    assert "does not hold revision 9" in refusal({"revision": 9}, identityFile=identity)
    room_bytes = shutil.disk_usage(pod.volume).total
    assert "raise storage.size" in refusal(identityFile=identity, reserveBytes=room_bytes)
    segments = sorted(pod.volume.rglob("segments/*"), key=lambda path: path.name)
    records = len(list(pod.volume.rglob("records/*.json")))
    segments[records - 1].unlink()
    assert "is missing. The latest point before it is" in refusal(identityFile=identity)
    # An older snapshot must not look later than what the damage hides.
    assert pod.find(pod.on_volume("a b/e-*.db"), "e")["continuous"]["revision"] == 3


@pytest.mark.soak
def test_the_ca_is_restored_though_the_backup_went_on_without_it(
    pod, source, identity, new_cluster, tmp_path
):
    flags = f"--recipient={KEY.to_public()}", "--interval=100ms"
    with Backup([source], pod.volume / "a b/e-continuous", tmp_path / "later", *flags) as backup:
        backup.start().wait_restorable(source.client.put("k", "later").header.revision)
    task = {"point": {"latest": True}, "identityFile": identity, "wantsCa": True}
    assert "sealedCa" in pod.seed(new_cluster()[0], pod.on_volume("a b/e-continuous"), **task)


@pytest.mark.soak
def test_a_rehearsal_compares_with_the_cluster(pod, source, identity, new_cluster):
    def rehearse(member):
        task = {"endpoint": member.client_url, "identityFile": identity, "scratchDir": pod.folder()}
        return pod.run(do="rehearse", place=pod.on_volume("a b/e-continuous"), **task)

    assert "restored 1 keys at revision 3, with the hash" in rehearse(source)["message"]
    assert "nothing to restore of cluster" in rehearse(new_cluster().start()[0])["message"]


@pytest.mark.soak
def test_a_backup_without_a_ca_is_restored_all_the_same(pod, identity, new_cluster, tmp_path):
    flag = f"--recipient={KEY.to_public()}"
    with Backup(new_cluster().start(), pod.volume / "e", tmp_path / "log", flag) as backup:
        backup.start().wait_restorable()
    task = {"point": {"latest": True}, "identityFile": identity, "wantsCa": True}
    result = pod.seed(new_cluster()[0], pod.on_volume("e"), **task)
    assert (result["succeeded"], result["caProblem"]) == (True, "the continuous backup holds none")
