"""EtcdTenants on their good days and their bad ones."""

from datetime import UTC, datetime, timedelta

import pytest

from petcd.api import errors, tenants
from petcd.api.errors import Code
from petcd_operator.tenant import admission, adoption, reconcile, roster
from petcd_operator.tls import pki as certificates
from petcd_operator.tls.authority import Authority
from petcd_operator.tls.secret import Secret
from tests.harness import snapshots
from tests.harness.binaries import LAST_RELEASE
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING, prefix
from tests.integration.auth.realm import Realm, grant
from tests.integration.tenants.operated import HOME, Operator

FLAGS = {"unsafe-no-fsync": "true"}


@pytest.fixture(scope="module")
def shared_realm(module_cluster, pki):
    return Realm(module_cluster, pki, flags=FLAGS)


@pytest.fixture
def realm(shared_realm):
    """It is without keys, history, quotas, and users or roles other than root."""
    root = shared_realm.root
    for user in set(shared_realm.admin("UserList").users) - {"root"}:
        shared_realm.admin("UserDelete", name=user)
    for role in shared_realm.admin("RoleList").roles:
        shared_realm.admin("RoleDelete", role=role)
    for each in root.call("Quotas.List").quotas:
        root.call("Quotas.Remove", prefix=each.quota.prefix)
    shared_realm.admin("AuthEnable")
    root.delete(**EVERYTHING)
    compact(root)
    return shared_realm


@pytest.fixture
def operator(realm, pki, tmp_path):
    return Operator(realm.cluster[0], pki, tmp_path)


def compact(root):
    root.compact(root.put("other").header.revision, physical=True)


def limits(root):
    quotas = (each.quota for each in root.call("Quotas.List").quotas)
    return {it.prefix.decode(): (it.limit_bytes, it.writes_per_second) for it in quotas}


def assert_shut_out(client, key="/a/k"):
    for call in (lambda: client.get(key), client.status, lambda: client.grant(60)):
        with refused(errors.PermissionDenied):
            call()


def test_a_tenant_gets_its_prefix_from_its_secret_alone(operator, realm):
    tenant = operator.add("root", "/a/", quota={"bytes": "1Mi", "writesPerSecond": 500})
    client, secret = tenant.client(), tenant.secret()
    assert (secret["endpoints"], secret["prefix"]) == (b"https://e.store.svc:2379", b"/a/")
    assert sorted(secret) == ["ca.crt", "endpoints", "prefix", "tls.crt", "tls.key"]
    assert tenant.status["user"] == tenant.user
    assert tenants.ROLE in realm.admin("UserGet", name=tenant.user).roles
    assert limits(realm.root) == {"/a/": (2**20, 500)}
    client.put("/a/k", "v")
    for key in ("/a", "/a0", "/ab/k"):
        with refused(errors.PermissionDenied):
            client.put(key)

    operator.look()
    assert tenant.status["usage"]["keys"] == 1
    before = list(tenant.space.writes), realm.admin("AuthStatus").authRevision
    operator.restart()
    operator.settle()
    assert (tenant.space.writes, realm.admin("AuthStatus").authRevision) == before


def test_a_full_quota_shows_in_the_status_until_it_is_raised_up_to_the_clusters_most(operator):
    operator.edit_cluster(spec={"tenants": {"maxQuota": {"bytes": "30k"}}})
    tenant, unlimited = operator.add("a", "/a/", quota={"bytes": "1k"}), operator.add("b", "/b/")
    client = tenant.client()
    with refused(errors.NoSpace):
        client.put("/a/k", bytes(2000))
    operator.look()
    assert (tenant.reason, unlimited.reason) == ("QuotaExceeded", "Serving")
    assert "quota of 1000 bytes" in tenant.message
    tenant.edit(quota={"bytes": "1000Ei"}).client().put("/a/k", bytes(2000))
    assert {it.status["usage"]["quotaBytes"] for it in (tenant, unlimited)} == {30_000}


def test_a_deleted_tenants_certificate_opens_nothing_even_beside_its_namesake(operator):
    first = operator.add("a", "/a/")
    old = first.client()
    old.put("/a/k", "kept")
    watch = old.watch("/a/k")
    first.delete()
    with refused(errors.PermissionDenied):
        assert watch.receive().canceled
        watch.receive()
    assert operator.add("a", "/a/").client().kv("/a/k").value == b"kept"
    assert_shut_out(old)


def test_auth_stays_on_beside_tenants_and_without_it_their_certificates_open_nothing(
    operator, realm, monkeypatch
):
    tenant = operator.add("a", "/a/")
    old = tenant.client()
    with refused(Code.FAILED_PRECONDITION):
        realm.admin("AuthDisable")
    tenant.delete()
    realm.admin("AuthDisable")
    assert_shut_out(old)
    with refused(errors.PermissionDenied):
        old.watch("/a/k")
    with monkeypatch.context() as patched:
        patched.setattr(operator.member, "tls", old.files)
        assert operator.member.http("/v3/maintenance/status", method="POST")[0] == 403

    later = operator.add("b", "/b/")
    assert later.reason == "ClusterUnavailable"
    operator.edit_cluster(spec={"auth": None})
    assert (later.reason, later.secret()) == ("AuthDisabled", None)


def test_a_tenant_that_went_while_the_operator_was_down_loses_its_access(operator):
    tenant = operator.add("a", "/a/", whenDeleted="Delete")
    client = tenant.client()
    client.put("/a/k")
    # As when its finalizer was removed by hand.
    del tenant.space.objects["EtcdTenant", "a"]
    operator.restart()
    operator.settle()
    assert_shut_out(client)
    assert operator.member.client.kv("/a/k")


def test_of_overlapping_tenants_the_older_wins_but_never_displaces_one_that_is_served(operator):
    elder = operator.add("elder", "/a/", "elsewhere")
    older, younger = operator.add("z", "/a/b/"), operator.add("y", "/a/b/c/")
    operator.due.reverse()
    assert [it.reason for it in (older, younger)] == ["Serving", "PrefixOverlaps"]
    assert younger.message == "prefix /a/b/c/ overlaps /a/b/ of EtcdTenant store/z"
    assert (younger.secret(), younger.status.get("user")) == (None, None)

    operator.edit_cluster(spec={"tenants": {"namespaces": ["elsewhere"]}})
    assert [it.reason for it in (elder, older)] == ["PrefixOverlaps", "Serving"]
    older.delete()
    assert [it.reason for it in (elder, younger)] == ["Serving", "PrefixOverlaps"]


def test_a_claim_that_a_second_operator_made_at_the_same_time_is_undone(operator, realm):
    first, second = operator.add("a", "/a/"), operator.add("b", "/a/")
    first.client().put("/a/k")
    realm.admin("RoleAdd", name="petcd:tenant:store/b:ReadWrite:/a/")
    realm.admin("UserAdd", name=second.user, password="x")
    operator.look()
    assert set(realm.admin("UserList").users) == {"root", first.user}
    assert list(limits(realm.root)) == ["/a/"]
    first.delete()
    assert second.reason == "PrefixInUse"


def test_what_belongs_to_others_is_taken_only_on_a_request_that_was_checked(operator, realm):
    gone = operator.add("gone", "/retained/")
    gone.client().put("/retained/x/k", "v")
    gone.delete()
    realm.root.put("/keys/k")
    realm.root.put("/history/k")
    realm.root.delete("/history/k")
    role = realm.add_user(grant("WRITE", **prefix("/granted/")), grant("READ", **EVERYTHING))
    obstacles = {
        "/retained/y/": "overlaps /retained/ of EtcdTenant store/gone, which left keys",
        "/keys/": "already holds keys",
        "/history/": "already holds deleted keys",
        "/granted/x/": f"can be written by the role {role}",
        "/registry/secrets/": "is where a control plane keeps its keys",
    }
    wishes = {key: operator.add(key.split("/")[1], key) for key in obstacles}
    for key, tenant in wishes.items():
        assert (tenant.reason, tenant.secret()) == ("PrefixInUse", None)
        assert tenant.message.startswith(f"prefix {key} {obstacles[key]}")
    assert operator.add("free", "/granted0/").reason == "Serving"

    operator.has_policy = False
    assert {it.edit(adoptKeys=True).reason for it in wishes.values()} == {"SpecRefused"}
    operator.has_policy = True
    operator.restart()
    assert {it.reason for it in wishes.values()} == {"SpecRefused"}
    # The policy lets anyone make this edit.
    assert {it.edit(quota={"bytes": "1M"}).reason for it in wishes.values()} == {"SpecRefused"}
    assert {it.adopt_again().reason for it in wishes.values()} == {"Serving"}


def test_a_policy_that_comes_later_vouches_for_no_earlier_request(operator, realm):
    realm.admin("UserAdd", name="ann", password="x")
    served = operator.add("served", "/a/", adoptKeys=True)
    assert served.reason == "Serving"
    operator.has_policy = False
    unlisted = operator.add("unlisted", "/registry/", "team", adoptKeys=True)
    assert unlisted.reason == "NamespaceNotServed"
    assert served.edit(confineUser="ann").reason == "SpecRefused"

    unseen = operator.add("unseen", "/b/", adoptKeys=True)
    unseen.body["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    operator.has_policy = True
    operator.restart()
    operator.edit_cluster(spec={"tenants": {"namespaces": ["team"]}})
    assert {it.reason for it in (served, unlisted, unseen)} == {"SpecRefused"}
    assert set(realm.admin("UserList").users) == {"root", "ann", served.user}
    assert realm.admin("UserGet", name="ann").roles == []
    assert unseen.adopt_again().reason == "Serving"


def test_a_request_that_is_repeated_until_the_policy_comes_is_refused(operator, monkeypatch):
    operator.has_policy = False
    assert operator.add("a", "/a/", adoptKeys=True).reason == "SpecRefused"
    last = operator.add("b", "/b/", adoptKeys=True)
    operator.has_policy = True
    assert last.reason == "SpecRefused"
    monkeypatch.setattr(adoption, "POLICY_SETTLING", timedelta(0))
    assert last.adopt_again().reason == "Serving"


def test_a_probe_that_fails_holds_up_only_its_own_request(operator):
    operator.edit_cluster(spec={"tenants": {"namespaces": ["team"]}})
    served = operator.add("a", "/a/", "team")
    client = served.client()
    served.space.has_broken_webhook = True
    served.edit(adoptKeys=True, confineUser="ann")
    new, other = operator.add("b", "/b/", "team", adoptKeys=True), operator.add("c", "/c/")
    assert [it.reason for it in (served, new, other)] == [*["OperatorError"] * 2, "Serving"]
    assert (served.status["user"], new.secret()) == (served.user, None)
    client.put("/a/k")
    before = served.secret()
    operator.edit_cluster(spec={"tls": {"certificateLifetime": "1h"}})
    assert served.secret() != before

    served.space.has_broken_webhook = False
    assert {it.changed().reason for it in (served, new)} == {"Serving"}


def test_a_namespace_holds_only_so_many_prefixes_with_those_that_it_has_left(operator, realm):
    operator.edit_cluster(spec={"tenants": {"namespaces": ["x"], "maxPrefixesPerNamespace": 2}})
    for name in "ab":
        tenant = operator.add(name, f"/{name}/", "x")
        tenant.client().put(f"/{name}/k")
        tenant.delete()
    third = operator.add("c", "/c/", "x")
    assert (third.reason, third.secret()) == ("TooManyPrefixes", None)
    assert {operator.add(it, f"/{it}/").reason for it in "def"} == {"Serving"}
    assert operator.add("a", "/a/", "x").client().kv("/a/k")
    realm.root.delete("/b/k")
    compact(realm.root)
    operator.restart()
    assert third.reason == "Serving"


def test_a_reader_cannot_come_back_as_a_writer(operator, realm):
    realm.root.put("/a/k", "v")
    reader = operator.add("a", "/a/", access="ReadOnly", adoptKeys=True)
    assert reader.client().kv("/a/k").value == b"v"
    with refused(errors.PermissionDenied):
        reader.client().put("/a/k")
    reader.delete()
    assert operator.add("a", "/a/").reason == "PrefixInUse"


def test_a_quota_that_was_set_by_hand_holds_up_only_the_tenants_that_it_overlaps(operator, realm):
    realm.root.call("Quotas.Set", quota={"prefix": b"/a"})
    inside, outside = operator.add("a", "/a/", adoptKeys=True), operator.add("b", "/b/")
    assert "overlaps the quota on /a," in inside.message
    assert outside.reason == "Serving"

    realm.root.call("Quotas.Remove", prefix=b"/b/")
    realm.root.call("Quotas.Set", quota={"prefix": b"/b/c/"})
    assert operator.add("c", "/c/").reason == "Serving"
    assert outside.reason == "StepFailed"


def test_keys_go_with_a_tenant_only_if_it_says_so_and_they_are_its_own(
    operator, realm, monkeypatch
):
    tenant = operator.add("a", "/a/", whenDeleted="Delete")
    tenant.client().put("/a/k")
    realm.root.put("/a0")
    refused_one = operator.add("b", "/a/", whenDeleted="Delete")
    assert refused_one.reason == "PrefixOverlaps"
    refused_one.delete()
    assert realm.root.kv("/a/k")
    tenant.delete()
    assert (tenant.exists, refused_one.exists) == (False, False)
    assert [kv.key for kv in realm.root.get(**prefix("/a")).kvs] == [b"/a0"]

    compact(realm.root)
    monkeypatch.setattr(roster, "RECONSIDER_S", 0.0)
    operator.look()
    assert (limits(realm.root), realm.admin("RoleList").roles) == ({}, [tenants.ROLE])


@pytest.mark.parametrize(
    "status", [{"ready": False}, {"standby": {"state": "Following"}}], ids=["down", "standby"]
)
def test_a_deletion_waits_for_its_cluster_but_not_for_good(operator, realm, monkeypatch, status):
    waiting, impatient = (operator.add(it, f"/{it}/", whenDeleted="Delete") for it in "ab")
    staying = operator.add("c", "/c/")
    clients = {it.name: it.client() for it in (waiting, impatient)}
    for name, client in clients.items():
        client.put(f"/{name}/k")
    operator.edit_cluster(status=status)
    operator.restart()
    del staying.space.objects["Secret", "c-etcd-tenant"]
    assert (staying.reason, bool(staying.secret())) == ("ClusterUnavailable", True)

    waiting.delete()
    with monkeypatch.context() as patched:
        patched.setattr(reconcile, "DELETION_PATIENCE_S", 0.0)
        impatient.delete()
    assert (waiting.exists, impatient.exists) == (True, False)
    assert "KeysKept" in [event["reason"] for event in impatient.space.all("Event")]

    operator.edit_cluster(status={"ready": True, "standby": None})
    assert (staying.reason, waiting.exists) == ("Serving", False)
    assert (realm.root.kv("/a/k"), bool(realm.root.kv("/b/k"))) == (None, True)
    assert_shut_out(clients["b"], "/b/k")


def test_a_tenant_goes_at_once_if_its_cluster_is_gone(operator):
    tenant = operator.add("a", "/a/", whenDeleted="Delete")
    assert tenant.reason == "Serving"
    del operator.namespace(HOME).objects["EtcdCluster", "e"]
    operator.look()
    assert tenant.reason == "ClusterNotFound"
    tenant.delete()
    assert not tenant.exists


def test_another_namespace_is_served_only_while_the_cluster_names_it(operator):
    tenant = operator.add("a", "/a/", "team")
    assert (tenant.reason, tenant.secret()) == ("NamespaceNotServed", None)
    operator.edit_cluster(spec={"tenants": {"namespaces": ["team"]}})
    client = tenant.client()
    client.put("/a/k")
    operator.edit_cluster(spec={"tenants": None})
    assert tenant.reason == "NamespaceNotServed"
    assert_shut_out(client)
    operator.edit_cluster(spec={"tenants": {"namespaces": ["team"]}})
    assert tenant.reason == "Serving"
    assert client.kv("/a/k")

    operator.unwatched.add("hidden")
    assert "does not watch" in operator.add("b", "/b/", clusterNamespace="hidden").message


def test_tenants_that_the_operator_cannot_see_are_not_taken_for_deleted(operator, realm):
    operator.edit_cluster(spec={"tenants": {"namespaces": ["team"]}})
    client, gone = operator.add("a", "/a/", "team").client(), operator.add("b", "/b/")
    gone_client = gone.client()
    operator.unwatched.add("team")
    operator.restart()
    gone.delete()
    assert operator.add("c", "/a/c/", adoptKeys=True).reason == "PrefixOverlaps"
    client.put("/a/k")
    assert list(limits(realm.root)) == ["/a/"]
    assert_shut_out(gone_client, "/b/k")
    (event,) = (it for it in gone.space.all("Event") if it["reason"] == "TenantsNotWatched")
    assert (event["involvedObject"]["name"], event["message"][-6:]) == ("e", ": team")

    operator.edit_cluster(spec={"tenants": None})
    operator.settle()
    assert_shut_out(client)


def test_a_promoted_cluster_keeps_the_tenants_that_still_name_its_source(operator, realm):
    operator.edit_cluster(spec={"tenants": {"namespaces": ["team"]}})
    moved, deleted = operator.add("a", "/a/"), operator.add("b", "/b/")
    unlisted = operator.add("c", "/c/", "team")
    clients = [it.client() for it in (moved, deleted, unlisted)]
    # From here on the member stands for a standby that has copied these users.
    operator.edit_cluster(status={"standby": {"state": "Following"}})
    for tenant in (moved, deleted, unlisted):
        assert tenant.edit(clusterName="source").reason == "ClusterNotFound"
    operator.edit_cluster(status={"standby": {"state": "Promoted"}})
    operator.settle()
    assert list(limits(realm.root)) == ["/a/", "/b/", "/c/"]
    for name, client in zip("abc", clients, strict=True):
        client.put(f"/{name}/k")

    deleted.delete()
    assert_shut_out(clients[1], "/b/k")
    operator.edit_cluster(spec={"tenants": None})
    assert moved.edit(clusterName="e").reason == "Serving"
    assert_shut_out(clients[2], "/c/k")
    assert clients[0].kv("/a/k")


def test_a_source_keeps_a_tenant_that_names_a_standby_early(operator):
    tenant = operator.add("a", "/a/")
    client = tenant.client()
    following = {"standby": {"state": "Following"}}
    tenant.space.put("EtcdCluster", "west", metadata={"namespace": HOME}, spec={}, status=following)
    assert tenant.edit(clusterName="west").reason == "ClusterUnavailable"
    client.put("/a/k")
    tenant.delete()
    assert_shut_out(client)


@pytest.mark.parametrize("standby", [None, {"state": "Promoted"}], ids=["plain", "promoted"])
def test_a_tenant_that_names_another_cluster_leaves_the_first(operator, standby):
    operator.edit_cluster(status={"standby": standby})
    tenant = operator.add("a", "/a/")
    client = tenant.client()
    assert tenant.edit(clusterName="other").reason == "ClusterNotFound"
    assert_shut_out(client)


def test_rights_that_were_changed_by_hand_are_put_right(operator, realm):
    tenant = operator.add("a", "/a/")
    client = tenant.client()
    (role,) = set(realm.admin("UserGet", name=tenant.user).roles) - {tenants.ROLE}
    realm.admin("RoleGrantPermission", name=role, perm=grant("READ", **EVERYTHING))
    realm.admin("UserGrantRole", user=tenant.user, role="root")
    realm.admin("RoleDelete", role=tenants.ROLE)
    operator.look()
    client.put("/a/k")
    with refused(errors.PermissionDenied):
        client.get("other")


def test_the_role_that_all_tenants_hold_grants_nothing(operator, realm):
    client = operator.add("a", "/a/").client()
    realm.admin("RoleGrantPermission", name=tenants.ROLE, perm=grant("READ", **EVERYTHING))
    operator.look()
    with refused(errors.PermissionDenied):
        client.get("other")


def test_tenants_are_listed_only_when_one_may_have_changed(operator, realm, monkeypatch):
    monkeypatch.setattr(admission, "MAX_VERIFIED_PER_PASS", 1)
    monkeypatch.setattr(roster, "RECONSIDER_S", 0.0)
    last = [operator.add(it, f"/{it}/") for it in "abc"][-1]
    assert operator.add("d", "/d/", "unlisted").reason == "NamespaceNotServed"
    lists = operator.lists
    with monkeypatch.context() as patched:
        patched.delattr(admission.Admission, "run")
        operator.look()

    realm.admin("UserGrantRole", user=last.user, role="root")
    operator.look()
    assert "root" not in realm.admin("UserGet", name=last.user).roles
    assert operator.lists == lists

    # Tenants that wait for their turn ask again meanwhile.
    operator.restart()
    operator.run_roster_once()
    operator.due.reverse()
    operator.settle()
    assert operator.lists == lists + 1

    # Another operator has served a tenant of which this one has yet to hear.
    unheard = operator.add("e", "/e/")
    operator.due.clear()
    realm.admin("RoleAdd", name="petcd:tenant:store/e:ReadWrite:/e/")
    realm.admin("UserAdd", name=unheard.user, password="x")
    operator.look()
    assert tenants.ROLE in realm.admin("UserGet", name=unheard.user).roles


def test_no_tenant_starves_while_verification_keeps_starting_over(operator, realm, monkeypatch):
    last = [operator.add(it, f"/{it}/") for it in "abc"][-1]
    assert last.reason == "Serving"
    monkeypatch.setattr(admission, "MAX_VERIFIED_PER_PASS", 1)
    monkeypatch.setattr(roster, "REVERIFY_S", 0.0)
    realm.admin("UserGrantRole", user=last.user, role="root")
    new = operator.add("d", "/d/")
    operator.run_roster_once()
    assert new.user in realm.admin("UserList").users
    for _ in "abc":
        operator.run_roster_once()
    assert "root" not in realm.admin("UserGet", name=last.user).roles


def test_another_programs_user_is_confined_once_it_exists_but_root_is_not(operator, realm):
    operator.add("b", "/b/", adoptKeys=True, confineUser="root")
    assert operator.add("a", "/a/", adoptKeys=True, confineUser="ann").reason == "Serving"
    realm.admin("UserAdd", name="ann", password="x")
    operator.look()
    assert realm.admin("UserGet", name="ann").roles == [tenants.ROLE]
    assert realm.admin("UserGet", name="root").roles == ["root"]


def test_cluster_apis_secrets_hold_no_key_of_the_ca_and_overwrite_nothing(operator):
    home = operator.namespace(HOME)
    theirs = home.put("Secret", "w-etcd", data={})
    tenant = operator.add("a", "/a/", clusterAPI={"clusterName": "w"})
    assert (tenant.reason, theirs["data"]) == ("ForeignObject", {})
    del home.objects["Secret", "w-etcd"]
    ca, pair = (tenant.changed().secret(it) for it in ("w-etcd", "w-apiserver-etcd-client"))
    assert list(ca) == ["tls.crt"]
    operator.client_from(pair | {"ca.crt": ca["tls.crt"]}).put("/a/k")
    assert tenant.edit(clusterAPI=None).secret("w-etcd") is None
    assert tenant.secret("w-apiserver-etcd-client") is None


def test_the_certificate_follows_the_clusters_lifetime_and_its_ca(operator):
    tenant, home = operator.add("a", "/a/"), operator.namespace(HOME)
    assert tenant.reason == "Serving"
    operator.edit_cluster(spec={"tls": {"certificateLifetime": "1h"}})
    end = datetime.fromisoformat(tenant.status["certificateNotAfter"])
    assert end <= datetime.now(UTC) + timedelta(hours=1)

    stored = home.objects["Secret", "e-ca-tls"]
    successor = Authority.read(Secret.decode(stored)).successor("e", 2, datetime.now(UTC))
    stored["data"] = successor.secret().encode()
    operator.look()
    leaf = Secret(tenant.secret()).certificates("tls.crt")[0]
    assert certificates.is_issued_by(leaf, successor.pair.certificate)
    client = tenant.client()

    del stored["data"]["tls.key"]
    operator.look()
    assert tenant.reason == "NoCAKey"
    client.put("/a/k")


def test_a_cluster_without_tls_serves_no_tenant(operator):
    operator.edit_cluster(spec={"tls": {"enabled": False}})
    tenant = operator.add("a", "/a/")
    assert (tenant.reason, tenant.secret()) == ("TlsDisabled", None)


def test_a_restore_gives_no_deleted_tenant_a_moment_and_the_others_are_put_right(
    operator, realm, new_cluster, pki, tmp_path
):
    kept, gone = operator.add("a", "/a/", quota={"bytes": "1M"}), operator.add("b", "/b/")
    kept.client().put("/a/k")
    gone_secret = gone.secret()
    earlier = operator.add("earlier", "/d/", whenDeleted="Delete")
    earlier.client().put("/d/k")
    snapshots.save(realm.cluster[0], tmp_path / "snapshot.db")
    earlier.delete()
    heir = operator.add("heir", "/d/", adoptKeys=True)
    assert heir.reason == "Serving"
    gone.delete()
    kept.edit(quota={"bytes": "2M"})
    later = operator.add("c", "/c/")
    secrets = kept.secret(), later.secret()

    cluster = new_cluster(pki=pki, flags=FLAGS)
    cluster[0].tls = realm.root_tls
    snapshots.restored(cluster, tmp_path / "snapshot.db", "--drop-managed-users")
    operator.move_to(cluster[0])
    assert_shut_out(operator.client_from(gone_secret), "/b/k")
    assert (kept.secret(), later.secret()) == secrets
    assert kept.client().kv("/a/k")
    later.client().put("/c/k")
    assert limits(cluster[0].client) == {"/a/": (2_000_000, 0), "/c/": (0, 0), "/d/": (0, 0)}

    assert heir.message.startswith("prefix /d/ overlaps /d/ of EtcdTenant store/earlier")
    assert heir.edit(clusterName="other").reason == "ClusterNotFound"
    operator.restart()
    assert heir.edit(clusterName="e").reason == "PrefixInUse"
    assert heir.adopt_again().client().kv("/d/k")


@pytest.mark.soak
def test_the_last_release_serves_no_tenant(new_cluster, pki, tmp_path):
    old = Realm(lambda size, **more: new_cluster(size, binary=LAST_RELEASE, **more), pki)
    tenant = Operator(old.cluster[0], pki, tmp_path).add("a", "/a/")
    assert (tenant.reason, tenant.secret()) == ("MembersTooOld", None)
    assert old.admin("UserList").users == ["root"]


@pytest.mark.soak
def test_a_thousand_tenants_are_served_and_their_usage_costs_few_writes(operator, realm):
    many = [operator.add(f"t{n}", f"/t/{n}/") for n in range(1000)]
    assert {each.reason for each in many} == {"Serving"}
    realm.root.put_all({f"/t/{n}/k": "v" for n in range(1000)}.items())
    for looks in (1, 2):
        operator.look()
        assert sum(each.status["usage"]["keys"] for each in many) == looks * roster.USAGES_PER_PASS
