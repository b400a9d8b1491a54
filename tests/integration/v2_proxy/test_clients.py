"""Other people's v2 clients, through the proxy, while the member that it uses is lost as leader."""

import pytest

from tests.harness.soak import in_soak
from tests.harness.waiting import eventually
from tests.integration.v2 import clients
from tests.integration.v2.conftest import ENABLED, QUICK_ELECTIONS


@pytest.fixture
def cluster(new_cluster):
    return new_cluster(3, flags=ENABLED | QUICK_ELECTIONS).start()


@pytest.fixture
def proxy(cluster, new_proxy):
    proxy = new_proxy(cluster).start().wait_ready()
    eventually(lambda: len(proxy.endpoints()) == 3)
    used = proxy.first_among(cluster)
    cluster.leader().client.call("Maintenance.MoveLeader", targetID=used.id)
    eventually(lambda: cluster.leader() is used)
    return proxy


def test_etcdctl(cluster, proxy):
    clients.check_etcdctl(cluster, [proxy.client_url], proxied=True)
    assert proxy.logged("marked endpoint unavailable")


@pytest.mark.parametrize("script", [in_soak(it) for it in clients.SCRIPTS])
def test_library(cluster, proxy, script):
    clients.check_script(script, cluster, [proxy.client_url], proxied=True)
    assert proxy.logged("marked endpoint unavailable")
