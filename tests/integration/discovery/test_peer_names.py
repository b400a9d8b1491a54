"""A joiner and its cluster may write one peer URL in two ways."""

import pytest

from tests.harness.dns import DOMAIN
from tests.harness.ports import HOST
from tests.harness.slow_dns import NEVER, SlowDns
from tests.harness.waiting import eventually


def by_name(text, host=f"peer.{DOMAIN}"):
    return text.replace(HOST, host)


def joiner_of(founder, cluster, dns, *, added_as=str):
    joiner = cluster.new_member()
    joiner.wrapper = dns.wrapper
    added = founder.client.call(
        "Cluster.MemberAdd", peerURLs=[added_as(joiner.peer_url)], isLearner=True
    )
    joiner.flags["initial-cluster"] += f",{founder.name}={founder.peer_url}"
    joiner.flags["initial-cluster-state"] = "existing"
    return joiner, added.member.ID


@pytest.mark.parametrize(
    ("in_cluster", "in_joiner"), [(str, by_name), (by_name, str)], ids=["name", "address"]
)
def test_urls_that_resolve_to_one_address_are_equal(new_cluster, dns, in_cluster, in_joiner):
    cluster = new_cluster()
    founder = cluster[0]
    founder.wrapper = dns.start().wrapper
    for flag in ("initial-cluster", "initial-advertise-peer-urls"):
        founder.flags[flag] = in_cluster(founder.flags[flag])
    cluster.start()
    joiner, added_id = joiner_of(founder, cluster, dns, added_as=in_cluster)
    joiner.flags["initial-cluster"] = in_joiner(joiner.flags["initial-cluster"])
    assert joiner.start().wait_ready().id == added_id
    founder.client.put("k", "v")
    eventually(lambda: joiner.client.get("k", serializable=True).kvs)


def test_a_name_that_leads_elsewhere_is_refused(new_cluster, dns):
    cluster = new_cluster().start()
    dns.start(f"--address=/elsewhere.{DOMAIN}/127.0.0.2")
    joiner, added_id = joiner_of(cluster[0], cluster, dns)
    joiner.flags["initial-cluster"] = joiner.flags["initial-cluster"].replace(
        joiner.peer_url, by_name(joiner.peer_url, f"elsewhere.{DOMAIN}")
    )
    assert joiner.start().wait_exit() != 0
    assert f"no match found for existing member ({added_id:x}," in joiner.log()


def test_a_name_that_hangs_delays_neither_the_next_one_nor_a_stop(new_cluster, tmp_path):
    member = new_cluster()[0]
    hosts = [f"{letter}.{DOMAIN}" for letter in "abc"]
    member.flags["initial-cluster"] = ",".join(
        f"{member.name}={by_name(member.peer_url, host)}" for host in hosts
    )
    with SlowDns(tmp_path) as names:
        names.delays_s = dict.fromkeys(hosts, NEVER)
        member.wrapper = names.wrapper
        member.start()
        eventually(lambda: all(names.asked[host] for host in hosts))
        # A look-up lasts for a minute, which is longer than this waits.
        assert member.stop() == 0
