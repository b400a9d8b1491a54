"""Moving data between clusters, with whichever tools belong to each."""

import json

from tests.harness import forking
from tests.harness.binaries import ETCD, clean_environment
from tests.harness.etcdctl import Etcdctl
from tests.harness.waiting import PATIENCE_S

ETCDUTL = ETCD.with_name("etcdutl")
# Restores at the revision of the snapshot, as etcdutl does anyway.
KEEP = "--bump-revision=0"


def attempt(tool, *args, env=(), **options):
    """`TOOL snapshot ARGS...`"""
    command, env = [tool, "snapshot", *map(str, args)], clean_environment() | dict(env)
    return forking.run(command, env=env, timeout_s=4 * PATIENCE_S, **options)


def run(tool, *args, **options):
    result = attempt(tool, *args, **options)
    assert result.returncode == 0, result.stderr
    return result


def save(member, path):
    Etcdctl(member)("snapshot", "save", path)
    return path


def status(tool, path):
    return json.loads(run(tool, "status", path, "--write-out=json").stdout)


def restore_member(member, path, *more):
    names = ("name", "data-dir", "initial-cluster", "initial-advertise-peer-urls")
    flags = (f"--{name}={member.flags[name]}" for name in names)
    return run(ETCDUTL if member.binary == ETCD else member.binary, "restore", path, *flags, *more)


def restored(cluster, path, *more):
    """The cluster, started from the snapshot."""
    for member in cluster:
        restore_member(member, path, *more)
    return cluster.start()
