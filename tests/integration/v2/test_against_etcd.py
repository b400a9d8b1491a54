"""Random v2 requests go to etcd 3.5 and to petcd. `-k seed-17` replays one seed.

Both start at one index, so indexes and the names of in-order keys must be equal too. What is
evened out here is listed in docs/clients/v2.md.
"""

import itertools
import random
from contextlib import ExitStack
from datetime import datetime
from urllib.parse import quote, urlencode

import pytest

from tests.harness.binaries import ETCD, SERVER
from tests.harness.soak import in_soak
from tests.harness.v2 import FORM, V2

FLAGS = {"enable-v2": "true", "unsafe-no-fsync": "true", "log-level": "error"}
NAMES = ["a", "a", "a-b", "b", "_h", "é %"]
VALUES = [b"", b"x", b"x", b"y", b"a&b=c +%\\n\n", "<ü>".encode(), b"\xff"]
BAD = ["", "no", "-1", "1.5", "+1", str(1 << 64)]
WATCHED = [("/", True), ("/a", True), ("/a", False), ("/a/b", False), ("/b/_h", True)]
HEADERS = ("Content-Type", "X-Etcd-Index", "Location", "Allow")
SEEDS = [
    *(pytest.param(seed, 700, id=f"seed-{seed:02}") for seed in range(2)),
    *(in_soak(seed, 3000, id=f"seed-{seed}") for seed in range(10, 30)),
]


def random_path(rng):
    return "".join(f"/{rng.choice(NAMES)}" for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 3, 4])))


def random_request(rng, seen):
    """`seen` holds paths and indexes from earlier answers, so that conditions often hold."""
    path, index = rng.choice(seen[-8:])
    path = path if rng.random() < 0.5 else random_path(rng)
    method = rng.choice(["GET"] * 3 + ["PUT"] * 7 + ["DELETE"] * 3 + ["POST", "HEAD"])
    refresh = rng.random() < 0.12
    chances = {
        "value": (0.05 if refresh else 0.8, VALUES),
        "refresh": (refresh, ["true"]),
        "ttl": (0.9 if refresh else 0.2, [1000, 5000, ""]),
        "dir": (0.2, ["true", "1", "False"]),
        "recursive": (0.3, ["true", "True", "f"]),
        "sorted": (1, ["true"]),
        "quorum": (0.2, ["true"]),
        "prevExist": (0.3, ["true", "false"]),
        "prevValue": (0.15, VALUES),
        "prevIndex": (0.15, [index, index, index + 1, 0]),
        "noValueOnSuccess": (0.05, ["true"]),
    }
    fields = {name: rng.choice(among) for name, (p, among) in chances.items() if rng.random() < p}
    if rng.random() < 0.06:
        fields[rng.choice([*chances, "waitIndex", "stream"])] = rng.choice(BAD)
    in_body = {name: fields.pop(name) for name in list(fields) if rng.random() < 0.3}
    query = urlencode(fields | {"sorted": fields.get("sorted", "true")})
    query += rng.choice([""] * 80 + ["&value=2", "&x=%zz", "&x=%4", "&a;b", "&&=", "&prevExist"])
    if method != "GET" and rng.random() < 0.01:
        query += "&wait=true"
    ending = rng.choice([""] * 40 + ["/", "/", "//a", "/../b", "/./"])
    method = "PATCH" if rng.random() < 0.003 else method
    return method, f"/v2/keys{quote(path)}{ending}?{query}", urlencode(in_body), FORM


def evened(document):
    """The servers read their clocks at different moments."""
    if isinstance(document, list):
        return [evened(it) for it in document]
    if not isinstance(document, dict):
        return document
    fields = {name: evened(value) for name, value in document.items()}
    if "expiration" in fields:
        left_s = (
            datetime.fromisoformat(fields["expiration"]).timestamp() - datetime.now().timestamp()
        )
        fields |= {"expiration": round(left_s, -3), "ttl": round(fields["ttl"], -3)}
    return fields


def shown(answer):
    if answer.status == 301:
        return answer.headers["Location"]
    return answer.status, [answer.headers[name] for name in HEADERS], evened(answer.body)


def is_hidden(event, watched):
    return "/_" in event["node"]["key"][len(watched.rstrip("/")) :]


@pytest.mark.parametrize(("seed", "count"), SEEDS)
def test_random_requests_get_etcds_answers(new_cluster, seed, count):
    members = [new_cluster(flags=FLAGS, binary=it)[0].start() for it in (ETCD, SERVER)]
    theirs, ours = (V2(member.wait_ready().client_url) for member in members)
    while ours.get("/").index < theirs.get("/").index:
        members[1].client.put("v3", "")
    rng, seen, outcomes = random.Random(seed), [("/a", 1)], set()
    with ExitStack() as stack:
        streams = [
            [
                stack.enter_context(it.wait(key, recursive=deep, stream=True))
                for it in (theirs, ours)
            ]
            for key, deep in WATCHED
        ]
        for _ in range(count):
            request = random_request(rng, seen)
            expected = theirs.request(*request)
            # etcd 3.5 fails every update of a directory, and petcd makes it.
            if expected.status == 500 and "Not a file" in expected.body["cause"]:
                continue
            assert shown(ours.request(*request)) == shown(expected), request
            if isinstance(body := expected.body, dict):
                outcomes.add(body.get("action") or body["errorCode"])
                if "key" in (node := body.get("node", {})):
                    seen.append((node["key"], node["modifiedIndex"]))
        for (key, _), pair in zip(WATCHED, streams, strict=True):
            compare_streams(theirs, ours, key, pair)
    compare_history(theirs, ours)
    assert outcomes >= {"get", "set", "create", "update", "compareAndSwap", "delete"}
    assert outcomes >= {100, 101, 102, 104, 105, 107, 108, 201, 209, 210, 211, 212}


def compare_streams(theirs, ours, key, pair):
    for server in (theirs, ours):
        top = "/" + (key.split("/")[1] or "end")
        server.delete(top, recursive=True)
        last = server.put(top if key == "/" else key, value="end").index
    expected, got = (
        [evened(it) for it in itertools.takewhile(lambda it: index_of(it) < last, events)]
        for events in pair
    )
    # etcd sends the removal of a watched node twice.
    assert got == [event for event, _ in itertools.groupby(expected)], key


def compare_history(theirs, ours):
    last = min(it.put("/end", value="").index for it in (theirs, ours))
    for index in range(max(last - 100, 10), last + 1):
        expected = theirs.get("/", wait=True, recursive=True, waitIndex=index)
        # etcd's history shows the hidden keys that a live wait leaves out.
        if not is_hidden(expected.body, "/"):
            assert shown(ours.get("/", wait=True, recursive=True, waitIndex=index)) == shown(
                expected
            )


def index_of(event):
    return event["node"]["modifiedIndex"]
