"""`petcd snapshot` with --recipient and --identity, judged by the `age` tool."""

import os
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ed25519
from pyrage import x25519

from tests.harness import snapshots
from tests.harness.binaries import PETCD, ROOT

AGE = ROOT / ".cache/age/bin/age"


@pytest.fixture(scope="module")
def member(module_cluster):
    member = module_cluster().start()[0]
    member.client.put("password", "in the clear")
    return member


def save(member, path, *recipients):
    flags = (f"--recipient={each}" for each in recipients)
    return snapshots.attempt(PETCD, "save", path, f"--endpoints={member.client_url}", *flags)


def test_encrypted_snapshot_restores_with_its_identity_alone(member, new_cluster, tmp_path):
    key, file = x25519.Identity.generate(), tmp_path / "saved/e.db.age"
    (identity := tmp_path / "key.txt").write_text(str(key))
    assert save(member, file, key.to_public(), x25519.Identity.generate().to_public()).stderr == ""
    assert b"in the clear" not in file.read_bytes()
    assert (os.listdir(file.parent), file.stat().st_mode & 0o777) == ([file.name], 0o600)
    assert "is encrypted; give --identity" in snapshots.attempt(PETCD, "status", file).stderr
    heir = snapshots.restored(new_cluster(), file, f"--identity={identity}")[0]
    assert heir.client.kv("password").value == b"in the clear"


@pytest.mark.soak
def test_age_opens_our_file_and_we_open_its(member, tmp_path):
    identity, ssh, ours, plain, its = (tmp_path / name for name in "abcde")
    subprocess.run([AGE.with_name("age-keygen"), "-o", identity], check=True)
    public = subprocess.check_output([AGE.with_name("age-keygen"), "-y", identity], text=True)
    key, encoding = ed25519.Ed25519PrivateKey.generate(), formats.Encoding
    private = key.private_bytes(encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption())
    ssh.write_bytes(private)
    line = key.public_key().public_bytes(encoding.OpenSSH, formats.PublicFormat.OpenSSH).decode()
    assert save(member, ours, public, f"{line} me@laptop").returncode == 0

    for opener, armor in ((identity, ()), (ssh, ("--armor",))):
        plain.write_bytes(subprocess.check_output([AGE, "-d", "-i", opener, ours]))
        expected = snapshots.status(snapshots.ETCDUTL, plain)
        its.write_bytes(subprocess.check_output([AGE, "-e", *armor, "-i", opener, plain]))
        shown = snapshots.run(PETCD, "status", its, "--identity", opener).stdout
        assert shown.startswith(f"{expected['hash']:x}, {expected['revision']},")


@pytest.mark.soak
def test_mistake_with_a_key_or_the_file_is_named(member, tmp_path):
    key, file, identity = x25519.Identity.generate(), tmp_path / "e.age", tmp_path / "key.txt"
    for recipient, cause in (("", "--recipient is empty"), (key, "is a private key")):
        refused = save(member, file, recipient)
        assert (refused.returncode, cause in refused.stderr, file.exists()) == (1, True, False)
        assert str(key) not in refused.stderr
    save(member, file, key.to_public())

    def restore(given=identity):
        flags = ("--identity", given, "--data-dir", tmp_path / "new")
        return snapshots.attempt(PETCD, "restore", file, *flags).stderr

    identity.write_text(str(x25519.Identity.generate()))
    assert "encrypted to none of the identity's keys" in restore()
    assert (
        restore(key)
        == "petcd: the identity must be a file's path, and not the private key itself\n"
    )
    identity.write_text(str(key))
    file.write_bytes(file.read_bytes()[:-1])
    assert f"cannot decrypt {file}: it is cut" in restore()
    assert sorted(os.listdir(tmp_path)) == ["e.age", "key.txt"]
