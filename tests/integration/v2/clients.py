"""Runs other people's v2 clients, unmodified, and takes the cluster's leader away meanwhile.

`urls` are where the client is told to go. With `proxied`, it is told to stay there.
"""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.harness.binaries import ETCDCTL, clean_environment
from tests.harness.v2 import V2
from tests.harness.waiting import PATIENCE_S, eventually
from tests.integration.clients.test_clients import PYTHON

SCRIPTS = ["with_python_etcd.py", "with_patroni.py"]


@contextmanager
def _running(command, env=()):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=clean_environment() | dict(env), text=True, **pipes) as it:
        try:
            yield it
        finally:
            it.kill()


def _lose_leader(cluster):
    cluster.leader().kill()
    cluster.leader()


def check_script(script, cluster, urls, *, proxied=False, account=(), meanwhile=_lose_leader):
    """A script prints a line when it wants the leader gone, and reads one once it is."""
    addresses = ",".join(url.removeprefix("http://") for url in urls)
    mode = "proxied" if proxied else "direct"
    with _running(
        [PYTHON, "-I", Path(__file__).with_name(script), addresses, mode, *account]
    ) as it:
        assert it.stdout.readline() == "lose the leader\n", it.stderr.read()
        meanwhile(cluster)
        output, errors = it.communicate("\n", timeout=2 * PATIENCE_S)
    assert (it.returncode, output) == (0, "done\n"), errors


def check_etcdctl(cluster, urls, *, proxied=False, account=()):
    options = [f"--endpoints={','.join(urls)}", f"--total-timeout={PATIENCE_S}s"]
    options += ["--no-sync"] * proxied + [f"--username={':'.join(account)}"] * bool(account)

    def start(*args):
        return _running([ETCDCTL, *options, *args], {"ETCDCTL_API": "2"})

    def etcdctl(*args, status=0):
        with start(*args) as it:
            output, errors = it.communicate(timeout=2 * PATIENCE_S)
        assert it.returncode == status, (output, errors)
        return output

    def waited_at():
        return [it for it in cluster if V2(it.client_url, account=account).stats()["watchers"]]

    assert etcdctl("set", "/ctl/d/k", "one", "--ttl=1000") == "one\n"
    etcdctl("mk", "/ctl/d/k", "two", status=4)
    etcdctl("mkdir", "/ctl/empty")
    etcdctl("updatedir", "/ctl/empty", "--ttl=1000")
    assert etcdctl("ls", "--quorum", "-r", "-p", "/ctl") == "/ctl/d/\n/ctl/d/k\n/ctl/empty/\n"
    [line] = (it for it in etcdctl("member", "list").splitlines() if "isLeader=true" in it)
    assert f"name={cluster.leader().name} " in line
    assert etcdctl("cluster-health").endswith("cluster is healthy\n")

    index = V2(cluster.leader().client_url, account=account).get("/ctl", quorum=True).index
    eventually(lambda: not waited_at())
    with start("watch", "--recursive", f"--after-index={index}", "/ctl") as watch:
        [watched] = eventually(waited_at)
        # The member that goes is to be the one that the watch is at.
        if watched is not (leader := cluster.leader()):
            leader.client.call("Maintenance.MoveLeader", targetID=watched.id)
        _lose_leader(cluster)
        assert etcdctl("set", "/ctl/d/k", "two", "--swap-with-value=one") == "two\n"
        output, errors = watch.communicate(timeout=PATIENCE_S)
    assert output == "[compareAndSwap] /ctl/d/k\ntwo\n", errors
    assert etcdctl("cluster-health", status=5).endswith("cluster is degraded\n")
    etcdctl("rm", "--recursive", "/ctl")
    etcdctl("get", "--quorum", "/ctl/d/k", status=4)
