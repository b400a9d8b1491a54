"""TLS between members."""

import shutil

import pytest

from tests.harness.handshakes import greets_as_peer, rejected_for
from tests.harness.pki import CLIENT_AUTH, SERVER_AUTH, Authority
from tests.harness.waiting import eventually

pytestmark = pytest.mark.unlike_etcd_3_5("the peer protocol is petcd's own")

ELSEWHERE = "127.0.0.2"


def complains(member, cause):
    message = "failed to reach the peer"
    return eventually(lambda: any(cause in it["error"] for it in member.logged(message)))


def move_peers(cluster, rewrite):
    for member in cluster:
        url = member.peer_url = rewrite(member.peer_url)
        member.flags["listen-peer-urls"] = member.flags["initial-advertise-peer-urls"] = url
    for member in cluster:
        member.flags["initial-cluster"] = ",".join(f"{m.name}={m.peer_url}" for m in cluster)


def replicates(cluster):
    cluster.start()[0].client.put("k", "v")
    return cluster.agreed_contents()[b"k"].value == b"v"


def test_a_member_joins_and_is_sent_a_snapshot(new_cluster, pki):
    cluster = new_cluster(pki=pki, flags={"snapshot-count": 5, "snapshot-catchup-entries": 1})
    client = cluster.start()[0].client
    for number in range(40):
        client.put(f"k{number}", bytes([number]) * 500_000)
    learner = cluster.add(learner=True).start().wait_ready()
    assert len(cluster.agreed_contents()) == 40
    assert learner.logged("applied snapshot")


def test_separate_certificates_for_serving_and_for_dialling(new_cluster, pki):
    serving, dialling = (pki.issue("p", usages=[usage]) for usage in (SERVER_AUTH, CLIENT_AUTH))
    twins = {"peer-client-cert-file": dialling.cert, "peer-client-key-file": dialling.key}
    assert replicates(new_cluster(2, pki=pki, flags=serving.flags("peer-") | twins))


def test_peer_auto_tls(new_cluster):
    cluster = new_cluster(2, flags={"peer-auto-tls": "true"})
    move_peers(cluster, lambda url: url.replace("http:", "https:"))
    assert replicates(cluster)
    assert (cluster[0].data_dir / "fixtures/peer/cert.pem").exists()


def test_who_is_let_in(start, pki):
    revoked = pki.issue("a")
    member = start({"peer-cert-allowed-cn": "a,b", "peer-crl-file": pki.revoke(revoked)})
    for sans in (["127.0.0.1"], ["localhost"], []):
        assert greets_as_peer(member.peer_url, pki.issue("b", sans))
    for tls, cause in (
        (pki.anonymous, "did not provide a certificate"),
        (pki.issue("c"), 'its CN "c" is not one of a, b'),
        (revoked, "revoked"),
        (pki.issue("a", [ELSEWHERE]), "its address 127.0.0.1 does not match its SANs [127.0.0.2]"),
    ):
        assert not greets_as_peer(member.peer_url, tls)
        assert rejected_for(member, cause, "peer")
    assert greets_as_peer(member.peer_url, pki.issue("a", [ELSEWHERE]), source=ELSEWHERE)


def test_the_address_check_can_be_skipped_and_host_names_still_hold(start, pki):
    flags = {"peer-skip-client-san-verification": "true", "peer-cert-allowed-hostname": ELSEWHERE}
    member = start(flags)
    assert greets_as_peer(member.peer_url, pki.issue("a", [ELSEWHERE]))
    assert not greets_as_peer(member.peer_url, pki.issue("a"))


@pytest.mark.parametrize("fault", ["authority", "address", "name"])
def test_a_dialler_verifies_too_and_a_mended_peer_needs_no_restart(new_cluster, pki, fault):
    cluster = new_cluster(2, pki=pki, flags={"peer-cert-allowed-cn": "m0,m1"})
    wrong, cause = {
        "authority": (Authority(pki.cert.parent, "other").issue("m1"), "unknown authority"),
        "address": (pki.issue("m1", [ELSEWHERE]), "do not cover 127.0.0.1"),
        "name": (pki.issue("m2"), 'its CN "m2" is not one of'),
    }[fault]
    cluster[1].flags |= {"peer-cert-file": wrong.cert, "peer-key-file": wrong.key}
    for member in cluster:
        member.start()
    assert complains(cluster[0], cause)
    right = pki.issue("m1")
    shutil.copy(right.cert, wrong.cert)
    shutil.copy(right.key, wrong.key)
    assert replicates(cluster)


def test_a_peer_that_listens_without_tls_is_named_as_such(new_cluster, pki):
    cluster = new_cluster(2, pki=pki)
    plain = cluster[1]
    plain.flags["listen-peer-urls"] = plain.peer_url.replace("https:", "http:")
    del plain.flags["peer-client-cert-auth"]
    for member in cluster:
        member.start()
    assert complains(cluster[0], "it does not speak TLS")


def test_a_member_can_dial_from_its_advertised_address(new_cluster, pki):
    cluster = new_cluster(2, pki=pki, flags=pki.issue("p", [ELSEWHERE]).flags("peer-"))
    move_peers(cluster, lambda url: url.replace("127.0.0.1", ELSEWHERE))
    for member in cluster:
        member.start()
    assert rejected_for(cluster[0], "its address 127.0.0.1 does not match", "peer")
    for member in cluster:
        member.stop()
        member.flags["feature-gates"] = "SetMemberLocalAddr=true"
    assert replicates(cluster)


@pytest.mark.parametrize("scheme", ["unix", "unixs"])
def test_peers_on_unix_sockets(new_cluster, pki, scheme):
    cluster = new_cluster(2, pki=pki if scheme == "unixs" else None)
    move_peers(cluster, lambda url: f"{scheme}://localhost:{url.rpartition(':')[2]}")
    assert replicates(cluster)


def test_a_mistyped_peer_url_can_be_taken_back(new_cluster, pki):
    cluster = new_cluster(2, pki=pki).start()
    leader, [follower] = cluster.leader(), cluster.followers()
    for url in (follower.peer_url.replace("127.0.0.1", ELSEWHERE), follower.peer_url):
        leader.client.call("Cluster.MemberUpdate", ID=follower.id, peerURLs=[url])
    assert replicates(cluster)
