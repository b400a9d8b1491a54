"""Servers for the tests: shared where a test only needs keys of its own, else fresh."""

import itertools
import shutil
from contextlib import ExitStack, contextmanager

import pytest

from tests.harness.binaries import ETCD, SERVER
from tests.harness.client import Client
from tests.harness.cluster import Cluster

_LOG_TAIL_CHARS = 4000
_live_clusters = []


@contextmanager
def _supervised(directory, size, **options):
    with Cluster(directory, size, **options) as cluster:
        _live_clusters.append(cluster)
        try:
            yield cluster
        finally:
            _live_clusters.remove(cluster)
    for member in cluster:
        shutil.rmtree(member.data_dir, ignore_errors=True)
    # A fault that no client saw is still a fault.
    for path in (member.log_path for member in cluster if member.process):
        log = path.read_text(errors="replace")
        assert "Traceback" not in log, f"{path}:\n{log[log.find('Traceback') :][:_LOG_TAIL_CHARS]}"


def pytest_configure(config):
    config.addinivalue_line("markers", "unlike_etcd_3_5(how): left out when etcd 3.5 is the server")


def pytest_collection_modifyitems(config, items):
    if SERVER == ETCD:
        different = [item for item in items if item.get_closest_marker("unlike_etcd_3_5")]
        config.hook.pytest_deselected(items=different)
        items[:] = [item for item in items if item not in different]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for member in itertools.chain(*_live_clusters):
            if member.process:
                report.sections.append((str(member.log_path), member.log()[-_LOG_TAIL_CHARS:]))
    return report


@pytest.fixture(scope="session", autouse=True)
def _cheap_starts(forked_starts):
    pass


def _cluster_factory(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda size=1, **options: stack.enter_context(
            _supervised(tmp_path_factory.mktemp("cluster"), size, **options)
        )


@pytest.fixture
def new_cluster(tmp_path_factory):
    """`new_cluster(size, flags={...})` makes a cluster, not yet started, for this test."""
    yield from _cluster_factory(tmp_path_factory)


@pytest.fixture(scope="module")
def module_cluster(tmp_path_factory):
    """Like `new_cluster`, for fixtures that a module shares."""
    yield from _cluster_factory(tmp_path_factory)


@pytest.fixture(scope="session")
def _shared_single(tmp_path_factory):
    with _supervised(tmp_path_factory.mktemp("server"), 1) as cluster:
        yield cluster


@pytest.fixture
def server(_shared_single):
    """A lone member with default settings. Tests may write to it and compact it."""
    return _shared_single.start()[0]


@pytest.fixture
def client(server):
    """A connection to `server`, which has been emptied of keys, leases and alarms."""
    with Client(server.client_url) as client:
        for member_id, kind in client.alarms():
            client.call("Maintenance.Alarm", action="DEACTIVATE", memberID=member_id, alarm=kind)
        for lease_id in client.leases():
            client.revoke(lease_id)
        client.delete(b"\0", range_end=b"\0")
        yield client


@pytest.fixture(scope="session")
def _shared_trio(tmp_path_factory):
    with _supervised(tmp_path_factory.mktemp("trio"), 3) as cluster:
        yield cluster


@pytest.fixture
def trio(_shared_trio):
    """Three members without keys. A test may stop or pause them, but not change the membership."""
    _shared_trio.start().leader().client.delete(b"\0", range_end=b"\0")
    yield _shared_trio
    for member in _shared_trio.running:
        member.resume()
