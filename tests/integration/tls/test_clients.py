"""TLS on the client and metrics ports."""

import json
import random
import shutil
import ssl
from contextlib import ExitStack

import pytest

from tests.harness.binaries import SERVER
from tests.harness.etcdctl import Etcdctl
from tests.harness.handshakes import (
    GET_VERSION,
    connect,
    lets_in,
    rejected_for,
    rejections,
    shake_hands,
)
from tests.harness.pki import SERVER_AUTH, Authority, Credentials
from tests.harness.proxy import Proxy
from tests.harness.waiting import eventually

pytestmark = pytest.mark.unlike_etcd_3_5("its log lines differ, and it never reloads a CA")

TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3


def only(member, version, suites="DEFAULT"):
    context = member.tls.for_ssl()
    context.minimum_version = context.maximum_version = version
    context.set_ciphers(suites)
    return context


def served_name(member):
    with shake_hands(member.client_url, member.tls) as connection:
        return connection.getpeercert()["subject"][-1][0][1]


def test_grpc_and_http_share_the_port(start):
    member = start()
    assert Etcdctl(member)("put", "k", "v") == "OK\n"
    assert member.client.get("k").kvs[0].value == b"v"
    assert json.loads(member.http("/health")[1])["health"] == "true"
    for offered, chosen in (["http/1.1", "h2"], "h2"), (["http/1.1"], "http/1.1"):
        context = member.tls.for_ssl()
        context.set_alpn_protocols(offered)
        with shake_hands(member.client_url, context) as connection:
            assert connection.selected_alpn_protocol() == chosen


def test_large_messages_pass_both_ways_and_a_stop_is_clean(start):
    member = start()
    values = [random.Random(seed).randbytes(1_000_000 + seed) for seed in range(3)]
    for number, value in enumerate(values):
        member.client.put(f"k{number}", value)
    assert [kv.value for kv in member.client.get("k", range_end="l").kvs] == values
    with shake_hands(member.client_url, member.tls, suppress_ragged_eofs=False) as connection:
        connection.sendall(GET_VERSION.replace(b"\r\n\r\n", b"\r\nConnection: close\r\n\r\n"))
        assert b"etcdserver" in connection.makefile("rb").read()
    with connect(member.client_url):
        assert member.stop() == 0


def test_each_failed_handshake_is_logged_with_its_cause_and_a_probe_is_not(start, pki, tmp_path):
    member = start({"client-cert-auth": "false"})  # The CA alone makes certificates mandatory.
    for url in (member.client_url, member.peer_url):
        connect(url).close()
    assert member.http("/version")[0] == 200
    assert rejections(member) == rejections(member, "peer") == []

    stranger = Authority(tmp_path / "other", "other").issue("stranger")
    for tls, cause in (
        (pki.anonymous, "it did not provide a certificate"),
        (
            Credentials(pki.cert, stranger.cert, stranger.key),
            'signed by an unknown authority "other"',
        ),
        (pki.issue("late", days=-1), 'certificate "late" expired at'),
        (pki.issue("server", usages=[SERVER_AUTH]), "lacks the extended key usage of a client"),
        (stranger, "it refused us: unknown ca"),
    ):
        assert not lets_in(member.client_url, tls)
        assert rejected_for(member, cause)
    for data, cause in (GET_VERSION, "plain HTTP"), (b"\x16\x03", "ended during the handshake"):
        with connect(member.client_url) as connection:
            connection.sendall(data)
        assert rejected_for(member, cause)
    assert len(rejections(member)) == 7


@pytest.mark.parametrize("version", [TLS_1_2, TLS_1_3])
def test_a_refused_client_is_told_why(start, pki, tmp_path, version):
    revoked, stranger = pki.issue("gone"), Authority(tmp_path / "other", "other").issue("stranger")
    member = start({"client-crl-file": pki.revoke(revoked)})
    for holder, alert in (
        (pki.anonymous, "certificate required" if version == TLS_1_3 else "handshake failure"),
        (Credentials(pki.cert, stranger.cert, stranger.key), "unknown ca"),
        (pki.issue("late", days=-1), "certificate expired"),
        (revoked, "certificate revoked"),
        (pki.issue("server", usages=[SERVER_AUTH]), "bad certificate"),
    ):
        context = holder.for_ssl()
        context.maximum_version = version
        with (
            pytest.raises(ssl.SSLError, match=f"alert {alert}"),
            shake_hands(member.client_url, context) as connection,
        ):
            connection.recv(1)


def test_without_a_ca_anybody_may_connect(start, pki):
    member = start({"trusted-ca-file": "", "client-cert-auth": "false"})
    assert lets_in(member.client_url, pki.anonymous)


def test_the_metrics_port_may_be_https(new_cluster, pki):
    member = new_cluster(pki=pki)[0]
    url = member.flags["listen-metrics-urls"] = member.metrics_url.replace("http:", "https:")
    assert member.start().wait_ready().http("/livez", url=url) == (200, "ok\n")
    assert not lets_in(url, pki.anonymous)


def test_allowed_host_names(new_cluster, pki):
    member = new_cluster(pki=pki, flags={"client-cert-allowed-hostname": "a.b.test,10.0.0.1"})[0]
    member.tls = pki.issue(None, ["a.b.test"])
    url = member.start().wait_ready().client_url
    assert lets_in(url, pki.issue(None, ["*.b.test"]))
    assert lets_in(url, pki.issue(None, ["10.0.0.1"]))
    assert not lets_in(url, pki.issue("a.b.test", ["c.b.test"]))
    assert rejected_for(member, "[c.b.test] cover none of a.b.test, 10.0.0.1")


def test_a_revocation_holds_from_the_next_connection(start, pki, tmp_path):
    branch = Authority(tmp_path / "pki", "branch", parent=pki)
    alice, bob = pki.issue("alice"), branch.issue("bob")
    member = start({"client-crl-file": pki.revoke()})
    assert [lets_in(member.client_url, each) for each in (alice, bob)] == [True, True]
    pki.revoke(alice)
    assert [lets_in(member.client_url, each) for each in (alice, bob)] == [False, True]
    assert rejected_for(member, "revoked")
    crl = pki.revoke(branch)
    assert [lets_in(member.client_url, each) for each in (alice, bob)] == [True, False]
    crl.unlink()
    assert [lets_in(member.client_url, each) for each in (alice, bob)] == [True, False]


@pytest.mark.parametrize("version", [TLS_1_2, TLS_1_3])
def test_no_session_is_resumed_so_each_connection_shows_its_chain(start, version):
    member, session = start(), None
    context = only(member, version)
    with ExitStack() as connections:
        for _ in range(3):
            connection = shake_hands(member.client_url, context, session=session)
            connections.enter_context(connection).sendall(GET_VERSION)
            assert (connection.recv(4), connection.session_reused) == (b"HTTP", False)
            session = connection.session


def test_a_new_pair_is_served_once_both_halves_are_there(start, pki):
    member = start()
    new, watch = pki.issue("new"), member.client.watch("k")
    shutil.copy(new.cert, member.flags["cert-file"])
    assert [served_name(member), served_name(member)] == ["m0", "m0"]
    [warning] = member.logged("keeping the last good TLS files")
    assert warning["error"] == "the key does not belong to the certificate"
    shutil.copy(new.key, member.flags["key-file"])
    assert served_name(member) == "new"
    member.connect().put("k", "v")
    assert watch.events(1)[0].kv.value == b"v"


def test_a_new_ca_holds_from_the_next_connection_even_beside_a_broken_pair(start, pki, tmp_path):
    bundle, successor = tmp_path / "bundle.crt", Authority(tmp_path / "next", "next")
    shutil.copy(pki.cert, bundle)
    member = start({"trusted-ca-file": bundle})
    issued = successor.issue("new")
    holders = (member.tls, Credentials(pki.cert, issued.cert, issued.key))
    member.flags["key-file"].write_text("")
    old, new = pki.cert.read_text(), successor.cert.read_text()
    for content, admitted in (
        (old, [True, False]),
        (old + new, [True, True]),
        ("", [True, True]),
        (new, [False, True]),
    ):
        bundle.write_text(content)
        assert [lets_in(member.client_url, each) for each in holders] == admitted


@pytest.mark.parametrize(
    ("flags", "admitted"),
    [
        ({}, [True, True]),
        ({"tls-min-version": "TLS1.3"}, [False, True]),
        ({"tls-max-version": "TLS1.2"}, [True, False]),
        ({"cipher-suites": "TLS_AES_128_GCM_SHA256"}, [False, True]),
    ],
)
def test_versions(start, flags, admitted):
    member = start(flags)
    assert [lets_in(member.client_url, only(member, it)) for it in (TLS_1_2, TLS_1_3)] == admitted


@pytest.mark.parametrize(
    ("flags", "admitted"),
    [
        ({"tls-min-version": "TLS1.3"}, [False, True]),
        ({"tls-max-version": "TLS1.2"}, [True, False]),
    ],
)
def test_versions_of_the_proxy(server, pki, tmp_path, flags, admitted):
    own = pki.issue("proxy")
    flags = flags | {"cert-file": own.cert, "key-file": own.key}
    with Proxy(tmp_path, [server], flags=flags, tls=pki.anonymous, binary=SERVER) as proxy:
        url = proxy.start().wait_ready().client_url
        assert [lets_in(url, only(proxy, it)) for it in (TLS_1_2, TLS_1_3)] == admitted


def test_cipher_suites(start, pki):
    suites = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305"
    member = start({"cipher-suites": suites, **pki.issue("rsa", rsa_bits=2048).flags()})
    for suite, allowed in (
        ("ECDHE-RSA-AES128-GCM-SHA256", True),
        ("ECDHE-RSA-CHACHA20-POLY1305", True),
        ("ECDHE-RSA-AES256-GCM-SHA384", False),
    ):
        assert lets_in(member.client_url, only(member, TLS_1_2, suite)) is allowed
    assert rejected_for(member, "no shared cipher")


def test_auto_tls(new_cluster):
    member = new_cluster(flags={"auto-tls": "true"})[0]
    url = member.client_url = member.client_url.replace("http:", "https:")
    member.flags["listen-client-urls"] = member.flags["advertise-client-urls"] = url
    member.start()
    eventually(lambda: member.logged("ready to serve client requests"))
    member.tls = Credentials(member.data_dir / "fixtures/client/cert.pem")
    assert Etcdctl(member)("put", "k", "v") == "OK\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"cert-file": "", "key-file": ""}, "(--cert-file, --key-file) must be provided for https"),
        ({"peer-key-file": "absent.key"}, "absent.key: No such file"),
        ({"trusted-ca-file": __file__}, "expected one or more certificates in PEM"),
        ({"peer-crl-file": __file__}, "expected a revocation list"),
    ],
)
def test_a_member_without_usable_files_does_not_start(new_cluster, pki, flags, message):
    member = new_cluster(pki=pki, flags=flags)[0]
    assert member.start().wait_exit() == 1
    assert message in member.log()
    assert not (member.data_dir / "member").exists()
