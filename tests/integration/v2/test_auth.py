"""v3's users, roles and quotas bind the v2 API."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.messages import prefix
from tests.harness.pki import Authority
from tests.harness.soak import in_soak
from tests.harness.v2 import V2
from tests.harness.waiting import eventually
from tests.harness.web import Web
from tests.integration.auth.realm import PASSWORD, Realm, grant
from tests.integration.v2.conftest import ENABLED


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))


@pytest.fixture(scope="module", params=["simple", in_soak("jwt")])
def realm(request, module_cluster, pki, tmp_path_factory):
    (key := tmp_path_factory.mktemp("jwt") / "key").write_bytes(b"k" * 32)
    token = f"jwt,sign-method=HS256,priv-key={key}" if request.param == "jwt" else "simple"
    return Realm(module_cluster, pki, flags=ENABLED | {"auth-token": token})


@pytest.fixture
def root(realm):
    realm.root.delete(**prefix("/_v2"))
    return V2(realm.cluster[0].client_url, tls=realm.root_tls)


def signed_in(realm, name, password=PASSWORD):
    return V2(realm.cluster[0].client_url, account=(name, password), tls=realm.nameless)


def user_of(realm, path, kind="READWRITE"):
    return realm.add_user(grant(kind, **prefix(f"/_v2{path}/")))


def refusals(v2, key):
    answers = v2.get(key), v2.get(key, wait=True), v2.put(key), v2.post(key), v2.delete(key)
    return {(it.status, it.error, it.index) for it in answers}


def test_a_request_needs_a_user(realm, root):
    name = user_of(realm, "/k")
    assert signed_in(realm, name).put("/k", value="v").status == 201
    realm.admin("UserAdd", name=f"{name}-cn", options={"no_password": True})
    anonymous = V2(realm.cluster[0].client_url, tls=realm.nameless)
    accounts = (name, "wrong"), ("nobody", PASSWORD), (f"{name}-cn", "")
    for v2 in (anonymous, *(signed_in(realm, *it) for it in accounts)):
        assert refusals(v2, "/k") == {(401, 110, 0)}
        for path in ("members", "machines", "stats/self"):
            assert v2.request("GET", f"/v2/{path}").status == 401
    for header in ("Basic !", "Basic /w==", "Bearer x", ""):
        assert root.request("GET", "/v2/keys/k", headers={"Authorization": header}).error == 110


@pytest.mark.parametrize("is_tenant", [False, True], ids=["user", "tenant"])
def test_a_role_for_a_subtree_is_enough_there_and_nowhere_else(realm, root, pki, is_tenant):
    name = realm.add_tenant("/_v2/a/b/") if is_tenant else user_of(realm, "/a/b")
    by_certificate = V2(realm.cluster[0].client_url, tls=pki.issue(name))
    for v2 in (signed_in(realm, name), by_certificate):
        assert v2.get("/a/b/c/k").body["cause"] == "/a/b"
        with v2.wait("/a/b/c/k", stream=True) as events:
            v2.put("/a/b/c/k", value="v", ttl=0)
            assert [next(events)["action"] for _ in range(2)] == ["set", "expire"]
            assert v2.post("/a/b/queue").status == v2.put("/a/b/c/k").status == 201
            assert len(v2.get("/a/b", recursive=True).node["nodes"]) == 2
            root.put("/a/b-other", value="secret")
            for key in ("/", "/a", "/a/b-other", "/a/absent", "/a/b-other/k"):
                assert refusals(v2, key) == {(401, 110, 0)}
            root.delete("/a", recursive=True)
            assert [next(events)["node"]["key"] for _ in range(2)] == ["/a/b/c/k", "/a/b"]
        assert v2.request("GET", "/v2/machines").status == 200
        assert v2.request("GET", "/v2/stats/store").status == (401 if is_tenant else 200)
        assert v2.request("DELETE", f"/v2/members/{realm.cluster[0].id:x}").status == 401


def test_a_write_needs_both_rights_to_all_that_it_may_remove(realm, root):
    root.put("/d/k", value="v")
    reader, writer = (signed_in(realm, user_of(realm, "/d", it)) for it in ("READ", "WRITE"))
    assert reader.get("/d/k").status == 200
    assert reader.put("/d/k").error == reader.put("/d/k", prevValue="other").error == 110
    assert refusals(writer, "/d/k") == {(401, 110, 0)}
    only_directory = signed_in(realm, realm.add_user(grant("READWRITE", "/_v2/d/")))
    assert refusals(only_directory, "/d") == {(401, 110, 0)}


@pytest.mark.parametrize("kind", ["dir", "file"])
@pytest.mark.parametrize("ttl", ["", 1000], ids=["lasting", "with a TTL"])
def test_a_right_to_a_directorys_own_key_expires_nothing_below_it(realm, root, pki, kind, ttl):
    root.put("/d", dir=True, ttl=ttl)
    root.put("/d/k", value="v")
    name = realm.add_user(grant("READWRITE", "/_v2/d/"))
    realm.cluster[0].connect(tls=pki.issue(name)).put("/_v2/d/", f"1 {kind} 0 0 1 set\n")
    # Nodes expire in the order of their times.
    root.put("/later", ttl=0)
    eventually(lambda: root.get("/later").error == 100)
    assert root.get("/d/k").node["value"] == "v"


def test_a_file_that_was_put_over_a_directory_is_deleted_alone(realm, root):
    root.put("/d/k", value="v")
    realm.root.put("/_v2/d/", "1 file 0 0 0 set\n")
    assert root.delete("/d").status == 200
    assert root.get("/d/k").node["value"] == "v"


def test_a_right_to_the_bookkeeping_keys_replaces_and_removes_no_node(realm, root, pki):
    first = root.post("/queue", value="first").node
    name = realm.add_user(*(grant("READWRITE", f"/_v2.{it}") for it in ("sequence", "removal")))
    client = realm.cluster[0].connect(tls=pki.issue(name))
    for value in (f"{first['createdIndex'] - 1:020}", "expire", "1 dir 0 0 1 set\n"):
        client.put("/_v2.sequence", value)
        client.put("/_v2.removal", value)
        with root.wait(key := root.post("/queue").node["key"]) as events:
            root.delete(key)
            assert next(events)["action"] == "delete"
    assert root.get("/queue").node["nodes"] == [first]


@pytest.mark.parametrize("change", ["UserRevokeRole", "UserChangePassword"])
def test_a_wait_and_a_remembered_password_end_with_the_right(realm, root, change):
    name = user_of(realm, "/k")
    v2, fields = signed_in(realm, name), {"role": name} if "Role" in change else {"password": "new"}
    with v2.wait("/k") as events:
        realm.admin(change, name=name, **fields)
        root.put("/k", value="secret")
        assert list(events) == []
    assert refusals(v2, "/k") == {(401, 110, 0)}


@pytest.mark.soak
@pytest.mark.parametrize("loses_right", [True, False], ids=["own right", "another's"])
def test_a_write_that_a_change_of_rights_overtakes_is_checked_again(new_cluster, pki, loses_right):
    realm = Realm(new_cluster, pki, size=2, flags=ENABLED | {"election-timeout": 3000})
    leader, [follower] = realm.cluster.leader(), realm.cluster.followers()
    name, other = user_of(realm, "/k"), user_of(realm, "/other")
    v2 = V2(leader.client_url, account=(name, PASSWORD), tls=realm.nameless)
    v2.put("/k", value="old")

    def await_pending(count):
        eventually(lambda: Web(leader).metric("etcd_server_proposals_pending") == count)

    # Nothing is applied now, so the write passes the member's check, and follows the change.
    follower.pause()
    with ThreadPoolExecutor() as pool:
        loser = name if loses_right else other
        pool.submit(leader.client.call, "Auth.UserRevokeRole", name=loser, role=loser)
        await_pending(1)
        write = pool.submit(v2.put, "/k", value="new")
        await_pending(2)
        follower.resume()
    stored = V2(leader.client_url, tls=realm.root_tls).get("/k", quorum=True).node["value"]
    assert (write.result().error, stored) == ((110, "old") if loses_right else (None, "new"))


def test_a_password_is_checked_once_and_outlasts_changes_to_others(realm, root):
    v2 = signed_in(realm, user_of(realm, "/k"))
    v2.get("/k")
    # Each sign-in is an entry in the log.
    before = realm.root.status().raftIndex
    assert (v2.get("/k").error, realm.root.status().raftIndex) == (100, before)
    user_of(realm, "/other")
    assert v2.put("/k").status == 201


def test_a_quota_binds_and_lets_nodes_go(realm, root):
    v2 = signed_in(realm, realm.add_tenant("/_v2/small/"))
    realm.root.call("Quotas.Set", quota={"prefix": b"/_v2/small/", "limit_bytes": 2000})
    assert v2.put("/small/k", value="v" * 1000, ttl=1).status == 201
    assert "database space exceeded" in v2.put("/small/more", value="v" * 1000).body["cause"]
    eventually(lambda: v2.put("/small/more", value="v" * 1000).status == 201)
