"""http and https on one port, which is how a cluster moves its clients to TLS."""

import pytest

from tests.harness.client import Client
from tests.harness.handshakes import lets_in


@pytest.fixture
def member(new_cluster, pki):
    member = new_cluster(pki=pki)[0]
    member.plain_url = member.client_url.replace("https:", "http:")
    member.flags["listen-client-urls"] = f"{member.plain_url},{member.client_url}"
    return member.start().wait_ready()


def test_both_are_served_and_tls_still_demands_a_certificate(member, pki):
    value = bytes(range(256)) * 4000
    with Client(member.plain_url) as plain:
        watch = plain.watch("k")
        member.client.put("k", value)
        assert watch.events(1)[0].kv.value == value
        plain.put("k", value[::-1])
    assert member.client.get("k").kvs[0].value == value[::-1]
    for url in (member.plain_url, member.client_url):
        assert member.http("/version", url=url)[0] == 200
    assert not lets_in(member.client_url, pki.anonymous)


@pytest.mark.unlike_etcd_3_5("its warning has other words")
def test_the_member_says_that_certificates_keep_nobody_out(member):
    address = member.plain_url.removeprefix("http://")
    assert f"--client-cert-auth and --trusted-ca-file keep nobody out of {address}" in member.log()
    assert member.stop() == 0
