"""Tenants behind the gRPC proxy, on a standby, and as real API servers."""

import re

import pytest

from benchmarks.workloads.apiserver import KUBE_APISERVER
from petcd.api import errors
from tests.e2e.store.apiserver import ApiError, running_apiserver
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING, prefix
from tests.harness.waiting import eventually
from tests.integration.auth.realm import Realm
from tests.integration.proxy import conftest as proxy_fixtures
from tests.integration.proxy.test_rights import proxy_for
from tests.integration.proxy.test_watch import watches_at
from tests.integration.standby.pairs import await_following, follow
from tests.integration.tenants.test_confinement import KEY, race, sightings

pytestmark = pytest.mark.soak
new_proxy = proxy_fixtures.new_proxy


@pytest.fixture
def realm(new_cluster, pki):
    return Realm(new_cluster, pki, flags={"unsafe-no-fsync": "true"})


def assert_confined(realm, client):
    own, theirs = client.grant(600).ID, realm.root.grant(600).ID
    client.put("a/k", lease=own)
    assert client.leases() == {own}
    assert sightings(client, theirs) == sightings(client, theirs + 1)
    assert not race(client, 0).succeeded
    with refused(errors.PermissionDenied):
        client.compact(client.put("a/k").header.revision)
    client.revoke(own)


def test_the_proxy_never_feeds_a_tenant_from_the_real_key(realm, new_proxy):
    proxy = proxy_for(new_proxy, realm)
    client, root = realm.signed_in(realm.add_tenant("a/"), proxy), realm.signed_in("root", proxy)
    real, stand_in = root.watch(KEY), client.watch(KEY)
    # Once a third watch has been merged, so would the first two have been.
    merged = root.watch(KEY)
    eventually(lambda: watches_at(realm.cluster[0]) <= 2)
    root.put(KEY)
    assert real.events(1) == merged.events(1)
    assert watches_at(realm.cluster[0]) == 2
    assert stand_in.create("a/k").created
    assert_confined(realm, client)


def test_a_standby_confines_the_tenants_of_its_source(realm, new_cluster, pki):
    tls = realm.root_tls
    flags = {"standby-cacert": tls.ca, "standby-cert": tls.cert, "standby-key": tls.key}
    standby = new_cluster(pki=pki, flags=flags)
    standby[0].tls = tls
    name = realm.add_tenant("a/")
    await_following(follow(standby, realm.cluster))
    assert_confined(realm, standby[0].connect(tls=pki.issue(name)))

    # The standby has yet to hear of this one when its first request comes.
    theirs, late = realm.root.grant(600).ID, realm.add_tenant("a/")
    with refused(errors.LeaseNotFound):
        standby[0].connect(tls=pki.issue(late)).revoke(theirs)


def test_a_real_api_server_runs_as_a_tenant_and_compacts_nothing(realm, pki, tmp_path):
    tls, root = pki.issue(realm.add_tenant("/team-a/")), realm.root
    first = root.put(KEY, "another's").header.revision
    with running_apiserver(KUBE_APISERVER, tmp_path, realm.cluster, tls, "1s", "/team-a") as api:
        event = {"metadata": {"name": "e"}, "involvedObject": {"namespace": "default"}}
        with api.open("POST", "/api/v1/namespaces/default/events", event):
            assert root.get(**prefix("/team-a/events/default/e")).kvs[0].lease

        old = api.create("/api/v1/namespaces/default/configmaps", "old")["metadata"]
        api.create("/api/v1/namespaces/default/configmaps", "new")
        at_old = (
            "/api/v1/namespaces/default/configmaps?resourceVersionMatch=Exact"
            f"&resourceVersion={old['resourceVersion']}"
        )
        assert [it["metadata"]["name"] for it in api.get(at_old)["items"]] == ["old"]
        assert root.kv(KEY, revision=first).value == root.kv(KEY).value == b"another's"

        # Its cache could go on serving this list, had it not learned of the compaction.
        root.compact(root.revision())
        eventually(lambda: is_gone(api, at_old))
        assert api.text("/readyz") == "ok"
        assert "apiserver_storage_size_bytes{" in api.text("/metrics")

    log = (tmp_path / "kube-apiserver.log").read_text()
    assert re.findall(r"(?im)^.*(?:permission ?denied|compact\.go|petcd:).*$", log) == []
    assert {kv.key.split(b"/")[1] for kv in root.get(**EVERYTHING).kvs[:-1]} == {b"team-a"}


def is_gone(api, path):
    try:
        api.get(path)
    except ApiError as error:
        return error.status == 410
    return False
