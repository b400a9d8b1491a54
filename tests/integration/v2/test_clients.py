"""Other people's v2 clients, straight at the members."""

import pytest

from tests.harness.binaries import ETCD, SERVER
from tests.harness.messages import prefix
from tests.harness.soak import in_soak
from tests.harness.v2 import V2
from tests.harness.waiting import eventually
from tests.integration.auth.realm import grant
from tests.integration.discovery import services
from tests.integration.discovery.founding import unlisted
from tests.integration.v2 import clients
from tests.integration.v2.conftest import ENABLED, QUICK_ELECTIONS


@pytest.fixture(scope="module", params=[(), in_soak(("app", "secret"))], ids=["open", "auth"])
def account(request):
    return request.param


@pytest.fixture(scope="module")
def _cluster(module_cluster, account):
    cluster = module_cluster(3, flags=ENABLED | QUICK_ELECTIONS | {"bcrypt-cost": 4}).start()
    if account:
        call = cluster.leader().client.call
        call("Auth.RoleAdd", name="app")
        for top in ("ctl", "python", "_locks", "service"):
            permission = grant("READWRITE", **prefix(f"/_v2/{top}/"))
            call("Auth.RoleGrantPermission", name="app", perm=permission)
        for name in ("root", "app"):
            call("Auth.UserAdd", name=name, password=account[1])
            call("Auth.UserGrantRole", user=name, role=name)
        call("Auth.AuthEnable")
    return cluster


@pytest.fixture
def cluster(_cluster, account):
    for member in _cluster:
        if not member.running:
            member.start()
        if account:
            v2 = V2(member.client_url, account=account)
            eventually(lambda v2=v2: v2.get("/ctl", quorum=True).error == 100, despite=OSError)
            token = (
                member.connect().call("Auth.Authenticate", name="root", password=account[1]).token
            )
            member.client = member.connect(metadata=[("token", token)])
        else:
            member.wait_ready()
    return _cluster


def urls_of(cluster):
    """The leader's comes first, so that a client which keeps their order has to move."""
    return [it.client_url for it in (cluster.leader(), *cluster.followers())]


def test_etcdctl(cluster, account):
    clients.check_etcdctl(cluster, urls_of(cluster), account=account)


@pytest.mark.parametrize("script", clients.SCRIPTS)
def test_library(cluster, account, script):
    clients.check_script(script, cluster, urls_of(cluster), account=account)


@pytest.mark.parametrize("binary", [ETCD, in_soak(SERVER)], ids=["etcd", "petcd"])
def test_a_cluster_finds_its_founders_here(member, new_cluster, binary):
    token = services.V2(member)
    token.put("_config/size", "3")
    cluster = unlisted(new_cluster(3, binary=binary, flags=QUICK_ELECTIONS), token.flags)
    cluster[0].start()
    eventually(lambda: V2(member.client_url).stats()["watchers"])
    assert len(cluster.start().leader().client.members()) == len(token.entries()) == 3
