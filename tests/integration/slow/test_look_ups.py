"""Host names that resolve late or never. An unanswered look-up outlasts a test's patience."""

import pytest

from tests.harness.ports import HOST
from tests.harness.proxy import Proxy
from tests.harness.slow_dns import NEVER, SlowDns, go_by_name, host_of
from tests.harness.waiting import eventually


@pytest.fixture
def names(tmp_path):
    with SlowDns(tmp_path) as names:
        yield names


def test_names_that_hang_keep_no_member_from_the_others_nor_from_stopping(names, new_cluster):
    cluster = go_by_name(new_cluster(3), names).start()
    gone, restarted, steady = cluster
    names.delays_s[host_of(gone)] = NEVER
    # Enough of them to occupy any pool of threads at once.
    spares = [f"spare-{number}.petcd.test" for number in range(8)]
    names.delays_s |= dict.fromkeys(spares, NEVER)
    urls = [f"http://{spare}:1" for spare in spares]
    steady.client.call("Cluster.MemberUpdate", ID=gone.id, peerURLs=[gone.peer_url, *urls])
    gone.kill()
    eventually(lambda: names.asked[host_of(gone)] and steady.logged("failed to reach the peer"))

    assert restarted.stop() == 0
    restarted.start().wait_ready().client.put("k", "v")

    assert steady.client.kv("k").value == b"v"
    assert steady.stop() == restarted.stop() == 0


def test_a_peer_is_dialled_at_its_last_address_while_the_name_server_is_silent(names, new_cluster):
    restarted, steady = go_by_name(new_cluster(2), names).start()
    names.delays_s[host_of(restarted)] = NEVER
    restarted.kill()
    restarted.start().wait_ready().client.put("k", "v")
    assert steady.client.kv("k").value == b"v"


@pytest.mark.soak
def test_a_name_that_resolves_later_than_a_dial_may_last_is_reached(names, new_cluster):
    cluster = go_by_name(new_cluster(2), names)
    names.delays_s = {host_of(member): 5 for member in cluster}
    assert cluster.start()[0].client.put("k", "v").header.revision == 2


class Gateway(Proxy):
    def _args(self):
        return ["gateway", *super()._args()[1:]]


@pytest.mark.parametrize("kind", [Gateway, Proxy])
def test_endpoints_whose_names_hang_do_not_hide_one_that_works(kind, names, server, tmp_path):
    hanging = [f"gone-{number}.petcd.test" for number in range(2)]
    names.delays_s = dict.fromkeys(hanging, NEVER)
    urls = [server.client_url.replace(HOST, host) for host in (*hanging, "here.petcd.test")]
    with kind(tmp_path, [], flags={"endpoints": ",".join(urls)}) as front:
        if kind is Gateway:
            del front.flags["advertise-client-url"]
        front.wrapper = names.wrapper
        front.start()
        eventually(lambda: front.http("/health")[0] == 200, despite=OSError)
        for _ in urls:
            assert front.http("/health")[0] == 200
        assert front.stop() == 0
