"""`make demo` and `make test` on hosts where the test bed cannot run.

Each host is this one, less something that is really taken away.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.harness.binaries import ROOT
from tests.integration.packaging.commands import attempt, output

CHECK_HOST = ROOT / "tests/testbed/check-host"
# It may read a checkout that is root's, and has no other privilege.
NOBODY = (
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
)


def after(script):
    """Runs a command after a script, in a mount namespace of their own."""
    return ("unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "-")


def path_without(folder, *names):
    """A PATH that has the system's programs, but for these."""
    folder.mkdir()
    for program in Path("/usr/bin").iterdir():
        if program.name not in names:
            (folder / program.name).symlink_to(program)
    return str(folder)


def needs(text):
    return re.findall(r"^  - (.*)", text, re.MULTILINE)


def test_this_host_lacks_nothing():
    result = attempt(ROOT / "scripts/check-test-host", cwd=ROOT)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("host", "need"),
    [
        (NOBODY, "root (this is user 65534"),
        (("unshare", "--map-root-user"), "the host's own root"),
        (("setpriv", "--bounding-set=-sys_admin"), "the right to make namespaces"),
        (("setpriv", "--bounding-set=-net_admin"), "the right to make namespaces"),
        (after("mount --bind ubuntu /etc/os-release"), "Debian 12 (this is Ubuntu 24.04)"),
        (after("umount --lazy /sys/fs/cgroup"), "cgroups"),
        (("env", "K8S_CACHE=/var/lib/jenkins/cache"), "the checkout, K8S_CACHE and TMPDIR outside"),
    ],
    ids=["user", "rootless", "no SYS_ADMIN", "no NET_ADMIN", "Ubuntu", "no cgroups", "hidden"],
)
def test_the_test_bed_names_the_one_thing_that_a_host_lacks(tmp_path, host, need):
    (tmp_path / "ubuntu").write_text('ID=ubuntu\nVERSION_ID=24.04\nPRETTY_NAME="Ubuntu 24.04"\n')
    result = attempt(*host, CHECK_HOST, cwd=tmp_path)
    assert result.returncode == 1
    (said,) = needs(result.stdout)
    assert said.startswith(need)


def test_another_kernel_is_told_to_use_linux(tmp_path):
    (tmp_path / "uname").write_text("#!/bin/sh\necho Darwin\n")
    (tmp_path / "uname").chmod(0o755)
    result = attempt(CHECK_HOST, cwd=tmp_path, PATH=str(tmp_path))
    assert (result.returncode, result.stderr) == (1, "")
    assert re.fullmatch(r"  - Linux, .* \(this is Darwin\)\n", result.stdout)


@pytest.fixture
def shallow_checkout(tmp_path):
    """The scripts alone, with no history, no tools and no environment."""
    checkout = tmp_path / "checkout"
    for folder in ("requirements", "scripts", "tests/testbed"):
        shutil.copytree(ROOT / folder, checkout / folder)
    shutil.copy(ROOT / "Makefile", checkout)
    output("git", "init", cwd=checkout)
    return checkout


def test_make_test_lists_all_that_it_lacks_before_it_fetches_anything(tmp_path, shallow_checkout):
    path = path_without(tmp_path / "bin", "cc", "systemd-analyze", "nsenter")
    before = sorted(shallow_checkout.iterdir())
    result = attempt("make", "test", cwd=shallow_checkout, PATH=path, MAKEFLAGS="")
    assert result.returncode == 2
    assert needs(result.stderr) == [
        "these programs of util-linux on PATH: nsenter",
        "some of Debian's packages: apt-get install gcc systemd",
        "a clone with its history, for the tests of upgrades: git fetch --unshallow",
    ]
    assert sorted(shallow_checkout.iterdir()) == before


def test_the_demo_with_neither_test_bed_nor_python_names_both(tmp_path, shallow_checkout):
    path = path_without(tmp_path / "bin", "unshare", "python3")
    result = attempt(
        "make", "demo", cwd=shallow_checkout, PATH=path, MAKEFLAGS="", PYTHON="python3"
    )
    assert result.returncode == 2
    assert needs(result.stdout) == ["these programs of util-linux on PATH: unshare"]
    assert "need Python 3.11" in result.stderr


@pytest.fixture
def scratch():
    """A folder of NOBODY's. It is not under `tmp_path`, which only root may enter."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, 65534, 65534)
        yield Path(folder)


def test_the_demo_without_root_runs_three_members_and_leaves_nothing(scratch):
    result = attempt(
        *NOBODY, "scripts/demo", "up", cwd=ROOT, TMPDIR=str(scratch), ETCD_NAME="other"
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert needs(result.stdout) == ["root (this is user 65534; use sudo)"]
    (written,) = re.findall(r"put greeting '(.*)'", result.stdout)
    assert result.stdout.splitlines().count(written) == 2
    first, second, _ = re.findall(r"(\S+) leads", result.stdout)
    assert first != second
    members = re.findall(r"is process (\d+)", result.stdout)
    assert [Path("/proc", pid).exists() for pid in members] == [False] * 4
    assert list(scratch.iterdir()) == []
