"""TLS on both sides of the proxy, and whose rights a relayed request has."""

import json
import ssl
from base64 import b64encode

import pytest

from tests.harness.binaries import ETCD, PETCD
from tests.harness.pki import Authority
from tests.harness.soak import in_soak
from tests.harness.web import Web

PASSWORD = {"Authorization": "Basic " + b64encode(b"root:secret").decode()}


def put(web, headers=()):
    with web.open("/v2/keys/k?value=v", method="PUT", headers=headers) as response:
        return response.status


@pytest.fixture(scope="module", params=[PETCD, in_soak(ETCD)], ids=["petcd", "etcd"])
def member(request, module_cluster, pki):
    """Only root may write v2 keys there."""
    flags = {"enable-v2": "true", "bcrypt-cost": 4}
    member = module_cluster(binary=request.param, flags=flags, pki=pki).start()[0]
    if request.param == PETCD:
        member.client.call("Auth.UserAdd", name="root", password="secret")
        member.client.call("Auth.UserGrantRole", user="root", role="root")
        member.client.call("Auth.AuthEnable")
        return member
    guest = {"role": "guest", "permissions": {"kv": {"read": [], "write": []}}}
    for path, body in (
        ("users/root", {"user": "root", "password": "secret"}),
        ("roles/guest", guest),
        ("enable", {}),
    ):
        with Web(member).open(f"/v2/auth/{path}", json.dumps(body), method="PUT") as response:
            assert response.status in (200, 201)
    return member


def test_a_client_does_not_become_the_user_that_the_proxys_certificate_names(
    member, new_proxy, pki
):
    root = pki.issue("root")
    assert put(Web(member, tls=root)) in (200, 201)
    proxy = new_proxy([member], flags=root.flags("peer-")).start().wait_ready()
    for headers in (
        {},
        {"Authorization": ""},
        {"Authorization": "Basic"},
        {"Authorization": "Other x"},
        PASSWORD | {"Connection": "authorization"},
    ):
        assert put(Web(proxy), headers) == 401, headers
    assert put(Web(proxy), PASSWORD) == 200
    assert "whoever reaches this proxy" in proxy.log()


def test_it_demands_a_certificate_as_a_member_does(member, new_proxy, pki):
    own = pki.issue("proxy")
    proxy = new_proxy([member], flags=own.flags() | own.flags("peer-"), tls=pki.issue("app"))
    assert put(Web(proxy.start().wait_ready()), PASSWORD) in (200, 201)
    with pytest.raises((ssl.SSLError, ConnectionError)):
        put(Web(proxy, tls=pki.anonymous), PASSWORD)
    assert "whoever reaches this proxy" not in proxy.log()


def test_a_member_of_another_authority_gets_no_request(member, new_proxy, pki, tmp_path):
    own = pki.issue("proxy")
    flags = own.flags("peer-") | {"trusted-ca-file": Authority(tmp_path).cert}
    flags |= {"client-cert-file": own.cert, "client-key-file": own.key}
    proxy = new_proxy([member], flags=flags).start().wait_ready()
    status, body = proxy.http("/v2/keys/k", method="PUT")
    assert (status, "TLS: certificate" in body, "applied" in body) == (502, True, False)
