"""What random requests to one idle member do not show: time, history, bad input and size."""

import json
import resource
import socket
import time
from contextlib import ExitStack
from http.client import IncompleteRead
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from petcd.formats import v2_nodes
from tests.harness import snapshots
from tests.harness.messages import prefix
from tests.harness.v2 import FORM, V2
from tests.harness.waiting import eventually
from tests.harness.web import Web
from tests.integration.limits.watched import MIB, probed_binary, undisturbed
from tests.integration.v2.conftest import ENABLED


def told(event):
    return event["action"], event["node"]["key"]


def without_ttls(nodes):
    def without_ttl(node):
        return {name: value for name, value in node.items() if name != "ttl"}

    return json.loads(json.dumps(nodes), object_hook=without_ttl)


def test_the_first_layout_is_read_and_written(new_cluster):
    fixture = json.loads((Path(__file__).with_name("files") / "layout-1.json").read_text())
    member = new_cluster(flags=ENABLED).start()[0]
    for key, value in fixture["keys"]:
        member.client.put(key, value)
    v2 = V2(member.client_url)
    assert without_ttls(v2.get("/", recursive=True).node["nodes"]) == fixture["nodes"]
    assert v2.get("/service/_hidden").node["value"] == ""
    assert v2.post("/queue", value="two\nlines").node["key"] == "/queue/00000000000000007001"
    assert (
        member.client.kv("/_v2/queue/00000000000000007001/").value.decode() == fixture["keys"][1][1]
    )


def test_a_directory_expires_with_all_below_it_in_one_event(v2, member):
    v2.put("/d", dir=True, ttl=1000)
    v2.put("/d/sub/k", value="v", ttl=1000)
    with v2.wait("/", recursive=True, stream=True) as above, v2.wait("/d/sub/k") as below:
        began_s = time.monotonic()
        assert v2.put("/d", dir=True, prevExist=True, refresh=True, ttl=1).node["ttl"] == 1
        event = next(above)
        assert time.monotonic() - began_s >= 1
        assert (told(event), event["prevNode"]["dir"]) == (("expire", "/d"), True)
        assert list(below) == [event]
        v2.put("/next", value="")
        assert told(next(above)) == ("set", "/next")
    assert v2.get("/d/sub/k").body["cause"] == "/d"
    assert not member.client.get(**prefix("/_v2/d/")).kvs
    assert not member.client.leases()


def test_the_proof_of_a_directorys_ttl_is_no_child(v2, member):
    index = v2.put("/d", dir=True, ttl=1000).index
    assert member.client.kv(b"/_v2/d/\xff").mod_revision == index
    v2.request("PUT", "/v2/keys/d/%ff")
    assert v2.delete("/d", dir=True).error == 108
    v2.request("DELETE", "/v2/keys/d/%ff")
    assert v2.delete("/d", dir=True).status == 200
    assert not member.client.get(**prefix("/_v2/")).kvs


def test_only_the_latest_ttl_counts(v2):
    for key in ("/cleared", "/refreshed", "/replaced"):
        v2.put(key, value="v", ttl=1)
    v2.put("/cleared", value="v", prevExist=True)
    v2.put("/refreshed", refresh=True, ttl=1000)
    v2.delete("/replaced")
    v2.put("/replaced/k", value="v")
    index = v2.put("/last", value="v", ttl=1).index
    assert told(v2.get("/", wait=True, recursive=True, waitIndex=index + 1).body) == (
        "expire",
        "/last",
    )
    assert len(v2.get("/").node["nodes"]) == 3


def test_history_tells_the_kinds_of_removal_apart(v2):
    first = v2.put("/k", value="v", ttl=0).index
    eventually(lambda: v2.get("/k").error == 100)
    for conditions in ({}, {"prevValue": "v"}, {}):
        v2.put("/k", value="v")
        v2.delete("/k", **conditions)
    with v2.wait("/k", waitIndex=first, stream=True) as events:
        actions = [next(events)["action"] for _ in range(8)]
    assert actions[1::2] == ["expire", "delete", "compareAndDelete", "delete"]


def test_a_compaction_clears_history_and_keeps_the_nodes(v2, member):
    created = v2.put("/k", value="1").index
    index = v2.put("/k", value="2", prevExist=True).index
    member.client.compact(index, physical=True)
    cleared = v2.get("/k", wait=True, waitIndex=index)
    assert (cleared.status, cleared.error, cleared.body["index"]) == (400, 401, index)
    assert cleared.body["cause"].endswith(f"[{index + 1}/{index}]")
    with v2.wait("/k", waitIndex=index + 1) as events:
        v2.delete("/k")
        assert next(events)["prevNode"]["createdIndex"] == created


def test_ttls_hold_across_a_restart_and_a_restore(new_cluster, tmp_path):
    member = new_cluster(flags=ENABLED).start()[0]
    v2 = V2(member.client_url)
    kept = without_ttls(v2.put("/kept", value="v", ttl=1000).node)
    v2.put("/d", dir=True, ttl=2)
    v2.put("/d/k", value="v")
    path = snapshots.save(member, tmp_path / "snapshot")
    member.kill()
    restored = snapshots.restored(new_cluster(flags=ENABLED), path)[0]
    for it in (member.start().wait_ready(), restored):
        eventually(lambda it=it: V2(it.client_url).get("/d/k").error == 100)
        assert without_ttls(V2(it.client_url).get("/").node["nodes"]) == [kept]


def test_a_wait_ends_when_its_client_goes(v2, member):
    with v2.wait("/k"), v2.wait("/k", stream=True):
        assert (
            v2.stats()["watchers"] == Web(member).metric("etcd_debugging_mvcc_watcher_total") == 2
        )
    eventually(lambda: v2.stats()["watchers"] == 0)
    assert Web(member).metric("etcd_debugging_mvcc_watcher_total") == 0


@pytest.mark.soak
def test_a_member_that_stops_breaks_its_waits_off(new_cluster):
    member = new_cluster(flags=ENABLED).start()[0]
    with V2(member.client_url).open("GET", "/v2/keys/k?wait=true") as response:
        assert member.stop() == 0
        # An answer that ended well would not send python-etcd to another member.
        with pytest.raises(IncompleteRead):
            response.read()


@pytest.mark.soak
def test_a_stream_that_is_not_read_loses_nothing(v2):
    with v2.wait("/k", stream=True) as events:
        indexes = [v2.put("/k", value="v" * 300_000).index for _ in range(40)]
        assert [next(events)["node"]["modifiedIndex"] for _ in indexes] == indexes


def test_keys_that_are_no_nodes_are_left_out(v2, member):
    with v2.wait("/", recursive=True) as events:
        for key in (
            "/_v2/",
            "/_v2//",
            "/_v2/plain",
            "/_v2/newer/",
            "/_v2.sequence",
            "/_v2.removal",
        ):
            member.client.put(key, "2 file 0 0 0 set\n")
        member.client.delete("/_v2/plain")
        node = v2.post("/", value="v").node
        assert next(events)["node"] == node
    assert v2.get("/", recursive=True).node["nodes"] == [node]
    assert "version 1 of the v2 layout" in v2.get("/newer").body["cause"]


@pytest.mark.parametrize("head", ["1 file 07 0 0 set", "1 file 0 0 0 delete", "1 file 0 0 0 get"])
def test_a_head_that_petcd_would_not_write_makes_no_node(v2, member, head):
    with v2.wait("/k") as events:
        member.client.put("/_v2/k/", f"{head}\nv")
        assert "of the v2 layout" in v2.put("/k", prevExist=True).body["cause"]
        member.client.delete("/_v2/k/")
        assert v2.put("/k").node == next(events)["node"]


def test_a_write_mends_a_parent_that_a_v3_client_has_deleted(v2, member):
    v2.put("/a/b/old", value="v")
    member.client.delete("/_v2/a/")
    assert v2.put("/a/b/new", value="v").status == 201
    assert len(v2.get("/a", recursive=True).node["nodes"][0]["nodes"]) == 2


@pytest.mark.parametrize(
    ("target", "body", "status", "error"),
    [
        ("/k%zz", "", 400, 210),
        ("/k", "a&" * 2000, 400, 210),
        ("/k", "ttl=" + "9" * 5000, 400, 202),
        ("/k", f"ttl={(1 << 64) - 1}", 201, None),
        ("/%00%ff%5c", "value=%5cx%ff", 201, None),
        ("/k" * v2_nodes.MAX_DEPTH, "", 201, None),
        ("/k" * (v2_nodes.MAX_DEPTH + 1), "", 400, 209),
        ("/k", "value=" + "v" * (2 * MIB), 500, 300),
    ],
    ids=lambda it: str(it)[:12],
)
def test_odd_input_gets_a_v2_answer(v2, target, body, status, error):
    answer = v2.request("PUT", f"/v2/keys{target}", body, FORM)
    assert (answer.status, answer.error) == (status, error)
    assert v2.get("/", recursive=True).status == 200


def test_the_gateways_limits_hold(v2, member):
    def put(**headers):
        return v2.request("PUT", "/v2/keys/k?value=v", headers=headers)

    assert put(Origin="http://other.example").status == 403
    assert put(Host="other.example").status == 421
    assert put(**{"Content-Length": str(5 * MIB)}).status == 413
    assert v2.get("/k").error == 100
    assert (
        put(Origin="http://ui.example").headers["Access-Control-Allow-Origin"]
        == "http://ui.example"
    )


def test_http_1_0_gets_an_event_without_chunks(v2, member):
    index = v2.put("/k", value="v").index
    url = urlsplit(member.client_url)
    with socket.create_connection((url.hostname, url.port)) as connection:
        target = f"/v2/keys/k?wait=true&waitIndex={index}"
        connection.sendall(f"GET {target} HTTP/1.0\r\nHost: {url.netloc}\r\n\r\n".encode())
        answer = connection.makefile("rb").read()
    assert told(json.loads(answer.partition(b"\r\n\r\n")[2])) == ("set", "/k")


def test_v2_auth_says_what_to_use(v2):
    answer = v2.request("PUT", "/v2/auth/enable")
    assert answer.status == 501
    assert "roles are v3's" in answer.body["message"]


def test_history_does_not_fill_the_quota(new_cluster):
    v2 = V2(new_cluster(flags=ENABLED | {"quota-backend-bytes": 2 * MIB}).start()[0].client_url)
    assert {v2.put("/k", value="v" * 50_000).status for _ in range(100)} == {200, 201}


def test_a_full_store_lets_nodes_go(new_cluster):
    flags = {"quota-backend-bytes": MIB, "quota-compaction": "false"}
    v2 = V2(new_cluster(flags=ENABLED | flags).start()[0].client_url)
    v2.put("/compared", value="v")
    v2.put("/expiring", value="v", ttl=1)
    assert "database space exceeded" in v2.put("/k", value="v" * MIB).body["cause"]
    assert v2.delete("/compared", prevValue="v").body["action"] == "compareAndDelete"
    eventually(lambda: "nodes" not in v2.get("/").node)


@pytest.mark.soak
def test_a_huge_directory_holds_up_nobody(new_cluster, tmp_path):
    binary = probed_binary(tmp_path, memory_bytes=1024 * MIB)
    cluster, count = new_cluster(flags=ENABLED, binary=binary).start(), 100_000
    v2, stored = V2(cluster[0].client_url), v2_nodes.Stored(b"v" * 100, expiration_ns=1 << 62)
    v2.put("/d", dir=True)
    for start in range(0, count, 100):
        keys = (b"/_v2/d/%d/" % number for number in range(start, start + 100))
        cluster[0].client.txn(
            success=[{"request_put": {"key": it, "value": stored.encode()}} for it in keys]
        )
    with undisturbed(cluster), v2.wait("/", recursive=True, stream=True) as events:
        names = [node["key"] for node in v2.get("/d").node["nodes"]]
        assert (len(names), names) == (count, sorted(names))
        assert v2.request("HEAD", "/v2/keys/d").status == 200
        assert len(v2.get("/").node["nodes"]) == 1
        v2.delete("/d", recursive=True)
        v2.put("/next", value="\0" * MIB)
        assert [told(next(events)) for _ in range(2)] == [("delete", "/d"), ("set", "/next")]


@pytest.mark.soak
def test_many_waits_that_are_not_read_hold_up_nobody(new_cluster, tmp_path):
    # There is no room for each wait to keep its own copies of the event.
    binary = probed_binary(tmp_path, memory_bytes=768 * MIB)
    cluster = new_cluster(flags=ENABLED, binary=binary).start()
    # JSON takes six bytes for each of these.
    v2, value = V2(cluster[0].client_url), "\0" * (MIB // 2)
    v2.put("/k", value=value)
    with ExitStack() as waits:
        for _ in range(500):
            waits.enter_context(v2.wait("/k"))
        with undisturbed(cluster), v2.wait("/k") as events:
            v2.put("/k", value=value)
            assert next(events)["node"]["value"] == value


@pytest.mark.soak
def test_one_delete_that_wakes_many_waits_holds_up_nobody(new_cluster, tmp_path):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    binary = probed_binary(tmp_path, memory_bytes=1024 * MIB)
    cluster = new_cluster(flags=ENABLED, binary=binary).start()
    v2 = V2(cluster[0].client_url)
    v2.put("/d/k", value="v")
    with ExitStack() as stack:
        waits = [stack.enter_context(v2.wait("/d/k")) for _ in range(8000)]
        with undisturbed(cluster):
            v2.delete("/d", recursive=True)
            assert {told(next(it)) for it in waits} == {("delete", "/d")}
