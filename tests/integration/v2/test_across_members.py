"""Writers at different members, the loss of the leader, the members' routes, and a standby."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.binaries import ETCD, LAST_RELEASE, SERVER
from tests.harness.ports import Port
from tests.harness.v2 import V2
from tests.harness.waiting import eventually
from tests.integration.standby import pairs
from tests.integration.v2.conftest import ENABLED, QUICK_ELECTIONS

WRITERS, ROUNDS = 9, 15
JSON = {"Content-Type": "application/json"}
AN_HOUR_AHEAD = """
import runpy, sys, time
time.time = lambda now=time.time: now() + 3600
del sys.argv[0]
runpy.run_module("petcd", run_name="__main__")
"""


@pytest.fixture(scope="module")
def _cluster(module_cluster):
    return module_cluster(3, flags=ENABLED | QUICK_ELECTIONS)


@pytest.fixture
def cluster(_cluster):
    return _cluster.start()


def at_once(cluster, work):
    """What `work(v2, round)` returns, for each of the writers and in the order of its rounds."""

    def write(writer):
        v2 = V2(cluster[writer % 3].client_url)
        return [work(v2, it) for it in range(ROUNDS)]

    with ThreadPoolExecutor(WRITERS) as pool:
        return [result for results in pool.map(write, range(WRITERS)) for result in results]


def test_one_of_many_creates_wins(cluster):
    answers = at_once(cluster, lambda v2, it: v2.put(f"/once/{it}/k", prevExist=False))
    assert sorted(it.error or 0 for it in answers) == [0] * ROUNDS + [105] * ROUNDS * (WRITERS - 1)


@pytest.mark.parametrize("condition", ["prevValue", "prevIndex"])
def test_a_counter_loses_no_step(cluster, condition):
    def step(v2, _):
        node = v2.get("/counter", quorum=True).node
        seen = node["value" if condition == "prevValue" else "modifiedIndex"]
        return v2.put("/counter", value=int(node["value"]) + 1, **{condition: seen}).error

    v2 = V2(cluster[0].client_url)
    v2.put("/counter", value=0)
    errors = at_once(cluster, step)
    assert set(errors) == {None, 101}
    assert int(v2.get("/counter", quorum=True).node["value"]) == errors.count(None)


@pytest.mark.parametrize("conditions", [{}, {"prevExist": True}], ids=["set", "update"])
def test_each_write_of_one_key_names_the_one_before(cluster, conditions):
    first = V2(cluster[0].client_url).put("/hot", value="").node
    answers = at_once(cluster, lambda v2, it: v2.put("/hot", value=it, **conditions))
    answers.sort(key=lambda it: it.index)
    assert [it.body["prevNode"] for it in answers] == [first] + [it.node for it in answers[:-1]]


@pytest.mark.parametrize(
    "fields",
    [{"refresh": True}, {"refresh": True, "prevExist": True}, {"value": "v", "prevValue": "v"}],
    ids=["refresh", "update", "swap"],
)
def test_renewals_of_one_key_do_not_make_one_another_start_again(cluster, fields):
    leader = cluster.leader()
    for first in ({"value": "v"}, fields):
        V2(leader.client_url).put("/renewed", ttl=100, **first)
    for member in cluster:
        V2(member.client_url).get("/renewed", quorum=True)
    before = leader.client.status().raftIndex
    answers = at_once(cluster, lambda v2, _: v2.put("/renewed", ttl=100, **fields))
    assert {it.node["value"] for it in answers} == {"v"}
    assert leader.client.status().raftIndex - before <= len(answers)


@pytest.mark.parametrize("conditions", [{}, {"prevExist": True}], ids=["set", "update"])
def test_a_refresh_never_brings_back_an_old_value(cluster, conditions):
    def write(v2, _):
        refreshes = [v2.put("/raced", refresh=True, ttl=100, **conditions) for _ in range(2)]
        v2.put("/raced", value=refreshes[0].index, **conditions)
        return refreshes

    V2(cluster[0].client_url).put("/raced", value="")
    for answers in at_once(cluster, write):
        assert all(it.node["value"] == it.body["prevNode"]["value"] for it in answers)


def test_in_order_keys_are_named_in_the_order_of_their_creation(cluster):
    nodes = [it.node for it in at_once(cluster, lambda v2, _: v2.post("/queue", value="v"))]
    nodes.sort(key=lambda it: it["createdIndex"])
    assert V2(cluster[0].client_url).get("/queue", quorum=True).node["nodes"] == nodes


@pytest.mark.soak
def test_no_node_outlives_its_parent_or_lies_below_a_file(cluster):
    def meddle(v2, it):
        v2.put(f"/tree/{it}/a/b", value="v")
        v2.delete(f"/tree/{it}/a/b")
        v2.delete(f"/tree/{it}/a", dir=True)
        v2.delete(f"/tree/{it}", recursive=True)
        v2.put(f"/tree/{it}", value="v")

    client = cluster[0].client
    first = client.revision() + 1
    at_once(cluster, meddle)
    for revision in range(first, client.revision() + 1):
        kvs = client.get("/_v2/tree/", range_end="/_v2/tree0", revision=revision).kvs
        directories = {b"/_v2/", *(it.key for it in kvs if it.value.startswith(b"1 dir"))}
        assert {it.key[:-1].rpartition(b"/")[0] + b"/" for it in kvs} <= directories


def test_a_wait_and_a_ttl_outlast_the_leader(cluster):
    leader, v2 = cluster.leader(), V2(cluster.followers()[0].client_url)
    written = V2(leader.client_url).put("/lock", value="v", ttl=2)
    with v2.wait("/lock", waitIndex=written.index + 1) as events:
        leader.kill()
        event = next(events)
    assert (event["action"], event["prevNode"]["expiration"]) == (
        "expire",
        written.node["expiration"],
    )


def test_members_and_stats_name_the_leader(cluster):
    leader, follower = cluster.leader(), cluster.followers()[0]
    at_leader, at_follower = V2(leader.client_url), V2(follower.client_url)
    urls = ", ".join(sorted(it.client_url for it in cluster))
    assert at_follower.request("GET", "/v2/machines").body.decode() == urls
    assert at_follower.request("GET", "/v2/members/leader").body["name"] == leader.name
    own = at_follower.request("GET", "/v2/stats/self").body
    assert (own["state"], own["leaderInfo"]["leader"]) == ("StateFollower", f"{leader.id:x}")
    assert at_follower.request("GET", "/v2/stats/leader").status == 403
    # Nothing counts Raft's messages, so there are no figures for them.
    assert own.keys() == {"name", "id", "state", "startTime", "leaderInfo"}
    followers = at_leader.request("GET", "/v2/stats/leader").body["followers"]
    assert followers == {f"{it.id:x}": {} for it in cluster.followers()}


@pytest.mark.soak
def test_the_members_routes_answer_as_etcds(new_cluster):
    port = Port()

    def answers(binary):
        flags = ENABLED | {"strict-reconfig-check": "false"}
        cluster = new_cluster(3, binary=binary, flags=flags).start()
        v2, own = V2(cluster.leader().client_url), f"/v2/members/{cluster.leader().id:x}"
        taken, free = (json.dumps({"peerURLs": [it]}) for it in (cluster[0].peer_url, port.url))
        added = v2.request("POST", "/v2/members", free, JSON)
        other = f"/v2/members/{added.body['id']}"
        requests = [
            ("POST", "/v2/members", taken, JSON),
            ("POST", "/v2/members", free),
            ("PUT", other, taken, JSON),
            ("PUT", other, free, JSON),
            ("PUT", "/v2/members/1", free, JSON),
            ("DELETE", "/v2/members/zz"),
            ("DELETE", other),
            ("GET", own),
            ("PATCH", own),
            ("POST", "/v2/machines"),
            ("GET", "/v2/stats/other"),
        ]
        found = [(it.status, it.body) for it in (v2.request(*it) for it in requests)]
        bad = [v2.request("POST", "/v2/members", it, JSON) for it in ("{", '{"peerURLs":["x"]}')]
        pages = (v2.request("GET", f"/v2/stats/{it}").body for it in ("store", "leader"))
        shapes = [sorted(it) for it in (*pages, *v2.request("GET", "/v2/members").body["members"])]
        return added.status, added.body | {"id": ""}, found, [it.status for it in bad], shapes

    try:
        assert answers(SERVER) == answers(ETCD)
    finally:
        port.release()


@pytest.mark.soak
def test_a_follower_whose_clock_is_ahead_ends_no_ttl(new_cluster):
    cluster = new_cluster(3, flags=ENABLED).start()
    leader, follower = cluster.leader(), cluster.followers()[0]
    follower.stop()
    follower.wrapper = sys.executable, "-P", "-c", AN_HOUR_AHEAD
    ahead, v2 = V2(follower.start().wait_ready().client_url), V2(leader.client_url)
    v2.put("/lock", value="v", ttl=100)
    assert "ttl" not in ahead.get("/lock", quorum=True).node
    index = v2.put("/brief", value="v", ttl=1).index
    event = v2.get("/", wait=True, recursive=True, waitIndex=index + 1).body
    assert (event["node"]["key"], v2.get("/lock", quorum=True).status) == ("/brief", 200)


@pytest.mark.soak
@pytest.mark.parametrize("binary", [SERVER, LAST_RELEASE], ids=["this", "last release"])
def test_a_follower_removes_what_a_leader_without_v2_leaves(new_cluster, binary):
    cluster = new_cluster(3, binary=binary, flags=QUICK_ELECTIONS).start()
    follower = cluster.followers()[0]
    follower.stop()
    follower.binary = SERVER
    follower.flags |= ENABLED
    v2 = V2(follower.start().wait_ready().client_url)
    v2.put("/k", value="v", ttl=0)
    eventually(lambda: v2.get("/k").error == 100)
    assert cluster.leader() is not follower


@pytest.mark.soak
def test_a_standby_whose_clock_is_ahead_ends_no_ttl_at_its_source(new_cluster):
    source, standby = new_cluster(flags=ENABLED).start(), new_cluster(flags=ENABLED)
    standby[0].wrapper = sys.executable, "-P", "-c", AN_HOUR_AHEAD
    pairs.await_following(pairs.follow(standby, source))
    v2, ahead = V2(source[0].client_url), V2(standby[0].client_url)
    v2.put("/lock", value="v", ttl=100)
    index = v2.put("/brief", value="v", ttl=2).index
    event = v2.get("/", wait=True, recursive=True, waitIndex=index + 1).body
    assert event["node"]["key"] == "/brief"
    assert "ttl" not in ahead.get("/lock", quorum=True).node


@pytest.mark.parametrize(
    ("source_binary", "flags"),
    [(SERVER, ENABLED), (SERVER, {}), (ETCD, ENABLED)],
    ids=["petcd", "petcd without v2", "etcd"],
)
@pytest.mark.soak
def test_a_standby_serves_v2_before_and_after_its_promotion(new_cluster, source_binary, flags):
    source = new_cluster(binary=source_binary, flags=flags).start()
    source[0].client.put("/_v2/seeded/", "1 file 0 0 1 set\n")
    standby = pairs.follow(new_cluster(flags=ENABLED), source)
    pairs.await_following(standby)
    v2 = V2(standby[0].client_url)
    eventually(lambda: v2.get("/seeded", quorum=True).error == 100)
    with v2.wait("/d/k") as events:
        node = v2.put("/d/k", value="v", prevExist=False).node
        assert next(events)["node"] == node
    assert source[0].client.kv("/_v2/d/k/").mod_revision == node["modifiedIndex"]
    v2.put("/d/k", value="w", prevValue="v", ttl=1)
    pairs.promote(standby[0].client)
    eventually(lambda: v2.get("/d/k").error == 100)
    assert v2.put("/d/k", value="v").index > source[0].client.revision()
