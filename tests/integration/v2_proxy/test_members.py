"""How the proxy finds real members, of petcd and of Go etcd, and whose data directory it takes."""

import json

import pytest

from petcd.api.errors import EtcdError
from tests.harness.binaries import ETCD, PETCD
from tests.harness.waiting import eventually
from tests.harness.web import Web, b64
from tests.integration.discovery.services import V2, V3

QUICK = {"heartbeat-interval": 20, "election-timeout": 200}


@pytest.fixture(scope="module")
def etcd(module_cluster):
    return module_cluster(binary=ETCD, flags=QUICK | {"enable-v2": "true"}).start()[0]


def refusal(process):
    assert process.start().wait_exit() == 1
    return process.log()


def put(proxy):
    return Web(proxy).post("/v3/kv/put", {"key": b64("k"), "value": b64("v")})[0]


def test_it_finds_all_of_a_cluster_from_one_peer_and_remembers_them(trio, new_proxy):
    proxy = new_proxy([trio[0]]).start().wait_ready()
    assert sorted(proxy.endpoints()) == sorted(it.client_url for it in trio)
    saved = json.loads((proxy.data_dir / "proxy/cluster").read_text())
    assert saved == {"PeerURLs": sorted(it.peer_url for it in trio)}
    assert proxy.stop() == 0

    trio[0].stop()
    trio.leader()
    assert put(proxy.start().wait_ready()) == 200
    assert "peer port" not in trio[1].log() + trio[2].log()


def test_it_takes_the_place_of_etcds_proxy_and_answers_as_that_does(etcd, new_proxy):
    def answers(proxy):
        etcd.http("/v2/keys/same?recursive=true", method="DELETE")
        for method, path in (
            ("PUT", "/v2/keys/same/a%20b?value=1"),
            ("PUT", "/v2/keys/same/a%20b?value=2&prevValue=0"),
            ("GET", "/v2/keys/same?recursive=true"),
            ("GET", "/v2/keys//same"),
            ("GET", "/v2/members"),
            ("GET", "/v2/config/local/proxy"),
            ("GET", "/version"),
            ("GET", "/nowhere"),
        ):
            with Web(proxy).open(path, method=method) as response:
                text = "".join(it for it in response.read().decode() if it not in " \n0123456789")
                of_etcd = {it for it in response.headers if it.startswith(("X-Etcd", "X-Raft"))}
                yield response.status, text, of_etcd, response.headers["location"]

    proxy = new_proxy([etcd], binary=ETCD).start().wait_ready()
    theirs = list(answers(proxy))
    proxy.kill()
    proxy.binary = PETCD
    proxy.flags["initial-cluster"] = f"gone={proxy.peer_url}"
    assert list(answers(proxy.start().wait_ready())) == theirs
    assert "--initial-cluster names none of the peers" in proxy.log()


def test_its_503_says_that_a_peer_url_is_none(etcd, new_proxy):
    proxy = new_proxy([], flags={"initial-cluster": f"a={etcd.client_url}"}).start()
    status, body = eventually(lambda: proxy.http("/version"), despite=OSError)
    assert (status, "is it a peer URL?" in json.loads(body)["message"]) == (503, True)


def test_grpc_is_pointed_to_the_grpc_proxy(etcd, new_proxy):
    proxy = new_proxy([etcd]).start().wait_ready()
    with pytest.raises(EtcdError, match="petcd grpc-proxy"):
        proxy.client.get("k")


def test_it_answers_503_until_a_member_is_up(new_cluster, new_proxy):
    cluster = new_cluster()
    proxy = new_proxy(cluster).start()
    assert eventually(lambda: proxy.http("/version"), despite=OSError)[0] == 503
    cluster.start()
    assert put(proxy.wait_ready()) == 200


@pytest.mark.soak
def test_it_follows_the_membership_and_leaves_learners_out(new_cluster, new_proxy):
    cluster = new_cluster().start()
    first = cluster[0]
    proxy = new_proxy(cluster, flags={"proxy-refresh-interval": 100}).start().wait_ready()
    second = cluster.add(learner=True).start().wait_ready()
    eventually(lambda: second.peer_url in (proxy.data_dir / "proxy/cluster").read_text())
    assert proxy.endpoints() == [first.client_url]
    cluster.promote(second, through=first)
    eventually(lambda: len(proxy.endpoints()) == 2)
    cluster.remove(first, through=second)
    eventually(lambda: proxy.endpoints() == [second.client_url])


@pytest.mark.parametrize("kind", [V2, pytest.param(V3, marks=pytest.mark.soak)])
def test_it_waits_for_discovery_without_registering(etcd, server, new_proxy, kind):
    token = kind(etcd)
    token.put("_config/size", "1")
    proxy = new_proxy([], flags=token.flags).start()
    eventually(lambda: proxy.logged("v2 API proxy starting"))
    token.register(server.name, server.peer_url)
    assert proxy.wait_ready().endpoints() == [server.client_url]
    assert len(token.entries()) == 1


def test_a_member_that_finds_the_cluster_full_falls_back_for_good(etcd, server, new_proxy):
    token = V2(etcd)
    token.put("_config/size", "1")
    token.register(server.name, server.peer_url)
    late = new_proxy([], flags=token.flags | {"proxy": "off", "discovery-fallback": "proxy"})
    late.flags |= dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), late.peer_url)
    late.flags["advertise-client-urls"] = late.client_url
    late.start()
    eventually(lambda: late.logged("v2 proxy started listening on client requests"))
    assert late.endpoints() == [server.client_url]
    late.stop()
    token.put("_config/size", "2")
    assert late.start().wait_ready().endpoints() == [server.client_url]
    assert len(token.entries()) == 1


def test_a_members_directory_is_not_taken_for_a_proxys(etcd, new_proxy):
    proxy = new_proxy([etcd], flags={"data-dir": etcd.data_dir})
    assert "is that of a member" in refusal(proxy)
    assert not (etcd.data_dir / "proxy").exists()


def test_a_proxys_directory_is_not_taken_for_a_members(new_cluster):
    [member] = new_cluster()
    (member.data_dir / "proxy").mkdir(parents=True)
    assert "is that of a v2 proxy" in refusal(member)
    assert not (member.data_dir / "member").exists()


def test_a_damaged_cluster_file_is_named(etcd, new_proxy):
    proxy = new_proxy([etcd])
    (proxy.data_dir / "proxy").mkdir(parents=True)
    (proxy.data_dir / "proxy/cluster").write_text("[")
    assert "proxy/cluster (Expecting value" in refusal(proxy)


def test_a_port_in_use_is_named(etcd, new_proxy):
    assert "cannot listen on" in refusal(
        new_proxy([etcd], flags={"listen-client-urls": etcd.client_url})
    )
