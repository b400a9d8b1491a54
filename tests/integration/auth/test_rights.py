"""Users, roles, and what a grant allows."""

from base64 import b64encode

import bcrypt
import pytest

from petcd.api import errors
from petcd.api.errors import Code
from tests.harness.expect import refused
from tests.harness.messages import EVERYTHING, compare, delete_op, get_op, put_op, txn_op
from tests.integration.auth.realm import PASSWORD, grant

DENIED = errors.PermissionDenied


def test_enabling_needs_a_root_user_with_the_root_role(new_cluster):
    client = new_cluster(flags={"bcrypt-cost": 4}).start()[0].client
    with refused(errors.RootUserNotExist):
        client.call("Auth.AuthEnable")
    client.call("Auth.UserAdd", name="root", password=PASSWORD)
    with refused(errors.RootRoleNotExist):
        client.call("Auth.AuthEnable")
    client.call("Auth.UserGrantRole", user="root", role="root")
    assert client.call("Auth.AuthEnable").header.revision == 1
    with refused(errors.UserEmpty):
        client.get("k")


def test_root_cannot_be_taken_away_while_auth_is_enabled(realm):
    for method, fields in {
        "UserDelete": {"name": "root"},
        "RoleDelete": {"role": "root"},
        "UserRevokeRole": {"name": "root", "role": "root"},
    }.items():
        with refused(errors.InvalidAuthMgmt):
            realm.admin(method, **fields)


def test_the_root_role_allows_everything_to_whoever_holds_it(realm):
    name = realm.add_user()
    client = realm.signed_in(name)
    realm.admin("UserGrantRole", user=name, role="root")
    client.get(**EVERYTHING)
    assert name in client.call("Auth.UserList").users
    realm.admin("UserRevokeRole", name=name, role="root")
    with refused(DENIED):
        client.call("Auth.UserList")


def test_the_auth_revision_counts_changes_and_disabling_but_not_enabling(realm):
    before = realm.admin("AuthStatus").authRevision
    name = realm.add_user(grant("READ", "k"))
    with refused(errors.UserAlreadyExist):
        realm.admin("UserAdd", name=name)
    realm.token(name)
    assert realm.admin("AuthStatus").authRevision == before + 4
    realm.admin("AuthDisable")
    realm.admin("AuthEnable")
    assert realm.admin("AuthStatus").authRevision == before + 5


def test_a_wrong_user_and_a_wrong_password_look_alike(realm):
    for name, password in (("nobody", PASSWORD), ("root", "wrong"), ("root", ""), ("", "")):
        with refused(errors.AuthFailed):
            realm.token(name, password)


def test_a_password_may_be_given_as_its_hash(realm):
    hashed = b64encode(bcrypt.hashpw(b"hashed at home", bcrypt.gensalt(4))).decode()
    realm.admin("UserAdd", name="migrant", hashedPassword=hashed)
    assert realm.token("migrant", "hashed at home")
    with refused(errors.AuthFailed):
        realm.token("migrant", "")


def test_a_range_must_be_covered_in_full_by_the_union_of_the_grants(realm):
    name, other = realm.add_user(grant("READ", "b", "d")), realm.add_user(grant("READ", "d", "f"))
    realm.admin("UserGrantRole", user=name, role=other)
    realm.admin("RoleGrantPermission", name=name, perm=grant("READ", "x", b"\0"))
    client = realm.signed_in(name)
    for key, range_end in (("b", ""), ("b", "f"), ("c", "e"), ("y", b"\0")):
        client.get(key, range_end=range_end)
    for key, range_end in (("f", ""), ("a", "c"), ("b", b"f\0"), ("b", "y"), ("b", b"\0")):
        with refused(DENIED):
            client.get(key, range_end=range_end)
        assert "permission denied" in (
            client.stream("Watch.Watch").create(key, range_end=range_end).cancel_reason
        )


def test_granting_a_range_again_replaces_its_type(realm):
    name = realm.add_user(grant("READ", "g"), grant("READWRITE", "g", "h"), grant("READ", "g", "h"))
    assert realm.admin("RoleGet", role=name).perm == [grant("READ", "g"), grant("READ", "g", "h")]
    with refused(DENIED):
        realm.signed_in(name).put("g1")


def test_revoking_needs_the_exact_range(realm):
    name = realm.add_user(grant("READ", "g", "h"))
    client = realm.signed_in(name)
    with refused(errors.PermissionNotGranted):
        realm.admin("RoleRevokePermission", role=name, key="g")
    client.get("g")
    realm.admin("RoleRevokePermission", role=name, key="g", range_end="h")
    with refused(DENIED):
        client.get("g")


@pytest.mark.parametrize("span", [("", ""), ("", "z"), ("b", "a"), ("a", "a")])
def test_an_empty_key_or_range_cannot_be_granted(realm, span):
    with refused(errors.InvalidAuthMgmt):
        realm.add_user(grant("READ", *span))


def test_a_write_needs_read_as_well_to_see_what_it_replaces(realm):
    client = realm.client_with(grant("WRITE", "w"))
    for write, op in ((client.put, put_op), (client.delete, delete_op)):
        write("w")
        with refused(DENIED):
            write("w", prev_kv=True)
        with refused(DENIED):
            client.txn(success=[op("w", prev_kv=True)])


def test_a_txn_needs_the_rights_for_its_compares_and_both_branches_at_any_depth(realm):
    client = realm.client_with(grant("READWRITE", "own"))
    assert client.txn(success=[txn_op(success=[put_op("own"), get_op("own")])]).succeeded
    revision, peek = realm.root.revision(), [compare("other", "version", "==", 0)]
    for op in (put_op("other"), get_op("other"), delete_op("own", range_end="p"), txn_op(peek)):
        for placed in (op, txn_op(failure=[txn_op(failure=[op])])):
            with refused(DENIED):
                client.txn(success=[put_op("own")], failure=[placed])
    with refused(DENIED):
        client.txn(peek)
    assert realm.root.revision() == revision


def test_a_lease_is_as_protected_as_its_keys(realm):
    client = realm.client_with(grant("READWRITE", "own"), grant("READ", "theirs"))
    lease = client.grant(600).ID
    client.put("own", lease=lease)
    assert client.stream("Lease.LeaseKeepAlive").ask(ID=lease).TTL == 600
    realm.root.put("theirs", lease=lease)
    for attempt in (
        lambda: client.put("own", lease=lease),
        lambda: client.txn(success=[put_op("own", lease=lease)]),
        lambda: client.stream("Lease.LeaseKeepAlive").ask(ID=lease),
        lambda: client.revoke(lease),
    ):
        with refused(DENIED):
            attempt()
    assert client.time_to_live(lease, keys=True).keys == [b"own", b"theirs"]
    assert lease in client.leases()
    realm.root.put("secret", lease=lease)
    for attempt in (client.leases, lambda: client.time_to_live(lease, keys=True)):
        with refused(DENIED):
            attempt()


def test_a_lease_still_expires_while_auth_is_enabled(realm):
    client = realm.client_with(grant("READWRITE", "brief"))
    revision = client.put("brief", lease=client.grant(2).ID).header.revision
    [event] = client.watch("brief", start_revision=revision + 1).events(1)
    assert event.type == event.DELETE


def test_a_user_may_look_at_itself_and_its_own_roles_only(realm):
    name, other = realm.add_user(grant("READ", "k")), realm.add_user()
    client = realm.signed_in(name)
    assert client.call("Auth.UserGet", name=name).roles == [name]
    assert client.call("Auth.RoleGet", role=name).perm == [grant("READ", "k")]
    for method, fields in {
        "UserGet": {"name": other},
        "RoleGet": {"role": other},
        "UserChangePassword": {"name": name, "password": "new"},
    }.items():
        with refused(DENIED):
            client.call(f"Auth.{method}", **fields)


def test_the_certificates_common_name_is_the_user_unless_there_is_a_token(realm, pki):
    realm.admin("UserAdd", name="by-name", options={"no_password": True})
    realm.admin("UserGrantRole", user="by-name", role=realm.add_user(grant("READ", "k")))
    client = realm.holding(None, tls=pki.issue("by-name"))
    client.get("k")
    with refused(Code.UNKNOWN):
        realm.token("by-name", "")
    outranked = realm.holding(realm.token(realm.add_user()), tls=realm.root_tls)
    for other in (client, outranked, realm.holding(None, tls=pki.issue("no such user"))):
        with refused(DENIED):
            other.put("k")
    with refused(errors.InvalidAuthToken):
        realm.holding("nonsense", tls=realm.root_tls).get("k")


def test_the_gateway_refuses_a_certificate_with_a_common_name(realm):
    status, text = realm.cluster[0].http("/v3/auth/user/list", method="POST")
    assert (status, "CommonName" in text) == (400, True)


def test_a_request_that_does_not_parse_is_refused(realm):
    add_user = realm.root.channel.unary_unary("/etcdserverpb.Auth/UserAdd")
    assert add_user.future(b"\xff", timeout=30).code().name == "INTERNAL"
    assert realm.admin("AuthStatus").enabled
