from urllib.parse import urlsplit

import pytest

from tests.harness.binaries import ETCD
from tests.harness.dns import DOMAIN
from tests.harness.ports import HOST, Port
from tests.harness.waiting import eventually
from tests.integration.discovery.founding import (
    assert_forms_and_restarts,
    complaint,
    refusal,
    said,
    unlisted,
)


def port(member):
    return urlsplit(member.peer_url).port


@pytest.fixture
def in_dns(new_cluster, dns):
    """`in_dns(size, service)`: members that have a record each, if there is a `service`."""

    def make(size, service="etcd-server", **options):
        cluster = unlisted(new_cluster(size, **options), {"discovery-srv": DOMAIN})
        for member in cluster:
            member.wrapper = dns.wrapper
            if service:
                dns.srv(service, f"{member.name}.{DOMAIN}", port(member))
        return cluster

    return make


def test_three_form_and_restart_without_the_records(in_dns, dns):
    cluster = in_dns(3, "etcd-server-blue", flags={"discovery-srv-name": "blue"})
    # One is found by its name, and the others by their addresses.
    cluster[0].flags["initial-advertise-peer-urls"] = f"http://m0.{DOMAIN}:{port(cluster[0])}"
    dns.srv("etcd-server", f"another-cluster.{DOMAIN}", port(cluster[0]))
    dns.start()
    assert_forms_and_restarts(cluster, dns.withdraw)


def test_the_ids_are_those_that_etcd_makes_of_the_records(in_dns, dns, tmp_path):
    [member] = in_dns(1, flags={"initial-cluster-token": "t"})
    dns.start()
    ours = member.start().wait_ready().client.status().header
    member.kill()
    member.binary, member.flags["data-dir"] = ETCD, tmp_path / "etcd"
    theirs = member.start().wait_ready().client.status().header
    assert (ours.cluster_id, ours.member_id) == (theirs.cluster_id, theirs.member_id)


@pytest.mark.soak
def test_a_member_waits_for_dns_and_another_joins_through_it(in_dns, dns):
    cluster = in_dns(1)
    first = cluster[0].start()
    assert "no answer" in complaint(first)
    dns.start()
    first.wait_ready()

    [second] = in_dns(1, service=None, flags={"initial-cluster-state": "existing"})
    dns.srv("etcd-server", f"second.{DOMAIN}", port(second))
    dns.start()
    url = f"http://second.{DOMAIN}:{port(second)}"
    added = first.client.call("Cluster.MemberAdd", peerURLs=[url]).member
    assert second.start().wait_ready().id == added.ID


def test_a_member_waits_for_a_resolver_and_for_its_upstream(in_dns, dns):
    [member] = in_dns(1)
    # As at boot: there is no server yet, and then one that has nobody to forward to.
    dns.resolv_conf.write_text("")
    dns.start()
    member.flags["discovery-srv"] = "far.test"
    assert "no nameservers" in complaint(member.start())
    dns.configure()
    eventually(lambda: "refuses to look them up" in complaint(member))
    dns.srv("etcd-server", f"m0.{DOMAIN}", port(member), domain="far.test")
    dns.start()
    member.wait_ready()


@pytest.mark.soak
def test_a_member_waits_for_the_address_of_its_own_record(in_dns, dns):
    [member] = in_dns(1, service=None)
    nobody = Port()
    dns.srv("etcd-server", "m0.slow.test", port(member))
    dns.start(f"--server=/slow.test/{HOST}#{nobody.number}")
    assert "cannot resolve m0.slow.test" in complaint(member.start())
    dns.start(f"--address=/slow.test/{HOST}", "--local=/slow.test/")
    member.wait_ready()
    nobody.release()


@pytest.mark.parametrize("searched", [DOMAIN, "far.test"], ids=["wildcard", "refused"])
def test_a_search_domain_without_the_records_does_not_hide_them(in_dns, dns, searched):
    [member] = in_dns(1)
    member.flags["initial-advertise-peer-urls"] = f"http://m0.{DOMAIN}:{port(member)}"
    # As in a pod, the search domain is tried before the name itself.
    dns.configure(f"search {searched}", "options ndots:5")
    dns.start()
    said(member.start(), "discovered the cluster")


@pytest.mark.soak
def test_a_short_domain_is_completed_by_the_search_list(in_dns, dns):
    short, _, rest = DOMAIN.partition(".")
    [member] = in_dns(1)
    member.flags["discovery-srv"] = short
    dns.configure(f"search {rest}")
    dns.start()
    said(member.start(), "discovered the cluster")


def test_a_host_without_an_address_still_counts(in_dns, dns):
    [member] = in_dns(1)
    dns.srv("etcd-server", f"absent.{DOMAIN}", 1)
    dns.start()
    assert f"absent.{DOMAIN}" in said(member.start(), "discovered the cluster")["members"]
    assert member.stop() == 0


@pytest.mark.soak
def test_half_of_the_records_found_no_cluster(in_dns, dns):
    [member] = in_dns(1)
    nobody = Port()
    dns.start(f"--server=/_etcd-server-ssl._tcp.{DOMAIN}/{HOST}#{nobody.number}")
    assert f"_etcd-server-ssl._tcp.{DOMAIN}" in complaint(member.start())
    assert member.stop() == 0
    assert not member.logged("discovered the cluster")
    nobody.release()


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], f"no SRV records at _etcd-server-ssl._tcp.{DOMAIN} or _etcd-server._tcp.{DOMAIN}"),
        ([("etcd-server", "absent")], 'cannot find local etcd member "m0" in SRV records'),
        ([("etcd-server-ssl", "a")], "has scheme mismatch with expected peer"),
        ([("etcd-server", "a"), ("etcd-server", "b")], "all lead to this member"),
    ],
)
def test_wrong_records_are_refused(in_dns, dns, records, cause):
    [member] = in_dns(1, service=None)
    for service, host in records:
        dns.srv(service, f"{host}.{DOMAIN}", port(member))
    dns.start()
    assert cause in refusal(member)


@pytest.mark.parametrize(
    ("own_ca", "names_domain", "forms"),
    [(False, True, True), (False, False, False), (True, False, True)],
    ids=["public CA", "public CA, host alone", "own CA, host alone"],
)
def test_without_a_ca_of_their_own_peers_must_certify_the_domain(
    in_dns, dns, pki, own_ca, names_domain, forms
):
    cluster = in_dns(2, "etcd-server-ssl")
    dns.start()
    for member in cluster:
        pair = pki.issue("peer", (f"{member.name}.{DOMAIN}", *[DOMAIN] * names_domain))
        url = member.peer_url.replace("http:", "https:")
        member.flags |= {"listen-peer-urls": url, "initial-advertise-peer-urls": url}
        member.flags |= {"peer-cert-file": pair.cert, "peer-key-file": pair.key}
        member.flags |= {"peer-trusted-ca-file": pair.ca} if own_ca else {}
        member.start(env={"SSL_CERT_FILE": str(pki.cert)})
    if forms:
        cluster.start()[0].client.put("k", "v")
    else:
        eventually(lambda: f"do not cover {DOMAIN}" in cluster[0].log())
        assert not cluster[0].logged("ready to serve client requests")
