"""Simple tokens and JWTs: what they hold, and when they end."""

import re
import time

import jwt
import pytest
from cryptography import x509

from petcd.api import errors
from tests.harness.expect import refused
from tests.harness.waiting import eventually
from tests.integration.auth.realm import PASSWORD, Realm, grant

SECRET = b"s" * 64
READER = grant("READ", "k")


def has_ended(client):
    try:
        client.get("k")
    except errors.InvalidAuthToken:
        return True
    return False


@pytest.fixture(scope="module")
def signed(module_cluster, pki, tmp_path_factory):
    path = tmp_path_factory.mktemp("jwt") / "secret"
    path.write_bytes(SECRET)
    option = f"jwt,sign-method=HS256,priv-key={path},ttl=10m"
    return Realm(module_cluster, pki, flags={"auth-token": option})


def test_a_simple_token_goes_in_either_header(realm):
    token = realm.token("root")
    assert re.fullmatch(r"[A-Za-z]{16}\.\d+", token)
    for header in (
        ("token", token),
        ("authorization", token),
        ("authorization", f"Bearer {token}"),
    ):
        assert realm.holding(None, metadata=[header]).call("Auth.AuthStatus").enabled


@pytest.mark.parametrize("change", ["UserChangePassword", "UserDelete"])
def test_all_simple_tokens_of_a_user_end_with_its_password(realm, change):
    name, bystander = realm.add_user(READER), realm.client_with(READER)
    clients = [realm.signed_in(name) for _ in range(3)]
    assert not any(map(has_ended, clients))
    realm.admin(change, name=name, **({} if change == "UserDelete" else {"password": "new"}))
    assert all(map(has_ended, clients))
    assert not has_ended(bystander)
    with refused(errors.AuthFailed):
        realm.token(name)


def test_disabling_ends_simple_tokens_and_ignores_any_that_is_sent(realm):
    client = realm.client_with(READER)
    realm.admin("AuthDisable")
    try:
        client.put("anything")
        with refused(errors.AuthNotEnabled):
            realm.token("root")
    finally:
        realm.admin("AuthEnable")
    assert has_ended(client)


def test_root_may_make_many_changes_at_once(realm):
    client = realm.signed_in("root")
    for answer in [client.begin("Auth.RoleAdd", name=f"parallel{n}") for n in range(50)]:
        answer()
    assert sum(role.startswith("parallel") for role in realm.admin("RoleList").roles) == 50


def test_a_simple_token_ends_when_it_has_gone_unused(new_cluster, pki):
    realm = Realm(new_cluster, pki, flags={"auth-token-ttl": 3})
    busy, idle = realm.signed_in("root"), realm.signed_in("root")
    issued_s = time.monotonic()
    # To ask whether the idle one has ended would be to use it.
    eventually(lambda: busy.get("k") and time.monotonic() > issued_s + 3)
    assert has_ended(idle)
    assert not has_ended(busy)


def test_a_jwt_holds_the_user_the_auth_revision_and_its_end(signed):
    claims = jwt.decode(signed.token("root"), SECRET, ["HS256"])
    assert 500 < claims.pop("exp") - time.time() <= 600
    assert claims == {"username": "root", "revision": signed.admin("AuthStatus").authRevision}


def test_any_auth_change_outdates_a_jwt_for_keys_but_not_for_administration(signed):
    name = signed.add_user(grant("READWRITE", "k"))
    client, root = signed.signed_in(name), signed.signed_in("root")
    client.put("k")
    root.call("Auth.RoleAdd", name="first")
    root.call("Auth.RoleAdd", name="second")
    for attempt in (client.get, client.put, root.get):
        with refused(errors.AuthOldRevision):
            attempt("k")
    assert errors.AuthOldRevision.message in client.stream("Watch.Watch").create("k").cancel_reason
    signed.signed_in(name).put("k")


def test_a_jwt_is_good_for_nothing_once_its_users_password_has_changed(signed):
    name = signed.add_user()
    signed.admin("UserGrantRole", user=name, role="root")
    token = signed.token(name)
    signed.admin("UserChangePassword", name=name, password=PASSWORD)
    signed.cluster[0].kill()
    signed.cluster.start()
    for method in ("Auth.UserList", "Auth.AuthDisable", "Maintenance.Status", "Lease.LeaseLeases"):
        with refused(errors.AuthOldRevision):
            signed.holding(token).call(method)


@pytest.mark.parametrize(
    ("changed", "key", "method"),
    [
        ({"exp": 1}, SECRET, "HS256"),
        ({}, b"t" * 64, "HS256"),
        ({}, SECRET, "HS512"),
        ({}, None, "none"),
        ({"username": ["root"]}, SECRET, "HS256"),
        ({"revision": None}, SECRET, "HS256"),
        ({"revision": -1}, SECRET, "HS256"),
    ],
)
def test_a_jwt_that_is_expired_foreign_or_malformed_is_refused(signed, changed, key, method):
    claims = jwt.decode(signed.token("root"), SECRET, ["HS256"])
    assert not has_ended(signed.holding(jwt.encode(claims, SECRET, "HS256")))
    assert has_ended(signed.holding(jwt.encode(claims | changed, key, method)))


def test_a_jwt_that_has_been_in_use_still_expires(signed):
    claims = jwt.decode(signed.token("root"), SECRET, ["HS256"]) | {"exp": int(time.time()) + 4}
    client = signed.holding(jwt.encode(claims, SECRET, "HS256"))
    assert not has_ended(client)
    eventually(lambda: has_ended(client))


@pytest.mark.parametrize(("method", "rsa_bits"), [("RS256", 2048), ("ES256", 0)])
def test_a_member_with_only_the_public_key_accepts_jwts_but_issues_none(
    new_cluster, pki, method, rsa_bits
):
    pair = pki.issue("signer", rsa_bits=rsa_bits)
    verify_only = f"jwt,sign-method={method},pub-key={pair.cert}"
    realm = Realm(new_cluster, pki, flags={"auth-token": f"{verify_only},priv-key={pair.key}"})
    token = realm.token("root")
    public = x509.load_pem_x509_certificate(pair.cert.read_bytes()).public_key()
    assert jwt.decode(token, public, [method])["username"] == "root"
    realm.cluster[0].kill()
    realm.cluster[0].flags["auth-token"] = verify_only
    realm.cluster.start()
    realm.holding(token).put("k")
    with pytest.raises(errors.EtcdError, match="verify-only key"):
        realm.token("root")


def test_a_bad_setting_stops_the_member_and_is_named(new_cluster):
    member = new_cluster(flags={"auth-token": "jwt,sign-method=RS256"})[0].start()
    assert member.wait_exit() != 0
    assert "--auth-token: RS256 needs" in member.log()
