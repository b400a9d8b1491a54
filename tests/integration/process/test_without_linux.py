"""What runs on a laptop needs nothing that only Linux has. Here real processes go without it."""

import subprocess
import sys

import pytest

from tests.harness.binaries import PETCD
from tests.harness.etcdctl import Etcdctl
from tests.harness.pki import Authority
from tests.harness.proxy import Proxy
from tests.harness.waiting import PATIENCE_S

pytestmark = pytest.mark.unlike_etcd_3_5("it is Python that is changed")

# Python runs this first in each process. It makes the standard library that of macOS.
SITE = """
import errno, fcntl, os, pathlib, resource, select, signal, socket, time

for module, names in (
    (os, "memfd_create fdatasync posix_fallocate posix_fadvise sched_getaffinity pipe2 eventfd "
         "pidfd_open splice copy_file_range O_DIRECT O_TMPFILE O_PATH O_NOATIME"),
    (socket, "TCP_KEEPIDLE TCP_USER_TIMEOUT TCP_QUICKACK TCP_CORK TCP_INFO SO_PEERCRED MSG_MORE "
             "SOCK_CLOEXEC SOCK_NONBLOCK AF_NETLINK"),
    (select, "epoll"),
    (signal, "SIGRTMIN sigtimedwait sigwaitinfo"),
    (resource, "prlimit RUSAGE_THREAD"),
    (fcntl, "F_SETPIPE_SZ F_GETPIPE_SZ"),
    (time, "CLOCK_BOOTTIME"),
):
    for name in names.split():
        vars(module).pop(name, None)
os.process_cpu_count = os.cpu_count  # as it is where there is no sched_getaffinity

real_fcntl, real_fsync, real_setrlimit = fcntl.fcntl, os.fsync, resource.setrlimit
fcntl.F_FULLFSYNC = 51

def note(kind):
    with pathlib.Path(__file__).with_name("syncs").open("a") as file:
        print(kind, file=file)

def full_sync(descriptor, command, *rest):
    if command != fcntl.F_FULLFSYNC:
        return real_fcntl(descriptor, command, *rest)
    note("full")
    return real_fsync(descriptor)

def setrlimit(kind, limits):
    if kind == resource.RLIMIT_NOFILE and limits[0] > 10240:
        raise ValueError("current limit exceeds maximum limit")
    real_setrlimit(kind, limits)

fcntl.fcntl, resource.setrlimit = full_sync, setrlimit
os.fsync = lambda descriptor: note("only as far as the drive's cache")
"""
EMBEDDED = """
import sys
from petcd.client import Client, Tls
from petcd.embed import Server

ca, cert, key = sys.argv[1:]
with Server(cert_file=cert, key_file=key) as server:
    with Client(server.endpoint, tls=Tls.from_files(ca)) as client:
        client.put("k", "v")
        print(client.get("k").value.decode())
"""


@pytest.fixture
def wrapper(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITE)
    hide = "for it in /proc /sys /dev/shm; do mount -t tmpfs -o ro none $it; done"
    script = f'set -e; {hide}; ulimit -Sn 256; PYTHONPATH=$0 exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE_S)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_cluster_its_proxy_and_its_commands(new_cluster, wrapper, tmp_path):
    pki = Authority(tmp_path / "pki")
    cluster = new_cluster(pki=pki, flags={"snapshot-count": 5, "snapshot-catchup-entries": 1})
    first = cluster[0]
    first.wrapper = wrapper
    cluster.start()
    for number in range(20):
        first.client.put("k", str(number))
    joiner = cluster.add(learner=True)
    joiner.wrapper = wrapper
    assert joiner.start().wait_ready().logged("applied snapshot")
    assert "os_fd_limit 10240" in first.http("/metrics")[1]

    serving = pki.issue("proxy")
    flags = {"cacert": pki.cert, "cert": first.tls.cert, "key": first.tls.key}
    flags |= {"cert-file": serving.cert, "key-file": serving.key}
    with Proxy(tmp_path, [first], flags=flags, tls=pki.anonymous) as proxy:
        proxy.wrapper = wrapper
        assert Etcdctl(proxy.start().wait_ready())("get", "k") == "k\n19\n"

    dial = [f"--endpoints={first.client_url}", *first.tls.etcdctl_args()]
    assert run(*wrapper, PETCD, "ctl", "get", "k", *dial) == "k\n19\n"
    run(*wrapper, PETCD, "snapshot", "save", tmp_path / "db", *dial)
    run(*wrapper, PETCD, "snapshot", "restore", tmp_path / "db", f"--data-dir={tmp_path / 'new'}")
    assert set((tmp_path / "syncs").read_text().splitlines()) == {"full"}


def test_an_embedded_server_with_tls(wrapper, tmp_path):
    own = Authority(tmp_path / "pki").issue("embedded")
    assert run(*wrapper, sys.executable, "-c", EMBEDDED, own.ca, own.cert, own.key) == "v\n"
