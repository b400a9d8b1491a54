"""KV.RangeStream answers as Range does, and as kube-apiserver 1.37 needs it to."""

import itertools

import pytest

from petcd.api import errors
from petcd.api.errors import Code
from petcd.api.pb import rpc_pb2 as pb
from petcd.state.mvcc.ranges import CHUNK_BYTES
from tests.harness.expect import refused
from tests.harness.messages import prefix
from tests.integration.limits.loads import fill

pytestmark = pytest.mark.unlike_etcd_3_5("has no RangeStream")

PODS = prefix("pods/")
POD_COUNT = 10


def chunks_of(client, **fields):
    messages = list(iter(client.stream("KV.RangeStream", **fields).receive, None))
    assert all(message.HasField("range_response") for message in messages)
    return [message.range_response for message in messages]


def merged(chunks):
    """It also checks the layout of the chunks, by which kube-apiserver tells if more keys exist."""
    for chunk in chunks[:-1]:
        assert [field.name for field, _ in chunk.ListFields()] == ["kvs"]
    assert chunks[-1].header.revision
    assert chunks[-1].kvs or len(chunks) == 1
    whole = pb.RangeResponse()
    for chunk in chunks:
        whole.MergeFrom(chunk)
    return whole


@pytest.fixture
def pods(client):
    """Three of them fit a chunk. Returns the revision."""
    value = bytes(CHUNK_BYTES * 3 // 10)
    return client.put_all((f"pods/{number}", value) for number in range(POD_COUNT))


def test_the_chunks_add_up_to_the_answer_of_range(client, pods):
    client.put("pods/3", "changed", lease=client.grant(600).ID)
    client.delete("pods/5")
    spans = [PODS, prefix("none"), {"key": "pods/3"}, {"key": "z", "range_end": "a"}]
    spans.append({"key": "pods/8", "range_end": b"\0"})
    options = [{"limit": limit} for limit in (-1, 0, 1, 3, 8, 9, 10)]
    options += [{"revision": -1}, {"revision": pods}, {"sort_order": "ASCEND"}]
    options += [{"keys_only": True}, {"count_only": True, "limit": 1}, {"serializable": True}]
    for span, option in itertools.product(spans, options):
        expected = client.get(**span, **option)
        assert merged(chunks_of(client, **span, **option)) == expected, (span, option)


def test_a_chunk_is_bounded_by_bytes_and_by_keys(client):
    fill(client, "a/", 2000)
    client.put_all((f"b/{number}", bytes(CHUNK_BYTES + 1)) for number in range(2))
    chunks = chunks_of(client, key="a", range_end="c")
    assert [len(chunk.kvs) for chunk in chunks] == [1000, 1000, 1, 1]


@pytest.mark.parametrize("limit", [3, 5, POD_COUNT])
def test_kube_apiserver_pages_through_one_revision(client, pods, limit):
    start, revision, seen = PODS["key"], 0, []
    while len(seen) < POD_COUNT:
        fields = {"key": start, "limit": limit, "revision": revision}
        page = merged(chunks_of(client, **PODS | fields))
        assert (page.count, page.more) == (POD_COUNT - len(seen), POD_COUNT - len(seen) > limit)
        seen += [kv.key for kv in page.kvs]
        start, revision = seen[-1] + b"\0", revision or page.header.revision
        client.delete("pods/9")
    assert (revision, seen) == (pods, [b"pods/%d" % number for number in range(POD_COUNT)])


def test_kube_apiserver_can_tell_a_revision_that_is_gone_from_one_to_come(client, pods):
    client.compact(pods)
    for revision, error in ((pods - 1, errors.Compacted), (pods + 1, errors.FutureRev)):
        with refused(error):
            client.stream("KV.RangeStream", **PODS, revision=revision).receive()


@pytest.mark.parametrize(
    ("fields", "lacking"),
    [
        ({"sort_order": "DESCEND", "min_mod_revision": 1}, "custom sort orders"),
        ({"sort_order": "ASCEND", "sort_target": "MOD"}, "custom sort orders"),
        ({"sort_target": "VALUE"}, "custom sort orders"),
        ({"max_create_revision": 1}, "revision filters"),
    ],
)
def test_what_cannot_be_streamed_is_refused(client, fields, lacking):
    with refused(Code.UNIMPLEMENTED) as caught:
        chunks_of(client, **PODS, **fields)
    assert caught.value.message == f"RangeStream does not support {lacking}"
    with refused(errors.EmptyKey):
        chunks_of(client, **fields)
