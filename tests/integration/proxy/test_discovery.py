"""How proxies find members, and one another."""

import socket

import pytest

from tests.harness.binaries import ETCD
from tests.harness.dns import DOMAIN, Dns
from tests.harness.waiting import eventually
from tests.integration.proxy.test_security import dialling


def listed(proxy):
    members = proxy.client.call("Cluster.MemberList").members
    return {(member.name, *member.clientURLs) for member in members}


def entries(*proxies):
    return {(socket.gethostname(), proxy.address) for proxy in proxies}


def test_proxies_share_a_list_with_etcds_and_leave_it(new_proxy, member):
    flags = {"resolver-prefix": "proxies", "resolver-ttl": 60, "namespace": "ns/"}
    ours = new_proxy([member], flags=flags).start()
    theirs = new_proxy([member], flags=flags, binary=ETCD).start()
    eventually(lambda: ours.logged("registered"))
    eventually(lambda: listed(ours) == entries(ours, theirs))
    eventually(lambda: listed(theirs) == entries(ours, theirs))
    ours.client.put("proxies/junk", "[1]")
    assert listed(ours) == entries(ours, theirs)
    assert ours.stop() == 0
    assert not member.client.kv(f"ns/proxies/{ours.address}")


def test_a_registration_comes_back_if_its_lease_is_lost(new_proxy, member):
    proxy = new_proxy([member], flags={"resolver-prefix": "again", "resolver-ttl": 2}).start()
    lease = eventually(lambda: member.client.kv(f"again/{proxy.address}")).lease
    member.client.revoke(lease)
    assert eventually(lambda: member.client.kv(f"again/{proxy.address}")).lease != lease


@pytest.fixture
def from_dns(new_proxy, tmp_path):
    def start(service, member, flags):
        dns.srv(service, f"a.{DOMAIN}", member.client_url.rpartition(":")[2])
        proxy = new_proxy([], flags={"discovery-srv": DOMAIN} | flags)
        proxy.wrapper = dns.start().wrapper
        return proxy.start()

    with Dns(tmp_path) as dns:
        yield start


def test_srv_records_without_tls_need_insecure_discovery(from_dns, member):
    flags = {"discovery-srv-name": "blue"}
    wary = from_dns("etcd-client-blue", member, flags)
    assert wary.wait_exit() == 1
    assert "--insecure-discovery" in wary.log()
    trusting = from_dns("etcd-client-blue", member, flags | {"insecure-discovery": "true"})
    assert trusting.wait_ready().client.status().header.member_id == member.id


def test_srv_records_lead_to_members_with_the_domains_certificate(from_dns, new_cluster, pki):
    flags = pki.issue("m", hosts=("127.0.0.1", DOMAIN, f"a.{DOMAIN}")).flags()
    member = new_cluster(pki=pki, flags=flags).start()[0]
    proxy = from_dns("etcd-client-ssl", member, dialling(member.tls))
    assert proxy.wait_ready().client.status().header.member_id == member.id
