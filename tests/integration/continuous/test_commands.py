"""`petcd backup`, as its users run it."""

import json
import shutil
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from petcd.api import errors
from tests.harness import backups, snapshots
from tests.harness.binaries import ETCD, PETCD, ROOT
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING
from tests.harness.pki import Authority
from tests.harness.waiting import eventually
from tests.integration.continuous import fixture
from tests.integration.continuous.states import restore, state_of

AGE = ROOT / ".cache/age/bin/age"
SECRET = b"a value that must never be seen"


def test_an_encrypted_backup_brings_back_the_cluster_and_its_ca(
    new_cluster, new_backup, place, key, tmp_path
):
    (identity, recipient), ca = key, Authority(tmp_path / "pki").issue("a CA")
    source = new_cluster(binary=ETCD).start()
    client = source[0].client
    client.put("secret/key", SECRET)
    own = f"--include-ca-cert={ca.cert}", f"--include-ca-key={ca.key}"
    backup = new_backup(source, f"--recipient={recipient}", *own)
    backup.wait_restorable()
    client.call("Auth.UserAdd", name="secret-user", password="a password")
    wanted = client.put("secret/leased", SECRET, lease=client.grant(500).ID).header.revision
    expected = client.get(**EVERYTHING).kvs
    last = client.delete(**EVERYTHING).header.revision
    assert backup.stop() == 0

    assert backups.listed(place)["latest"]["revision"] == last
    for path in filter(lambda it: it.is_file(), place.rglob("*")):
        content = path.read_bytes()
        assert content.startswith(b"age-encryption.org/v1") == (path.parent.name != "records")
        assert not any(it in content for it in (SECRET, b"secret", b"PRIVATE"))

    restored = new_cluster(binary=PETCD)
    flags = f"--from={place}", f"--identity={identity}", *backups.founder_flags(restored[0])
    backups.run("restore", *flags, f"--revision={wanted}", f"--to-ca-dir={tmp_path / 'ca'}")
    found = restored.start()[0].client.get(**EVERYTHING)
    assert found.kvs == expected
    assert found.header.revision > 1_000_000_000
    with refused(errors.Compacted):
        restored[0].client.get("k", revision=last)
    assert restored[0].client.time_to_live(expected[1].lease).grantedTTL == 500
    certificate = x509.load_pem_x509_certificate((tmp_path / "ca/ca.crt").read_bytes())
    assert certificate == x509.load_pem_x509_certificate(ca.cert.read_bytes())
    ca_key = load_pem_private_key((tmp_path / "ca/ca.key").read_bytes(), None)
    assert ca_key.public_key() == certificate.public_key()


@pytest.mark.soak
def test_a_pin_gives_each_founder_the_same_state_while_the_backup_grows(
    new_cluster, new_backup, place
):
    source = new_cluster().start()
    client, backup = source[0].client, new_backup(source)
    backup.wait_restorable(client.put("k", "pinned").header.revision)
    restored, pin = new_cluster(3), []
    for member in restored:
        output = backups.run("restore", f"--from={place}", *backups.founder_flags(member), *pin)
        pin = pin or output.partition("Add ")[2].split()[:2]
        client.grant(100)
        backup.wait_restorable(client.put("k", "later").header.revision)
    assert restored.start().agreed_contents()[b"k"].value == b"pinned"


@pytest.mark.soak
def test_a_restored_snapshot_suits_both_servers(source_binary, new_cluster, new_backup, tmp_path):
    source = new_cluster(binary=source_binary).start()
    client, backup = source[0].client, new_backup(source)
    backup.wait_restorable()
    client.put_all((f"k{it % 50}", b"v" * it) for it in range(500))
    client.delete("k1", range_end="k2")
    client.compact(400, physical=True)
    client.grant(700)
    expected = state_of(client)
    backup.wait_restorable(expected.revision)
    theirs = client.call("Maintenance.HashKV")
    file = tmp_path / "restored.db"

    def has_all():
        return restore(backup.place).state == expected

    eventually(has_all)
    backups.run("restore", f"--from={backup.place}", f"--to-snapshot={file}")
    for binary, more in (ETCD, ()), (PETCD, (snapshots.KEEP,)):
        again = snapshots.restored(new_cluster(binary=binary), file, *more)[0].client
        assert state_of(again) == expected
        eventually(lambda it=again: it.call("Maintenance.HashKV").hash == theirs.hash)


@pytest.mark.soak
def test_verify_compares_with_the_live_cluster(source_binary, new_cluster, new_backup, tmp_path):
    source = new_cluster(binary=source_binary).start()
    client, backup = source[0].client, new_backup(source)
    flags = f"--from={backup.place}", *backups.access_flags(source), f"--scratch-dir={tmp_path}"

    def verified(revision):
        backup.wait_restorable(revision)
        found = json.loads(backups.run("verify", *flags, "-w", "json"))
        assert (found["verified"], found["revision"]) == (True, revision)
        return found["compared"]

    assert verified(1) == "history"
    revision = client.put_all((f"k{it % 300}", b"%d" % it) for it in range(700))
    client.compact(400)
    assert verified(revision) == "history"
    client.compact(revision)
    assert verified(revision) == "keys"
    assert not list(tmp_path.glob("petcd-verify-*"))

    # The same cluster is founded anew, and gets as far with other values.
    assert backup.stop() == 0
    source[0].kill()
    shutil.rmtree(source[0].data_dir)
    client = source.start()[0].client
    assert "is behind the backup" in backups.refusal("verify", *flags)
    client.put_all((f"k{it % 300}", b"other") for it in range(700))
    assert "the backup differs from the cluster" in backups.refusal("verify", *flags)


@pytest.mark.soak
def test_it_signs_in_with_a_password_and_can_skip_verifying(new_cluster, new_backup, tmp_path):
    server = Authority(tmp_path / "pki").issue("server")
    source = new_cluster(flags={"bcrypt-cost": 4})
    member, secure = source[0], source[0].metrics_url.replace("http:", "https:")
    del member.flags["listen-metrics-urls"]
    member.flags |= {"cert-file": server.cert, "key-file": server.key}
    member.flags["listen-client-urls"] += f",{secure}"
    client = source.start()[0].client
    client.call("Auth.UserAdd", name="root", password="right")
    client.call("Auth.UserGrantRole", user="root", role="root")
    client.call("Auth.AuthEnable")
    plain, member.client_url = member.client_url, secure.removeprefix("https://")
    for more, cause in (
        (["--insecure-transport=false"], "certificate"),
        (["--insecure-skip-tls-verify"], "with the role root"),
        (["--insecure-skip-tls-verify", "--user=root:wrong"], "cannot sign in as 'root'"),
    ):
        backup = new_backup(source, *more)
        backup.wait(lambda it, cause=cause: cause in it["errors"].get("source", ""))
        assert backup.stop() == 0
    more, password = ("--insecure-skip-tls-verify", "--user=root"), {"ETCDCTL_PASSWORD": "right"}
    backup = new_backup(source, *more, env=password)
    backup.wait_restorable()
    assert "petcd_backup_last_revision 1.0" in backup.page("/metrics")
    assert json.loads(backup.page("/health"))["health"] == "true"
    member.client_url = plain


@pytest.mark.soak
def test_the_age_tool_opens_each_file_and_a_base_is_an_etcd_snapshot(place, tmp_path):
    version = fixture.FILES / "format-1"
    fixture.unpack(version, place)
    opened = {}
    for folder in ("segments", "bases", "passwords", "ca"):
        file, opened[folder] = max(place.glob(f"line-0001/{folder}/*")), tmp_path / folder
        command = [AGE, "--decrypt", "-i", version / fixture.IDENTITY, "-o", opened[folder], file]
        subprocess.run(command, check=True)
    assert snapshots.status(snapshots.ETCDUTL, opened["bases"])["revision"] == 4
    assert b"PRIVATE KEY" in opened["ca"].read_bytes()
