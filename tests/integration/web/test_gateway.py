"""Unary calls through the JSON gateway."""

import json

import pytest

from petcd.api.methods import Kind
from petcd.services.http.json_gateway.paths import paths
from tests.harness.binaries import ETCD
from tests.harness.waiting import eventually
from tests.harness.web import Web, b64

A, B, V = b64("a"), b64("b"), b64(b"\xfb\xff")
EVERYTHING = {"key": b64("\0"), "range_end": b64("\0")}
LEADER = {"name": B, "key": b64("b/7"), "rev": 8, "lease": 7}
STORY = [
    ("lease/grant", {"TTL": "600", "ID": 7}),
    ("lease/grant", {"TTL": 600, "ID": "7"}),
    ("kv/put", {"key": A, "value": "-_8", "lease": 7}),
    ("kv/put", {"key": A, "value": V, "prevKv": True, "unknown": [1], "lease": None}),
    ("kv/put", {"key": B, "lease": 8}),
    ("kv/put", ""),
    ("kv/range", {**EVERYTHING, "sort_order": "DESCEND", "sortTarget": 3}),
    ("kv/range", {"key": B}),
    ("kv/range", {"key": A, "revision": "99"}),
    ("kv/txn", {"compare": [{"key": A, "target": "MOD", "mod_revision": 1}]}),
    ("kv/txn", {"success": [{"request_put": {"key": B, "lease": 7}}, {"requestTxn": {}}]}),
    ("watch", {"create_request": {"key": A}}),
    ("watch", {"create_request": {"key": B, "range_end": A}}),
    ("lease/keepalive", {"ID": 7}),
    ("lease/keepalive", {"ID": 8}),
    ("kv/lease/timetolive", {"ID": 8, "keys": True}),
    ("lease/leases", ""),
    ("kv/deleterange", {**EVERYTHING, "prev_kv": True}),
    ("kv/compaction", {"revision": 3}),
    ("kv/range", {"key": A, "revision": 2}),
    ("lock/lock", {"name": A, "lease": 7}),
    ("lock/unlock", {"key": b64("a/7")}),
    ("election/leader", {"name": B}),
    ("election/campaign", {"name": B, "lease": 7, "value": A}),
    ("election/proclaim", {"leader": LEADER, "value": V}),
    ("election/observe", {"name": B}),
    ("election/resign", {"leader": LEADER}),
    ("kv/lease/revoke", {"ID": 7}),
    ("maintenance/alarm", {"action": "GET"}),
    ("cluster/member/remove", {"ID": str(2**64 - 1)}),
    ("auth/role/add", {"name": "é"}),
    ("auth/role/grant", {"name": "é", "perm": {"permType": "READWRITE", "key": A}}),
    ("auth/role/get", {"role": "é"}),
    ("auth/user/add", {"name": "u", "options": {"no_password": True}}),
    ("auth/user/list", ""),
    ("auth/enable", ""),
    ("auth/status", ""),
    ("kv/nothing", ""),
]


def comparable(value):
    """Less the IDs and terms of headers, and the repetition of an error's text."""
    if isinstance(value, dict):
        dropped = {"cluster_id", "member_id", "raft_term", *(["error"] if "code" in value else [])}
        return {name: comparable(it) for name, it in value.items() if name not in dropped}
    return [comparable(it) for it in value] if isinstance(value, list | tuple) else value


@pytest.fixture
def ours_and_etcd(new_cluster):
    return Web(new_cluster().start()[0]), Web(new_cluster(binary=ETCD).start()[0])


def test_answers_equal_etcds(ours_and_etcd):
    for path, body in STORY:
        ours, theirs = (comparable(it.post(f"/v3/{path}", body)) for it in ours_and_etcd)
        assert ours == theirs, (path, body)


def test_every_path_is_one_of_etcds_and_takes_the_same_request(ours_and_etcd):
    found = list(paths())
    assert len({method for _, method in found}) == 48
    for path, method in found:
        ours, theirs = (comparable(it.post(path, method="GET")) for it in ours_and_etcd)
        assert ours == theirs == [501, {"code": 12, "message": "Method Not Allowed"}], path
        if method.kind is Kind.UNARY:
            for field in method.request.DESCRIPTOR.fields:
                for web in ours_and_etcd:
                    assert web.post(path, {field.name: [[]]})[0] == 400, (path, field.name)


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"compare": [{"key": A, "result": "NOTEQUAL"}]}, '"result" must be one of EQUAL, GREATER'),
        ({"compair": [{"key": A, "result": "NOT_EQUAL"}]}, 'did you mean "compare"?'),
    ],
)
def test_mistaken_txn_writes_nothing(web, client, mistake, named):
    status, body = web.post("/v3/kv/txn", mistake | {"success": [{"request_put": {"key": A}}]})
    assert (status, named in body["message"], client.get("a").count) == (400, True, 0)


def test_error_has_all_three_keys(web):
    text = "etcdserver: key is not provided"
    assert web.post("/v3/kv/put", {}) == (400, {"error": text, "code": 3, "message": text})


@pytest.mark.parametrize("path", ["/v3alpha/kv/range", "/v2/keys", "/debug/pprof/"])
def test_other_paths_are_not_found(server, path):
    assert server.http(path, method="POST")[0] == 404


def test_the_v2_api_names_its_option(server):
    with Web(server).open("/v2/keys/k") as response:
        assert (response.status, b"--enable-v2" in response.read()) == (404, True)


@pytest.mark.parametrize(("size_kib", "status"), [(1600, 400), (2100, 429), (4000, 413)])
def test_large_request_is_refused_in_json(web, size_kib, status):
    answer = web.post("/v3/kv/put", {"key": A, "value": b64(bytes(size_kib << 10))})
    assert (answer[0], set(answer[1])) == (status, {"error", "code", "message"})


def test_long_answer_comes_whole_and_leaves_the_connection_usable(web, client):
    pairs = {f"{n:04}": bytes([n % 256]) * (200_000 if n < 60 else 1) for n in range(2000)}
    for key, value in pairs.items():
        client.put(key, value)
    with web.send("/v3/kv/range", EVERYTHING) as connection:
        kvs = json.load(connection.getresponse())["kvs"]
        connection.request("POST", "/v3beta/kv/range", json.dumps(EVERYTHING | {"limit": 1}))
        assert json.load(connection.getresponse())["count"] == "2000"
    assert [(kv["key"], kv["value"]) for kv in kvs] == [(b64(k), b64(v)) for k, v in pairs.items()]


@pytest.fixture
def waiter(client):
    """A request for a lock that is held."""
    client.call("Lock.Lock", name="a", lease=client.grant(600).ID)
    return {"name": A, "lease": client.grant(600).ID}


def contenders(client):
    return client.get("a/", range_end="a0").count


def test_client_that_hangs_up_stops_waiting_for_a_lock(web, client, waiter):
    with web.send("/v3/lock/lock", waiter):
        eventually(lambda: contenders(client) == 2)
    eventually(lambda: contenders(client) == 1)


def test_deadline_ends_a_wait(web, client, waiter):
    status, body = web.post("/v3/lock/lock", waiter, headers={"Grpc-Timeout": "200m"})
    assert (status, body["code"]) == (504, 4)
    eventually(lambda: contenders(client) == 1)
    assert web.post("/v3/lock/lock", waiter, headers={"Grpc-Timeout": "soon"})[0] == 400


def test_metadata_comes_from_prefixed_headers(new_cluster):
    cluster = new_cluster(2).start()
    cluster[1].kill()
    eventually(lambda: not cluster[0].client.status().leader)
    web, read = Web(cluster[0]), {"key": A, "serializable": True}
    assert web.post("/v3/kv/range", read, headers={"Hasleader": "true"})[0] == 200
    status, body = web.post("/v3/kv/range", read, headers={"Grpc-Metadata-Hasleader": "true"})
    assert (status, body["message"]) == (503, "etcdserver: no leader")
