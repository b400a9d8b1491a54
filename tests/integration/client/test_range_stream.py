"""`range_stream`, which etcd 3.5 does not serve."""

import asyncio

import pytest

from petcd.client import AsyncClient, Compacted, Prefix
from tests.harness.binaries import PETCD
from tests.harness.waiting import eventually
from tests.harness.web import Web

# Together they are more than the buffers between a member and a client hold.
KEYS = [b"k%02d" % number for number in range(40)]
VALUE = bytes(1 << 20)


@pytest.fixture(scope="module")
def binary():
    return PETCD


@pytest.fixture
def stocked(etcd):
    """The revision of the last key."""
    return [etcd.put(key, VALUE) for key in KEYS][-1].revision


def keys_in(chunks):
    return [kv.key for chunk in chunks for kv in chunk.kvs]


def test_each_chunk_has_the_revision_and_the_count(etcd, lone, namespace):
    revision = [etcd.put(key, VALUE) for key in KEYS[:3]][-1].revision
    etcd.delete(KEYS[0])

    async def read(**options):
        async with AsyncClient(lone.client_url, namespace=namespace) as client:
            return [chunk async for chunk in client.range_stream(Prefix("k"), **options)]

    chunks = asyncio.run(read(revision=revision))
    assert keys_in(chunks) == KEYS[:3]
    assert [(it.revision, it.count, it.more) for it in chunks] == [
        (revision, 3, more) for more in (True, True, False)
    ]
    options = {"limit": 1, "keys_only": True}
    assert asyncio.run(read(**options)) == [etcd.range(Prefix("k"), **options)]
    assert list(etcd.range_stream("none")) == [etcd.range("none")]


def test_it_goes_on_from_the_next_key_when_its_connection_is_lost(
    etcd, lone, stocked, connect, door
):
    def streams():
        return Web(lone).metric("grpc_server_started_total", grpc_method="RangeStream")

    before, chunks = streams(), connect(door.url).range_stream(Prefix("k"))
    first = next(chunks)
    door.hold_answers()
    etcd.delete(Prefix("k"))
    door.hang_up()
    assert keys_in([first, *chunks]) == KEYS
    assert streams() == before + 2


@pytest.mark.soak
def test_a_reader_that_pauses_meets_a_compaction_and_one_that_leaves_ends_its_call(
    etcd, lone, stocked
):
    paused, left = (etcd.range_stream(Prefix("k")) for _ in range(2))
    assert next(paused) == next(left)
    left.close()
    labels = {"grpc_method": "RangeStream", "grpc_code": "Canceled"}
    eventually(lambda: Web(lone).metric("grpc_server_handled_total", **labels))
    etcd.compact(etcd.put("later", "").revision, physical=True)
    with pytest.raises(Compacted):
        list(paused)
