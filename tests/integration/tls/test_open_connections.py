"""A connection ends with the right that opened it."""

import shutil
import ssl
from contextlib import suppress

import pytest

from tests.harness.binaries import SERVER
from tests.harness.handshakes import GET_VERSION, shake_hands
from tests.harness.http2 import Http2Client
from tests.harness.pki import Authority, Credentials
from tests.harness.proxy import Proxy
from tests.harness.waiting import eventually

pytestmark = pytest.mark.unlike_etcd_3_5("it checks a certificate only in the handshake")

PROMISED_S = 10
WATCH = b'{"create_request": {"key": "aw=="}}'
STREAMS = (
    b"POST /v3/watch HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b"
    % (len(WATCH), WATCH),
    b"GET /v3/watch HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0",
)


def opened(server, holder, request=GET_VERSION):
    connection = shake_hands(server.client_url, holder)
    connection.sendall(request)
    assert not connection.recv(1 << 16).startswith((b"HTTP/1.1 5", b"HTTP/1.1 403"))
    return connection


def wait_closed(connection):
    """Raises TimeoutError if it stays open."""
    connection.settimeout(PROMISED_S)
    with connection, suppress(ssl.SSLError, ConnectionError):
        while connection.recv(1 << 16):
            pass


def causes(server, side="client"):
    return [line["error"] for line in server.logged(f"closed connection on {side} endpoint")]


def test_a_revocation_closes_every_kind_of_connection_of_its_holder_and_no_other(start, pki):
    branch = Authority(pki.cert.parent, "branch", parent=pki)
    alice, bob = pki.issue(None), branch.issue(None)
    member = start({"client-crl-file": pki.revoke()})
    bystander = member.client.watch("k")
    doomed = [opened(member, holder, request) for holder in (alice, bob) for request in STREAMS]
    pki.revoke(alice, branch)
    for connection in doomed:
        wait_closed(connection)
    member.client.put("k", "v")
    assert bystander.events(1)[0].kv.value == b"v"
    assert ["revoked" in cause for cause in causes(member)] == [True] * len(doomed)


def test_taking_a_ca_out_closes_the_connections_that_it_vouched_for(start, pki, tmp_path):
    bundle, old = tmp_path / "bundle.crt", Authority(tmp_path / "old", "old")
    bundle.write_bytes(pki.cert.read_bytes() + old.cert.read_bytes())
    member, issued = start({"trusted-ca-file": bundle}), old.issue(None)
    doomed = opened(member, Credentials(pki.cert, issued.cert, issued.key), STREAMS[0])
    shutil.copy(pki.cert, bundle)
    wait_closed(doomed)
    [cause] = causes(member)
    assert 'signed by an unknown authority "old"' in cause


def test_expiry_closes_a_clients_connection_but_not_a_peers(start, pki):
    member = start({"raft-read-timeout": "60s"})
    peer, client = (pki.issue(None, days=seconds / 86_400) for seconds in (3, 5))
    with shake_hands(member.peer_url, peer) as link:
        assert link.recv(1)
        wait_closed(opened(member, client, STREAMS[0]))
        [cause] = causes(member)
        assert "expired at" in cause
        assert causes(member, "peer") == []


def test_a_client_is_sent_away_before_its_certificate_expires_unless_it_has_no_newer(start, pki):
    member = start({})
    expiring, lasting = (pki.issue(None, days=seconds / 86_400) for seconds in (10, 13))
    with (
        Http2Client(member.client_url, expiring) as late,
        Http2Client(member.client_url, lasting) as early,
    ):
        early.until(lambda: early.goaway)
        late.ping()
        assert (early.goaway, late.goaway, late.closed) == ((0, ""), None, False)


def test_the_proxy_closes_a_revoked_clients_connection(server, pki, tmp_path):
    serving, alice = pki.issue("proxy"), pki.issue(None)
    flags = {"cert-file": serving.cert, "key-file": serving.key, "trusted-ca-file": pki.cert}
    flags["client-crl-file"] = pki.revoke()
    with Proxy(tmp_path, [server], flags=flags, tls=pki.issue(None), binary=SERVER) as proxy:
        doomed = opened(proxy.start().wait_ready(), alice, STREAMS[2])
        pki.revoke(alice)
        wait_closed(doomed)


def test_a_revoked_peer_loses_its_links_both_ways(new_cluster, pki):
    cluster = new_cluster(3, pki=pki, flags={"peer-crl-file": pki.revoke()}).start()
    leader, [revoked, _] = cluster.leader(), cluster.followers()
    eventually(lambda: len(revoked.logged("peer became active")) == 2)
    pki.revoke(Credentials(pki.cert, revoked.flags["peer-cert-file"]))
    eventually(lambda: len(revoked.logged("peer became inactive")) == 2)
    eventually(lambda: leader.logged("peer became inactive"))
    leader.client.put("k", "v")
    assert not revoked.client.get("k", serializable=True).kvs


def test_a_change_of_the_peers_ca_renews_every_link_without_an_election(new_cluster, pki, tmp_path):
    bundle, new = tmp_path / "bundle.crt", Authority(tmp_path / "new", "new")
    bundle.write_bytes(pki.cert.read_bytes() + new.cert.read_bytes())
    cluster = new_cluster(3, pki=pki, flags={"peer-trusted-ca-file": bundle}).start()
    eventually(lambda: all(len(it.logged("peer became active")) == 2 for it in cluster))
    term = cluster.leader().client.status().raftTerm
    for member in cluster:
        issued = new.issue(member.name)
        shutil.copy(issued.cert, member.flags["peer-cert-file"])
        shutil.copy(issued.key, member.flags["peer-key-file"])
    shutil.copy(new.cert, bundle)
    eventually(lambda: all(len(it.logged("peer became active")) == 4 for it in cluster))
    assert cluster[0].client.put("k").header.raft_term == term
