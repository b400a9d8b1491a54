"""`petcd snapshot` takes what backup scripts pass, and fails without leaving anything behind."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from contextlib import closing, suppress

import pytest

from tests.harness import snapshots
from tests.harness.binaries import PETCD, clean_environment
from tests.harness.etcdctl import Etcdctl
from tests.harness.pki import Authority
from tests.harness.ports import Port
from tests.harness.snapshots import ETCDUTL, attempt, run
from tests.harness.waiting import eventually


@pytest.fixture(scope="module")
def source(module_cluster):
    member = module_cluster(binary=PETCD).start()[0]
    member.client.put_all((f"k{number}", bytes(1000)) for number in range(100))
    return member


@pytest.fixture(scope="module")
def good(source, tmp_path_factory):
    return snapshots.save(source, tmp_path_factory.mktemp("good") / "db")


def refusal(directory, *args, **options):
    """The one line that a command fails with. It must leave `directory` as it was."""
    before = set(directory.rglob("*"))
    result = attempt(PETCD, *args, cwd=directory, **options)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    assert set(directory.rglob("*")) == before
    [line] = result.stderr.splitlines()
    return line


def test_save_is_quiet_private_and_equal_to_etcdctls(source, good, tmp_path):
    file = tmp_path / "a file"
    result = run(PETCD, "save", file, env={"ETCDCTL_ENDPOINTS": source.client_url})
    assert (result.stdout, result.stderr) == (f"Snapshot saved at {file}\n", "")
    assert file.stat().st_mode & 0o077 == 0
    assert file.read_bytes() == good.read_bytes()


def test_save_over_mutual_tls(new_cluster, tmp_path):
    member = new_cluster(binary=PETCD, pki=Authority(tmp_path / "pki")).start()[0]
    member.client.put("k")
    endpoint = f"--endpoints={member.client_url}"
    ca, *own = member.tls.etcdctl_args()
    bare = f"--endpoints={member.client_url.removeprefix('https://')}"
    for flags in ([endpoint, ca], [bare, ca], [endpoint, "--insecure-skip-tls-verify"]):
        run(PETCD, "save", *flags, tmp_path / "db", *own, "--dial-timeout=30s")
        assert snapshots.status(ETCDUTL, tmp_path / "db")["revision"] == 2
        (tmp_path / "db").unlink()

    stranger = f"--cacert={Authority(tmp_path / 'other', 'stranger').cert}"
    assert "CERTIFICATE_VERIFY_FAILED" in refusal(tmp_path, "save", "db", endpoint, stranger, *own)
    assert "cannot reach" in refusal(tmp_path, "save", "db", endpoint, ca)
    assert "given together" in refusal(tmp_path, "save", "db", endpoint, ca, own[0])
    assert "cannot read nope" in refusal(tmp_path, "save", "db", endpoint, "--cacert=nope")


def test_save_with_a_password(new_cluster, tmp_path):
    member = new_cluster(binary=PETCD).start()[0]
    save = ("save", "db", f"--endpoints={member.client_url}")
    run(PETCD, *save, "--user=root:auth is off", cwd=tmp_path)
    Etcdctl(member)("user", "add", "root", "--new-user-password=a:b")
    Etcdctl(member)("auth", "enable")
    run(PETCD, *save, "--user=root:a:b", cwd=tmp_path)
    run(PETCD, *save, "--user", "root", "--password", "a:b", cwd=tmp_path)
    run(PETCD, *save, "--user=root", stdin="a:b\r\n", cwd=tmp_path)

    earlier = (tmp_path / "db").read_bytes()
    assert "authentication failed" in refusal(tmp_path, *save, "--user=root:wrong")
    assert "user name is empty" in refusal(tmp_path, *save)
    assert (tmp_path / "db").read_bytes() == earlier


def test_save_says_why_it_cannot(source, tmp_path):
    endpoint = f"--endpoints={source.client_url}"
    assert "one selected node" in refusal(tmp_path, "save", "db", f"{endpoint},{source.peer_url}")
    assert "cannot write no/db" in refusal(tmp_path, "save", "no/db", endpoint)
    assert "is a directory" in refusal(tmp_path, "save", ".", endpoint)
    port = Port()
    try:
        assert "refused" in refusal(tmp_path, "save", "db", f"--endpoints={port.url}")
    finally:
        port.release()


@pytest.mark.parametrize("victim", ["member", "command"])
def test_a_save_that_is_cut_short_leaves_no_file(new_cluster, tmp_path, victim):
    member = new_cluster(binary=PETCD).start()[0]
    member.client.put_all(((f"k{number}", bytes(10**6)) for number in range(150)), in_flight=5)
    command = [PETCD, "snapshot", "save", tmp_path / "db", f"--endpoints={member.client_url}"]
    with subprocess.Popen(command, env=clean_environment(), stderr=subprocess.PIPE) as process:
        eventually(lambda: member.logged("sending database snapshot to client"))
        member.pause()
        member.kill() if victim == "member" else process.terminate()
        _, complaint = process.communicate()
    assert process.returncode == (1 if victim == "member" else 130), complaint
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("damage", "flags", "complaint"),
    [
        (lambda it: it[: len(it) // 2], [], "cut off"),
        (lambda it: it[:40960], ["--skip-hash-check"], "cut off"),
        (lambda it: it[:-32], [], "--skip-hash-check"),
        (lambda it: it[:20000] + b"?" + it[20001:], [], "SHA-256"),
        (lambda it: it[:12288] + bytes(4096) + it[16384:], ["--skip-hash-check"], "page 3"),
        (lambda it: it, ["--bump-revision=5"], "--mark-compacted required"),
        (lambda it: it, ["--mark-compacted"], "--mark-compacted required"),
        (lambda it: it, ["--name=other"], 'local name "other"'),
        (lambda it: it, ["--data-dir=."], "not empty"),
    ],
)
def test_restore_refuses_and_leaves_nothing(good, tmp_path, damage, flags, complaint):
    (tmp_path / "db").write_bytes(damage(good.read_bytes()))
    directories = ("--data-dir=new/data", "--wal-dir=wal")
    assert complaint in refusal(tmp_path, "restore", "db", *directories, *flags)


def test_restore_has_etcdutls_defaults(good, tmp_path):
    result = run(PETCD, "restore", "--skip-hash-check=false", good, cwd=tmp_path)
    # The IDs that every etcd started without flags has.
    assert result.stdout == (
        "Restored 100 keys at revision 101 into default.etcd, "
        "as member 8e9e05c52164694d of cluster cdf818194e3a8c32\n"
    )
    assert result.stderr == ""


def test_restore_with_a_wal_dir(new_cluster, good, tmp_path):
    cluster = new_cluster(binary=PETCD, flags={"wal-dir": tmp_path / "wal"})
    assert snapshots.restored(cluster, good, f"--wal-dir={tmp_path}/wal")[0].client.kv("k7")


def test_a_terminal_gets_a_progress_bar(source, tmp_path):
    shown = b""
    for args in (["save", "db", f"--endpoints={source.client_url}"], ["restore", "db"]):
        screen, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
        command = [PETCD, "snapshot", *args]
        with (
            subprocess.Popen(command, stderr=terminal, cwd=tmp_path, env=clean_environment()),
            closing(os.fdopen(screen, "rb", buffering=0)) as output,
            suppress(OSError),  # How a terminal says that the other side has closed it.
        ):
            os.close(terminal)
            while chunk := output.read(4096):
                shown += chunk
    assert b"saving:" in shown
    assert b"restoring:" in shown
    assert b"%|" in shown


def test_a_log_gets_lines_of_progress(source, tmp_path):
    at_once = (
        "from petcd.cli import main; from petcd.cli.console import progress; "
        "progress._LINE_EVERY_S = -1; raise SystemExit(main.main())"
    )
    shown = ""
    for args in (["save", "db", f"--endpoints={source.client_url}"], ["restore", "db"]):
        command, env = [sys.executable, "-c", at_once, "snapshot", *args], clean_environment()
        shown += subprocess.run(
            command, capture_output=True, text=True, check=True, cwd=tmp_path, env=env
        ).stderr
    assert all(re.fullmatch(r"[a-z ]+: [\d.]+ k?B of [\d.]+ kB", it) for it in shown.splitlines())
    stages = {it.partition(":")[0] for it in shown.splitlines()}
    assert stages == {"saving", "restoring"}


def test_a_member_restored_without_its_peer_url_says_how_to_set_it(good, new_cluster):
    member = new_cluster(binary=PETCD)[0]
    run(PETCD, "restore", good, f"--data-dir={member.data_dir}")
    member.start().wait_ready()
    [advice] = re.findall("`petcd (ctl member update .*?)`", member.log())
    command = [PETCD, *advice.split(), f"--endpoints={member.client_url}"]
    subprocess.run(command, check=True, env=clean_environment())
    assert member.stop() == 0
    member.start().wait_ready()
    assert "member update" not in member.log()
    [listed] = member.client.call("Cluster.MemberList").members
    assert listed.peerURLs == [member.peer_url]
